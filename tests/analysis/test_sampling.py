import numpy as np
import pytest
from scipy.stats import norm

from scalestudy.analysis.forecast.sampling import posterior


def test_draws_and_the_models_probabilities_match_the_exact_ones():
    noises = np.array([[0.1], [1.0]])  # Two models of one observation of 2.
    rows, chances = posterior(lambda rows: norm.logpdf(2, rows[..., 0], noises), (2, 4000, 2), np.random.default_rng(1))
    assert rows[..., 0].mean(axis=1) == pytest.approx([2 / 1.01, 1], abs=0.04)
    assert rows[..., 0].std(axis=1) == pytest.approx([0.1 / 1.01**0.5, 0.5**0.5], rel=0.06)
    assert rows[..., 1].std(axis=1) == pytest.approx([1, 1], rel=0.06)
    evidence = norm.pdf(2, 0, np.hypot(1, noises[:, 0]))
    assert chances == pytest.approx(evidence / evidence.sum(), abs=0.03)

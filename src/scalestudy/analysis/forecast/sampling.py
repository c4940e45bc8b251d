"""Draws from a posterior by sequential Monte Carlo with tempering (Del Moral, Doucet and Jasra 2006)."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax

Floats = NDArray[np.float64]
_MOVES = 6
_MOST_STAGES = 40


def posterior(
    log_likelihood: Callable[[Floats], Floats], shape: tuple[int, int, int], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draws by model, row and parameter; and each model's probability. Each parameter is standard normal at first.

    `log_likelihood` takes all models' rows at once, and gives a figure for each model and row.
    """
    models, draws, _ = shape
    rows, model_numbers = rng.standard_normal(shape), np.arange(models)[:, np.newaxis]
    fits, evidence = log_likelihood(rows), np.zeros(models)
    left = 1.0  # The share of the likelihood that the rows have yet to take in.
    for stage in range(_MOST_STAGES, 0, -1):
        step = left
        while stage > 1 and np.square(softmax(step * fits, axis=1)).sum(axis=1).max() > 3 / draws:
            step *= 0.7  # A third of the rows must still count.
        evidence += logsumexp(step * fits, axis=1)
        kept = np.array([rng.choice(draws, draws, p=weights) for weights in softmax(step * fits, axis=1)])
        rows, fits, left = rows[model_numbers, kept], fits[model_numbers, kept], left - step
        for move in range(_MOVES):  # Steps along the difference of two rows follow the posterior's own shape.
            length = 0.2 if move % 2 else 0.5
            tried = rows + length * (rows[:, rng.permutation(draws)] - rows[:, rng.permutation(draws)])
            tried_fits = log_likelihood(tried)
            gain = (1 - left) * (tried_fits - fits) + (np.square(rows) - np.square(tried)).sum(axis=2) / 2
            taken = gain > -rng.exponential(size=gain.shape)
            rows[taken], fits[taken] = tried[taken], tried_fits[taken]
        if left == 0:
            break
    return rows, softmax(evidence)

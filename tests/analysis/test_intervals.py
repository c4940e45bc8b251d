import math

import numpy as np
import pytest
from scipy import stats

from scalestudy.analysis.intervals import Summary, around_level, around_ratio, difference

FIRST, SECOND = [10.2, 11.9, 9.4], [5.1, 5.3, 4.8, 5.0]


def test_a_difference_has_welch_s_interval():
    expected = stats.ttest_ind(FIRST, SECOND, equal_var=False).confidence_interval()
    assert difference(Summary.of(FIRST), Summary.of(SECOND))[1:] == pytest.approx(expected)


def test_a_level_has_student_s_interval_on_logarithms():
    expected = np.exp(stats.ttest_1samp(np.log(FIRST), 0).confidence_interval())
    assert around_level(stats.gmean(FIRST), FIRST)[1:] == pytest.approx(expected)


def test_three_repeats_cover_the_true_speedup_about_95_times_in_100():
    draw = np.random.RandomState(0)
    covered = 0
    for _ in range(2000):
        top, bottom = (list(level * draw.lognormal(0, noise, 3)) for level, noise in ((2, 0.15), (1, 0.05)))
        _, low, high = around_ratio(stats.hmean(top) / stats.hmean(bottom), top, bottom)
        covered += low <= 2 <= high
    assert 0.93 < covered / 2000 < 0.98


def test_one_repeat_gives_no_interval():
    ratio, low, high = around_ratio(2.0, [10.0], SECOND)
    assert (ratio, math.isnan(low), math.isnan(high)) == (2, True, True)

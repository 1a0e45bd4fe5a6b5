import numpy as np
import pytest
from scipy import stats

from seqprob.utils.intervals import effective_count, student, wilson_interval


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_wilsons_interval_is_scipys(successes):
    expected = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert wilson_interval(successes / 20, 20, student(np.inf)) == pytest.approx(tuple(expected))


def test_an_error_stands_for_a_count_even_if_it_is_zero_or_unknown():
    shares, errors = np.array([0.5, 0.3, 0, 0, 0.3]), np.array([0.05, 0, 0, 0.1, np.nan])
    counts = effective_count(shares, errors)
    np.testing.assert_allclose(counts, [100, np.inf, np.inf, 0, np.nan])
    ends = np.transpose(wilson_interval(shares, counts, 2))
    np.testing.assert_allclose(ends[1:], [[0.3, 0.3], [0, 0], [0, 1], [np.nan, np.nan]])

"""A few of the whole studies that `studies/verdicts.py` runs by the hundred."""

import pytest
from scipy.stats import binom

pytestmark = pytest.mark.usefixtures("studies")


def test_no_conclusion_is_false_and_intervals_miss_about_one_time_in_twenty():
    import verdicts

    judged = [line for source in verdicts.SOURCES for line in verdicts.judge(source, 0)]
    intervals = [false for _, sentence, false in judged if "interval" in sentence]
    errors = [line for line in judged if line[2] and line[1] not in ("diagnosed", "borne out")]
    assert [line for line in errors if "interval" not in line[1]] == []
    assert len(intervals) >= 50 and sum(intervals) <= binom.ppf(0.99, len(intervals), 0.05)

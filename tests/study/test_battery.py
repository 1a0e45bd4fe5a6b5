"""A few of the whole studies that `studies/verdicts.py` runs by the hundred."""

import pytest

pytestmark = pytest.mark.usefixtures("studies")


@pytest.mark.parametrize("share", range(4))
def test_no_conclusion_is_false_and_few_intervals_miss(share):
    import verdicts

    judged = [line for source in list(verdicts.SOURCES)[share::4] for line in verdicts.judge(source, seed=0)]
    intervals = [false for _, sentence, false in judged if "interval" in sentence]
    assert [line for line in judged if line[2] and "interval" not in line[1]] == []
    assert len(intervals) >= 8 and sum(intervals) <= len(intervals) / 4

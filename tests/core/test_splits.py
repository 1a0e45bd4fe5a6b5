import numpy as np
import pytest

import seqprob as sp
from seqprob.data.encoded import encode


def numbered(count, **options):
    return sp.Corpus([[row] for row in range(count)], **options)


def rows_of(part):
    return [sequence[0] for sequence in part]


@pytest.mark.parametrize("count", [3, 4, 10, 57, 1000])
def test_a_random_split_deals_every_row_once_and_leaves_no_part_empty(count):
    parts = numbered(count).split([0.8, 0.1, 0.1], seed=1)
    assert sorted(row for part in parts for row in rows_of(part)) == list(range(count))
    assert all(map(len, parts))
    assert [len(part) for part in parts] == pytest.approx([0.8 * count, 0.1 * count, 0.1 * count], abs=1.5)


def test_the_seed_decides_the_split():
    first, again, other = (rows_of(numbered(100).split(seed=seed)[2]) for seed in (0, 0, 1))
    assert first == again != other


def test_groups_and_the_captions_of_one_picture_stay_together():
    pictures = [np.full((2, 2, 3), row // 5, dtype=np.uint8) for row in range(100)]
    for corpus in (numbered(100, groups=np.arange(100) // 5), numbered(100, given=pictures)):
        groups = [{row // 5 for row in rows_of(part)} for part in corpus.split()]
        assert list(map(len, groups)) == [16, 2, 2]
        assert len(set.union(*groups)) == 20


def test_a_chronological_split_reports_and_drops_cases_that_straddle_a_cut():
    times = [(start, start + 0.5) for start in range(20)]
    times[3] = (3, 16.5)
    with pytest.warns(sp.SeqprobWarning, match="1 of 20 sequences straddle"):
        train, valid, test = numbered(20, times=times).split(by="chronological")
    assert rows_of(train) == [0, 1, 2, *range(4, 16)]
    assert (rows_of(valid), rows_of(test)) == ([16, 17], [18, 19])


def test_one_long_sequence_splits_into_contiguous_parts_without_ends():
    parts = sp.Corpus(["abcdefghij"]).split()
    assert [(part[0], part.end) for part in parts] == [("abcdefgh", False), ("i", False), ("j", False)]


def test_holding_out_thins_counts_rather_than_losing_a_heavy_row():
    corpus = sp.Corpus(["ab", "b"], weights=[900, 100])
    train, valid = encode(corpus, sp.Vocabulary.from_corpus(corpus)).hold_out(seed=0)
    assert (train.weights + valid.weights).tolist() == [900, 100]
    assert valid.weights / corpus.weights == pytest.approx([0.1, 0.1], abs=0.07)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2, {}, "2 sequences are too few"),
        (9, {"fractions": [0.5, 0.4]}, "add up to 1"),
        (9, {"fractions": [1.5, -0.5]}, "above 0"),
        (9, {"fractions": 0.8}, "list of fractions"),
        (9, {"by": "grouped"}, "needs groups"),
        (9, {"by": "chronological"}, "needs times"),
        (9, {"by": "sideways"}, "must be one of"),
    ],
)
def test_an_impossible_split_says_why(count, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        numbered(count).split(**options)

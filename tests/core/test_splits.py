import numpy as np
import pytest

import seqprob as sp
from seqprob.data import splitter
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


def test_counts_are_dealt_as_if_written_out_unless_whole_rows_are_asked_for():
    corpus = numbered(4, weights=[9000, 900, 100, 0])
    parts = corpus.split()
    assert sum(np.bincount(rows_of(part), part.weights, 4) for part in parts).tolist() == [9000, 900, 100, 0]
    assert [part.weights[0] for part in parts] == pytest.approx([7200, 900, 900], rel=0.1)
    assert sorted(row for part in corpus.split(by="rows") for row in rows_of(part)) == [0, 1, 2, 3]
    surveyed = numbered(4, weights=[3, 1, 0, 0], weight_kind="sampling")
    assert sorted(row for part in surveyed.split() for row in rows_of(part)) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(20))
def test_no_part_of_a_few_counts_is_empty(seed):
    assert sorted(part.weights.sum() for part in numbered(2, weights=[2, 1]).split(seed=seed)) == [1, 1, 1]


def test_a_part_is_divided_again_as_the_whole_was():
    def held_out(corpus, **options):
        train = corpus.split(**options)[0]
        return encode(train, sp.Vocabulary.from_corpus(train)).hold_out(seed=0)[1]

    assert held_out(sp.Corpus(["ab" * 1000] * 11)).lengths.tolist() == [2001]  # though 9 look like a text
    assert held_out(sp.Corpus(["ab" * 550] * 3)).lengths.tolist() == [88] * 3  # though 880 do not
    assert held_out(numbered(30, weights=[5] * 30), by="rows").weights.tolist() == [5, 5]


def tally(corpus):
    """How often each symbol occurs; every symbol of the test's corpora stands in one place."""
    return np.bincount([s for row in corpus for s in row], np.repeat(corpus.weights, corpus.lengths), 5000)


@pytest.mark.parametrize("count", [2, 3, 5, 10, 12])
@pytest.mark.parametrize(
    ("corpus", "by"),
    [
        (numbered(40), None),
        (numbered(120, groups=np.arange(120) // 3), None),
        (numbered(6, weights=[90, 40, 9, 2, 1, 1]), None),
        (sp.Corpus([list(range(500))]), None),
        (sp.Corpus([list(range(3000)), [3000, 3001], list(range(3002, 4000))]), None),
        (sp.Corpus([list(range(first, first + 99)) for first in range(0, 1200, 100)]), "contiguous"),
    ],
)
def test_folds_divide_the_data_and_test_all_of_it_once(corpus, by, count):
    whole, design = corpus.designed(by)
    folds = [[whole.select(part) for part in fold] for fold in splitter.folds(whole, design, count, 0)]
    tallies = np.array([list(map(tally, fold)) for fold in folds])  # (fold, part, symbol)
    assert len(folds) == count and tallies.sum(axis=2).all()
    assert np.all(tallies.sum(axis=1) == tally(corpus))
    assert np.all(tallies[:, 2].sum(axis=0) == tally(corpus))
    assert np.all(tallies[:, 1].sum(axis=0) <= tally(corpus))
    assert all(np.all(np.diff(row) == 1) for fold in folds for part in fold for row in part)  # no false joins
    if corpus.groups:
        assert all(sum(len(set(part.groups)) for part in fold) == 40 for fold in folds)


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (2, {}, "2 sequences are too few"),
        (9, {"fractions": [0.5, 0.4]}, "add up to 1"),
        (9, {"fractions": [1.5, -0.5]}, "above 0"),
        (9, {"fractions": 0.8}, "list of fractions"),
        (9, {"by": "grouped"}, "needs groups"),
        (9, {"by": "chronological"}, "needs times"),
        (9, {"by": "random", "similarity": 0.5}, "threshold of the split"),
        (9, {"similarity": 50}, "at most 1"),
        (9, {"by": "sideways"}, "must be one of"),
    ],
)
def test_an_impossible_split_says_why(count, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        numbered(count).split(**options)


def test_a_part_that_is_one_long_sequence_can_still_be_split():
    test = sp.Corpus(["ab" * 1000] * 10).split()[2]
    assert [part.lengths.tolist() for part in test.split()] == [[1600], [200], [200]]


def test_holding_out_loses_no_weight_that_a_model_has_made_fractional():
    train = numbered(100, weights=[3] * 100).split()[0]
    data = encode(train, sp.Vocabulary.from_corpus(train))
    parts = data.replaced(weights=data.weights * 0.35).hold_out(seed=0)
    assert sum(part.weights.sum() for part in parts) == pytest.approx(0.35 * data.weights.sum())

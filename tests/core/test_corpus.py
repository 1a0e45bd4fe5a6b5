import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqprob as sp
from seqprob.data.encoded import encode

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
symbols = st.one_of(st.text(max_size=3), st.integers(-3, 3))


@seeded
@given(st.lists(st.text(max_size=6)))
def test_strings_come_back_as_they_went_in(texts):
    corpus = sp.Corpus(iter(texts))
    assert list(corpus) == texts
    assert corpus.lengths.tolist() == [len(text) for text in texts]


@seeded
@given(st.lists(st.lists(symbols, max_size=5), min_size=1))
def test_lists_survive_encoding_and_decoding(rows):
    corpus = sp.Corpus(rows)
    data = encode(corpus, vocabulary := sp.Vocabulary.from_corpus(corpus))
    assert list(corpus) == rows
    assert [vocabulary.decode(row) for row in np.split(data.tokens, data.offsets[1:-1])] == rows


def test_outcomes_are_symbols_then_end_then_unknown():
    vocabulary = sp.Vocabulary(["z", "</s>", "<unk>", 1, "1"], unit=None)
    assert vocabulary.outcomes == ("z", "</s>", "<unk>", 1, "1", sp.END, sp.UNKNOWN)
    assert [vocabulary.index(outcome) for outcome in vocabulary] == list(range(7))
    assert sp.Vocabulary("ba", end=False).outcomes == ("b", "a", sp.UNKNOWN)


def test_default_vocabulary_counts_by_weight():
    corpus = sp.Corpus(["cb", "a", "d", "e"], weights=[1, 3, 0, 0.5])
    assert sp.Vocabulary.from_corpus(corpus).symbols == ("a", "b", "c", "e")
    assert sp.Vocabulary.from_corpus(corpus, min_count=2).symbols == ("a",)


def test_survey_weights_have_mean_one_in_every_part():
    corpus = sp.Corpus(["a"] * 20, weights=np.arange(1, 21) * 1000, weight_kind="sampling")
    assert [part.weights.mean() for part in [corpus, *corpus.split()]] == pytest.approx([1] * 4)


def test_a_row_keeps_what_is_known_about_it():
    corpus = sp.Corpus(
        ["a", "bb", "c"], weights=[1, 2, 3], ids=list("xyz"), groups=[7, 8, 9], given=list("pqr")
    )
    taken = corpus.take([2, 1])
    assert (list(taken), taken.ids, taken.groups, taken.given) == (
        ["c", "bb"],
        ["z", "y"],
        [9, 8],
        ["r", "q"],
    )
    assert taken.weights.tolist() == [3, 2]
    assert list(corpus[1:]) == ["bb", "c"]


@pytest.mark.parametrize("rows", [[1, 2], [-2, -1], range(1, 3), [False, True, True], np.arange(3) > 0])
def test_rows_are_taken_by_position_or_by_mask(rows):
    corpus = sp.Corpus(["a", "bb", "ccc"], given=list("pqr"))
    data = encode(corpus, sp.Vocabulary("abc", end=False)).take(rows)
    assert list(corpus.take(rows)) == list(corpus.take(iter(rows))) == ["bb", "ccc"]
    assert (data.tokens.tolist(), data.given) == ([1, 1, 2, 2, 2], ["q", "r"])


def test_distinct_tells_inputs_apart():
    assert sp.Corpus(["a", "a", "a"], given=["x", "y", "x"]).distinct().given == ["x", "y"]


def test_dates_with_and_without_a_zone_become_seconds():
    noon = datetime.datetime(1970, 1, 1, 12)
    zoned = noon.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    corpus = sp.Corpus(["a", "b", "c"], times=[noon, zoned, np.datetime64("1970-01-02", "ns")])
    assert corpus.times[:, 0].tolist() == [12 * 3600, 11 * 3600, 24 * 3600]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.Corpus("names.txt"), "list of sequences"),
        (lambda: sp.Corpus({"a": 2}), "weights=values"),
        (lambda: sp.Corpus([1, 2]), "outer list is always a batch"),
        (lambda: sp.Corpus(["a", None]), "Sequence 1 is None"),
        (lambda: sp.Corpus([[1], [1.0]]), "Sequence 1 holds 1.0"),
        (lambda: sp.Corpus([[1, True]]), "holds True"),
        (lambda: sp.Corpus([["a"], "ab"]), "no unit"),
        (lambda: sp.Corpus(["a"], unit="letter"), "unit must be one of"),
        (lambda: sp.Corpus(["a", "b"], weights=[1]), "2 sequences but 1 weights"),
        (lambda: sp.Corpus(["a", "b"], weights=[1, -1]), "Sequence 1 has weight"),
        (lambda: sp.Corpus(["a"], weights=[float("nan")]), "Sequence 0 has weight"),
        (lambda: sp.Corpus(["a"], weights=["many"]), "must be a number"),
        (lambda: sp.Corpus(["a", "b"], given=["x"]), "2 sequences but 1 inputs"),
        (lambda: sp.Corpus(["a"], times=[(2, 1)]), "last before first"),
        (lambda: sp.Corpus(["a", "b"]).take([True]), "2 sequences, but the mask has 1"),
        (lambda: sp.Vocabulary("aba"), "'a' is listed twice"),
        (lambda: sp.Markov().fit([]), "training data is empty"),
        (lambda: sp.Markov().fit(sp.Corpus(["a"], weights=[0])), "training data is empty"),
        (lambda: sp.Markov().fit(["a"], seed=-1), "seed must be"),
        (lambda: sp.Markov().fit(["a b"]).log_prob(sp.Corpus(["a b"], unit="word")), "same unit"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(sp.SeqprobError, match=message):
        make()

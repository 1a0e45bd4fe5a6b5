"""The n-gram tree at its limits, and the laws of the interface for every count model."""

import pickle
from collections import Counter

import numpy as np
import pytest

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.counts import grouping, tree
from seqprob.models.counts.counting import count_ngrams
from seqprob.testing import check_distribution
from seqprob.utils.runtime import limit_threads

WORDS = ["anna", "hannah", "ann", "", "nan", "han", "anna"]
MODELS = [
    sp.Empirical(),
    sp.Markov(order=0),
    sp.Markov(order=2, pseudocount=0),
    sp.Markov(order=2, by_position=True),
    sp.Markov(order=0, pseudocount=0, by_position=True),
    sp.NGram(n=4),
    sp.NGram(n=3, smoothing="witten-bell"),
]


@pytest.mark.parametrize("end", [True, False])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_laws_of_a_distribution(model, end):
    fitted = model.fit(sp.Corpus(WORDS, end=end, weights=[1, 2, 0.5, 1, 1, 3, 1]))
    check_distribution(fitted)
    assert fitted.history.empty
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).log_prob(WORDS), fitted.log_prob(WORDS))


@pytest.mark.parametrize(("bound", "word_bits"), [(5, 64), (10**6, 64), (2**62, 64), (10**6, 16)])
def test_grouping_is_numpy_unique_however_few_bits_are_left(bound, word_bits, monkeypatch):
    monkeypatch.setattr(grouping, "_WORD_BITS", word_bits)
    monkeypatch.setattr(grouping, "_CHUNK", 7)
    rng = np.random.default_rng(0)
    keys = rng.choice(np.append(rng.integers(0, bound, 200), [0, bound - 1]), 1000)
    distinct, ranks, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    groups = grouping.group_keys(keys.copy(), bound)
    np.testing.assert_array_equal(
        [groups.keys, keys[groups.examples], groups.sizes], [distinct, distinct, sizes]
    )
    np.testing.assert_array_equal(groups.ranks, ranks)


def test_the_size_of_a_chunk_changes_nothing(monkeypatch):
    names = sp.datasets.names()[::20]
    whole = sp.NGram(n=5).fit(names)
    monkeypatch.setattr(grouping, "_CHUNK", 13)
    np.testing.assert_array_equal(sp.NGram(n=5).fit(names).log_probs, whole.log_probs)


def test_counts_with_a_million_symbols_and_a_high_order():
    rng = np.random.default_rng(0)
    rows = rng.choice([0, 999_999, 500_000, 65_536], (30, 14)).tolist()
    vocabulary = sp.Vocabulary(range(1_000_000), unit=None, end=False, unknown=False)
    ngrams, counts = count_ngrams(encode(sp.Corpus(rows), vocabulary), 12)
    nodes, symbols = np.arange(len(ngrams))[ngrams.level(12)], []
    for _ in range(12):
        symbols.insert(0, ngrams.outcomes[nodes].tolist())
        nodes = ngrams.parents[nodes]
    expected = Counter((1_000_000, *row)[i : i + 12] for row in rows for i in range(4))
    assert dict(zip(zip(*symbols, strict=True), counts[ngrams.level(12)], strict=True)) == expected


@pytest.mark.parametrize("end", [True, False])
def test_compiled_lookups_give_the_same_scores(end, monkeypatch):
    train, test = sp.datasets.names().replaced(end=end).split([0.5, 0.5], seed=0)
    fitted = sp.NGram(n=6).fit(train)
    expected = fitted.log_prob(test)
    monkeypatch.setattr(tree, "LOOKUPS_WORTH_COMPILING", 0)
    np.testing.assert_array_equal(fitted.log_prob(test), expected)


def test_an_order_beyond_the_longest_sequence_costs_nothing():
    fitted = sp.Markov(order=10**18, pseudocount=0).fit(WORDS)
    np.testing.assert_allclose(fitted.log_prob(WORDS), sp.Empirical().fit(WORDS).log_prob(WORDS))


@pytest.mark.parametrize("model", [sp.NGram(n=10**6), sp.Markov(order=10**6)], ids=str)
def test_an_order_out_of_reach_is_refused_with_its_estimate(model):
    with pytest.raises(sp.SeqprobError, match=r"n-grams .* needs about .* GiB .* Lower the order"):
        model.fit(["ab" * 500_000])


@pytest.mark.parametrize(
    "model", [sp.Empirical(), sp.Markov(), sp.Markov(by_position=True), sp.NGram()], ids=str
)
def test_damaged_arrays_are_refused_or_harmless(model, monkeypatch):
    monkeypatch.setattr(tree, "LOOKUPS_WORTH_COMPILING", 0)
    fitted, rng, refused = model.fit(WORDS), np.random.default_rng(0), 0
    for _ in range(300):
        arrays = {name: np.copy(a) if np.ndim(a) else a for name, a in fitted.to_arrays().items()}
        name = rng.choice([name for name in arrays if np.ndim(arrays[name])])
        if rng.random() < 0.2:
            arrays[name] = arrays[name][: rng.integers(len(arrays[name]))]
        else:
            wrong = [np.nan, np.inf] if arrays[name].dtype.kind == "f" else [-1, 0, 3, 20, 2**31 - 1]
            arrays[name][rng.integers(len(arrays[name]))] = rng.choice(wrong)
        try:
            loaded = type(fitted).from_arrays(arrays, fitted.vocabulary)
        except sp.SeqprobError:
            refused += 1
        else:
            assert not np.isnan([*loaded.log_prob([*WORDS, "hhaah"]), *loaded.predict_next("hanna")]).any()
    assert refused > 150


def test_scoring_in_parts_changes_no_score(monkeypatch):
    names = ["", *sp.datasets.names()[::50], ""]
    fitted = sp.NGram(n=4).fit(names)
    whole = fitted.log_prob(names)
    monkeypatch.setattr("seqprob.models.counts.backoff._TOKENS_AT_ONCE", 20)
    monkeypatch.setattr("seqprob.models.counts.backoff.LOOKUPS_WORTH_COMPILING", 0)
    assert fitted.log_prob(names).tolist() == whole.tolist()


@pytest.mark.parametrize("bits", [0, 1, 5, 22, 23, 45, 53, 54, 62])
def test_the_packed_sort_equals_numpys_stable_argsort(bits):
    keys = np.random.default_rng(bits).integers(2**bits, size=700).repeat(2)[::-1]
    ordered = keys.copy()
    order = grouping._sort(ordered, 2**bits)
    assert np.array_equal(order, np.argsort(keys, kind="stable"))
    assert np.array_equal(ordered, np.sort(keys))


@pytest.mark.parametrize("model", [sp.NGram(n=1), sp.NGram(n=5), sp.Markov(order=3, pseudocount=0)])
def test_threads_and_pieces_change_no_bit(monkeypatch, model):
    rng = np.random.default_rng(0)
    data = [rng.integers(6, size=size).tolist() for size in (0, 900, 0, 0, *rng.integers(9, size=200), 0)]
    corpus = sp.Corpus(data, end=False)
    plain = model.fit(corpus)
    expected = plain.token_log_probs(corpus)["log_prob"]
    monkeypatch.setattr(grouping, "_CHUNK", 13)
    monkeypatch.setattr("seqprob.models.counts.counting._TOKENS_WORTH_THREADS", 0)
    monkeypatch.setattr("seqprob.models.counts.backoff.LOOKUPS_WORTH_COMPILING", 0)
    monkeypatch.setattr("seqprob.models.counts.backoff._TOKENS_AT_ONCE", 7)
    for threads in (1, 3):
        with limit_threads(threads):
            fitted = model.fit(corpus)
            assert np.array_equal(fitted.log_probs, plain.log_probs)
            assert fitted.token_log_probs(corpus)["log_prob"].equals(expected)

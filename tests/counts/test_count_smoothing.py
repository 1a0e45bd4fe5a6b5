"""Markov and NGram against hand calculations, and against their definitions written with dictionaries."""

import math
from collections import Counter

import numpy as np
import pytest

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.inference.stepping import walk_scores

pytestmark = pytest.mark.filterwarnings("ignore:Symbols that are not in the vocabulary")

START = "^"
SMOOTHED = [
    sp.Markov(order=2),
    sp.Markov(order=1, by_position=True),
    sp.NGram(n=5),
    sp.NGram(n=3, discount=0.7),
    sp.NGram(n=3, discount="tuned"),
    sp.NGram(n=4, smoothing="witten-bell"),
]


def random_corpus(rng, rows, *, end=True, weighted=False):
    lengths = rng.integers(0, 9, rows) + (np.arange(rows) == 0)
    texts = [
        "".join(rng.choice(list("abcde"), length, p=[0.5, 0.25, 0.15, 0.07, 0.03])) for length in lengths
    ]
    return sp.Corpus(texts, end=end, weights=rng.choice([0.25, 0.5, 1, 2.5], rows) if weighted else None)


def spelled_out(text, vocabulary):
    return (START, *(s if s in vocabulary else sp.UNKNOWN for s in text), *[sp.END] * vocabulary.end)


def definition(model, train, vocabulary):
    """p(outcome, history), as a textbook gives it."""
    n, size = model.order + 1 if isinstance(model, sp.Markov) else model.n, len(vocabulary)
    raw = Counter()
    for text, weight in zip(train, train.weights, strict=True):
        row = spelled_out(text, vocabulary)
        for stop in range(2, len(row) + 1):
            for begin in range(max(0, stop - n), stop):
                raw[row[begin:stop]] += weight
    adjusted = Counter({gram: count for gram, count in raw.items() if len(gram) == n or gram[0] == START})
    for gram, count in raw.items():
        if len(gram) > 1:
            adjusted[gram[1:]] += min(count, 1)

    def discounts(length):
        if model.discount:
            return [model.discount] * 3
        t = Counter(int(count) for gram, count in adjusted.items() if len(gram) == length)
        if not (t[1] and t[2] and t[3]):
            return [0.5, 1, 1.5]
        chosen = [k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3)]
        return chosen if min(chosen) > 0 else [0.5, 1, 1.5]

    def interpolated(outcome, context):
        lower = interpolated(outcome, context[1:]) if context else 1 / size
        source = raw if model.smoothing == "witten-bell" else adjusted
        row = {o: source[*context, o] for o in vocabulary if source[*context, o]}
        if not row:
            return lower
        if model.smoothing == "witten-bell":
            types = sum(min(count, 1) for count in row.values())
            return (row.get(outcome, 0) + types * lower) / (sum(row.values()) + types)
        by_class = discounts(len(context) + 1)
        taken = {o: by_class[min(max(int(c), 1), 3) - 1] * min(c, 1) for o, c in row.items()}
        return (row.get(outcome, 0) - taken.get(outcome, 0) + sum(taken.values()) * lower) / sum(row.values())

    def probability(outcome, history):
        context = history[max(0, len(history) - n + 1) :]
        if isinstance(model, sp.NGram):
            return interpolated(outcome, context)
        total = sum(raw[*context, o] for o in vocabulary)
        return (
            (raw[*context, outcome] + model.pseudocount) / (total + model.pseudocount * size)
            if total
            else 1 / size
        )

    return probability


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "model",
    [
        *(sp.Markov(order, pseudocount) for order in (0, 1, 3, 30) for pseudocount in (0, 0.3)),
        *(sp.NGram(n) for n in (1, 2, 4, 30)),
        sp.NGram(3, discount=1),
        sp.NGram(3, discount=0.4),
        sp.NGram(1, "witten-bell"),
        sp.NGram(4, "witten-bell"),
    ],
    ids=str,
)
def test_scores_follow_the_definition(model, seed):
    rng = np.random.default_rng(seed)
    train = random_corpus(rng, 50 if seed & 4 else 3, end=bool(seed & 1), weighted=bool(seed & 2))
    test = [*random_corpus(rng, 5), "abz", train[0]]
    fitted = model.fit(train)
    probability = definition(model, train, fitted.vocabulary)
    rows = [spelled_out(text, fitted.vocabulary) for text in test]
    expected = [probability(row[i], row[:i]) for row in rows for i in range(1, len(row))]
    data = encode(sp.Corpus(test), fitted.vocabulary)
    np.testing.assert_allclose(np.exp(fitted.score_tokens(data)), expected, rtol=1e-10)
    np.testing.assert_allclose(np.exp(walk_scores(fitted, data)), expected, rtol=1e-10)


def test_maximum_likelihood_by_hand():
    fitted = sp.Markov(order=1, pseudocount=0).fit(["aa", "bb"])
    assert fitted.log_prob(["aa", "ab", "abab"]).tolist() == pytest.approx(
        [math.log(1 / 8), -np.inf, -np.inf]
    )


def test_kneser_ney_by_hand_with_one_start_symbol():
    train = ["ab", "ab", "cb"]
    bigram = sp.NGram(n=2, discount=0.5).fit(train)
    assert bigram.log_prob("ab") == pytest.approx(-0.8951915598, abs=1e-10)
    assert math.exp(bigram.log_prob("az")) == pytest.approx(0.002016, abs=5e-7)
    assert sp.NGram(n=3, discount=0.5).fit(train).log_prob("ab") == pytest.approx(-0.7130963486, abs=1e-10)


def test_a_long_sum_loses_nothing():
    vocabulary = sp.Vocabulary("ACGT", end=False, unknown=False)
    fitted = sp.Markov(order=0, pseudocount=0).fit(["ACGT"], vocabulary=vocabulary)
    assert fitted.log_prob("ACGT" * 50_000) == pytest.approx(-277258.8722, abs=1e-4)


@pytest.mark.parametrize("model", SMOOTHED, ids=str)
@pytest.mark.parametrize(
    "train",
    [
        sp.Corpus(["ab"] * 50),
        sp.Corpus(["a"]),
        sp.Corpus([""]),
        sp.Corpus(["a"], end=False),
        sp.Corpus(["", "ab", ""], end=False),
        sp.Corpus(["ab", "ba", "abb"], weights=[1e-9, 0.3, 1e9]),
    ],
    ids=["copies", "single", "empty", "one token", "empty rows", "extreme weights"],
)
def test_degenerate_data_gives_rows_that_are_positive_and_sum_to_one(model, train):
    fitted = model.fit(train)
    for prefix in ["", "a", "ab", "ba", "z", "abababab"]:
        row = fitted.predict_next(prefix)
        assert row.sum() == pytest.approx(1, abs=1e-12)
        assert row.min() > 0


@pytest.mark.parametrize("model", [*SMOOTHED, sp.Empirical()], ids=str)
def test_a_weight_is_a_number_of_occurrences(model):
    test = ["ab", "b", "ba", "", "abb"]
    weighted = model.fit(sp.Corpus(["ab", "b", "c"], weights=[3, 1, 0]), valid=test)
    repeated = model.fit(["ab", "ab", "ab", "b"], valid=test)
    np.testing.assert_allclose(weighted.log_prob(test), repeated.log_prob(test), rtol=1e-9)


def test_fractions_that_add_up_to_one_count_as_one():
    texts = list(random_corpus(np.random.default_rng(0), 80))
    tenths = sp.NGram(3).fit(sp.Corpus(texts * 10, weights=[0.1] * 800))
    np.testing.assert_allclose(tenths.log_prob(texts), sp.NGram(3).fit(texts).log_prob(texts), rtol=1e-9)


def test_tuned_discounts_beat_the_others_on_the_validation_data():
    train, valid, test = sp.datasets.names().split(seed=0)
    fits = {d: sp.NGram(5, discount=d).fit(train, valid=valid) for d in ("tuned", None, 0.5, 0.75, 1)}
    scores = {discount: fitted.log_prob(valid).sum() for discount, fitted in fits.items()}
    assert max(scores, key=scores.get) == "tuned"
    # Given no validation data, it tunes on a part of the training data and then counts all of it.
    alone = sp.NGram(5, discount="tuned").fit(train)
    assert alone.parameters == fits[None].parameters
    assert alone.log_prob(test).sum() > fits[None].log_prob(test).sum()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sp.Markov(order=-1), "order"),
        (lambda: sp.Markov(pseudocount=-0.5), "pseudocount"),
        (lambda: sp.Markov(by_position="yes"), "by_position"),
        (lambda: sp.NGram(n=0), "n must"),
        (lambda: sp.NGram(smoothing="laplace"), "witten-bell"),
        (lambda: sp.NGram(discount=0), "above 0"),
        (lambda: sp.NGram(discount=1.5), "at most 1"),
        (lambda: sp.NGram(discount="auto"), "tuned"),
        (lambda: sp.NGram(smoothing="witten-bell", discount=0.5), "no discount"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(sp.SeqprobError, match=message):
        make()

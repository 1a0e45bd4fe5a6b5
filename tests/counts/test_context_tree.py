"""Context trees against a listing of every tree, and against a known source."""

import math
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest

import seqprob as sp
from seqprob.testing import check_distribution


def all_trees(context, symbols, depth, beta):
    """Each tree below a context, as its leaves and its prior. ^ is the start."""
    if len(context) == depth or context.startswith("^"):
        return [([context], 1.0)]
    children = product(*(all_trees(older + context, symbols, depth, beta) for older in symbols))
    split = [
        ([leaf for own, _ in c for leaf in own], (1 - beta) * math.prod(p for _, p in c)) for c in children
    ]
    return [([context], beta), *split]


class Listing:
    def __init__(self, steps, symbols, outcomes, depth, beta, alpha):
        self.outcomes, self.alpha, self.counts = outcomes, alpha, defaultdict(Counter)
        for history, outcome, weight in steps:
            for cut in range(len(history) + 1):
                self.counts[history[cut:]][outcome] += weight
        trees = all_trees("", symbols, depth, beta)
        self.trees = sorted(((math.log(p) + sum(map(self.leaf, own)), own) for own, p in trees), reverse=True)
        self.evidence = np.logaddexp.reduce([joint for joint, _ in self.trees])

    def leaf(self, context):
        counts, total = self.counts[context].values(), self.alpha * len(self.outcomes)
        each = sum(math.lgamma(count + self.alpha) - math.lgamma(self.alpha) for count in counts)
        return each + math.lgamma(total) - math.lgamma(total + sum(counts))

    def mean(self, context):
        counts = np.array([self.counts[context][outcome] + self.alpha for outcome in self.outcomes])
        return counts / counts.sum()

    def predict(self, history):
        return sum(
            math.exp(joint - self.evidence) * self.mean(next(filter(history.endswith, leaves)))
            for joint, leaves in self.trees
        )


def source(length, seed):
    """After b only that matters; after a, so does the symbol before; after ba, the one before that too."""
    rng, text, chances = np.random.default_rng(seed), "aaa", {"b": 0.7, "aa": 0.2, "aba": 0.9, "bba": 0.4}
    for draw in rng.random(length):
        text += "a" if draw < next(p for context, p in chances.items() if text.endswith(context)) else "b"
    return text


@pytest.mark.parametrize(
    ("text", "depth", "beta"),
    [
        (source(150, 0), 4, None),
        (source(9, 1), 3, 0.6),
        ("abcabbacabcabcabbabcab", 2, None),
        ("aab", 0, None),
    ],
)
def test_running_text_agrees_with_a_listing_of_all_trees(text, depth, beta):
    symbols = sorted(set(text))
    steps = [(text[t - depth : t], text[t], 1) for t in range(depth, len(text))]
    truth = Listing(steps, symbols, symbols, depth, beta or 1 - 2 ** (1 - len(symbols)), 0.5)
    fitted = sp.ContextTree(depth, beta=beta).fit([text])  # its one END, and UNKNOWN, change nothing
    assert fitted.log_evidence == pytest.approx(truth.evidence)
    logs = [joint - truth.evidence for joint, _ in truth.trees[:30]]
    assert fitted.trees(30)["log_posterior"].tolist() == pytest.approx(logs)
    assert fitted.posterior == pytest.approx(math.exp(logs[0]))
    for rank, log in enumerate(logs[:8], 1):
        tied = [set(own) for joint, own in truth.trees if abs(joint - truth.evidence - log) < 1e-8]
        assert set(fitted.contexts(rank)["context"]) in tied
    for history in map("".join, product(symbols, repeat=depth)):
        found = fitted.predict_next(history)[symbols]
        assert (found / found.sum()).tolist() == pytest.approx(truth.predict(history))
    check_distribution(fitted)


@pytest.mark.parametrize("longest", [1, 2, 6])
def test_many_weighted_sequences_with_ends_agree_with_a_listing(longest):
    rng = np.random.default_rng(0)
    rows = ["a", "b", *(source(8, seed)[3 : 3 + rng.integers(longest + 1)] for seed in range(40))]
    weights = rng.integers(1, 5, len(rows))
    steps = [
        (f"^{row}"[: t + 1], f"{row}$"[t], weight)
        for row, weight in zip(rows, weights, strict=True)
        for t in range(len(row) + 1)
    ]
    truth = Listing(steps, "ab^", "ab$", 3, 0.7, 0.3)
    corpus = sp.Corpus(rows, weights=weights, end=True)
    fitted = sp.ContextTree(3, 0.3, 0.7).fit(corpus, vocabulary=sp.Vocabulary("ab", unknown=False))
    assert fitted.log_evidence == pytest.approx(truth.evidence)
    logs = [joint - truth.evidence for joint, _ in truth.trees]
    assert fitted.trees(100)["log_posterior"].tolist() == pytest.approx(logs)
    for history in ["", "a", "ab", "bba", "abab", "bbbb"]:
        assert fitted.predict_next(history).tolist() == pytest.approx(truth.predict(f"^{history}"))
    table = fitted.contexts()
    for context, count, *probs in table.itertuples(index=False):
        assert count == sum(truth.counts[context := context.replace("(start)", "^")].values())
        assert probs == pytest.approx(truth.mean(context))
    check_distribution(fitted)


def test_it_finds_a_known_tree_and_no_memory_in_noise():
    fitted = sp.ContextTree().fit(sp.Corpus([source(5000, 2)], end=False))
    found = fitted.contexts().set_index("context")["a"].to_dict()
    assert found == pytest.approx({"b": 0.7, "aa": 0.2, "aba": 0.9, "bba": 0.4}, abs=0.05)
    noise = sp.ContextTree().fit(["".join(np.random.default_rng(0).choice(list("abc"), 3000))])
    assert noise.contexts()["context"].tolist() == [""] and noise.posterior > 0.99
    assert noise.tables()["contexts"].index.tolist() == ["(any)"]
    assert "1 context;" in noise.plot_tree().get_title()


def test_gaps_and_absorbing_states():
    rows = [[sp.GAP if t % 17 == 5 else s for t, s in enumerate(source(60, seed))] for seed in range(60)]
    found = sp.ContextTree(4).fit(sp.Corpus(rows, end=False)).contexts()["context"]
    assert {"b", "a › b › a", "b › b › a"} <= set(found)
    lives = sp.Corpus(["aabdd", "abbbd", "aaaaa"] * 5, end=False).with_absorbing(["d"])
    fitted = sp.ContextTree(2).fit(lives)
    assert fitted.contexts()["count"].sum() == 70 and fitted.predict_next("abd")["d"] == 1


def test_the_drawing_shows_each_context_and_keeps_symbols_as_text():
    fitted = sp.ContextTree(3).fit([["$x^$", "b", "c", "b"] * 40])
    ax = fitted.plot_tree()
    ax.figure.canvas.draw()
    assert Counter(text.get_text() for text in ax.texts) == {"now": 1, "$x^$": 2, "c": 2, "b": 1}
    assert [label.get_text() for label in ax.get_yticklabels()] == ["39", "39", "39", "40"]


@pytest.mark.parametrize("settings", [{"depth": -1}, {"pseudocount": 0}, {"beta": 0.3}, {"beta": 1}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(sp.SeqprobError, match=next(iter(settings))):
        sp.ContextTree(**settings)


def test_a_rank_beyond_the_last_tree_is_refused():
    with pytest.raises(sp.SeqprobError, match="fewer than 3 trees"):
        sp.ContextTree(1).fit(["abab"]).contexts(3)

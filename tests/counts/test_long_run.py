"""Entropy rates and long-run shares, against chains of histories that are solved by hand."""

import re
from itertools import product

import numpy as np
import pytest
from scipy.stats import entropy

import seqprob as sp
from seqprob.inference import long_run

TEXT = sp.Corpus(["".join(np.random.default_rng(0).choice(["ab", "aac", "cb", "b"], 300))], end=False)


@pytest.mark.parametrize("dense_states", [0, 600])
@pytest.mark.parametrize(
    "model", [sp.Markov(0), sp.Markov(1), sp.Markov(3), sp.NGram(3), sp.ContextTree(3)], ids=str
)
def test_chains_and_trees_are_exact(model, dense_states, monkeypatch):
    monkeypatch.setattr(long_run, "DENSE_STATES", dense_states)
    fitted, histories = model.fit(TEXT), list(map("".join, product("abc", repeat=3)))
    rows = np.array([fitted.predict_next(history)[list("abc")] for history in histories])
    rows /= rows.sum(axis=1, keepdims=True)
    moves = np.zeros((27, 27))
    for (history, symbol), chance in np.ndenumerate(rows):
        moves[history, history % 9 * 3 + symbol] = chance
    shares = np.linalg.matrix_power(moves, 4096)[0]
    assert fitted.entropy_rate() == pytest.approx(shares @ entropy(rows, axis=1), abs=1e-9)
    assert fitted.stationary_distribution().tolist() == pytest.approx([*shares @ rows, 0], abs=1e-9)


@pytest.mark.parametrize("dense_states", [0, 600])
def test_cycles_and_separate_classes(dense_states, monkeypatch):
    monkeypatch.setattr(long_run, "DENSE_STATES", dense_states)
    fitted = sp.Markov(2, 0).fit(sp.Corpus(["aab" * 9, "aab" * 9, "aab" * 9, "cd" * 9], end=False))
    assert fitted.entropy_rate() == pytest.approx(0, abs=1e-9)
    assert fitted.stationary_distribution().tolist() == pytest.approx([1 / 2, 1 / 4, 1 / 8, 1 / 8, 0])


def test_a_model_without_few_states_is_sampled_with_its_error():
    moves = np.array([[0.9, 0.1], [0.4, 0.6]])  # the states show, so this is a chain with shares 0.8 and 0.2
    hidden = sp.HMMDistribution([1, 0], moves, np.eye(2), sp.Vocabulary("ab", end=False, unknown=False))
    with pytest.warns(sp.SeqprobWarning, match="standard error") as caught:
        rate = hidden.entropy_rate(length=600)
    error = float(re.search(r"error of (\S+)", str(caught[0].message))[1])
    assert abs(rate - [0.8, 0.2] @ entropy(moves, axis=1)) < 3 * error < 0.01


def test_unknown_counts_only_if_allowed_and_an_end_is_refused():
    uniform = sp.Markov(1, 1e9).fit(TEXT)
    assert (uniform.entropy_rate(), uniform.entropy_rate(allow_unknown=True)) == pytest.approx(np.log([3, 4]))
    with pytest.raises(sp.SeqprobError, match="end=False"):
        sp.Markov().fit(["ab", "b"]).entropy_rate()


def test_shares_that_rest_on_unseen_histories_get_a_warning():
    with pytest.warns(sp.SeqprobWarning, match="training never saw"):
        sp.Markov(8).fit(TEXT).stationary_distribution()

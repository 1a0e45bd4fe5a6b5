"""Empirical, the tables by position, and what a first-order chain says about itself."""

import math

import numpy as np
import pytest

import seqprob as sp
from seqprob.models.counts import first_order


def test_empirical_reaches_the_bound_and_gives_nothing_else():
    fitted = sp.Empirical().fit(["a", "a", "b", "c"])
    assert fitted.log_prob(["a", "a", "b", "c"]).sum() == pytest.approx(-4.1589, abs=1e-4)
    assert np.exp(fitted.log_prob(["a", "b", "c", "", "ab"])).tolist() == pytest.approx(
        [0.5, 0.25, 0.25, 0, 0]
    )
    assert fitted.parameters == 2


def test_empirical_without_an_end_does_not_count_stopping():
    assert sp.Empirical().fit(sp.Corpus(["a", "ab"], end=False)).log_prob(["a", "ab"]).tolist() == [0, 0]


def test_empirical_on_one_long_sequence():
    text = "".join(np.random.default_rng(0).choice(list("ab"), 100_000))
    assert sp.Empirical().fit([text]).log_prob([text, text[:-1]]).tolist() == [0, -np.inf]


def panel(rng, rows, switching):
    """Two states, which swap at each step with that step's probability."""
    return sp.Corpus(np.cumsum(rng.random((rows, len(switching))) < switching, axis=1) % 2, end=False)


def test_by_position_finds_a_calendar_effect_that_passes_for_memory():
    rng, switching = np.random.default_rng(0), np.array([0.05, 0.05, 0.05, 0.9] * 6)
    train, test = panel(rng, 500, switching), panel(rng, 2000, switching)
    models = [sp.Markov(1, by_position=True), sp.Markov(4), sp.Markov(1)]
    calendar, memory, plain = (-model.fit(train).log_prob(test).mean() / 24 for model in models)
    entropy = -np.mean(switching * np.log(switching) + (1 - switching) * np.log(1 - switching))
    assert calendar == pytest.approx(entropy, abs=0.01)
    assert calendar + 0.05 < memory < plain


def test_by_position_costs_nothing_where_steps_are_alike():
    rng, switching = np.random.default_rng(0), np.full(30, 0.2)
    train, test = panel(rng, 100, switching), panel(rng, 1000, switching)
    fitted = sp.Markov(by_position=True).fit(train)
    assert fitted.log_prob(test).mean() / 30 == pytest.approx(
        fitted.pooled.log_prob(test).mean() / 30, abs=0.002
    )


def test_by_position_by_hand_and_beyond_the_training_length():
    fitted = sp.Markov(order=0, pseudocount=0, by_position=True).fit(sp.Corpus(["ab", "ab", "aa"], end=False))
    s = fitted.shrinkage
    assert fitted.predict_next("a")["b"] == pytest.approx((2 + s / 3) / (3 + s))
    assert fitted.predict_next("aaaa")["b"] == pytest.approx(1 / 3)


def test_the_transition_matrix_is_labelled():
    matrix = sp.Markov(pseudocount=0).fit(["aab", "ab"]).transition_matrix()
    assert list(matrix.index) == ["a", "b"]
    assert list(matrix.columns) == ["a", "b", sp.END, sp.UNKNOWN]
    np.testing.assert_allclose(matrix, [[1 / 3, 2 / 3, 0, 0], [0, 0, 1, 0]])
    rare = sp.Markov(pseudocount=0).fit(["axa"], vocabulary=sp.Vocabulary("a")).transition_matrix()
    assert rare.loc[sp.UNKNOWN, "a"] == 1


@pytest.mark.parametrize("order", [0, 1])
def test_a_maximum_likelihood_chain_expects_the_mean_training_length(order):
    names = sp.datasets.names()
    assert sp.Markov(order, pseudocount=0).fit(names).expected_length() == pytest.approx(names.lengths.mean())


def test_only_a_loop_that_can_be_reached_makes_the_length_infinite():
    transition, stopping = np.array([[0.5, 0], [0, 1]]), np.array([0.5, 0])
    assert first_order.expected_visits(np.array([1, 0]), transition, stopping) == 2
    assert first_order.expected_visits(np.array([0.9, 0.1]), transition, stopping) == math.inf


@pytest.mark.parametrize(
    ("rows", "shares"),
    [
        (["aa", "aa", "aa", "ab", "ba", "bb"], [2 / 3, 1 / 3, 0]),
        (["abab"], [1 / 2, 1 / 2, 0]),  # periodic
        (["aa", "aa", "aa", "bb"], [3 / 4, 1 / 4, 0]),  # two absorbing states
        (["aaabb"], [0, 1, 0]),
    ],
)
def test_the_stationary_distribution(rows, shares):
    stationary = sp.Markov(pseudocount=0).fit(sp.Corpus(rows, end=False)).stationary_distribution()
    assert list(stationary.index) == ["a", "b", sp.UNKNOWN]
    np.testing.assert_allclose(stationary, shares, atol=1e-12)


def test_questions_that_a_model_cannot_answer_say_why():
    with pytest.raises(sp.SeqprobError, match="first-order"):
        sp.Markov(order=2).fit(["abc"]).expected_length()
    with pytest.raises(sp.SeqprobError, match="end=False"):
        sp.Markov().fit(["abc"]).stationary_distribution()
    with pytest.raises(sp.SeqprobError, match="never stops"):
        sp.Markov().fit(sp.Corpus(["abc"], end=False)).expected_length()
    with pytest.raises(sp.SeqprobError, match="GiB"):
        sp.Markov().fit([[0]], vocabulary=sp.Vocabulary(range(400_000), unit=None)).transition_matrix()

"""Absorption, first passage and the long run, by hand and by simulation."""

import numpy as np
import pytest

import seqprob as sp

pytestmark = pytest.mark.filterwarnings("error")

FUNNEL = sp.Corpus(["ad buy", "ad ad quit"], unit="word", end=False)
# A fair gambler with a stake of 1, 2 or 3, who stops at 0 or 4.
RUIN = sp.Corpus(["00", "10", "12", "21", "23", "32", "34", "44"], end=False)
INF = np.inf


def test_the_gamblers_ruin():
    fitted = sp.Markov(pseudocount=0).fit(RUIN)
    chances = fitted.absorption_probabilities()
    assert list(chances.columns) == ["0", "4"]
    assert chances["4"].tolist() == pytest.approx([0, 1 / 4, 1 / 2, 3 / 4, 1])
    assert fitted.absorption_probabilities("3").loc["1"].tolist() == pytest.approx([2 / 3, 1 / 3, 0])
    assert fitted.mean_first_passage_times("4")["4"].tolist() == [INF, INF, INF, INF, 0]
    times = fitted.mean_first_passage_times(["4"], if_reached=True)["4"]
    assert times.tolist() == pytest.approx([INF, 5, 4, 7 / 3, 0])  # (16 - stake²) / 3


def test_the_end_absorbs_and_a_target_on_the_way_to_it_is_certain():
    fitted = sp.Markov(pseudocount=0).fit(["aab"])
    np.testing.assert_allclose(fitted.mean_first_passage_times(), [[0, 2, 3], [INF, 0, 1]])
    assert fitted.absorption_probabilities().to_dict() == {sp.END: {"a": 1, "b": 1}}


def test_a_closed_loop_is_never_absorbed():
    fitted = sp.Markov(pseudocount=0).fit(sp.Corpus(["sabab", "szz"], end=False))
    assert fitted.absorption_probabilities()["z"].to_dict() == {"a": 0, "b": 0, "s": 0.5, "z": 1}
    assert fitted.mean_first_passage_times("b")["b"].tolist() == [1, 0, INF, INF]


@pytest.mark.filterwarnings("ignore:Smoothing moves")
@pytest.mark.parametrize("model", [sp.Markov(pseudocount=1), sp.Markov(order=0), sp.NGram(n=2)], ids=str)
def test_a_smoothed_chain_agrees_with_its_own_samples(model):
    fitted = model.fit(["abcab", "aabbc", "cab", "acca"])
    runs = fitted.sample(6000, seed=0, prefix="a")
    arrivals = [run.index("c") for run in runs if "c" in run]
    assert fitted.absorption_probabilities("c").loc["a", "c"] == pytest.approx(len(arrivals) / 6000, abs=0.02)
    times = fitted.mean_first_passage_times(if_reached=True).loc["a"]
    assert [times["c"], times[sp.END]] == pytest.approx(
        [np.mean(arrivals), np.mean(list(map(len, runs)))], rel=0.04
    )


@pytest.mark.filterwarnings("ignore:Smoothing moves")
@pytest.mark.parametrize("model", [sp.Markov(pseudocount=0), sp.Markov(), sp.NGram(n=2)], ids=str)
def test_rows_without_data_are_reported_and_unknown_gets_nothing(model):
    fitted = model.fit(FUNNEL)
    answers = {}
    for name in ("stationary_distribution", "absorption_probabilities", "mean_first_passage_times"):
        with pytest.warns(sp.SeqprobWarning, match="2 rows .* no data: nothing followed 'buy', 'quit'"):
            answers[name] = getattr(fitted, name)()
    with pytest.warns(sp.SeqprobWarning, match="2 rows"):
        fitted.transition_matrix()
    shares = answers["stationary_distribution"]
    assert shares[sp.UNKNOWN] == 0 and shares.sum() == pytest.approx(1)
    assert answers["absorption_probabilities"].loc["ad"].to_dict() == pytest.approx({"buy": 0.5, "quit": 0.5})


@pytest.mark.parametrize("order", [0, 1])
def test_only_what_occurred_has_a_share(order):
    vocabulary = sp.Vocabulary("abz", end=False)
    shares = sp.Markov(order).fit(["aabbaabba" * 9], vocabulary=vocabulary).stationary_distribution()
    assert shares["z"] == shares[sp.UNKNOWN] == 0
    rare = sp.Markov(order).fit([["a", sp.UNKNOWN] * 50], vocabulary=vocabulary).stationary_distribution()
    assert rare[sp.UNKNOWN] == pytest.approx(0.5, abs=0.001)


def test_a_unigram_gives_unknown_no_share():
    assert sp.NGram(n=1).fit(FUNNEL).stationary_distribution()[sp.UNKNOWN] == 0


def test_an_answer_that_smoothing_made_is_reported():
    fitted = sp.Markov().fit(sp.Corpus(["aaaaaabb"] * 20, end=False))
    with pytest.warns(sp.SeqprobWarning, match="from 'b' to 'a' is 202, and infinite without"):
        fitted.mean_first_passage_times()
    assert fitted.absorption_probabilities()["b"].tolist() == pytest.approx([1, 1])


def test_questions_with_no_answer_say_why():
    fitted = sp.Markov().fit(sp.Corpus(["abab"], end=False))
    questions = {
        "No state is absorbing": fitted.absorption_probabilities,
        "names 'ab', which is no symbol": lambda: fitted.absorption_probabilities("ab"),
        "names UNKNOWN": lambda: fitted.mean_first_passage_times(sp.UNKNOWN),
        "targets is empty": lambda: fitted.mean_first_passage_times([]),
        "if_reached": lambda: fitted.mean_first_passage_times(if_reached="yes"),
        "first-order": sp.Markov(2).fit(["abc"]).absorption_probabilities,
        "rounding": sp.Markov(1, 1e-30).fit(sp.Corpus(["cabab"], end=False)).mean_first_passage_times,
    }
    for message, question in questions.items():
        with pytest.raises(sp.SeqprobError, match=message):
            question()

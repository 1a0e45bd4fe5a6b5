"""Forecasts and anomaly scores, against hand calculations, enumeration and linear algebra."""

import itertools

import numpy as np
import pytest
from toy_distributions import Arbitrary, Chain, Tags, enumerated, independent

import seqprob as sp
from seqprob.inference import forecasting, solving
from seqprob.metrics.likelihood import conformal_p_values

VISITS = sp.Markov(pseudocount=0).fit([["ad", "buy"], ["ad", "ad", "quit"]])


@pytest.mark.filterwarnings("error")
def test_visits_by_hand():
    table = VISITS.forecast([["ad"], [], ["ad", "buy"]], outcomes=["buy", "ad"])
    assert list(table) == ["sequence", "id", "outcome", "probability", "se", "low", "high", "monte_carlo_se"]
    assert table.sequence.tolist() == [0, 0, 1, 1, 2, 2] and not table.monte_carlo_se.any()
    assert table.probability.tolist() == pytest.approx([1 / 2, 1 / 3, 1 / 2, 1, 0, 0])
    assert VISITS.expected_remaining([["ad"], [], ["ad", "buy"]]) == pytest.approx([1.5, 2.5, 0])
    for horizon, chances in ((0, [0, 0]), (1, [1 / 3, 0]), (2, [4 / 9, 2 / 3])):
        assert VISITS.forecast([["ad"]], ["buy", sp.END], horizon).probability.tolist() == pytest.approx(
            chances
        )
    assert VISITS.forecast([]).empty


def test_any_model_against_enumeration():
    fitted = Arbitrary(sp.Vocabulary("abc", unknown=False), longest=5)
    for prefix in ("", "ab"):
        futures = [
            (text[len(prefix) :], np.exp(p))
            for text, p in enumerated(fitted, range(6))
            if text.startswith(prefix)
        ]
        total = sum(p for _, p in futures)
        wanted = [sum(p for text, p in futures if symbol in text) / total for symbol in "abc"]
        assert fitted.forecast(prefix).probability.tolist() == pytest.approx(wanted)
        assert fitted.expected_remaining(prefix) == pytest.approx(sum(len(t) * p for t, p in futures) / total)


def test_sampled_futures_are_unbiased_and_their_errors_honest():
    table = np.random.default_rng(0).dirichlet([3, 3, 0.5, 1], 5)
    fitted = Chain(sp.Vocabulary("abc", unknown=False), table)  # its prefixes do not merge
    reaches = np.linalg.solve(np.eye(2) - table[:2, :2], table[:2, 2])[0]
    found = fitted.forecast(["a"] * 600, "c")
    assert found.probability.mean() == pytest.approx(reaches, abs=4 * found.probability.std() / 600**0.5)
    assert np.sqrt(np.mean(found.monte_carlo_se**2)) == pytest.approx(found.probability.std(), rel=0.15)
    assert found.equals(fitted.forecast(["a"] * 600, "c"))
    with pytest.warns(sp.SeqprobWarning, match="standard error"):
        remaining = fitted.expected_remaining("a")
    assert remaining == pytest.approx(np.linalg.solve(np.eye(3) - table[:3, :3], np.ones(3))[0] - 1, rel=0.03)


class Keyed(Chain):
    """Its prefixes merge, and it counts how often it is asked what comes next."""

    calls = 0

    def state_keys(self, state):
        return state

    def next_log_probs(self, state):
        self.calls += 1
        return super().next_log_probs(state)


@pytest.fixture(params=["solved", "walked"])
def either_way(request, monkeypatch):
    if request.param == "walked":
        monkeypatch.setattr(solving, "MOST_STATES", 0)


def test_all_outcomes_of_a_large_chain_cost_what_one_does(either_way):
    size, rng = 150, np.random.default_rng(0)
    table = rng.dirichlet([1] * size + [2 * size], size + 2)
    fitted = Keyed(sp.Vocabulary(range(size), unknown=False), table)
    fitted.forecast([[1]], 2)
    for_one, fitted.calls = fitted.calls, 0
    found = fitted.forecast([[1]])
    assert fitted.calls <= for_one + 5 and not found.monte_carlo_se.any()
    moves = table[:size, :size]
    for target in range(size):
        reaches = np.linalg.solve(np.eye(size) - moves * (np.arange(size) != target), moves[:, target])
        assert found.probability[target] == pytest.approx(reaches[1], rel=1e-8)


@pytest.mark.parametrize("end", [True, False])
@pytest.mark.parametrize(
    "model", [sp.Markov(order=0), sp.Markov(order=2), sp.NGram(n=3), sp.Markov(by_position=True)], ids=str
)
def test_chains_within_a_horizon_against_enumeration(model, end, either_way):
    vocabulary = sp.Vocabulary("abc", end=end, unknown=False)
    fitted = model.fit(sp.Corpus(["abcab", "aabbc", "cbbba", "abacc"], end=end), vocabulary=vocabulary)
    futures = ["".join(each) for each in itertools.product("abc", repeat=4)]
    for prefix in ("", "ab", "cca"):
        firsts = [{text[: text.index(s) + 1] for text in futures if s in text} for s in "abc"]
        begins = [np.exp(fitted.log_prob([prefix + t for t in own], finished=False)).sum() for own in firsts]
        wanted = np.array(begins) / np.exp(fitted.log_prob(prefix, finished=False))
        assert fitted.forecast(prefix, horizon=4, interval=None).probability.tolist() == pytest.approx(wanted)


@pytest.mark.parametrize("model", [sp.Markov(order=0), sp.Markov(order=2), sp.NGram(n=3)], ids=str)
def test_solving_to_the_end_agrees_with_walking(model, monkeypatch):
    fitted, prefixes = model.fit(["abcab", "aabbc", "cb", "abacc"]), ["", "ab", "cca", ["a", sp.GAP]]
    outcomes = fitted.vocabulary.outcomes
    solved, remaining = (
        fitted.forecast(prefixes, outcomes, interval=None),
        fitted.expected_remaining(prefixes),
    )
    monkeypatch.setattr(solving, "MOST_STATES", 0)
    assert fitted.forecast(prefixes, outcomes, interval=None).probability.tolist() == pytest.approx(
        solved.probability
    )
    assert fitted.expected_remaining(prefixes) == pytest.approx(remaining)


def test_a_chain_that_ends_very_late_is_solved():
    late = Keyed(sp.Vocabulary("ab", unknown=False), [[1 - 4e-6, 1e-6, 3e-6]] * 4)
    assert late.forecast("a", "b").probability[0] == pytest.approx(1 / 4)
    assert late.expected_remaining("a") == pytest.approx(1 / 3e-6 - 1)
    within = late.forecast("a", "b", horizon=20_000).probability[0]
    assert within == pytest.approx((1 - (1 - 4e-6) ** 20_000) / 4)


def test_sampled_futures_are_shared_by_any_number_of_outcomes():
    probs = np.append(np.linspace(1, 2, 100) / 300, 0.5)
    found = independent(sp.Vocabulary(range(100), unknown=False), probs).forecast([[1]])
    assert found.monte_carlo_se.all()
    assert found.probability.tolist() == pytest.approx(probs[:-1] / (probs[:-1] + 0.5), rel=0.02)


def test_a_walk_that_narrows_stays_unbiased(monkeypatch):
    monkeypatch.setattr(forecasting, "WIDE_STEPS", 5)
    table = np.array([[0.9, 0.099, 0.001], [0.3, 0.68, 0.02]] * 2)
    found = Chain(sp.Vocabulary("abc", end=False, unknown=False), table).forecast(["a"] * 30, "c", 80)
    wanted = 1 - np.linalg.matrix_power(table[:2, :2], 80)[0].sum()
    assert found.probability.mean() == pytest.approx(wanted, abs=4 * found.monte_carlo_se.mean() / 30**0.5)


def test_an_input_may_fix_the_horizon():
    fitted = Tags(sp.Vocabulary("ab", end=False))
    assert fitted.expected_remaining(["a", ""], given=["xyz", "x"]) == pytest.approx([2, 1])


def test_a_model_that_never_ends_says_so(monkeypatch):
    monkeypatch.setattr(forecasting, "MOST_STEPS", 200)
    endless = sp.Markov(pseudocount=0).fit(sp.Corpus(["abab"], end=False))
    with pytest.raises(sp.SeqprobError, match=r"predicts no end.*horizon"):
        endless.expected_remaining(["a"])
    assert endless.forecast(["a"], "a", horizon=2).probability[0] == pytest.approx(1)
    with pytest.raises(sp.SeqprobError, match="very late, or never"):
        independent(sp.Vocabulary("a", unknown=False), [1, 0]).expected_remaining(["a"] * 1000)
    trapped = Chain(sp.Vocabulary("a", unknown=False), [[1, 0], [0, 1], [0.25, 0.75]])
    with pytest.warns(sp.SeqprobWarning, match="25% of a prefix's futures had not ended"):
        trapped.expected_remaining([""])


def test_bad_questions():
    with pytest.raises(sp.SeqprobError, match=r"'Buy' is not an outcome.*'buy'"):
        VISITS.forecast([["ad"]], "Buy")
    with pytest.warns(sp.SeqprobWarning, match="probability zero to 1 of the 2 prefixes"):
        chances = VISITS.forecast([["buy"], ["ad"]], "buy").probability
    assert np.isnan(chances[0]) and chances[1] == pytest.approx(0.5)


def test_p_values_by_hand():
    found = conformal_p_values(np.array([19.5, 0, 19, np.inf]), np.arange(1.0, 20), np.ones(19))
    assert found == pytest.approx([1 / 20, 1, 2 / 20, 1 / 20])
    coin = independent(sp.Vocabulary("ab", unknown=False), [0.8, 0.1, 0.1])
    held_out = sp.Corpus(["a", "aaaa"], weights=[4, 15])
    assert coin.p_values(["a", "b", "a" * 20], held_out) == pytest.approx([5 / 20, 1 / 20, 1])
    assert coin.p_values("a" * 20, held_out, per_token=False) == pytest.approx(1 / 20)
    with pytest.warns(sp.SeqprobWarning, match="takes 19"):
        coin.p_values("a", ["a"])


def test_a_threshold_has_its_false_alarm_rate_however_wrong_the_model():
    source = independent(sp.Vocabulary("abc", unknown=False), [0.5, 0.3, 0.1, 0.1])
    overfit = sp.NGram(n=6).fit(source.sample(50, seed=0))
    values = overfit.p_values(
        source.sample(3000, seed=1, min_length=3), source.sample(3000, seed=2, min_length=3)
    )
    assert np.mean(values <= 0.05) == pytest.approx(0.05, abs=0.017)


def test_log_odds():
    vocabulary = sp.Vocabulary("ab", unknown=False)
    first, second = independent(vocabulary, [0.6, 0.2, 0.2]), independent(vocabulary, [0.2, 0.4, 0.4])
    assert first.log_odds(["a", "ab"], second) == pytest.approx(np.log([1.5, 0.75]))
    assert first.log_odds("a", second, finished=False) == pytest.approx(np.log(3))
    with pytest.raises(sp.SeqprobError, match="predicts an end"):
        first.log_odds("a", sp.Markov().fit(sp.Corpus(["ab"], end=False)))


@pytest.mark.parametrize(
    "model", [sp.Markov(order=2), sp.Markov(by_position=True), sp.Stratified(sp.Markov())], ids=str
)
def test_prefixes_share_a_forecast_only_if_their_futures_are_alike(model):
    fitted = model.fit(sp.Corpus(["abab", "aabb", "bbba", "ab"] * 20, given=["u", "v"] * 40))
    prefixes, given = ["a", "ba", "aba", "a", "", ["a", sp.GAP]], ["u", "u", "u", "v", "u", "u"]
    alone = [
        fitted.forecast([p], "b", 2, given=[g]).probability[0] for p, g in zip(prefixes, given, strict=True)
    ]
    assert fitted.forecast(prefixes, "b", 2, given=given).probability.tolist() == pytest.approx(alone)

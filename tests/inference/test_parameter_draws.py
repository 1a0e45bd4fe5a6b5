"""The error of a fit in its forecasts, against the binomial's."""

import numpy as np
import pandas as pd
import pytest

import seqprob as sp

ROWS = [["ad", "buy"]] * 120 + [["ad", "quit"]] * 280
BINOMIAL = (0.3 * 0.7 / 400) ** 0.5
MODELS = [
    sp.Markov(),
    sp.Markov(by_position=True),
    sp.LogLinear(["previous"]),
    sp.Search(sp.Markov(), order=[1]),
]


def buying(fitted, **options):
    return fitted.forecast([["ad"]], "buy", 1, **options).iloc[0]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_error_is_the_binomials_and_is_saved(model, tmp_path):
    fitted = model.fit(ROWS)
    fitted.save(tmp_path / "model")
    row = buying(fitted)
    assert row.se == pytest.approx(BINOMIAL, rel=0.4) and row.monte_carlo_se == 0
    assert row.low < 0.3 < row.high and row.high - row.low == pytest.approx(4.1 * row.se, rel=0.06)
    pd.testing.assert_series_equal(buying(sp.load(tmp_path / "model")), row)
    assert row.low < buying(fitted, interval=0.5).low


def test_a_posterior_gives_its_own_draws():
    fitted = sp.BayesianMarkov(steps=5).fit(ROWS)
    chances = [each.predict_next(["ad"])["buy"] for each in fitted.parameter_draws().members]
    assert np.std(chances) == pytest.approx(BINOMIAL, rel=0.3)


@pytest.mark.parametrize("model", [sp.Markov(), sp.LogLinear(["previous"])], ids=str)
def test_counts_are_many_units_and_a_group_is_one(model):
    counted = sp.Corpus([ROWS[0], ROWS[-1]], weights=[120, 280])
    assert buying(model.fit(counted)).se == pytest.approx(BINOMIAL, rel=0.4)
    grouped = sp.Corpus(ROWS, groups=np.arange(400) // 20)
    assert buying(model.fit(grouped)).se == pytest.approx(BINOMIAL * 20**0.5, rel=0.4)


@pytest.mark.parametrize("model", [sp.Markov(), sp.LogLinear(["previous"])], ids=str)
def test_open_cases_are_no_observations(model):
    data = sp.Corpus(ROWS + [["ad"]] * 1200, finished=[True] * 400 + [False] * 1200)
    assert buying(model.fit(data)).se == pytest.approx(BINOMIAL, rel=0.4)


def test_each_stratum_has_its_own_error():
    data = sp.Corpus(ROWS + ROWS[::10], given=["many"] * 400 + ["few"] * 40)
    found = sp.Stratified(sp.Markov()).fit(data).forecast([["ad"]] * 2, "buy", given=["many", "few"])
    assert found.se.tolist() == pytest.approx([BINOMIAL, BINOMIAL * 10**0.5], rel=0.3)


@pytest.mark.parametrize(
    "model",
    [
        *(sp.Markov(), sp.Markov(pseudocount=0), sp.BayesianMarkov(concentration=9)),
        *(sp.LogLinear(), sp.LogLinear(["previous"], penalty=0)),
    ],
    ids=str,
)
def test_what_never_happened_may_still_happen(model):
    row = model.fit(ROWS).forecast([["ad"]], "ad", 1).iloc[0]
    assert row.low < 0.5 / 400 and 2.5 / 400 < row.high < 10 / 400  # the rule of three


def test_a_penalty_does_not_make_what_never_happened_certain_to_happen():
    pairs, counts = [a + b for a in "xyz" for b in "xyz"], [245, 105, 0, 90, 210, 50, 60, 40, 100]
    fitted = sp.LogLinear(["previous"]).fit(sp.Corpus(pairs, weights=counts, end=False))
    row = fitted.forecast(["x"], "z", 1).iloc[0]
    assert row.low < 1 / 350 and row.high > 3 / 350  # none in 350 allows from 0 to about 3


def test_what_only_a_longer_history_rules_out_may_still_happen(tmp_path):
    sp.LogLinear(["previous", "history"], penalty=0).fit(["axb", "cxd"] * 100).save(tmp_path / "model")
    row = sp.load(tmp_path / "model").forecast(["ax"], "d", 1).iloc[0]
    assert row.probability < 1e-6 and 3 / 200 < row.high < 10 / 200


@pytest.mark.parametrize("model", [sp.Markov(pseudocount=0), sp.LogLinear(["previous"], 0)], ids=str)
def test_many_steps_that_never_happened_may_each_happen(model):
    rows = [[0, 1]] * 500 + [[0, 2]] * 500 + [[other] for other in range(3, 80)]
    found = model.fit(rows).forecast([[0]], range(3, 80), 1)
    assert found.high.between(3 / 1000, 10 / 1000).all()


@pytest.mark.parametrize("model", [sp.Markov(), sp.LogLinear(["previous"])], ids=str)
def test_what_no_group_did_is_bounded_by_the_groups(model):
    row = model.fit(sp.Corpus(ROWS, groups=np.arange(400) // 20)).forecast([["ad"]], "ad", 1).iloc[0]
    assert 2 / 20 < row.high < 10 / 20


@pytest.mark.parametrize("model", [sp.LogLinear(["previous"], 0.1), sp.BayesianMarkov(steps=5)], ids=str)
def test_drawn_gaps_are_no_observations(model):
    rng = np.random.default_rng(0)
    tosses = np.where(rng.random((200, 20)) < 0.6, sp.GAP, rng.choice(np.array([*"ht"], object), (200, 20)))
    pairs = np.sum((tosses[:, :-1] == "h") & (tosses[:, 1:] != sp.GAP))
    fitted = model.fit(sp.Corpus(tosses.tolist(), end=False))
    chances = [each.predict_next(["h"])["t"] for each in fitted.parameter_draws().members]
    assert np.std(chances) == pytest.approx(0.5 / pairs**0.5, rel=0.35)  # all steps would give 0.4 of it


def test_a_posterior_that_took_open_cases_for_observed_gives_no_interval():
    data = sp.Corpus(ROWS + [["ad"]] * 1200, finished=[True] * 400 + [False] * 1200)
    fitted = sp.BayesianMarkov(steps=5).fit(data)
    with pytest.warns(sp.SeqprobWarning, match="open cases"):
        assert fitted.summary()["lower"].isna().all() and np.isnan(buying(fitted).se)


def test_an_unknown_error_is_empty():
    one_unit = sp.Markov().fit(sp.Corpus(ROWS, groups=[0] * 400))
    for row in buying(sp.NGram().fit(ROWS)), buying(one_unit), buying(sp.Markov().fit(ROWS), interval=None):
        assert row[["se", "low", "high"]].isna().all() and row.probability == pytest.approx(0.3, abs=0.01)


def test_a_forecast_names_its_cases():
    running = sp.Corpus([["ad"], []], ids=["x", "y"])
    assert sp.Markov().fit(ROWS).forecast(running, ["buy", "quit"])["id"].tolist() == ["x", "x", "y", "y"]


def test_damaged_draws_are_refused():
    fitted = sp.Markov().fit(ROWS)
    arrays = fitted.to_arrays()
    arrays["draws"] = {**arrays["draws"], "changes": arrays["draws"]["changes"][:, 1:]}
    with pytest.raises(sp.SeqprobError, match="errors"):
        type(fitted).from_arrays(arrays, fitted.vocabulary)

"""The checks `fit` and `more_data`, on sources whose truth is known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import seqprob as sp

NAMES = list(sp.datasets.names())


def coins(count, heads=0.7):
    flips = np.random.default_rng(0).random((count, 20)) < heads
    return sp.Corpus(list(map("".join, np.where(flips, "h", "t"))), end=False)


@pytest.fixture(scope="module")
def triples():
    """Every run has three symbols. A chain makes a run of one a third of the time."""
    rows = ["aaabbb" * n for n in np.random.default_rng(0).integers(2, 6, 600)]
    return sp.compare(rows, models={"chain": sp.Markov()}, folds=1)


@pytest.mark.usefixtures("studies")
def test_a_true_family_seldom_fails_whatever_the_design():
    import fit_check

    sources = [source for source in fit_check.TRUE if source != "covariate"] + ["groups"] * 3
    assert sum(fit_check.fails(source, 100 + seed)[1] for seed, source in enumerate(sources)) <= 1


def test_draws_are_made_for_the_test_rows_own_covariates():
    """Half of the training coins land heads 90% of the time, and so do all of the test coins."""
    rows, kinds = [*coins(200, 0.9), *coins(200, 0.1)], pd.DataFrame({"kind": ["x"] * 200 + ["y"] * 200})
    train = sp.Corpus(rows, covariates=kinds, end=False)
    test = sp.Corpus(list(coins(260, 0.9))[200:], covariates=kinds[:60], end=False)
    results = sp.compare(train, test=test, models=[sp.LogLinear(terms=["kind"])])
    assert results.evidence["fit"].set_index("statistic")["drawn"]["'h'"] == pytest.approx(0.9, abs=0.02)


def test_a_wrong_model_fails_with_the_shares_of_a_hand_calculation(triples):
    passed, message = triples.checks.loc["fit"]
    assert not passed and message in triples.verdict and "too often" in message and "too seldom" in message
    table = triples.evidence["fit"].set_index("statistic")
    shares = table.loc[["runs of 'a' of length 1", "runs of 'a' of length 3"], ["drawn", "observed"]]
    assert shares.to_numpy() == pytest.approx(np.array([[1 / 3, 0], [4 / 27, 1]]), abs=0.03)
    assert table["z"]["'aba'"] > table["limit"]["'aba'"] and table["z"]["'aaab'"] < -table["limit"]["'aaab'"]


def test_a_true_model_of_the_training_data_is_not_blamed_for_a_slight_shift(triples):
    """Heads fall from 70% to 64%, which costs 0.008 nats: too little for the check `shift`."""
    checks = sp.compare(coins(2000), test=coins(600, 0.64), models=[sp.Markov(0)]).checks
    assert checks["passed"]["shift"] and not checks["passed"]["fit"]
    assert "difference between the test data and the training data" in checks["message"]["fit"]
    assert "Another family" in triples.checks["message"]["fit"]


def test_calibration_sets_the_true_frequency_against_a_wrong_prediction():
    results = sp.compare(coins(1000), models=[sp.Markov(0).fit(coins(1000, heads=0.85))], folds=1)
    line = results.evidence["calibration"].iloc[-1]
    assert line["predicted"] == pytest.approx(0.85, abs=0.01) and line["count"] == 100 * 20
    assert line["low"] < 0.7 < line["high"] < line["low"] + 0.06
    assert "more_data" not in results.checks.index  # it was fitted beforehand


def test_more_data_would_not_help_a_coin():
    results = sp.compare(coins(2000), models=[sp.Markov(0)], folds=1)
    passed, message = results.checks.loc["more_data"]
    assert passed and "do little" in message
    table = results.evidence["more_data"]
    assert table["tokens"].tolist() == [4000, 8000, 16_000, 32_000]
    assert table["nats"].to_numpy() == pytest.approx(-0.7 * np.log(0.7) - 0.3 * np.log(0.3), abs=0.02)
    assert table["nats"].iloc[-1] == pytest.approx(results.table["valid_nats"].iloc[0])


def test_more_data_fails_only_for_a_model_that_is_starved():
    passed, message = sp.compare(NAMES, models=[sp.NGram(3)], folds=1).checks.loc["more_data"]
    assert passed and "would probably help" in message
    rng = np.random.default_rng(0)
    words = list(map("".join, rng.choice(list("abcdefghijklmnop"), (600, 12))))
    results = sp.compare(rng.choice(words, 1000).tolist(), models=[sp.NGram(6)], folds=1)
    passed, message = results.checks.loc["more_data"]
    assert not passed and message in results.verdict


@dataclass(frozen=True)
class Own(sp.Model):
    def estimate(self, train, valid, seed):
        return sp.NGram(3).estimate(train, valid, seed)


def test_a_model_of_unknown_cost_has_a_named_stand_in():
    for others, name in (({"chain": sp.Markov()}, "chain"), ({}, "an n-gram model")):
        message = sp.compare(NAMES, models={"own": Own()} | others, folds=1).checks["message"]["more_data"]
        assert f"loss of {name} by" in message and "stands in for own" in message


def test_a_check_that_breaks_leaves_a_note_and_the_study(monkeypatch):
    monkeypatch.setattr("seqprob.checks.goodness_of_fit.with_replicates", lambda *arguments: 1 / 0)
    results = sp.compare(coins(200), models=[sp.Markov(0)], folds=1)
    assert "fit" not in results.checks.index and "The check fit could not be made" in results.notes[-1]


@pytest.mark.parametrize("name", ["goodness_of_fit", "calibration", "more_data"])
def test_a_figure_draws_on_the_given_axes_and_names_its_model(triples, name):
    ax = Figure().subplots()
    assert getattr(sp.figures, name)(triples, ax=ax) is ax and "chain" in ax.get_xlabel()
    assert name == "goodness_of_fit" or ax.get_ylim()[0] >= 0

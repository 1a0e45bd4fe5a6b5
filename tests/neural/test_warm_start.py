"""Training that goes on from a fitted network."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.cli.spec import parse_spec

OLD = ["bcd", "bcdbcd", "dcb", "cd"] * 10
SMALL = [
    sp.RNN("gru", hidden=16, layers=1, epochs=4),
    sp.RNN(hidden=8, layers=2, embedding="one-hot", epochs=4),
    sp.Transformer(width=16, layers=1, heads=2, epochs=4),
]
STILL = {"learning_rate": 1e-12, "epochs": 1}


@pytest.fixture(scope="module", params=SMALL, ids=["gru", "one-hot", "transformer"])
def start(request):
    return type(request.param), request.param.fit(OLD)


@pytest.fixture(scope="module")
def gru():
    return replace(SMALL[0], epochs=60, early_stopping=False).fit(OLD)


def test_it_begins_exactly_where_the_fitted_one_stopped(start):
    family, fitted = start
    reordered = sp.Vocabulary("dbc")
    for vocabulary in None, reordered:
        again = family(init=fitted, **STILL).fit(["bc", "cb"], vocabulary=vocabulary)
        assert again.vocabulary == (vocabulary or fitted.vocabulary)
        assert again.log_prob(OLD[:4]) == pytest.approx(fitted.log_prob(OLD[:4]), abs=1e-5)


def test_new_symbols_are_added_and_the_old_ones_keep_their_odds(start):
    family, fitted = start
    wider = family(init=fitted, **STILL).fit(["abc", "cae"])
    assert wider.vocabulary.symbols == ("b", "c", "d", "a", "e")
    old, new = fitted.predict_next("bc"), wider.predict_next("bc")
    kept = new.drop(["a", "e"])
    assert (kept / kept.sum()).tolist() == pytest.approx(old.tolist(), abs=1e-5)


def test_it_learns_the_new_data_keeps_the_old_and_leaves_its_start_alone(gru):
    before, new = gru.log_prob(["bcdbcd"]), ["bcda", "bcdbcda", "dcba"] * 4
    tuned = sp.RNN(init=gru, epochs=30, learning_rate=0.02).fit(new, valid=new)
    assert tuned.predict_next("dcb")["a"] > 0.5 and tuned.predict_next("bc")["d"] > 0.9
    assert np.array_equal(gru.log_prob(["bcdbcd"]), before)
    sp.testing.check_distribution(tuned)


def test_training_that_only_does_harm_is_undone(gru):
    tuned = sp.RNN(init=gru, epochs=10, learning_rate=0.05).fit(["ddbb"] * 9, valid=OLD)
    assert tuned.history["step"][0] == 0
    assert tuned.log_prob(OLD[:4]).tolist() == gru.log_prob(OLD[:4]).tolist()


def test_covariates_start_with_no_effect(gru):
    people = sp.Corpus(OLD, covariates=pd.DataFrame({"group": ["u", "v"] * 20}))
    tuned = sp.RNN(init=gru, **STILL).fit(people)
    assert tuned.covariate_names == ("group",)
    assert tuned.log_prob(people) == pytest.approx(gru.log_prob(OLD), abs=1e-5)
    with pytest.raises(sp.SeqprobError, match="no inputs or covariates"):
        sp.RNN(init=tuned)


def test_a_file_serves_as_init(gru, tmp_path):
    gru.save(tmp_path / "m")
    model = parse_spec(f"rnn(init={str(tmp_path / 'm')!r}, learning_rate=1e-12, epochs=1)")
    assert model.fit(OLD).log_prob("bcd") == pytest.approx(gru.log_prob("bcd"), abs=1e-5)


def test_what_cannot_go_on_is_refused(gru):
    for make, cause in [
        (lambda: sp.Transformer(init=gru), "must be a fitted Transformer"),
        (lambda: sp.RNN(init=sp.RNN()), r"not the unfitted RNN\(\)"),
        (lambda: sp.RNN(init=sp.Markov().fit(OLD)), r"not Markov\(\)"),
        (lambda: sp.RNN(hidden=32, init=gru), "init has hidden=16, not 32"),
        (lambda: sp.RNN("vanilla", init=gru), "init has cell='gru'"),
        (lambda: sp.RNN(init=gru).fit(sp.Corpus(["b c"], unit="word")), "unit='char'"),
    ]:
        with pytest.raises(sp.SeqprobError, match=cause):
            make()
    with pytest.warns(sp.SeqprobWarning, match="75% of the symbols in the training data are new"):
        sp.RNN(init=gru, **STILL).fit(["BCDb"])

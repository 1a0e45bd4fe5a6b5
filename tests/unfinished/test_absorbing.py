import numpy as np
import pytest

import seqprob as sp

ROWS = (
    [["well", "ill", "dead"]] * 20
    + [["well"] * 3] * 20
    + [["well", "dead"]] * 10
    + [["well", "ill", "ill"]] * 10
)
PANEL = sp.Corpus(ROWS, end=False, absorbing="dead")


def test_a_state_that_is_never_left_is_found():
    with pytest.warns(sp.SeqprobWarning, match="'dead' is never left"):
        chain = sp.Markov(pseudocount=0).fit(sp.Corpus(ROWS, end=False))
    assert chain.forecast([[]], "ill", 10).probability[0] == pytest.approx(0.75 * (1 - 0.5**9))
    assert sp.Corpus(ROWS, end=False, absorbing=[]).absorbing == sp.Corpus(ROWS).absorbing == ()


def test_a_rare_state_is_not_taken_for_one_by_chance():
    found = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        draws, stays = rng.choice(4, (40, 6), p=[0.4, 0.3, 0.2, 0.1]), rng.random((40, 6)) < 0.85
        states = np.take_along_axis(draws, np.maximum.accumulate(np.arange(6) * ~stays, axis=1), axis=1)
        found += bool(sp.Corpus(states.tolist(), end=False).absorbing)
    assert found <= 4


@pytest.mark.parametrize(
    "model",
    [
        sp.Markov(),
        sp.Markov(order=0),
        sp.NGram(),
        sp.LogLinear(),
        sp.HMM(2, restarts=1),
        sp.RNN(hidden=8, epochs=1),
    ],
    ids=str,
)
def test_no_model_leaves_it(model, tmp_path):
    model.fit(PANEL).save(tmp_path / "model")
    fitted = sp.load(tmp_path / "model")
    assert fitted.predict_next(["well", "dead"])["dead"] == 1
    assert fitted.forecast([["well", "dead"]], "well", 5).probability[0] == 0
    assert not [
        row
        for row in fitted.sample(200, length=6, seed=0)
        if "dead" in row and set(row[row.index("dead") :]) != {"dead"}
    ]
    stays, leaves, dies = fitted.log_prob([["ill", "dead", "dead"], ["ill", "dead", "well"], ["ill", "dead"]])
    assert stays == pytest.approx(dies) and leaves == -np.inf
    fillings = fitted.log_prob([["well", state, "ill"] for state in ("well", "ill", "dead", sp.UNKNOWN)])
    assert fitted.log_prob([["well", sp.GAP, "ill"]])[0] == pytest.approx(
        np.logaddexp.reduce(fillings), abs=1e-5
    )
    assert "dead" not in [row[1] for row, _ in fitted.fill(["well", sp.GAP, "ill"], top=5)]
    sp.testing.check_distribution(fitted)


def test_a_chains_tables_show_it():
    chain = sp.Markov().fit(PANEL)
    assert chain.transition_matrix().loc["dead", "dead"] == 1
    assert chain.absorption_probabilities().loc["well", "dead"] == pytest.approx(1)


def test_with_an_end_only_that_can_follow():
    fitted = sp.Markov().fit(sp.Corpus(["abc", "ac", "ab"], absorbing="c"))
    assert fitted.predict_next("ac")[sp.END] == 1


def test_a_part_that_leaves_it_is_not_made_impossible():
    test = sp.Corpus([["well", "dead", "well"]] * 5, end=False)
    with pytest.warns(sp.SeqprobWarning):
        results = sp.compare(sp.Corpus(ROWS, end=False), test=test, models=[sp.Markov()], n_jobs=1)
    assert np.isfinite(results.table.nats_per_token).all()


@pytest.mark.parametrize(("state", "words"), [("ill", "'dead' comes after it"), ("Dead", "in none of the")])
def test_a_wrong_name_is_refused(state, words):
    with pytest.raises(sp.SeqprobError, match=words):
        sp.Corpus(ROWS, end=False, absorbing=state)

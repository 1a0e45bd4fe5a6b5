import numpy as np
import pytest

import seqprob as sp


def people(matters, count=400):
    """Two states, which men leave more often if sex matters."""
    rng = np.random.default_rng(0)
    is_man = rng.random(count) < 0.5
    moves = rng.random((count, 8)) < np.where(is_man & matters, 0.6, 0.15)[:, None]
    covariates = {"sex": np.where(is_man, "man", "woman"), "age": rng.integers(20, 60, count)}
    return sp.Corpus((moves.cumsum(1) % 2).tolist(), end=False, covariates=covariates)


def test_the_default_study_keeps_its_blind_line_up_and_adds_twins(tmp_path):
    data = people(True)
    results = sp.compare(data, effort="quick", n_jobs=1, out=tmp_path, folds=1)
    bare = sp.compare(sp.Corpus(list(data), end=False), effort="quick", n_jobs=1, folds=1).table.drop("blend")
    assert set(results.table.index) - set(bare.index) == {"blend", "loglinear-covariates", "lstm-covariates"}
    for column in ("nats_per_token", "bound_nats", "novelty"):
        assert results.table[column][bare.index].tolist() == pytest.approx(bare[column].tolist())
    assert results.table["error"].isna().all() and results.table["novelty"].notna().all()
    assert results.table["bound_nats"]["loglinear-covariates"] < bare["bound_nats"].iloc[0]

    assert "input_worth" in set(results.findings["claim"])
    ablations = sp.load_results(tmp_path).evidence["twins"].set_index("model")
    assert ablations["without"].to_dict() == {"loglinear-covariates": "loglinear", "lstm-covariates": "lstm"}
    losses = results.table["nats_per_token"]
    assert ablations["gain"]["lstm-covariates"] == pytest.approx(losses["lstm"] - losses["lstm-covariates"])
    assert "What the covariates add" in (tmp_path / "index.html").read_text(encoding="utf-8")
    assert len(results.samples["loglinear-covariates"]) > 100


@pytest.mark.parametrize("matters", [True, False])
def test_each_of_a_users_models_gets_its_twin(matters):
    models = {
        "chain": sp.LogLinear(["previous"]),
        "by sex": sp.LogLinear(["previous", "sex"]),
        "all": sp.Search(sp.LogLinear(), penalty=[None, 30]),
    }
    results = sp.compare(people(matters), models=models, folds=3, n_jobs=1)
    ablations = results.evidence["twins"].set_index("model")["without"].to_dict()
    assert ablations == {"by sex": "chain", "all": "all without input"}
    assert ("input_worth" in set(results.findings["claim"])) == matters
    assert ("input_no_gain" in set(results.findings["claim"])) != matters


def test_models_that_ignore_the_covariates_are_said_to():
    results = sp.compare(people(True), models=[sp.Markov(), sp.NGram()], n_jobs=1, folds=1)
    assert "input_unused" in set(results.findings["claim"])


def test_every_part_needs_the_same_covariates():
    data = people(True)
    test = sp.Corpus(list(data), end=False, covariates=data.covariates[["sex"]])
    with pytest.raises(sp.SeqprobError, match="'age' is absent from the test data"):
        sp.compare(data, test=test)


def test_a_bad_covariate_stops_the_default_study_at_once():
    data = people(True)
    test = sp.Corpus(list(data), end=False, covariates=data.covariates.assign(age="old"))
    with pytest.raises(sp.SeqprobError, match="In the test data: The covariate 'age' is a number"):
        sp.compare(data, test=test)

"""Files that a release wrote still open, and give the scores that they gave then."""

import json
from pathlib import Path

import pytest

import seqprob as sp
from seqprob.distribution import shipped_subclasses

STORED = Path(__file__).with_name("stored")
CASES = {
    name: case
    for path in sorted(STORED.glob("scores*.json"))
    for name, case in json.loads(path.read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("name", CASES)
def test_a_stored_model_scores_as_it_did(name):
    case, fitted = CASES[name], sp.load(STORED / name)
    given = sp.datasets.shapes(2).given if case["given"] == "shapes" else case["given"]
    assert fitted.log_prob(case["sequences"], given=given) == pytest.approx(case["scores"], abs=1e-4)
    assert (fitted.details.settings, len(fitted.history)) == (case["settings"], case["history"])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "se" in case])
def test_a_stored_model_keeps_its_draws(name):
    assert sp.load(STORED / name).forecast("a", "b", 1).se[0] == pytest.approx(CASES[name]["se"], rel=0.05)


def test_every_kind_of_distribution_is_stored():
    kinds = {kind for kind in shipped_subclasses(sp.SequenceDistribution) if not kind.__abstractmethods__}
    # The first three need code or a network to load, and have tests of their own. The rest cannot be saved.
    apart = {
        "TorchDistribution",
        "ProgramPosterior",
        "PretrainedDistribution",
        "ScorerDistribution",
        "DrawnChain",
    }
    assert {type(sp.load(STORED / name)) for name in CASES} == {k for k in kinds if k.__name__ not in apart}


def test_stored_readable_models_keep_their_tables():
    effects = sp.load(STORED / "loglinear.seqprob").effects().set_index(["context", "outcome"])
    figures = effects.loc[("v, after 'a'", "a"), ["low", "high", "count", "total"]]
    assert figures.tolist() == pytest.approx([0.234414, 2.155879, 14, 37], abs=1e-6)
    first = sp.load(STORED / "markov_counted.seqprob").transition_table().iloc[0]
    assert first[["count", "low", "high"]].tolist() == pytest.approx(
        [18.618471, 0.296298, 0.640645], abs=1e-6
    )


def test_a_stored_study_reopens_and_reports(tmp_path):
    results = sp.load_results(STORED / "study")
    expected = json.loads((STORED / "study.json").read_text(encoding="utf-8"))
    assert results.table["holdout_ll"].to_dict() == pytest.approx(expected["holdout_ll"])
    assert {name: fitted.log_prob("anna") for name, fitted in results.fitted.items()} == pytest.approx(
        expected["anna"]
    )
    assert results.best_name in results.report(tmp_path).read_text(encoding="utf-8")


def test_a_study_of_the_first_release_gains_its_figures_per_token():
    results = sp.load_results(STORED / "study")
    table = results.table
    assert table["gap"].tolist() == pytest.approx(
        (table["nats_per_token"] - table["nats_per_token"].min()).tolist()
    )
    assert results.recommended_name == results.best_name == table["valid_ll"].idxmax()
    assert results.checks.empty and results.verdict.startswith("The best model is")


def test_a_stored_study_keeps_its_checks_and_its_recommendation(tmp_path):
    results = sp.load_results(STORED / "study_with_checks")
    expected = json.loads((STORED / "study_with_checks.json").read_text(encoding="utf-8"))
    assert results.table["gap"].to_dict() == pytest.approx(expected["gap"])
    assert results.checks["passed"].to_dict() == expected["passed"]
    assert [results.best_name, results.recommended_name] == expected["chosen"]
    assert results.recommended.log_prob("anna") == pytest.approx(expected["anna"])
    assert "test_size failed" in results.report(tmp_path).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["study_explained", "study_with_gaps"])
def test_a_stored_study_keeps_its_explanation_its_metrics_and_its_evidence(name, tmp_path):
    results = sp.load_results(STORED / name)
    expected = json.loads((STORED / "studies_explained.json").read_text(encoding="utf-8"))[name]
    assert results.table["nats_per_token"].to_dict() == pytest.approx(expected["nats"])
    assert results.table["distinct_states"].to_dict() == pytest.approx(expected["metric"])
    assert results.checks["passed"].to_dict() == expected["passed"]
    assert results.explanation.table["found"].to_dict() == expected["found"]
    assert (sorted(results.evidence), results.recommended_name) == (
        expected["evidence"],
        expected["recommended"],
    )
    given = [{"group": "v"}]
    assert results.recommended.log_prob([["work", sp.GAP, "school"]], given=given) == pytest.approx(
        [expected["log_prob"]]
    )
    explained = results.explanation.fitted.log_prob([["work", "school"]], given=given)
    assert explained == pytest.approx([expected["explained_log_prob"]])
    page = results.report(tmp_path / "study").read_text(encoding="utf-8")
    assert all(title in page for title in ("What drives the sequences", "Your metrics", "covariates add"))
    assert "The terms and their effects" in results.explanation.report(tmp_path / "why").read_text("utf-8")


def test_a_stored_study_keeps_its_findings_whatever_their_templates_now_need(tmp_path):
    results = sp.load_results(STORED / "study_with_findings")
    expected = json.loads((STORED / "study_with_findings.json").read_text(encoding="utf-8"))
    nats = expected["nats"]
    assert results.table["nats_per_token"][list(nats)].to_dict() == pytest.approx(nats)
    assert results.explanation.summary == expected["summary"] and set(nats) < set(results.fitted)
    leading = expected["printed"][1]
    assert leading in str(results) and leading[2:] in results.report(tmp_path).read_text(encoding="utf-8")

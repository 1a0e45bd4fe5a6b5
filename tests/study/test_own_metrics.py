"""A user's metrics, against means taken by hand."""

import numpy as np
import pytest
from scipy import stats

import seqprob as sp
from seqprob.metrics.means import mean_of

NAMES = sp.datasets.names()[::10]
TRAIN, VALID, TEST = NAMES.split()


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])


def study(metrics, **options):
    models = {"letters": sp.Markov(order=0), "chain": sp.Markov()}
    vocabulary = sp.Vocabulary.from_corpus(NAMES)
    return sp.compare(
        TRAIN, valid=VALID, test=TEST, models=models, vocabulary=vocabulary, metrics=metrics, **options
    )


def test_means_and_errors_are_in_every_form_and_adding_one_refits_nothing(tmp_path):
    study(None, out=tmp_path)
    stored = {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}
    results = study({"length": lambda name: len(name)}, out=tmp_path)
    assert stored == {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}

    row, drawn = results.table.loc["chain"], results.samples["chain"]["sequence"].map(len)
    assert (row["length"], row["length_se"]) == pytest.approx((drawn.mean(), stats.sem(drawn)))
    real = TEST.lengths
    assert (row["holdout_length"], row["holdout_length_se"]) == pytest.approx((real.mean(), stats.sem(real)))

    again = sp.load_results(tmp_path)
    files = [(tmp_path / name).read_text() for name in ("index.html", "report.md", "table.md", "table.tex")]
    for text in (
        *files,
        again.to_markdown(),
        again.to_latex(),
        again._repr_html_(),
        repr(again),
        again.verdict,
    ):
        assert f"{drawn.mean():.3f}" in text
        assert f"{real.mean():.3f}" in text
    assert "holdout_length_se" in (tmp_path / "table.csv").read_text()


@pytest.mark.parametrize(
    "bad", [lambda name: 1 / 0, lambda name: None, lambda name: "1", lambda name: np.nan]
)
def test_a_bad_function_costs_its_own_column(bad):
    with pytest.warns(sp.SeqprobWarning, match="The metric bad is left empty"):
        results = study({"bad": bad, "length": len})
    assert results.table[["bad", "holdout_bad"]].isna().all(axis=None)
    assert results.table[["length", "nats_per_token"]].notna().all(axis=None)
    assert "bad" not in results.to_markdown()
    assert any("The metric bad" in note for note in results.notes)


@pytest.mark.parametrize(
    "metrics", [[len], {"n": 3}, {3: len}, {"novelty": len}, {"ll": len}, {"a": len, "a_se": len}]
)
def test_bad_metrics_are_refused_before_any_fit(metrics):
    with pytest.raises(sp.SeqprobError, match="metric"):
        sp.compare(NAMES, metrics=metrics, folds=1)


def test_the_verdict_names_a_model_that_is_clearly_nearer_and_only_then():
    # The chain knows the symbols' order but not that there are always twelve; by position it is the reverse.
    rng = np.random.default_rng(0)
    rows = ["".join("ab"[i] for i in np.cumsum(rng.random(12) < 0.05) % 2) for _ in range(200)]
    models = {"chain": sp.Markov(), "steps": sp.Markov(order=0, by_position=True)}
    results = sp.compare(rows, models=models, metrics={"twelve": lambda row: len(row) == 12}, folds=1)
    assert results.recommended_name == "chain"
    assert results.findings.set_index("claim")["details"]["metric_nearer"]["model"] == "steps"
    results = sp.compare(rows, models=models, metrics={"one": lambda row: 1}, folds=1)
    assert "metric_nearer" not in set(results.findings["claim"])


def test_counts_weigh_as_rows_and_a_sure_share_keeps_a_margin():
    values, counts = np.array([1.0, 4.0, 2.0]), np.array([3, 1, 5])
    written_out = np.repeat(values, counts)
    mean = mean_of(values, counts.astype(float), counted=True)
    assert mean[:2] == pytest.approx((written_out.mean(), stats.sem(written_out)))
    low = stats.binomtest(20, 20).proportion_ci(method="wilson").low
    assert mean_of(np.ones(20), np.ones(20)).margin == pytest.approx(1 - low)


def test_running_text_is_measured_in_passages_of_one_length():
    text = sp.Corpus([" ".join(NAMES) * 3], end=False)
    row = sp.compare(text, models=[sp.Markov()], metrics={"length": len}, folds=1).table.iloc[0]
    assert row["length"] == row["holdout_length"] == 400


def test_with_inputs_each_output_counts_as_often_as_its_input():
    data = sp.Corpus(["aa"] * 90 + ["bbbb"] * 30, given=["x"] * 90 + ["y"] * 30, given_unit="label")
    models = {"split": sp.Stratified(sp.NGram(n=5))}
    row = sp.compare(data, valid=data[::2], test=data, models=models, metrics={"n": len}).table.loc["split"]
    assert row["n"] == row["holdout_n"] == 2.5

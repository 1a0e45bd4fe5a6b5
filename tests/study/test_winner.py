"""Using a study's models: refitted to all the data, and from its folder."""

from pathlib import Path

import numpy as np
import pytest

import seqprob as sp
from seqprob.cli import main
from seqprob.compare.plan import make_plan
from seqprob.compare.rows import Role, Row, with_chosen_settings
from seqprob.compare.run import Runner

NAMES = sp.datasets.names()[::10]
PROBES = ["anna", "zed", "mia"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])


@pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
@pytest.mark.parametrize("given", [False, True])
def test_refit_is_the_winning_setting_on_all_the_data(given):
    models = {"chain": sp.Search(sp.Markov(), order=[0, 1, 4]), "letters": sp.Markov(order=0)}
    rows = [*np.random.default_rng(0).permutation(list(NAMES)).tolist(), "zoë"]
    parts = {"valid": rows[400:460], "test": rows[460:]} if given else {}
    results = sp.compare(rows[:400] if given else rows, models=models, **parts)
    for fitted, model in (
        (results.refit(), sp.Markov(order=1)),
        (results.refit("letters"), sp.Markov(order=0)),
    ):
        np.testing.assert_allclose(fitted.log_prob(rows), model.fit(rows).log_prob(rows))
    with pytest.raises(sp.SeqprobError, match="no model 'other', only chain and letters"):
        results.refit("other")


def test_the_blend_is_refitted_from_its_members_winners():
    runner = Runner(make_plan(NAMES, folds=1))
    rows = runner.fit([Row("chain", sp.Search(sp.Markov(), order=[0, 1])), Row("ngram", sp.NGram(n=3))])
    blend = Row("blend", None, Role.BLEND, members={"chain": 0.5, "ngram": 0.5})
    assert with_chosen_settings(blend, rows) == sp.Mixture([sp.Markov(order=1), sp.NGram(n=3)])


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(list(arguments))
        out, err = capsys.readouterr()
        assert (stopped.value.code or 0) == code, err
        return " ".join(err.split()) if code else out

    return run


def test_a_folder_is_a_model_and_the_flag_refits(run, tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(NAMES).upper())
    (tmp_path / "new.txt").write_text("\n".join(PROBES).upper())
    models = "--model=ngram(n=2)", "--model=a/b=markov(order=0)"
    run("compare", "~/names.txt", "--lowercase", *models, "--out=~/study", "--refit=~/study/all.seqprob")
    results = sp.load_results("~/study")
    for path, fitted in {
        "~/study": sp.NGram(n=2).fit(NAMES),  # small data is cross-validated, and the winner refitted
        f"study/{results.recommended_name}": results.recommended,
        "study/a/b": results.fitted["a/b"],
        "study/all.seqprob": sp.NGram(n=2).fit(NAMES),
    }.items():
        scores = [float(line.split(",")[1]) for line in run("score", path, "new.txt").splitlines()[1:]]
        np.testing.assert_allclose(scores, fitted.log_prob(PROBES), rtol=1e-5)
    assert "no model 'c', only" in run("sample", "study/c", code=1)
    assert "no finished study" in run("sample", ".", code=1)
    for path in ("names.txt", "study/run.json"):
        assert "Choose another --refit" in run("compare", "names.txt", "--out=study", "--refit", path, code=1)
    with pytest.raises(sp.SeqprobError, match="Run compare again"):
        results.refit("a/b")


def test_a_model_that_could_not_be_stored_says_so(run):
    mine = sp.Markov().fit(NAMES)
    vars(mine)["to_arrays"] = lambda: {"table": object()}
    with pytest.warns(sp.SeqprobWarning, match="not stored"):
        results = sp.compare(NAMES, models={"mine": mine}, vocabulary=mine.vocabulary, out="~/study")
    with pytest.raises(sp.SeqprobError, match="already fitted"):
        results.refit()
    for kind in (sp.SeqprobError, KeyError):
        with pytest.raises(kind, match=r"^The fit of mine .* could not be stored"):
            sp.load_results("study").fitted["mine"]
    assert "could not be stored" in run("sample", "study", code=1)


def test_a_stored_study_keeps_its_refitted_winner():
    results = sp.load_results(Path(__file__).parents[1] / "promises" / "stored" / "study_refitted")
    rows = ["abab", "ababab", "abb"] * 5
    assert (results.run["refitted"], len(results.run["data"])) == ("chain", 5)
    np.testing.assert_allclose(results.refit().log_prob(rows), sp.Markov().fit(rows).log_prob(rows))

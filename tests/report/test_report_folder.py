"""What a report replaces in its folder, and what it must not leave unsaid."""

import json
import os
import shutil

import pytest

import seqprob as sp
from seqprob.compare import run

WORDS = ["abab", "ababab", "aab", "abb"] * 10
STUDY = {"models": {"chain": sp.Markov()}, "n_jobs": 1}


@pytest.fixture(scope="module")
def why():
    return sp.explain(WORDS)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    sp.compare(WORDS, out=(folder := tmp_path_factory.mktemp("study")), folds=1, **STUDY)
    return folder


@pytest.fixture
def study(stored, tmp_path):
    return shutil.copytree(stored, tmp_path / "study")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def save(folder, *names):
    for name in names:
        (folder / name).write_text("mine")
    return [folder / name for name in names]


def forget_checksums(folder):
    """Make it a folder that was written long ago, without a list of its files and without vector files."""
    for path in folder.glob("figures/*.svg"):
        path.unlink()
    run = json.loads((folder / "run.json").read_text())
    del run["files"]
    (folder / "run.json").write_text(json.dumps(run))
    for path in contents(folder):
        os.utime(path, (1e9, 1e9))


@pytest.mark.parametrize("is_recorded", [True, False])
def test_files_saved_beside_an_explanation_survive_the_next_one(why, tmp_path, is_recorded):
    why.report(tmp_path)
    mine = save(tmp_path, "scores.csv", "table.tex", "figures/ranking.png")
    if not is_recorded:
        forget_checksums(tmp_path)
    why.report(tmp_path)
    assert [path.read_text() for path in mine] == ["mine"] * 3
    with pytest.raises(sp.SeqprobError, match="would replace it"):
        sp.compare(WORDS, out=tmp_path, folds=1, **STUDY)


@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("name", ["scores.csv", "index.html", "figures/ranking.png", "figures/terms.png"])
def test_a_study_is_refused_before_any_fit_if_a_file_is_the_users(study, monkeypatch, name, is_recorded):
    if not is_recorded:
        forget_checksums(study)
    save(study, name)
    before = contents(study)
    monkeypatch.setattr(run.Runner, "fit", None)
    with pytest.raises(sp.SeqprobError, match=rf"{os.path.basename(name)} was not written by a study"):
        sp.compare(WORDS, out=study, folds=1, **STUDY)
    assert contents(study) == before


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_report_removes_its_own_stale_files_and_no_others(why, study, is_recorded):
    (study / "results.study").unlink()
    if not is_recorded:
        forget_checksums(study)
    save(study, "table.tex")
    why.report(study)
    left = {path.relative_to(study).as_posix() for path in contents(study) if path.suffix != ".fit"}
    assert left == {"run.json", "table.tex", *json.loads((study / "run.json").read_text())["files"]}
    assert not left & {"scores.csv", "table.md", "figures/ranking.png"}


def test_a_study_without_checksums_resumes(study):
    forget_checksums(study)
    sp.compare(WORDS, out=study, folds=1, **STUDY)
    assert "results.study" in json.loads((study / "run.json").read_text())["files"]


@pytest.mark.parametrize(("file", "out"), [("mine", "mine"), ("mine", "mine/below"), ("figures", ".")])
def test_a_file_in_place_of_a_folder_is_refused_before_any_fit(tmp_path, monkeypatch, file, out):
    save(tmp_path, file)
    monkeypatch.setattr(run.Runner, "fit", None)
    with pytest.raises(sp.SeqprobError, match="Cannot write to"):
        sp.compare(WORDS, out=tmp_path / out, folds=1, **STUDY)


def test_a_failed_row_says_why_wherever_results_are_shown(names):
    assert ["bad", "not", "fitted"] in [line.split() for line in str(names).splitlines()]
    for shown in (str(names), names._repr_html_()):
        assert "division by zero" in shown.partition("bad was not fitted: ")[2]


def test_a_warning_of_leakage_stands_beside_the_finding(tmp_path):
    rows = ["case,activity,outcome"]
    for case in range(120):
        outcome = "won" if case % 2 else "lost"
        step = "sign" if (case % 2 == 1) != (case % 7 == 0) else "drop"
        rows += [
            f"{case},open,{outcome if case % 3 else ''}",
            f"{case},{step},{outcome}",
            f"{case},close,{outcome}",
        ]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    with pytest.warns(sp.SeqprobWarning, match="gives away"):
        log = sp.read(tmp_path / "log.csv", id="case", symbol="activity", covariates="outcome")
    why = sp.explain(log.replaced(notes=(*log.notes, "Skipped a row.")))
    assert why.table["found"]["outcome"]
    page = why.report(tmp_path / "why").read_text(encoding="utf-8")
    finding, _, rest = page.partition('<div class="finding">')[2].partition("</div>")
    assert "it gives away what happens later" in finding
    assert "Skipped a row." in rest and "gives away" not in rest.partition("The terms and their")[0]

"""Ctrl-C stops whatever draws a conclusion. Only a plain `fit` returns a part-done model, and warns."""

import json
from dataclasses import dataclass

import pytest

import seqprob as sp
from seqprob.cli.app import main
from seqprob.compare import default_models
from seqprob.compare.rows import Row

NAMES = sp.datasets.names()[::40]


@pytest.fixture
def ctrl_c(monkeypatch):
    """Pressed after the first round of every fit of `LogLinear`."""

    def rounds(model, fit, real=sp.LogLinear._rounds):
        yield next(real(model, fit))
        raise KeyboardInterrupt

    monkeypatch.setattr(sp.LogLinear, "_rounds", rounds)


class Mine(sp.Model):
    def estimate(self, train, valid, seed):
        return sp.LogLinear().fit(NAMES, vocabulary=train.vocabulary).annotated(interrupted=False)


class Compiled(sp.Model):
    def estimate(self, train, valid, seed):
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()


@pytest.mark.parametrize(
    "model",
    [
        sp.LogLinear(),
        sp.Mixture([sp.LogLinear(), sp.NGram()]),
        sp.Tokenised(sp.LogLinear()),
        Mine(),
        Compiled(),
    ],
)
def test_a_study_stops_and_stores_nothing(ctrl_c, tmp_path, model):
    with pytest.raises(KeyboardInterrupt):
        sp.compare(NAMES, models=[model], n_jobs=1, out=tmp_path, folds=1)
    assert not list(tmp_path.glob("fits/*"))


@dataclass(frozen=True)
class StoppedInSecondFold(sp.Model):
    libraries = ("json",)

    def estimate(self, train, valid, seed):
        if SEEDS and seed not in SEEDS:
            raise KeyboardInterrupt
        SEEDS.append(seed)
        return sp.NGram().estimate(train, valid, seed)


SEEDS = []
CHAIN = sp.Search(sp.Markov(), pseudocount=[0.1, 1])


@pytest.fixture
def no_figures(monkeypatch):
    SEEDS.clear()
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])


def test_a_stopped_study_reports_the_rows_that_have_all_their_folds(no_figures, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        sp.compare(NAMES, models={"slow": StoppedInSecondFold(), "chain": CHAIN}, n_jobs=1, out=tmp_path)
    page, run = (tmp_path / "report.md").read_text(), json.loads((tmp_path / "run.json").read_text())
    assert run["stopped"] and run["best"] == "chain" and run["refitted"] is None
    assert len(SEEDS) == 1 and "it lacks slow" in page
    with pytest.raises(sp.SeqprobError, match="no finished study"):
        sp.load_results(tmp_path)
    whole = sp.compare(NAMES, models={"chain": CHAIN}, n_jobs=1, out=tmp_path)
    assert f"{whole.table['nats_per_token']['chain']:.3f}" in page
    assert not whole.run["stopped"] and "stopped" not in set(whole.findings["claim"])


def test_a_stopped_study_replaces_no_finished_one(no_figures, tmp_path):
    sp.compare(NAMES, models={"first": sp.Markov()}, out=tmp_path, folds=1)
    before = (tmp_path / "index.html").read_bytes()
    with pytest.raises(KeyboardInterrupt):
        sp.compare(NAMES, models={"slow": StoppedInSecondFold(), "chain": CHAIN}, n_jobs=1, out=tmp_path)
    assert (tmp_path / "index.html").read_bytes() == before
    assert sp.load_results(tmp_path).recommended_name == "first"


def test_the_command_prints_its_findings_before_a_slow_fit_begins(no_figures, monkeypatch, capsys, tmp_path):
    class Slow(sp.Model):
        libraries = ("json",)

        def estimate(self, train, valid, seed):
            printed.append(capsys.readouterr().out)
            raise KeyboardInterrupt

    printed, rows = [], [Row("slow", Slow()), Row("chain", CHAIN)]
    monkeypatch.setattr(default_models, "default_lineup", lambda *arguments: rows)
    (file := tmp_path / "data.txt").write_text("abab\nababab\nab\n" * 20)
    with pytest.raises(SystemExit, match="130"):
        main(["compare", str(file), "--n-jobs", "1", "--out", str(tmp_path / "out")])
    assert "chain is fitted" in printed[0] and "the previous symbol" in " ".join(printed[0].split())
    assert "it lacks slow" in " ".join(capsys.readouterr().out.split())
    assert "the previous symbol" in (tmp_path / "out" / "report.md").read_text()


def test_explain_and_diagnose_stop(ctrl_c):
    with pytest.raises(KeyboardInterrupt):
        sp.explain(NAMES)
    with pytest.raises(KeyboardInterrupt):
        sp.diagnose(sp.LogLinear(), NAMES)


def test_a_part_done_fit_says_so_wherever_it_is_used(ctrl_c, tmp_path):
    train, valid, test = NAMES.split()
    with pytest.warns(sp.SeqprobWarning, match="was interrupted"):
        fitted = sp.LogLinear().fit(train)
    fitted.save(tmp_path / "model")
    for use in (fitted.effects, lambda: sp.load(tmp_path / "model")):
        with pytest.warns(sp.SeqprobWarning, match="was interrupted"):
            use()
    models = {"alone": fitted, "mixed": sp.Mixture([fitted, sp.NGram()])}
    notes = sp.compare(train, valid=valid, test=test, models=models, n_jobs=1).notes
    assert {note.partition(":")[0] for note in notes if "was interrupted" in note} == set(models)

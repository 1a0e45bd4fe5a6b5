"""A study gives one table wherever it runs, and however often it is stopped."""

import errno
import importlib
import io
import itertools
import json
import os
import queue
import re
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare import diagnosis, progress
from seqprob.compare.plan import make_plan
from seqprob.compare.rows import Fit, Row

NAMES = list(sp.datasets.names())[::20]
FITS = []


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])  # they take most of the time


def assert_same_table(first, second):
    pd.testing.assert_frame_equal(
        *(r.table.drop(columns="fit_seconds") for r in (first, second)), check_exact=True
    )


def test_only_what_changed_is_fitted_again(tmp_path, monkeypatch):
    def counted(model, *data, estimate=sp.NGram.estimate):
        FITS.append(model.n)
        return estimate(model, *data)

    def fitted(data, orders, **options):
        FITS.clear()
        sp.compare(data, models=[sp.NGram(n=n) for n in orders], out=tmp_path, n_jobs=1, folds=1, **options)
        return FITS

    monkeypatch.setattr(sp.NGram, "estimate", counted)
    monkeypatch.setattr("seqprob.study.more_data", lambda *arguments: None)
    monkeypatch.setattr(diagnosis, "TRIAL_SECONDS", 0)
    assert fitted(NAMES, [1, 2]) == [1, 2]
    assert fitted(NAMES, [1, 2, 3]) == [3]
    assert fitted(NAMES, [1], seed=1) == [1]
    assert fitted(NAMES[1:], [1]) == [1]
    for stored in (tmp_path / "fits").iterdir():
        stored.write_bytes(stored.read_bytes()[:100])
    with pytest.warns(sp.SeqprobWarning, match="could not be reused"):
        assert fitted(NAMES, [2]) == [2]


FAMILY = """
import seqprob as sp

class Mine(sp.Model):
    def estimate(self, train, valid, seed):
        from my_order import ORDER
        return sp.Markov(order=ORDER).estimate(train, valid, seed)
"""


def test_an_edited_family_gives_the_new_codes_result(tmp_path, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "my_family.py").write_text(FAMILY)
    for order in (0, 2):
        (tmp_path / "my_order.py").write_text(f"ORDER = {order}" + " " * order)
        models = {"mine": importlib.import_module("my_family").Mine(), "peer": sp.Markov(order=order)}
        table = sp.compare(NAMES, models=models, out=tmp_path / "study", n_jobs=2, folds=1).table
        assert table["nats_per_token"]["mine"] == table["nats_per_token"]["peer"]
        stored = sp.load_results(tmp_path / "study").fitted
        assert stored["mine"].log_prob("anna") == stored["peer"].log_prob("anna")


def test_a_study_reopens_whole(tmp_path):
    first = sp.compare(
        NAMES, models=[sp.Empirical(), sp.Search(sp.NGram(), n=[2, 3]), sp.Tagger()], out=tmp_path, folds=1
    )
    again = sp.load_results(tmp_path)
    pd.testing.assert_frame_equal(first.table, again.table)
    pd.testing.assert_frame_equal(first.scores, again.scores)
    pd.testing.assert_frame_equal(first.checks, again.checks)
    assert (again.verdict, again.best_name) == (first.verdict, first.best_name)
    assert again.recommended_name == first.recommended_name
    assert again.best.log_prob("anna") == first.best.log_prob("anna")
    assert again.report(tmp_path / "copy").read_text() == (tmp_path / "index.html").read_text()
    run = json.loads((tmp_path / "run.json").read_text())
    assert len({part["sha256"] for part in run["data"][0].values()}) == 3
    assert (run["split"], run["seeds"], run["versions"]["seqprob"]) == ("random", [0], sp.__version__)
    with pytest.raises(sp.SeqprobError, match="no finished study"):
        sp.load_results(tmp_path / "copy")


def test_the_checks_tables_reopen_and_a_resumed_study_refits_nothing(tmp_path, monkeypatch):
    models = [sp.Markov(), sp.Search(sp.HMM(iterations=2, restarts=1), states=[1, 2])]  # the search is spread
    first = sp.compare(NAMES, models=models, out=tmp_path, n_jobs=1, folds=1)
    monkeypatch.setattr(sp.Model, "fit_encoded", None)
    for again in (
        sp.load_results(tmp_path),
        sp.compare(NAMES, models=models, out=tmp_path, n_jobs=1, folds=1),
    ):
        assert again.table["error"].isna().all()
        for name in ("fit", "calibration", "more_data"):
            pd.testing.assert_frame_equal(first.evidence[name], again.evidence[name])


def test_a_fit_that_is_gone_gets_a_clear_error(tmp_path):
    sp.compare(NAMES, models=[sp.NGram()], out=tmp_path, folds=1)
    for stored in (tmp_path / "fits").iterdir():
        stored.unlink()
    with pytest.raises(sp.SeqprobError, match="was not reopened"):
        _ = sp.load_results(tmp_path).recommended


def test_files_that_no_study_wrote_are_left_alone(tmp_path):
    (tmp_path / "fits").mkdir()
    mine = [tmp_path / name for name in ("notes.txt", "fits/mine.fit", "report.md")]
    for path in mine:
        path.write_text("mine")
    with pytest.raises(sp.SeqprobError, match=r"report\.md was not written by a study"):
        sp.compare(NAMES, models=[sp.NGram()], out=tmp_path, folds=1)
    mine[2] = mine[2].rename(tmp_path / "my report.md")
    sp.compare(NAMES, models=[sp.NGram()], out=tmp_path, folds=1)
    assert [path.read_text() for path in mine] == ["mine"] * 3


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.parent.name != "fits")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


@pytest.mark.parametrize(
    ("step", "call"), [("write_bytes", 4), ("replace", 3), ("replace", 12), ("fsync", 5)]
)
def test_a_report_that_cannot_be_written_leaves_the_old_one_whole(tmp_path, monkeypatch, step, call):
    other = sp.compare(NAMES[1:], models=[sp.Markov()], folds=1)
    sp.compare(NAMES, models=[sp.NGram()], out=tmp_path, folds=1)
    before, owner, calls = files_in(tmp_path), os if step == "fsync" else Path, itertools.count(1)
    real = getattr(owner, step)

    def failing(*arguments):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments)

    monkeypatch.setattr(owner, step, failing)
    with pytest.raises(sp.SeqprobError, match="No space left"):
        other.report(tmp_path)
    assert files_in(tmp_path) == before


def test_a_report_makes_a_studys_folder_its_own(tmp_path):
    first = sp.compare(NAMES, models=[sp.NGram()], out=tmp_path, folds=1)
    first.report(tmp_path)
    assert sp.load_results(tmp_path).verdict == first.verdict
    sp.compare(NAMES[1:], models=[sp.Markov()], out=tmp_path, folds=1)
    first.report(tmp_path)
    assert sp.load_results(tmp_path).best.log_prob("anna") == first.best.log_prob("anna")


KILLED_STUDY = """
import os, signal, sys
import seqprob as sp
from seqprob.compare.store import Store

def put_and_die(self, key, entry, put=Store.put):
    put(self, key, entry)
    os.kill(os.getpid(), signal.SIGKILL)

Store.put = put_and_die
names = list(sp.datasets.names())[::20]
sp.compare(names, models=[sp.NGram(n=2), sp.NGram(n=3)], folds=1, out=sys.argv[1])
"""


def test_a_killed_study_continues_to_the_same_table(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_STUDY, tmp_path]).returncode == -signal.SIGKILL
    (kept,) = (tmp_path / "fits").iterdir()
    written = kept.stat().st_mtime_ns
    models = [sp.NGram(n=2), sp.NGram(n=3)]
    assert_same_table(
        sp.compare(NAMES, models=models, out=tmp_path, folds=1), sp.compare(NAMES, models=models, folds=1)
    )
    assert kept.stat().st_mtime_ns == written
    assert len(list(kept.parent.iterdir())) == 2 + 3  # the fits, and the refits of the check more_data


def test_the_number_of_jobs_changes_no_result():
    models = [sp.NGram(), sp.HMM(states=4, iterations=5, restarts=1), sp.RNN(hidden=32, epochs=2)]
    assert_same_table(*(sp.compare(NAMES, models=models, n_jobs=n, folds=1) for n in (1, 2)))


def test_off_a_terminal_only_a_long_study_prints_a_line_as_each_model_ends(monkeypatch, capsys, tmp_path):
    def lines(quiet_seconds, **options):
        monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
        models = {"chain": sp.Markov(), "a\ntagger": sp.Tagger(), "ngram": sp.NGram()}
        sp.compare(NAMES, models=models, repeats=2, n_jobs=1, folds=1, **options)
        return re.sub(r"\[0:0\d:\d\d\] |: \d.\d{3} nats per token", "", capsys.readouterr().err).splitlines()

    assert lines(0, out=tmp_path) == [
        "chain is fitted. Waiting for a↵tagger and ngram.",
        "ngram is fitted. Waiting for a↵tagger.",
        "a↵tagger failed.",
    ]
    assert lines(600, out=tmp_path) == []


def test_the_lines_of_quick_models_do_not_wait_for_a_slow_one(monkeypatch):
    printed = queue.Queue()
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(progress, "print", lambda line, **_: printed.put(line), raising=False)
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    with (shown := progress.Progress(make_plan(sp.Corpus(NAMES)))).round(["slow"]):
        shown.finished(Row("quick", None, fits=[[Fit(error="No.")]]))
        assert printed.get(timeout=10).endswith("quick failed. Waiting for slow.")


ORPHANING_STUDY = """
import os, time
import loky
import seqprob as sp

class Endless(sp.Model):
    def estimate(self, train, valid, seed):
        os.write(1, b"%d\\n" % os.getpid())
        time.sleep(60)

loky.cpu_count = lambda: 2
sp.compare(["ab", "abb"] * 20, models=[Endless()], folds=1, repeats=2, n_jobs=2)
"""


def test_local_workers_end_when_their_parent_is_killed():
    command = [sys.executable, "-c", ORPHANING_STUDY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        workers = {int(parent.stdout.readline()) for _ in range(2)}
        assert len(workers - {parent.pid}) == 2
        parent.kill()
        parent.communicate(timeout=20)  # the pipe stays open for as long as a worker lives


@pytest.mark.parametrize("penalty", [None, 0])
def test_effects_are_worked_out_only_for_the_fits_that_are_handed_back(penalty, tmp_path, monkeypatch):
    from seqprob.models.loglinear import effects

    calls, summarise = [], effects.summarise
    monkeypatch.setattr(effects, "summarise", lambda *each: calls.append(1) or summarise(*each))
    data, models = ["abab", "abb", "ba", "aab"] * 10, {"terms": sp.LogLinear(["previous"], penalty=penalty)}
    results = sp.compare(data, models=models, out=tmp_path, n_jobs=1)
    assert len(results.run["data"]) == 5
    assert penalty == 0 or len(calls) == 2  # the first fold's, and the refit's; a rank needs every fold's
    assert sp.load_results(tmp_path).recommended.effects().equals(results.recommended.effects())
    assert sp.compare(data, models=models, out=tmp_path, n_jobs=1).table.equals(results.table)

"""Studies on a real Dask scheduler, which these tests start on loopback."""

import importlib
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import seqprob as sp
from seqprob.compare import executors
from seqprob.utils.validation import require_memory
from seqprob.utils.version import versions

distributed = pytest.importorskip("distributed")

NAMES = list(sp.datasets.names())[::100]
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])  # they take most of the time


@pytest.fixture(scope="module")
def cluster():
    """One worker with one thread, in a process that its nanny restarts."""
    size = {"n_workers": 1, "threads_per_worker": 1, "memory_limit": "2GiB"}
    with distributed.LocalCluster(**size, silence_logs=50, **LOOPBACK) as made:
        yield made


def in_this_process(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, processes=False, silence_logs=50, **LOOPBACK
    )


@dataclass(frozen=True)
class Logged(sp.Model):
    """Notes each process that fits it, and kills the first `kills` of them."""

    log: Path
    kills: int = 0

    def estimate(self, train, valid, seed):
        with self.log.open("a") as file:
            print(os.getpid(), file=file)
        if len(self.processes()) <= self.kills:
            os.kill(os.getpid(), signal.SIGKILL)
        return sp.NGram(n=2).estimate(train, valid, seed)

    def processes(self):
        return [int(line) for line in self.log.read_text().split()]


def test_one_worker_with_one_thread_makes_every_fit_and_the_same_table(cluster, tmp_path):
    models = {"logged": Logged(tmp_path / "log"), "search": sp.Search(sp.Markov(), order=[0, 1])}
    remote = sp.compare(NAMES, models=models, scheduler=cluster.scheduler_address, folds=1)
    assert set(models["logged"].processes()) == {cluster.workers[0].pid}
    tables = (
        r.table.drop(columns="fit_seconds") for r in (remote, sp.compare(NAMES, models=models, folds=1))
    )
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_a_fit_that_keeps_killing_its_worker_fails_its_own_row(cluster, tmp_path):
    models = {"fatal": Logged(tmp_path / "fatal", 99), "unlucky": Logged(tmp_path / "unlucky", 1)}
    table = sp.compare(
        NAMES, models=models | {"a": sp.Markov()}, scheduler=cluster.scheduler_address, folds=1
    ).table
    assert table["error"].dropna().index.tolist() == ["fatal"]
    assert "2 Dask workers died while fitting it" in table.loc["fatal", "error"]
    assert len(models["fatal"].processes()) == 2


def test_a_search_that_kills_workers_is_stopped_on_all_its_folds(cluster, tmp_path):
    fatal = Logged(tmp_path / "fatal", 99)
    models = {"fatal": sp.Search(fatal, kills=[98, 99]), "a": sp.Markov()}
    table = sp.compare(NAMES, models=models, folds=3, scheduler=cluster.scheduler_address).table
    assert table["error"].dropna().index.tolist() == ["fatal"]
    assert len(fatal.processes()) == 2


class Unloadable:
    def __reduce__(self):
        return __import__, ("a_module_that_no_worker_has",)


@dataclass(frozen=True)
class Holding(sp.Model):
    thing: object

    def estimate(self, train, valid, seed):
        return sp.Markov().estimate(train, valid, seed)


def test_a_model_that_cannot_travel_fails_its_own_row(cluster):
    models = {"lock": Holding(threading.Lock()), "module": Holding(Unloadable()), "a": Holding(None)}
    errors = (
        sp.compare(NAMES, models=models, scheduler=cluster.scheduler_address, folds=1).table["error"].dropna()
    )
    assert len(errors) == 2
    assert "cannot be sent to a worker" in errors["lock"]
    assert "No module named 'a_module_that_no_worker_has'" in errors["module"]


class Large(sp.Model):
    def estimate(self, train, valid, seed):
        require_memory(3 * 2**30, "It", "Shrink it.")


def test_a_refusal_for_memory_sees_the_workers_limit(cluster):
    table = sp.compare(NAMES, models={"large": Large()}, scheduler=cluster.scheduler_address, folds=1).table
    assert "3 GiB of memory, and this Dask worker's --memory-limit is 2 GiB" in table.loc["large", "error"]


def test_the_data_is_sent_once(cluster, monkeypatch):
    sent, submit = [], distributed.Client.submit

    def counting(self, function, *arguments, **options):
        sent.append(sum(each.count(b"a rare symbol") for each in arguments if isinstance(each, bytes)))
        return submit(self, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", counting)
    data = [[*name, "a rare symbol"] for name in NAMES]
    sp.compare(
        data, models=[sp.Markov(), sp.NGram()], repeats=2, scheduler=cluster.scheduler_address, folds=1
    )
    assert len(sent) >= 4 and sent[0] and not any(sent[1:])


@contextmanager
def claiming(cluster, **changes):
    """Have the worker report other versions than it has."""

    def claim(others):
        versions().update(others)

    with distributed.Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(1)
        client.run(claim, changes)
        try:
            yield
        finally:
            client.run(claim, versions())


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"seqprob": "0.0.1"}, r"runs seqprob 0\.0\.1, not"), ({"seqprob_source": "0"}, "source differs")],
)
def test_a_worker_with_another_seqprob_is_refused(cluster, tmp_path, changes, message):
    with claiming(cluster, **changes), pytest.raises(sp.SeqprobError, match=message):
        sp.compare(NAMES, models=[Logged(tmp_path / "log")], scheduler=cluster.scheduler_address, folds=1)
    assert not (tmp_path / "log").exists()


def test_a_worker_with_other_libraries_gets_a_warning(cluster):
    with claiming(cluster, numpy="1.0"), pytest.warns(sp.SeqprobWarning, match=r"worker has numpy 1\.0"):
        sp.compare(NAMES, models=[sp.Markov()], scheduler=cluster.scheduler_address, folds=1)


def test_a_cluster_with_no_workers_says_how_to_start_one(monkeypatch):
    monkeypatch.setattr(executors, "PATIENCE_SECONDS", 1)
    with in_this_process(0) as empty, pytest.raises(sp.SeqprobError, match="no worker") as caught:
        sp.compare(NAMES, models=[sp.Markov()], scheduler=(address := empty.scheduler_address), folds=1)
    assert f"dask worker {address}" in str(caught.value)


def test_an_absent_scheduler_is_named_unless_every_fit_is_stored(monkeypatch, tmp_path):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        study = {"models": [sp.Markov()], "out": tmp_path}
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(sp.SeqprobError, match=f"No Dask scheduler answers at {address}"):
            sp.compare(NAMES, **study, scheduler=address, folds=1)
        assert (
            sp.compare(NAMES, folds=1, **study).verdict
            == sp.compare(NAMES, **study, scheduler=address, folds=1).verdict
        )


@dataclass(frozen=True)
class KillsScheduler(sp.Model):
    pid: int

    def estimate(self, train, valid, seed):
        os.kill(self.pid, signal.SIGKILL)
        raise sp.SeqprobError("No one will hear of this.")


SCHEDULER = """
import time
from distributed import LocalCluster
cluster = LocalCluster(n_workers=1, processes=False, **%r)
print(cluster.scheduler_address, flush=True)
time.sleep(120)
"""


def test_a_lost_scheduler_gives_a_clear_error_and_keeps_the_finished_fits(monkeypatch, tmp_path):
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 2)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", SCHEDULER % LOOPBACK]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as scheduler:
        try:
            address = scheduler.stdout.readline().strip()
            models = [sp.Markov(), KillsScheduler(scheduler.pid)]
            with pytest.raises(sp.SeqprobError, match=f"scheduler at {address} was lost"):
                sp.compare(NAMES, models=models, scheduler=address, out=tmp_path, folds=1)
        finally:
            scheduler.kill()
    assert len(list((tmp_path / "fits").iterdir())) == 1


def test_a_searchs_settings_go_to_different_workers(monkeypatch):
    sent, submit = set(), distributed.Client.submit

    def noting(self, function, *arguments, **options):
        sent.update(options.get("workers") or ())
        return submit(self, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", noting)
    monkeypatch.setattr("seqprob.study.more_data", lambda *arguments: None)
    with in_this_process(2) as two:
        sp.compare(
            NAMES, models=[sp.Search(sp.Markov(), order=[0, 1])], scheduler=two.scheduler_address, folds=1
        )
    assert len(sent) == 2


def test_a_worker_runs_an_edited_familys_new_code(cluster, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    with distributed.Client(cluster, set_as_default=False) as client:
        client.run(lambda folder: sys.path.insert(0, folder), str(tmp_path))
    for order in (0, 2):
        (tmp_path / "edited_family.py").write_text(
            "import seqprob as sp\nclass Mine(sp.Model):\n    def estimate(self, *data):\n"
            f"        return sp.Markov(order={order}).estimate(*data){' ' * order}\n"
        )
        models = {"mine": importlib.reload(importlib.import_module("edited_family")).Mine()}
        models["peer"] = sp.Markov(order=order)
        losses = sp.compare(NAMES, models=models, scheduler=cluster.scheduler_address, folds=1).table[
            "nats_per_token"
        ]
        assert losses["mine"] == losses["peer"]

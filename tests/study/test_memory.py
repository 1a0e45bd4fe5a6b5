"""Refusals see every bound on memory, and running out of it is explained."""

import os
import resource
from dataclasses import dataclass

import numpy as np
import pytest

import seqprob as sp
from seqprob.utils import memory
from seqprob.utils.validation import require_memory

GIB = 2**30
WORDS = ["ab", "abb", "ba", "bab"] * 10


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    def write(own, files):
        (tmp_path / "own").write_text(own)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_cgroups", memory._cgroups.__wrapped__)
    return write


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/\n", {"memory.max": GIB}),
        ("0::/job/step\n", {"job/memory.max": GIB, "job/step/memory.max": "max", "other/memory.max": 1}),
        ("5:cpu:/other\n4:memory:/docker/a:b\n0::/\n", {"memory/memory.limit_in_bytes": GIB}),
        ("4:memory:/job\n", {"memory/memory.limit_in_bytes": 2**63, "memory/job/memory.limit_in_bytes": GIB}),
    ],
)
def test_a_refusal_sees_the_limit_of_a_container_or_a_batch_job(cgroups, own, files):
    cgroups(own, files)
    require_memory(GIB, "It", "Shrink it.")
    with pytest.raises(sp.SeqprobError, match=r"needs about 1.5 GiB .* cgroup\) is limited to 1 GiB. Shrink"):
        require_memory(1.5 * GIB, "It", "Shrink it.")


@pytest.mark.parametrize(("flag", "kind"), [("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)])
def test_a_refusal_sees_ulimit_which_fits_do_not_share(monkeypatch, flag, kind):
    none = resource.RLIM_INFINITY
    monkeypatch.setattr(resource, "getrlimit", lambda asked: (GIB // 4 if asked == kind else none, none))
    with memory.sharing_memory(2):
        require_memory(GIB // 4, "It", "Shrink it.")
        with pytest.raises(sp.SeqprobError, match=f"ulimit {flag} limits this process to 0.25 GiB"):
            require_memory(GIB, "It", "Shrink it.")


@dataclass(frozen=True)
class Needy(sp.Model):
    share: float  # of the memory

    def estimate(self, train, valid, seed):
        require_memory(self.share * min(memory.bounds()).size, "It", "Shrink it.")
        fitted = sp.Markov(order=int(self.share > 0.5)).estimate(train, valid, seed)
        return fitted.annotated(settings=f"{self.share} in {os.getpid()}")


def test_a_fit_that_needs_more_than_its_share_runs_alone_and_a_search_keeps_its_winner(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr("seqprob.study.more_data", lambda *arguments: None)
    models = {"small": Needy(0.4), "search": sp.Search(Needy(0), share=[0.1, 0.6]), "huge": Needy(1.1)}
    results = sp.compare(WORDS, models=models, n_jobs=2, folds=1)
    assert results.fitted["small"].details.settings != f"0.4 in {os.getpid()}"
    assert results.fitted["search"].details.settings == f"0.6 in {os.getpid()}"
    assert "Shrink it" in results.table.loc["huge", "error"]


def too_much_for_numpy():
    np.empty(2**60, np.uint8)


def too_much_for_torch():
    import torch

    torch.empty(2**60, dtype=torch.uint8)


def too_much_for_a_gpu():
    import torch

    raise torch.OutOfMemoryError("CUDA out of memory.")


@dataclass(frozen=True)
class Greedy(sp.Model):
    allocate: object

    def estimate(self, train, valid, seed):
        self.allocate()


@pytest.mark.parametrize("allocate", [too_much_for_numpy, too_much_for_torch, too_much_for_a_gpu])
def test_running_out_is_explained_in_a_fit_and_fails_one_row_of_a_study(allocate):
    with pytest.raises(sp.SeqprobError, match=r"ran out of (the GPU's )?memory") as caught:
        Greedy(allocate).fit(WORDS)
    assert isinstance(caught.value, MemoryError)
    errors = (
        sp.compare(WORDS, models={"greedy": Greedy(allocate), "a": sp.Markov()}, folds=1)
        .table["error"]
        .dropna()
    )
    assert errors.to_dict() == {"greedy": str(caught.value)}


def test_other_errors_are_left_as_they_are():
    with pytest.raises(RuntimeError, match="shapes"), memory.explaining_memory_errors("It"):
        raise RuntimeError("The shapes differ.")

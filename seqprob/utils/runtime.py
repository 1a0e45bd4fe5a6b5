"""Run work in threads, and borrow global state (thread limits, random generators, a GPU) for a while."""

from __future__ import annotations

import atexit
import functools
import gc
import importlib
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import counted

if TYPE_CHECKING:
    import torch

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only wait for memory

LOAD_SAMPLE_SECONDS = 0.1

_LIMIT: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def _limit_own_threads(threads: int | None) -> Iterator[None]:
    token = _LIMIT.set(threads)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def _thread_count() -> int:
    """The limit of a study's fit, else OMP_NUM_THREADS as for the other libraries, else the cores."""
    import loky

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return _LIMIT.get() or min(int(asked if asked.isdecimal() else 0) or loky.cpu_count(), MOST_THREADS)


def in_threads(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """The results in order. No piece may write what another reads."""
    pieces = list(pieces)
    if len(pieces) < 2 or (threads := _thread_count()) < 2:
        return list(map(work, pieces))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, pieces))


def spans(size: int, count: int) -> list[slice]:
    """`count` slices of about one length that cover `size`."""
    return [slice(*pair) for pair in pairwise(size * number // count for number in range(count + 1))]


@contextmanager
def one_thread() -> Iterator[None]:
    """For many small products and solves. numpy and scipy each have a pool, and the two slow each other.

    `in_threads` keeps its threads.
    """
    importlib.import_module("scipy.linalg")
    own = _LIMIT.get()
    with limit_threads(1), _limit_own_threads(own):
        yield


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Limit the count models, and the numerical libraries that are already imported."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.enter_context(threadpool_limits(threads))
        stack.enter_context(_limit_own_threads(threads))
        yield


def exit_quickly() -> None:
    """Spare this process its last garbage collections, which take over half a second once torch is loaded."""
    atexit.register(gc.freeze)


def end_with_parent(pid: int) -> None:
    """Have this worker process exit once process `pid` is gone: one that is killed cannot tell it to.

    Ctrl-C is left to that process, which stops its workers itself.
    """
    import psutil

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_quickly()

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@functools.cache
def before_torch() -> None:
    """On a busy machine, have torch's threads sleep while they wait. Results stay the same.

    They spin by default, which is a third quicker on idle cores, and three times slower if one is taken.
    OpenMP reads the setting once, as torch is loaded.
    """
    if "torch" not in sys.modules and _thread_count() > 1 and _others_are_busy():
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def _others_are_busy() -> bool:
    import psutil

    own = time.process_time()
    cores = psutil.cpu_percent(LOAD_SAMPLE_SECONDS) / 100 * (os.cpu_count() or 1)
    return bool(cores - (time.process_time() - own) / LOAD_SAMPLE_SECONDS > 0.5)


def choose_device(name: str) -> torch.device:
    """The device that a `device` setting means on this machine. "cpu" asks nothing of CUDA."""
    before_torch()
    import torch

    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    device = torch.device("cuda" if name == "auto" else name)
    if (problem := _gpu_problem(device)) is None:
        return device
    if name != "auto":
        raise SeqprobError(f"device={name!r} is not available: {problem}. Use device='auto' or 'cpu'.")
    warn(f"The CPU is used, because {problem}.")
    return torch.device("cpu")


def _gpu_problem(device: torch.device) -> str | None:
    """A GPU is counted even if its driver is too old, and available even if torch has no code for it."""
    import torch

    if (device.index or 0) >= (gpus := torch.cuda.device_count()):
        return f"torch sees {counted(gpus, 'GPU')}"
    try:
        torch.ones(1, device=device).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return f"the GPU does not work ({cause})"
    return None


@contextmanager
def forked_torch(device: torch.device | None = None) -> Iterator[None]:
    """Restore torch's generator for the CPU afterwards, and that of `device`. No other GPU is touched."""
    import torch

    with torch.random.fork_rng([device] if device and device.type == "cuda" else [], device_type="cuda"):
        yield


@contextmanager
def seeded_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed those generators, which dropout and Pyro draw from, for the length of a fit."""
    import torch

    # Pyro's own seeding helpers also reach into the generators of `random` and numpy.
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with forked_torch(device):
            torch.default_generator.manual_seed(int(seed))  # torch.manual_seed would seed every GPU too
            if device and device.type == "cuda":
                with torch.cuda.device(device):
                    torch.cuda.manual_seed(int(seed))
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002

"""Borrow the process's global state (threads, random generators) and give it back as it was."""

import os
import random
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np


@contextmanager
def limit_threads(threads: int) -> Iterator[None]:
    """Limit the numerical libraries that are already imported."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        stack.enter_context(threadpool_limits(threads))
        yield


def end_with_parent(pid: int) -> None:
    """Have this worker process exit once process `pid` is gone: one that is killed cannot tell it to."""
    import psutil

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's generators, which dropout and Pyro draw from, for the length of a fit."""
    import torch

    # Pyro's own seeding helpers also reach into the generators of `random` and numpy.
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            torch.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002

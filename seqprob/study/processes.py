"""Worker processes on this machine."""

import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from seqprob.base.errors import SeqprobError
from seqprob.base.memory import Crowded, bounds, sharing_memory
from seqprob.base.runtime import end_with_parent
from seqprob.study.agenda import Agenda
from seqprob.study.cluster import KEPT, POLL_SECONDS
from seqprob.study.job import Job, Stranded, packed, packed_plan, run_packed

IDLE_SECONDS = 300  # for which a worker waits for the next study
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def most_workers(n_jobs: int | None, threads: int) -> int:
    """None at all in a daemon, which may have no children."""
    import loky

    if multiprocessing.current_process().daemon:
        return 0
    room = max(int(loky.cpu_count()) // threads, 1)
    return room if n_jobs is None or n_jobs == -1 else min(n_jobs, room)


class Processes:
    def __init__(self, count: int, threads: int) -> None:
        self.count, self.threads = count, threads
        self.running: dict[Future[bytes | None], Job] = {}
        self.alone: list[Job] = []  # too large to share the memory, or unable to travel
        self._executor: Any = None

    def step(self, agenda: Agenda) -> None:
        """Start what can start, and wait a moment for something to end."""
        try:
            with warnings.catch_warnings():
                # loky replaces a worker that left for being idle, and no work is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                self._fill(agenda)
                for future in wait(self.running, POLL_SECONDS, FIRST_COMPLETED).done:
                    job = self.running.pop(future)
                    if (fit := future.result()) is None:
                        self.alone.append(job)
                    else:
                        agenda.done(job, pickle.loads(fit))
                self._fill(agenda)  # so that no worker waits while a fit is stored
        except BrokenExecutor as error:
            raise SeqprobError(
                f"A worker process died, most likely for lack of memory: up to {self.count} fits ran at "
                f"once, and {min(bounds())}. Try n_jobs=1 (--n-jobs 1). {KEPT}"
            ) from error

    def stop(self) -> None:
        """Idle workers are left for the next jobs, which then need not load their libraries again."""
        if self.running:
            self._executor.shutdown(kill_workers=True)
        self._executor, self.running, self.alone = None, {}, []

    def _fill(self, agenda: Agenda) -> None:
        while len(self.running) < self.count and agenda.sendable:
            job = agenda.take(agenda.sendable, self.count)
            try:
                future = self._started().submit(_among, self.count, packed(job), packed_plan(job.plan))
            except Stranded:
                self.alone.append(job)
            else:
                self.running[future] = job

    def _started(self) -> Any:
        import loky

        self._executor = self._executor or loky.get_reusable_executor(
            self.count,
            timeout=IDLE_SECONDS,
            initializer=end_with_parent,
            initargs=(os.getpid(),),
            # loky would take the libraries that a worker loads for a leak, and restart it.
            env=dict.fromkeys(THREAD_VARIABLES, str(self.threads)) | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"},
        )
        return self._executor


def _among(workers: int, settings: bytes, plan: bytes) -> bytes | None:
    try:
        with sharing_memory(workers):
            return run_packed(settings, plan)
    except (Crowded, Stranded):
        return None

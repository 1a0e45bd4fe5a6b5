"""Worker processes on this machine."""

import multiprocessing
import os
import pickle
import warnings
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any

from seqprob.compare.executors import KEPT, POLL_SECONDS
from seqprob.compare.job import Job, TransferError, packed, packed_plan, run_packed
from seqprob.compare.job_queue import JobQueue
from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import NeedsMoreMemory, bounds, sharing_memory
from seqprob.utils.runtime import end_with_parent

IDLE_SECONDS = 300  # for which a worker waits for the next study
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def most_workers(n_jobs: int | None, threads: int) -> int:
    """Zero in a daemon process, which may not start others."""
    import loky

    if multiprocessing.current_process().daemon:
        return 0
    room = max(int(loky.cpu_count()) // threads, 1)
    return room if n_jobs is None or n_jobs == -1 else min(n_jobs, room)


class Processes:
    def __init__(self, count: int, threads: int, are_fresh: bool) -> None:
        self.count, self.threads = count, threads
        # loky keeps its workers for as long as their environment stays the same.
        self._origin = os.urandom(8).hex() if are_fresh else os.getcwd()
        self.running: dict[Future[bytes | None], Job] = {}
        self.deferred: list[Job] = []  # to run in this process: too large to share memory, or not picklable
        self._executor: Any = None

    def step(self, queue: JobQueue) -> None:
        """Start what can start, and wait a moment for something to end."""
        try:
            with warnings.catch_warnings():
                # loky replaces a worker that left for being idle, and no work is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                self._fill(queue)
                for future in wait(self.running, POLL_SECONDS, FIRST_COMPLETED).done:
                    job = self.running.pop(future)
                    if (fit := future.result()) is None:
                        self.deferred.append(job)
                    else:
                        queue.done(job, pickle.loads(fit))
                self._fill(queue)  # so that no worker waits while a fit is stored
        except BrokenExecutor as error:
            raise SeqprobError(
                f"A worker process died, most likely for lack of memory: up to {self.count} fits ran at "
                f"once, and {min(bounds())}. Try n_jobs=1 (--n-jobs 1). {KEPT}"
            ) from error

    def stop(self) -> None:
        """Idle workers are left for the next jobs, which then need not load their libraries again."""
        if self.running:
            self._executor.shutdown(kill_workers=True)
        self._executor, self.running, self.deferred = None, {}, []

    def _fill(self, queue: JobQueue) -> None:
        while len(self.running) < self.count and queue.sendable:
            job = queue.take(queue.sendable, self.count)
            try:
                future = self._started().submit(
                    _run_in_worker, self.count, packed(job), packed_plan(job.plan)
                )
            except TransferError:
                self.deferred.append(job)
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
            env=dict.fromkeys(THREAD_VARIABLES, str(self.threads))
            | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15", "SEQPROB_WORKERS": self._origin},
        )
        return self._executor


def _run_in_worker(workers: int, settings: bytes, plan: bytes) -> bytes | None:
    try:
        with sharing_memory(workers):
            return run_packed(settings, plan)
    except (NeedsMoreMemory, TransferError):
        return None

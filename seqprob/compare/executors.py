"""Run jobs on a Dask cluster, and say what went wrong when its workers or its scheduler are lost."""

import os
import pickle
import site
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from typing import Any

from seqprob.compare.job import Job, TransferError, packed, packed_plan, run_packed
from seqprob.compare.job_queue import JobQueue
from seqprob.compare.plan import Fold
from seqprob.compare.rows import Fit
from seqprob.compare.versions import PACKAGE
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.memory import sharing_memory
from seqprob.utils.text import listed

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 30  # for a worker to join or to be restarted, and for a busy scheduler to answer
POLL_SECONDS = 0.5
MOST_LOSSES = 2  # workers that may die during one fit; the first death may have had another cause

KEPT = "With out=, the fits that were finished are kept."


class Cluster:
    """A study's connection to a scheduler, made when the first job needs it.

    Each worker is handed one job at a time. Dask would queue several on it, and blame them all for its death.
    """

    def __init__(self, address: str, versions: Callable[[], dict[str, str]]) -> None:
        self.address, self.versions = address, versions
        self._client: Any = None
        self._data: dict[Fold, Any] = {}  # the future of each fold that was sent
        self._admitted: set[str] = set()
        self.running: dict[str, tuple[Job, Future[bytes]]] = {}  # by the worker's address
        self._losses = Counter[str]()  # of workers, by the key of the fit
        self._idle_since: float | None = None

    def step(self, queue: JobQueue) -> None:
        """Collect what has ended, start what can start, and wait a moment."""
        self._client = self._client or self._connect()
        try:
            self._dispatch(queue)
        except (OSError, CancelledError) as error:
            raise self._lost() from error
        except SeqprobError:
            raise
        except Exception as error:
            if self._client.status != "running":  # Dask then raises several kinds, plain Exception among them
                raise self._lost() from error
            raise SeqprobError(
                f"The Dask cluster at {self.address} could not run a fit. See that the scheduler and the "
                f"workers have this seqprob and this Dask. {type(error).__name__}: {error}"
            ) from error

    def stop(self) -> None:
        """Dask cannot halt a job that has begun, but drops its result."""
        for _, future in self.running.values():
            future.cancel()
        self.running = {}

    def close(self) -> None:
        """The scheduler then drops the study's data, and the jobs that have not ended."""
        if self._client:
            with suppress(OSError):
                self._client.close(timeout=CONNECT_SECONDS)

    def _connect(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise SeqprobError(
                "A cluster needs Dask: in seqprob's clone, run pip install '.[cluster]'."
            ) from None
        try:
            return Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise SeqprobError(
                f"No Dask scheduler answers at {self.address}. Give the address that `dask scheduler` "
                f"printed, or leave out scheduler (--scheduler) to fit on this machine. Dask says: {error}"
            ) from error

    def _lost(self) -> SeqprobError:
        return SeqprobError(
            f"The Dask scheduler at {self.address} was lost. Start it and its workers again and rerun the "
            f"study, or leave out scheduler (--scheduler) to fit on this machine. {KEPT}"
        )

    def _dispatch(self, queue: JobQueue) -> None:
        if self.running:
            wait([future for _, future in self.running.values()], POLL_SECONDS, FIRST_COMPLETED)
        alive = self._client.nthreads(callback_timeout=PATIENCE_SECONDS)
        for worker, (job, future) in list(self.running.items()):
            if worker not in alive or future.done():
                del self.running[worker]
                self._settle(job, self._outcome(future), queue)
        free = self._free(self.running) if queue.sendable and len(self.running) < len(alive) else {}
        for worker, memory_limit in free.items():
            while worker not in self.running and (jobs := queue.sendable):
                job = queue.take(jobs, len(alive))
                try:
                    self.running[worker] = job, self._submit(job, worker, memory_limit)
                except TransferError as error:
                    queue.done(job, Fit(error=str(error)))
        if self.running or not queue.sendable:
            self._idle_since = None
            return
        self._idle_since = self._idle_since or time.monotonic()
        if time.monotonic() - self._idle_since > PATIENCE_SECONDS:
            raise self._no_workers(bool(alive), bool(self._losses))
        time.sleep(POLL_SECONDS)

    def _settle(self, job: Job, fit: Fit | None, queue: JobQueue) -> None:
        if job not in queue:  # its row has failed on another worker
            return
        if fit is not None:
            queue.done(job, fit)
            return
        queue.put_back(job)
        self._losses[key := queue.key_of(job)] += 1
        if (
            self._losses[key] >= MOST_LOSSES
        ):  # the row has failed; its other jobs would only kill more workers
            queue.abandon(_fatal(), row_of=job)

    def _no_workers(self, are_paused: bool, have_died: bool) -> SeqprobError:
        opening = f"The Dask scheduler at {self.address} has had no worker to use for {PATIENCE_SECONDS} s."
        if are_paused:
            return SeqprobError(
                f"{opening} Its workers are out of reach, or have paused for lack of memory. Start them "
                f"again, with a higher --memory-limit if their logs ask for it. {KEPT}"
            )
        cause = " Those it had died during a fit, and were not restarted." if have_died else ""
        return SeqprobError(
            f"{opening}{cause} Start some with `dask worker {self.address} --nthreads 1`, or leave out "
            f"scheduler (--scheduler) to fit on this machine. {KEPT}"
        )

    def _free(self, busy: Mapping[str, object]) -> dict[str, int | None]:
        """The workers that can start a job now, each with its memory limit."""
        known = self._client.scheduler_info(n_workers=-1)["workers"]
        free = [worker for worker in known if worker not in busy and known[worker]["status"] == "running"]
        if new := [worker for worker in free if worker not in self._admitted]:
            self._admit(self._client.run(self.versions, workers=new, on_error="return"))
        return {worker: known[worker]["memory_limit"] for worker in free if worker in self._admitted}

    def _admit(self, answers: Mapping[str, Any]) -> None:
        """Refuse workers that run another seqprob: the study records this machine's version for every fit."""
        own = self.versions()
        for worker, found in answers.items():
            if isinstance(found, OSError):  # it has just died
                continue
            if isinstance(found, Exception):
                problem = f"has no seqprob, or another one ({type(found).__name__}: {found})"
            elif found["seqprob"] != own["seqprob"]:
                problem = f"runs seqprob {found['seqprob']}, not {own['seqprob']}"
            elif found.get("seqprob_source") != own["seqprob_source"]:
                problem = f"runs a seqprob {own['seqprob']} whose source differs from that on this machine"
            else:
                self._admitted.add(worker)
                if odd := [f"{k} {v} for {own[k]}" for k, v in found.items() if v != own.get(k, v)]:
                    warn(
                        f"A Dask worker has {listed(odd)}. Its fits may differ a little from this "
                        "machine's, whose versions the study records."
                    )
                continue
            raise SeqprobError(
                f"The Dask worker at {worker} {problem}. Install the same seqprob on every machine, and "
                "start the workers again."
            )

    def _submit(self, job: Job, worker: str, memory_limit: int | None) -> Future[bytes]:
        settings = packed(job)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if (fold := job.plan.first) not in self._data:
                # A task, which the scheduler can repeat. Scattered data would die with its worker.
                self._data[fold] = self._client.submit(bytes, packed_plan(job.plan), pure=False)
            executor = self._client.get_executor(workers=[worker], pure=False)
            return executor.submit(_fit, settings, self._data[fold], memory_limit)

    def _outcome(self, future: Future[bytes]) -> Fit | None:
        """None if the worker died."""
        from distributed import KilledWorker

        if not future.done():
            future.cancel()
            return None
        try:
            return pickle.loads(future.result())
        except TransferError as error:
            return Fit(error=str(error))
        except KilledWorker:  # Dask gave up first, on the job or on its data
            self._data = {fold: data for fold, data in self._data.items() if data.status != "error"}
            return None


def _fatal() -> Fit:
    return Fit(
        error=f"{MOST_LOSSES} Dask workers died while fitting it; their logs say why. If they ran out of "
        "memory, make the model smaller, or start fewer workers on each machine."
    )


def _fit(settings: bytes, plan: bytes, memory_limit: int | None) -> bytes:
    """What a worker runs. It outlives the study, so it forgets a user's modules, which may be edited."""
    loaded = set(sys.modules)
    try:
        with sharing_memory(worker_limit=memory_limit):
            return run_packed(settings, plan)
    finally:
        installed = (
            sys.prefix,
            sys.base_prefix,
            *site.getsitepackages(),
            site.getusersitepackages(),
            str(PACKAGE),
        )
        for name in set(sys.modules) - loaded:
            file = vars(sys.modules[name]).get("__file__") or ""
            if file.endswith(".py") and os.path.isfile(file) and not file.startswith(installed):
                del sys.modules[name]

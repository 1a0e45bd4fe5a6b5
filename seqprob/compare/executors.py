"""Where jobs run: a `concurrent.futures` executor in this process, loky's on this machine, or Dask's."""

import importlib
import multiprocessing
import os
import site
import sys
import time
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from seqprob.compare.job import forget_data, run_packed
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.memory import bounds
from seqprob.utils.runtime import end_with_parent
from seqprob.utils.text import listed
from seqprob.utils.version import PACKAGE, versions

IDLE_SECONDS = 300  # for which a worker process waits for the next study
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CONNECT_SECONDS = 10
PATIENCE_SECONDS = 30  # for a cluster's worker to join or to be restarted, and for a busy scheduler to answer

KEPT = "With out=, the fits that were finished are kept."


class InProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future = Future[Any]()
        future.set_result(function(*arguments, **keywords))
        return future


class Worker(NamedTuple):
    """Room for one job at a time."""

    executor: Executor
    run: Callable[..., bytes]
    fits: int = 1  # that share its machine's memory
    memory_limit: int | None = None

    def submit(self, job: bytes, study: str, plan: bytes | None) -> Future[bytes]:
        return self.executor.submit(self.run, job, study, plan, self.fits, self.memory_limit)


def most_workers(n_jobs: int | None, threads: int) -> int:
    """Zero in a daemon process, which may not start others."""
    import loky

    if multiprocessing.current_process().daemon:
        return 0
    room = max(int(loky.cpu_count()) // threads, 1)
    return room if n_jobs is None or n_jobs == -1 else min(n_jobs, room)


class Processes:
    """Workers on this machine. Idle ones are left for the next study, which then need not load libraries."""

    def __init__(self, count: int, threads: int, are_fresh: bool) -> None:
        self.count, self.executor = count, None
        self._environment = dict.fromkeys(THREAD_VARIABLES, str(threads)) | {
            # loky would take the libraries that a worker loads for a leak, and restart it.
            "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",
            # loky keeps its workers for as long as their environment stays the same.
            "SEQPROB_WORKERS": os.urandom(8).hex() if are_fresh else os.getcwd(),
        }

    def workers(self) -> dict[Hashable, Worker | None]:
        import loky

        executor = self.executor or loky.get_reusable_executor(
            self.count,
            timeout=IDLE_SECONDS,
            initializer=end_with_parent,
            initargs=(os.getpid(),),
            env=self._environment,
        )
        self.executor = executor
        return dict.fromkeys(range(self.count), Worker(executor, run_packed, self.count))

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                # loky replaces a worker that left for being idle, and no work is lost.
                warnings.filterwarnings("ignore", "A worker stopped while some jobs")
                yield
        except BrokenExecutor as error:
            raise SeqprobError(
                f"A worker process died, most likely for lack of memory: up to {self.count} fits ran at "
                f"once, and {min(bounds())}. Try n_jobs=1 (--n-jobs 1). {KEPT}"
            ) from error

    def has_died(self, future: Future[Any]) -> bool:
        return False  # a death breaks the whole executor

    def be_patient(self, is_stuck: bool) -> None:
        """There is always a worker."""

    def stop(self, futures: Sequence[Future[Any]]) -> None:
        if self.executor:
            self.executor.shutdown(kill_workers=True)
        self.executor = None

    def close(self) -> None:
        """The workers leave by themselves."""


def start_workers(n_jobs: int | None, threads: int) -> None:
    """Have the first two workers load their libraries now, while the caller reads the data."""
    if most_workers(n_jobs, threads) >= 2:
        for worker in filter(None, Processes(2, threads, False).workers().values()):
            worker.executor.submit(_load_libraries)


def _load_libraries() -> None:
    for name in ("pandas", "numba", "scipy.linalg"):
        importlib.import_module(name)


class Cluster:
    """A study's connection to a Dask scheduler, made when the first job needs it.

    Each job is tied to one worker. Dask would queue several on it, and blame them all for its death.
    """

    def __init__(self, address: str) -> None:
        self.address = address
        self._client: Any = None
        self._admitted: set[str] = set()
        self._alive: Mapping[str, Any] = {}
        self._stuck_since: float | None = None

    def workers(self) -> dict[Hashable, Worker | None]:
        """Those that are alive, by address. One that cannot start a job now is None."""
        self._client = self._client or self._connect()
        self._client.nthreads(callback_timeout=PATIENCE_SECONDS)  # unlike `scheduler_info`, it notices a loss
        self._alive = self._client.scheduler_info(n_workers=-1)["workers"]
        ready = [name for name, own in self._alive.items() if own["status"] == "running"]
        if new := [name for name in ready if name not in self._admitted]:
            self._admit(self._client.run(versions, workers=new, on_error="return"))
        return dict.fromkeys(self._alive) | {
            name: Worker(
                self._client.get_executor(workers=[name], pure=False),
                _run_on_dask,
                1,
                self._alive[name]["memory_limit"],
            )
            for name in self._admitted.intersection(ready)
        }

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                yield
        except SeqprobError:
            raise
        except Exception as error:  # Dask raises several kinds, plain Exception among them
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise SeqprobError(
                    f"The Dask scheduler at {self.address} was lost. Start it and its workers again and "
                    f"rerun the study, or leave out scheduler (--scheduler) to fit on this machine. {KEPT}"
                ) from error
            raise SeqprobError(
                f"The Dask cluster at {self.address} could not run a fit. See that the scheduler and the "
                f"workers have this seqprob and this Dask. {type(error).__name__}: {error}"
            ) from error

    def has_died(self, future: Future[Any]) -> bool:
        """Whether the worker went without ending the job."""
        return not future.done() or type(future.exception()).__name__ == "KilledWorker"

    def be_patient(self, is_stuck: bool) -> None:
        """Wait a while for a worker, and then give up."""
        self._stuck_since = (self._stuck_since or time.monotonic()) if is_stuck else None
        if self._stuck_since is None:
            return
        if time.monotonic() - self._stuck_since > PATIENCE_SECONDS:
            raise self._no_workers(bool(self._alive), bool(self._admitted))
        time.sleep(0.5)

    def stop(self, futures: Sequence[Future[Any]]) -> None:
        """Dask cannot halt a job that has begun, but drops its result."""
        for future in futures:
            future.cancel()

    def close(self) -> None:
        if self._client:
            with suppress(Exception):  # whatever went wrong has been raised already
                self._client.run(forget_data, on_error="ignore", callback_timeout=CONNECT_SECONDS)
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

    def _no_workers(self, are_paused: bool, have_died: bool) -> SeqprobError:
        opening = f"The Dask scheduler at {self.address} has had no worker to use for {PATIENCE_SECONDS} s."
        if are_paused:
            return SeqprobError(
                f"{opening} Its workers are out of reach, or have paused for lack of memory. Start them "
                f"again, with a higher --memory-limit if their logs ask for it. {KEPT}"
            )
        cause = " Those it had have died, and were not restarted." if have_died else ""
        return SeqprobError(
            f"{opening}{cause} Start some with `dask worker {self.address} --nthreads 1`, or leave out "
            f"scheduler (--scheduler) to fit on this machine. {KEPT}"
        )

    def _admit(self, answers: Mapping[str, Any]) -> None:
        """Refuse workers that run another seqprob: the study records this machine's version for every fit."""
        own = versions()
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


def _run_on_dask(*arguments: Any) -> bytes:
    """A Dask worker outlives the study, so it forgets a user's modules, which may be edited."""
    loaded = set(sys.modules)
    try:
        return run_packed(*arguments)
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

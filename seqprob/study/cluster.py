"""Run jobs on a Dask cluster, and say what went wrong when its workers or its scheduler are lost."""

import pickle
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from typing import Any

from seqprob.analysis.rows import Fit
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.memory import sharing_memory
from seqprob.base.text import listed
from seqprob.data.plan import Fold
from seqprob.study.job import Job, run_job

CONNECT_SECONDS = 10
PATIENCE_SECONDS = 30  # for a worker to join or to be restarted, and for a busy scheduler to answer
POLL_SECONDS = 0.5
MOST_LOSSES = 2  # of workers under one fit: the first may have been no fault of the fit's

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

    def finished(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Fit]]:
        """Each job's key and fit, as they end. The jobs start in their order."""
        self._client = self._client or self._connect()
        try:
            yield from self._dispatch(jobs)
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

    def _dispatch(self, jobs: Mapping[str, Job]) -> Iterator[tuple[str, Fit]]:
        waiting, losses = deque(jobs), Counter[str]()
        running: dict[str, tuple[str, Future[bytes]]] = {}  # by the worker's address
        last_busy = time.monotonic()
        while waiting or running:
            alive = self._client.nthreads(callback_timeout=PATIENCE_SECONDS)
            for worker, (key, future) in list(running.items()):
                if worker in alive and not future.done():
                    continue
                del running[worker]
                if (fit := self._outcome(future)) is not None:
                    yield key, fit
                    continue
                losses[key] += 1
                waiting.append(key)  # last, so that the others are done if it leaves no worker alive
                if losses[key] == MOST_LOSSES:  # its row has failed, so its other folds need kill no more
                    for doomed in [each for each in waiting if jobs[each].model is jobs[key].model]:
                        waiting.remove(doomed)
                        yield doomed, _fatal()
            free = self._free(running) if waiting and len(running) < len(alive) else {}
            for worker, memory_limit in free.items():
                while waiting and worker not in running:
                    key = waiting.popleft()
                    if isinstance(sent := self._submit(jobs[key], worker, memory_limit), Fit):
                        yield key, sent
                    else:
                        running[worker] = key, sent
            if running:
                wait([future for _, future in running.values()], POLL_SECONDS, FIRST_COMPLETED)
                last_busy = time.monotonic()
            elif waiting and time.monotonic() - last_busy > PATIENCE_SECONDS:
                raise self._no_workers(bool(alive), bool(losses))
            elif waiting:
                time.sleep(POLL_SECONDS)

    def _no_workers(self, are_paused: bool, have_died: bool) -> SeqprobError:
        opening = f"The Dask scheduler at {self.address} has had no worker to use for {PATIENCE_SECONDS} s."
        if are_paused:
            return SeqprobError(
                f"{opening} Its workers are out of reach, or have paused for lack of memory. Start them "
                f"again, with a higher --memory-limit if their logs ask for it. {KEPT}"
            )
        cause = " Those it had died during a fit, and were not restarted." * have_died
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
        """A fit is stored and reported as this seqprob's work, so no other may make it."""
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

    def _submit(self, job: Job, worker: str, memory_limit: int | None) -> Future[bytes] | Fit:
        """Things travel as bytes, so that one that cannot be unpickled fails its row and not the worker."""
        import cloudpickle

        try:
            settings = cloudpickle.dumps({name: v for name, v in vars(job).items() if name != "plan"})
        except Exception as error:  # a user's objects may raise anything
            return Fit(error=f"It cannot be sent to a worker. {type(error).__name__}: {error}")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            if (fold := job.plan.first) not in self._data:
                # A task, which the scheduler can repeat. Scattered data would die with its worker.
                self._data[fold] = self._client.submit(bytes, cloudpickle.dumps(job.plan), pure=False)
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
        except KilledWorker:  # Dask gave up first, on the job or on its data
            self._data = {fold: data for fold, data in self._data.items() if data.status != "error"}
            return None


def _fatal() -> Fit:
    return Fit(
        error=f"{MOST_LOSSES} Dask workers died while fitting it; their logs say why. If they ran out of "
        "memory, make the model smaller, or start fewer workers on each machine."
    )


def _fit(settings: bytes, plan: bytes, memory_limit: int | None) -> bytes:
    """What a worker runs."""
    import cloudpickle

    try:
        job = Job(plan=pickle.loads(plan), **pickle.loads(settings))
    except Exception as error:
        problem = "A worker could not load it. Install the code that it needs on every machine."
        return pickle.dumps(Fit(error=f"{problem} {type(error).__name__}: {error}"))
    with sharing_memory(worker_limit=memory_limit):
        fit = run_job(job)
    try:
        return cloudpickle.dumps(fit)
    except Exception as error:
        return pickle.dumps(Fit(error=f"Its fit cannot be sent back. {type(error).__name__}: {error}"))

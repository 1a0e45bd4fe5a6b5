"""Hand a study's jobs to executors: which job starts next, where, and with how much of the time."""

import math
import pickle
import uuid
from collections.abc import Generator, Hashable, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field, replace
from typing import Any

from seqprob.compare.executors import Cluster, InProcess, Processes, Worker, most_workers
from seqprob.compare.job import MIN_SECONDS, DataMissing, Job, Result, TransferError, packed, pickled, run_job
from seqprob.compare.rows import OUT_OF_TIME
from seqprob.utils.deadline import Stage, allowed_seconds, seconds_left
from seqprob.utils.memory import NeedsMoreMemory

START_SECONDS = 4  # worker processes are started only if they would save more than this
QUICK_SECONDS = 3
POLL_SECONDS = 0.5
MOST_DEATHS = 2  # of a cluster's workers during one task; the first may have had another cause
HERE = "this process"

Steps = Generator[Sequence[Job], Sequence[Result], Result]  # yields rounds of jobs, and is sent their results


def whole(job: Job) -> Steps:
    (result,) = yield [job]
    return result


@dataclass(eq=False)
class Task:
    """All the jobs that lead to one result."""

    key: str
    job: Job
    steps: Steps
    number: int  # in the order of entry
    results: list[Result | None] = field(default_factory=list)  # of its present round
    deaths: int = 0


@dataclass(eq=False)
class Entry:
    job: Job
    task: Task
    place: int  # in its round
    needs_all_memory: bool = False


class Scheduler:
    def __init__(self, n_jobs: int | None, threads: int, address: str | None = None) -> None:
        self.n_jobs, self.threads = n_jobs, threads
        self.pool: Cluster | Processes | None = None if address is None else Cluster(address)
        self.has_a_fit = False
        self.needs_fresh_workers = False  # an old one may hold an old version of a user's code
        self._waiting: list[Entry] = []
        self._running: dict[Hashable, tuple[Entry, Future[Any]]] = {}  # by worker
        self._ended: dict[str, Result] = {}
        self._count, self._study, self._plan = 0, uuid.uuid4().hex, b""
        self._has_data: set[Hashable] = set()

    def add(self, key: str, job: Job, steps: Steps | None = None) -> None:
        self._count += 1
        self._advance(Task(key, job, steps or whole(job), self._count))

    def next_ended(self, stage: Stage) -> tuple[str, Result]:
        """The next task to end, by its key. When time is up all are dropped, once any row has a fit."""
        self.pool = self.pool or self._worth_starting()
        while not self._ended:
            if self.has_a_fit and seconds_left(stage) <= 0:
                self._abandon([*self._waiting, *(entry for entry, _ in self._running.values())], OUT_OF_TIME)
                self.stop()
            else:
                self._step()
        key = next(iter(self._ended))
        return key, self._ended.pop(key)

    @property
    def idle_workers(self) -> Executor | None:
        """This machine's, if the data could be sent there. They would not keep to a deadline."""
        is_usable = self._has_data and allowed_seconds() is None
        return self.pool.executor if is_usable and isinstance(self.pool, Processes) else None

    def dispatch(self) -> None:
        """Give each idle worker a job, and return at once."""
        if self.pool and self._waiting:
            with self.pool.explaining_errors():
                self._fill(self.pool.workers())

    def close(self) -> None:
        self.stop()
        if self.pool:
            self.pool.close()

    def _worth_starting(self) -> Processes | None:
        """Only a worker can be stopped, so under a deadline there is always one."""
        costs = [entry.job.cost for entry in self._waiting if not entry.job.is_local]
        is_timed, is_asked = allowed_seconds() is not None, self.n_jobs not in (None, 1)
        saves_time = self.n_jobs is None and sum(costs) - max(costs, default=0) > START_SECONDS
        if not (is_timed or is_asked or saves_time):
            return None
        count = min(most_workers(self.n_jobs, self.threads), len(costs))
        return Processes(count, self.threads, self.needs_fresh_workers) if count >= 2 - is_timed else None

    def _step(self) -> None:
        """Run one job here if it is the turn of one. Otherwise keep the workers busy, and wait a moment."""
        here = [entry for entry in self._waiting if entry.job.is_local or not self.pool]
        # Under a deadline, a fit does not wait for the workers.
        if self._running or len(here) < len(self._waiting):
            is_timed = allowed_seconds() is not None
            here = [entry for entry in here if is_timed and entry.job.model and not entry.needs_all_memory]
        if here:
            entry = self._next(here, 1)
            self._running[HERE] = entry, InProcess().submit(run_job, entry.job)
            self._collect(HERE)
        elif self.pool:
            with self.pool.explaining_errors():
                self._fill(self.pool.workers())
                wait([future for _, future in self._running.values()], POLL_SECONDS, FIRST_COMPLETED)
                workers = self.pool.workers()
                for name, (_, future) in list(self._running.items()):
                    if future.done() or name not in workers:
                        self._collect(name)
                self._fill(workers)  # so that no worker waits while a fit is stored
                self.pool.be_patient(
                    is_stuck=not self._running and any(not e.job.is_local for e in self._waiting)
                )

    def _fill(self, workers: dict[Hashable, Worker | None]) -> None:
        for name, worker in workers.items():
            while (
                worker
                and name not in self._running
                and (sendable := [e for e in self._waiting if not e.job.is_local])
            ):
                entry = self._next(sendable, len(workers))
                try:
                    job, plan = packed(entry.job), None
                    if name not in self._has_data:
                        plan = self._plan = self._plan or pickled(
                            entry.job.plan, "The data cannot be sent to a worker."
                        )
                except TransferError as error:
                    self._cannot_travel(entry, error)
                else:
                    self._has_data.add(name)
                    self._running[name] = entry, worker.submit(job, self._study, plan)

    def _next(self, candidates: list[Entry], workers: int) -> Entry:
        """Take the job whose turn it is. A model that may have killed a worker goes last.

        What a user can soon read comes first: the count models, cheapest first, and other quick work.
        Then the costliest go first, so that the workers finish together. Under a deadline the cheapest always
        go first, and the time that they do not use goes to the rest.
        """
        suspects = {id(entry.task.job.model) for entry in candidates if entry.task.deaths}

        def turn(entry: Entry) -> tuple[float, ...]:
            if allowed_seconds() is not None:
                return entry.job.cost or MIN_SECONDS, entry.task.number
            job = entry.task.job
            if "torch" in job.libraries or (job.libraries and job.cost > QUICK_SECONDS):
                rank = 3, -job.cost
            elif job.is_awaited:  # beside the count models, or on one core after them
                rank = (0 if workers > 1 else 1), math.inf
            elif job.libraries or job.model is None:
                rank = 2, entry.task.number
            else:
                rank = 1, job.cost or MIN_SECONDS
            is_suspect = id(job.model) in suspects
            return is_suspect, -entry.task.deaths, *rank, -entry.job.cost, entry.task.number, entry.place

        entry, turns = min(candidates, key=turn), math.ceil(len(self._waiting) / workers)
        self._waiting.remove(entry)
        if allowed_seconds() is not None:
            entry.job = replace(entry.job, seconds=max(seconds_left(Stage.TRAINING) / turns, MIN_SECONDS))
        return entry

    def _collect(self, name: Hashable) -> None:
        entry, future = self._running.pop(name)
        if not entry.task.results:  # its row has failed on another worker
            future.cancel()
        elif self.pool and self.pool.has_died(future):
            future.cancel()
            self._retry(entry)
        elif isinstance(error := future.exception(), DataMissing):  # a new process took the worker's place
            self._has_data.discard(name)
            self._waiting.append(entry)
        elif isinstance(error, TransferError | NeedsMoreMemory):
            self._cannot_travel(entry, error)
        else:
            self._record(entry, future.result() if name == HERE else pickle.loads(future.result()))

    def _cannot_travel(self, entry: Entry, error: BaseException) -> None:
        """On one machine the job then runs here. Beside a cluster, this machine may be far too small."""
        if isinstance(self.pool, Cluster):
            self._record(entry, Result(error=str(error)))
        else:
            entry.job, entry.needs_all_memory = (
                replace(entry.job, is_local=True),
                isinstance(error, NeedsMoreMemory),
            )
            self._waiting.append(entry)

    def _retry(self, entry: Entry) -> None:
        entry.task.deaths += 1
        self._waiting.append(entry)
        if entry.task.deaths >= MOST_DEATHS:  # the row's other jobs would only kill more workers
            entries = [*self._waiting, *(each for each, _ in self._running.values())]
            self._abandon(
                [each for each in entries if each.task.job.model is entry.task.job.model],
                f"{MOST_DEATHS} Dask workers died while fitting it; their logs say why. If they ran out of "
                "memory, make the model smaller, or start fewer workers on each machine.",
            )

    def _record(self, entry: Entry, result: Result) -> None:
        entry.task.results[entry.place] = result
        if all(each is not None for each in entry.task.results):
            self._advance(entry.task)

    def _advance(self, task: Task) -> None:
        try:
            jobs = (
                task.steps.send([each for each in task.results if each]) if task.results else next(task.steps)
            )
        except StopIteration as stop:
            self._ended[task.key] = stop.value
            return
        task.results = [None] * len(jobs)
        self._waiting += [Entry(job, task, place) for place, job in enumerate(jobs)]

    def _abandon(self, entries: Sequence[Entry], error: str) -> None:
        for entry in entries:
            self._ended[entry.task.key], entry.task.results = Result(error=error), []
        self._waiting = [entry for entry in self._waiting if entry.task.results]

    def stop(self) -> None:
        if self.pool and self._running:
            self.pool.stop([future for _, future in self._running.values()])
        self._running = {}

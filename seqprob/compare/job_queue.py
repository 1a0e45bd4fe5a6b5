"""A study's waiting jobs: the order in which they start, and how long each may take."""

import math
from dataclasses import dataclass, field, replace

from seqprob.compare.job import MIN_SECONDS, Job
from seqprob.compare.rows import Fit
from seqprob.compare.spreading import Steps
from seqprob.model import Contender
from seqprob.utils.deadline import Stage, allowed_seconds, seconds_left


@dataclass(eq=False)
class Task:
    """All the jobs that lead to one fit."""

    key: str
    steps: Steps
    cost: float
    model: Contender | None  # the same object for all of a row's folds and seeds
    number: int  # in the order of entry
    fits: list[Fit | None] = field(default_factory=list)  # of its present round


class JobQueue:
    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self.fits: dict[str, Fit] = {}  # of the tasks that have ended, until they are collected
        self._places: dict[Job, tuple[Task, int]] = {}  # of each job that waits or runs
        self._retried: set[Job] = set()
        self._count = 0

    def add(self, key: str, steps: Steps, cost: float, model: Contender | None = None) -> None:
        self._count += 1
        self._advance(Task(key, steps, cost, model, self._count))

    def __contains__(self, job: Job) -> bool:
        """Whether the job's result is still wanted."""
        return job in self._places

    @property
    def sendable(self) -> list[Job]:
        return [job for job in self.waiting if not job.is_local]

    def key_of(self, job: Job) -> str:
        return self._places[job][0].key

    def take(self, candidates: list[Job], workers: int) -> Job:
        """The next of these waiting jobs to start.

        The costliest go first, so that the workers finish together. Under a deadline the cheapest go first,
        and the time that they do not use goes to the rest.
        """
        job = min(candidates, key=lambda job: self._rank(job, workers))
        turns = math.ceil(len(self.waiting) / workers)
        self.waiting.remove(job)
        if allowed_seconds() is None:
            return job
        timed = replace(job, seconds=max(seconds_left(Stage.TRAINING) / turns, MIN_SECONDS))
        self._places[timed] = self._places.pop(job)
        return timed

    def put_back(self, job: Job) -> None:
        """Retry a job whose worker died. It goes last, in case it kills the remaining workers too."""
        self._retried.add(job)
        self.waiting.append(job)

    def done(self, job: Job, fit: Fit) -> None:
        task, place = self._places.pop(job)
        task.fits[place] = fit
        if None not in task.fits:
            self._advance(task)

    def abandon(self, fit: Fit, row_of: Job | None = None) -> None:
        """End every task with this fit, or only those that fit the same model as the task of `row_of`."""
        ended = {job: task for job, (task, _) in self._places.items()}
        if row_of is not None:
            ended = {job: task for job, task in ended.items() if task.model is ended[row_of].model}
        self.fits |= {task.key: fit for task in ended.values()}
        self._places = {job: place for job, place in self._places.items() if job not in ended}
        self.waiting = [job for job in self.waiting if job not in ended]

    def _advance(self, task: Task) -> None:
        try:
            jobs = task.steps.send([fit for fit in task.fits if fit]) if task.fits else next(task.steps)
        except StopIteration as stop:
            self.fits[task.key] = stop.value
            return
        task.fits = [None] * len(jobs)
        self._places |= {job: (task, place) for place, job in enumerate(jobs)}
        self.waiting += jobs

    def _rank(self, job: Job, workers: int) -> tuple[float, ...]:
        task, place = self._places[job]
        if allowed_seconds() is not None:
            return job.cost or MIN_SECONDS, task.number
        order = (-task.cost, -job.cost) if workers > 1 else ()
        return job in self._retried, *order, task.number, place

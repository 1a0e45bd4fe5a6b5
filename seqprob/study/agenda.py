"""The jobs of a study that wait, in what order they start, and how long each may take."""

import math
from dataclasses import dataclass, field, replace

from seqprob.analysis.rows import Fit
from seqprob.base.deadline import Stage, allowed_seconds, seconds_left
from seqprob.study.job import LEAST_SECONDS, Job
from seqprob.study.spreading import Steps


@dataclass(eq=False)
class Task:
    """All the jobs that lead to one fit."""

    key: str
    steps: Steps
    cost: float
    number: int  # in the order of entry
    fits: list[Fit | None] = field(default_factory=list)  # of its present round


class Agenda:
    def __init__(self) -> None:
        self.waiting: list[Job] = []
        self.fits: dict[str, Fit] = {}  # of the tasks that have ended, until they are collected
        self._places: dict[Job, tuple[Task, int]] = {}  # of each job that waits or runs
        self._doubted: set[Job] = set()
        self._count = 0

    def add(self, key: str, steps: Steps, cost: float) -> None:
        self._count += 1
        self._advance(Task(key, steps, cost, self._count))

    @property
    def sendable(self) -> list[Job]:
        return [job for job in self.waiting if not job.stays_here]

    def key_of(self, job: Job) -> str:
        return self._places[job][0].key

    def take(self, candidates: list[Job], workers: int) -> Job:
        """The next of these waiting jobs to start.

        For workers to finish together the dearest go first. Under a deadline the cheapest do, and what they
        leave of their time goes to the rest.
        """
        job = min(candidates, key=lambda job: self._rank(job, workers))
        turns = math.ceil(len(self.waiting) / workers)
        self.waiting.remove(job)
        if allowed_seconds() is None:
            return job
        timed = replace(job, seconds=max(seconds_left(Stage.TRAINING) / turns, LEAST_SECONDS))
        self._places[timed] = self._places.pop(job)
        return timed

    def put_back(self, job: Job) -> None:
        """It goes last, so that the others are done if it leaves no worker alive."""
        self._doubted.add(job)
        self.waiting.append(job)

    def done(self, job: Job, fit: Fit) -> None:
        task, place = self._places.pop(job)
        task.fits[place] = fit
        if None not in task.fits:
            self._advance(task)

    def abandon(self, fit: Fit) -> None:
        """End every task with this fit."""
        self.fits |= {task.key: fit for task, _ in self._places.values()}
        self._places.clear()
        self.waiting.clear()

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
            return job.cost or LEAST_SECONDS, task.number
        order = (-task.cost, -job.cost) if workers > 1 else ()
        return job in self._doubted, *order, task.number, place

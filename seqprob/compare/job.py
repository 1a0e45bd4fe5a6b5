"""A piece of a study's work, which can be done in any process."""

from __future__ import annotations

import importlib
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

from seqprob.compare.plan import Fold, Plan
from seqprob.model import Contender, Model, stopping_early
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.memory import explaining_memory_errors, sharing_memory
from seqprob.utils.runtime import before_torch, limit_threads

MIN_SECONDS = 1.0  # that a job is given under a deadline

# Thread limits and torch's generator belong to the process, and a cluster's worker may have many threads.
_ONE_FIT_AT_A_TIME = threading.RLock()

_PLANS: dict[str, Plan] = {}  # in a worker: the data of the study that it last worked for


@dataclass(frozen=True, eq=False)
class Job:
    """Most jobs fit one model on one fold."""

    work: Callable[[Job], Any]
    model: Contender | None
    plan: Plan
    seed: int
    threads: int
    number: int = 0  # of its fold
    repeat: int = 0
    halvings: int | None = None  # of the training data, if only the validation scores are wanted
    cost: float = 0.0  # roughly, in seconds
    seconds: float | None = None  # its share of the time, under a deadline
    is_local: bool = False  # whether it must run in the study's own process
    is_awaited: bool = False  # whether its result is shown before the study ends
    only_losses: bool = False  # whether to leave out draws and accuracies

    @cached_property
    def fold(self) -> Fold:
        fold = self.plan.folds[self.number]
        for _ in range(self.halvings or 0):
            fold = fold.halved(self.plan.seeds[0]) or fold
        return fold

    @property
    def is_handed_back(self) -> bool:
        """Whether its fit will be the row's `fitted`, which alone draws samples and has a training loss."""
        return self.number == self.repeat == 0 and self.halvings is None

    @cached_property
    def libraries(self) -> set[str]:
        return libraries_of(self.model)


class Result(NamedTuple):
    value: Any = None  # what the job's work returned
    error: str | None = None
    warnings: Sequence[str] = ()
    seconds: float = 0.0


def libraries_of(model: Contender | None) -> set[str]:
    parts = model.parts() if isinstance(model, Model) else ()
    return {library for part in parts if isinstance(part, Model) for library in part.libraries}


def import_libraries(model: Contender | None) -> None:
    """Load them before their threads are limited, since a limit reaches only libraries that are loaded."""
    libraries = libraries_of(model)
    if "torch" in libraries:
        before_torch()
    for library in libraries:
        importlib.import_module(library)


def error_message(error: Exception) -> str:
    return str(error) if isinstance(error, SeqprobError) else f"{type(error).__name__}: {error}"


def run_job(job: Job) -> Result:
    """A failure becomes the result's `error`, so that the other models finish."""
    with _ONE_FIT_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        try:
            called = time.monotonic()
            import_libraries(job.model)
            started = time.monotonic()
            if job.seconds is not None:
                job = replace(job, seconds=max(job.seconds - (started - called), MIN_SECONDS))
            with limit_threads(job.threads), explaining_memory_errors("The fit"), stopping_early(False):
                result = Result(job.work(job), seconds=time.monotonic() - started)
        except Exception as error:
            result = Result(error=error_message(error))
    return result._replace(warnings=[str(each.message) for each in caught if each.category is SeqprobWarning])


# Jobs, data and results travel as bytes, so that a failure to unpickle one kills no worker.


class TransferError(Exception):
    """A job or its result cannot pass between processes."""


class DataMissing(Exception):
    """The worker has not been sent the study's data."""


def packed(job: Job) -> bytes:
    settings = {each.name: getattr(job, each.name) for each in fields(job) if each.name != "plan"}
    return pickled(settings, "It cannot be sent to a worker.")


def pickled(value: object, problem: str) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:  # a user's objects may raise anything
        raise TransferError(f"{problem} {type(error).__name__}: {error}") from None


def run_packed(job: bytes, study: str, plan: bytes | None, fits: int, memory_limit: int | None) -> bytes:
    """What a worker runs. It keeps the study's `plan`, so that later jobs need not bring it."""
    if (own := _PLANS.get(study)) is None and plan is None:
        raise DataMissing
    try:
        if own is None:
            forget_data()
            own = _PLANS[study] = pickle.loads(plan or b"")
        unpacked = Job(plan=own, **pickle.loads(job))
    except Exception as error:
        problem = "A worker could not load it. Install the code that it needs on every machine."
        raise TransferError(f"{problem} {type(error).__name__}: {error}") from None
    with sharing_memory(fits, memory_limit):
        return pickled(run_job(unpacked), "Its fit cannot be sent back.")


def forget_data() -> None:
    _PLANS.clear()

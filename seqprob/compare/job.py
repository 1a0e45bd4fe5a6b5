"""A piece of a study's work, which can be done in any process."""

from __future__ import annotations

import importlib
import pickle
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from seqprob.compare.plan import Plan
from seqprob.compare.rows import Fit
from seqprob.model import Contender, Model, stopping_early
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.memory import explaining_memory_errors
from seqprob.utils.runtime import before_torch, limit_threads

MIN_SECONDS = 1.0  # that a job is given under a deadline

# Thread limits and torch's generator belong to the process, and a cluster's worker may have many threads.
_ONE_FIT_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class Job:
    """Most jobs fit one model on one fold. Those that work out something else return it in `Fit.outputs`."""

    work: Callable[[Job], Fit]
    model: Contender | None
    plan: Plan
    seed: int
    threads: int
    is_shown: bool = False  # the first fold and seed, which also gets samples and accuracies
    is_refit: bool = False  # then only the validation scores are kept
    cost: float = 0.0  # roughly, in seconds
    seconds: float | None = None  # its share of the time, under a deadline
    is_local: bool = False  # whether it must run in the study's own process

    @property
    def libraries(self) -> set[str]:
        return libraries_of(self.model)


class TransferError(Exception):
    """A job or its fit cannot pass between processes."""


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


def run_job(job: Job) -> Fit:
    """A failure becomes the fit's `error`, so that the other models finish."""
    with _ONE_FIT_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        try:
            started = time.monotonic()
            import_libraries(job.model)
            if job.seconds is not None:
                job = replace(job, seconds=max(job.seconds - (time.monotonic() - started), MIN_SECONDS))
            with limit_threads(job.threads), explaining_memory_errors("The fit"), stopping_early(False):
                fit = job.work(job)
        except Exception as error:
            fit = Fit(error=error_message(error))
    messages = (str(warning.message) for warning in caught if warning.category is SeqprobWarning)
    return replace(fit, warnings=list(dict.fromkeys(messages)))


def packed(job: Job) -> bytes:
    """The job without its plan. It travels as bytes, so that a failure to unpickle it kills no worker."""
    settings = {name: value for name, value in vars(job).items() if name != "plan"}
    return _pickled(settings, "It cannot be sent to a worker.")


def packed_plan(plan: Plan) -> bytes:
    return _pickled(plan, "The data cannot be sent to a worker.")


def run_packed(settings: bytes, plan: bytes) -> bytes:
    try:
        job = Job(plan=pickle.loads(plan), **pickle.loads(settings))
    except Exception as error:
        problem = "A worker could not load it. Install the code that it needs on every machine."
        raise TransferError(f"{problem} {type(error).__name__}: {error}") from None
    return _pickled(run_job(job), "Its fit cannot be sent back.")


def _pickled(value: object, problem: str) -> bytes:
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(value))
    except Exception as error:  # a user's objects may raise anything
        raise TransferError(f"{problem} {type(error).__name__}: {error}") from None

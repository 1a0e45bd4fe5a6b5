"""The time by which a study must be over, for each of its stages to read."""

import functools
import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from enum import Enum
from typing import Any, NamedTuple, ParamSpec, TypeVar

from seqprob.utils.validation import check_number

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Stage(Enum):
    """The fraction of the reserved time that must remain when this stage ends."""

    TRAINING = 1.0  # what the fits aim for
    FITS = 0.8  # what they are stopped at
    CHECKS = 0.4
    FIGURES = 0.05


class Deadline(NamedTuple):
    began: float  # by `time.monotonic`
    seconds: float


_DEADLINE: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def timed(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run it under its keyword `max_seconds`. The clock of a timed caller, such as the command, goes on."""

    @functools.wraps(function)
    def under_deadline(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        seconds: Any = keywords.get("max_seconds")
        check_number("max_seconds", seconds, above=0, optional=True)
        began = outer.began if (outer := _DEADLINE.get()) else time.monotonic()
        token = _DEADLINE.set(None if seconds is None else Deadline(began, float(seconds)))
        try:
            return function(*arguments, **keywords)
        finally:
            _DEADLINE.reset(token)

    return under_deadline


def allowed_seconds() -> float | None:
    return deadline.seconds if (deadline := _DEADLINE.get()) else None


def seconds_left(stage: Stage) -> float:
    if (deadline := _DEADLINE.get()) is None:
        return math.inf
    reserve = min(0.4 * deadline.seconds, 20 + 0.08 * deadline.seconds)
    return deadline.began + deadline.seconds - stage.value * reserve - time.monotonic()

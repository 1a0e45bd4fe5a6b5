"""The one error and the one warning that seqprob raises on purpose."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack


class SeqprobError(ValueError):
    """Bad data or settings. The message says what, where, and the fix."""


class SeqprobWarning(UserWarning):
    """The work went on, but something in the result deserves a look."""


def warn(message: str) -> None:
    """Warn, pointing at the line of the user's own code that led here."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda name: str(name).partition(".")[0] in ("seqprob", "contextlib"), modules)
    warnings.warn(message, SeqprobWarning, stacklevel=1 + len(list(inside)))

"""The one error and the one warning that seqprob raises on purpose."""

import warnings
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack


class SeqprobError(ValueError):
    """The error for bad data or settings. Its message says what is wrong, where, and how to fix it.

    It is a `ValueError`.

    Examples:
        >>> import seqprob as sp
        >>> try:
        ...     sp.Corpus(["anna", "bob"], weights=[1])
        ... except sp.SeqprobError as error:
        ...     print(error)
        There are 2 sequences but 1 weights; each needs one.
    """


class SeqprobWarning(UserWarning):
    """The warning that something was skipped or is doubtful, though the work went on.

    It is a `UserWarning`, so Python's warning filters can silence it or turn it into an error.
    """


def warn(message: str) -> None:
    """Warn, pointing at the line of the user's own code that led here."""
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(currentframe()))
    inside = takewhile(lambda name: str(name).partition(".")[0] in ("seqprob", "contextlib"), modules)
    warnings.warn(message, SeqprobWarning, stacklevel=1 + len(list(inside)))

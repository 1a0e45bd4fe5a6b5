"""The one error and the one warning that seqprob raises on purpose."""

import warnings


class SeqprobError(ValueError):
    """Bad data or settings. The message says what, where, and the fix."""


class SeqprobWarning(UserWarning):
    """The work went on, but something in the result deserves a look."""


def warn(message: str) -> None:
    warnings.warn(message, SeqprobWarning, stacklevel=3)

"""Log-linear models over named terms of the prefix."""

from seqprob.models.loglinear.model import LogLinear

__all__ = ["LogLinear"]

"""A study's fitted models by name, which say why one is not there."""

from collections.abc import Mapping
from typing import Any, NoReturn

from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import listed


class NoSuchFit(SeqprobError, KeyError):
    __str__ = SeqprobError.__str__  # a KeyError would put its message in quotes


class Fits(dict[str, Any]):
    def __init__(self, fitted: Mapping[str, Any], errors: Mapping[Any, str], lost: Mapping[str, str]) -> None:
        """`errors` are of the rows that were not fitted. `lost` says why others were not reopened."""
        super().__init__(fitted)
        self.reasons = {name: f"{name} was not fitted: {error}" for name, error in errors.items()}
        self.reasons.update(lost)

    def __missing__(self, name: str) -> NoReturn:
        names = [*self, *self.reasons]
        raise NoSuchFit(self.reasons.get(name) or f"The study has no model {name!r}, only {listed(names)}.")

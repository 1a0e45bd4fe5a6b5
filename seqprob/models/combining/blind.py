"""A model that would use inputs, fitted as if there were none."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model
from seqprob.models.combining.wrapper import Wrapper


@dataclass(frozen=True)
class Blind(Wrapper):
    """What `without_input` gives for a family that takes covariates whenever the data has them."""

    model: Model

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        return self.model.fit_encoded(
            train.without_input(), None if valid is None else valid.without_input(), seed
        )

    @property
    def members(self) -> Sequence[Contender]:
        return [self.model]

    def with_members(self, members: Sequence[Any]) -> Model:
        return Blind(*members)

    def without_input(self) -> Model:
        return self

    def __str__(self) -> str:
        return f"{self.model}.without_input()"

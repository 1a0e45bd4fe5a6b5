"""The settings that every neural model has, and the way from them to the training loop."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

from seqprob.checks import check_flag, check_int, check_number, require_memory
from seqprob.data.encoded import Encoded
from seqprob.errors import SeqprobError
from seqprob.model import Model
from seqprob.models.neural.architecture import Schedule
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.runtime import seeded_torch

Fitted = TypeVar("Fitted", bound=NeuralDistribution)
Value = TypeVar("Value")

BYTES_PER_PARAMETER = 24  # itself, its gradient, two moments, the average, and the best so far


@dataclass(frozen=True, kw_only=True)
class NeuralModel(Model):
    """Settings of the training loop. Those left as `None` follow the data."""

    dropout: float | None = None
    weight_decay: float | None = None
    epochs: float | None = None
    epoch_scale: float = 1.0  #: multiplies the epochs, whether they are set or not
    batch_size: int | None = None  #: sequences in a step; windows, for those longer than one
    learning_rate: float | None = None
    early_stopping: bool = True  #: keep the weights that did best on validation data, not the last
    max_seconds: float | None = None  #: compresses the schedule to fit, so results no longer repeat
    device: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None  #: written at each evaluation; resumed if it exists
    evaluate_every: int | None = None  #: in steps
    callback: Callable[[int, Any], object] | None = None  #: gets each evaluation's step and distribution

    libraries: ClassVar[tuple[str, ...]] = ("torch",)

    def __post_init__(self) -> None:
        check_number("dropout", self.dropout, at_least=0, below=1, optional=True)
        check_number("weight_decay", self.weight_decay, at_least=0, optional=True)
        check_number("epoch_scale", self.epoch_scale, above=0)
        for name in ("epochs", "learning_rate", "max_seconds"):
            check_number(name, getattr(self, name), above=0, optional=True)
        for name in ("batch_size", "evaluate_every"):
            check_int(name, getattr(self, name), optional=True)
        check_flag("early_stopping", self.early_stopping)
        if not (isinstance(self.device, str) and re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device)):
            raise SeqprobError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1', not {self.device!r}.")
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise SeqprobError(f"checkpoint must be the path of a file, not {self.checkpoint!r}.")
        if not (self.callback is None or callable(self.callback)):
            raise SeqprobError(f"callback must be a function of (step, distribution), not {self.callback!r}.")

    def unregularised(self) -> Self:
        return replace(self, dropout=0.0, weight_decay=0.0, early_stopping=False, checkpoint=None)

    def shortened(self, share: float) -> Self:
        seconds = self.max_seconds and self.max_seconds * share
        return replace(self, epoch_scale=self.epoch_scale * share, max_seconds=seconds, checkpoint=None)

    def with_validation(
        self, train: Encoded, valid: Encoded | None, seed: int
    ) -> tuple[Encoded, Encoded | None]:
        """The two parts, with one held out of `train` if early stopping has no other."""
        return train.hold_out(seed) if valid is None and self.early_stopping else (train, valid)

    def schedule(self, defaults: Schedule) -> Schedule:
        """`defaults`, overruled by what is set here."""
        return replace(
            defaults,
            epochs=either(self.epochs, defaults.epochs) * self.epoch_scale,
            batch_size=either(self.batch_size, defaults.batch_size),
            learning_rate=either(self.learning_rate, defaults.learning_rate),
            weight_decay=either(self.weight_decay, defaults.weight_decay),
        )

    def train_network(
        self, blank: Fitted, train: Encoded, valid: Encoded | None, schedule: Schedule, seed: int
    ) -> Fitted:
        """`blank`, a distribution with no weights yet, once trained."""
        size = BYTES_PER_PARAMETER * blank.architecture.size(len(blank.vocabulary))
        require_memory(size, f"Training {self}", "Make it narrower or shallower.")
        from seqprob.models.neural.training import Training

        with seeded_torch(seed):
            return Training(self, blank, train, valid, schedule, seed).run()


def either(setting: Value | None, default: Value) -> Value:
    return default if setting is None else setting

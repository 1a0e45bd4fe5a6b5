"""The settings of the training loop, which every neural model has."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_flag, check_int, check_number
from seqprob.model import Model


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Model):
    """Settings left as `None` follow the data."""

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
        check_device(self.device)
        if not isinstance(self.checkpoint, str | os.PathLike | None):
            raise SeqprobError(f"checkpoint must be the path of a file, not {self.checkpoint!r}.")
        if not (self.callback is None or callable(self.callback)):
            raise SeqprobError(f"callback must be a function of (step, distribution), not {self.callback!r}.")

    def unregularised(self) -> Self:
        return replace(self, dropout=0.0, weight_decay=0.0, early_stopping=False, checkpoint=None)

    def shortened(self, share: float) -> Self:
        seconds = self.max_seconds and self.max_seconds * share
        return replace(self, epoch_scale=self.epoch_scale * share, max_seconds=seconds, checkpoint=None)


def check_device(device: object) -> None:
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:\d+)?", device)):
        raise SeqprobError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1', not {device!r}.")

"""The settings of the training loop, which every neural model has."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from seqprob.data.encoded import Encoded
from seqprob.model import UNKNOWN_SECONDS, Model
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_flag, check_int, check_number


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Model):
    """The settings of the training loop.

    Args:
        dropout: The probability that a unit is dropped in training. None lets the model choose.
        weight_decay: AdamW's decoupled weight decay, which spares biases and norms. None lets the model
            choose.
        epochs: The number of passes over the training data, which may be a fraction. None chooses fewer
            for more data.
        epoch_scale: A factor on the number of epochs, whether that is set or chosen.
        batch_size: The number of sequences in a step or, where they are longer than the model's window,
            of windows. None chooses more for more data.
        learning_rate: The peak learning rate. The rate rises to it over the first 3% of training, and falls
            linearly to zero over the last 70%. None lets the model choose.
        early_stopping: Whether to keep the weights that did best on validation data, and to stop once a
            quarter of the schedule and three evaluations have passed with no gain. If `fit` gets no
            `valid`, a tenth of the training data is held out. False keeps the last weights.
        max_seconds: A limit on the time of training, in seconds. The learning-rate schedule is compressed
            to end by then, so the result depends on the machine's speed and does not repeat. None sets no
            limit.
        device: Where to train: `"cpu"`, `"cuda"`, one GPU such as `"cuda:1"`, or `"auto"` for a GPU if one
            works. The fitted model always runs on the CPU.
        checkpoint: A file to write at each evaluation. If it exists, the fit resumes from it and reaches
            the same result. It is refused if it was written with other data, another seed, or other
            settings apart from `callback`. None writes no file.
        evaluate_every: The number of steps between evaluations, each of which adds a row to the fitted
            model's `history`. None spreads 2 to 30 evaluations over the schedule, according to their cost.
        callback: A function that is called as `callback(step, distribution)` after each evaluation, with
            the model as it is at that step. None calls nothing.
    """

    dropout: float | None = None
    weight_decay: float | None = None
    epochs: float | None = None
    epoch_scale: float = 1.0
    batch_size: int | None = None
    learning_rate: float | None = None
    early_stopping: bool = True
    max_seconds: float | None = None
    device: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    evaluate_every: int | None = None
    callback: Callable[[int, Any], object] | None = None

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

    def expected_seconds(self, train: Encoded) -> float:
        return self.max_seconds or UNKNOWN_SECONDS + 2e-3 * len(train.tokens) * self.epoch_scale

    def unregularised(self) -> Self:
        return replace(self, dropout=0.0, weight_decay=0.0, early_stopping=False, checkpoint=None)

    def shortened(self, share: float) -> Self:
        seconds = self.max_seconds and self.max_seconds * share
        return replace(self, epoch_scale=self.epoch_scale * share, max_seconds=seconds, checkpoint=None)


def check_device(device: object) -> None:
    if not (isinstance(device, str) and re.fullmatch(r"auto|cpu|cuda(:\d+)?", device)):
        raise SeqprobError(f"device must be 'auto', 'cpu', 'cuda' or like 'cuda:1', not {device!r}.")

"""What the four conditional models have in common: their settings, and how unset ones follow the data."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_int
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import required
from seqprob.models.conditional.codings import (
    Coding,
    NumberCoding,
    PixelCoding,
    PretrainedCoding,
    SymbolCoding,
)
from seqprob.models.conditional.steps import commonest_kind, warn_if_unsplit
from seqprob.models.neural.architecture import GATES, Schedule
from seqprob.models.neural.model import NeuralModel, either

FEWEST_STEPS = 300


@dataclass(frozen=True, kw_only=True)
class ConditionalModel(NeuralModel):
    """An encoder and a decoder, trained together. Sizes left as `None` follow the data."""

    width: int | None = None  #: of the encoder and of the decoder
    layers: int | None = None
    cell: str = "lstm"
    encoder: str = "cnn"  #: for pictures: a small CNN, or the Hub name or folder of a frozen pretrained one
    image_size: int | None = None  #: the side of the square that pictures are resized to

    remedies: ClassVar[Mapping[str, str]] = {
        "overfit": "raise dropout or lower width",
        "too simple": "raise width or epochs",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("width", self.width, 4, optional=True)
        check_int("layers", self.layers, optional=True)
        check_int("image_size", self.image_size, optional=True)
        check_choice("cell", self.cell, GATES)
        if not (isinstance(self.encoder, str | os.PathLike) and self.encoder):
            raise SeqprobError(
                f"encoder must be 'cnn', a folder, or like 'microsoft/resnet-50', not {self.encoder!r}."
            )

    @property
    def conditional(self) -> bool:
        return True

    def learn_coding(self, train: Encoded) -> Coding:
        """How to read the kind of input that `train` has."""
        given = required(train.given)
        kind = commonest_kind(given)
        if kind in ("image", "video"):
            return self.picture_coding(train)
        self.refuse_picture_settings(kind)
        if kind == "numbers":
            return NumberCoding.learn(given, series=True)
        warn_if_unsplit(given, train.given_unit)
        return SymbolCoding.learn(given, train.given_unit)

    def picture_coding(self, train: Encoded) -> Coding:
        if self.encoder == "cnn":
            return PixelCoding.learn(required(train.given), self.image_size)
        return PretrainedCoding.learn(required(train.given), os.fspath(self.encoder), self.image_size)

    def refuse_picture_settings(self, kind: str) -> None:
        if self.encoder != "cnn" or self.image_size:
            raise SeqprobError(
                f"encoder and image_size are for pictures, and the inputs are {kind}: unset them."
            )

    def sized_schedule(self, train: Encoded, effort: float, learning_rate: float, decay: float) -> Schedule:
        """More data gets larger batches and fewer epochs: `effort` epochs for 10,000 sequences."""
        batch_size = either(self.batch_size, int(np.clip(0.6 * len(train) ** 0.5, 16, 128)))
        steps = -(-len(train) // batch_size)
        epochs = max(effort * (10_000 / len(train)) ** 0.25, FEWEST_STEPS / steps)
        return self.schedule(Schedule(epochs, batch_size, learning_rate, decay))

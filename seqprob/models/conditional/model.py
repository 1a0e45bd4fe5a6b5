"""What the four conditional models have in common: their settings, and how unset ones follow the data."""

from __future__ import annotations

import os
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import commonest_kind, required
from seqprob.distribution import SequenceDistribution
from seqprob.model import Model
from seqprob.models.conditional.codings import (
    Coding,
    NumberCoding,
    PixelCoding,
    PretrainedCoding,
    SymbolCoding,
)
from seqprob.models.conditional.distribution import EncoderDecoderDistribution
from seqprob.models.conditional.pretrained import encoder_stamp
from seqprob.models.conditional.steps import warn_if_unsplit
from seqprob.models.neural.architecture import CONDITIONS, GATES, Architecture, EncoderShape, Schedule
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.models.neural.model import NeuralModel, either
from seqprob.utils.digest import contents
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_int

FEWEST_STEPS = 300


class Blueprint(NamedTuple):
    encoder: EncoderShape
    decoder: Architecture
    schedule: Schedule


@dataclass(frozen=True, kw_only=True)
class ConditionalModel(NeuralModel):
    """An encoder and a decoder, trained together.

    Args:
        width: The number of units in each layer of the encoder and the decoder. None chooses it from the
            size of the training data.
        layers: The number of layers in the encoder and in the decoder. None means 1, or 2 for a Transformer.
        cell: The recurrent cell: `"lstm"`, `"gru"` or `"vanilla"` (tanh).
        encoder: What turns a picture into a vector. `"cnn"` is a small convolutional network that is trained
            with the model. Anything else is a frozen pretrained encoder, by its folder or its name on the
            Hugging Face Hub, such as `"microsoft/resnet-50"`, and needs the extra `images`.
        image_size: The side, in pixels, of the square that pictures are resized to. For `"cnn"`, None
            chooses the pictures' own size, up to 64. For a pretrained encoder it chooses about twice their
            size, from 64 to 224, or the size that the encoder was trained on if it fails on that.
    """

    width: int | None = None
    layers: int | None = None
    cell: str = "lstm"
    encoder: str = "cnn"
    image_size: int | None = None

    distribution: ClassVar[type[EncoderDecoderDistribution]] = EncoderDecoderDistribution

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

    @abstractmethod
    def blueprint(self, train: Encoded) -> Blueprint:
        """What to build and how to train it, with every unset size decided."""

    def width_and_dropout(self, train: Encoded) -> tuple[int, float]:
        encoder = self.blueprint(train).encoder
        return encoder.width, encoder.dropout

    def without_input(self) -> Model | None:
        return _DecoderAlone(replace(self, checkpoint=None, callback=None))

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        coding = self.learn_coding(train)
        self.check_outputs(coding, train, valid)
        train, valid = self.with_validation(train, valid, seed)
        encoder, decoder, schedule = self.blueprint(train)
        untrained = self.distribution(train.vocabulary, decoder, {}, coding, encoder)
        return self.train_network(untrained, train, valid, schedule, seed)

    def check_outputs(self, coding: Coding, train: Encoded, valid: Encoded | None) -> None:
        """Refuse outputs that do not suit their inputs."""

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

    def sized_schedule(
        self, train: Encoded, reference_epochs: float, learning_rate: float, decay: float
    ) -> Schedule:
        """More data gets larger batches and fewer epochs. `reference_epochs` is for 10,000 sequences."""
        batch_size = either(self.batch_size, int(np.clip(0.6 * len(train) ** 0.5, 16, 128)))
        steps = -(-len(train) // batch_size)
        epochs = max(reference_epochs * (10_000 / len(train)) ** 0.25, FEWEST_STEPS / steps)
        return self.schedule(Schedule(epochs, batch_size, learning_rate, decay))


@dataclass(frozen=True)
class _DecoderAlone(Model):
    """A conditional model's decoder, of the same size and trained in the same way, with no encoder."""

    model: ConditionalModel

    libraries = ConditionalModel.libraries

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        train, valid = self.model.with_validation(train, valid, seed)
        _, decoder, schedule = self.model.blueprint(train)
        unused: dict[str, Any] = dict.fromkeys(CONDITIONS, 0)
        untrained = NeuralDistribution(train.vocabulary, replace(decoder, **unused), {})
        return self.model.train_network(untrained, train, valid, schedule, seed)

    def __str__(self) -> str:
        return f"{self.model}.without_input()"


@contents.register
def _contents(model: ConditionalModel) -> list[Any]:
    """An encoder's folder may be written again under the same name."""
    return [*contents.dispatch(object)(model), *encoder_stamp(model.encoder)]

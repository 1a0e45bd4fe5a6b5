"""An encoder joined to one of the neural decoders, as a distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.models.conditional.codings import Coding, Steps
from seqprob.models.neural.architecture import EncoderShape
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.utils.arrays import Ints
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    from torch import nn

    from seqprob.models.neural.network import Network


@dataclass(frozen=True, eq=False)
class EncoderDecoderDistribution(NeuralDistribution):
    """What `EncoderDecoder` and `Captioner` fit: an output of any length for each input.

    Attributes:
        architecture: The sizes and dropout rates of the decoder.
        encoder: The sizes and dropout rate of the encoder.
        weights: The trained parameters as read-only arrays, by their names in torch's `state_dict`.
    """

    coding: Coding = field(repr=False)
    encoder: EncoderShape

    def build_encoder(self) -> nn.Module:
        from seqprob.models.conditional.encoder import Encoder

        return Encoder(self.coding, self.encoder, self.architecture)

    def build_network(self) -> Network:
        from seqprob.models.conditional.encoder import chrono_init

        return super().build_network().apply(chrono_init)

    def prepare(self, given: Sequence[Any]) -> list[Steps]:
        inputs = self.coding.encode(given)
        for row, steps in enumerate(inputs):
            if self.encoder.kind is None and len(steps) != 1:
                raise SeqprobError(
                    f"Input {row} has {len(steps)} steps, but a Captioner takes one picture or feature "
                    "vector. For videos and frames, use EncoderDecoder."
                )
        return inputs

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | {"coding": self.coding.saved(), "encoder": asdict(self.encoder)}

    @classmethod
    def saved_fields(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        own = {"coding": Coding.restored(arrays["coding"]), "encoder": EncoderShape(**arrays["encoder"])}
        return super().saved_fields(arrays) | own


class ClassifierDistribution(EncoderDecoderDistribution):
    """What `Classifier` fits: one label for each input.

    Attributes:
        architecture: The sizes and dropout rates of the decoder.
        encoder: The sizes and dropout rate of the encoder.
        weights: The trained parameters as read-only arrays, by their names in torch's `state_dict`.
    """

    def fixed_lengths(self, given: Sequence[Any]) -> Ints:
        return np.ones(len(given), dtype=np.int64)


class TaggerDistribution(EncoderDecoderDistribution):
    """What `Tagger` fits: a tag for each step of the input.

    Attributes:
        architecture: The sizes and dropout rates of the decoder.
        encoder: The sizes and dropout rate of the encoder.
        weights: The trained parameters as read-only arrays, by their names in torch's `state_dict`.
    """

    def fixed_lengths(self, given: Sequence[Any]) -> Ints:
        return step_counts(self.coding, given)


def step_counts(coding: Coding, given: Sequence[Any]) -> Ints:
    return np.array([len(coding.steps(value, row)) for row, value in enumerate(given)], dtype=np.int64)

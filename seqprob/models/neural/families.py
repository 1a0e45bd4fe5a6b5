"""The two neural models, and how their unset sizes follow the data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np

from seqprob.checks import check_choice, check_int
from seqprob.data.encoded import Encoded
from seqprob.errors import SeqprobError
from seqprob.models.neural.architecture import GATES, Architecture, Schedule, check_heads
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.models.neural.model import NeuralModel, either


@dataclass(frozen=True)
class RNN(NeuralModel):
    cell: str = "lstm"
    hidden: int | None = None
    layers: int | None = None
    _: KW_ONLY
    embedding: int | str | None = None
    window: int | None = None

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> NeuralDistribution:
        train, valid = self.with_validation(train, valid, seed)
        a = Architecture(
            self.cell,
            self.hidden or 128,
            self.layers or 1,
            0 if self.embedding == "one-hot" else self.embedding or 32,
            window=self.window or 32,
            dropout=either(self.dropout, 0.1),
        )
        return self.train_network(
            NeuralDistribution(train.vocabulary, a, {}),
            train,
            valid,
            self.schedule(Schedule(8, 64, 1e-2, 0.1)),
            seed,
        )


@dataclass(frozen=True)
class Transformer(NeuralModel):
    width: int | None = None
    layers: int | None = None
    heads: int | None = None
    _: KW_ONLY
    window: int | None = None

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> NeuralDistribution:
        train, valid = self.with_validation(train, valid, seed)
        a = Architecture(
            "transformer",
            self.width or 64,
            self.layers or 2,
            heads=self.heads or 4,
            window=self.window or 32,
            dropout=either(self.dropout, 0.1),
        )
        return self.train_network(
            NeuralDistribution(train.vocabulary, a, {}),
            train,
            valid,
            self.schedule(Schedule(8, 64, 5e-3, 0.1)),
            seed,
        )

"""The four shapes of conditional model. Each chooses how its encoder conditions its decoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_int
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import check_lengths, required
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.conditional.codings import Coding, NumberCoding
from seqprob.models.conditional.distribution import (
    ClassifierDistribution,
    TaggerDistribution,
    step_counts,
)
from seqprob.models.conditional.generative import fit_generative
from seqprob.models.conditional.model import Blueprint, ConditionalModel
from seqprob.models.conditional.shape import EncoderShape
from seqprob.models.conditional.steps import is_vector, warn_if_unsplit
from seqprob.models.conditional.stratified import check_unconditional
from seqprob.models.counts import Markov
from seqprob.models.neural.architecture import LARGE_VOCABULARY, Architecture, check_heads
from seqprob.models.neural.model import either


@dataclass(frozen=True)
class EncoderDecoder(ConditionalModel):
    """A sequence given a sequence of any length: of symbols, of frames, or of a video's pictures.

    With `architecture="context"` the encoder's last state is given to the decoder's recurrence and output
    at every step. With `"attention"` the decoder looks back at all of the encoder's states. With
    `"transformer"` both are Transformers, of `heads` heads.
    """

    architecture: str = "attention"
    _: KW_ONLY
    heads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("architecture", self.architecture, ("context", "attention", "transformer"))
        check_int("heads", self.heads, optional=True)
        if self.cell != "lstm" if self.architecture == "transformer" else self.heads:
            raise SeqprobError("heads is for architecture='transformer', and cell for the others: unset it.")
        if self.width and self.heads:
            check_heads(self.width, self.heads)

    def blueprint(self, train: Encoded) -> Blueprint:
        large, dropout = len(train.tokens) > 100_000, either(self.dropout, 0.1)
        tied = len(train.vocabulary) >= LARGE_VOCABULARY
        if self.architecture == "transformer":
            heads = self.heads or (1 if (self.width or 8) % 8 else 4)
            width, layers = self.width or 2 * heads * -(-(64 if large else 32) // heads), self.layers or 2
            encoder = EncoderShape("transformer", width, width, layers, heads, dropout)
            decoder = Architecture("transformer", width, layers, heads=heads, memory=width)
        else:
            width, layers = self.width or (256 if large else 96), self.layers or 1
            encoder = EncoderShape(self.cell, width, width // 2, layers, dropout=dropout)
            decoder = Architecture(self.cell, width, layers, width // 2, initial=width)
            decoder = (
                replace(decoder, context=width)
                if self.architecture == "context"
                else replace(decoder, memory=width)
            )
        decoder = replace(decoder, tied=tied, dropout=dropout, input_dropout=dropout)
        return Blueprint(encoder, decoder, self.sized_schedule(train, 13, 5e-3, 0.25))


@dataclass(frozen=True)
class Captioner(ConditionalModel):
    """A sequence given one picture (a file, a PIL image or an array) or one ready feature vector.

    The picture's features are the decoder's first input, before any word (`inject="input"`), or its
    initial state (`inject="state"`).
    """

    inject: str = "input"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("inject", self.inject, ("input", "state"))

    def learn_coding(self, train: Encoded) -> Coding:
        given = required(train.given)
        if not is_vector(given[0]):
            return self.picture_coding(train)
        self.refuse_picture_settings("feature vectors")
        return NumberCoding.learn(given, series=False)

    def blueprint(self, train: Encoded) -> Blueprint:
        large = len(train.tokens) > 100_000
        width, dropout = self.width or (256 if large else 96), either(self.dropout, 0.2 if large else 0.1)
        tied = len(train.vocabulary) >= LARGE_VOCABULARY
        decoder = Architecture(
            self.cell, width, self.layers or 1, width // 2, tied=tied, dropout=dropout, input_dropout=dropout
        )
        decoder = (
            replace(decoder, first_input=width) if self.inject == "input" else replace(decoder, initial=width)
        )
        encoder = EncoderShape(None, width, width, dropout=dropout)
        return Blueprint(encoder, decoder, self.sized_schedule(train, 6, 4e-3, 0.1))


@dataclass(frozen=True)
class Classifier(Wrapper, ConditionalModel):  # type: ignore[misc, override]  # a wrapper only if generative
    """One label given a sequence of symbols, of frames, or of a video's pictures.

    A recurrent network reads the input both ways. With `generative=model` there is no such network:
    the model is fitted to each label's inputs, and Bayes' rule turns it round.
    """

    generative: Model | None = None

    distribution = ClassifierDistribution

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.generative is not None:
            check_unconditional("generative", self.generative)
            for name in self._settings().keys() - {"generative"}:
                raise SeqprobError(f"{name} has no effect beside generative=; give settings to that model.")

    @property
    def fixed_length(self) -> bool:
        return True

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        for name, part in (("training", train), ("validation", valid)):
            if part is not None:
                check_lengths(part.lengths, np.ones_like(part.lengths), f"{name} sequence")
        if self.generative is None:
            return super().estimate(train, valid, seed)
        warn_if_unsplit(required(train.given), train.given_unit)
        return fit_generative(self.generative, train, valid, seed)

    def blueprint(self, train: Encoded) -> Blueprint:
        width, dropout = self.width or (192 if len(train) > 5000 else 128), either(self.dropout, 0.2)
        encoder = EncoderShape(self.cell, width, width // 2, self.layers or 1, dropout=dropout, pooled=True)
        decoder = Architecture(self.cell, width // 2, embedding=1, context=2 * width)
        return Blueprint(encoder, decoder, self.sized_schedule(train, 12, 3e-3, 0.1))

    @property
    def members(self) -> Sequence[Contender]:
        return [] if self.generative is None else [self.generative]

    def with_members(self, members: Sequence[Any]) -> Model:
        return replace(self, generative=members[0])

    def takes_gaps(self, train: Encoded) -> bool:
        return False  # a generative model is fitted for each label, so it needs one for each input

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        return Model.default_vocabulary(self, train)  # the generative model's is that of the inputs

    def without_input(self) -> Model:
        return Markov(order=0)


@dataclass(frozen=True)
class Tagger(ConditionalModel):
    """A tag for each step of a sequence of symbols, of frames, or of a video's pictures.

    Each tag sees the whole input and the tags before it. Words are read by their spelling too.
    """

    distribution = TaggerDistribution

    @property
    def fixed_length(self) -> bool:
        return True

    def check_outputs(self, coding: Coding, train: Encoded, valid: Encoded | None) -> None:
        for name, part in (("training", train), ("validation", valid)):
            if part is not None:
                check_lengths(part.lengths, step_counts(coding, required(part.given)), f"{name} sequence")

    def blueprint(self, train: Encoded) -> Blueprint:
        width, dropout = self.width or 128, either(self.dropout, 0.2)
        encoder = EncoderShape(self.cell, width, width // 2, self.layers or 1, dropout=dropout)
        decoder = Architecture(self.cell, width // 2, embedding=width // 4, dropout=dropout, aligned=width)
        return Blueprint(encoder, decoder, self.sized_schedule(train, 8, 3e-3, 0.1))

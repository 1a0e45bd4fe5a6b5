"""The four shapes of conditional model. Each chooses how its encoder conditions its decoder."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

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
from seqprob.models.conditional.steps import is_vector, warn_if_unsplit
from seqprob.models.conditional.stratified import check_unconditional
from seqprob.models.counts import Markov
from seqprob.models.neural.architecture import LARGE_VOCABULARY, Architecture, EncoderShape, check_heads
from seqprob.models.neural.model import either
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_int


@inherit_arguments()
@dataclass(frozen=True)
class EncoderDecoder(ConditionalModel):
    """A sequence given a sequence of any length: of symbols, of frames, or of a video's pictures.

    Args:
        architecture: How the input reaches the decoder. With `"context"`, the encoder's last state joins the
            decoder's input and output at every step. With `"attention"`, the decoder attends to all of the
            encoder's states. With `"transformer"`, both are Transformers and `cell` cannot be set.
        heads: The number of attention heads, for `"transformer"` only. None chooses 4, or 1 if `width` is
            not a multiple of 8.

    Examples:
        >>> import seqprob as sp
        >>> data = sp.Corpus(["un", "deux"] * 8, given=["one", "two"] * 8)
        >>> fitted = sp.EncoderDecoder(width=16, epochs=40, learning_rate=0.03).fit(data)
        >>> fitted.greedy(given=["two", "one"])
        ['deux', 'un']
    """

    architecture: str = "attention"
    _: KW_ONLY
    heads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("architecture", self.architecture, ("context", "attention", "transformer"))
        check_int("heads", self.heads, optional=True)
        if self.architecture == "transformer" and self.cell != "lstm":
            raise SeqprobError("architecture='transformer' has no recurrent cell; leave cell unset.")
        if self.architecture != "transformer" and self.heads:
            raise SeqprobError("heads is only for architecture='transformer'; leave it unset.")
        if self.width and self.heads:
            check_heads(self.width, self.heads)

    def blueprint(self, train: Encoded) -> Blueprint:
        large, dropout = len(train.tokens) > 100_000, either(self.dropout, 0.1)
        tied = len(train.vocabulary) >= LARGE_VOCABULARY
        if self.architecture == "transformer":
            heads = self.heads or (1 if (self.width or 8) % 8 else 4)
            width = self.width or 2 * heads * math.ceil((64 if large else 32) / heads)
            layers = self.layers or 2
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


@inherit_arguments()
@dataclass(frozen=True)
class Captioner(ConditionalModel):
    """A sequence given one picture (a file, a PIL image or an array) or one feature vector.

    Args:
        inject: Where the picture's features enter the decoder: as its first `"input"`, before any symbol, or
            as its initial `"state"`.
        width: The number of units in each layer of the decoder. None chooses 96, or 256 for more than
            100,000 training tokens.
        layers: The number of layers in the decoder. None means 1.

    Examples:
        >>> import seqprob as sp
        >>> features = [[1.0, 0.0], [0.0, 1.0]]
        >>> data = sp.Corpus(["a cat", "two dogs"] * 8, unit="word", given=features * 8)
        >>> fitted = sp.Captioner(width=16, epochs=40, learning_rate=0.03).fit(data)
        >>> fitted.greedy(given=features)
        ['a cat', 'two dogs']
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


@inherit_arguments()
@dataclass(frozen=True)
class Classifier(Wrapper, ConditionalModel):  # type: ignore[misc, override]  # a wrapper only if generative
    """One label given a sequence of symbols, of frames, or of a video's pictures.

    A bidirectional RNN reads the input, and the label is predicted from the mean and maximum of its states.

    Args:
        generative: A model of symbols, such as `NGram()`, to use instead of the network. It is fitted to
            each label's inputs, and Bayes' rule gives the label's probability. No other setting can be used
            with it. None uses the network.
        width: The number of units in each layer of the RNN, counting both directions. None chooses 128, or
            192 for more than 5,000 training sequences.
        layers: The number of layers in the RNN. None means 1.

    Examples:
        >>> import seqprob as sp
        >>> towns = ["roma", "pisa", "ulm", "kulm"]
        >>> data = sp.Corpus(["it", "it", "de", "de"], unit="label", given=towns, given_unit="char")
        >>> sp.Classifier(generative=sp.NGram(n=2)).fit(data).greedy(given=["parma"])
        ['it']
    """

    generative: Model | None = None

    distribution = ClassifierDistribution

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.generative is not None:
            check_unconditional("generative", self.generative)
            if others := [name for name in self._settings() if name != "generative"]:
                raise SeqprobError(
                    f"{others[0]} has no effect beside generative=; give settings to that model."
                )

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
        return Model.default_vocabulary(self, train)  # of the labels; the generative model's is of the inputs

    def without_input(self) -> Model:
        return Markov(order=0)


@inherit_arguments()
@dataclass(frozen=True)
class Tagger(ConditionalModel):
    """A tag for each step of a sequence of symbols, of frames, or of a video's pictures.

    A bidirectional RNN reads the input, so each tag depends on the whole input as well as on the tags before
    it. A word's case, shape and affixes are features too, which helps with words that training never saw.

    Args:
        width: The number of units in each layer of the RNN, counting both directions. None means 128.
        layers: The number of layers in the RNN. None means 1.

    Examples:
        >>> import seqprob as sp
        >>> data = sp.Corpus(["N V", "V N"] * 8, unit="word", given=["dogs bark", "feed cats"] * 8)
        >>> fitted = sp.Tagger(width=16, epochs=30, learning_rate=0.03).fit(data)
        >>> fitted.greedy(given=["feed cats"])
        ['V N']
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

"""The two neural language models."""

from __future__ import annotations

import math
import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_flag, check_int
from seqprob.data.corpus import Corpus
from seqprob.data.covariates import names_of
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import load
from seqprob.model import Model, spelled
from seqprob.models.combining.blind import Blind
from seqprob.models.covariates import CovariateCoding
from seqprob.models.neural.architecture import GATES, LARGE_VOCABULARY, Architecture, Schedule, check_heads
from seqprob.models.neural.covariates import CovariateRNNDistribution
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.models.neural.model import NeuralModel, either
from seqprob.models.neural.sizing import Sizing
from seqprob.models.neural.warm_start import starting_weights, widened

TERMS_TOKENS, TERMS_OUTCOMES = 60_000, 150  # with more of either, the terms cost more time than they repay
FINE_RATE = 0.3  # the share of the usual learning rate at which a fitted network goes on


@dataclass(frozen=True)
class LanguageModel(NeuralModel):
    """A decoder with no encoder."""

    _: KW_ONLY
    init: Any = None

    #: Each setting that `init` fixes, with its name in `Architecture`.
    shape_settings: ClassVar[Mapping[str, str]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.init, str | os.PathLike):  # at once, so that a study's key follows its content
            object.__setattr__(self, "init", load(self.init))
        if self.init is not None:
            self._check_init()

    def _check_init(self) -> None:
        init, family = self.init, type(self).__name__
        is_plain = type(init) is NeuralDistribution
        if not is_plain or (init.architecture.kind == "transformer") != isinstance(self, Transformer):
            found = f"{'the unfitted ' * isinstance(init, Model)}{spelled(init):.60}"
            raise SeqprobError(
                f"init must be a fitted {family} with no inputs or covariates, or its file, not {found}."
            )
        for setting, value in self._settings().items():
            if setting in self.shape_settings:
                fixed = getattr(init.architecture, self.shape_settings[setting])
                fixed = "one-hot" if setting == "embedding" and not fixed else fixed
                if value != fixed:
                    raise SeqprobError(f"init has {setting}={fixed!r}, not {value!r}; leave {setting} unset.")

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        own = super().default_vocabulary(train)
        return own if self.init is None else widened(self.init.vocabulary, own)

    @abstractmethod
    def blueprint(self, train: Encoded) -> tuple[Architecture, Schedule]:
        """What to build and how to train it, with every unset size decided."""

    def width_and_dropout(self, train: Encoded) -> tuple[int, float]:
        architecture, _ = self._plan(train)
        return architecture.width, architecture.dropout

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> NeuralDistribution:
        train, valid = self.with_validation(train, valid, seed)
        architecture, schedule = self._plan(train)
        blank = self.blank(architecture, train)
        if self.init is not None:
            blank = replace(blank, weights=starting_weights(self.init, blank.architecture, train))
        return self.train_network(blank, train, valid, schedule, seed)

    def _plan(self, train: Encoded) -> tuple[Architecture, Schedule]:
        """The blueprint or, with `init`, its shape and a lower rate, which slows weight decay too."""
        if self.init is None:
            return self.blueprint(train)
        architecture, schedule = replace(self, learning_rate=None).blueprint(train)
        old = self.init.architecture
        architecture = replace(
            old,
            window=getattr(self, "window", None) or old.window,
            dropout=architecture.dropout,
            input_dropout=architecture.input_dropout if old.input_width else 0,
            symbol_dropout=architecture.symbol_dropout,
        )
        rate = either(self.learning_rate, FINE_RATE * schedule.learning_rate)
        return architecture, replace(schedule, learning_rate=rate)

    def blank(self, architecture: Architecture, train: Encoded) -> NeuralDistribution:
        """The distribution to train, with no weights yet."""
        return NeuralDistribution(train.vocabulary, architecture, {})


@dataclass(frozen=True)
class RNN(LanguageModel):
    """A recurrent network of `layers` layers, each of `hidden` units. Unset sizes follow the data.

    - `cell`: `"lstm"`, `"gru"` or `"vanilla"`.
    - `embedding`: the size of a symbol's input vector, or `"one-hot"`.
    - `window`: how many steps gradients flow back. The state itself is carried without limit.
    - `terms`: whether it is told what `LogLinear`'s terms know: the symbols seen so far, how recently, what
      followed an earlier repeat and, in a panel, the position and the duration. Unset, it is for small data.
    - `init`: a fitted `RNN`, or its file, to go on training. It fixes the sizes. New symbols are added.

    It uses the corpus's covariates, if there are any; `without_input()` is the same network without them.
    """

    cell: str = "lstm"
    hidden: int | None = None
    layers: int | None = None
    _: KW_ONLY
    embedding: int | str | None = None
    window: int | None = None
    terms: bool | None = None

    width_setting: ClassVar[str] = "hidden"
    shape_settings: ClassVar[Mapping[str, str]] = {
        "cell": "kind",
        "hidden": "width",
        "layers": "layers",
        "embedding": "embedding",
        "terms": "terms",
    }
    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise hidden",
        "overfit": "lower hidden",
        "undersmoothed": "raise dropout",
        "oversmoothed": "lower dropout",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("cell", self.cell, GATES)
        for name in ("hidden", "layers", "window"):
            check_int(name, getattr(self, name), optional=True)
        if self.embedding != "one-hot":
            check_int("embedding, unless it is 'one-hot',", self.embedding, optional=True)
        if self.terms is not None:
            check_flag("terms", self.terms)

    def blueprint(self, train: Encoded) -> tuple[Architecture, Schedule]:
        size = Sizing.of(train)
        is_small = size.tokens <= TERMS_TOKENS and size.outcomes <= TERMS_OUTCOMES
        terms = either(self.terms, is_small and not design_of(train).is_text)
        if terms and size.wordy:
            raise SeqprobError(
                f"terms=True takes fewer than {LARGE_VOCABULARY} outcomes, and there are {size.outcomes:,}. "
                "Leave it unset, or use a smaller vocabulary (min_count)."
            )
        steps = size.steps if terms else 0  # a network that need not count them can be shallow and quick
        hidden = self.hidden or size.width(192, 64, 384)
        embedding = self.embedding or (hidden if size.wordy else min(max(hidden // 3, 16), 64))
        window = self.window or (32 if size.wordy else max(32, size.window(64)))
        usual = size.dropout(0.45, 0.5, hidden / 128) if size.wordy else size.dropout(0.22, 0.3, hidden / 128)
        dropout = either(self.dropout, usual)
        architecture = Architecture(
            self.cell,
            hidden,
            self.layers or (1 if size.wordy or steps or size.tokens < 10_000 else 2),
            0 if isinstance(embedding, str) else embedding,
            window=window,
            tied=size.wordy and embedding != "one-hot",
            dropout=dropout,
            input_dropout=0 if embedding == "one-hot" else dropout * (0.7 if size.wordy else 0.4),
            symbol_dropout=dropout / 6 if size.wordy else 0,
            terms=terms,
            steps=steps,
        )
        rate = (0.003 if self.cell == "vanilla" else 0.005 if size.wordy else 0.01) * min(1, 256 / hidden)
        # At this rate a GRU's training loss starts to rise again unless its weights are held small.
        return architecture, size.schedule(
            self, 6 if steps else 14, rate, window, needs_decay=self.cell == "gru"
        )

    def blank(self, architecture: Architecture, train: Encoded) -> NeuralDistribution:
        if not (names := names_of(train.given)):
            return super().blank(architecture, train)
        coding = CovariateCoding.learn(train, names)
        return CovariateRNNDistribution(
            train.vocabulary, replace(architecture, covariates=coding.width), {}, coding
        )

    def without_input(self) -> Model:
        return Blind(replace(self, checkpoint=None, callback=None))


@dataclass(frozen=True)
class Transformer(LanguageModel):
    """A causal Transformer with relative positions. Unset sizes follow the data.

    In each of `layers` layers, `heads` heads share `width` numbers and attend to the last `window` steps.
    `init` is a fitted `Transformer`, or its file, to go on training. It fixes the sizes, and new symbols
    are added.
    """

    width: int | None = None
    layers: int | None = None
    heads: int | None = None
    _: KW_ONLY
    window: int | None = None

    shape_settings: ClassVar[Mapping[str, str]] = {name: name for name in ("width", "layers", "heads")}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("width", self.width, 2, optional=True)
        for name in ("layers", "heads", "window"):
            check_int(name, getattr(self, name), optional=True)
        if self.width and self.heads:
            check_heads(self.width, self.heads)

    def blueprint(self, train: Encoded) -> tuple[Architecture, Schedule]:
        size = Sizing.of(train)
        width = self.width or size.width(96, 32, 192, math.lcm(32, 2 * (self.heads or 1)))
        window = self.window or size.window(64)
        dropout = either(self.dropout, size.dropout(0.2 if size.wordy else 0.07, 0.3, width / 32))
        architecture = Architecture(
            "transformer",
            width,
            self.layers or round(size.scaled(3, 0.12, 2, 4)),
            heads=self.heads or (1 if width % 8 else 4),
            window=window,
            tied=size.wordy,
            dropout=dropout,
            input_dropout=dropout if size.wordy else 0,
        )
        rate = 0.008 * min(1, 96 / width)
        return architecture, replace(size.schedule(self, 13, rate, window), muon=True)

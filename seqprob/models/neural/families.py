"""The two neural language models."""

from __future__ import annotations

import math
import os
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, NamedTuple

from seqprob.data.corpus import Corpus
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import load
from seqprob.model import Model, spelled
from seqprob.models.combining.wrapper import Blind
from seqprob.models.covariates import CovariateCoding
from seqprob.models.neural.architecture import GATES, LARGE_VOCABULARY, Architecture, Schedule, check_heads
from seqprob.models.neural.covariates import CovariateRNNDistribution
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.models.neural.model import BYTES_PER_PARAMETER, NeuralModel, either
from seqprob.models.neural.sizing import Sizing
from seqprob.models.neural.warm_start import starting_weights, widened
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import bounds
from seqprob.utils.validation import check_choice, check_flag, check_int

TERMS_TOKENS, TERMS_OUTCOMES = 60_000, 150  # with more of either, `terms` is off by default: it is too slow
FINE_TUNING_RATE = 0.3  # times the usual learning rate, with `init`


class Blueprint(NamedTuple):
    architecture: Architecture
    schedule: Schedule

    def epoch_seconds(self, train: Encoded) -> float:
        outcomes = min(len(train.vocabulary), self.schedule.negative_samples or len(train.vocabulary))
        return len(train.tokens) * (2.5e-5 + 1e-10 * self.architecture.size(outcomes))


@dataclass(frozen=True)
class LanguageModel(NeuralModel):
    """A decoder with no encoder.

    Args:
        init: A fitted network of the same family, or the path of its file, whose weights training starts
            from. It fixes the sizes, and must have no covariates. New symbols are added to its vocabulary,
            and the default learning rate is 0.3 of the usual one. None starts from random weights.
        terms: Whether to add the features of `LogLinear`'s terms as inputs: which symbols have occurred and
            how recently, what followed an earlier repeat and, in a panel, the position and the duration.
            They need fewer than 500 outcomes. None uses them for up to 60,000 training tokens and 150
            outcomes, except in running text.
    """

    _: KW_ONLY
    init: Any = None
    terms: bool | None = None

    # Each setting that `init` fixes, with its name in `Architecture`.
    shape_settings: ClassVar[Mapping[str, str]]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.terms is not None:
            check_flag("terms", self.terms)
        if isinstance(self.init, str | os.PathLike):  # load now, so that a study's key depends on the content
            object.__setattr__(self, "init", load(self.init))
        if self.init is not None:
            self._check_init()

    def _check_init(self) -> None:
        init, family = self.init, type(self).__name__
        is_plain = type(init) is NeuralDistribution
        if not is_plain or (init.architecture.kind == "transformer") != isinstance(self, Transformer):
            found = f"the unfitted {spelled(init):.60}" if isinstance(init, Model) else f"{spelled(init):.60}"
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
    def blueprint(self, train: Encoded) -> Blueprint:
        """What to build and how to train it, with every unset size decided."""

    def _uses_terms(self, size: Sizing, train: Encoded) -> bool:
        if self.terms and size.has_large_vocabulary:
            raise SeqprobError(
                f"terms=True takes fewer than {LARGE_VOCABULARY} outcomes, and there are {size.outcomes:,}. "
                "Leave it unset, or use a smaller vocabulary (min_count)."
            )
        is_small = size.tokens <= TERMS_TOKENS and size.outcomes <= TERMS_OUTCOMES
        return either(self.terms, is_small and not design_of(train).is_text)

    def width_and_dropout(self, train: Encoded) -> tuple[int, float]:
        architecture, _ = self._blueprint_with_init(train)
        return architecture.width, architecture.dropout

    def expected_seconds(self, train: Encoded) -> float:
        try:
            blueprint = self.blueprint(train)
        except SeqprobError:  # the fit will say why
            return 0.0
        if BYTES_PER_PARAMETER * blueprint.architecture.size(len(train.vocabulary)) > min(bounds()).size:
            return 0.0  # it is refused at once
        seconds = 2 + blueprint.epoch_seconds(train) * blueprint.schedule.epochs
        return min(seconds, self.max_seconds or seconds)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> NeuralDistribution:
        train, valid = self.with_validation(train, valid, seed)
        architecture, schedule = self._blueprint_with_init(train)
        untrained = self.untrained(architecture, train)
        if self.init is not None:
            untrained = replace(untrained, weights=starting_weights(self.init, untrained.architecture, train))
        return self.train_network(untrained, train, valid, schedule, seed)

    def _blueprint_with_init(self, train: Encoded) -> Blueprint:
        """`blueprint`, but with the sizes of `init` and a lower learning rate if there is an `init`."""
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
        rate = either(self.learning_rate, FINE_TUNING_RATE * schedule.learning_rate)
        return Blueprint(architecture, replace(schedule, learning_rate=rate))

    def untrained(self, architecture: Architecture, train: Encoded) -> NeuralDistribution:
        """The distribution to train, with no weights yet."""
        return NeuralDistribution(train.vocabulary, architecture, {})


@inherit_arguments()
@dataclass(frozen=True)
class RNN(LanguageModel):
    """A recurrent neural network: an LSTM, a GRU or a plain tanh network.

    Settings left as None are chosen from the size of the training data, and the fitted model's
    `architecture` shows what was built. The network uses the corpus's covariates, if there are any;
    `without_input()` is the same network without them.

    Args:
        cell: `"lstm"`, `"gru"` or `"vanilla"` (tanh). The LSTM is the fastest on a CPU.
        hidden: The number of units in each layer. None chooses 64 to 384.
        layers: The number of recurrent layers. None chooses 1 or 2.
        embedding: The size of each symbol's input vector, or `"one-hot"`. None chooses it from `hidden`.
        window: How many steps gradients flow back in training. The state itself is carried without limit.
            None chooses 32 or 64.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.RNN(hidden=16, epochs=30).fit(["abc"] * 20)
        >>> fitted.greedy()
        'abc'
        >>> list(fitted.history.columns)
        ['step', 'epoch', 'train_nats', 'valid_nats']
    """

    cell: str = "lstm"
    hidden: int | None = None
    layers: int | None = None
    _: KW_ONLY
    embedding: int | str | None = None
    window: int | None = None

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

    def blueprint(self, train: Encoded) -> Blueprint:
        size = Sizing.of(train)
        terms = self._uses_terms(size, train)
        panel_length = size.panel_length if terms else 0
        hidden = self.hidden or size.width(192, 64, 384)
        if size.has_large_vocabulary:
            embedding, layers, window = hidden, 1, 32
            dropout = either(self.dropout, size.dropout(0.45, 0.5, hidden / 128))
            input_dropout, symbol_dropout, rate = 0.7 * dropout, dropout / 6, 0.005
        else:
            embedding, window = min(max(hidden // 3, 16), 64), max(32, size.window(64))
            layers = 1 if panel_length or size.tokens < 10_000 else 2
            dropout = either(self.dropout, size.dropout(0.22, 0.3, hidden / 128))
            input_dropout, symbol_dropout, rate = 0.4 * dropout, 0, 0.01
        embedding = 0 if isinstance(self.embedding, str) else self.embedding or embedding  # 0 for one-hot
        architecture = Architecture(
            self.cell,
            hidden,
            self.layers or layers,
            embedding,
            window=self.window or window,
            tied=size.has_large_vocabulary and self.embedding != "one-hot",
            dropout=dropout,
            input_dropout=input_dropout if embedding else 0,
            symbol_dropout=symbol_dropout,
            terms=terms,
            steps=panel_length,
        )
        rate = (0.003 if self.cell == "vanilla" else rate) * min(1, 256 / hidden)
        epochs = 6 if panel_length else 14  # a network that is given the position need not learn to count
        # At this rate a GRU's training loss starts to rise again unless weight decay is at full strength.
        schedule = size.schedule(self, epochs, rate, architecture.window, needs_decay=self.cell == "gru")
        return Blueprint(architecture, schedule)

    def untrained(self, architecture: Architecture, train: Encoded) -> NeuralDistribution:
        if not (names := train.covariate_names + train.changing_names):
            return super().untrained(architecture, train)
        coding = CovariateCoding.learn(train, names)
        return CovariateRNNDistribution(
            train.vocabulary, replace(architecture, covariates=coding.width), {}, coding
        )

    def without_input(self) -> Model:
        return Blind(replace(self, checkpoint=None, callback=None))


@inherit_arguments()
@dataclass(frozen=True)
class Transformer(LanguageModel):
    """A causal Transformer with rotary position embeddings.

    Settings left as None are chosen from the size of the training data, and the fitted model's
    `architecture` shows what was built.

    Args:
        width: The size of each step's vector, which the heads share equally. None chooses about 32 to 192.
        layers: The number of Transformer blocks. None chooses 2 to 4.
        heads: The number of attention heads. `width` must be a multiple of it, and at least twice as large.
            None chooses 4 if the width is a multiple of 8, and otherwise 1.
        window: How many of the latest steps each layer attends to. None chooses 16, 32 or 64, by the length
            of the sequences.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.Transformer(width=16, layers=1, epochs=30).fit(["abc"] * 20)
        >>> fitted.greedy(prefix="a")
        'abc'
    """

    width: int | None = None
    layers: int | None = None
    heads: int | None = None
    _: KW_ONLY
    window: int | None = None
    terms: bool | None = False

    shape_settings: ClassVar[Mapping[str, str]] = {
        name: name for name in ("width", "layers", "heads", "terms")
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("width", self.width, 2, optional=True)
        for name in ("layers", "heads", "window"):
            check_int(name, getattr(self, name), optional=True)
        if self.width and self.heads:
            check_heads(self.width, self.heads)

    def blueprint(self, train: Encoded) -> Blueprint:
        size = Sizing.of(train)
        width = self.width or size.width(96, 32, 192, math.lcm(32, 2 * (self.heads or 1)))
        window = self.window or size.window(64)
        is_large, terms = size.has_large_vocabulary, self._uses_terms(size, train)
        dropout = either(self.dropout, size.dropout(0.2 if is_large else 0.07, 0.3, width / 32))
        architecture = Architecture(
            "transformer",
            width,
            self.layers or round(size.scaled(3, 0.12, 2, 4)),
            heads=self.heads or (1 if width % 8 else 4),
            window=window,
            tied=is_large,
            dropout=dropout,
            input_dropout=dropout if is_large else 0,
            terms=terms,
            steps=size.panel_length if terms else 0,
        )
        rate = 0.008 * min(1, 96 / width)
        return Blueprint(architecture, replace(size.schedule(self, 13, rate, window), muon=True))

"""Settings that can be fitted to data."""

from __future__ import annotations

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np

from seqprob.base.errors import SeqprobError, SeqprobWarning
from seqprob.base.memory import explaining_memory_errors
from seqprob.base.validation import check_int
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.design import warn_if_not_counts
from seqprob.data.encoded import Encoded, encode_part
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.completions import fit_on_completions

TRIAL_SHARE = 0.25  # of a full fit's work, for a fit that only serves another


class Model(ABC):
    """A frozen dataclass of settings. A family writes `estimate`; users call `fit`."""

    #: In words, what to change if the model is "too simple", "overfit", "undersmoothed" or "oversmoothed".
    remedies: ClassVar[Mapping[str, str]] = {}
    #: Libraries with thread pools that the fit imports. A study loads them first, in order to limit them.
    libraries: ClassVar[tuple[str, ...]] = ()

    def fit(
        self,
        train: Sequences,
        *,
        valid: Sequences | None = None,
        vocabulary: Vocabulary | None = None,
        seed: int = 0,
    ) -> Any:
        """A new `SequenceDistribution` fitted to `train`.

        `valid` serves early stopping and tuning. The default vocabulary is the training symbols, sorted.
        """
        check_int("seed", seed, 0)
        if not isinstance(vocabulary, Vocabulary | None):
            raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
        corpus = as_corpus(train, ... if vocabulary is None else vocabulary.unit)
        warn_if_not_counts(corpus.weights, corpus.weight_kind)
        vocabulary = self.default_vocabulary(corpus) if vocabulary is None else vocabulary
        encoded = encode_part(corpus, vocabulary, "training")
        held_out = None
        if valid is not None:
            held_out = encode_part(as_corpus(valid, vocabulary.unit), vocabulary, "validation", quiet=True)
        with explaining_memory_errors("The fit"):
            return self.fit_encoded(encoded, held_out, int(seed)).annotated(reading=corpus.reading)

    def fit_encoded(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        """`fit` for data that is encoded already: how one model fits another."""
        check_inputs(self, train, valid)
        has_gaps = train.has_gaps or (valid is not None and valid.has_gaps)
        if has_gaps and not self.takes_gaps(train):
            fitted = _fit_on_completions(self, train, valid, seed)
        else:
            fitted = self.estimate(train, valid, seed)
        return fitted.annotated(settings=fitted.details.settings or str(self))  # a search names its winner

    @abstractmethod
    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        """Fit to checked data: at least one token, and every weight positive."""

    # What a family may add.

    @property
    def conditional(self) -> bool:
        """Whether the model needs an input with each sequence."""
        return False

    @property
    def fixed_length(self) -> bool:
        """Whether the input fixes the output's length, so that no end is predicted."""
        return False

    def takes_gaps(self, train: Encoded) -> bool:
        """Whether `estimate` sums over this data's gaps itself. If not, it is given data with them drawn."""
        return False

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        return Vocabulary.from_corpus(train, end=False if self.fixed_length else None)

    def unregularised(self) -> Model:
        """The same size of model, free to fit its training data as closely as it can: for `diagnose`."""
        return self

    def shortened(self, share: float) -> Model:
        """The same model with about this share of its training work: for `Search` to drop poor settings."""
        return self

    def remedied(self, train: Encoded) -> dict[str, Model]:
        """For each of `remedies`, the model that follows it by one step: what `diagnose` tries."""
        return {}

    def without_input(self) -> Model | None:
        """The same family, blind to inputs, which their worth is measured against; or None."""
        return None if self.conditional else self

    def parts(self) -> Iterator[Model | SequenceDistribution]:
        """This model, and the models and distributions among its settings, at any depth."""
        yield self
        for value in self._settings().values():
            for part in value if isinstance(value, list | tuple) else [value]:
                if isinstance(part, Model):
                    yield from part.parts()
                elif isinstance(part, SequenceDistribution):
                    yield part

    def _settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        if not dataclasses.is_dataclass(self):
            return dict(vars(self))
        pairs = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {f.name: v for f, v in pairs if not (type(v) is type(f.default) and v == f.default)}

    def __str__(self) -> str:
        """The shortest call that makes this model."""
        settings = ", ".join(f"{name}={spelled(value)}" for name, value in self._settings().items())
        return f"{type(self).__name__}({settings})"


Contender = Model | SequenceDistribution  # what can enter a study or a mixture


def check_inputs(model: Model, train: Encoded, valid: Encoded | None) -> None:
    name = type(model).__name__
    if model.conditional and (train.given is None or (valid is not None and valid.given is None)):
        raise SeqprobError(
            f"{name} needs an input for each training and validation sequence: "
            "use Corpus(outputs, given=inputs), or read the file with given= (--given)."
        )
    if model.fixed_length and train.vocabulary.end:
        raise SeqprobError(f"The input fixes the length for {name}; give its vocabulary end=False.")


def _fit_on_completions(
    model: Model, train: Encoded, valid: Encoded | None, seed: int
) -> SequenceDistribution:
    def trial(train: Encoded, valid: Encoded | None) -> SequenceDistribution:
        with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the last fit gives them
            fitted = model.shortened(TRIAL_SHARE).estimate(train, valid, seed)
        if fitted.interrupted:
            raise KeyboardInterrupt
        return fitted

    return fit_on_completions(
        trial, lambda train, valid: model.estimate(train, valid, seed), train, valid, seed
    )


def variants(model: Any, changes: Mapping[str, Any]) -> dict[str, Model]:
    """The model with each set of settings changed, where that gives another valid model."""
    made = {}
    for name, settings in changes.items():
        with suppress(SeqprobError):
            made[name] = dataclasses.replace(model, **settings)
    return {name: variant for name, variant in made.items() if variant != model}


def spelled(value: Any) -> str:
    """A setting as short text that is the same in every process."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, SequenceDistribution):
        return value.details.settings or type(value).__name__
    return str(value) if isinstance(value, Model) else getattr(value, "__name__", None) or repr(value)


def fit_entry(entry: Contender, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
    """Fit a model; take a distribution that is fitted already as it is."""
    if isinstance(entry, Model):
        return entry.fit_encoded(train, valid, seed)
    check_same_vocabulary(entry, train.vocabulary)
    return entry


def check_same_vocabulary(fitted: SequenceDistribution, vocabulary: Vocabulary) -> None:
    if fitted.vocabulary != vocabulary:
        raise SeqprobError(
            f"The fitted {spelled(fitted)} has another vocabulary, so its probabilities cannot be set beside "
            f"the others': {fitted.vocabulary}, not {vocabulary}. Pass the same vocabulary= to both."
        )

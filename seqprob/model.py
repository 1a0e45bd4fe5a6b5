"""Settings that can be fitted to data."""

from __future__ import annotations

import dataclasses
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from seqprob.data.changing import check_lag
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.design import warn_if_not_counts
from seqprob.data.encoded import Encoded, encode_part
from seqprob.data.observed import absorbing_in
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution, warn_if_interrupted
from seqprob.inference.completions import fit_on_completions
from seqprob.inference.unfinished import with_shares
from seqprob.utils.digest import is_shipped
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn
from seqprob.utils.habits import check_call, checking_calls, refuse_name
from seqprob.utils.memory import explaining_memory_errors
from seqprob.utils.validation import check_int

TRIAL_SHARE = 0.25  # of a full fit's training, for a trial fit whose result is not kept
UNKNOWN_SECONDS = 10.0

# Whether Ctrl-C may end a fit with its best model so far. None outside any fit.
_MAY_STOP_EARLY: ContextVar[bool | None] = ContextVar("may_stop_early", default=None)


class Model(ABC):
    """The settings of a family of distributions, which `fit` fits to data.

    A model is a frozen dataclass. Fitting leaves it as it is, and returns a new `SequenceDistribution`.
    A family of your own subclasses `Model` and writes `estimate`. The other methods are optional hooks for
    searches, studies and diagnoses.

    Attributes:
        remedies: Advice in words for each diagnosis, under the keys `"too simple"`, `"overfit"`,
            `"undersmoothed"` and `"oversmoothed"`.
        libraries: The names of libraries with thread pools that `estimate` imports. A study imports them
            first, so that it can limit their threads.

    Examples:
        A family with no settings, in which all outcomes are equally likely. It returns an HMM of one state.

        >>> import seqprob as sp
        >>> import numpy as np
        >>> from dataclasses import dataclass
        >>> @dataclass(frozen=True)
        ... class Uniform(sp.Model):
        ...     def estimate(self, train, valid, seed):
        ...         size = len(train.vocabulary)
        ...         return sp.HMMDistribution([1], [[1]], np.full((1, size), 1 / size), train.vocabulary)
        >>> Uniform().fit(["abab", "abb"]).predict_next("a").round(3).to_dict()
        {'a': 0.25, 'b': 0.25, END: 0.25, UNKNOWN: 0.25}
    """

    remedies: ClassVar[Mapping[str, str]] = {}
    libraries: ClassVar[tuple[str, ...]] = ()

    def __new__(cls, *_args: Any, **_settings: Any) -> Self:
        if _settings:
            check_call(cls.__name__, cls.__init__, _args, _settings)
        return super().__new__(cls)

    @checking_calls("lengths", "y")
    def fit(
        self,
        train: Sequences,
        *,
        valid: Sequences | None = None,
        vocabulary: Vocabulary | None = None,
        seed: int = 0,
    ) -> Any:
        """Fit the model to sequences.

        Args:
            train: The training data, as a corpus or a list of sequences. The characters of a plain string
                are its symbols, unless `vocabulary` has another unit. A corpus can add weights and inputs.
            valid: Validation data, for early stopping and tuning. With None, a model that needs some holds
                out part of `train`.
            vocabulary: The outcomes to predict. None uses `default_vocabulary`, which is normally the
                training symbols, sorted, then `END` if the sequences end, and `UNKNOWN`.
            seed: The seed for all that is random in the fit. The same data, settings, seed, thread count and
                machine give the same result, except under a time limit or on a GPU.

        Returns:
            A new, immutable `SequenceDistribution`. After Ctrl-C, a family that improves its fit by steps
            returns its best one so far, with a warning.
        """
        check_int("seed", seed, 0)
        if not isinstance(vocabulary, Vocabulary | None):
            raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
        corpus = as_corpus(train, ... if vocabulary is None else vocabulary.unit).settled()
        warn_if_not_counts(corpus.weights, corpus.weight_kind)
        vocabulary = self.default_vocabulary(corpus) if vocabulary is None else vocabulary
        valid = None if valid is None else as_corpus(valid, vocabulary.unit)
        vocabulary = vocabulary.with_absorbing(absorbing_in(corpus, valid))
        encoded = encode_part(corpus, vocabulary, "training")
        held_out = None if valid is None else encode_part(valid, vocabulary, "validation", quiet=True)
        with explaining_memory_errors("The fit"), stopping_early(True):
            fitted = self.fit_encoded(encoded, held_out, int(seed))
        warn_if_interrupted(fitted)
        if corpus.covariate_names and not fitted.conditional:
            _warn_of_dropped_covariates(self)
        return fitted.annotated(reading=corpus.reading, training=corpus)

    def fit_encoded(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        """`fit` for data that is already encoded. Models that hold other models call this."""
        check_inputs(self, train, valid)
        with stopping_early(False) as may_stop_early:
            fitted = _fit_as_observed(self, train, valid, seed)
        if fitted.interrupted and not may_stop_early:
            raise KeyboardInterrupt
        settings = fitted.details.settings or str(self)  # a search names its winner
        return fitted.annotated(settings=settings, lag=train.lag)

    @abstractmethod
    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        """Fit to data that `fit` has checked and encoded. Every family writes this method.

        Args:
            train: The training data. It has at least one token, and every weight is positive. It has gaps
                only if `takes_gaps` is true.
            valid: The validation data, or None. `train.hold_out(seed)` splits some off.
            seed: The seed for all that is random in the fit.

        Returns:
            A distribution over `train.vocabulary`.
        """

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
        """Whether `estimate` sums over the gaps in this data itself.

        If not, the gaps are filled with random draws before `estimate` sees them (stochastic EM).

        Args:
            train: The training data, with its gaps.
        """
        return False

    @property
    def takes_open_ends(self) -> bool:
        """Whether `estimate` deals with open sequences itself. If not, it gets them as weighted copies."""
        return False

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        """The vocabulary that `fit` uses if it is given none.

        Args:
            train: The training data.
        """
        return Vocabulary.from_corpus(train, end=False if self.fixed_length else None)

    def expected_seconds(self, train: Encoded) -> float:
        """Roughly how long a fit takes on one core. A factor of two or three is near enough.

        A study uses it to order its fits, to share out `max_seconds` and to say that it will take long. By
        default it is 10 if the model names any `libraries`, and otherwise 0, which means not known.

        Args:
            train: The training data.
        """
        return UNKNOWN_SECONDS if self.libraries else 0.0

    def unregularised(self) -> Model:
        """A model of the same size that may fit its training data as closely as it can.

        `diagnose` compares its fit with the highest likelihood that any model can reach. By default it is
        this model itself.
        """
        return self

    def shortened(self, share: float) -> Model:
        """The same model with less training, or by default this model itself.

        `Search` uses such short trials to drop poor settings.

        Args:
            share: Roughly what share of the training work to keep, between 0 and 1.
        """
        return self

    def remedied(self, train: Encoded) -> dict[str, Model]:
        """The models that take one step along the advice in `remedies`, for `diagnose` to try.

        Args:
            train: The training data, on which the size of a step may depend.

        Returns:
            A model for each key of `remedies` whose advice can be followed. There are none by default.
        """
        return {}

    def without_input(self) -> Model | None:
        """The same model, but ignoring inputs and covariates, or None if the family has no such form.

        A study compares the two to measure how much the inputs help.
        """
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

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_shipped(cls):  # or `dataclass` would write one that lists every default
            cls.__repr__ = lambda self: str(self)  # type: ignore[method-assign]

    if not TYPE_CHECKING:  # so that mypy still finds a wrong name

        def __getattr__(self, name: str) -> Any:
            refuse_name(self, name, "A model is only settings; use what fitted = model.fit(train) returns.")


Contender = Model | SequenceDistribution  # what can enter a study or a mixture


@contextmanager
def stopping_early(is_allowed: bool) -> Iterator[bool]:
    """The outermost caller decides, so only a user's own call of `fit` ever gets a part-done fit."""
    decided = is_allowed if (outer := _MAY_STOP_EARLY.get()) is None else outer
    token = _MAY_STOP_EARLY.set(decided)
    try:
        yield decided
    except SystemError as error:  # what numba makes of Ctrl-C, if it comes as a compiled loop returns
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise cause if isinstance(cause, KeyboardInterrupt) else error from None
    finally:
        _MAY_STOP_EARLY.reset(token)


def check_inputs(model: Model, train: Encoded, valid: Encoded | None) -> None:
    name = type(model).__name__
    if valid is not None and valid.paths and train.paths:
        check_lag(valid.changing_names[0], valid.lag, train.lag)
    if model.conditional and (train.given is None or (valid is not None and valid.given is None)):
        raise SeqprobError(
            f"{name} needs an input for each training and validation sequence: "
            "use Corpus(outputs, given=inputs), or read the file with given= (--given)."
        )
    if model.fixed_length and train.vocabulary.end:
        raise SeqprobError(f"The input fixes the length for {name}; give its vocabulary end=False.")


def _warn_of_dropped_covariates(model: Model) -> None:
    """Not within a study, nor for a family that takes them, which left them out by choice or says why."""
    families = (part for part in model.parts() if isinstance(part, Model))
    if _MAY_STOP_EARLY.get() is None and all(str(part.without_input()) == str(part) for part in families):
        warn(f"{model} does not use the covariates. By default, LogLinear and RNN do.")


def _fit_as_observed(model: Model, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
    """`estimate`, by EM over what the family cannot take: the ends of open sequences, and gaps."""
    parts = [train] if valid is None else [train, valid]

    def trial(train: Encoded, valid: Encoded | None) -> SequenceDistribution:
        with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the last fit gives them
            fitted = _fit_as_observed(model.shortened(TRIAL_SHARE), train, valid, seed)
        if fitted.interrupted:
            raise KeyboardInterrupt
        return fitted

    if any(part.are_open.any() for part in parts) and not model.takes_open_ends:
        return _fit_as_observed(model, *with_shares(trial, train, valid, seed), seed)
    if any(part.has_gaps for part in parts) and not model.takes_gaps(train):
        return fit_on_completions(
            trial, lambda *whole: model.estimate(whole[0], whole[1], seed), train, valid, seed
        )
    return model.estimate(train, valid, seed)


def variants(model: Any, changes: Mapping[str, Any]) -> dict[str, Model]:
    """The model with each set of settings changed, where that gives another valid model."""
    made = {}
    for name, settings in changes.items():
        with suppress(SeqprobError):
            made[name] = dataclasses.replace(model, **settings)
    return {name: variant for name, variant in made.items() if variant != model}


def spelled(value: Any) -> str:
    """A setting as short text, with no memory address, so that it is the same in every process."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, SequenceDistribution):
        return value.details.settings or type(value).__name__
    return str(value) if isinstance(value, Model) else getattr(value, "__name__", None) or repr(value)


def fit_entry(entry: Contender, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
    """Fit a model. A distribution that is already fitted is returned as it is."""
    if isinstance(entry, Model):
        return entry.fit_encoded(train, valid, seed)
    check_same_vocabulary(entry, train.vocabulary)
    return entry


def check_same_vocabulary(fitted: SequenceDistribution, vocabulary: Vocabulary) -> None:
    if fitted.vocabulary != vocabulary:
        raise SeqprobError(
            f"The fitted {spelled(fitted)} has another vocabulary, so its probabilities cannot be compared "
            f"with the others': {fitted.vocabulary}, not {vocabulary}. Pass the same vocabulary= to both."
        )

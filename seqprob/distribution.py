"""The interface that every model implements, and all that follows from its three methods."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.digest import contents
from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.inputs import as_inputs, check_lengths, required
from seqprob.data.symbols import END, AnySequence
from seqprob.data.vocabulary import Vocabulary
from seqprob.files import values
from seqprob.files.writing import PathLike
from seqprob.inference import sampling, search
from seqprob.inference.conditions import Conditions, Pattern
from seqprob.inference.prompt import make_prompt
from seqprob.inference.rules import StepRules
from seqprob.inference.stepping import State, walk_scores

if TYPE_CHECKING:
    import pandas as pd

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Details:
    """How a distribution came to be. Saved with it, and no part of its probabilities."""

    settings: str = ""  # the model that was fitted, as a Python call
    reading: Mapping[str, Any] = field(default_factory=dict)  # the options that read the training file
    history: Sequence[Mapping[str, Any]] = ()
    sweep: Sequence[Mapping[str, Any]] = ()
    interrupted: bool = False


def _unless_a_field(method: Method) -> Method:
    """Hide a method from a subclass that has a field of its name: a dataclass would take it for a default."""

    class Hidden:
        __doc__ = method.__doc__

        def __get__(self, instance: Any, owner: type) -> Any:
            if instance is None and method.__name__ in inspect.get_annotations(owner):
                raise AttributeError(method.__name__)
            return method.__get__(instance, owner)

    return cast(Method, Hidden())


class SequenceDistribution(ABC):
    """A probability distribution over sequences, defined by its next outcome after any prefix.

    A subclass sets `vocabulary` and writes `start`, `next_log_probs` and `advance`; scoring and
    generation follow from those. It may add a faster `score_tokens`, and `to_arrays` with
    `from_arrays` to be saved.
    """

    vocabulary: Vocabulary
    details = Details()
    #: The covariates that it needs in each input, if any.
    covariate_names: tuple[str, ...] = ()

    @abstractmethod
    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        """The state of `n` empty prefixes. `given` holds `n` inputs, or is None."""

    @abstractmethod
    def next_log_probs(self, state: State) -> Floats:
        """(rows, outcomes) float64 log-probabilities; each row's probabilities sum to one."""

    @abstractmethod
    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        """A new state whose row `i` is old row `rows[i]` followed by `outcomes[i]`.

        `rows` may repeat, drop or reorder rows. `state` is left unchanged.
        """

    # What a family may add.

    def score_tokens(self, data: Encoded) -> Floats:
        """The log-probability of each of `data.tokens`. An override must agree with the three methods."""
        return walk_scores(self, data)

    @property
    def parameters(self) -> int | None:
        """How many numbers were fitted, if that is known."""
        return None

    @property
    def conditional(self) -> bool:
        """Whether inputs are needed. A distribution that needs none ignores any that it is given."""
        return False

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        """Each output's length where the input fixes it: one for a label, a step each for tags."""
        return None

    @_unless_a_field
    def tables(self) -> dict[str, pd.DataFrame]:
        """What was learned, as labelled tables by name, for a study's report to draw. Most have none.

        A table with the columns term, context, outcome, odds_ratio, low and high is drawn as intervals,
        one whose rows each sum to one as a heat map, and any other is printed. Put the main rows first.
        """
        return {}

    def to_arrays(self) -> dict[str, Any]:
        """What to save: arrays, JSON values, vocabularies and distributions, in lists and dicts at will."""
        raise SeqprobError(f"To be saved, {type(self).__name__} needs to_arrays and from_arrays.")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        """Rebuild the distribution from what `to_arrays` returned."""
        raise SeqprobError(f"To be loaded, {cls.__name__} needs from_arrays.")

    # Scoring.

    def log_prob(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> Any:
        """The natural log of each sequence's probability, unweighted; one `str` gives a float.

        With `finished=False` the end is left out, which gives the probability of beginning that way.
        """
        _, data = self._encode(sequences, given)
        if data.given is not None and (lengths := self.fixed_lengths(data.given)) is not None:
            check_lengths(
                data.lengths, lengths if finished else np.minimum(data.lengths, lengths), "sequence"
            )
        scores = self.score_tokens(data) if len(data.tokens) else np.empty(0)
        if not finished:
            scores = np.where(data.tokens == self.vocabulary.end_id, 0, scores)
        totals = data.totals(scores)
        return float(totals[0]) if isinstance(sequences, str) else totals

    def token_log_probs(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> pd.DataFrame:
        """A row for each token, `END` included: `sequence`, `position`, `symbol` and `log_prob`."""
        import pandas as pd

        corpus, data = self._encode(sequences, given)
        is_symbol = data.tokens != self.vocabulary.end_id
        symbols = np.full(len(data.tokens), END, dtype=object)
        symbols[is_symbol] = np.array(corpus.symbols, dtype=object)[corpus.codes]
        columns = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "position": data.positions,
            "symbol": pd.Series(symbols, dtype=object),
            "log_prob": self.score_tokens(data) if len(data.tokens) else np.empty(0),
        }
        table = pd.DataFrame(columns)
        return table if finished else table[is_symbol].reset_index(drop=True)

    def predict_next(
        self, prefix: AnySequence | None = None, *, given: Iterable[Any] | None = None
    ) -> pd.Series:
        """The probability of each outcome after one prefix, indexed by outcome. `given` is a list of one."""
        import pandas as pd

        _, data = self._encode([[] if prefix is None else prefix], given)
        state = self.start(1, data.given)
        for token in data.tokens[: len(data.tokens) - self.vocabulary.end]:
            state = self.advance(state, np.array([0]), np.array([token], dtype=np.int64))
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return pd.Series(np.exp(self.next_log_probs(state)[0]), index=outcomes, name="probability")

    def _encode(self, sequences: Sequences, given: Iterable[Any] | None = None) -> tuple[Corpus, Encoded]:
        corpus = as_corpus([sequences] if isinstance(sequences, str) else sequences, self.vocabulary.unit)
        if given is not None:
            corpus = corpus.replaced(given=as_inputs(given, len(corpus)))
        if self.conditional:
            required(corpus.given, self.covariate_names)
        return corpus, encode(corpus, self.vocabulary)

    # Generation. A sequence includes its prefix, and so does every length. With `given`, a list of
    # inputs, each method returns a list with an entry for each input.

    def sample(
        self,
        n: int = 1,
        *,
        seed: int | None = None,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 10_000,
        allow_unknown: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        suffix: AnySequence | None = None,
        pattern: Pattern | None = None,
        exclude: Sequences | None = None,
        unique: bool = False,
        max_tries: int | None = None,
    ) -> list[Any]:
        """`n` random sequences, in the form of the training data.

        Each step drops `UNKNOWN`, applies `temperature`, `top_k` and `top_p`, and renormalises. Draws are
        then restricted to those of the right length that end in `suffix`, match `pattern` as a whole, and
        are not in `exclude` or, with `unique`, drawn already. `max_tries` failures in a row are an error.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        conditions = Conditions(prompt, suffix, pattern, exclude, unique)
        return sampling.sample(prompt, StepRules(temperature, top_k, top_p), conditions, n, seed, max_tries)

    def greedy(
        self,
        *,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
    ) -> Any:
        """The sequence made by taking the likeliest outcome at each step."""
        return search.greedy(make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown))

    def beam_search(
        self,
        width: int = 5,
        *,
        top: int = 1,
        length_penalty: float = 0.0,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
    ) -> list[Any]:
        """Up to `top` pairs of sequence and log-probability, best first, from a beam of `width` prefixes.

        The ranking divides log-probability by the number of tokens to the power `length_penalty`.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.beam_search(prompt, width, top, length_penalty)

    def most_likely(
        self,
        top: int = 1,
        *,
        max_nodes: int = 100_000,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
    ) -> list[Any]:
        """Exactly the `top` likeliest sequences, each with its log-probability, best first.

        If the proof takes more than `max_nodes` prefixes, the best so far come back with a warning.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.most_likely(prompt, top, max_nodes)

    # The record of the fit.

    @property
    def history(self) -> pd.DataFrame:
        """A row for each iteration or evaluation of the fit; empty if it had none."""
        import pandas as pd

        return pd.DataFrame(list(self.details.history))

    @property
    def sweep(self) -> pd.DataFrame:
        """A row for each fit that a `Search` tried; empty if this distribution came from none."""
        import pandas as pd

        return pd.DataFrame(list(self.details.sweep))

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the fit, which then returned its best model so far."""
        return self.details.interrupted

    def annotated(self, **details: Any) -> Self:
        """A copy with these `details` changed."""
        changed = copy.copy(self)
        vars(changed)["details"] = replace(self.details, **details)
        return changed

    def save(self, path: PathLike) -> None:
        """Write one file that `load` reads. If that fails, an older file there stays whole."""
        values.save(self, path)


@contents.register
def _contents(fitted: SequenceDistribution) -> list[Any]:
    """What it saves if it can be saved, which leaves out caches and the record of the fit."""
    can_save = type(fitted).to_arrays is not SequenceDistribution.to_arrays
    return [type(fitted), fitted.vocabulary, fitted.to_arrays() if can_save else vars(fitted)]


def load(path: PathLike, *, classes: Iterable[type[SequenceDistribution]] = ()) -> SequenceDistribution:
    """Open a saved distribution. No code is run or imported; list classes of your own in `classes`."""
    fitted = values.restore(path, known_classes(classes))
    if not isinstance(fitted, SequenceDistribution):
        raise SeqprobError(f"{path} holds no distribution; load a file that `save` wrote.")
    return fitted


def known_classes(own: Iterable[type] = ()) -> dict[str, type]:
    return {kind.__name__: kind for kind in [*shipped_subclasses(SequenceDistribution), *own]}


def shipped_subclasses(base: type[Any]) -> Iterator[type[Any]]:
    """The descendants of `base` that seqprob itself defines, so that no table has to list them."""
    return (kind for kind in descendants(base) if kind.__module__.startswith("seqprob."))


def descendants(base: type[Any]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__():
        yield kind
        yield from descendants(kind)

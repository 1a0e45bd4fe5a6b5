"""One fit for each value of a categorical input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import required
from seqprob.data.symbols import Symbol, sort_key
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.draws import Draws
from seqprob.inference.stepping import State
from seqprob.model import Contender, Model
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.counts.markov_distribution import MarkovDistribution
from seqprob.models.covariates import are_categories, categories
from seqprob.utils.arrays import Floats, Ints, ranges, read_only, rows_by_key
from seqprob.utils.errors import SeqprobError, warn

if TYPE_CHECKING:
    import pandas as pd


class StratifiedState(NamedTuple):
    parts: Ints  # which distribution each row follows
    places: Ints  # and which row of that distribution's state it is
    states: Mapping[int, State]


@dataclass(frozen=True, eq=False)
class StratifiedDistribution(SequenceDistribution):
    """p(sequence | category) is `strata[category]`.

    A category that training never saw gets the mixture of all strata, weighted by their `shares` of the
    training data.

    Attributes:
        strata: The fitted distribution of each category.
        shares: Each category's share of the training sequences by weight, in the order of `strata`.
    """

    vocabulary: Vocabulary
    strata: Mapping[Symbol, SequenceDistribution]
    shares: Floats

    def __post_init__(self) -> None:
        _ = self._parts  # the mixture checks the vocabularies and the shares

    @cached_property
    def _parts(self) -> tuple[SequenceDistribution, ...]:
        strata = tuple(self.strata.values())
        return *strata, MixtureDistribution(self.vocabulary, strata, self.shares)

    def _parts_of(self, given: Sequence[Any] | None) -> Ints:
        numbers = {category: number for number, category in enumerate(self.strata)}
        values = categories(required(given))
        if unseen := [value for value in dict.fromkeys(values) if value not in numbers]:
            warn(f"Inputs that training never saw get the mixture of all categories: {unseen!r:.200}.")
        return np.array([numbers.get(value, len(numbers)) for value in values], dtype=np.int64)

    def start(self, n: int, given: Sequence[Any] | None = None) -> StratifiedState:
        parts = self._parts_of(given)
        places, states = np.empty_like(parts), {}
        for part, rows in rows_by_key(parts):
            places[rows], states[part] = np.arange(len(rows)), self._parts[part].start(len(rows))
        return StratifiedState(parts, places, states)

    def next_log_probs(self, state: StratifiedState) -> Floats:
        log_probs = np.empty((len(state.parts), len(self.vocabulary)))
        for part, rows in rows_by_key(state.parts):
            log_probs[rows] = self._parts[part].next_log_probs(state.states[part])
        return log_probs

    def advance(self, state: StratifiedState, rows: Ints, outcomes: Ints) -> StratifiedState:
        parts, old = state.parts[rows], state.places[rows]
        places, states = np.empty_like(parts), {}
        for part, new in rows_by_key(parts):
            places[new] = np.arange(len(new))
            states[part] = self._parts[part].advance(state.states[part], old[new], outcomes[new])
        return StratifiedState(parts, places, states)

    def score_tokens(self, data: Encoded) -> Floats:
        scores = np.empty(len(data.tokens))
        for part, rows in rows_by_key(self._parts_of(data.given)):
            if len(places := ranges(data.offsets[rows], data.lengths[rows])):
                scores[places] = self._parts[part].score_tokens(stratum(data, rows))
        return scores

    def score_gaps(self, data: Encoded) -> Floats | None:
        scores = np.empty(len(data.tokens))
        for part, rows in rows_by_key(self._parts_of(data.given)):
            if (exact := self._parts[part].score_gaps(stratum(data, rows))) is None:
                return None
            scores[ranges(data.offsets[rows], data.lengths[rows])] = exact
        return scores

    def state_keys(self, state: StratifiedState) -> Ints | None:
        keys = np.empty(len(state.parts), dtype=np.int64)
        for part, rows in rows_by_key(state.parts):
            if (own := self._parts[part].state_keys(state.states[part])) is None:
                return None
            keys[rows] = own
        return keys

    def parameter_draws(self) -> Draws | None:
        own = [draws for fitted in self.strata.values() if (draws := fitted.parameter_draws())]
        if len(own) < len(self.strata):
            return None
        drawn = zip(*(draws.members for draws in own), strict=False)
        members = [replace(self, strata=dict(zip(self.strata, each, strict=True))) for each in drawn]
        return Draws(members, min(draws.freedom for draws in own))

    @property
    def conditional(self) -> bool:
        return True

    @property
    def parameters(self) -> int | None:
        counts = [fitted.parameters for fitted in self.strata.values()]
        return None if None in counts else sum(filter(None, counts))

    def tables(self) -> dict[str, pd.DataFrame]:
        """`transition`, with a block of rows for each input, if the strata are Markov chains."""
        import pandas as pd

        chains = {
            key: fitted for key, fitted in self.strata.items() if isinstance(fitted, MarkovDistribution)
        }
        blocks = {key: table for key, chain in chains.items() for table in chain.tables().values()}
        return {"transition": pd.concat(blocks, names=["input"])} if len(blocks) == len(self.strata) else {}

    def to_arrays(self) -> dict[str, Any]:
        return {"strata": list(self.strata.items()), "shares": self.shares}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, dict(arrays["strata"]), arrays["shares"])


@dataclass(frozen=True)
class Stratified(Wrapper):
    """One fit of a model for each value of a categorical input, all over one vocabulary.

    An input is a whole string or an int. The fitted model's `strata` has the fit for each of them. A
    category that training never saw gets the mixture of all strata, with a warning.

    Args:
        model: The model to fit to each category's sequences. It must need no input itself.

    Examples:
        >>> import seqprob as sp
        >>> data = sp.Corpus(["aa", "a", "bb"], given=["north", "north", "south"])
        >>> fitted = sp.Stratified(sp.Markov()).fit(data)
        >>> fitted.greedy(given=["north"])
        ['a']
        >>> list(fitted.strata)
        ['north', 'south']
    """

    model: Model

    def __post_init__(self) -> None:
        check_unconditional("Stratified", self.model)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> StratifiedDistribution:
        parts = by_category(train)
        if not are_categories(len(parts), len(train)):
            raise SeqprobError(
                f"Stratified fits a model for each distinct input, and {len(train):,} sequences have "
                f"{len(parts):,}. For inputs that are sequences rather than categories, use EncoderDecoder."
            )
        held_out = {} if valid is None else by_category(valid)
        strata = {}
        for category, part in parts.items():
            strata[category] = self.model.fit_encoded(part, held_out.get(category), seed)
            if strata[category].interrupted and len(strata) < len(parts):
                raise KeyboardInterrupt  # there is no best model so far while some category has none
        sizes = np.array([part.weights.sum() for part in parts.values()])
        fitted = StratifiedDistribution(train.vocabulary, strata, read_only(sizes / sizes.sum()))
        return fitted.annotated(interrupted=any(each.interrupted for each in strata.values()))

    @property
    def conditional(self) -> bool:
        return True

    @property
    def members(self) -> Sequence[Contender]:
        return [self.model]

    def with_members(self, members: Sequence[Any]) -> Model:
        return Stratified(*members)

    def without_input(self) -> Model | None:
        return self.model.without_input()


def check_unconditional(name: str, model: object) -> None:
    if not isinstance(model, Model) or model.conditional:
        raise SeqprobError(f"{name} takes a model that needs no input, such as NGram(), not {model!s:.60}.")


def stratum(data: Encoded, rows: Ints) -> Encoded:
    return data.without_input().take(rows)


def by_category(data: Encoded) -> dict[Symbol, Encoded]:
    """The rows of each category that has a token to learn from, in sorted order."""
    values = categories(required(data.given))
    known = Vocabulary(sorted(set(values), key=sort_key), unit=None)
    parts = {known.symbols[number]: stratum(data, rows) for number, rows in rows_by_key(known.lookup(values))}
    return {category: part for category, part in parts.items() if len(part.tokens)}

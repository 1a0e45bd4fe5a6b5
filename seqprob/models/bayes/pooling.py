"""Partial pooling: a chain for each individual, drawn around a common one.

Each individual's own probabilities are integrated out, so a draw holds only the common chain and one number.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.rows import Rows
from seqprob.models import shrinkage
from seqprob.models.bayes.draws import check_rows, reweighted
from seqprob.models.bayes.groups import GroupPosterior, numbered
from seqprob.models.bayes.model import BayesianModel
from seqprob.models.bayes.posterior import Label, Variable, outcome_labels
from seqprob.models.combining.class_search import Units, normalised
from seqprob.utils.arrays import Floats, Ints, rows_by_key
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import require_memory

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.bayes.problem import Problem


class Beliefs(NamedTuple):
    draws: Floats  # (rows, draws): the log-probability of each draw, given the prefix
    groups: Ints
    history: Ints  # the last symbols, as in `_histories`
    contexts: Ints  # (rows, steps): that of each token so far
    outcomes: Ints  # (rows, steps)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PooledPosterior(GroupPosterior):
    """What `BayesianMarkov(pooling="partial")` fits: a chain for each individual, around a common one.

    An individual is a group, or else a sequence. After context h, its probability of outcome o is
    `(n(h, o) + s p(o | h)) / (n(h) + s)`, where p is the common chain. The counts n are those of its training
    sequences, if it is known, and of the present sequence so far. The variables of `summary` are
    `"heterogeneity"`, `"probability"` and a learned `"concentration"`.

    Attributes:
        groups: The individuals' names, as strings. Sequences go by their ids, or else by their numbers.
        probability: Shape (draws, contexts + 1, outcomes): the common chain. The last row serves every
            context that training never saw.
        heterogeneity: Shape (draws,): 1 / (1 + s), which is the share of a step's variance that lies between
            individuals. It is 0 if all follow one chain, and 1 if each always does the same.
    """

    order: int
    histories: Ints  # (contexts,), sorted
    cells: Ints  # sorted: individual × (contexts + 1) + context, for each that occurred
    counts: Floats  # (cells, outcomes)
    probability: Floats
    heterogeneity: Floats

    variable_names = ("heterogeneity", "probability")
    draw_axes: ClassVar[Mapping[str, int]] = dict.fromkeys(variable_names, 0)

    def __post_init__(self) -> None:
        size = len(self.vocabulary)
        check_rows("the common chain", self.probability, [(self.draws, len(self.histories) + 1, size)])
        is_share = np.all((self.heterogeneity > 0) & (self.heterogeneity < 1))
        if not (is_share and self.counts.shape == (len(self.cells), size) and np.all(self.counts >= 0)):
            raise SeqprobError("The individuals' counts do not give probabilities. Fit the model again.")
        super().__post_init__()

    @property
    def draws(self) -> int:
        """The number of posterior draws."""
        return len(self.heterogeneity)

    @property
    def parameters(self) -> int:
        """The free parameters of one draw. The individuals' own probabilities are integrated out."""
        return len(self.histories) * (len(self.vocabulary) - 1) + 1

    def transition_matrix(self, group: Any = None) -> pd.DataFrame:
        """The posterior mean probability of each outcome (columns) after each context (rows).

        Args:
            group: One of `groups`, for that individual's chain, shrunk towards the common one. None gives the
                common chain, or that of the individual which `for_group` named.
        """
        import pandas as pd

        (number,) = (self if group is None else self.for_group(group))._groups_of(Rows.empty(1))
        own = self._known(np.full(len(self.histories), number), np.arange(len(self.histories)))
        means = sum(shrinkage.shrunk(own, pool[:-1], s) for pool, s in self._each_draw()) / self.draws
        contexts = [
            each[0] if len(each) == 1 else tuple(each) for each in self._contexts_as(self.vocabulary.outcomes)
        ]
        index = pd.Index(contexts, dtype=object, name="context", tupleize_cols=False)
        return pd.DataFrame(means, index, pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome"))

    def tables(self) -> dict[str, pd.DataFrame]:
        """`transition`, which is `transition_matrix()`, and the summary of `heterogeneity`."""
        summary = self.summary("heterogeneity").dropna(axis="columns")
        return {"transition": self.transition_matrix(), "heterogeneity": summary}

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        groups, none = self._groups_of(Rows.empty(n).with_given(given)), np.empty((n, 0), dtype=np.int32)
        return Beliefs(
            np.full((n, self.draws), -np.log(self.draws)), groups, np.zeros(n, np.int64), none, none
        )

    def next_log_probs(self, state: Beliefs) -> Floats:
        contexts, own = self._own(state)
        parts = np.exp(state.draws) / (own.sum(axis=1, keepdims=True) + self._strengths)
        probabilities = own * parts.sum(axis=1, keepdims=True)
        for context, rows in rows_by_key(contexts):
            probabilities[rows] += (parts[rows] * self._strengths) @ self.probability[:, context]
        return np.log(probabilities)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        contexts, own = self._own(state)
        contexts, own = contexts[rows], own[rows]
        pooled = self._strengths * self.probability[:, contexts, outcomes].T
        hits, totals = own[np.arange(len(rows)), outcomes, None], own.sum(axis=1, keepdims=True)
        base = len(self.vocabulary) + 1
        return Beliefs(
            reweighted(state.draws[rows], (hits + pooled) / (totals + self._strengths)),
            state.groups[rows],
            (state.history[rows] * base + outcomes + 1) % base**self.order,
            np.column_stack([state.contexts[rows], contexts.astype(np.int32)]),
            np.column_stack([state.outcomes[rows], outcomes.astype(np.int32)]),
        )

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        return self._scores(data, np.zeros(len(data)))

    def log_likelihoods(self, train: Encoded) -> Iterator[Floats] | None:
        """A sequence's own counts are taken out of its group's, so that it does not predict itself."""
        if not self.grouped:
            return super().log_likelihoods(train)
        if train.has_gaps:
            warn("With gaps, a sequence cannot be set apart from its group, so there is no log-likelihood.")
            return None
        is_free = (train.positions == 0) | (self.vocabulary.forced[np.roll(train.tokens, 1)] < 0)
        return (is_free * each for each in self._scores(train, Units.of(train, True).repeats))

    def _scores(self, data: Encoded, left_out: Floats) -> Iterator[Floats]:
        """`left_out` is how many times each sequence is taken out of the training counts."""
        size, rows = len(self.vocabulary), np.repeat(np.arange(len(data)), data.lengths)
        contexts = _places(self.histories, _histories(data, self.order))
        cells = _places(self.cells, self._groups_of(data)[rows] * self._width + contexts)
        counts = np.vstack([self.counts, np.zeros(size)])

        def seen(known: Floats, keys: Ints) -> Floats:
            earlier, repeats = _ranks(keys)
            return np.maximum(known - left_out[rows] * repeats, 0) + earlier

        totals = seen(counts.sum(axis=1)[cells], rows * self._width + contexts)
        hits = seen(counts[cells, data.tokens], (rows * self._width + contexts) * size + data.tokens)
        for pool, s in self._each_draw():
            yield np.log((hits + s * pool[contexts, data.tokens]) / (totals + s))

    def invariants(self) -> dict[str, Floats]:
        return super().invariants() | {"heterogeneity": self.heterogeneity}

    def variable(self, name: str) -> Variable:
        if name == "heterogeneity":
            return Variable(self.heterogeneity, {})
        outcomes = outcome_labels(self.vocabulary)
        contexts = list(map(Label.joined, self._contexts_as(outcomes)))
        return Variable(self.probability[:, :-1], {"context": contexts, "outcome": outcomes})

    @property
    def _strengths(self) -> Floats:
        return 1 / self.heterogeneity - 1

    @property
    def _width(self) -> int:
        return len(self.histories) + 1

    def _each_draw(self) -> Iterator[tuple[Floats, float]]:
        return zip(self.probability, self._strengths.tolist(), strict=True)

    def _known(self, groups: Ints, contexts: Ints) -> Floats:
        """(rows, outcomes): the training counts of these individuals after these contexts."""
        cells = _places(self.cells, groups * self._width + contexts)
        return self.counts.take(cells, axis=0, mode="clip") * (cells < len(self.cells))[:, None]

    def _own(self, state: Beliefs) -> tuple[Ints, Floats]:
        contexts = _places(self.histories, state.history)
        own, (rows, steps) = (
            self._known(state.groups, contexts),
            np.nonzero(state.contexts == contexts[:, None]),
        )
        np.add.at(own, (rows, state.outcomes[rows, steps]), 1)
        return contexts, own

    def _contexts_as(self, names: Sequence[Any]) -> list[list[Any]]:
        base = len(self.vocabulary) + 1
        digits = self.histories[:, None] // base ** np.arange(self.order)[::-1] % base
        return [
            ["START"] * (0 in row) + [names[digit - 1] for digit in row if digit] for row in digits.tolist()
        ]


def pooled_problem(
    model: BayesianModel, order: int, concentration: float | None, train: Encoded, rng: np.random.Generator
) -> Problem:
    from seqprob.models.bayes import priors
    from seqprob.models.bayes.problem import Problem

    size, names = len(train.vocabulary), list(map(str, _names(train)))
    units = Units.of(train.replaced(groups=train.groups and names), True)
    if (order + 1) * np.log2(size + 1) > 62:
        raise SeqprobError(f"Partial pooling cannot tell apart the contexts of order {order}. Lower order.")
    groups, data, owners = numbered(train, names, rng)
    copies = units.weights  # how many individuals each one stands for
    histories, contexts = np.unique(_histories(data, order), return_inverse=True)
    width, owners = len(histories) + 1, np.repeat(owners, data.lengths)
    model.require_room(width * size, "Lower order or draws, or use fewer symbols.")
    cells, places = np.unique(owners * width + contexts, return_inverse=True)
    require_memory(40 * len(cells) * size, "Counting each individual's transitions", "Lower order.")
    flat = np.bincount(places * size + data.tokens, data.token_weights / copies[owners], len(cells) * size)
    counts = flat.astype(np.float64).reshape(-1, size)
    # Many individuals have the same few counts after a context.
    distinct, which = np.unique(np.column_stack([cells % width, counts]), axis=0, return_inverse=True)
    rows, own = distinct[:, 0].astype(int), distinct[:, 1:]
    weights = np.bincount(which, copies[cells // width]).astype(np.float64)

    def by_context(values: Floats) -> Floats:
        totals = np.zeros((width, size))
        np.add.at(totals, rows, values)
        return totals

    def likelihood(pool: Floats, strength: Floats) -> tuple[float, Floats, float]:
        by_cell, by_strength = shrinkage.evidence_slopes(own, pool[rows], float(strength), weights)
        return (
            shrinkage.log_evidence(own, pool[rows], float(strength), weights),
            by_context(by_cell),
            by_strength,
        )

    def guess(_iterations: int) -> dict[str, Any]:
        pool = normalised(by_context(normalised(own) * weights[:, None]) + 1 / size)
        best = shrinkage.best_concentration(
            lambda each: shrinkage.log_evidence(own, pool[rows], each, weights)
        )
        return {"_common": pool, "_log_strength": np.log(best)}

    def assemble(tables: list[Floats], latents: dict[str, Floats]) -> PooledPosterior:
        return PooledPosterior(
            vocabulary=train.vocabulary,
            latents=latents,
            groups=groups,
            grouped=train.groups is not None,
            order=order,
            histories=histories,
            cells=cells,
            counts=counts,
            probability=tables[0],
            heterogeneity=1 / (1 + tables[1]),
        )

    return Problem(partial(priors.pooled, (width, size), concentration), likelihood, assemble, guess)


def _names(train: Encoded) -> Sequence[Any]:
    """The individual of each sequence."""
    ids = train.by_sequence.get("ids", ())
    return train.groups or (ids if len(set(map(str, ids))) == len(train) else range(len(train)))


def _histories(data: Encoded, order: int) -> Ints:
    """The symbols before each token, as the digits of one number. The digit 0 is from before the start."""
    base, positions, histories = (
        len(data.vocabulary) + 1,
        data.positions,
        np.zeros(len(data.tokens), np.int64),
    )
    for lag in range(order, 0, -1):
        histories = histories * base + (positions >= lag) * (np.roll(data.tokens, lag) + 1)
    return histories


def _places(known: Ints, keys: Ints) -> Ints:
    """Each key's place among the sorted ones, or one past them."""
    places = np.searchsorted(known, keys)
    return np.where(known.take(places, mode="clip") == keys, places, len(known))


def _ranks(keys: Ints) -> tuple[Ints, Ints]:
    """How often each key occurred before, and how often in all."""
    order, (_, which, sizes) = np.argsort(keys, kind="stable"), np.unique(keys, False, True, True)
    return np.argsort(order) - (np.cumsum(sizes) - sizes)[which], sizes[which]

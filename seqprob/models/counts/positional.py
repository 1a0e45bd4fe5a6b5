"""A Markov chain with a table for each step, shrunk towards the chain that pools all steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference.draws import Draws, LazyErrors
from seqprob.models.counts.backoff import labelled_matrix, stored_tables
from seqprob.models.counts.grouping import group_keys
from seqprob.models.counts.lattice import Lattice, gap_scores
from seqprob.models.counts.markov_distribution import MarkovDistribution, longest_matches
from seqprob.models.counts.smoothing import presence
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.transitions import (
    CountedChain,
    effective_totals,
    stored_totals,
    with_stored_errors,
)
from seqprob.models.counts.tree import NGramTree, find_sorted, pair_keys, require_sound, stored_array
from seqprob.utils.arrays import Floats, Ints, read_only, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int, check_number

if TYPE_CHECKING:
    import pandas as pd

SHRINKAGES = np.logspace(6, -1, 29)  # largest first, so that a tie goes to the pooled chain


@dataclass(frozen=True, eq=False)
class PositionalDistribution(CountedChain):
    """What `Markov(by_position=True).fit` returns: a chain with a table for each position.

    With c the training counts and s the `shrinkage`, the probability of outcome o after history h at position
    t is `(c(t, h, o) + s p(o | h)) / (c(t, h) + s)`, where p is the `pooled` chain. Beyond the longest
    training sequence it is that of the pooled chain.

    Attributes:
        pooled: The chain that ignores positions.
        table: The counts c as a sparse table. `transition_table` gives them with labels.
        shrinkage: How many observations the pooled chain is worth, chosen by leave-one-out likelihood.
    """

    vocabulary: Vocabulary
    pooled: MarkovDistribution
    cells: Ints  # (cells,): the sorted `pair_keys` of step and context; each has a row of `table`
    table: CountTable
    shrinkage: float
    effective_totals: Floats | None  # (cells,)
    errors: LazyErrors = field(default_factory=LazyErrors)

    def __post_init__(self) -> None:
        read_only(self.cells)

    def start(self, n: int, given: Sequence[Any] | None = None) -> tuple[int, Ints]:
        return 0, self.pooled.start(n)

    def next_log_probs(self, state: tuple[int, Ints]) -> Floats:
        contexts, rows = np.unique(state[1], return_inverse=True)
        cells = self._find_cells(np.full(len(contexts), state[0]), contexts)
        counts, totals = self.table.dense(cells), self.table.total(cells)[:, None]
        return self._shrink(counts, totals, self.pooled.next_log_probs(contexts))[rows]

    def advance(self, state: tuple[int, Ints], rows: Ints, outcomes: Ints) -> tuple[int, Ints]:
        return state[0] + 1, self.pooled.advance(state[1], rows, outcomes)

    def score_tokens(self, data: Encoded) -> Floats:
        return self._score(data, data.positions)

    def score_gaps(self, data: Encoded) -> Floats | None:
        return gap_scores(data, self.pooled.tree.depth - 1, self.ngram_scores, by_position=True)

    def ngram_scores(self, lattice: Lattice) -> Floats:
        return self._score(lattice.ngrams, np.repeat(lattice.steps, lattice.ngrams.lengths))[lattice.lasts]

    def state_keys(self, state: tuple[int, Ints]) -> Ints:
        return state[1] + np.int64(min(state[0], self._beyond) * self.pooled.tree.context_count)

    @property
    def _beyond(self) -> int:
        """The first step that training never reached. From there on, all steps are alike."""
        return int(self.cells[-1]) // self.pooled.tree.context_count + 1

    def parameter_draws(self) -> Draws | None:
        pooled, tables = self.pooled.parameter_draws(), self._drawn_tables()
        if not (pooled and tables):
            return None
        # The same draw has the same weights on the units in both.
        pairs = zip(pooled.members, tables, strict=False)
        return pooled._replace(members=[replace(self, pooled=chain, table=table) for chain, table in pairs])

    def _score(self, data: Encoded, steps: Ints) -> Floats:
        cells = self._find_cells(steps, longest_matches(self.pooled.tree, data).contexts)
        counts, totals = self.table.count(cells, data.tokens), self.table.total(cells)
        return self._shrink(counts, totals, self.pooled.score_tokens(data))

    @property
    def parameters(self) -> int:
        return self.pooled.parameters + len(self.table.keys)

    @property
    def free_parameters(self) -> float:
        """The effective number, which adds the positions and the shrinkage to that of the pooled chain.

        It is Σ count · ∂ log p / ∂ count over the entries: how much each token raises its own likelihood.
        With a large shrinkage that is the pooled chain's number, and with a small one that of a free table
        for each position.
        """
        table, pooled, s = self.table, self.pooled.table, self.shrinkage
        cells, outcomes = np.divmod(table.keys, table.outcome_count)
        contexts = self._contexts(cells)
        totals = pooled.total(contexts)
        shares = pooled.count(contexts, outcomes) / totals
        slopes = (1 + s * (1 - shares) / totals) / (table.counts + s * shares) - 1 / (table.total(cells) + s)
        slopes -= (1 - shares) / (shares * totals)  # the pooled chain's own
        return self.pooled.free_parameters + float(table.counts @ slopes) + 1

    def transition_matrix(self, position: int) -> pd.DataFrame:
        """The probability of each outcome (columns) after each history (rows), at one position.

        The rows are those of `pooled.transition_matrix()`. A history that never occurred at this position
        has the pooled chain's probabilities.

        Args:
            position: The outcome's place in its sequence, from 0. It must be at least the chain's order.
        """
        order = self.pooled.tree.depth - 1
        check_int("position", position, 0)
        if position < order:
            raise SeqprobError(
                f"The first position with a whole history before it is {order}, not {position}. "
                "For earlier ones, see transition_table() or predict_next()."
            )
        contexts, labels = self.pooled._histories()
        return labelled_matrix(
            self.next_log_probs((min(position, self._beyond), contexts)), labels, self.vocabulary
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        """`pooled transition`: the `transition` table of the pooled chain."""
        return {f"pooled {name}": table for name, table in self.pooled.tables().items()}

    def to_arrays(self) -> dict[str, Any]:
        own = {"cells": self.cells, "shrinkage": self.shrinkage, "cell_totals": self.effective_totals}
        pooled = self.pooled.to_arrays()
        return pooled | self.table.to_arrays() | own | {"draws": [pooled["draws"], self._errors]}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        cells, shrinkage = stored_array(arrays, "cells", np.int64), arrays["shrinkage"]
        require_sound(len(cells) and np.all(np.diff(cells) > 0), "steps")
        check_number("shrinkage", shrinkage, above=0)
        table = CountTable.from_arrays(arrays, len(vocabulary))
        require_sound(table.keys[-1] // len(vocabulary) < len(cells), "steps")
        if "ngram_counts" not in arrays:
            arrays = _with_pooled_counts(arrays, vocabulary, cells, table)
        require_sound(len(arrays.get("draws", (None, None))) == 2, "errors")
        pooled_errors, errors = arrays.get("draws", (None, None))
        pooled = MarkovDistribution.from_arrays({**arrays, "draws": pooled_errors}, vocabulary)
        totals = stored_totals(arrays, "cell_totals", len(cells))
        return with_stored_errors(cls(vocabulary, pooled, cells, table, shrinkage, totals), errors)

    @property
    def _pooled_counts(self) -> CountTable:
        return self.pooled.table

    def _row_labels(self, rows: Ints) -> dict[str, Any]:
        positions = self.cells[rows] // self.pooled.tree.context_count
        return {"position": positions} | super()._row_labels(rows)

    @property
    def _tree(self) -> NGramTree:
        return self.pooled.tree

    def _token_rows(self, data: Encoded) -> Ints:
        return self._find_cells(data.positions, self.pooled._token_rows(data))

    def _entry_log_probs(self, rows: Ints, outcomes: Ints) -> Floats:
        pooled = self.pooled._entry_log_probs(self._contexts(rows), outcomes)
        return self._shrink(self.table.count(rows, outcomes), self.table.total(rows), pooled)

    def _contexts(self, cells: Ints) -> Ints:
        return self.cells[cells] % self.pooled.tree.context_count

    def _find_cells(self, steps: Ints, contexts: Ints) -> Ints:
        return find_sorted(self.cells, pair_keys(steps, contexts, self.pooled.tree.context_count))

    def _shrink(self, counts: Floats, totals: Floats, pooled_log_probs: Floats) -> Floats:
        return safe_log((counts + self.shrinkage * np.exp(pooled_log_probs)) / (totals + self.shrinkage))


class Occurrences(NamedTuple):
    """Tokens to count. `contexts` and `ngrams` are nodes of the pooled chain's tree."""

    steps: Ints
    contexts: Ints
    ngrams: Ints
    outcomes: Ints
    weights: Floats

    @classmethod
    def of(cls, tree: NGramTree, data: Encoded) -> Occurrences:
        contexts, ngrams = longest_matches(tree, data)
        return cls(data.positions, contexts, ngrams, data.tokens, data.token_weights)

    def take(self, places: Ints) -> Occurrences:
        steps, contexts, ngrams, outcomes, weights = self
        return Occurrences(steps[places], contexts[places], ngrams[places], outcomes[places], weights[places])


class StepCounts:
    """Occurrences counted by outcome in each cell, which is a pair of a step and a context."""

    def __init__(self, occurrences: Occurrences, pooled: MarkovDistribution) -> None:
        self.occurrences, self.pooled, size = occurrences, pooled, len(pooled.vocabulary)
        cell_keys = pair_keys(occurrences.steps, occurrences.contexts, pooled.tree.context_count)
        self.cells = group_keys(cell_keys, int(cell_keys.max()) + 1)
        self.entries = group_keys(
            pair_keys(self.cells.ranks, occurrences.outcomes, size), len(self.cells.keys) * size
        )
        counts = np.bincount(self.entries.ranks, occurrences.weights).astype(np.float64)
        self.table = CountTable(size, self.entries.keys, counts)

    def totals(self, weights: Floats) -> Floats:
        """The sum in each cell of a weight for each occurrence."""
        return np.bincount(self.cells.ranks, weights).astype(np.float64)

    def best_shrinkage(self, pseudocount: float) -> float:
        """The shrinkage of highest leave-one-out likelihood. A token is left out of the pooled table too."""
        table, size = self.table, self.table.outcome_count
        examples, left_out = self.occurrences.take(self.entries.examples), presence(table.counts)
        # The pooled chain's probability of each entry, and then the entry's own counts, without that token.
        counts = np.maximum(self.pooled.ngram_counts[examples.ngrams] - left_out, 0) + pseudocount
        totals = np.maximum(self.pooled.table.total(examples.contexts) - left_out, 0) + pseudocount * size
        prior = np.divide(counts, totals, out=np.full(len(counts), 1 / size), where=totals > 0)
        counts, totals = table.counts - left_out, np.maximum(table.total(table.keys // size) - left_out, 0)
        weights = np.where(prior > 0, table.counts, 0)  # the others are impossible under any shrinkage
        prior[prior == 0] = 1
        log_likelihoods = [np.sum(weights * np.log((counts + s * prior) / (totals + s))) for s in SHRINKAGES]
        return float(SHRINKAGES[np.argmax(log_likelihoods)])

    def chain(self, shrinkage: float, sample_sizes: Floats | None, train: Encoded) -> PositionalDistribution:
        pooled = self.pooled
        return PositionalDistribution(
            pooled.vocabulary, pooled, self.cells.keys, self.table, shrinkage, sample_sizes, LazyErrors(train)
        )


def fit_positions(train: Encoded, pooled: MarkovDistribution, pseudocount: float) -> PositionalDistribution:
    steps = StepCounts(Occurrences.of(pooled.tree, train), pooled)
    sizes = effective_totals(train, lambda each: steps.totals(np.repeat(each, train.lengths)))
    return steps.chain(steps.best_shrinkage(pseudocount), sizes, train)


def _with_pooled_counts(
    arrays: Mapping[str, Any], vocabulary: Vocabulary, cells: Ints, table: CountTable
) -> dict[str, Any]:
    """The arrays of an older file, whose only counts are those by step."""
    tree = stored_tables(arrays, vocabulary).tree
    rows, outcomes = np.divmod(table.keys, table.outcome_count)
    nodes = tree.child(cells[rows] % tree.context_count, outcomes)
    require_sound(np.all(nodes > 0), "counts")
    derived: dict[str, Any] = {"ngram_counts": np.bincount(nodes, table.counts, len(tree))}
    if np.any(table.counts % 1):  # fractional weights need sample sizes, which the file lacks
        derived |= {"effective_totals": np.zeros(tree.context_count), "cell_totals": np.zeros(len(cells))}
    return {**arrays, **derived}

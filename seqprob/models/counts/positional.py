"""A Markov chain with a table for each step, shrunk towards the chain that pools all steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from seqprob.base.arrays import Floats, Ints, read_only, safe_log
from seqprob.base.validation import check_number
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.models.counts.backoff import BackoffDistribution
from seqprob.models.counts.grouping import group_keys
from seqprob.models.counts.smoothing import presence
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.tree import NGramTree, find_sorted, pair_keys, require_sound, stored_array

_SHRINKAGES = np.logspace(6, -1, 29)  # largest first, so that a tie goes to the pooled chain


@dataclass(frozen=True, eq=False)
class PositionalDistribution(SequenceDistribution):
    """p(o | step, h) = (count(step, h, o) + s p(o | h)) / (count(step, h) + s), with s the `shrinkage`.

    Beyond the longest training sequence this is the `pooled` chain.
    """

    vocabulary: Vocabulary
    pooled: BackoffDistribution
    cells: Ints  # the sorted `pair_keys` of step and context; each has a row of `table`
    table: CountTable
    shrinkage: float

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
        cells = self._find_cells(data.positions, _longest_matches(self.pooled.tree, data)[0])
        counts, totals = self.table.count(cells, data.tokens), self.table.total(cells)
        return self._shrink(counts, totals, self.pooled.score_tokens(data))

    @property
    def parameters(self) -> int:
        return self.pooled.parameters + len(self.table.keys)

    def to_arrays(self) -> dict[str, Any]:
        own = {"cells": self.cells, "shrinkage": self.shrinkage}
        return self.pooled.to_arrays() | self.table.to_arrays() | own

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        cells, shrinkage = stored_array(arrays, "cells", np.int64), arrays["shrinkage"]
        require_sound(len(cells) and np.all(np.diff(cells) > 0), "steps")
        check_number("shrinkage", shrinkage, above=0)
        table = CountTable.from_arrays(arrays, len(vocabulary))
        return cls(vocabulary, BackoffDistribution.from_arrays(arrays, vocabulary), cells, table, shrinkage)

    def _find_cells(self, steps: Ints, contexts: Ints) -> Ints:
        return find_sorted(self.cells, pair_keys(steps, contexts, self.pooled.tree.context_count))

    def _shrink(self, counts: Floats, totals: Floats, pooled_log_probs: Floats) -> Floats:
        return safe_log((counts + self.shrinkage * np.exp(pooled_log_probs)) / (totals + self.shrinkage))


def fit_positions(
    train: Encoded, pooled: BackoffDistribution, ngram_counts: Floats, pseudocount: float
) -> PositionalDistribution:
    """Count by step, and choose the shrinkage with the best leave-one-out likelihood."""
    tree, size = pooled.tree, len(train.vocabulary)
    contexts, ngrams = _longest_matches(tree, train)
    cell_keys = pair_keys(train.positions, contexts, tree.context_count)
    by_cell = group_keys(cell_keys, int(cell_keys.max()) + 1)
    entries = group_keys(pair_keys(by_cell.ranks, train.tokens, size), len(by_cell.keys) * size)
    table = CountTable(size, entries.keys, np.bincount(entries.ranks, train.token_weights).astype(np.float64))
    examples = entries.examples

    # One occurrence of each entry is left out of the step's table, and of the pooled one.
    left_out = presence(table.counts)
    context_totals = np.bincount(contexts, train.token_weights)[contexts[examples]]
    above = np.maximum(ngram_counts[ngrams[examples]] - left_out, 0) + pseudocount
    below = np.maximum(context_totals - left_out, 0) + pseudocount * size
    prior = np.divide(above, below, out=np.full(len(examples), 1 / size), where=below > 0)
    counts, totals = table.counts - left_out, np.maximum(table.total(entries.keys // size) - left_out, 0)
    weights = np.where(prior > 0, table.counts, 0)  # no shrinkage can save an outcome of probability zero
    prior[prior == 0] = 1
    shrinkage = max(_SHRINKAGES, key=lambda s: np.sum(weights * np.log((counts + s * prior) / (totals + s))))
    return PositionalDistribution(train.vocabulary, pooled, by_cell.keys, table, float(shrinkage))


def _longest_matches(tree: NGramTree, data: Encoded) -> Ints:
    """(2, tokens): each token's longest known context, and the longest known n-gram that it ends."""
    longest = np.zeros((2, len(data.tokens)), dtype=np.int32)
    for nodes in tree.matches(data):
        np.maximum(longest, nodes, out=longest)
    return longest

"""The design matrix of some tokens, kept as small tables and never written out.

A *situation* is a factor's level together with the previous symbol. Many weights bear on each, so they are
added up once for the situation, and not at each of its tokens.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from seqprob.base.arrays import Floats, Ints, offsets_of, ranges
from seqprob.models.loglinear import kernels
from seqprob.models.loglinear.facts import COUNTS, Facts
from seqprob.models.loglinear.terms import Block, Factor, Terms


class Situations(NamedTuple):
    ids: Ints
    levels: Ints
    channels: Ints


class Design:
    """Tokens are sorted by channel, the previous symbol; `order` says where each came from.

    `keys` lists, for each block, the contexts that have weights: unset, those that occur. The weights are
    one vector: a row of outcomes for each context and then, from `split` on, the factor OWN's single ones.
    """

    def __init__(self, terms: Terms, facts: Facts, covariates: Floats, keys: Sequence[Ints] | None = None):
        self.terms, self.outcomes = terms, len(terms.vocabulary)
        self.order = np.argsort(terms.channels(facts), kind="stable")
        facts = facts.take(self.order)
        self.channels = terms.channels(facts)
        self.restarts = (np.diff(self.channels, prepend=-1) != 0) | (
            np.diff(facts.sequences, prepend=-1) != 0
        )
        self.situations: dict[Factor, Situations] = {}

        levels = terms.levels(facts).items()
        self.rows = np.stack([self._situate(factor, own, self.channels) for factor, own in levels], axis=1)
        self.offsets, self.marks, self.values = self._marks(facts, covariates)
        self.size = sum(len(each.ids) for each in self.situations.values())
        self.cells = self._situate(Factor.OWN, terms.own_levels(facts), self.channels[:, None])
        self.own_size = len(self.situations[Factor.OWN].ids)

        met = [self._keys_of(block) for block in terms.blocks]
        self.keys = [np.unique(own) for _, own in met] if keys is None else keys
        self.ties, self.own_ties = (self._ties(met, is_own) for is_own in (False, True))
        self.split = self.ties.shape[1] * self.outcomes

    def _situate(self, factor: Factor, levels: Ints, channels: Ints) -> Ints:
        """Number the factor's distinct situations, and give the id of each one here."""
        first = 0 if factor is Factor.OWN else sum(len(each.ids) for each in self.situations.values())
        ids, distinct = pd.factorize((levels * self.terms.size + channels).ravel())
        self.situations[factor] = Situations(
            first + np.arange(len(distinct)), *np.divmod(distinct, self.terms.size)
        )
        return (first + ids).astype(np.uint32).reshape(levels.shape)

    def _marks(self, facts: Facts, covariates: Floats) -> tuple[Ints, Ints, Floats]:
        """At each token, the marks that are new since the sequence was last in this channel."""
        counts = facts.counts * (Factor.SEEN in self.terms.factors)
        before = np.where(self.restarts[:, None], 0, np.roll(counts, 1, axis=0))
        tokens, symbols = np.nonzero(counts != before)
        old = before[tokens, symbols].astype(np.int64)
        new = counts[tokens, symbols] - old
        tokens = np.repeat(tokens, new)
        seen = self._situate(Factor.SEEN, ranges(symbols * len(COUNTS) + old, new), self.channels[tokens])

        firsts = np.flatnonzero(self.restarts)
        given = sparse.csr_array(covariates)[facts.sequences[firsts]].tocoo()
        known = self._situate(Factor.COVARIATES, given.col.astype(np.int64), self.channels[firsts[given.row]])

        tokens = np.concatenate([tokens, firsts[given.row]])
        order = np.argsort(tokens, kind="stable")
        values = np.concatenate([np.ones(len(seen)), given.data])
        offsets = offsets_of(np.bincount(tokens, minlength=len(counts)))
        return offsets, np.concatenate([seen, known])[order], values[order]

    def _keys_of(self, block: Block) -> tuple[Ints, Ints]:
        """The situations that the block bears on, and the key of its context in each."""
        ids, levels, channels = self.situations[block.factor]
        contexts = block.contexts(levels)
        return ids[contexts >= 0], (contexts * self.terms.size + channels * block.crossed)[contexts >= 0]

    def _ties(self, met: Sequence[tuple[Ints, Ints]], is_own: bool) -> Any:
        """A sparse matrix, situations × contexts, with a one where the context's weights apply."""
        rows, columns, start = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for block, known, (ids, keys) in zip(self.terms.blocks, self.keys, met, strict=True):
            if (block.factor is Factor.OWN) == is_own and len(known):
                places = np.minimum(np.searchsorted(known, keys), len(known) - 1)
                found = known[places] == keys
                rows.append(ids[found])
                columns.append(start + places[found])
                start += len(known)
        entries = np.concatenate(rows), np.concatenate(columns)
        shape = self.own_size if is_own else self.size, start
        return sparse.csr_array((np.ones(len(entries[0])), entries), shape)

    @cached_property
    def block_of(self) -> Ints:
        """Each weight's block."""
        return np.repeat(np.arange(len(self.keys)), self.terms.widths * np.array(list(map(len, self.keys))))

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each channel, with its tokens."""
        channels, firsts = np.unique(self.channels, return_index=True)
        bounds = [*firsts.tolist(), len(self.channels)]
        return zip(channels.tolist(), map(slice, bounds, bounds[1:]), strict=True)

    def table(self, weights: Floats) -> Floats:
        """(situations, outcomes): what each adds to the logits."""
        return self.ties @ weights[: self.split].reshape(-1, self.outcomes)

    def logits(self, weights: Floats, out: Floats | None = None) -> Floats:
        """(tokens, outcomes), with each token's largest at zero."""
        out = np.empty(self.cells.shape) if out is None else out
        marks = self.restarts, self.offsets, self.marks, self.values
        own = self.own_ties @ weights[self.split :]
        kernels.logits(self.rows, *marks, self.cells, self.table(weights), own, out)
        return out

    def log_probs(self, weights: Floats) -> Floats:
        logits = self.logits(weights)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return logits

    def totals(self, cells: Floats, values: Floats | None = None) -> tuple[Floats, Floats]:
        """Sums of (tokens, outcomes) over each situation, and each of OWN's. `values` replace the marks'."""
        table, own = np.zeros((self.size, self.outcomes)), np.zeros(self.own_size)
        marks = self.restarts, self.offsets, self.marks, self.values if values is None else values
        kernels.transposed(self.rows, *marks, self.cells, cells, table, own)
        return table, own

    def transposed(self, cells: Floats, values: Floats | None = None) -> Floats:
        """The same sums for each weight."""
        table, own = self.totals(cells, values)
        return np.concatenate([(self.ties.T @ table).ravel(), self.own_ties.T @ own])

    def information(self, probabilities: Floats, weights: Floats) -> Floats:
        """The diagonal of the loss's Hessian, taking no account of two outcomes with one weight."""
        return self.transposed(weights[:, None] * probabilities * (1 - probabilities), self.values**2)

    def columns(self, span: slice, contexts: Ints) -> Floats:
        """(tokens, contexts): a part of the design matrix for one channel's tokens, written out."""
        ties, offsets = self.ties[:, contexts], self.offsets[span.start : span.stop + 1]
        own = slice(offsets[0], offsets[-1])
        marks = sparse.csr_array(
            (self.values[own], self.marks[own], offsets - offsets[0]), (len(offsets) - 1, self.size)
        )
        new = (marks @ ties).toarray()
        running, restarts = new.cumsum(axis=0), self.restarts[span]
        lasting = running - (running - new)[restarts][restarts.cumsum() - 1]
        return lasting + sum(ties[rows] for rows in self.rows[span].T).toarray()  # type: ignore[union-attr]

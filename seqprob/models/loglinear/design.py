"""The design matrix of some tokens, kept as small tables and never written out.

A token's *stratum* is its previous symbol, if `previous` is a term; if not, there is only one. A *situation*
is a factor's level within a stratum. Many weights apply to each, so they are added up once for the situation,
and not at each of its tokens. `kernels` has the equation and the shapes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from seqprob.models.loglinear import kernels
from seqprob.models.loglinear.facts import COUNTS, Facts
from seqprob.models.loglinear.terms import Block, Factor, Terms
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, ranges


class Situations(NamedTuple):
    ids: Ints
    levels: Ints
    strata: Ints


class Marks(NamedTuple):
    """Features that switch on at a token and stay on, as `kernels` takes them."""

    restarts: Bools  # (tokens,): where a new sequence or stratum begins
    offsets: Ints  # (tokens + 1,)
    situations: Ints  # (marks,)
    values: Floats  # (marks,)


class ContextKeys(NamedTuple):
    situations: Ints  # those that a block applies to
    keys: Ints  # of the block's context in each


class Totals(NamedTuple):
    table: Floats  # (situations, outcomes)
    own: Floats  # (situations of the factor OWN,)


class Overlaps(NamedTuple):
    """The pairs of a *base* weight, a stratum's intercept for one outcome, and another that applies there."""

    summing: tuple[Any, Any]  # sparse matrices that add up each part of `Totals` for each pair
    bases: Ints  # (pairs,)
    others: Ints  # (pairs,)


class Layout(NamedTuple):
    """Which situations hold at some tokens, and which contexts' weights apply to each."""

    incidence: Any  # sparse (situations, contexts)
    rows: Ints  # (tokens, factors)
    marks: Marks
    cells: Ints  # (tokens, outcomes)
    own_size: int

    def table(self, weights: Floats) -> Floats:
        """(situations, outcomes): what each adds to the logits."""
        shape = self.incidence.shape[1], self.cells.shape[1]
        return self.incidence @ weights[: shape[0] * shape[1]].reshape(shape)

    def totals(self, cells: Floats, values: Floats | None = None) -> Totals:
        """Sum (tokens, outcomes) over each situation. `values`, if given, replace those of the marks."""
        table, own = np.zeros((self.incidence.shape[0], cells.shape[1])), np.zeros(self.own_size)
        marks = self.marks if values is None else self.marks._replace(values=values)
        kernels.transposed(self.rows, *marks, self.cells, cells, table, own)
        return Totals(table, own)

    def columns(self, contexts: Ints) -> Floats:
        """(tokens, contexts): a part of the design matrix, written out."""
        (restarts, offsets, situations, values), incidence = self.marks, self.incidence[:, contexts]
        marks = sparse.csr_array((values, situations, offsets), (len(restarts), incidence.shape[0]))
        new = (marks @ incidence).toarray()
        running = new.cumsum(axis=0)
        active = running - (running - new)[restarts][restarts.cumsum() - 1]
        return active + sum(incidence[rows] for rows in self.rows.T).toarray()  # type: ignore[union-attr]


class DesignMatrix:
    """Tokens are sorted by stratum, and `order` says where each came from.

    `keys` lists, for each block, the contexts that have weights; None lists those that occur. The weights
    are one vector: a row of outcomes for each context and then, from `split` on, one weight for each context
    of the factor OWN.
    """

    def __init__(self, terms: Terms, facts: Facts, covariates: Floats, keys: Sequence[Ints] | None = None):
        self.terms, self.outcomes = terms, len(terms.vocabulary)
        self.order = np.argsort(terms.strata(facts), kind="stable")
        facts = facts.take(self.order)
        self.strata = terms.strata(facts)
        self.situations: dict[Factor, Situations] = {}

        levels = terms.levels(facts).items()
        self.rows = np.stack(
            [self._number_situations(factor, own, self.strata) for factor, own in levels], axis=1
        )
        self.marks = self._marks(facts, covariates)
        self.size = sum(len(each.ids) for each in self.situations.values())
        self.cells = self._number_situations(Factor.OWN, terms.own_levels(facts), self.strata[:, None])
        self.own_size = len(self.situations[Factor.OWN].ids)

        occurring = [self._keys_of(block) for block in terms.blocks]
        self.keys = [np.unique(each.keys) for each in occurring] if keys is None else keys
        self.own_incidence = self._incidence(occurring, is_own=True)
        self._set_incidence(self._incidence(occurring, is_own=False))

    def _set_incidence(self, incidence: Any) -> None:
        self.incidence, self.split = incidence, incidence.shape[1] * self.outcomes
        self.layout = Layout(incidence, self.rows, self.marks, self.cells, self.own_size)
        # The stratum of each of the layout's situations, or -1 if it is in several.
        self._strata = np.concatenate([each.strata for each in self.situations.values()])[: self.size]
        if self.size > incidence.shape[1]:  # merge the situations that have the same weights, to save memory
            widths = np.diff(incidence.indptr)
            contexts = np.full((self.size, widths.max()), -1)
            contexts[np.arange(widths.max()) < widths[:, None]] = incidence.indices
            _, firsts, ids = np.unique(contexts, axis=0, return_index=True, return_inverse=True)
            ids = ids.ravel().astype(np.uint32)
            strata = self._strata[firsts]
            self._strata = np.where(np.bincount(ids, self._strata != strata[ids]), -1, strata)
            marks = self.marks._replace(situations=ids[self.marks.situations])
            self.layout = Layout(incidence[firsts], ids[self.rows], marks, self.cells, self.own_size)
        self._transposes = self.layout.incidence.T, self.own_incidence.T

    def keep_commonest(self, most: int, token_weights: Floats) -> None:
        """Drop the rarest contexts of the prefix, until the rest have at most this many weights.

        Those of the intercept, `previous` and the covariates stay. The choice never looks at what came next,
        so it does not bias the penalties that are learned.
        """
        counts = self.layout.incidence.T @ self.layout.totals(token_weights[self.order, None]).table[:, 0]
        blocks = [block for block in self.terms.blocks if block.factor is not Factor.OWN]
        sizes = np.array(list(map(len, self.keys[: len(blocks)])))
        stays = np.repeat(
            [b.term in ("", "previous") or b.factor is Factor.COVARIATES for b in blocks], sizes
        )
        too_rare = np.sort(counts[~stays])[: -(most // self.outcomes)].max(initial=0)
        kept = stays | (counts > too_rare)
        parts = zip(self.keys, np.split(kept, sizes.cumsum()[:-1]), strict=False)
        self.keys = [*(keys[own] for keys, own in parts), *self.keys[len(blocks) :]]
        self._set_incidence(self.incidence[:, np.flatnonzero(kept)])

    def _number_situations(self, factor: Factor, levels: Ints, strata: Ints) -> Ints:
        """Number the factor's distinct situations, and give the id of each one here."""
        first = 0 if factor is Factor.OWN else sum(len(each.ids) for each in self.situations.values())
        ids, distinct = pd.factorize((levels * self.terms.size + strata).ravel())
        self.situations[factor] = Situations(
            first + np.arange(len(distinct)), *np.divmod(distinct, self.terms.size)
        )
        return (first + ids).astype(np.uint32).reshape(levels.shape)

    def _marks(self, facts: Facts, covariates: Floats) -> Marks:
        """At each token, the marks that are new since the sequence was last in this stratum."""
        restarts = (np.diff(self.strata, prepend=-1) != 0) | (np.diff(facts.sequences, prepend=-1) != 0)
        counts = facts.counts if Factor.SEEN in self.terms.factors else np.zeros_like(facts.counts)
        before = np.where(restarts[:, None], 0, np.roll(counts, 1, axis=0))
        tokens, symbols = np.nonzero(counts != before)
        old = before[tokens, symbols].astype(np.int64)
        new = counts[tokens, symbols] - old
        tokens = np.repeat(tokens, new)
        seen = self._number_situations(
            Factor.SEEN, ranges(symbols * len(COUNTS) + old, new), self.strata[tokens]
        )

        firsts = np.flatnonzero(restarts)
        given = sparse.csr_array(covariates)[facts.sequences[firsts]].tocoo()
        known = self._number_situations(
            Factor.COVARIATES, given.col.astype(np.int64), self.strata[firsts[given.row]]
        )

        tokens = np.concatenate([tokens, firsts[given.row]])
        order = np.argsort(tokens, kind="stable")
        values = np.concatenate([np.ones(len(seen)), given.data])
        offsets = offsets_of(np.bincount(tokens, minlength=len(counts)))
        return Marks(restarts, offsets, np.concatenate([seen, known])[order], values[order])

    def _keys_of(self, block: Block) -> ContextKeys:
        ids, levels, strata = self.situations[block.factor]
        contexts = block.contexts(levels)
        keys = contexts * self.terms.size + (strata if block.crossed else 0)
        return ContextKeys(ids[contexts >= 0], keys[contexts >= 0])

    def _incidence(self, occurring: Sequence[ContextKeys], *, is_own: bool) -> Any:
        """A sparse (situations, contexts) matrix, with a one where the context's weights apply."""
        rows, columns, start = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for block, known, (ids, keys) in zip(self.terms.blocks, self.keys, occurring, strict=True):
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

    @cached_property
    def overlaps(self) -> Overlaps:
        base, outcomes, own = int(self.terms.is_crossed), self.outcomes, self.situations[Factor.OWN]
        rows = np.full(self.terms.size + 1, -1)  # of each stratum's base weights; the last is for no stratum
        rows[self.keys[base]] = base + np.arange(len(self.keys[base]))
        summing, *pairs = _pairs(self.layout.incidence, rows[self._strata], skipped=rows)
        bases, others = (np.add.outer(each * outcomes, np.arange(outcomes)).ravel() for each in pairs)
        cells = rows[own.strata] * outcomes + own.levels % outcomes
        own_summing, own_bases, own_others = _pairs(self.own_incidence, cells, skipped=rows[:0])
        bases, others = np.append(bases, own_bases), np.append(others, self.split + own_others)
        return Overlaps((summing, own_summing), bases.astype(np.int32), others.astype(np.int32))

    def spans(self) -> Iterator[tuple[int, slice]]:
        """Each stratum, with its tokens."""
        strata, firsts = np.unique(self.strata, return_index=True)
        bounds = [*firsts.tolist(), len(self.strata)]
        return zip(strata.tolist(), map(slice, bounds, bounds[1:]), strict=True)

    def of_stratum(self, span: slice) -> tuple[Ints, Layout]:
        """The ids of the situations of one stratum's tokens, and a layout that numbers them from 0."""
        restarts, offsets, situations, values = self.marks
        offsets = offsets[span.start : span.stop + 1]
        own = slice(offsets[0], offsets[-1])
        ids = np.union1d(self.rows[span], situations[own])
        rows, marked = (
            np.searchsorted(ids, each).astype(np.uint32) for each in (self.rows[span], situations[own])
        )
        marks = Marks(restarts[span], offsets - offsets[0], marked, values[own])
        return ids, Layout(self.incidence[ids], rows, marks, self.cells[span], self.own_size)

    def logits(self, weights: Floats, out: Floats | None = None) -> Floats:
        """(tokens, outcomes), with each token's largest at zero."""
        out = np.empty(self.cells.shape) if out is None else out
        own = self.own_incidence @ weights[self.split :]
        kernels.logits(self.layout.rows, *self.layout.marks, self.cells, self.layout.table(weights), own, out)
        return out

    def log_probs(self, weights: Floats) -> Floats:
        logits = self.logits(weights)
        logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return logits

    def transposed(self, cells: Floats, values: Floats | None = None) -> Floats:
        """Xᵀ · cells: the sums of `totals`, for each weight."""
        pairs = zip(self._transposes, self.layout.totals(cells, values), strict=True)
        return np.concatenate([(incidence @ totals).ravel() for incidence, totals in pairs])

    def information(self, probabilities: Floats, weights: Floats) -> Floats:
        """The Hessian's diagonal, Σ weight · p (1 − p) · x². It omits cross terms of a shared weight."""
        return self.transposed(weights[:, None] * probabilities * (1 - probabilities), self.marks.values**2)


def _pairs(incidence: Any, bases: Ints, skipped: Ints) -> tuple[Any, Ints, Ints]:
    """A sparse (pairs, situations) matrix, and each pair's base and context. `bases` has each situation's."""
    (situations, contexts), width = incidence.nonzero(), incidence.shape[1]
    used = (bases[situations] >= 0) & ~np.isin(contexts, skipped)
    ids, pairs = pd.factorize((bases[situations] * width + contexts)[used])
    summing = sparse.csr_array((np.ones(len(ids)), (ids, situations[used])), (len(pairs), len(bases)))
    return summing, *np.divmod(pairs, width)

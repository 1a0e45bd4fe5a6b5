"""Exact forward-backward on plain arrays, by whichever kernel suits the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.prefix_tree import build_prefix_tree
from seqprob.models.hmm import chain, logspace, tree
from seqprob.models.hmm.forest import Forest, SequenceBatch, subtree
from seqprob.models.hmm.layout import KernelTables, Pass, Tokens, Tree
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, safe_log, weighted_total

BLOCK_CELLS = 2**24  # tokens (or tree nodes) × states held at once: 128 MiB an array, and two arrays
TREE_WIDTH = 8  # with fewer tokens at each position than this, matrix products are too small to be faster
GROUP_WIDTH = 3  # the same, for the tokens that share both a position and a matrix
SMALL = 1e-100  # tables with nothing smaller than this keep every state clear of underflow

ForwardKernel = Callable[[Tokens, KernelTables, Floats], Floats]  # `chain.forward` or `logspace.forward`


class GapColumn(NamedTuple):
    """`emission` is (states, outcomes). An automaton's `transition` is (outcomes, states, states)."""

    fillers: Bools  # (outcomes,): whether a gap may hold each

    def add_to_tables(self, transition: Floats, emission: Floats) -> tuple[Floats, Floats]:
        """`transition` and `emission` with the gap as a last outcome.

        An automaton's matrix out of a gap is A[gap, i, j] = Σ_x p(x | i, gap) A[x, i, j].
        """
        shares, totals = self._shares(emission)
        if transition.ndim == 3:
            mean = np.einsum("ix,xij->ij", shares, transition)
            out_of_gap = np.where(totals[:, None] > 0, mean, 1 / len(mean))
            transition = np.concatenate([transition, out_of_gap[None]])
        return transition, np.column_stack([emission, totals])

    def distribute_counts(
        self, transition: Floats, emission: Floats, transition_counts: Floats, emission_counts: Floats
    ) -> tuple[Floats, Floats]:
        """The two tables of expected counts, with the gap's divided among the symbols that it may hold."""
        shares, _ = self._shares(emission)
        emission_counts, in_gaps = emission_counts[:, :-1], emission_counts[:, -1]
        if transition.ndim == 3:  # the next state is evidence too: p(x | i, gap, j) ∝ B[i, x] A[x, i, j]
            transition_counts, out_of_gaps = transition_counts[:-1], transition_counts[-1]
            joint = shares.T[:, :, None] * transition
            totals = joint.sum(axis=0)
            by_symbol = joint * np.divide(out_of_gaps, totals, out=np.zeros_like(totals), where=totals > 0)
            transition_counts = transition_counts + by_symbol
            emission_counts = emission_counts + by_symbol.sum(axis=2).T
            in_gaps = np.maximum(in_gaps - out_of_gaps.sum(axis=1), 0)  # those that end a sequence remain
        return transition_counts, emission_counts + shares * in_gaps[:, None]

    def _shares(self, emission: Floats) -> tuple[Floats, Floats]:
        """(states, outcomes) p(x | state, gap), and (states,) the probability of emitting any filler."""
        shares = emission * self.fillers
        totals = shares.sum(axis=1)
        return shares / np.where(totals > 0, totals, 1)[:, None], np.minimum(totals, 1)


class Counts(NamedTuple):
    """The weighted log-likelihood, and the expected counts, which are its gradient in the tables' logs."""

    log_likelihood: float
    initial: Floats  # (states,)
    transition: Floats  # (states, states), or (columns, states, states) with `by_symbol`
    emission: Floats  # (states, columns)


class ForwardBlock(NamedTuple):
    """The forward pass over one stretch of tokens."""

    tokens: Tokens
    filtered: Floats  # (tokens + 1, states): at the token before the stretch, and then at each token in it
    scales: Floats  # (tokens,)


class TokenTree(NamedTuple):
    tree: Tree
    token_nodes: Ints  # (tokens,): the prefix that each token completes


class Trellis:
    """Sequences made ready for many passes of a model with `states` hidden states.

    `columns` gives each token's column of the emission table: its outcome, or any other id, such as one for
    the pair of it and the token before. The tables are `initial` (states), `transition` (states × states) and
    `emission` (states × columns). Their entries lie in [0, 1], and their rows need not sum to one.

    With `by_symbol`, the move out of a token depends on its column, and `transition` is columns × states ×
    states. With `gap`, the column after the tables' last is a gap.
    """

    def __init__(
        self,
        columns: Ints,
        offsets: Ints,
        weights: Floats,
        states: int,
        *,
        by_symbol: bool = False,
        gap: GapColumn | None = None,
    ) -> None:
        lengths = np.diff(offsets)
        self.states, self.gap = states, gap
        self.offsets, self.weights = offsets_of(lengths[lengths > 0]), weights[lengths > 0]
        columns = np.array(columns, dtype=np.int32)
        matrix_out = columns if by_symbol else np.zeros_like(columns)
        is_first = np.zeros(len(columns), dtype=np.bool_)
        is_first[self.offsets[:-1]] = True
        self.tokens = Tokens(
            columns=columns,
            matrix_in=np.roll(matrix_out, 1),
            matrix_out=matrix_out,
            is_first=is_first,
            is_last=np.roll(is_first, -1),
            weights=np.repeat(weights, lengths).astype(np.float64),
        )
        self.token_count = float(self.tokens.weights.sum())
        self.observed_count = self.token_count  # `of` takes the gaps off
        self.block_size = max(1, BLOCK_CELLS // states)
        longest = lengths.max(initial=0)
        self.uses_trees = 0 < longest <= min(len(columns) / TREE_WIDTH, self.block_size)
        if self.uses_trees and by_symbol:
            positions = np.arange(len(columns)) - np.repeat(offsets[:-1], lengths)
            groups = len(np.unique(positions + np.int64(longest) * columns.astype(np.int64)))
            # A suffix's key is a pair of columns, and must fit in 32 bits.
            self.uses_trees = groups <= len(columns) / GROUP_WIDTH and columns.max() < 2**16

    @classmethod
    def of(cls, data: Encoded, states: int, *, by_symbol: bool = False) -> Trellis:
        gap = GapColumn(np.arange(len(data.vocabulary)) != data.vocabulary.end_id) if data.has_gaps else None
        trellis = cls(data.tokens, data.offsets, data.weights, states, by_symbol=by_symbol, gap=gap)
        trellis.observed_count = data.token_count
        return trellis

    def expected_counts(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        """EM's E-step. With an impossible sequence, the log-likelihood is `-inf` and the counts invalid."""
        if self.gap is None:
            return self._counts(initial, transition, emission)
        counts = self._counts(initial, *self.gap.add_to_tables(transition, emission))
        by_outcome = self.gap.distribute_counts(transition, emission, counts.transition, counts.emission)
        return Counts(counts.log_likelihood, counts.initial, *by_outcome)

    def token_log_probs(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """(tokens,): each token's log-probability given those before it."""
        tables = self._tables(initial, transition, emission)
        if not len(self.tokens.columns):
            return np.empty(0)
        if transition.min() < SMALL or any(np.any((table > 0) & (table < SMALL)) for table in tables):
            return np.concatenate([block.scales for block in self._blocks(logspace.forward, tables)])
        if self.uses_trees:
            parts = [tree.forward(each.tree, *tables).scales[each.token_nodes] for each in self._prefixes]
        else:
            parts = [block.scales for block in self._blocks(chain.forward, tables)]
        return safe_log(np.concatenate(parts))

    def log_filtered(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """(tokens, states): the log-probability of each state, given the sequence up to that token."""
        tables = self._tables(initial, transition, emission)
        return _forward(logspace.forward, self.tokens, tables, np.zeros(self.states)).filtered[1:]

    def posterior(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """(tokens, states): the probability of each state, given the whole sequence."""
        states = self.log_filtered(initial, transition, emission)
        transitions = self._tables(initial, transition, emission).transitions
        logspace.smooth(self.tokens, transitions, states, np.zeros(self.states))
        return states

    def best_path(self, initial: Floats, transition: Floats, emission: Floats) -> Ints:
        """(tokens,): the states on each sequence's likeliest path."""
        log_tables = KernelTables(*map(safe_log, self._tables(initial, transition, emission)))
        return logspace.viterbi(self.tokens, log_tables)

    def drawn_path(self, initial: Floats, transition: Floats, emission: Floats, uniforms: Floats) -> Ints:
        """(tokens,): a path drawn from the posterior, given a uniform random number for each token."""
        filtered = self.log_filtered(initial, transition, emission)
        transitions = self._tables(initial, transition, emission).transitions
        return logspace.sample_path(self.tokens, safe_log(transitions), filtered, uniforms)

    def _tables(self, initial: Floats, transition: Floats, emission: Floats) -> KernelTables:
        if self.gap is not None:
            transition, emission = self.gap.add_to_tables(transition, emission)
        return KernelTables.of(initial, transition, emission)

    def _counts(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        tables = KernelTables.of(initial, transition, emission)
        with np.errstate(all="ignore"):
            if self.uses_trees:
                passes = [forest.scaled_pass(tables) for forest in self._forests]
                total = Pass._make(reduce(add, parts) for parts in zip(*passes, strict=True))
            else:
                total = self._scaled_pass(tables)
        # Underflow loses at most 1e-308 of a state's probability, which matters only if the gradient is huge.
        is_finite = np.isfinite(total.log_likelihood + total.emitted_counts.sum())
        if not (is_finite and total.gradient.max() * logspace.UNDERFLOW_LIMIT < self.weights.sum()):
            return self._counts_in_logs(initial, transition, emission)
        return Counts(
            float(total.log_likelihood),
            total.initial_counts,
            transition * total.gradient.reshape(transition.shape),
            total.emitted_counts.T,
        )

    # Many sequences: trees.

    @cached_property
    def _forests(self) -> list[Forest]:
        """One forest of all the sequences, or several if that would be larger than a block."""

        def build(start: int, stop: int) -> list[Forest]:
            forest = Forest.build(self._batch(start, stop))
            if forest.size <= self.block_size or stop - start == 1:
                return [forest]
            bounds = np.unique(np.linspace(start, stop, 2 + forest.size // self.block_size).astype(int))
            return [part for pair in pairwise(bounds) for part in build(*pair)]

        return build(0, len(self.weights))

    @cached_property
    def _prefixes(self) -> list[TokenTree]:
        """A tree of all the prefixes for each block of sequences, since scoring needs no backward pass."""
        bounds = np.flatnonzero(np.diff(self.offsets[:-1] // self.block_size, prepend=-1, append=-1))
        prefixes = []
        for start, stop in pairwise(bounds.tolist()):
            batch = self._batch(start, stop)
            whole = build_prefix_tree(batch.columns, batch.offsets, batch.weights)
            part = subtree(whole, whole.token_nodes, batch.columns, batch.matrix_out)
            prefixes.append(TokenTree(part.tree, part.ids[whole.token_nodes]))
        return prefixes

    def _batch(self, start: int, stop: int) -> SequenceBatch:
        offsets = self.offsets[start : stop + 1]
        tokens = self.tokens.take(slice(offsets[0], offsets[-1]))
        return SequenceBatch(
            tokens.columns, tokens.matrix_out, offsets - offsets[0], self.weights[start:stop]
        )

    # Few sequences, or states that underflow: loops over tokens.

    def _blocks(self, kernel: ForwardKernel, tables: KernelTables) -> Iterator[ForwardBlock]:
        """The forward pass, a block at a time."""
        before = np.zeros(self.states)
        for start in range(0, len(self.tokens.columns), self.block_size):
            block = _forward(kernel, self.tokens.take(slice(start, start + self.block_size)), tables, before)
            yield block
            before = block.filtered[-1].copy()

    def _reversed_blocks(self, kernel: ForwardKernel, tables: KernelTables) -> Iterator[ForwardBlock]:
        """The same from last to first. To save memory, each but the last is recomputed from a checkpoint."""
        checkpoints = []
        for block in self._blocks(kernel, tables):
            checkpoints.append((block.tokens, block.filtered[0].copy()))
        yield block
        for tokens, before in reversed(checkpoints[:-1]):
            yield _forward(kernel, tokens, tables, before)

    def _scaled_pass(self, tables: KernelTables) -> Pass:
        totals = Pass(0.0, *map(np.zeros_like, tables))
        log_likelihood, beta = 0.0, np.ones(self.states)
        for block in self._reversed_blocks(chain.forward, tables):
            chain.backward(block.tokens, tables, block.filtered, block.scales, beta, totals)
            log_likelihood += weighted_total(np.log(block.scales), block.tokens.weights)
        return totals._replace(log_likelihood=log_likelihood)

    def _counts_in_logs(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        tables = KernelTables.of(initial, transition, emission)
        initial_counts, transition_counts, emitted_counts = map(np.zeros_like, tables)
        log_likelihood, following = 0.0, np.zeros(self.states)
        for tokens, filtered, log_scales in self._reversed_blocks(logspace.forward, tables):
            states = filtered[1:]
            transition_counts += logspace.smooth(tokens, tables.transitions, states, following)
            following = states[0].copy()
            states *= tokens.weights[:, None]
            initial_counts += states[tokens.is_first].sum(axis=0)
            np.add.at(emitted_counts, tokens.columns, states)
            log_likelihood += weighted_total(log_scales, tokens.weights)
        return Counts(
            log_likelihood, initial_counts, transition_counts.reshape(transition.shape), emitted_counts.T
        )


def _forward(kernel: ForwardKernel, tokens: Tokens, tables: KernelTables, before: Floats) -> ForwardBlock:
    """`before` is (states,): the filtered probabilities, or their logs, at the token before these."""
    filtered = np.empty((len(tokens.columns) + 1, len(before)))
    filtered[0] = before
    return ForwardBlock(tokens, filtered, kernel(tokens, tables, filtered))

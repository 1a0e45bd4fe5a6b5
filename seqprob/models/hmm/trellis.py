"""Exact forward-backward on plain arrays, by whichever kernel suits the data."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints, offsets_of, safe_log, weighted_total
from seqprob.data.encoded import Encoded
from seqprob.data.prefix_tree import build_prefix_tree
from seqprob.models.hmm import chain, logspace
from seqprob.models.hmm.forest import Forest, Tree
from seqprob.models.hmm.gaps import GapColumn
from seqprob.models.hmm.layout import KernelTables, Pass

BLOCK_CELLS = 2**24  # tokens (or tree nodes) × states held at once: 128 MiB an array, and two arrays
TREE_WIDTH = 8  # with fewer tokens at each position than this, matrix products are too thin to pay
GROUP_WIDTH = 3  # the same, for the tokens that share both a position and a matrix
SMALL = 1e-100  # tables with nothing smaller than this keep every state clear of underflow


class Counts(NamedTuple):
    """The weighted log-likelihood, and the expected counts, which are its gradient in the tables' logs."""

    log_likelihood: float
    initial: Floats
    transition: Floats
    emission: Floats


class Block(NamedTuple):
    span: slice  # of the tokens
    filtered: Floats  # the state at the token before the span, and then at each token in it
    scales: Floats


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
        lengths, self.gap = np.diff(offsets), gap
        self.columns = np.array(columns, dtype=np.int32)
        self.offsets, self.weights = offsets_of(lengths[lengths > 0]), weights[lengths > 0]
        self.token_weights = np.repeat(weights, lengths).astype(np.float64)
        self.first = np.zeros(len(columns), dtype=np.bool_)
        self.first[self.offsets[:-1]] = True
        self.last = np.roll(self.first, -1)
        self.exits = (
            self.columns if by_symbol else np.zeros_like(self.columns)
        )  # the matrix out of each token
        self.moves = np.roll(self.exits, 1)  # the matrix into each token
        self.states, self.token_count = states, float(self.token_weights.sum())
        self.observed_count = self.token_count  # less the gaps
        self.block = max(1, BLOCK_CELLS // states)
        longest = lengths.max(initial=0)
        self.wide = 0 < longest <= min(len(columns) / TREE_WIDTH, self.block)
        if self.wide and by_symbol:
            positions = np.arange(len(columns)) - np.repeat(offsets[:-1], lengths)
            groups = len(np.unique(positions + np.int64(longest) * self.exits.astype(np.int64)))
            self.wide = groups <= len(columns) / GROUP_WIDTH and self.exits.max() < 2**16  # pairs fit 32 bits

    @classmethod
    def of(cls, data: Encoded, states: int, *, by_symbol: bool = False) -> Trellis:
        gap = GapColumn(np.arange(len(data.vocabulary)) != data.vocabulary.end_id) if data.has_gaps else None
        trellis = cls(data.tokens, data.offsets, data.weights, states, by_symbol=by_symbol, gap=gap)
        trellis.observed_count = data.token_count
        return trellis

    def _tables(self, initial: Floats, transition: Floats, emission: Floats) -> KernelTables:
        return KernelTables.of(
            initial, *(self.gap.widened(transition, emission) if self.gap else (transition, emission))
        )

    def expected_counts(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        """EM's E-step. If a sequence is impossible the log-likelihood is `-inf`, and the counts void."""
        if self.gap is None:
            return self._counts(initial, transition, emission)
        wide = self._counts(initial, *self.gap.widened(transition, emission))
        shared = self.gap.shared_out(transition, emission, wide.transition, wide.emission)
        return Counts(wide.log_likelihood, wide.initial, *shared)

    def _counts(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        tables = KernelTables.of(initial, transition, emission)
        with np.errstate(all="ignore"):
            passes = [forest.scaled_pass(tables) for forest in self._forests] or [self._scaled_pass(tables)]
            log_likelihood, starts, gradient, emits = (
                reduce(add, each) for each in zip(*passes, strict=True)
            )
        # Underflow loses at most 1e-308 of a state's share, which matters only if the gradient is vast.
        if (
            np.isfinite(log_likelihood + emits.sum())
            and gradient.max() * logspace.TRUSTED < self.weights.sum()
        ):
            return Counts(
                float(log_likelihood), starts, transition * gradient.reshape(transition.shape), emits.T
            )
        return self._counts_in_logs(initial, transition, emission)

    def token_log_probs(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """Each token's log-probability given those before it."""
        tables = self._tables(initial, transition, emission)
        if not len(self.columns):
            return np.empty(0)
        if transition.min() < SMALL or any(np.any((table > 0) & (table < SMALL)) for table in tables):
            return np.concatenate([scales for _, _, scales in self._forwards(logspace.forward, tables)])
        if self.wide:
            parts = [tree.forward(*tables).scales[nodes] for tree, nodes in self._prefix_trees]
        else:
            parts = [scales for _, _, scales in self._forwards(chain.forward, tables)]
        return safe_log(np.concatenate(parts))

    def log_filtered(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """(tokens, states): the log-probability of each state, given the sequence up to that token."""
        tables = self._tables(initial, transition, emission)
        return self._forward(logspace.forward, tables, slice(None), np.zeros(self.states)).filtered[1:]

    def posterior(self, initial: Floats, transition: Floats, emission: Floats) -> Floats:
        """(tokens, states): the probability of each state, given the whole sequence."""
        states = self.log_filtered(initial, transition, emission)
        transitions = self._tables(initial, transition, emission).transitions
        logspace.smooth(self.exits, self.last, self.token_weights, transitions, states, np.zeros(self.states))
        return states

    def best_path(self, initial: Floats, transition: Floats, emission: Floats) -> Ints:
        logs = map(safe_log, self._tables(initial, transition, emission))
        return logspace.best_path(self.columns, self.moves, self.first, *logs)

    def drawn_path(self, initial: Floats, transition: Floats, emission: Floats, uniforms: Floats) -> Ints:
        """A path drawn from the posterior, given a uniform random number for each token."""
        filtered = self.log_filtered(initial, transition, emission)
        transitions = self._tables(initial, transition, emission).transitions
        return logspace.draw_path(self.exits, self.last, safe_log(transitions), filtered, uniforms)

    # Many sequences: trees.

    @cached_property
    def _forests(self) -> list[Forest]:
        def plant(start: int, stop: int) -> list[Forest]:
            forest = Forest.build(*self._rows(start, stop))
            if forest.size <= self.block or stop - start == 1:
                return [forest]
            cuts = np.unique(np.linspace(start, stop, 2 + forest.size // self.block).astype(int))
            return [part for pair in pairwise(cuts) for part in plant(*pair)]

        return plant(0, len(self.weights)) if self.wide else []

    @cached_property
    def _prefix_trees(self) -> list[tuple[Tree, Ints]]:
        """The prefixes of each block of sequences, with the node of each token."""
        cuts = np.flatnonzero(np.diff(self.offsets[:-1] // self.block, prepend=-1, append=-1))
        trees = []
        for start, stop in pairwise(cuts.tolist()):
            columns, exits, offsets, weights = self._rows(start, stop)
            whole = build_prefix_tree(columns, offsets, weights)
            tree, ids = Tree.holding(whole, whole.token_nodes, columns, exits)
            trees.append((tree, ids[whole.token_nodes]))
        return trees

    def _rows(self, start: int, stop: int) -> tuple[Ints, Ints, Ints, Floats]:
        """The columns, exits, offsets and weights of these sequences."""
        offsets = self.offsets[start : stop + 1]
        span = slice(offsets[0], offsets[-1])
        return self.columns[span], self.exits[span], offsets - offsets[0], self.weights[start:stop]

    # Few sequences, or states that underflow: loops over tokens.

    def _forwards(self, forward: Callable[..., Floats], tables: KernelTables) -> Iterator[Block]:
        """The forward pass, a block at a time."""
        entry = np.zeros(self.states)
        for start in range(0, len(self.columns), self.block):
            yield (block := self._forward(forward, tables, slice(start, start + self.block), entry))
            entry = block.filtered[-1].copy()

    def _backwards(self, forward: Callable[..., Floats], tables: KernelTables) -> Iterator[Block]:
        """The same blocks from the last to the first, each but the last recomputed from its entry state."""
        entries = []
        for block in self._forwards(forward, tables):
            entries.append((block.span, block.filtered[0].copy()))
        yield block
        for span, entry in reversed(entries[:-1]):
            yield self._forward(forward, tables, span, entry)

    def _forward(
        self, forward: Callable[..., Floats], tables: KernelTables, span: slice, entry: Floats
    ) -> Block:
        filtered = np.empty((len(self.columns[span]) + 1, self.states))
        filtered[0] = entry
        tokens = self.columns[span], self.moves[span], self.first[span]
        return Block(span, filtered, forward(*tokens, *tables, filtered))

    def _scaled_pass(self, tables: KernelTables) -> Pass:
        _, transitions, emitted = tables
        starts, gradient, emits = map(np.zeros_like, tables)
        log_likelihood, future = 0.0, np.ones(self.states)
        for span, filtered, scales in self._backwards(chain.forward, tables):
            tokens = self.columns[span], self.moves[span], self.first[span], self.token_weights[span]
            chain.backward(*tokens, transitions, emitted, filtered, scales, future, starts, gradient, emits)
            log_likelihood += weighted_total(np.log(scales), self.token_weights[span])
        return Pass(log_likelihood, starts, gradient, emits)

    def _counts_in_logs(self, initial: Floats, transition: Floats, emission: Floats) -> Counts:
        tables = KernelTables.of(initial, transition, emission)
        starts, moves, emits = map(np.zeros_like, tables)
        log_likelihood, following = 0.0, np.zeros(self.states)
        for span, filtered, scales in self._backwards(logspace.forward, tables):
            states, weights = filtered[1:], self.token_weights[span]
            moves += logspace.smooth(
                self.exits[span], self.last[span], weights, tables.transitions, states, following
            )
            following = states[0].copy()
            states *= weights[:, None]
            starts += states[self.first[span]].sum(axis=0)
            np.add.at(emits, self.columns[span], states)
            log_likelihood += weighted_total(scales, weights)
        return Counts(log_likelihood, starts, moves.reshape(transition.shape), emits.T)

"""One particle filter for every sum over unobserved symbols: in gaps, under a pattern, or in the future.

A particle is a weighted prefix, and a walk extends all of them a step at a time. It keeps every prefix while
they are few, and is then exact. Prefixes that a model cannot tell apart are merged, which keeps them few for
a chain. When there are too many, the heavy ones stay and the light ones are resampled, which keeps every sum
unbiased (Fearnhead and Clifford, 2003).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.inference.stepping import MOST_CELLS, State, Walkable
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, safe_log

MOST_PARTICLES = 8192  # in one batch
MOST_TOKENS = 2**18  # bounds a state that grows with every token, as a Transformer's does
LONGEST_WINDOW = 256  # of such a state
MOST_MERGED = 2**20  # moves; merging advances the model by every one, before resampling


class Moves(NamedTuple):
    """Extensions of particles by one outcome, in the order of their rows. Each field is (moves,)."""

    rows: Ints  # the particles that are extended
    outcomes: Ints
    nodes: Ints  # what the caller remembers of the longer prefix, such as an automaton's node
    weights: Floats  # log weights of the longer prefixes

    def where(self, kept: Bools | Ints) -> Moves:
        return Moves(self.rows[kept], self.outcomes[kept], self.nodes[kept], self.weights[kept])


class Particles:
    """The weighted prefixes of `count` problems, with at most about `width` for each.

    Attributes:
        owners: (particles,) The problem that each belongs to.
        nodes: (particles,) As in `Moves`.
        weights: (particles,) Log weights.
        exact: (problems,) Whether all of its prefixes are still there, with none resampled.
    """

    def __init__(
        self,
        source: Walkable,
        state: State,
        count: int,
        width: int,
        rng: np.random.Generator,
        *,
        traced: bool,
    ) -> None:
        self.source, self.state, self.count, self.width, self.rng = source, state, count, width, rng
        self.owners: Ints = np.arange(count)
        self.nodes: Ints = np.zeros(count, dtype=np.int64)
        self.weights: Floats = np.zeros(count)
        self.exact = np.ones(count, dtype=bool)
        self.merges = source.state_keys(state) is not None
        self._layers: list[tuple[Moves, Ints]] | None = [] if traced else None

    def __len__(self) -> int:
        return len(self.owners)

    def totals(self, moves: Moves) -> Floats:
        """The log weight of each owner's moves."""
        return log_totals(self.owners[moves.rows], moves.weights, self.count)

    def move(
        self, moves: Moves, *, lookahead: Floats | None = None, settled: Floats | None = None
    ) -> tuple[Moves, Ints]:
        """Make these moves, merge those with the same future, and resample if there are too many.

        Args:
            moves: The extensions to make. A particle with none is dropped.
            lookahead: (moves,) A guess at the log share of each one's weight that will count in the end.
            settled: (problems,) The log weight that has already left the walk. Particles that are light
                compared with it may all die out.

        Returns:
            The moves that survived, and the new particle that each became.
        """
        into: Ints = np.arange(len(moves.rows))  # the new particle that each move becomes
        kept = moves
        if self.merges and 0 < len(into) <= MOST_MERGED:
            into, firsts = self._merge_groups(moves)
            kept = moves.where(firsts)._replace(weights=log_totals(into, moves.weights, len(firsts)))
            lookahead = None if lookahead is None else lookahead[firsts]
        owners = self.owners[kept.rows]
        self.exact &= np.bincount(owners, minlength=self.count) <= self.width
        if not self.exact[owners].all():
            priorities = kept.weights if lookahead is None else kept.weights + lookahead
            factors = self._resample(owners, priorities, settled)
            kept = kept._replace(weights=kept.weights + safe_log(factors)).where(factors > 0)
            survives = factors[into] > 0
            moves, into = moves.where(survives), (np.cumsum(factors > 0) - 1)[into[survives]]
        self._advance(kept, moves, into)
        return moves, into

    def move_best(self, moves: Moves, top: int) -> Floats:
        """Make the heaviest moves, in search of `top` sequences. Returns each owner's best weight dropped."""
        if self.merges and 0 < len(moves.rows) <= MOST_MERGED:  # of those with one future, `top` suffice
            moves = moves.where(ranks(self._merge_groups(moves)[0], moves.weights) < top)
        fits = ranks(self.owners[moves.rows], moves.weights) < self.width
        dropped = np.full(self.count, -np.inf)
        np.maximum.at(dropped, self.owners[moves.rows[~fits]], moves.weights[~fits])
        moves = moves.where(fits)
        self._advance(moves, moves, np.arange(len(moves.rows)))
        return dropped

    def trace(self, steps: Ints, rows: Ints, outcomes: Ints) -> tuple[Ints, Ints]:
        """Backward sampling: the tokens and offsets of a path to each last move, drawn by weight."""
        assert self._layers is not None
        offsets, rows = offsets_of(steps + 1), rows.copy()
        tokens = np.empty(offsets[-1], dtype=np.int64)
        tokens[offsets[1:] - 1] = outcomes
        for step in reversed(range(steps.max(initial=0))):
            live, (moves, into) = np.flatnonzero(steps > step), self._layers[step]
            chosen = draw_within(into, moves.weights, rows[live], self.rng)
            tokens[offsets[live] + step], rows[live] = moves.outcomes[chosen], moves.rows[chosen]
        return tokens, offsets

    def _merge_groups(self, moves: Moves) -> tuple[Ints, Ints]:
        """The group of each move, shared by moves with the same future, and the first move of each group."""
        keys = self.source.state_keys(self.source.advance(self.state, moves.rows, moves.outcomes))
        columns = np.array([keys, moves.nodes, self.owners[moves.rows]], dtype=np.int64)
        return distinct_columns(columns)

    def _resample(self, owners: Ints, priorities: Floats, settled: Floats | None) -> Floats:
        """A factor for each weight, whose expectation is one.

        A particle with at least 1 / `width` of its owner's priority is kept, with the factor 1. The light
        ones are resampled: the factor is the number of times one is drawn over the expected number.
        """
        totals = log_totals(owners, priorities, self.count)
        totals = totals if settled is None else np.logaddexp(totals, settled)
        shares = self.width * np.exp(priorities - totals[owners])
        is_light = (shares < 1) & ~self.exact[owners]
        light, shares = owners[is_light], shares[is_light]
        mass = np.bincount(light, shares, self.count)
        # A whole number of draws preserves an owner's total. With a fraction, its last particles may die out.
        is_fading = (mass < 1) & (np.bincount(owners[~is_light], minlength=self.count) == 0)
        draws = np.where(is_fading & (settled is not None), mass, np.ceil(mass))
        expected = shares / np.maximum(mass, 1e-300)[light] * draws[light]
        reached = np.cumsum(expected) + self.rng.random(self.count)[light]  # systematic sampling
        counts = np.floor(reached) - np.floor(reached - expected)
        factors = np.ones(len(owners))
        factors[is_light] = np.divide(counts, expected, out=counts, where=counts > 0)
        return factors

    def _advance(self, kept: Moves, moves: Moves, into: Ints) -> None:
        if self._layers is not None:
            order = np.argsort(into, kind="stable")
            self._layers.append((moves.where(order), into[order]))
        self.state = self.source.advance(self.state, kept.rows, kept.outcomes) if len(kept.rows) else None
        self.owners, self.nodes, self.weights = self.owners[kept.rows], kept.nodes, kept.weights


def start(
    source: Walkable,
    given: Sequence[Any] | None,
    rows: Ints,
    width: int,
    rng: np.random.Generator,
    *,
    traced: bool = False,
) -> Particles:
    """An empty prefix for each of these rows of the inputs."""
    state = source.start(len(rows), None if given is None else [given[row] for row in rows])
    return Particles(source, state, len(rows), width, rng, traced=traced)


def capped_width(width: int, source: Walkable) -> int:
    """The width, or less if so many rows of next-outcome probabilities would not fit in memory."""
    return max(1, min(width, MOST_CELLS // len(source.vocabulary)))


def batches(sizes: Floats, lengths: Ints, source: Walkable) -> Iterator[Ints]:
    """The problems, longest first, in batches that fit in memory. `sizes` bounds each one's particles."""
    room = np.minimum(capped_width(MOST_PARTICLES, source), MOST_TOKENS / np.clip(lengths, 1, LONGEST_WINDOW))
    order = np.argsort(-lengths, kind="stable")
    filled = np.cumsum((sizes / room)[order]).astype(np.int64)
    if len(order):
        yield from np.split(order, np.flatnonzero(np.diff(filled)) + 1)


def distinct_columns(keys: Ints) -> tuple[Ints, Ints]:
    """The inverse and the index that `np.unique(keys[::-1], axis=1)` gives, several times sooner."""
    order = np.lexsort(keys)
    is_first = np.ones(len(order), dtype=bool)
    is_first[1:] = np.any(keys[:, order[1:]] != keys[:, order[:-1]], axis=0)
    groups = np.empty(len(order), dtype=np.int64)
    groups[order] = np.cumsum(is_first) - 1
    return groups, order[is_first]


def log_totals(groups: Ints, weights: Floats, count: int) -> Floats:
    """log Σ exp(weights) in each of `count` groups. The weights are finite."""
    peaks = np.full(count, -np.inf)
    np.maximum.at(peaks, groups, weights)
    return peaks + safe_log(np.bincount(groups, np.exp(weights - peaks[groups]), count))


def draw_within(groups: Ints, weights: Floats, wanted: Ints, rng: np.random.Generator) -> Ints:
    """For each `wanted` group, one of its entries, in proportion to exp(weights). `groups` is sorted."""
    shares = np.exp(weights - log_totals(groups, weights, groups[-1] + 1)[groups])
    cumulative = np.cumsum(shares)
    first, stop = np.searchsorted(groups, wanted), np.searchsorted(groups, wanted, side="right")
    targets = cumulative[first] - shares[first] + rng.random(len(wanted))
    return np.clip(np.searchsorted(cumulative, targets, side="right"), first, stop - 1)


def ranks(groups: Ints, weights: Floats) -> Ints:
    """Each entry's rank in its group, from 0 for the heaviest."""
    order = np.lexsort((-weights, groups))
    ranks = np.empty(len(order), dtype=np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return ranks

"""Sums and maxima over all context trees, and the trees themselves in order of probability."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqprob.models.counts.tree import ABSENT, ROOT, NGramTree
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.validation import require_memory

TIE = 1e-9  # nats: a split must gain more than rounding can

Context = tuple[int, ...]  # oldest symbol first


class Leaves(NamedTuple):
    """One tree."""

    symbols: Ints  # (leaves, at least 1): oldest first, after as many ABSENT as it takes
    nodes: Ints  # in the trie; ABSENT for a context that has no counts
    log_joint: float  # of the tree and the data

    @property
    def depth(self) -> int:
        return int(np.sum(self.symbols != ABSENT, axis=1).max())


@dataclass(frozen=True, eq=False)
class Splits:
    """The choice at each context: to stop, or to split it by the symbol before, which may be the start.

    A context must stop if it has `depth` symbols or reaches back to the start.
    """

    tree: NGramTree
    log_likelihoods: Floats  # (contexts,): of each one's counts, if it is a leaf
    is_seen: Bools  # (contexts,)
    symbols: Ints  # that can come before another
    depth: int
    log_split: float  # the prior's

    @property
    def log_stop(self) -> float:
        return float(np.log1p(-np.exp(self.log_split)))

    def weigh(self, combine: np.ufunc) -> tuple[Floats, Floats]:
        """The log-probability of stopping at each context, and of splitting it, with the data below it.

        The subtrees of a split are summed if `combine` is `logaddexp`, or else the best is taken.
        """
        tree, stops, splits = self.tree, self.log_likelihoods.copy(), np.full(len(self.is_seen), -np.inf)
        unseen = self.log_stop if combine is np.maximum else 0.0
        for length in reversed(range(min(self.depth, tree.depth))):
            contexts, longer = tree.level(length), tree.level(length + 1)
            each = unseen * (length + 1 < self.depth)  # what a child with no data gives
            below = np.full(contexts.stop - contexts.start, self.log_split + each * len(self.symbols))
            if length + 1 < tree.depth:
                own = combine(stops[longer], splits[longer]) - each * ~tree.from_start[longer]
                below += np.bincount(
                    tree.suffixes[longer] - contexts.start, own * self.is_seen[longer], len(below)
                )
            stops[contexts] += self.log_stop * ~tree.from_start[contexts]
            splits[contexts] = np.where(tree.from_start[contexts], -np.inf, below)
        return stops, splits

    @cached_property
    def _best(self) -> tuple[float, Floats]:
        stops, splits = self.weigh(np.maximum)
        return float(max(stops[ROOT], splits[ROOT])), splits - stops

    @property
    def best(self) -> float:
        """The log-probability of the likeliest tree and the data."""
        return self._best[0]

    def likeliest(self, top: int) -> Iterator[Leaves]:
        """The `top` trees, best first. Each is the best one but for the choices that it reverses.

        A reversal has a fixed cost, given that all is chosen well below it. So every tree is one reversal
        away from a likelier one, at a context with no reversal below, and a best-first search finds them.
        """
        queue: list[tuple[float, list[Context]]] = [(0.0, [])]
        known: set[tuple[Context, ...]] = set()
        for remaining in range(top, 0, -1):
            if not queue:
                return
            cost, reversed_at = heapq.heappop(queue)
            symbols, nodes, gains, is_leaf = self._grow(reversed_at)
            yield Leaves(symbols[is_leaf], nodes[is_leaf], self.best - cost)
            settled = {context[cut:] for context in reversed_at for cut in range(len(context) + 1)}
            costs = np.abs(gains)
            for row in np.argsort(costs, kind="stable")[: remaining + len(settled)]:
                context = tuple(symbols[row][symbols[row] != ABSENT].tolist())
                choices = sorted([*reversed_at, context])
                if costs[row] < np.inf and context not in settled and tuple(choices) not in known:
                    known.add(tuple(choices))
                    heapq.heappush(queue, (cost + costs[row], choices))

    def _grow(self, reversed_at: list[Context]) -> tuple[Ints, Ints, Floats, Bools]:
        """Each context of one tree: its symbols, its node, the gain from a split, and if it is a leaf."""
        tree, levels, start = self.tree, [], self.tree.outcome_count
        symbols = np.empty((1, 0), dtype=np.int32)
        while len(symbols):
            length, nodes = symbols.shape[1], np.full(len(symbols), ROOT)
            for column in symbols.T:
                nodes = tree.child(nodes, column)
                nodes[nodes >= tree.context_count] = ABSENT
            nodes[~self.is_seen[nodes]] = ABSENT
            kept = (nodes != ABSENT) | ~np.any(symbols == start, axis=1)  # no sequence began so
            symbols, nodes = symbols[kept], nodes[kept]
            unseen = self.log_split + self.log_stop * ((length + 1 < self.depth) * len(self.symbols) - 1)
            gains = np.where(
                nodes == ABSENT, unseen if length < self.depth else -np.inf, self._best[1][nodes]
            )
            is_split = gains > TIE
            for context in reversed_at:
                is_split ^= len(context) == length and np.all(symbols == context, axis=1)
            levels.append((symbols, nodes, gains, ~is_split))
            older, count = np.append(self.symbols, start), int(is_split.sum())
            size = count * len(older)
            require_memory(32 * size * (length + 3), f"A tree of over {size:,} contexts", "Lower the depth.")
            symbols = np.column_stack(
                [np.tile(older, count), np.repeat(symbols[is_split], len(older), axis=0)]
            )
        ids, *columns = zip(*levels, strict=True)
        padded = [
            np.pad(own, ((0, 0), (len(levels) - own.shape[1], 0)), constant_values=ABSENT) for own in ids
        ]
        nodes, gains, is_leaf = map(np.concatenate, columns)
        return np.vstack(padded), nodes, gains, is_leaf

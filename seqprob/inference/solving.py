"""Exact forecasts of a model with few states, from every state and for every target at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from seqprob.inference.stepping import Walkable
from seqprob.utils.arrays import Floats, Ints

REMAINING = -1  # as a target: the number of symbols to come, in place of an outcome's probability
MOST_STATES = 1024
MOST_EDGES = 2**20
# After this many times the longest mean time to the end, under 2⁻⁴⁰ of the futures are still going (by
# Markov's inequality, each two such times at least halve them).
LIFETIMES = 80


class Graph(NamedTuple):
    """The states that a model can reach, and how it moves among them."""

    keys: Ints  # (states,), sorted
    probs: Floats  # (states, outcomes)
    successors: Ints  # (states, outcomes); any state for the end, or for an impossible outcome
    end: int | None

    @classmethod
    def of(cls, source: Walkable, given: Sequence[Any] | None, most: int | None = None) -> Graph | None:
        """Found breadth first, for one input. None if there are too many states."""
        end, state = source.vocabulary.end_id, source.start(1, given)
        keys, tables, links = np.array(source.state_keys(state), dtype=np.int64), [], []
        while len(keys) <= (most or min(MOST_STATES, MOST_EDGES / len(source.vocabulary))):
            tables.append(np.exp(source.next_log_probs(state)))
            links.append(np.zeros(tables[-1].shape, dtype=np.int64))
            rows, outcomes = np.nonzero((tables[-1] > 0) & (np.arange(len(source.vocabulary)) != end))
            if len(rows):
                after = source.advance(state, rows, outcomes)
                links[-1][rows, outcomes] = cast(Ints, source.state_keys(after))
            reached, firsts = np.unique(links[-1][rows, outcomes], return_index=True)
            if not (is_new := ~np.isin(reached, keys)).any():
                order = np.argsort(keys)
                successors = np.searchsorted(keys[order], np.vstack(links)[order]) % len(keys)
                return cls(keys[order], np.vstack(tables)[order], successors, end)
            state = source.advance(state, rows[firsts[is_new]], outcomes[firsts[is_new]])
            keys = np.append(keys, reached[is_new])
        return None

    def forecast(self, targets: Ints, horizon: float, most_steps: int) -> Floats | None:
        """(states, targets). None if that takes over `most_steps`, as when the chain may never end."""
        size, is_symbol = len(self.keys), np.arange(self.probs.shape[1]) != self.end
        moves = np.zeros((size, size))
        np.add.at(moves, (np.arange(size)[:, None], self.successors), self.probs * is_symbol)
        gains = np.where(targets == REMAINING, moves.sum(axis=1, keepdims=True), self.probs[:, targets])
        # A target counts once, so what follows its first occurrence is taken off again.
        recurs = (targets != REMAINING) & is_symbol[targets]
        repeats, successors = gains * recurs, self.successors[:, targets]
        visits = self._visits(moves) if horizon > LIFETIMES else None
        if visits is not None and horizon > LIFETIMES * visits.sum(axis=1).max():
            solved = _first_occurrences(visits, repeats, successors)
            if solved is not None:
                return np.maximum(np.where(recurs, solved, visits @ gains), 0)
        if horizon > most_steps:
            return None
        values, places = np.zeros(gains.shape), successors * len(targets) + np.arange(len(targets))
        for _ in range(int(horizon)):
            further = gains + moves @ values - repeats * values.take(places)
            if np.all(further <= values):  # they can only grow, so they have converged
                break
            values = np.maximum(further, values)
        return values

    def _visits(self, moves: Floats) -> Floats | None:
        """The fundamental matrix: the mean number of visits to each state before the end, from each."""
        if self.end is None:
            return None
        try:
            visits = cast(Floats, np.linalg.inv(np.eye(len(moves)) - moves))
        except np.linalg.LinAlgError:
            return None
        # Every future ends once, which also tests the solver's accuracy.
        return visits if np.allclose(visits @ self.probs[:, self.end], 1, rtol=1e-8) else None


def _first_occurrences(visits: Floats, probs: Floats, successors: Ints) -> Floats | None:
    """(states, targets): the chance that each target occurs before the end. None if there are too many.

    A target that occurs has exactly one last occurrence. So its chance is the mean number of its occurrences,
    each times the chance y that no other follows from the state that it leads to. Those states themselves
    give a linear system for y, with an unknown for each pair of a target and such a state.
    """
    size, (rows, columns) = len(visits), np.nonzero(probs)
    pairs, pair_of = np.unique(columns * size + successors[rows, columns], return_inverse=True)
    if len(pairs) > 2 * MOST_STATES:
        return None
    targets, states = np.divmod(pairs, size)
    entries = np.zeros((size, len(pairs)))
    entries[rows, pair_of] = probs[rows, columns]
    counts = visits @ entries
    system = np.eye(len(pairs)) + counts[states] * (targets[:, None] == targets)
    chances = np.zeros(probs.shape)
    np.add.at(chances.T, targets, (counts * np.linalg.solve(system, np.ones(len(pairs)))).T)
    return chances

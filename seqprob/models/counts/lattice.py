"""Exact sums over gaps for a model that remembers a few symbols: forward-backward over their fillings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.inference.gaps import all_symbols
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of

BEFORE_START = -1
MOST_NGRAMS = 2**20  # the fillings of all distinct windows
MOST_TERMS, TERMS_PER_TOKEN = 2**23, 32  # the fillings of all tokens' windows: the work of one pass


class Expectation(NamedTuple):
    scores: Floats  # (tokens,): the log-probability of each, given what was seen before it
    counts: Floats  # (n-grams,): the expected count of each


class Lattice:
    """The ways to fill the gaps in each token's window, which is the token and the `order` before it.

    Equal windows are stored once. With `by_position`, only those at the same position count as equal.

    Attributes:
        ngrams: Each filling of each distinct window, as a short sequence. Gaps take the values `fillers`.
        steps: (n-grams,) the position of the window's token; without `by_position`, of its first occurrence.
        is_observed: (n-grams,) whether the window has no gap.
    """

    def __init__(self, data: Encoded, order: int, fillers: Ints, *, by_position: bool = False) -> None:
        from seqprob.models.counts.kernels import Windows

        self.data, base = data, len(fillers)
        distinct = _distinct_windows(data, min(order, int(data.lengths.max()) - 1), by_position)
        is_gap = distinct.symbols == data.vocabulary.gap_id
        fillings = base ** is_gap.sum(axis=1)
        firsts, owners = offsets_of(fillings), np.repeat(np.arange(len(fillings)), fillings)

        # A filling's number within its window, written in `base`, has a digit for each gap.
        numbers = (np.arange(len(owners)) - firsts[owners])[:, None]
        place_values = base ** (is_gap[:, ::-1].cumsum(axis=1)[:, ::-1] - is_gap)
        digits = numbers // place_values[owners] % base
        filled = np.where(is_gap[owners], fillers[digits], distinct.symbols[owners])
        inside = filled != BEFORE_START
        tokens, offsets = filled[inside].astype(np.int32), offsets_of(inside.sum(axis=1))
        self.ngrams = Encoded(tokens, offsets, np.ones(len(owners)), data.vocabulary)
        self.steps = distinct.positions[owners]
        self.is_observed: Bools = ~is_gap.any(axis=1)[owners]

        self._window_of_token, self._window_of_ngram = distinct.ids, owners
        self._windows = Windows(
            firsts=firsts[distinct.ids],
            fillings=fillings[distinct.ids],
            choices=np.where(is_gap[:, -1], base, 1)[distinct.ids],
            states=(base ** is_gap[:, 1:].sum(axis=1))[distinct.ids],
            is_first=data.positions == 0,
        )
        self._state_offsets = offsets_of(self._windows.states)

    @property
    def lasts(self) -> Ints:
        """Where the token itself stands in each of `ngrams`."""
        return self.ngrams.offsets[1:] - 1

    def observed_totals(self, weights: Floats) -> Floats:
        """How often each of `ngrams` was observed whole, given a weight for each sequence."""
        totals = np.bincount(self._window_of_token, np.repeat(weights, self.data.lengths))
        return np.asarray(totals[self._window_of_ngram] * self.is_observed, dtype=np.float64)

    def token_scores(self, log_probs: Floats) -> Floats:
        """(tokens,) each one's log-probability given what was seen before it.

        `log_probs` is (n-grams,): that of each n-gram's last token after the others.
        """
        return self._forward(log_probs)[0]

    def e_step(self, log_probs: Floats) -> Expectation:
        """`token_scores`, and the expected counts."""
        from seqprob.models.counts.kernels import backward_over_fillings

        scores, filtered = self._forward(log_probs)
        counts = backward_over_fillings(
            self._windows, log_probs, self._state_offsets, filtered, scores, self.data.token_weights
        )
        return Expectation(scores, counts)

    def _forward(self, log_probs: Floats) -> tuple[Floats, Floats]:
        from seqprob.models.counts.kernels import forward_over_fillings

        filtered = np.full(self._state_offsets[-1], -np.inf)
        return forward_over_fillings(self._windows, log_probs, self._state_offsets, filtered), filtered


class _DistinctWindows(NamedTuple):
    symbols: Ints  # (windows, order + 1), oldest first
    positions: Ints  # (windows,): of the first token that has the window
    ids: Ints  # (tokens,): each token's window


def _distinct_windows(data: Encoded, order: int, by_position: bool) -> _DistinctWindows:
    positions, radix = data.positions, data.vocabulary.gap_id + 2
    columns = [
        np.where(positions >= back, np.roll(data.tokens, back), BEFORE_START) for back in range(order, -1, -1)
    ]
    ids = positions if by_position else np.zeros_like(positions)
    for column in columns:  # renumbered after each column, so that no key grows with the order
        _, examples, ids = np.unique(ids * radix + column + 1, return_index=True, return_inverse=True)
    return _DistinctWindows(
        np.column_stack([column[examples] for column in columns]), positions[examples], ids
    )


def gap_scores(
    data: Encoded, order: int, score: Callable[[Lattice], Floats], *, by_position: bool = False
) -> Floats | None:
    """`score_gaps` for a model that can `score` the n-grams of a lattice."""
    fillers = all_symbols(data.vocabulary)
    if not is_small(data, order, fillers, by_position):
        return None
    lattice = Lattice(data, order, fillers, by_position=by_position)
    return lattice.token_scores(score(lattice))


def is_small(data: Encoded, order: int, fillers: Ints, by_position: bool) -> bool:
    """Whether the fillings are few enough for a lattice."""
    running = np.append(0, np.cumsum(data.gaps))
    stops = np.arange(1, len(running))
    counts = running[stops] - running[stops - 1 - np.minimum(data.positions, order)]  # gaps in each window
    if not len(fillers) or counts.max() * np.log(len(fillers)) > np.log(MOST_NGRAMS):
        return False
    terms = np.sum(float(len(fillers)) ** counts[counts > 0])
    # However long the data, each place of a window holds one of the symbols, either seen or filled in.
    distinct = float(2 * len(data.vocabulary)) ** min(order + 1, 20)
    if by_position:
        distinct *= data.lengths.max()
    return bool(min(terms, distinct) <= MOST_NGRAMS and terms <= MOST_TERMS + TERMS_PER_TOKEN * len(counts))

"""Exact sums over gaps for a model that remembers a few symbols: forward-backward over their fillings."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints, offsets_of
from seqprob.data.encoded import Encoded
from seqprob.inference.gaps import all_symbols

BEFORE_START = -1
MOST_NGRAMS = 2**20  # the fillings of all distinct windows
MOST_TERMS, TERMS_PER_TOKEN = 2**23, 32  # the fillings of all tokens' windows: the work of one pass


class Windows(NamedTuple):
    """For each token, where the fillings of its window are, and how they join those of its neighbours.

    Fillings are numbered with the oldest gap as the highest digit. So filling `f` comes from the context
    `f // fans`, and leads to the context `f % contexts`.
    """

    firsts: Ints
    sizes: Ints
    fans: Ints
    contexts: Ints
    begins: Bools  # a sequence


class Lattice:
    """A token's window is itself and the `order` before it. `ngrams` holds each filling of each distinct one.

    With `by_position`, equal windows at different `steps` are distinct.
    """

    def __init__(self, data: Encoded, order: int, fillers: Ints, *, by_position: bool = False) -> None:
        self.data, base, gap = data, len(fillers), data.vocabulary.gap_id
        positions, order = data.positions, min(order, int(data.lengths.max()) - 1)
        columns = [
            np.where(positions >= back, np.roll(data.tokens, back), BEFORE_START)
            for back in range(order, -1, -1)
        ]
        kinds = positions * by_position
        for column in columns:
            _, examples, kinds = np.unique(
                kinds * (gap + 2) + column + 1, return_index=True, return_inverse=True
            )
        distinct = np.column_stack([column[examples] for column in columns])
        is_gap = distinct == gap
        sizes = base ** is_gap.sum(axis=1)
        firsts, owners = offsets_of(sizes), np.repeat(np.arange(len(sizes)), sizes)
        digits = base ** (is_gap[:, ::-1].cumsum(axis=1)[:, ::-1] - is_gap)
        numbers = (np.arange(len(owners)) - firsts[owners])[:, None]
        filled = np.where(is_gap[owners], fillers[numbers // digits[owners] % base], distinct[owners])
        inside = filled != BEFORE_START
        tokens, offsets = filled[inside].astype(np.int32), offsets_of(inside.sum(axis=1))
        self.ngrams = Encoded(tokens, offsets, np.ones(len(owners)), data.vocabulary)
        self.steps, self.kinds, self._owners = positions[examples][owners], kinds, owners
        self.is_observed: Bools = ~is_gap.any(axis=1)[owners]  # for each of `ngrams`
        fans, contexts = base ** is_gap[:, -1].astype(np.int64), base ** is_gap[:, 1:].sum(axis=1)
        self._windows = Windows(firsts[kinds], sizes[kinds], fans[kinds], contexts[kinds], positions == 0)

    @property
    def lasts(self) -> Ints:
        """Where the token itself stands in each of `ngrams`."""
        return self.ngrams.offsets[1:] - 1

    def observed_totals(self, weights: Floats) -> Floats:
        """How often each of `ngrams` was observed whole, given a weight for each sequence."""
        totals = np.bincount(self.kinds, np.repeat(weights, self.data.lengths))
        return np.asarray(totals[self._owners] * self.is_observed, dtype=np.float64)

    def sum_over(self, log_probs: Floats, *, count: bool) -> tuple[Floats, Floats]:
        """Each token's score given what was seen before it, and if asked, each n-gram's expected count.

        `log_probs` has that of each n-gram's last token after the others.
        """
        from seqprob.models.counts.kernels import sum_over_fillings

        weights = self.data.token_weights if count else np.empty(0)
        return sum_over_fillings(*self._windows, np.array(log_probs), weights)


def gap_scores(
    data: Encoded, order: int, score: Callable[[Lattice], Floats], *, by_position: bool = False
) -> Floats | None:
    """`score_gaps` for a model that can `score` the n-grams of a lattice."""
    fillers = all_symbols(data.vocabulary)
    if not is_small(data, order, fillers, by_position):
        return None
    lattice = Lattice(data, order, fillers, by_position=by_position)
    return lattice.sum_over(score(lattice), count=False)[0]


def is_small(data: Encoded, order: int, fillers: Ints, by_position: bool) -> bool:
    """Whether the fillings are few enough for a lattice."""
    running = np.append(0, np.cumsum(data.gaps))
    stops = np.arange(1, len(running))
    counts = running[stops] - running[stops - 1 - np.minimum(data.positions, order)]
    if not len(fillers) or counts.max() * np.log(len(fillers)) > np.log(MOST_NGRAMS):
        return False
    terms = np.sum(float(len(fillers)) ** counts[counts > 0])
    # However long the data, a window's places can only hold so many symbols, seen or filled in.
    distinct = float(2 * len(data.vocabulary)) ** min(order + 1, 20) * (
        data.lengths.max() if by_position else 1
    )
    return bool(min(terms, distinct) <= MOST_NGRAMS and terms <= MOST_TERMS + TERMS_PER_TOKEN * len(counts))

"""Parameter draws: copies of a fit that vary as its error does, and the intervals that follow from them."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.inference.completions import scoring_observed
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.intervals import student

FEWEST_DRAWS, MOST_DRAWS = 16, 64
MOST_UNITS = 4096
STRAY_SHARE = 0.05  # of a draw's steps after a context, if that is more than one step
LEAST_INFORMATION = 0.05  # the share that open cases are taken to leave, at the least


class Draws(NamedTuple):
    members: Sequence[Any]  # distributions
    freedom: float = math.inf  # the degrees of freedom of the data behind them: its independent units, less 1

    def multiplier(self, level: float) -> float:
        """Student's t, since a spread is uncertain with few units, and with few draws."""
        return float(student(1 / (1 / self.freedom + 1 / (len(self.members) - 1)), level))


class Units(NamedTuple):
    """The independent units of training data: its groups, or else its sequences or blocks of text."""

    labels: Ints  # (tokens,): the unit of each
    weights: Floats  # (tokens,): within one copy of its unit
    copies: Floats  # (units,): a sequence whose weight is a count stands for that many units
    freedom: float  # their effective number, less one
    seed: int  # from the data, so that the draws of fits to other data are independent of these

    @classmethod
    def of(cls, data: Encoded) -> Units:
        seen = Observations.of(data)
        labels = np.unique(seen.clusters, return_inverse=True)[1]
        copies = seen.weights if seen.counted else np.ones(labels.max() + 1)
        weights = seen.weights / copies[labels]
        if len(copies) > MOST_UNITS:  # units that are merged at random vary as much, and take less time
            counts, ranks = np.unique(copies, return_inverse=True)
            lots = ranks * MOST_UNITS + np.random.default_rng(0).integers(MOST_UNITS, size=len(copies))
            lots, merged = np.unique(lots, return_inverse=True)
            labels, copies = merged[labels], counts[lots // MOST_UNITS]
        lengths = seen.data.lengths
        seed = zlib.crc32(data.tokens.astype(np.int32).tobytes())
        return cls(labels.repeat(lengths), weights.repeat(lengths), copies, seen.effective_count - 1, seed)

    def bootstrap(self, count: int) -> Floats:
        """(count, units): factors on the units' weights, by the Bayesian bootstrap (Rubin 1981).

        The usual shape of 1 gives a mean of G units only (G - 1) / (G + 1) of its variance. This gives all.
        """
        shape = max((self.freedom - 1) / (self.freedom + 1), 0.2)
        return np.random.default_rng(self.seed).gamma(
            shape * self.copies, 1 / shape, (count, len(self.copies))
        )


class Strays(NamedTuple):
    """A bootstrap cannot show a step that never occurred, so such a step is seen once in every 16th draw."""

    shares: Floats  # (contexts, outcomes)
    turns: Ints

    @classmethod
    def of(cls, is_unseen: Bools, once: Floats, rng: np.random.Generator) -> Strays:
        """`once`, (contexts,), is the share of a context that one independent step makes up."""
        steps = np.maximum(is_unseen.sum(axis=1) / FEWEST_DRAWS, 1)
        shares = np.minimum(once, np.maximum(once, STRAY_SHARE) / steps)
        return cls(is_unseen * shares[:, None], rng.integers(FEWEST_DRAWS, size=is_unseen.shape))

    def in_draw(self, number: int) -> Floats:
        return np.where(self.turns == number % FEWEST_DRAWS, self.shares, 0)


def inflation(data: Encoded, entries: Ints, complete: Floats) -> Floats:
    """The factor on each transition's error, where open cases add expectations to its count (Louis 1982).

    `entries` has the transition of each token, or -1, and `complete` the information n p (1 - p) of each.
    """
    lasts = data.lasts(entries)
    doubts = data.weights * (1 - data.by_sequence.get("shares", 1))
    missing = np.bincount(lasts + 1, doubts, len(complete) + 1)[1:]
    return 1 / np.maximum(1 - missing / np.maximum(complete, 1e-300), LEAST_INFORMATION)


@dataclass
class LazyErrors:
    """Holds the training data until a fit's errors are first needed, and then replaces it with them."""

    data: Encoded | None = None
    arrays: Mapping[str, Any] | None = None

    def made(self, make: Callable[[Encoded], Mapping[str, Any] | None]) -> Mapping[str, Any] | None:
        if (data := self.data) is not None:
            self.arrays, self.data = make(scoring_observed(data)), None
        return self.arrays

"""What is known of a case just after one of its events, and how the network is shown that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.covariates import CovariateCoding, offered
from seqprob.models.timed.network import Singles
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError

MOST_SYMBOLS = 64  # that are told apart; the rarer ones count as one
MOST_COUNTED = 30  # occurrences of a symbol
KNOTS = 10  # quantiles of a time, between which its effect is linear


def times_of(data: Encoded) -> Floats:
    if "event_times" not in data.by_step:
        raise SeqprobError(
            "Timed needs the time of each event, and these sequences have none. Read the file with time= "
            "(--time), or use Corpus(sequences, event_times=...)."
        )
    times: Floats = data.by_step["event_times"]
    return times


def waits_of(data: Encoded) -> Floats:
    """The wait before each token; NaN for a sequence's first, and for `END`."""
    return np.where(data.positions > 0, np.diff(times_of(data), prepend=0), np.nan)


class Past(NamedTuple):
    """Symbols are ranks, as `Features` gives them. Before a case's first event, they are -1 and waits 0."""

    symbols: Ints  # (rows, 2): the last, and the one before
    waits: Floats  # (rows, 2): before each of those
    began: Floats
    elapsed: Floats  # since then
    counts: Ints  # (rows, ranks)
    covariates: Singles

    def take(self, rows: Any) -> Past:
        return Past(*(each[rows] for each in self))

    def then(self, symbols: Ints, waits: Floats) -> Past:
        """After one more event in each row."""
        counts = self.counts + (symbols[:, None] == np.arange(self.counts.shape[1]))
        return Past(
            np.column_stack([symbols, self.symbols[:, 0]]),
            np.column_stack([waits, self.waits[:, 0]]),
            self.began,
            self.elapsed + waits,
            np.minimum(counts, MOST_COUNTED),
            self.covariates,
        )


class Features(NamedTuple):
    ranks: Ints  # of each outcome, and of a gap
    wait_knots: Floats
    elapsed_knots: Floats
    is_dated: bool
    coding: CovariateCoding

    @classmethod
    def learn(cls, data: Encoded) -> Features:
        """`data` has no `END`, here and below."""
        counts = np.bincount(data.tokens, ~data.gaps, len(data.vocabulary) + 1)
        size = min(int(np.count_nonzero(counts)), MOST_SYMBOLS)
        ranks = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), size)
        times, levels = times_of(data), np.linspace(0, 0.995, KNOTS + 1)
        elapsed = times - times[np.arange(len(times)) - data.positions]
        waits, ages = (np.quantile(each, levels) for each in (np.nan_to_num(waits_of(data)), elapsed))
        # Where most events come early, the quantiles alone would leave all late ones in one stretch.
        ages = np.append(ages, np.linspace(0, ages[-1], KNOTS))
        coding = CovariateCoding.learn(data, offered(data))
        return cls(ranks, np.unique(waits), np.unique(ages), data.is_dated, coding)

    @property
    def size(self) -> int:
        return int(self.ranks.max()) + 1

    def past(self, data: Encoded, steps: Ints) -> Past:
        """After each of these tokens."""
        ranks, times, positions = self.ranks[data.tokens], times_of(data), data.positions[steps]
        recent, is_there = np.column_stack([steps, steps - 1]), positions[:, None] >= [0, 1]
        counts = np.empty((len(steps), self.size), np.int8)
        for rank in range(self.size):
            running = np.append(0, np.cumsum(ranks == rank))
            counts[:, rank] = np.minimum(running[steps + 1] - running[steps - positions], MOST_COUNTED)
        return Past(
            np.where(is_there, ranks[recent], -1),
            np.nan_to_num(waits_of(data))[recent] * is_there,
            times[steps - positions],
            times[steps] - times[steps - positions],
            counts,
            self.coding.matrix(data).astype(np.float32)[np.searchsorted(data.offsets, steps, "right") - 1],
        )

    def of(self, past: Past, following: Ints | None = None) -> Singles:
        """(rows, features). The first are the next outcome, if it is given, and the last symbol."""
        symbols = [*([] if following is None else [self.ranks[following]]), *past.symbols.T]
        columns = [
            *(each[:, None] == np.arange(self.size) for each in symbols),
            np.log1p(past.counts, dtype=np.float32) / 2,
            *(_ramps(each, self.wait_knots) for each in past.waits.T),
            _ramps(past.elapsed, self.elapsed_knots),
            *(_calendar(past.began + past.elapsed) if self.is_dated else []),
            np.clip(past.covariates, -4, 4),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def saved(self) -> dict[str, Any]:
        return self._asdict() | {"coding": self.coding.saved()}

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Features:
        return cls(**{**saved, "coding": CovariateCoding.restored(saved["coding"])})


def _calendar(days: Floats) -> list[Floats]:
    """The day of the week, and the time of day."""
    angles = 2 * np.pi * days[:, None]
    return [(days[:, None] // 1 % 7 == np.arange(7)) / 2, np.sin(angles) / 2, np.cos(angles) / 2]


def _ramps(values: Floats, knots: Floats) -> Floats:
    """A column for each stretch between two knots, which rises from 0 to 1 along it."""
    return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1) / 2

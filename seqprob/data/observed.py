"""Sequences as they were observed: their weights, their clock, and what is known of their ends."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from seqprob.data import endings
from seqprob.data.rows import Rows
from seqprob.data.symbols import Outcome
from seqprob.utils.arrays import Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError, warn

DAY = 86_400  # seconds
FEW_OPEN, SURELY_OPEN = 0.01, 0.01  # a share of a log's cases, and a chance of having ended


class Observed(Rows):
    """The base of `Corpus`."""

    end: bool
    symbols: tuple[Outcome, ...]
    weight_kind: str
    named_absorbing: tuple[Outcome, ...] | None = None  # by the user, or from the whole of which it is a part
    waits: endings.Waits | None = None  # in the whole log, if its cases' silences tell anything

    @property
    def codes(self) -> Ints:
        """Indices into `symbols`, all sequences end to end."""
        return self.by_step["codes"]

    @cached_property
    def ids(self) -> Sequence[Any] | None:
        return self._listed("ids")

    def name_of(self, row: int) -> Any:
        return row if self.ids is None else self.ids[row]

    @property
    def times(self) -> Floats | None:
        return self.by_sequence.get("times")

    @property
    def event_times(self) -> list[Floats] | None:
        """The time of each symbol, as an array for each sequence, or None. Dates count in days from 1970."""
        times = self.by_step.get("event_times")
        return None if times is None else np.split(times, self.offsets[1:-1])[: len(self)]

    @cached_property
    def finished(self) -> Floats:
        """The chance that each sequence has ended, or NaN where nothing tells."""
        if "finished" in self.by_sequence:
            return self.by_sequence["finished"]
        unknown = np.full(len(self), not self.end)
        if self.end and self.ends == "assumed" and self.inputs is None:
            unknown = endings.at_a_cap(self.lengths, self.weights)
        return read_only(np.where(unknown, np.nan, 1))

    @cached_property
    def absorbing(self) -> tuple[Outcome, ...]:
        """The states that are never left."""
        if self.named_absorbing is not None or self.end or self.inputs is not None:
            return self.named_absorbing or ()
        return endings.never_left(self, self.codes, self.symbols)

    def with_absorbing(self, states: Any) -> Self:
        named = tuple([states] if isinstance(states, str | int) else states)
        if absent := [state for state in named if state not in self.symbols]:
            raise SeqprobError(f"The absorbing state {absent[0]!r:.40} is in none of the sequences.")
        if exits := self.exits(named):
            state, (row, other) = next(iter(exits.items()))
            fix = "If it is repeated for as long as a case is seen, use end=False (--no-end)."
            raise SeqprobError(
                f"{state!r:.40} is named as absorbing, but in sequence {self.name_of(row)} "
                f"{other!r:.40} comes after it. {fix if other == state else 'Correct the one or the other.'}"
            )
        return self.replaced(named_absorbing=named)

    def exits(self, states: Sequence[Outcome]) -> dict[Outcome, tuple[int, Outcome]]:
        """Those of these states that are not absorbing here, each with a row and the symbol that shows it."""
        if not states:
            return {}
        before, after, rows = endings.neighbours(self, self.codes, self.symbols)
        is_named = np.array([symbol in states for symbol in self.symbols], dtype=bool)
        places = np.flatnonzero(is_named[before] & (self.end | (before != after)))
        places = places[np.unique(before[places], return_index=True)[1]]
        return {self.symbols[before[at]]: (int(rows[at]), self.symbols[after[at]]) for at in places}

    def with_finished(self, finished: Any) -> Self:
        if finished is True:
            return self.replaced(finished=None, ends="declared")
        if not self.end:
            raise SeqprobError("finished says which sequences have ended, but these have no end (end=False).")
        each = one_each("finished", [False] * len(self) if finished is False else finished, len(self)) or []
        is_unknown = [value is None or str(value) in ("nan", "<NA>") for value in each]
        values = [np.nan if unknown else value for value, unknown in zip(each, is_unknown, strict=True)]
        if odd := [value for value in values if value is not np.nan and value not in (0, 1)]:
            raise SeqprobError(f"Each entry of finished is True, False or None, not {odd[0]!r:.40}.")
        return self.replaced(finished=np.array(values, dtype=np.float64), ends="declared")

    def with_event_times(self, times: Floats, is_dated: bool) -> Self:
        """`times` has a time for each step, with dates as days."""
        if len(
            bad := np.flatnonzero(~(np.diff(times, prepend=0) * (self.positions > 0) >= 0) | np.isinf(times))
        ):
            row = int(np.searchsorted(self.offsets, bad[0], "right")) - 1
            raise SeqprobError(
                f"In sequence {self.name_of(row)}, the time of symbol {self.positions[bad[0]]} is missing, "
                "or runs backwards. Each symbol needs a time, no earlier than that of the one before."
            )
        timed = self.replaced(by_step={**self.by_step, "event_times": times}, is_dated=is_dated)
        if self.times is not None or not self.lengths.all():
            return timed
        spans = times[np.stack([self.offsets[:-1], self.offsets[1:] - 1], axis=1)]
        return timed.replaced(times=spans * (DAY if is_dated else 1))

    def as_time(self, time: Any) -> float:
        """A number or a date, on the scale of `event_times`."""
        if "event_times" not in self.by_step:
            raise SeqprobError("until needs the time of each event: event_times, or time= (--time) in read.")
        try:
            is_date, value = not isinstance(time, int | float | np.number), _seconds(time)
        except (TypeError, ValueError):
            value = np.nan
        if not np.isfinite(value) or is_date != self.is_dated:
            kind = "a date, such as '2014-07-01'" if self.is_dated else "a number"
            raise SeqprobError(f"Like the events' times, until must be {kind}, not {time!r:.40}.")
        return value / DAY if is_date else value

    def observed_until(self, until: float | None, *, infer: bool) -> Self:
        """The log as it stood at that time, or at its last. With `infer`, silence says what has ended."""
        times = self.by_step["event_times"]
        moment = times.max(initial=-np.inf) if until is None else until
        lengths = self.totals(times <= moment).astype(np.int64)
        rows = np.flatnonzero((lengths > 0) | (self.lengths == 0))
        if len(self) and not len(rows):
            raise SeqprobError("Every sequence begins after until, so nothing is left. Give a later time.")
        log = self.stretches(rows, self.offsets[rows], lengths[rows])._rescaled()
        log = log.replaced(until=np.fmin(moment, log.by_sequence.get("until", np.full(len(log), np.nan))))
        if log.times is not None and until is not None:
            log = log.replaced(times=np.minimum(log.times, moment * (DAY if self.is_dated else 1)))
        if not self.end:
            return log
        finished = np.where(lengths < self.lengths, 0, self.finished)[rows]
        log = log.replaced(finished=finished, ends="inferred" if infer else "declared")
        waits, seen = (
            endings.Waits.of(log, log.codes, log.symbols),
            np.flatnonzero(log.lengths * ~np.isnan(finished)),
        )
        if infer:
            finished = finished.copy()
            finished[seen] = waits.chance_of_end(
                log.codes[log.offsets[seen + 1] - 1], endings.silences(log)[seen]
            )
            # Even in a log of complete cases, the last one or two have had no time to show it.
            are_few = np.sum(1 - finished[seen]) < max(2, FEW_OPEN * len(log))
            if until is None and are_few:
                finished[finished >= SURELY_OPEN] = 1
        return log.replaced(finished=None if np.all(finished == 1) else finished, waits=waits)

    def settled(self, tell: Callable[[str], None] = warn) -> Self:
        """With what only the whole can show fixed, for its parts to share: a cap, and absorbing states."""
        corpus = self
        if self.named_absorbing is None:
            corpus = corpus.replaced(named_absorbing=self.absorbing)
            for state in self.absorbing:
                tell(
                    f"{state!r:.40} is never left, so it is taken as absorbing, and no model leaves it. "
                    "If it can be left, use absorbing=[] (--absorbing none)."
                )
        if self.end and self.ends == "assumed":
            capped = np.isnan(self.finished)
            corpus = corpus.replaced(finished=self.finished if capped.any() else None, ends="declared")
            if capped.any():
                tell(
                    f"Lengths pile up at {self.lengths.max():,}, so the {capped.sum():,} sequences of that "
                    "length are taken as cut there, and not as ended. If they have ended, use finished=True "
                    "(--finished true)."
                )
        return corpus

    def _rescaled(self) -> Self:
        return self.replaced(weights=checked_weights(self.weights, len(self), self.weight_kind))


def absorbing_in(train: Observed, *others: Observed | None) -> list[Outcome]:
    """The training data's absorbing states, but for any that another part leaves."""
    left = {state for part in others if part is not None for state in part.exits(train.absorbing)}
    return [state for state in train.absorbing if state not in left]


def one_each(name: str, values: Iterable[Any] | None, count: int) -> list[Any] | None:
    if values is None:
        return None
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise SeqprobError(f"{name} is a list with one entry for each sequence, not {values!r:.40}.")
    listed = values.tolist() if isinstance(values, np.ndarray) and values.dtype.kind != "M" else list(values)
    if len(listed) != count:
        raise SeqprobError(f"There are {count} sequences but {len(listed)} {name}; each needs one.")
    return listed


def checked_weights(values: Any, count: int, kind: str) -> Floats:
    try:
        weights = np.ones(count) if values is None else np.array(values, dtype=np.float64).reshape(count)
    except (TypeError, ValueError) as error:
        raise SeqprobError(f"Each weight must be a number: {error}.") from None
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        row = bad[0]
        raise SeqprobError(f"Sequence {row} has weight {weights[row]}; a weight is finite and 0 or more.")
    if kind == "sampling" and weights.any():
        weights /= weights.mean()
    return read_only(weights)


def checked_times(values: list[Any] | None) -> Floats | None:
    """(sequences, 2): the first and last time of each, with dates as seconds since 1970."""
    if not values:
        return None
    try:
        cells = np.array(values, dtype=object).reshape(len(values), -1)[:, [0, -1]]
        times = np.array([_seconds(cell) for cell in cells.flat]).reshape(-1, 2)
    except (TypeError, ValueError) as error:
        raise SeqprobError(f"Each time must be a number, a date or a (first, last) pair: {error}.") from None
    if len(bad := np.flatnonzero(~(times[:, 0] <= times[:, 1]))):  # NaN fails the comparison too
        row = bad[0]
        raise SeqprobError(f"Sequence {row} has the times {values[row]!r}: missing, or last before first.")
    return read_only(times)


def flat_times(rows: list[Any] | None, corpus: Observed) -> tuple[Floats, bool]:
    """The times end to end, and whether they were dates."""
    try:
        lengths = np.array([len(row) for row in rows or ()], dtype=np.int64)
        cells = [time for row in rows or () for time in row]
        are_dates = {not isinstance(time, int | float | np.number) for time in cells}
        times = np.array([_seconds(time) for time in cells], dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SeqprobError(
            f"event_times has a list of numbers or dates for each sequence: {error}."
        ) from None
    if len(bad := np.flatnonzero(lengths != corpus.lengths)):
        row = bad[0]
        raise SeqprobError(
            f"Sequence {row} has {corpus.lengths[row]} symbols but {lengths[row]} event_times."
        )
    if len(are_dates) > 1:
        raise SeqprobError("event_times mixes numbers with dates. Give all times in one unit.")
    return (times / DAY, True) if True in are_dates else (times, False)


def _seconds(time: Any) -> float:
    if isinstance(time, int | float | np.number):
        return float(time)
    if isinstance(time, timedelta):
        raise TypeError(f"{time} is a span; give it as a number")
    if getattr(time, "tzinfo", None):
        return float(time.timestamp())
    return float((np.datetime64(time) - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

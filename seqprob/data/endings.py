"""Whether sequences have ended: from their silence, from a cap on their length, or in an absorbing state."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqprob.data.rows import Rows
from seqprob.data.symbols import GAP, Outcome
from seqprob.utils.arrays import Bools, Floats, Ints, ranges

LEVEL = 0.001  # of the tests for a cap and for an absorbing state
ROUNDING = 1e-13  # of a time, relative to the largest
MOST_INFLATION = 10  # how many cases one wait that was seen may stand for
FEWEST_ROWS = 5  # that show a cap or an absorbing state


class Tails(NamedTuple):
    """For some silent cases, each symbol that was ever seen to follow their last one."""

    cases: Ints
    symbols: Ints
    chances: Floats  # that it comes next
    late: Floats  # that it comes next, and after a longer wait than the silence so far


@dataclass(frozen=True, eq=False)
class Waits:
    """The chance of each next symbol and wait, after each symbol, with no assumption about their shape.

    This is the Aalen-Johansen estimate, in which a case's silence since its last event is a censored wait.
    The chance that is left after the longest wait is that of the end.
    """

    symbols: Sequence[Outcome]
    pairs: Ints  # (pairs, 2): a symbol, and one that followed it; sorted
    durations: Floats  # the distinct waits, sorted
    keys: Ints  # for each wait that was seen: its pair × (len(durations) + 1) + its duration's place; sorted
    cumulative: Floats  # of those waits' chances, from 0
    ending: Floats  # (symbols,)

    @classmethod
    def of(cls, rows: Rows, codes: Ints, symbols: Sequence[Outcome]) -> Waits:
        """`codes` has each step's place in `symbols`. Without times, every wait is zero."""
        size, codes = len(symbols), codes.astype(np.int64)
        steps = np.flatnonzero(rows.positions > 0)
        steps = steps[codes[steps] != (symbols.index(GAP) if GAP in symbols else -1)]
        times = rows.by_step.get("event_times", np.zeros(len(codes)))
        waits = np.nan_to_num(times[steps] - times[steps - 1])
        # A case that is known to have ended waits for nothing. One that only seems so is still waiting.
        finished = rows.by_sequence.get("finished", np.ones(len(rows)))
        silent = np.flatnonzero((finished <= (rows.ends == "inferred")) & (rows.lengths > 0))
        after = np.append(codes[steps - 1], codes[rows.offsets[silent + 1] - 1])
        weights = np.append(np.repeat(rows.weights, rows.lengths)[steps], rows.weights[silent])
        chances, ending = _product_limit(after, np.append(waits, silences(rows)[silent]), weights, len(steps))
        if rows.ends == "inferred":  # else one wait that outlasts every silence would leave no case ended
            totals = np.bincount(after, weights)[after[: len(steps)]]
            excess = np.maximum(
                chances - MOST_INFLATION * weights[: len(steps)] / np.maximum(totals, 1e-300), 0
            )
            chances, ending = chances - excess, ending + np.bincount(after[: len(steps)], excess, len(ending))
        return cls._of_steps(symbols, codes[steps - 1] * size + codes[steps], waits, chances, ending)

    @classmethod
    def of_copies(cls, copies: Rows, codes: Ints, symbols: Sequence[Outcome]) -> Waits:
        """From open cases that are shared out: a copy's silence is a censored wait before its added symbol.

        It has only the chances of waits given both symbols. Unlike `of`, it does not take the silent cases
        to go on as the others did.
        """
        size, silence = len(symbols), copies.by_sequence["silences"]
        waits = np.diff(copies.by_step["event_times"], prepend=np.nan)
        steps = np.flatnonzero((copies.positions > 0) & ~np.isnan(waits))
        silent = np.flatnonzero((silence >= 0) & np.isnan(copies.lasts(waits)))  # a sample may cut it off
        places = np.append(steps, copies.offsets[silent + 1] - 1)
        pairs = codes[places - 1].astype(np.int64) * size + codes[places]
        pair = np.unique(pairs, return_inverse=True)[1]
        weights = copies.weights.repeat(copies.lengths)[places]
        chances, _ = _product_limit(pair, np.append(waits[steps], silence[silent]), weights, len(steps))
        chances *= np.bincount(pair, weights)[pair[: len(steps)]]
        return cls._of_steps(symbols, pairs[: len(steps)], waits[steps], chances, np.zeros(size))

    @classmethod
    def _of_steps(
        cls, symbols: Sequence[Outcome], steps: Ints, waits: Floats, chances: Floats, ending: Floats
    ) -> Waits:
        size, (pairs, pair) = len(symbols), np.unique(steps, return_inverse=True)
        durations, duration = np.unique(waits, return_inverse=True)
        order = np.argsort(keys := pair * (len(durations) + 1) + duration)
        cumulative, ending = np.append(0, np.cumsum(chances[order])), np.append(ending, np.ones(size))[:size]
        return cls(symbols, np.stack(np.divmod(pairs, size), 1), durations, keys[order], cumulative, ending)

    def tails(self, lasts: Ints, silence: Floats) -> Tails:
        """`lasts` are places in `symbols`, or -1."""
        firsts, stops = (np.searchsorted(self.pairs[:, 0], lasts + step) for step in (0, 1))
        cases, pair = np.repeat(np.arange(len(lasts)), stops - firsts), ranges(firsts, stops - firsts)
        passed, width = np.searchsorted(self.durations, silence, "right")[cases], len(self.durations) + 1
        start, late, stop = (
            self.cumulative[np.searchsorted(self.keys, pair * width + place)] for place in (0, passed, width)
        )
        return Tails(cases, self.pairs[pair, 1], stop - start, stop - late)

    def chance_of_end(self, lasts: Ints, silence: Floats) -> Floats:
        tails = self.tails(lasts, silence)
        going, ending = np.bincount(tails.cases, tails.late, len(lasts)), self.ending[lasts]
        return np.divide(ending, ending + going, out=np.ones(len(lasts)), where=going > 0)


def _product_limit(after: Ints, waits: Floats, weights: Floats, events: int) -> tuple[Floats, Floats]:
    """The chance of each of the first `events` waits, and what each symbol has left. Others are censored."""
    if not len(after):
        return np.zeros(0), np.zeros(0)
    order = np.lexsort((waits, after))  # stable, so a tie puts the event first
    after, weights, is_event = after[order], weights[order], order < events
    firsts, stops = (np.searchsorted(after, after, side) for side in ("left", "right"))
    totals = np.append(0, np.cumsum(weights))
    at_risk = totals[stops] - totals[:-1]
    hazards = np.divide(weights * is_event, at_risk, out=np.zeros(len(after)), where=at_risk > 0)
    logs = np.append(0, np.cumsum(np.log1p(-np.minimum(hazards, 1 - 1e-15))))
    chances, ending = np.empty(len(after)), np.ones(after[-1] + 1)
    chances[order] = np.exp(logs[:-1] - logs[firsts]) * hazards
    ending[after] = np.exp(logs[stops] - logs[firsts])
    return chances[:events], np.where(ending > 1e-9, ending, 0)


def silences(rows: Rows) -> Floats:
    """For how long each sequence was observed after its last event; -inf where that is not known."""
    if "until" not in rows.by_sequence or "event_times" not in rows.by_step:
        return np.full(len(rows), -np.inf)
    times = rows.by_step["event_times"]
    silence = rows.by_sequence["until"] - rows.lasts(times, np.nan)
    return np.where(np.isnan(silence), -np.inf, silence + ROUNDING * np.nanmax(np.abs(times), initial=0))


def at_a_cap(lengths: Ints, weights: Floats) -> Bools:
    """Which sequences were cut at a maximum length: they pile up there, though lengths were not rising."""
    none, longest = np.zeros(len(lengths), dtype=bool), lengths.max(initial=0)
    near = np.flatnonzero(lengths >= longest - 4)
    counts = np.bincount(lengths[near] - longest + 4, weights[near], 5)
    before, pile, peak = counts[:4], counts[4], counts[:4].max()
    is_rising = before[2:].sum() > 1.5 * before[:2].sum() + 2 * np.sqrt(before.sum())
    if pile < max(FEWEST_ROWS, 1.5 * peak) or np.count_nonzero(before) < 2 or is_rising:
        return none
    from scipy.special import betainc

    is_beyond_chance = betainc(pile, before.sum() + 1, 1 / (1 + np.count_nonzero(before))) < LEVEL
    return lengths == longest if is_beyond_chance else none


def never_left(rows: Rows, codes: Ints, symbols: Sequence[Outcome]) -> tuple[Outcome, ...]:
    """The states that last longer than even the most lasting of the others would by chance.

    A row that stops early counts as staying, since nothing is recorded after a death.
    """
    if len(rows) < FEWEST_ROWS or len(codes) <= len(rows):
        return ()
    size, (before, after, _) = len(symbols), neighbours(rows, codes, symbols)
    left = np.bincount(before[before != after], minlength=size)
    lasts = codes[rows.offsets[1:][rows.lengths > 0] - 1]
    is_early = rows.lengths[rows.lengths > 0] < rows.lengths.max()
    stays = np.bincount(np.append(before[before == after], lasts[is_early]), minlength=size)
    if not left.any():
        return ()
    lasting = ((stays + 1) / (stays + left + 2))[left > 0].max()
    is_found = (left == 0) & (lasting**stays < LEVEL * 10 / size)
    is_found &= np.bincount(lasts, minlength=size) >= FEWEST_ROWS
    return tuple(symbols[code] for code in np.flatnonzero(is_found).tolist() if symbols[code] is not GAP)


def neighbours(rows: Rows, codes: Ints, symbols: Sequence[Outcome]) -> tuple[Ints, Ints, Ints]:
    """Each observed symbol that has a later one in its row, the next such, and the row."""
    seen = codes != (symbols.index(GAP) if GAP in symbols else -1)
    owners, codes = np.repeat(np.arange(len(rows)), rows.lengths)[seen], codes[seen]
    same = owners[1:] == owners[:-1]
    return codes[:-1][same], codes[1:][same], owners[1:][same]

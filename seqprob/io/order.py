"""The order of each case's events: by their times, where those are beyond doubt."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from seqprob.data.observed import DAY
from seqprob.io.codes import NO_DATES, codes_among
from seqprob.io.table import Table
from seqprob.io.times import Times, may_be_times
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError

_YEAR = 365 * DAY
_CYCLES = {"days": ("year", "New Year", _YEAR), "clock": ("day", "midnight", DAY)}


def in_order(table: Table, cases: Ints, times: Times | None) -> Ints:
    """The rows by case and time. Ties keep the file's order, or its reverse if it runs backwards."""
    source, order = table.source, np.argsort(cases, kind="stable")
    follows = np.diff(cases[order]) == 0
    if times is None:
        if not (table.is_ordered or source.options.verbatim):
            _refuse_unused_times(table, order, follows)
        return order
    keys = [key for key in times.keys if key.any()]
    directions = np.zeros(len(follows), np.int64)
    for key in keys[::-1]:
        directions = np.where(steps := np.sign(np.diff(key[order])), steps, directions)
    falls, ties, rises = np.bincount(directions[follows] + 1, minlength=3)
    if not source.options.verbatim and not table.is_ordered:
        _refuse_placeholders(table, times)
    if falls and table.is_ordered:
        where = table.locate(order[1:][follows & (directions < 0)])
        source.warn(
            f"The times run backwards at {where}. The file's order is kept; --time {source.options.time} "
            "sorts by time."
        )
        return order
    is_backwards = bool(falls > 9 * rises + min(ties / 10, 2))
    for step in (1, -1)[: 1 + is_backwards]:  # a clock that passes midnight also seems to run backwards
        order, follows = order[::step], follows[::step]
        if falls and not source.options.verbatim:
            _refuse_restarts(table, times, order, follows)
    order = order[np.lexsort([key[order] for key in (*keys[::-1], cases)])]
    same_case = np.diff(cases[order]) == 0
    if tied := np.logical_and.reduce([same_case, *(np.diff(key[order]) == 0 for key in keys)]).sum():
        result = "are reversed with the rest" if is_backwards else "keep file order"
        source.note(f"Tied times: {tied:,} events have the time of the one before, and {result}.")
    if len(moved := order[1:][same_case & (np.diff(order) < 0)]):
        count, where = np.count_nonzero(np.bincount(cases[moved])), table.locate([moved.min()])
        if times.kind == "dates":  # shows how day, month and year were told apart
            where += f", read as {np.datetime64(int(times.keys[0][moved.min()]), 's')}".replace("T", " ")
        remark = (
            f"Sorted the events by time; {count:,} of the cases had them out of order (first at {where})."
        )
        source.note(remark, aloud=True)
    return order


def _refuse_placeholders(table: Table, times: Times) -> None:
    """A code in place of a time would sort its event first or last."""
    if times.kind == "numbers":
        codes = codes_among(table.source, np.unique(times.values) if times.values.min() < 0 else ())
        is_code = np.isin(times.values, list(map(float, codes)))
    else:  # such a date is real if the others are near it, or spread over centuries
        is_code = np.isin(times.values // DAY, np.array(NO_DATES, "M8[D]").astype(np.int64))
        others = times.values[~is_code]
        if times.kind != "dates" or not len(others) or np.ptp(others) > 200 * _YEAR:
            return
        is_code &= (times.values < others.min() - 10 * _YEAR) | (times.values > others.max() + 10 * _YEAR)
    if is_code.any():
        raise table.source.error(
            "the time is a code that usually means 'not known'. Correct it, or leave the row out with "
            "--where. If it is real, use --verbatim.",
            table.locate(np.flatnonzero(is_code)),
        )


def _refuse_restarts(table: Table, times: Times, order: Ints, follows: Ints) -> None:
    """Sorting would interleave the runs of a clock that starts again within a case."""
    values, source = times.values[order], table.source
    falls = np.flatnonzero(follows & (np.diff(values) < 0)) + 1
    if times.kind in _CYCLES:
        absent, turn, length = _CYCLES[times.kind]
        if len(turns := falls[values[falls - 1] - values[falls] > length / 2]):
            raise source.error(
                f"the times have no {absent}, and seem to pass {turn}. Add the column that has it, as in "
                f"--time {absent},TIME, or leave out --time to keep the file's order. To sort them as they "
                "are, use --verbatim.",
                table.locate(order[turns]),
            )
    if times.kind in ("numbers", "clock") and len(falls):
        bounds = np.union1d(falls, np.flatnonzero(np.append(np.append(True, ~follows), True)))
        at = np.searchsorted(bounds, falls)
        first, last, new, end = (values[i] for i in (bounds[at - 1], falls - 1, falls, bounds[at + 1] - 1))
        if np.mean((first < last) & (new < end) & (first < end) & (2 * new < first + last)) > 0.6:
            raise source.error(
                "the times start again within a case. If each trial has a clock of its own, add its column "
                "to --id, or put it first in --time. To sort them as they are, use --verbatim.",
                table.locate(order[falls]),
            )


def _refuse_unused_times(table: Table, order: Ints, follows: Ints) -> None:
    """With no `time` the file's order counts, unless each of its columns of times says otherwise."""
    doubted = []
    for name, values, least in _unused_times(table):
        steps = np.diff(values[order])[follows]
        falls, rises = np.sum(steps < 0), np.sum(steps > 0)
        if falls > least * (falls + rises):
            doubted.append(name)
        elif rises > 9 * falls:
            return
    if doubted:
        raise table.source.error(
            f"by the column {doubted[0]!r}, the events are not in order. To sort them, name it in --time; to "
            "keep the file's order, use --verbatim."
        )


def _unused_times(table: Table) -> Iterator[tuple[str, Floats, float]]:
    """Each such column's name and times, and the share of falls that is a doubt. Durations fall by chance."""
    source = table.source
    for name in table.spare(may_be_times):
        for order in (source.options.date_order, "dmy"):
            lenient = replace(source, options=replace(source.options, date_order=order))
            column = replace(table, source=lenient).column(name, trimmed=True)
            try:
                times = column.times()
            except SeqprobError:
                continue
            yield column.name, times.values, 0.2 if times.kind == "dates" else 0.9
            break

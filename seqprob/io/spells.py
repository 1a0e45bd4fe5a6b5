"""Spells: a row's state lasts from one step to another."""

import re
from dataclasses import replace

import numpy as np

from seqprob.data.observed import DAY
from seqprob.io.codes import CODES, marks_of
from seqprob.io.table import Column, Table
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.validation import require_memory

_LONGEST = 1_000_000  # steps: over a century of hours
_NO_END = re.compile(r"9999(\W?(12|99)(\W?(31|99))?)?([ T].*)?|(31\W?12|12\W?31|12)\W?9999( .*)?")


def spell_steps(states: Column, cases: Ints) -> tuple[Column, Ints, Ints]:
    """A symbol for each step, each case's length, and the rows in order."""
    table, source = states.table, states.table.source
    begins, ends, horizon = _bounds(table)
    order = np.lexsort((np.nan_to_num(ends, nan=np.inf), begins, cases))
    begins, ends, follows = begins[order], ends[order], np.diff(cases[order], prepend=-1) == 0
    distances = begins - np.roll(ends, 1)
    is_shared = np.sum(distances[follows] == 0) > np.sum(distances[follows] == 1)
    if is_shared:
        source.note("Spells begin where the last one ends, so an end is not a step of its spell.", aloud=True)
    stops, is_open = ends + (not is_shared), np.isnan(ends)
    if is_open.any():
        last = np.nanmax(np.append(stops, begins + 1)) if horizon is None else horizon + 1
        stops[is_open] = np.maximum(last, begins[is_open] + 1)
        source.note(
            f"The spell has no end in {table.locate(order[is_open])}, so it lasts to the last step that was "
            "observed. --until names another.",
            aloud=True,
        )
    holes = np.where(follows, begins - np.roll(stops, 1), 0)
    for bad, problem in [
        (ends < begins, "the spell ends before it begins. Correct it."),
        (
            np.maximum(stops - begins, holes) > _LONGEST,
            f"the spell, or the time before it, is above the limit of {_LONGEST:,} steps. Number longer "
            "steps, such as days or months, and leave the end of an open spell empty.",
        ),
        (holes < 0, "the spell begins before the last one has ended. Give each step one state."),
    ]:
        if bad.any():
            raise source.error(problem, table.locate(order[bad]))
    if len(empty := order[stops == begins]):
        source.warn(f"The spell in {table.locate(empty)} has no length, so it gives no step.")
    if len(late := order[holes > 0]) and not source.options.missing:
        source.note(f"No spell covers the steps before {table.locate(late)}, so they are gaps.", aloud=True)
    if np.ptp(begins[~follows]):
        source.note("The cases begin at different steps; each sequence starts at its own.", aloud=True)
    edges = np.stack([begins - holes, begins, stops], axis=1)
    counts = np.diff(edges if horizon is None else np.minimum(edges, horizon + 1)).astype(np.int64)
    require_memory(30 * float(counts.sum()), "Writing out the spells", "Use longer steps.")
    values = [*states.values, source.options.missing or ""]
    codes = np.stack([np.full(len(order), -1), states.codes[order]], axis=1)
    steps = Column.of(table, states.name, values).take(np.repeat(codes.ravel(), counts.ravel()))
    return steps, np.add.reduceat(counts.sum(axis=1), np.flatnonzero(~follows)), order


def _bounds(table: Table) -> tuple[Floats, Floats, float | None]:
    """The step at which each spell begins, that at which it ends (NaN if it is open), and that of `until`."""
    source, until = table.source, table.source.options.until
    columns = [column.single("step").mapped(str) for column in table.columns(source.options.spells)]
    if len(columns) != 2:
        raise source.error("--spells names two columns, the first and the last step: --spells begin,end.")
    begins, ends, none = columns[0].filled("step"), columns[1], {"", *CODES, *marks_of(source)}
    is_near = any(re.fullmatch(r"[5-9]\d{3}", begin) for begin in begins.values)  # so that 9999 is a step
    is_open = ends.holds(lambda end: end in none or (not is_near and _NO_END.fullmatch(end)))
    # Both columns are parsed as one, so that they agree on the order of day and month.
    cells = begins.cells + [
        begins.values[0] if lacks else end for end, lacks in zip(ends.cells, is_open, strict=True)
    ]
    rows = [*range(len(is_open))] * 2 + [0] * bool(until)
    both = Column.of(table.take(np.array(rows)), f"{begins.name},{ends.name}", cells + [until] * bool(until))
    times, count = both.times(), len(is_open)
    steps = times.values
    if times.kind == "dates":
        steps = steps / DAY
        days = steps.astype(np.int64).astype("M8[D]")
        is_first, is_last = ((days + shift).astype("M8[M]") == days + shift for shift in (0, 1))
        is_monthly = is_first[:count].all() and (is_first | is_last)[count : 2 * count].all()
        source.note(f"Each {'month' if is_monthly else 'day'} of a spell is a step.", aloud=True)
        steps = days.astype("M8[M]").astype(np.int64) + steps % 1 if is_monthly else steps
    if len(bad := np.flatnonzero((np.abs(steps) > 2**40) | (steps % 1 != 0))):
        raise both.error(bad[:1], "a spell begins and ends at a whole number, a day or a month.")
    source.options = replace(source.options, until=None)
    return steps[:count], np.where(is_open, np.nan, steps[count : 2 * count]), steps[-1] if until else None

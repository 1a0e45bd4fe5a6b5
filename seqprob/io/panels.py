"""Panels: a step for each wave of a regular grid, whether a wave is a column or a row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.endings import FEWEST_ROWS, at_a_cap
from seqprob.data.observed import DAY
from seqprob.data.symbols import GAP
from seqprob.io.codes import with_gaps
from seqprob.io.endings import settled
from seqprob.io.header import range_doubt, waves
from seqprob.io.source import Source, places
from seqprob.io.steps import OR_MISSING, coded_corpus, symbol_column
from seqprob.io.table import Column, Table
from seqprob.utils.arrays import Floats, Ints, offsets_of

SPARSEST = 4  # a grid has at most this many waves for each one at which someone was seen
REGULAR, NEARLY_ALL = 2 / 3, 0.9  # shares of the waits, and of the cases
_DIGITS = "0123456789"


class Grid(NamedTuple):
    places: Ints  # the wave of each time, from 0
    times: Floats  # of each wave
    is_calendar: bool  # the waves are years, quarters or months


def _grid(times: Floats, is_dated: bool) -> Grid | None:
    """The coarsest even grid that has all these times, unless most of it would be empty."""
    distinct, codes = np.unique(times, return_inverse=True)
    exact = distinct * (DAY if is_dated else 1)
    if len(distinct) < 2 or np.abs(exact).max() > 2**53 or np.abs(exact - np.round(exact)).max() > 1e-4:
        return None
    ticks = np.round(exact).astype(np.int64)
    is_calendar, into_month = not is_dated and 1800 <= ticks[0] < ticks[-1] <= 2200, None
    for shift in (0, DAY) if is_dated else ():  # the same day of each month, or its last
        months = (ticks + shift).astype("M8[s]").astype("M8[M]")
        into = ticks - months.astype("M8[s]").astype(np.int64)
        if not np.ptp(into):
            ticks, is_calendar, into_month = months.astype(np.int64), True, into[0]
            break
    step = np.gcd.reduce(np.diff(ticks))
    places = (ticks - ticks[0]) // step
    if places[-1] >= SPARSEST * len(distinct):
        return None
    ticks = ticks[0] + step * np.arange(places[-1] + 1)
    if into_month is not None:
        ticks = ticks.astype("M8[M]").astype("M8[s]").astype(np.int64) + into_month
    return Grid(places[codes], ticks / (DAY if is_dated else 1), is_calendar)


def long_panel(source: Source, log: Corpus) -> Corpus:
    """A table with a row for each case and time, as a panel if it is one."""
    options = source.options
    if options.session_gap:
        return log
    if log.end and (options.end or options.finished is not None or source.folder or len(log) < 2):
        return log
    grid = regular_grid(log)
    if grid is None or (log.end and not _is_panel(source, log, grid)):
        return log
    firsts = grid.places[log.offsets[:-1]]
    is_aligned = len(log) > 1 and np.mean(firsts == 0) >= 0.5
    firsts = firsts * (not is_aligned)
    panel = _spread(source, log.replaced(end=False), grid.places - np.repeat(firsts, log.lengths))
    times = grid.times[panel.positions + np.repeat(firsts, panel.lengths)]
    names = _wave_names(grid.times, log.is_dated)
    absent = len(panel.codes) - len(log.codes)
    if log.end or absent > 0:
        remark = f"The times are a regular grid from {names[0]} to {names[-1]}, so each wave is a step."
        if absent > 0:
            remark += f" Absent steps are gaps ({absent:,} in all)."
        if log.end:
            remark += " This is read as a panel, with no end. If a case ends at its last row, use --end."
        source.note(remark, aloud=True)
    return panel.with_event_times(times, log.is_dated).replaced(step_names=names if is_aligned else ())


def regular_grid(log: Corpus) -> Grid | None:
    """The grid, if no case has two rows at a wave, and most rows come at the wave after the one before."""
    if (grid := _grid(log.by_step["event_times"], log.is_dated)) is None:
        return None
    places, follows = grid.places, log.positions[1:] > 0
    waits = np.diff(places)[follows]
    if not len(waits) or not waits.all():
        return None
    is_held = np.bincount(places) > 0
    if len(places) >= FEWEST_ROWS * is_held.sum():  # a wave at which nobody was seen is no irregularity
        waits = np.diff(np.cumsum(is_held)[places])[follows]
    return grid if np.mean(waits == 1) >= REGULAR else None


def _is_panel(source: Source, log: Corpus, grid: Grid) -> bool:
    """Whether the cases stop because observation does. A log with a step a day has a grid too."""
    firsts, lasts = grid.places[log.offsets[:-1]], grid.places[log.offsets[1:] - 1]
    is_followed = np.bincount(log.codes[:-1][log.positions[1:] > 0], minlength=len(log.symbols)) > 0
    has_closed, reaches = ~is_followed[log.codes[log.offsets[1:] - 1]], lasts == lasts.max()
    if grid.is_calendar:
        return True
    if len(log) < FEWEST_ROWS or np.mean(firsts == 0) < 0.5 or has_closed.mean() >= NEARLY_ALL:
        return False
    if np.mean(reaches | has_closed) >= NEARLY_ALL:  # nobody stops without a reason
        return bool(reaches.mean() >= 0.5)
    if reaches.mean() < 0.5 and not at_a_cap(lasts + 1, np.ones(len(log))).any():
        return False
    if np.any(lasts + 1 > log.lengths):  # the steps of a case would be numbered without holes
        return True
    raise source.error(
        f"{reaches.sum():,} of the {len(log):,} cases stop at the last time, and the others earlier. If this "
        "is a panel that some have left, use --no-end; if a case ends at its last row, use --end."
    )


def _wave_names(times: Floats, is_dated: bool) -> tuple[str, ...]:
    if not is_dated:
        return tuple(map(str, times.astype(np.int64).tolist()))
    moments = np.round(times * DAY).astype(np.int64).astype("M8[s]")
    unit = next(unit for unit in "YMDms" if np.all(moments.astype(f"M8[{unit}]") == moments))
    return tuple(moments.astype(f"M8[{unit}]").astype(str).tolist())


def _spread(source: Source, panel: Corpus, places: Ints) -> Corpus:
    """Each step at this place in its row, with gaps between. Gaps at the end of a row only shorten it."""
    symbols = [symbol for symbol in panel.symbols if symbol is not GAP]  # a gap is the last of them
    seen = panel.codes < len(symbols)
    rows, lengths = np.repeat(np.arange(len(panel)), panel.lengths)[seen], np.zeros(len(panel), np.int64)
    np.maximum.at(lengths, rows, places[seen] + 1)
    if shortened := np.count_nonzero(~seen[panel.offsets[1:][panel.lengths > 0] - 1]):
        source.note(f"Gaps at the end of a row only shorten it, as in {shortened:,} of the rows.")
    offsets = offsets_of(lengths)
    codes = np.full(offsets[-1], len(symbols), np.int32)
    codes[offsets[rows] + places[seen]] = panel.codes[seen]
    has_gaps = len(codes) > len(rows)
    return panel.with_steps(offsets, codes=codes).replaced(symbols=(*symbols, *[GAP] * has_gaps))


def wide_panel(table: Table, details: dict[str, Any]) -> Corpus:
    """A table with a column for each wave."""
    source = table.source
    symbols, steps = _steps(table)
    symbols = symbols.take(np.arange(len(symbols.codes)).reshape(len(steps), -1).T)
    _refuse_second_header(table, symbols.codes)
    filled = symbols.holds(lambda symbol: symbol != "" or source.options.gaps is not None)  # (rows, steps)
    lengths = filled.sum(axis=1)
    early = ~filled & (np.arange(len(steps)) < lengths[:, None])
    if len(gapped := np.flatnonzero(early.any(axis=1))):
        raise replace(symbols, name=steps[early[gapped[0]].argmax()]).empty_error(gapped, "cell", OR_MISSING)
    panel = coded_corpus(symbols.take(filled), lengths, end=False, **details).replaced(step_names=steps)
    panel, (places, names) = with_gaps(source, panel), _with_absent_waves(source, steps)
    if GAP in panel.symbols or len(names) > len(steps):
        panel = _spread(source, panel, places[panel.positions]).replaced(step_names=names)
    if np.any(lengths < len(steps)):
        panel = settled(source, panel)
        if len(short := np.flatnonzero(panel.lengths < len(names))):
            source.warn(
                f"The last cells are empty in {table.locate(short)}: read as shorter sequences. "
                "To keep them, name a symbol for them with --missing."
            )
    return panel


def _refuse_second_header(table: Table, codes: Ints) -> None:
    """A row of questions or of sums has a cell of its own at each step, while states recur."""
    if min(codes.shape) < 2 or len(codes) < 10 or table.source.options.verbatim:
        return
    is_unique = (np.bincount(codes.ravel()) == 1)[codes]
    odd = np.flatnonzero(is_unique.all(axis=1))
    if len(odd) and set(odd) <= {0, 1, len(codes) - 1} and is_unique.mean() < 0.25:
        raise table.source.error(
            "no other row has any of these cells, so this may be a second header or a row of totals. Delete "
            "it, or use --verbatim if it is data.",
            table.locate(odd),
        )


def _with_absent_waves(source: Source, names: tuple[str, ...]) -> tuple[Ints, tuple[str, ...]]:
    """Each column's wave, and the names of all waves. The numbers in the names say which are absent."""
    numbers, plain = np.array(waves(names), np.int64), (np.arange(len(names)), names)
    if len(numbers) < 3 or np.any(np.diff(numbers) <= 0) or not np.ptp(np.diff(numbers)):
        return plain
    if source.options.verbatim or numbers[-1] > 9999 or not (grid := _grid(numbers.astype(float), False)):
        source.note("The columns are unevenly numbered, but each is one step.", aloud=True)
        return plain
    stem = next(names[0][:at] for at in range(len(names[0]), -1, -1) if len({n[:at] for n in names}) == 1)
    stem = stem.rstrip(_DIGITS)
    tail = names[0][len(stem) :].lstrip(_DIGITS)
    width = len(names[0]) - len(stem) - len(tail)
    wraps = len(set(map(len, names))) == 1  # as p99, p00 do
    every = [f"{stem}{int(n) % 10**width if wraps else int(n):0{width}}{tail}" for n in grid.times]
    absent = [name for wave, name in enumerate(every) if wave not in grid.places]
    source.note(
        f"There is no column for the {places('wave', absent)}, so gaps stand there. With --verbatim, each "
        "column is one step.",
        aloud=True,
    )
    return grid.places, tuple(every)


def _steps(table: Table) -> tuple[Column, tuple[str, ...]]:
    """The symbols of all steps, one step after another and with its channels joined, and the steps' names."""
    source, header = table.source, table.header
    wanted = header.channels(source.options.columns or [])
    names = [[header.names[at] or f"#{at + 1}" for at in header.places(channel)] for channel in wanted]
    if len(set(map(len, names))) > 1:
        sizes = ", ".join(f"{len(own)} in {channel}" for channel, own in zip(wanted, names, strict=True))
        raise source.error(f"each channel needs a column for every step, but there are {sizes}.")
    for channel in wanted:
        is_listed = not isinstance(channel, str) or "," in channel or source.options.verbatim
        if not is_listed and (doubt := range_doubt(header.names, header.places(channel))):
            raise source.error(
                f"--columns {channel} {doubt}. Name a range by number, as in t1..t9, or a pattern, as in "
                "'t*', and join channels with +. To take these columns as they stand, use --verbatim."
            )
    numbers = {tuple(waves(own)) for own in names}
    if len(numbers - {()}) > 1 and not source.options.verbatim:
        raise source.error(
            f"the channels are numbered differently, from {[own[0] for own in names]}. To join them in "
            "order all the same, use --verbatim."
        )
    shared = numbers.pop() if len(numbers) == 1 < len(names) else ()
    symbols = symbol_column([table.stacked(channel) for channel in wanted])
    return symbols, tuple(map(str, shared or map("+".join, zip(*names, strict=True))))

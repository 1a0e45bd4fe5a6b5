"""Event logs: a row for each event, or for each spell."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.covariates import CovariateNote
from seqprob.data.observed import DAY
from seqprob.io.changing import with_long
from seqprob.io.codes import with_gaps
from seqprob.io.covariates import read_covariates, unit_columns
from seqprob.io.numbers import is_number
from seqprob.io.order import in_order
from seqprob.io.panels import long_panel, regular_grid
from seqprob.io.pieces import as_given
from seqprob.io.source import Source, nfc
from seqprob.io.spells import spell_steps
from seqprob.io.steps import (
    OR_MISSING,
    coded_corpus,
    kept_columns,
    names_column,
    symbol_column,
    with_finished,
)
from seqprob.io.table import Column, Table
from seqprob.utils.arrays import Ints, offsets_of, read_only

_OPENINGS = {"start", "started", "begin", "onset", "schedule", "assign", "waveform 1"}
_CLOSINGS = {
    "complete",
    "completed",
    "stop",
    "end",
    "offset",
    "finish",
    "spectrogram 1",
}  # Raven has two views


def event_log(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    symbols = symbol_column(table.columns(options.symbol), has_modifiers=True)
    if options.id:
        ids = names_column(table.columns(options.id), "id")
    else:
        ids = Column(table, "", [nfc(source.bare_path.stem)], np.zeros(len(table.rows), dtype=np.int64))
    if len(blanks := symbols.blanks()) and not options.gaps:
        raise symbols.empty_error(blanks, "symbol", OR_MISSING)
    cases = ids.codes  # numbered in the order in which the file first shows them
    _refuse_doubles(table, cases * len(symbols.values) + symbols.codes)

    times = table.times(options.time) if options.time else None
    lengths: Ints = np.bincount(cases)
    starts = offsets_of(lengths)[:-1]
    if options.spells:
        symbols, lengths, order = spell_steps(symbols, cases)
    else:
        symbols = symbols.take(order := in_order(table, cases, times))
    firsts, is_series = order[starts], not (options.id or source.id_optional or options.session_gap)
    details, changing = _case_details(table, cases), dict[str, Any]()
    if options.covariates:
        details["given"], changing = read_covariates(table, lambda own: _known_at_start(own, cases, firsts))
    corpus = coded_corpus(symbols, lengths, end=not (options.spells or is_series), ids=ids.values, **details)
    corpus = with_finished(table, corpus, order, cases[order]).replaced(columns=kept_columns(table, firsts))
    corpus = with_gaps(source, corpus.replaced(units=unit_columns(table, cases)))
    if times is not None:
        values, is_dated = times.values[order], times.kind in ("dates", "days")
        spans = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]
        corpus = corpus.replaced(times=read_only(np.stack(spans, axis=1)))
        if (
            not options.spells
            and np.isfinite(values).all()
            and np.all(np.diff(values)[corpus.positions[1:] > 0] >= 0)
        ):
            corpus = corpus.with_event_times(values / (DAY if is_dated else 1), is_dated)
    is_timed = "event_times" in corpus.by_step
    has_spare = len(table.header.used(options)) < sum(map(bool, table.header.names))
    if is_series and has_spare and options.end is None and not (is_timed and regular_grid(corpus)):
        raise source.error(
            f"an event log needs --id, the column that names each case: one of {table.header}. If all rows "
            "are one series, use --no-end."
        )
    corpus = with_long(source, long_panel(source, corpus) if is_timed else corpus, corpus, changing, order)
    if times is not None and is_timed and times.kind == "ranks":
        corpus = corpus.replaced(event_times=None)
    return (
        _sessions(source, corpus, times is not None and times.kind == "clock")
        if options.session_gap
        else corpus
    )


def _case_details(table: Table, cases: Ints) -> dict[str, Any]:
    options, details = table.source.options, dict[str, Any]()
    if options.weight:
        details["weights"] = _per_case(table.column(options.weight, trimmed=True), cases, "weight").weights()
    if options.group:
        details["groups"] = names_column(
            [_per_case(table.column(options.group), cases, "group")], "group"
        ).cells
    if options.given:
        inputs = _per_case(table.column(options.given), cases, "input").filled("input")
        details |= as_given(table.source, inputs.sequences(), inputs.table.locate, "label")
    return details


def may_be_phases(_: str, cells: Sequence[Any]) -> bool:
    return not (_OPENINGS | _CLOSINGS).isdisjoint(str(cell).strip().lower() for cell in cells)


def _refuse_doubles(table: Table, events: Ints) -> None:
    """Some logs have a row for an event's start and one for its end. `events` number each case's symbols."""
    for name in [] if table.source.options.verbatim else table.spare(may_be_phases):
        column = table.column(name, trimmed=True).mapped(str)
        phases = column.mapped(str.lower)
        opens, closes = phases.holds(_OPENINGS.__contains__), phases.holds(_CLOSINGS.__contains__)
        if opens.any() and np.isin(events[opens], events[closes]).mean() > 0.5:
            last = column.values[column.codes[closes.argmax()]]
            kept = f"!={last}" if last.lower() in ("stop", "end", "offset") else f"={last}"
            raise table.source.error(
                f"by the column {column.name!r}, an event has several rows. Keep one with --where "
                f"'{column.name}{kept}', or tell them apart by adding that column to --symbol."
            )


def _sessions(source: Source, log: Corpus, is_clock: bool) -> Corpus:
    """A new sequence after each pause. Those of one case form a group, unless there are groups already."""
    import pandas as pd

    text, gap = str(source.options.session_gap), np.nan
    if "event_times" not in log.by_step:
        raise source.error("--session-gap needs the time of each event, as a number or a date: use --time.")
    has_unit = log.is_dated or is_clock
    with suppress(ValueError):
        if is_number(text) != has_unit:
            gap = pd.Timedelta(text).total_seconds() if has_unit else float(text)
    if not gap > 0:
        kind = "a span, such as 30min or 2h" if has_unit else "a number above 0, in the times' own unit"
        raise source.error(f"for these times, --session-gap must be {kind}, not {text!r:.40}.")
    scale = DAY if log.is_dated else 1
    waits = np.diff(log.by_step["event_times"], prepend=0) * scale
    pauses = np.flatnonzero(waits > gap + (1e-5 if has_unit else 1e-9 * gap))  # more than rounding
    cut = log.replaced(row=np.arange(len(log))).blocks(pauses)
    rows = cut.by_sequence["row"]
    numbers, names = np.arange(len(cut)) - np.searchsorted(rows, rows) + 1, cut.ids or []
    cut = cut.replaced(
        row=None,
        times=None,
        ids=[f"{name}#{number}" for name, number in zip(names, numbers, strict=True)],
        groups=cut.groups or (names if len(log) > 1 else None),
        finished=np.nan_to_num(cut.finished, nan=1) if "finished" in cut.by_sequence else None,
    )
    source.note(f"Pauses of over {text} cut the events into {len(cut):,} sessions.", aloud=True)
    return cut.with_event_times(cut.by_step["event_times"], cut.is_dated)._rescaled()


def _known_at_start(column: Column, cases: Ints, firsts: Ints) -> Column | None:
    """A covariate's value for each case; None if it changes, or mostly appears after a case's first event."""
    may_change, filled = not column.table.source.options.spells, column.holds(bool)
    pairs = cases * len(column.values) + column.codes % len(column.values)
    if may_change and len(np.unique(pairs[filled])) > len(np.unique(cases[filled])):
        return None
    single = _per_case(column, cases, "value")
    late = len(column.take(firsts).blanks()) - len(single.blanks())
    if may_change and 2 * late > len(firsts) - len(single.blanks()):
        return None
    if late:
        column.table.source.warn(
            CovariateNote.on(
                column.name,
                f"The covariate {column.name!r} first appears after the first event in {late:,} of the "
                f"{len(firsts):,} cases. Unless it was known from the start, it gives away what happens "
                "later.",
            )
        )
    return single


def _per_case(column: Column, cases: Ints, what: str) -> Column:
    """A column with a row for each case. Logs give a case's attribute in all its events, or in only one."""
    filled = np.flatnonzero(column.single(what).holds(lambda cell: cell != ""))
    chosen = np.unique(cases, return_index=True)[1]
    known, earliest = np.unique(cases[filled], return_index=True)
    chosen[known] = filled[earliest]
    if len(clashes := filled[column.codes[filled] != column.codes[chosen[cases[filled]]]]):
        rows = np.array([chosen[cases[clashes[0]]], clashes[0]])
        one, other = column.take(rows).cells
        raise column.error(
            rows, f"one case has both {one!r:.40} and {other!r:.40}. Give each case one {what}."
        )
    return replace(column.take(chosen), table=column.table.take(chosen))

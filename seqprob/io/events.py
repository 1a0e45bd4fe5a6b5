"""Event logs: a row for each event, or for each spell."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqprob.data.corpus import DAY, Corpus
from seqprob.data.covariates import CovariateNote
from seqprob.io.advice import doubling_columns, single_view
from seqprob.io.covariates import read_covariates
from seqprob.io.gaps import with_gaps
from seqprob.io.panels import long_panel
from seqprob.io.pieces import as_given
from seqprob.io.source import nfc
from seqprob.io.steps import OR_MISSING, coded_corpus, kept_columns, symbol_column, with_finished
from seqprob.io.table import Column, Table, joined
from seqprob.io.times import Times
from seqprob.utils.arrays import Ints, offsets_of, read_only
from seqprob.utils.validation import require_memory

_LONGEST_SPELL = 1_000_000  # steps: over a century of hours


def event_log(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    symbols = symbol_column(table.columns(options.symbol))
    if options.id:
        ids = joined([part.filled("id") for part in table.columns(options.id)], "id")
    elif source.id_optional:
        ids = Column(table, "", [nfc(source.bare_path.stem)], np.zeros(len(table.rows), dtype=np.int64))
    else:
        raise source.error(
            f"an event log needs --id, the column that names each case: one of {table.header}."
        )
    if len(blanks := symbols.blanks()) and not options.gaps:
        raise symbols.empty_error(blanks, "symbol", OR_MISSING)
    _warn_of_doubles(table)

    cases = ids.codes  # numbered in the order in which the file first shows them
    lengths: Ints = np.bincount(cases)
    starts = offsets_of(lengths)[:-1]
    spells = [_whole_numbers(column) for column in table.columns(options.spells)]
    if len(spells) not in (0, 2):
        raise source.error("--spells names two columns, the first and the last step: --spells begin,end.")
    times = table.times(options.time) if options.time else None
    if spells:
        order = _sorted(table, cases, Times(spells[0].astype(np.float64), spells, "numbers"))
    else:
        order = np.argsort(cases, kind="stable") if times is None else _sorted(table, cases, times)
    firsts = order[starts]

    details: dict[str, Any] = {"ids": ids.values}
    if options.weight:
        details["weights"] = _per_case(table.column(options.weight, trimmed=True), cases, "weight").weights()
    if options.group:
        details["groups"] = _per_case(table.column(options.group), cases, "group").filled("group").cells
    if options.given:
        inputs = _per_case(table.column(options.given), cases, "input").filled("input")
        details |= as_given(source, inputs.sequences(), inputs.table.locate, "label")
    if options.covariates:
        details["given"] = read_covariates(table, lambda column: _known_at_start(column, cases, firsts))
    symbols = symbols.take(order)
    if spells:
        symbols, lengths = _expand_spells(symbols, spells[0][order], spells[1][order], starts, order)
    corpus = coded_corpus(symbols, lengths, end=not spells, **details)
    if times is not None:
        spans = [extreme.reduceat(times.values[order], starts) for extreme in (np.minimum, np.maximum)]
        corpus = corpus.replaced(times=read_only(np.stack(spans, axis=1)))
    corpus = with_finished(table, corpus, order, cases[order]).replaced(columns=kept_columns(table, firsts))
    corpus = with_gaps(source, corpus)
    if times is None or spells or np.any(np.diff(times.values[order])[np.diff(cases[order]) == 0] < 0):
        return corpus
    is_dated = times.kind in ("dates", "days")
    corpus = corpus.with_event_times(times.values[order] / (DAY if is_dated else 1), is_dated)
    corpus = long_panel(source, corpus)
    return corpus.replaced(event_times=None) if times.kind == "ranks" else corpus


def _sorted(table: Table, cases: Ints, times: Times) -> Ints:
    """The rows by case and time. The sort is stable, so equal times stay in file order."""
    source = table.source
    keys = [key for key in times.keys if key.any()]
    order = np.lexsort((*keys[::-1], cases))
    same_case = np.diff(cases[order]) == 0
    tied = np.logical_and.reduce([same_case, *(np.diff(key[order]) == 0 for key in keys)])
    if tied.any():
        source.note(
            f"Tied times: {tied.sum():,} events have the time of the one before, and keep file order."
        )
    moved = order[1:][same_case & (np.diff(order) < 0)]
    if len(moved):
        count, where = np.count_nonzero(np.bincount(cases[moved])), table.locate([moved.min()])
        if table.is_ordered:
            source.warn(
                f"In {count:,} of the cases the times run backwards, first at {where}. The file's order is "
                f"kept; --time {source.options.time} sorts by time."
            )
            return np.argsort(cases, kind="stable")
        if times.kind == "dates":  # shows how day, month and year were told apart
            where += f", read as {np.datetime64(int(times.keys[0][moved.min()]), 's')}".replace("T", " ")
        remark = (
            f"Sorted the events by time; {count:,} of the cases had them out of order (first at {where})."
        )
        source.note(remark, aloud=True)
    return order


def _warn_of_doubles(table: Table) -> None:
    options, header = table.source.options, table.header
    for index in sorted(doubling_columns(header.names) - header.used(options, ("symbol", "where"))):
        column = table.column(f"#{index + 1}", trimmed=True)
        if view := single_view(map(str, column.values)):
            symbols = [header.names[place] for place in (*header.places(options.symbol), index)]
            table.source.warn(
                f"By the column {column.name!r}, an event may have several rows, and each is read as a "
                f"symbol. Keep one with --where '{column.name}={view}', or tell them apart with "
                f"--symbol '{','.join(symbols)}'."
            )


def _whole_numbers(column: Column) -> Ints:
    values = column.filled("step").numbers()
    if len(bad := np.flatnonzero((np.abs(values) > 2**40) | (values != np.round(values)))):
        raise column.error(bad, "a spell begins and ends at a whole number. Number the steps.")
    return values.astype(np.int64)


def _expand_spells(states: Column, begins: Ints, ends: Ints, starts: Ints, rows: Ints) -> tuple[Column, Ints]:
    """A symbol for each step of each spell, and each case's length. The spells are in order."""
    source, options = states.table.source, states.table.source.options
    follows = np.ones(len(begins), dtype=bool)
    follows[starts] = False
    distances = begins - np.roll(ends, 1)
    is_shared = bool(follows.any() and not distances[follows].any())
    if is_shared:
        source.note(
            "Each spell begins where the last ends, so an end is not a step of its spell.", aloud=True
        )
    durations, holes = ends - begins + (not is_shared), (distances - (not is_shared)) * follows
    for bad, problem in [
        (ends < begins, "the spell ends before it begins. Correct it."),
        (
            np.maximum(durations, holes) > _LONGEST_SPELL,
            f"the spell, or the time before it, is above the limit of {_LONGEST_SPELL:,} steps. Number "
            "longer steps, such as days or months, and end an open spell at the last step that was observed.",
        ),
        (holes < 0, "the spell begins before the last one has ended. Give each step one state."),
        (
            (holes > 0) & (not options.gaps and not options.missing),
            f"no spell covers the step before{OR_MISSING}.",
        ),
    ]:
        if bad.any():
            raise source.error(problem, states.table.locate(rows[bad]))
    if len(set(begins[starts].tolist())) > 1:
        source.note("The cases begin at different steps; each sequence starts at its own.", aloud=True)
    require_memory(
        30 * float(np.sum(durations + holes, dtype=np.float64)), "Writing out the spells", "Use longer steps."
    )
    values = Column.of(states.table, states.name, [*states.values, options.missing or ""])
    codes = np.stack([np.full(len(holes), -1), states.codes], axis=1).ravel()
    steps = values.take(np.repeat(codes, np.stack([holes, durations], axis=1).ravel()))
    return steps, np.add.reduceat(durations + holes, starts)


def _known_at_start(column: Column, cases: Ints, firsts: Ints) -> Column:
    """A covariate's value for each case, with a warning if the case's first event lacks it."""
    single = _per_case(column, cases, "value")
    if late := len(column.take(firsts).blanks()) - len(single.blanks()):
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

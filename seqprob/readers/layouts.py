"""The three ways in which a table holds sequences: one a cell, one a row of steps, or one event a row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from seqprob.base.arrays import Ints, offsets_of
from seqprob.data.corpus import Corpus
from seqprob.readers.covariates import read_covariates
from seqprob.readers.gaps import with_gaps
from seqprob.readers.pieces import as_given, as_sequences, folded
from seqprob.readers.source import Source, places
from seqprob.readers.table import Column, Table

_OR_MISSING = ". If it was not observed, use --gaps NA; to make it a symbol, name one with --missing"


def corpus_from_table(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    if not len(table.rows):
        raise source.error("there are no sequences; the table has a header and no rows.")
    corpus = _event_log(table, table.column(options.symbol)) if options.symbol else _sequence_a_row(table)
    corpus = with_gaps(source, corpus)
    _warn_of_lookalikes(source, corpus)
    return corpus


def _warn_of_lookalikes(source: Source, corpus: Corpus) -> None:
    """Spreadsheets and web pages respell cells: 3 as 3.0, a space as a no-break space."""
    seen: dict[str, str] = {}
    for symbol in corpus.symbols if corpus.unit in (None, "label") else ():
        if isinstance(symbol, str):
            twin = seen.setdefault(re.sub(r"(?<=\d)\.0+$", "", " ".join(symbol.split())), symbol)
            if twin != symbol:
                source.warn(f"{twin!r} and {symbol!r} are two symbols. If they are one, spell them alike.")
                return


def _sequence_a_row(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    details = _row_details(table)
    steps = [table.column(name) for name in table.header.expand(options.columns or [])]
    if steps:
        details |= {"sequences": _panel(table, steps), "unit": options.unit, "end": False}
    elif options.column:
        details |= _cells(table.column(options.column))
    else:
        details["sequences"] = [[]] * len(table.rows)
    kept = {column.name: column.cells for column in _kept(table)}
    return source.corpus(**details).replaced(columns=kept, step_names=tuple(step.name for step in steps))


def _kept(table: Table) -> list[Column]:
    names = table.header.expand(table.source.options.keep or [])
    columns = [table.column(name) for name in names]
    if table.in_memory:  # a DataFrame's values are passed on as they are
        for name, column in zip(names, columns, strict=True):
            column.cells = list(table.raw_cells(table.header.find(name)[0]))
    return columns


def _row_details(table: Table) -> dict[str, Any]:
    source, options = table.source, table.source.options
    details: dict[str, Any] = {}
    if options.id and table.header.find(options.id):
        details["ids"] = table.column(options.id).filled("id")
        if repeated := [name for name, count in Counter(details["ids"]).items() if count > 1]:
            source.note(f"Several rows have the {places('id', repeated)}. For one event a row, use --symbol.")
    if options.group:
        details["groups"] = table.column(options.group).filled("group")
    if options.time:
        details["times"], _ = table.column(options.time).times()
    if options.weight:
        details["weights"] = table.column(options.weight).weights()
    if options.given:
        inputs = table.column(options.given)
        if blanks := inputs.blanks():
            source.warn(f"The input {inputs.name!r} is empty in {table.locate(blanks)}.")
        unit = "label" if options.columns else None
        details |= as_given(source, inputs.sequences(), table.locate, unit)
    if options.covariates:
        details["given"] = read_covariates(table, lambda column: column)
    return details


def _cells(column: Column) -> dict[str, Any]:
    table, source = column.table, column.table.source
    is_label = source.options.unit == "label"
    if blanks := column.blanks():
        if is_label:
            raise column.empty_error(blanks, "label")
        source.warn(f"Column {column.name!r} is empty in {table.locate(blanks)}: read as the empty sequence.")
    return as_sequences(source, column.sequences(keep_numbers=is_label), table.locate)


def _symbols(column: Column) -> list[Any]:
    source = column.table.source
    cells = folded(source, column.single("symbol"))
    # One object for each symbol: millions of equal strings, once reordered, would each be a cache miss.
    shared = {"": source.options.missing or ""}
    return list(map(shared.setdefault, cells, cells))


def _panel(table: Table, steps: Sequence[Column]) -> list[list[Any]]:
    rows = [list(row) for row in zip(*map(_symbols, steps), strict=True)]
    if table.source.options.gaps:
        return rows
    incomplete = [index for index, row in enumerate(rows) if "" in row]
    for index in incomplete:
        while rows[index] and rows[index][-1] == "":
            rows[index].pop()
    if gapped := [index for index in incomplete if "" in rows[index]]:
        raise steps[rows[gapped[0]].index("")].empty_error(gapped, "cell", _OR_MISSING)
    if incomplete:
        table.source.warn(
            f"The last cells are empty in {table.locate(incomplete)}: read as shorter sequences. "
            "To keep them, name a symbol for them with --missing."
        )
    return rows


def _event_log(table: Table, events: Column) -> Corpus:
    source, options = table.source, table.source.options
    if not options.id:
        raise source.error(
            f"an event log needs --id, the column that names each case: one of {table.header}."
        )
    symbols = _symbols(events)
    numbers: dict[Any, int] = {}  # cases keep the order in which the file first shows them
    cases = np.array(
        [numbers.setdefault(case, len(numbers)) for case in table.column(options.id).filled("id")]
    )
    if "" in symbols and not options.gaps:
        raise events.empty_error(events.blanks(), "symbol", _OR_MISSING)
    offsets = offsets_of(np.bincount(cases))
    details: dict[str, Any] = {"ids": list(numbers)}

    if options.time:
        times, keys = table.column(options.time).times()
        order = np.lexsort((keys, cases))  # stable, so equal times stay in file order
        began, ended = times[order[offsets[:-1]]], times[order[offsets[1:] - 1]]
        details["times"] = zip(began.tolist(), ended.tolist(), strict=True)
        _note_order(table, order, cases, keys)
    else:
        order = np.argsort(cases, kind="stable")
    firsts = order[offsets[:-1]].tolist()

    if options.weight:
        details["weights"] = _per_case(table.column(options.weight), cases, "weight").weights()
    if options.group:
        details["groups"] = _per_case(table.column(options.group), cases, "group").filled("group")
    if options.given:
        inputs = _per_case(table.column(options.given), cases, "input")
        inputs.filled("input")
        details |= as_given(source, inputs.sequences(), inputs.table.locate, "label")
    if options.covariates:
        details["given"] = read_covariates(table, lambda column: _known_at_start(column, cases, firsts))
    # Tuples, because the garbage collector stops watching them. A million lists would keep it busy.
    ordered = tuple(symbols[index] for index in order.tolist())
    sequences = [ordered[start:stop] for start, stop in pairwise(offsets.tolist())]
    kept = {column.name: [column.cells[index] for index in firsts] for column in _kept(table)}
    return source.corpus(sequences, unit=options.unit, **details).replaced(columns=kept)


def _note_order(table: Table, order: Ints, cases: Ints, keys: Ints) -> None:
    same_case = np.diff(cases[order]) == 0
    if tied := np.count_nonzero(same_case & (np.diff(keys[order]) == 0)):
        table.source.note(
            f"Tied times: {tied:,} events have the time of the one before, and keep file order."
        )
    if moved := len(np.unique(cases[order][1:][same_case & (np.diff(order) < 0)])):
        table.source.note(f"Sorted the events by time; {moved:,} of the cases had them out of order.")


def _known_at_start(column: Column, cases: Ints, firsts: Sequence[int]) -> Column:
    single = _per_case(column, cases, "value")
    if late := sum(column.cells[first] != cell for first, cell in zip(firsts, single.cells, strict=True)):
        column.table.source.warn(
            f"The covariate {column.name!r} first appears after the first event in {late:,} of the "
            f"{len(firsts):,} cases. Unless it was known from the start, it gives away what happens later."
        )
    return single


def _per_case(column: Column, cases: Ints, what: str) -> Column:
    """A column with a row for each case. Logs give a case's attribute in all its events, or in only one."""
    cells = column.single(what)
    chosen = np.unique(cases, return_index=True)[1].tolist()
    for index, (case, cell) in enumerate(zip(cases.tolist(), cells, strict=True)):
        known = cells[chosen[case]]
        if known == "" and cell != "":
            chosen[case] = index
        elif cell not in ("", known):
            raise column.error(
                [chosen[case], index],
                f"one case has both {known!r:.40} and {cell!r:.40}. Give each case one {what}.",
            )
    table = replace(column.table, rows=[column.table.rows[index] for index in chosen])
    return Column(table, column.name, [cells[index] for index in chosen])

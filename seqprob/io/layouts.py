"""The three ways in which a table holds sequences: one a cell, one a row of steps, or one event a row."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.io.changing import with_wide
from seqprob.io.codes import with_gaps
from seqprob.io.covariates import read_covariates, unit_columns
from seqprob.io.events import event_log
from seqprob.io.options import conditions
from seqprob.io.panels import wide_panel
from seqprob.io.pieces import as_given, as_sequences
from seqprob.io.source import Source, nfc, places
from seqprob.io.steps import kept_columns, names_column, with_finished
from seqprob.io.table import Column, Table, joined


def corpus_from_table(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    if not len(table.rows):
        raise source.empty("the table has a header and no rows")
    if options.where:
        table = _chosen_rows(table)
    corpus = event_log(table) if options.symbol else _sequence_a_row(table)
    _refuse_lookalikes(source, corpus)
    return corpus


def _chosen_rows(table: Table) -> Table:
    source, kept = table.source, np.ones(len(table.rows), dtype=bool)
    for name, values, is_wanted in conditions(source.options.where or {}):
        column = table.column(name, trimmed=True).single("value").mapped(str)
        wanted = set(map(nfc, values))
        kept &= column.holds(wanted.__contains__) == is_wanted
        if not kept.any():
            raise source.empty(f"--where leaves no row. The column {column.name!r} holds {column.some()}")
        loose = set(map(_loose_form, wanted))
        if is_wanted and (absent := wanted - set(column.values)):
            source.warn(f"No row has {min(absent)!r} in the column {column.name!r} (--where).")
        if alike := [value for value in column.values if _loose_form(value) in loose and value not in wanted]:
            source.warn(f"--where tells {alike[0]!r} from {values[0]!r}. To keep both, join them with a |.")
    source.note(f"Kept {np.sum(kept):,} of the {len(kept):,} {table.row_noun}s (--where).", aloud=True)
    return table.take(np.flatnonzero(kept))


def _loose_form(text: str, *, is_typed: bool = True) -> str:
    """A form that is equal for lookalikes, such as 3 and 3.0 or, if `is_typed`, school and SCHOOL."""
    plain = re.sub(r"(?<=\d)\.0+$", "", " ".join(text.split()))
    return (unicodedata.normalize("NFKC", plain).casefold().removesuffix(".") or plain) if is_typed else plain


def _refuse_lookalikes(source: Source, corpus: Corpus) -> None:
    if corpus.unit not in (None, "label") or source.options.verbatim:
        return
    seen: dict[str, str] = {}
    has_states = bool(source.options.symbol) or corpus.unit == "label"
    for symbol in corpus.symbols:
        if isinstance(symbol, str):
            # Codes of one letter often use both cases, as in bird song.
            is_typed = bool(source.options.columns) or (has_states and len(symbol) > 1)
            twin = seen.setdefault(_loose_form(symbol, is_typed=is_typed), symbol)
            if twin != symbol:
                fix = "use --lowercase" if twin.lower() == symbol.lower() else "spell them alike"
                raise source.error(
                    f"{twin!r} and {symbol!r} look alike. If they are one symbol, {fix}; if two, use "
                    "--verbatim."
                )


def _sequence_a_row(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    details, changing = _row_details(table), dict[str, Any]()
    if options.covariates:
        details["given"], changing = read_covariates(table, lambda column: column)
    if options.columns:
        corpus = wide_panel(table, details)
    elif options.column:
        corpus = with_gaps(source, source.corpus(**_cells(table.column(options.column)), **details))
    else:
        corpus = source.corpus([[]] * len(table.rows), **details)
    rows, corpus = np.arange(len(corpus)), with_wide(table, corpus, changing)
    corpus = corpus.replaced(units=unit_columns(table, rows))
    return with_finished(table, corpus, rows, rows).replaced(columns=kept_columns(table, rows))


def _row_details(table: Table) -> dict[str, Any]:
    source, options = table.source, table.source.options
    details: dict[str, Any] = {}
    if options.id and all(map(table.header.find, table.header.expand(options.id))):
        details["ids"] = joined([part.filled("id") for part in table.columns(options.id)], "id").cells
        if repeated := [name for name, count in Counter(details["ids"]).items() if count > 1]:
            remark = f"Several rows have the {places('id', repeated)}. For one event a row, use --symbol."
            source.note(remark, aloud=True)
    if options.group:
        details["groups"] = names_column([table.column(options.group)], "group").cells
    if options.time:
        details["times"] = table.times(options.time).values
    if options.weight:
        details["weights"] = table.column(options.weight, trimmed=True).weights()
    if options.given:
        inputs = table.column(options.given)
        if len(blanks := inputs.blanks()):
            source.warn(f"The input {inputs.name!r} is empty in {table.locate(blanks)}.")
        unit = "label" if options.columns else None
        details |= as_given(source, inputs.sequences(), table.locate, unit)
    return details


def _cells(column: Column) -> dict[str, Any]:
    table, source = column.table, column.table.source
    is_label = source.options.unit == "label"
    if len(blanks := column.blanks()):
        if is_label:
            raise column.empty_error(blanks, "label")
        source.warn(f"Column {column.name!r} is empty in {table.locate(blanks)}: read as the empty sequence.")
    return as_sequences(source, column.sequences(keep_numbers=is_label), table.locate)

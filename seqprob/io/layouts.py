"""The three ways in which a table holds sequences: one a cell, one a row of steps, or one event a row."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.io.covariates import read_covariates
from seqprob.io.events import event_log
from seqprob.io.gaps import with_gaps
from seqprob.io.header import range_doubt, uneven, waves
from seqprob.io.options import conditions
from seqprob.io.pieces import as_given, as_sequences
from seqprob.io.source import Source, nfc, places
from seqprob.io.steps import OR_MISSING, coded_corpus, kept_columns, symbol_column
from seqprob.io.table import Column, Table, joined
from seqprob.utils.arrays import offsets_of


def corpus_from_table(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    if not len(table.rows):
        raise source.empty("the table has a header and no rows")
    if options.where:
        table = _chosen_rows(table)
    corpus = with_gaps(source, event_log(table) if options.symbol else _sequence_a_row(table))
    _warn_of_lookalikes(source, corpus)
    return corpus


def _chosen_rows(table: Table) -> Table:
    source, kept = table.source, np.ones(len(table.rows), dtype=bool)
    for name, values, is_wanted in conditions(source.options.where or {}):
        column = table.column(name, trimmed=True).single("value").mapped(str)
        wanted = set(map(nfc, values))
        kept &= column.holds(wanted.__contains__) == is_wanted
        if not kept.any():
            shown = ", ".join(f"{value!r:.30}" for value in column.values[:10])
            raise source.empty(f"--where leaves no row. The column {column.name!r} holds {shown}")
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


def _warn_of_lookalikes(source: Source, corpus: Corpus) -> None:
    if corpus.unit not in (None, "label"):
        return
    seen: dict[str, str] = {}
    has_states = bool(source.options.symbol) or corpus.unit == "label"
    for symbol in corpus.symbols:
        if isinstance(symbol, str):
            # Codes of one letter often use both cases, as in bird song.
            is_typed = bool(corpus.step_names) or (has_states and len(symbol) > 1)
            twin = seen.setdefault(_loose_form(symbol, is_typed=is_typed), symbol)
            if twin != symbol:
                fix = "use --lowercase" if twin.lower() == symbol.lower() else "spell them alike"
                source.warn(f"{twin!r} and {symbol!r} are two symbols. If they are one, {fix}.")
                return


def _sequence_a_row(table: Table) -> Corpus:
    source, options = table.source, table.source.options
    details = _row_details(table)
    if options.columns:
        corpus = _panel(table, details)
    elif options.column:
        corpus = source.corpus(**_cells(table.column(options.column)), **details)
    else:
        corpus = source.corpus([[]] * len(table.rows), **details)
    return corpus.replaced(columns=kept_columns(table, np.arange(len(corpus))))


def _row_details(table: Table) -> dict[str, Any]:
    source, options = table.source, table.source.options
    details: dict[str, Any] = {}
    if options.id and all(map(table.header.find, table.header.expand(options.id))):
        details["ids"] = joined([part.filled("id") for part in table.columns(options.id)], "id").cells
        if repeated := [name for name, count in Counter(details["ids"]).items() if count > 1]:
            remark = f"Several rows have the {places('id', repeated)}. For one event a row, use --symbol."
            source.note(remark, aloud=True)
    if options.group:
        details["groups"] = table.column(options.group).filled("group").cells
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
    if options.covariates:
        details["given"] = read_covariates(table, lambda column: column)
    return details


def _cells(column: Column) -> dict[str, Any]:
    table, source = column.table, column.table.source
    is_label = source.options.unit == "label"
    if len(blanks := column.blanks()):
        if is_label:
            raise column.empty_error(blanks, "label")
        source.warn(f"Column {column.name!r} is empty in {table.locate(blanks)}: read as the empty sequence.")
    return as_sequences(source, column.sequences(keep_numbers=is_label), table.locate)


def _panel(table: Table, details: dict[str, Any]) -> Corpus:
    source = table.source
    steps, names = _steps(table)
    symbols = Column.of(table, "", [value for step in steps for value in step.values])
    starts = offsets_of(np.array([len(step.values) for step in steps]))
    symbols = symbols.take(
        np.stack([step.codes + start for step, start in zip(steps, starts[:-1], strict=True)], axis=1)
    )
    filled = symbols.holds(lambda symbol: symbol != "" or source.options.gaps is not None)  # (rows, steps)
    lengths = filled.sum(axis=1)
    early = ~filled & (np.arange(len(steps)) < lengths[:, None])
    if len(gapped := np.flatnonzero(early.any(axis=1))):
        raise steps[early[gapped[0]].argmax()].empty_error(gapped, "cell", OR_MISSING)
    if len(short := np.flatnonzero(lengths < len(steps))):
        source.warn(
            f"The last cells are empty in {table.locate(short)}: read as shorter sequences. "
            "To keep them, name a symbol for them with --missing."
        )
    return coded_corpus(symbols.take(filled), lengths, end=False, **details).replaced(step_names=names)


def _steps(table: Table) -> tuple[list[Column], tuple[str, ...]]:
    """A column of symbols for each step, with its channels joined, and the steps' names."""
    source, header = table.source, table.header
    wanted = header.channels(source.options.columns or [])
    channels = [table.columns(channel) for channel in wanted]
    names = [[column.name for column in channel] for channel in channels]
    if len(set(map(len, names))) > 1:
        sizes = ", ".join(f"{len(own)} in {channel}" for channel, own in zip(wanted, names, strict=True))
        raise source.error(f"each channel needs a column for every step, but there are {sizes}.")
    for channel in wanted:
        is_listed = not isinstance(channel, str) or "," in channel
        if not is_listed and (doubt := range_doubt(header.names, header.places(channel))):
            source.warn(
                f"--columns {channel} {doubt.problem}. Perhaps you mean --columns '{doubt.suggestion}'; "
                "if not, list the columns with commas."
            )
    if spaced := uneven(names[0]):
        source.note(f"The columns are unevenly numbered ({spaced}), but each is one step.", aloud=True)
    numbers = {tuple(waves(own)) for own in names}
    if len(numbers - {()}) > 1:
        source.warn(
            f"The channels are numbered differently, but are joined in order: {[n[0] for n in names]}."
        )
    shared = numbers.pop() if len(numbers) == 1 < len(names) else ()
    steps = [symbol_column(parts) for parts in zip(*channels, strict=True)]
    return steps, tuple(map(str, shared or [step.name for step in steps]))

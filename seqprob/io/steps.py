"""What panels and event logs share: a cell is one symbol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.io.gaps import marks_of, warn_of_marks
from seqprob.io.options import conditions
from seqprob.io.pieces import folded
from seqprob.io.table import Column, Table, joined
from seqprob.utils.arrays import Ints, offsets_of

OR_MISSING = ". If it was not observed, use --gaps NA; to make it a symbol, name one with --missing"


def symbol_column(parts: Sequence[Column]) -> Column:
    """The symbols of one column, or of several joined. A gap in any part leaves the whole symbol empty."""
    source = parts[0].table.source
    marks = marks_of(source)

    def symbol(cell: Any) -> Any:
        cell = folded(source, [cell])[0]
        if cell == "":
            return source.options.missing or ""
        return "" if str(cell) in marks else cell

    if len(parts) > 1:  # once they are joined, marks no longer show
        warn_of_marks(source, [value for part in parts for value in part.single("symbol").values])
    return joined([part.single("symbol").mapped(symbol) for part in parts], "symbol")


def coded_corpus(symbols: Column, lengths: Ints, end: bool, **details: Any) -> Corpus:
    """The corpus whose sequences are these symbols, end to end."""
    import pandas as pd

    source, unit = symbols.table.source, symbols.table.source.options.unit
    codes, used = pd.factorize(symbols.codes)
    # The symbols have codes already, so build a corpus of empty sequences and then put the codes in.
    return (
        source.corpus([""] * len(lengths), end=end and unit != "label", **details)
        .replaced(
            unit=unit,
            given_unit=details.get("given_unit", unit),
            symbols=tuple(symbols.values[code] for code in used),
        )
        .with_steps(offsets_of(lengths), codes=codes.astype(np.int32))
    )


def with_finished(table: Table, corpus: Corpus, order: Ints, owners: Ints) -> Corpus:
    """The condition `finished`, judged on each sequence's last filled cell. `order` sorts the rows."""
    tests = conditions(table.source.options.finished, "finished")
    finished = np.ones(len(corpus), dtype=bool)
    for name, values, is_wanted in tests:
        column, wanted = table.column(name, trimmed=True).single("value").mapped(str).take(order), set(values)
        if wanted.isdisjoint(["", *column.values]) and not table.source.is_later:
            raise table.source.error(
                f"no row has {values[0]!r} in the column {column.name!r} (--finished). "
                f"It holds {column.some()}."
            )
        lasts = np.searchsorted(owners, np.arange(len(corpus)))
        np.maximum.at(lasts, owners, np.arange(len(order)) * column.holds(bool))
        finished &= column.take(lasts).holds(wanted.__contains__) == is_wanted
    return corpus.with_finished(finished) if tests else corpus


def kept_columns(table: Table, rows: Ints) -> dict[str, list[Any]]:
    """These rows of the columns in `keep`. A DataFrame's values are passed on as they are."""
    kept = {}
    for name in table.header.expand(table.source.options.keep or []):
        column, raw = table.column(name), table.raw_cells(table.header.find(name)[0]).take(rows)
        cells = [str(cell) if isinstance(cell, dict) else cell for cell in column.take(rows).cells]
        kept[column.name] = raw.astype(object).where(raw.notna(), None).tolist() if table.in_memory else cells
    return kept

"""What panels and event logs share: a cell is one symbol."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.io.codes import as_missing, codes_among, marks_of
from seqprob.io.options import conditions
from seqprob.io.pieces import folded
from seqprob.io.table import Column, Table, joined
from seqprob.utils.arrays import Ints, offsets_of

OR_MISSING = ". If it was not observed, use --gaps NA; to make it a symbol, name one with --missing"
_DECIMAL = re.compile(r"-?\d*[.,]\d+([eE][+-]?\d+)?")
_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


def symbol_column(parts: Sequence[Column], *, has_modifiers: bool = False) -> Column:
    """The symbols of one column, or of several joined. A gap in any part leaves the whole symbol empty.

    With `has_modifiers`, a later part that is mostly empty is only added where it is filled.
    """
    return joined([_symbols(part, has_modifiers and at > 0) for at, part in enumerate(parts)], "symbol")


def _symbols(column: Column, may_modify: bool) -> Column:
    source = column.table.source
    column = column.single("symbol").mapped(lambda cell: folded(source, [cell])[0])
    marks, empty = marks_of(source), source.options.missing or ""
    decimals = [cell for cell in column.values if _DECIMAL.fullmatch(str(cell))]
    if len(decimals) > min(50, max(10, len(column.codes) / 2)) and not source.options.verbatim:
        raise source.error(
            f"{column.name!r} holds {len(decimals):,} different decimals, such as {decimals[0]}, and a "
            "symbol is a category. Put them in a few bins first, or use --verbatim if they are codes."
        )
    is_modifier = may_modify and not empty and 2 * len(column.blanks()) >= len(column.codes)
    changes = dict.fromkeys(as_missing(source, column.values), empty) | {"": None if is_modifier else empty}
    changes |= dict.fromkeys(marks, "")
    return column.mapped(lambda cell: changes.get(str(cell), cell))


def names_column(parts: Sequence[Column], what: str) -> Column:
    """Ids or groups. Rows that share a code, or a number that a spreadsheet has rounded, would merge."""
    for column in parts:
        source, names = column.table.source, [str(name) for name in column.filled(what).values]
        doubted = {*codes_among(source, names), *filter(_ROUNDED.fullmatch, names)}
        sizes = np.bincount(column.codes, minlength=len(names))
        for code in np.flatnonzero([name in doubted for name in names] * (sizes > 1)):
            others = [len(name) == 2 and name.isupper() for name in names]
            is_name = names[code] == "NA" and (
                sum(others) > 1 or sizes[code] <= np.delete(sizes, code).max(initial=5) + 2
            )
            if not is_name and not source.options.verbatim:
                raise column.error(
                    np.flatnonzero(column.codes == code),
                    f"{names[code]!r} seems to be a lost {what}, so different ones would merge. Restore "
                    f"them, or leave them out with --where '{column.name}!={names[code]}'. If it is one "
                    f"{what}, use --verbatim.",
                )
    return joined(parts, what)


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

"""A table of any origin, as named columns of clean cells whose errors name their row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.symbols import is_symbol_type
from seqprob.io.header import Header
from seqprob.io.numbers import BadValue, parse_numbers
from seqprob.io.pieces import PADDING
from seqprob.io.source import Source, nfc, places
from seqprob.io.times import Times, combined, parse_times
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd

JOINER = "+"  # between the parts of a symbol or an id that comes from several columns
_LACKING = {"days": ("year", "New Year"), "clock": ("day", "midnight")}


@dataclass
class Table:
    source: Source
    header: Header
    raw_cells: Callable[[int], pd.Series]  # of the column at an index
    rows: pd.Index  # what the user's own tools call each row
    row_noun: str = "row"
    usual_decimal: str | None = "."
    in_memory: bool = False  # a DataFrame's whole numbers stay numbers; a file's cells are text
    is_ordered: bool = False  # the format says that the rows are in order, whatever their times

    def take(self, indices: Ints) -> Table:
        return replace(self, raw_cells=lambda i: self.raw_cells(i).take(indices), rows=self.rows[indices])

    def column(self, name: str, *, trimmed: bool = False) -> Column:
        """`trimmed` overrides `verbatim`, for cells such as numbers that are not the user's text."""
        first, *ablations = self.header.find(name)
        padding = "" if self.source.options.verbatim and not trimmed else PADDING + "\n"
        column = self._cleaned(first, padding)
        if any(self._cleaned(twin, padding).cells != column.cells for twin in ablations):
            choices = " or ".join(f"'#{index + 1}'" for index in (first, *ablations))
            raise self.source.error(
                f"different columns are named {name!r}. Choose one by position: {choices}."
            )
        return column

    def columns(self, names: str | Sequence[str] | None) -> list[Column]:
        return [self.column(name) for name in self.header.expand(names or [])]

    def times(self, names: str | Sequence[str]) -> Times:
        """Each row's time. A clock is added to its date; other columns order what the first leaves tied."""
        columns = [self._time_column(name) for name in self.header.expand(names)]
        if self.source.options.time_format:
            columns = [joined(columns, "time", " ")]
        times = combined([column.times() for column in columns])
        if times.kind in _LACKING:
            absent, turn = _LACKING[times.kind]
            self.source.warn(
                f"Times such as {columns[0].values[0]!r:.40} have no {absent}, so their order is wrong "
                f"across {turn}. Add the column that has it, as in --time {absent},{columns[0].name}; or "
                f"leave out --time to keep the file's order. --time-format '{times.format}' accepts them."
            )
        return times

    def locate(self, indices: Sequence[int] | Ints) -> str:
        return places(self.row_noun, self.rows[indices])

    def _time_column(self, name: str) -> Column:
        raw = self.raw_cells(self.header.find(name)[0])
        if raw.dtype.kind != "M" or raw.hasnans or self.source.options.time_format:
            return self.column(name, trimmed=True)
        codes, moments = raw.factorize()  # much quicker than spelling each as a cell
        unit = "M8[ns]" if "[ns" in str(raw.dtype) else "M8[us]"
        return Column(self, name, np.datetime_as_string(moments.to_numpy(unit)).tolist(), codes)

    def _cleaned(self, index: int, padding: str) -> Column:
        raw, name = self.raw_cells(index), self.header.names[index] or f"#{index + 1}"
        if raw.dtype == object or raw.dtype.type in (list, dict):  # lists have no hash, and True equals 1
            codes, values = np.arange(len(raw)), raw.astype(object).where(raw.notna(), None).tolist()
        else:
            codes, distinct = raw.factorize()
            values = distinct.to_numpy(object).tolist()
            if raw.hasnans:
                values.append(None)  # a missing value has the code -1
        try:
            cleaned = [
                (cell if cell.isascii() else nfc(cell)).strip(padding)
                if isinstance(cell, str)
                else plain_cell(cell, self.in_memory, self.source.options.encoding or "utf-8")
                for cell in values
            ]
        except (UnicodeError, LookupError) as error:
            problem = f"its bytes are not text ({error}). Name their encoding, such as --encoding cp1252."
            raise self.source.error(problem, f"column {name!r}") from None
        if raw.dtype != object and cleaned == values and list not in set(map(type, values)):
            return Column(self, name, values, codes)  # already distinct
        return Column.of(self, name, cleaned).take(codes)


def plain_cell(cell: Any, keep_numbers: bool = False, encoding: str = "utf-8") -> Any:
    """A typed cell as a CSV file would spell it, `""` if it is missing, or a list if it holds several."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, bytes):
        return nfc(cell.decode(encoding))
    if isinstance(cell, list | tuple):
        return [plain_cell(item, False, encoding) if isinstance(item, str | bytes) else item for item in cell]
    if isinstance(cell, str | dict):
        return nfc(cell) if isinstance(cell, str) else cell
    if isinstance(cell, timedelta):
        cell = cell / timedelta(seconds=1)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # one missing value turns a column of ints to floats
        cell = int(cell)
    return cell if keep_numbers and type(cell) is int else str(cell)


@dataclass
class Column:
    """Row `i` holds `values[codes[i]]`, so the work on a cell is done once for all that equal it."""

    table: Table
    name: str
    values: list[Any]
    codes: Ints

    @classmethod
    def of(cls, table: Table, name: str, cells: list[Any]) -> Column:
        if {list, dict} & set(map(type, cells)):
            return cls(table, name, cells, np.arange(len(cells)))
        code_of = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
        return cls(table, name, list(code_of), np.fromiter(map(code_of.get, cells), np.int64, len(cells)))

    @property
    def cells(self) -> list[Any]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def take(self, indices: Ints | Bools) -> Column:
        return replace(self, codes=self.codes[indices])

    def mapped(self, change: Callable[[Any], Any]) -> Column:
        return Column.of(self.table, self.name, list(map(change, self.values))).take(self.codes)

    def holds(self, test: Callable[[Any], Any]) -> Bools:
        return np.fromiter(map(test, self.values), bool, len(self.values))[self.codes]

    def blanks(self) -> Ints:
        return np.flatnonzero(self.holds(lambda cell: cell == "") if "" in self.values else [])

    def some(self) -> str:
        return ", ".join(f"{value!r:.30}" for value in self.values[:10])

    def error(self, indices: Sequence[int] | Ints, problem: str) -> SeqprobError:
        return self.table.source.error(problem, f"{self.table.locate(indices)}, column {self.name!r}")

    def empty_error(self, indices: Ints, what: str, fix: str = "") -> SeqprobError:
        problem = f"the {what} is empty. Fill it in or delete the row{fix}."
        if self.table.in_memory:
            problem += " pandas reads NA and null as missing unless keep_default_na=False."
        return self.error(indices, problem)

    def single(self, what: str) -> Column:
        """The column, none of whose cells may be a list or a record."""
        kinds = set(map(type, self.values))
        if list in kinds:
            lists = np.flatnonzero(self.holds(lambda cell: isinstance(cell, list)))
            raise self.error(lists, f"a list cannot be one {what}. For a list of symbols, use --column.")
        if dict in kinds:
            self.sequences()  # raises the error that names the record's row
        return self

    def filled(self, what: str) -> Column:
        """The column, each of whose cells must hold one value."""
        if len(blanks := self.blanks()):
            raise self.empty_error(blanks, what)
        return self.single(what)

    def sequences(self, keep_numbers: bool = False) -> list[Any]:
        """The cells as strings, or as lists of symbols."""
        cells = self.cells
        for index, cell in enumerate(cells):
            if isinstance(cell, dict):
                raise self.error([index], f"{cell!r:.40} is a record. Give the field that you want a column.")
            if isinstance(cell, list) and not all(map(is_symbol_type, set(map(type, cell)))):
                odd = next(item for item in cell if not is_symbol_type(type(item)))
                raise self.error([index], f"a symbol is a string or a whole number, not {odd!r:.40}.")
        return cells if keep_numbers else [str(c) if type(c) is int else c for c in cells]

    def numbers(self) -> Floats:
        """Each cell's value, or NaN for an empty one."""
        texts = [str(value).strip() for value in self.values]
        with self._naming_rows(texts):
            options = self.table.source.options
            exact = parse_numbers(filter(None, texts), options.decimal, self.table.usual_decimal)
        return np.array([exact.get(text, math.nan) for text in texts], dtype=np.float64)[self.codes]

    def weights(self) -> Floats:
        values = self.filled("weight").numbers()
        if len(bad := np.flatnonzero(~np.isfinite(values) | (values < 0))):
            raise self.error(
                bad, f"{self.cells[bad[0]]!r:.60} cannot be a weight, which is finite and 0 or more."
            )
        return values

    def times(self) -> Times:
        column = self.filled("time")
        if int in set(map(type, column.values)):
            column = column.mapped(str)
        with column._naming_rows(column.values):
            times = parse_times(column.values, self.table.source.options, self.table.usual_decimal)
        return times._replace(
            values=times.values[column.codes], keys=[key[column.codes] for key in times.keys]
        )

    @contextmanager
    def _naming_rows(self, texts: list[str]) -> Iterator[None]:
        try:
            yield
        except BadValue as bad:
            rows = np.flatnonzero(self.codes == texts.index(bad.value))
            raise self.error(rows[:1], f"{bad.value[:60]!r} {bad.problem}") from None


def joined(columns: Sequence[Column], what: str, joiner: str = JOINER) -> Column:
    """Several columns as one. A cell of it is empty if any of its parts is."""
    import pandas as pd

    first = columns[0].single(what)
    if len(columns) == 1:
        return first
    codes = first.codes
    for column in columns[1:]:
        codes = pd.factorize(codes * len(column.single(what).values) + column.codes)[0]
    examples = np.unique(codes, return_index=True)[1]
    parts = list(zip(*(column.take(examples).cells for column in columns), strict=True))
    texts = ["" if "" in each else joiner.join(map(str, each)) for each in parts]
    whole = Column.of(first.table, JOINER.join(column.name for column in columns), texts).take(codes)
    if len(set(texts) - {""}) < len(texts) - texts.count(""):
        raise whole.error([0], f"different cells join to the same {what}, since some hold a {joiner!r}.")
    return whole

"""A table of any origin, as named columns of clean cells whose errors name their row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from decimal import Decimal
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.symbols import is_symbol_type
from seqprob.io.header import Header
from seqprob.io.numbers import BadValue, Typed, parse_numbers
from seqprob.io.pieces import PADDING
from seqprob.io.source import Source, nfc, places
from seqprob.io.times import Times, combined, disagree, of_moments, parse_times
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd

JOINER = "+"  # between the parts of a symbol or an id that comes from several columns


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
        return replace(
            self,
            raw_cells=lambda i: raw.take(indices) if len(raw := self.raw_cells(i)) else raw,
            rows=self.rows[indices],
        )

    def column(self, name: str, *, trimmed: bool = False) -> Column:
        """`trimmed` overrides `verbatim`, for cells such as numbers that are not the user's text."""
        first, *twins = self.header.find(name)
        column = self._cleaned(self.raw_cells(first), self.header.names[first] or f"#{first + 1}", trimmed)
        if any(self._cleaned(self.raw_cells(twin), name, trimmed).cells != column.cells for twin in twins):
            choices = " or ".join(f"'#{index + 1}'" for index in (first, *twins))
            raise self.source.error(
                f"different columns are named {name!r}. Choose one by position: {choices}."
            )
        return column

    def stacked(self, wanted: str | Sequence[str]) -> Column:
        """These columns end to end. There may be thousands, so those of one type are cleaned together."""
        import pandas as pd

        names = self.header.expand(wanted)
        self.columns([name for name in names if len(self.header.find(name)) > 1])  # namesakes must agree
        runs = groupby(map(self.raw_cells, self.header.places(names)), lambda raw: raw.dtype)
        parts = [
            self._cleaned(pd.concat(list(run), ignore_index=True), str(wanted), False) for _, run in runs
        ]
        starts = offsets_of(np.array([len(part.values) for part in parts]))
        codes = [part.codes % len(part.values) + start for part, start in zip(parts, starts, strict=False)]
        whole = Column.of(self, str(wanted), [value for part in parts for value in part.values])
        return whole.take(np.concatenate(codes))

    def spare(self, test: Callable[[str, Sequence[Any]], bool]) -> list[str]:
        """The columns besides the symbol and the id whose name and first cells pass the test."""
        used, names = self.header.used(self.source.options, ("symbol", "id")), self.header.names
        firsts = {at: self.raw_cells(at).iloc[:100] for at in range(len(names)) if at not in used}
        heads = {  # pandas 2 cannot write out far dates in a local zone
            at: (cells.dt.tz_convert("UTC") if getattr(cells.dtype, "tz", None) else cells).tolist()
            for at, cells in firsts.items()
        }
        return [f"#{at + 1}" for at, cells in heads.items() if cells and test(names[at], cells)]

    def columns(self, names: str | Sequence[str] | None) -> list[Column]:
        return [self.column(name) for name in self.header.expand(names or [])]

    def times(self, names: str | Sequence[str]) -> Times:
        """Each row's time. A clock is added to its date; other columns order what the first leaves tied."""
        wanted = self.header.expand(names)
        if self.source.options.time_format and len(wanted) > 1:
            return joined([self.column(name, trimmed=True) for name in wanted], "time", " ").times()
        return combined([self._times(name) for name in wanted])

    def locate(self, indices: Sequence[int] | Ints) -> str:
        return places(self.row_noun, self.rows[np.asarray(indices) % len(self.rows)])

    def _times(self, name: str) -> Times:
        raw = self.raw_cells(self.header.find(name)[0])
        if raw.dtype.kind == "M" and not raw.hasnans:
            return of_moments(raw.to_numpy("M8[ns]" if "[ns" in str(raw.dtype) else "M8[us]"))
        column = self.column(name, trimmed=True).filled("time")
        if not getattr(raw.dtype, "ordered", False):
            return column.times()
        ranks = raw.cat.codes.to_numpy(np.int64)
        with suppress(SeqprobError):  # the labels may be times too, and then also give the waits
            if not disagree((times := column.times()).values, ranks):
                return times
        return Times(ranks.astype(np.float64), [ranks], "ranks")

    def _cleaned(self, raw: pd.Series, name: str, trimmed: bool) -> Column:
        padding = "" if self.source.options.verbatim and not trimmed else PADDING + "\n"
        if raw.dtype == object or raw.dtype.type in (list, dict):  # lists have no hash, and True equals 1
            codes, values = np.arange(len(raw)), raw.astype(object).where(raw.notna(), None).tolist()
        else:
            codes, distinct = raw.factorize()
            values = distinct.to_numpy(object).tolist()
            if str(raw.dtype).lower() in ("float32", "float[pyarrow]"):  # 0.1, and not 0.10000000149
                values = np.array(values, np.float32).astype(str).astype(float).tolist()
            if raw.hasnans:
                values.append(None)  # a missing value has the code -1
        try:
            cleaned = [
                (cell if cell.isascii() else nfc(cell)).strip(padding)
                if isinstance(cell, str) and type(cell) is not Typed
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
        return cell if isinstance(cell, Typed | dict) else nfc(cell)
    if isinstance(cell, timedelta):
        cell = cell / timedelta(seconds=1)
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # one missing value turns a column of ints to floats
        cell = int(cell)
    if isinstance(cell, float | Decimal | date):
        return Typed(cell)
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
        texts = [value if isinstance(value, Typed) else str(value).strip() for value in self.values]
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
    """Several columns as one. A cell is empty if any of its parts is. A part that is None is left out."""
    import pandas as pd

    first = columns[0].single(what)
    if len(columns) == 1:
        return first
    codes = first.codes
    for column in columns[1:]:
        codes = pd.factorize(codes * len(column.single(what).values) + column.codes)[0]
    examples = np.unique(codes, return_index=True)[1]
    parts = list(zip(*(column.take(examples).cells for column in columns), strict=True))
    texts = ["" if "" in each else joiner.join(str(p) for p in each if p is not None) for each in parts]
    whole = Column.of(first.table, JOINER.join(column.name for column in columns), texts).take(codes)
    if len(set(texts) - {""}) < len(texts) - texts.count(""):
        raise whole.error([0], f"different cells join to the same {what}, since some hold a {joiner!r}.")
    return whole

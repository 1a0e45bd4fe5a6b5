"""A table of any origin, as named columns of clean cells whose errors name their row."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.errors import SeqprobError
from seqprob.data.symbols import is_symbol_type
from seqprob.readers.header import Header
from seqprob.readers.numbers import BadValue, parse_numbers
from seqprob.readers.pieces import PADDING
from seqprob.readers.source import Source, nfc, places
from seqprob.readers.times import parse_times


@dataclass
class Table:
    source: Source
    header: Header
    raw_cells: Callable[[int], Sequence[Any]]  # of the column at an index
    rows: Sequence[Any]  # what the user's own tools call each row
    row_noun: str = "row"
    usual_decimal: str | None = "."
    in_memory: bool = False  # a DataFrame's whole numbers stay numbers; a file's cells are text
    categorical: Collection[int] = ()  # the columns whose type says that they are categories

    def column(self, name: str) -> Column:
        first, *twins = self.header.find(name)
        cells = self._cleaned(first)
        if any(self._cleaned(twin) != cells for twin in twins):
            choices = " or ".join(f"'#{index + 1}'" for index in (first, *twins))
            raise self.source.error(
                f"different columns are named {name!r}. Choose one by position: {choices}."
            )
        return Column(self, self.header.names[first] or f"#{first + 1}", cells)

    def locate(self, indices: Sequence[int]) -> str:
        return places(self.row_noun, [self.rows[index] for index in indices])

    def _cleaned(self, index: int) -> list[Any]:
        padding = "" if self.source.options.verbatim else PADDING + "\n"
        return [
            (cell if cell.isascii() else nfc(cell)).strip(padding)
            if isinstance(cell, str)
            else plain_cell(cell, self.in_memory)
            for cell in self.raw_cells(index)
        ]


def plain_cell(cell: Any, keep_numbers: bool = False) -> Any:
    """A typed cell as a CSV file would spell it, `""` if it is missing, or a list if it holds several."""
    if isinstance(cell, np.ndarray | np.generic):
        cell = cell.tolist()
    if isinstance(cell, list | tuple):
        return [nfc(item) if isinstance(item, str) else item for item in cell]
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():  # one missing value turns a column of ints to floats
        cell = int(cell)
    return cell if keep_numbers and type(cell) is int else str(cell)


@dataclass
class Column:
    table: Table
    name: str
    cells: list[Any]

    def error(self, indices: Sequence[int], problem: str) -> SeqprobError:
        return self.table.source.error(problem, f"{self.table.locate(indices)}, column {self.name!r}")

    def empty_error(self, indices: Sequence[int], what: str, fix: str = "") -> SeqprobError:
        cause = " pandas reads NA and null as missing unless keep_default_na=False." * self.table.in_memory
        return self.error(indices, f"the {what} is empty. Fill it in or delete the row{fix}.{cause}")

    def blanks(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell == ""] if "" in self.cells else []

    def single(self, what: str) -> list[Any]:
        """The cells, none of which may be a list."""
        if list in set(map(type, self.cells)):
            lists = [index for index, cell in enumerate(self.cells) if isinstance(cell, list)]
            raise self.error(lists, f"a list cannot be one {what}. For a list of symbols, use --column.")
        return self.cells

    def filled(self, what: str) -> list[Any]:
        """The cells, each of which must hold one value."""
        if blanks := self.blanks():
            raise self.empty_error(blanks, what)
        return self.single(what)

    def sequences(self, keep_numbers: bool = False) -> list[Any]:
        """The cells as strings, or as lists of symbols."""
        for index, cell in enumerate(self.cells):
            if isinstance(cell, list) and not all(map(is_symbol_type, set(map(type, cell)))):
                odd = next(item for item in cell if not is_symbol_type(type(item)))
                raise self.error([index], f"a symbol is a string or a whole number, not {odd!r:.40}.")
        return self.cells if keep_numbers else [str(c) if type(c) is int else c for c in self.cells]

    def numbers(self, texts: Iterable[str]) -> dict[str, float]:
        """The value of each of these texts, which are some of the column's cells."""
        with self._naming_rows(list(map(str, self.cells))):
            exact = parse_numbers(texts, self.table.source.options.decimal, self.table.usual_decimal)
        return {text: float(number) for text, number in exact.items()}

    def weights(self) -> list[float]:
        texts = list(map(str, self.filled("weight")))
        values = self.numbers(texts)
        with self._naming_rows(texts):
            for text, value in values.items():
                if not 0 <= value < math.inf:
                    raise BadValue(text, "cannot be a weight, which is finite and 0 or more.")
        return [values[text] for text in texts]

    def times(self) -> tuple[Floats, Ints]:
        """Each row's time, and a whole number that sorts as the time does."""
        options, texts = self.table.source.options, list(map(str, self.filled("time")))
        with self._naming_rows(texts):
            return parse_times(texts, options.date_order, options.decimal, self.table.usual_decimal)

    @contextmanager
    def _naming_rows(self, texts: list[str]) -> Iterator[None]:
        try:
            yield
        except BadValue as bad:
            raise self.error([texts.index(bad.value)], f"{bad.value[:60]!r} {bad.problem}") from None

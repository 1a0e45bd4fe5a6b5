"""CSV and TSV, and R's tables with spaces between the cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

from seqprob.io.grids import HEAD_ROWS, Row, find_start, grid_table
from seqprob.io.header import Header
from seqprob.io.numbers import is_number
from seqprob.io.source import Source
from seqprob.io.table import Table

DELIMITERS = ",\t;|"
_R_HEADER = re.compile(r'"[^"\n]*"( "[^"\n]*")+\n')


def read_delimited(source: Source) -> Table:
    text, options = source.text(), source.options
    usual = "\t" + DELIMITERS if options.format == "tsv" else DELIMITERS
    if _R_HEADER.match(text):
        usual = " "
    data = text.encode()
    del text
    with _long_cells_allowed():
        beginning = b"".join(islice(io.BytesIO(data), 10 * HEAD_ROWS))
        heads = {each: list(islice(_rows(beginning, each), HEAD_ROWS)) for each in options.delimiter or usual}
        for each, rows in heads.items():
            if options.header is not False and _has_row_names(beginning, each, rows):
                rows[0].insert(0, "")
        start = find_start(source, heads)
        dialect: dict[str, Any] = {"skipinitialspace": False} if options.verbatim and start.key != " " else {}
        if start.key == "\t" and not _is_quoted(data):
            dialect["quoting"] = csv.QUOTE_NONE
        reader = _rows(data, start.key, strict=True, **dialect)
        try:
            table = grid_table(source, reader, start)
        except csv.Error as error:
            problem = f'the quotes do not pair up ({error}). Inside a quoted cell, write a quote as "".'
            raise source.error(problem, f"row {_rows_before_error(data, start.key) + 1}") from None
    # Semicolons suggest a locale with a decimal comma, in which 1.234 may mean 1234.
    table.usual_decimal = None if start.key == ";" else "."
    return table


def refuse_table(source: Source, lines: Sequence[str]) -> None:
    """Raise an error if these lines look like a table, which must not be read as a sequence a line."""
    head = [line[:100_000] for line in lines[:HEAD_ROWS] if line.strip()]
    if len(head) < 2:
        return
    data = "\n".join(head).encode()
    for delimiter in " " if _R_HEADER.match(head[0] + "\n") else DELIMITERS:
        with _long_cells_allowed():
            rows = list(_rows(data, delimiter))
        if _has_row_names(data, delimiter, rows):
            rows[0].insert(0, "")
        width = len(rows[-1])
        top = next(index for index, row in enumerate(rows) if len(row) == width)
        names, body = rows[top], rows[top + 1 :]
        is_prose = delimiter not in "\t " and f"{delimiter} " in head[top]
        is_even = width > 1 and top < min(len(body), 5) and all(len(row) == width for row in body)
        if is_even and not is_prose and (delimiter == "\t" or not all(map(is_number, names))):
            raise Header(names).problem(source)


def _rows(data: bytes, delimiter: str, **dialect: Any) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="\n")
    dialect.setdefault("skipinitialspace", delimiter != "\t")
    return csv.reader(lines, delimiter=delimiter, **dialect)


def _has_row_names(data: bytes, delimiter: str, rows: list[Row]) -> bool:
    """R's write.table starts each row with its name, and gives that column no cell in the header."""
    body = [row for row in rows[1:] if row]
    is_like_r = re.match(rb'".*"\n"', data) or (delimiter in "\t " and all(row[-1] for row in body))
    is_even = {len(row) for row in body} == {len(rows[0]) + 1} if body else False
    return bool(is_like_r) and is_even and len(rows[0]) > 1 and len({row[0] for row in body}) == len(body)


def _rows_before_error(data: bytes, delimiter: str) -> int:
    count = 0
    with suppress(csv.Error):
        for _ in _rows(data, delimiter, strict=True):
            count += 1
    return count


def _is_quoted(data: bytes) -> bool:
    """Whether the quotes in a TSV file enclose cells, as spreadsheets write them, or are only text."""
    with suppress(csv.Error):
        cells = (cell for row in _rows(data, "\t", strict=True) for cell in row)
        return b'"' in data and not any("\n" in cell and "\t" in cell for cell in cells)
    return False


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)

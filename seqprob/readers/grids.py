"""CSV, TSV and Excel: rows of cells, among which the header has to be found."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any

from seqprob.readers.advice import ask_for_columns
from seqprob.readers.header import Header
from seqprob.readers.numbers import is_number
from seqprob.readers.pieces import PADDING
from seqprob.readers.source import Source, places
from seqprob.readers.table import Table, plain_cell

DELIMITERS = ",\t;|"
HEAD_ROWS = 100  # how far down the header may be
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Numbered = Iterator[tuple[int, list[str]]]


def read_delimited(source: Source) -> Table:
    text, options = source.text(), source.options
    delimiters = options.delimiter or ("\t" + DELIMITERS if options.format == "tsv" else DELIMITERS)
    with _long_cells_allowed():
        start = "\n".join(islice((line.rstrip("\n") for line in _lines(text)), 10 * HEAD_ROWS))
        heads = {each: list(islice(_rows(start, each), HEAD_ROWS)) for each in delimiters}
        delimiter, top = _find_header(source, heads)
        quoting = csv.QUOTE_NONE if delimiter == "\t" and not _is_quoted(text) else csv.QUOTE_MINIMAL
        table = _table(source, _rows(text, delimiter, quoting=quoting, strict=True), top)
    # Semicolons are the mark of places where 1.234 may be a thousand and more.
    table.usual_decimal = None if delimiter == ";" else "."
    return table


def read_excel(source: Source) -> Table:
    import openpyxl

    stream, wanted = io.BytesIO(source.data), source.options.sheet
    with _excel_errors(source):
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
    names = [name for name in sheets if wanted is None or name.strip().lower() == wanted.strip().lower()]
    if not names:
        raise source.error(f"there is no sheet {wanted!r}. The sheets are {', '.join(map(repr, sheets))}.")
    with _excel_errors(source):
        heads = {name: _sheet_rows(sheets[name], HEAD_ROWS) for name in names}
    name, top = _find_header(source, heads)
    if len(names) > 1:
        source.note(f"Read the sheet {name!r}, one of {len(names)}; --sheet chooses another.")
    with _excel_errors(source):
        rows = _sheet_rows(sheets[name], None)
    return _table(source, rows, top)


def refuse_table(source: Source, lines: Sequence[str]) -> None:
    """A table must not pass for a list of names only because its file name does not tell."""
    head = [line[:100_000] for line in lines[:HEAD_ROWS] if line.strip()]
    for delimiter in DELIMITERS if len(head) > 1 else "":
        with _long_cells_allowed():
            rows = list(_rows("\n".join(head), delimiter))
        width = len(rows[-1])
        top = next(index for index, row in enumerate(rows) if len(row) == width)
        names, body = rows[top], rows[top + 1 :]
        is_prose = delimiter != "\t" and f"{delimiter} " in head[top]
        is_even = width > 1 and top < min(len(body), 5) and all(len(row) == width for row in body)
        if is_even and not is_prose and (delimiter == "\t" or not all(map(is_number, names))):
            raise ask_for_columns(source, Header(names), body)


def _lines(text: str) -> Iterator[str]:
    return map(itemgetter(0), re.finditer(r".*\n|.+", text))


def _rows(text: str, delimiter: str, **dialect: Any) -> Iterator[list[str]]:
    return csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=delimiter != "\t", **dialect)


def _is_quoted(text: str) -> bool:
    """Whether the quotes in a TSV file enclose cells, as spreadsheets write them, or are only text."""
    with suppress(csv.Error):
        cells = (cell for row in _rows(text, "\t", strict=True) for cell in row)
        return '"' in text and not any("\n" in cell and "\t" in cell for cell in cells)
    return False


@contextmanager
def _long_cells_allowed() -> Iterator[None]:
    limit = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(limit)


@contextmanager
def _excel_errors(source: Source) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about styles and extensions
            yield
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise source.error(
            f"this is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
        ) from None


def _sheet_rows(sheet: Any, limit: int | None) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
    return [
        [str(cell).upper() if isinstance(cell, bool) else plain_cell(cell) for cell in row]
        for row in islice(sheet.iter_rows(values_only=True), limit)
    ]


@dataclass(frozen=True)
class _Candidate:
    key: str  # a delimiter, or the name of a sheet
    top: int
    header: Header
    filled: int


def _find_header(source: Source, heads: dict[str, list[list[str]]]) -> tuple[str, int]:
    """Among the first rows under each delimiter or of each sheet, the first that has the named columns."""
    candidates = []
    for key, rows in heads.items():
        widths = Counter(len(row) for row in rows if any(row))
        narrowest = min(2, max(widths, key=widths.__getitem__, default=0))  # a title has one cell
        candidates += [
            _Candidate(key, top, Header(row), sum(map(bool, row)))
            for top, row in enumerate(rows)
            if any(row) and len(row) >= narrowest
        ]
    if not candidates:
        raise source.error("there are no sequences; it is empty.")
    if source.names_columns:
        for candidate in candidates:
            if not candidate.header.lacking(source):
                return candidate.key, candidate.top

    # Only the message depends on this guess: most names right, then the fullest early row.
    guess = max(candidates, key=lambda c: (-len(c.header.lacking(source)), c.filled / (c.top + 20)))
    if source.names_columns:
        guess.header.check(source)
    raise ask_for_columns(source, guess.header, heads[guess.key][guess.top + 1 :])


def _table(source: Source, rows: Iterable[list[str]], top: int) -> Table:
    """The rows below the header, of which only the named columns are kept."""
    numbered = _numbered(source, rows)
    *above, (_, names) = islice(numbered, top + 1)
    header = Header(names)
    header.check(source)
    if titles := [number for number, row in above if any(row)]:
        source.warn(f"Skipped {places('row', titles)}, above the header.")
    wanted = {index for _, name in header.named(source.options) for index in header.find(name)}
    columns: dict[int, list[str]] = {index: [] for index in wanted}
    numbers: list[int] = []
    data_rows = _data_rows(source, numbered, names)
    while batch := list(islice(data_rows, 256)):
        numbers += map(itemgetter(0), batch)
        for index, cells in columns.items():
            cells += [row[index] if index < len(row) else "" for _, row in batch]
    return Table(source, header, columns.__getitem__, numbers)


def _data_rows(source: Source, numbered: Numbered, names: list[str]) -> Numbered:
    width = len(names)
    keep_blank = source.options.verbatim and width == 1
    blank, repeated = [], []
    last_number, last_row = 0, [""]
    for number, row in numbered:
        if not "".join(row).strip(PADDING) and not keep_blank:
            blank.append(number)
        elif row == names and width > 1:
            repeated.append(number)
        elif len(row) > width and any(row[width:]) and source.options.format != "excel":
            raise source.error(
                f"there are {len(row)} cells under a header of {width}. "
                "Put quotes around cells that hold the delimiter, or name it with --delimiter.",
                f"row {number}",
            )
        else:
            last_number, last_row = number, row
            yield number, row
    if blank := [number for number in blank if number < last_number]:
        # In a table of one column, an empty row may be a missing value.
        (source.warn if width == 1 else source.note)(f"Skipped the empty {places('row', blank)}.")
    if repeated:
        source.warn(f"Skipped {places('row', repeated)}, where the header is repeated.")
    if width > 1 and any(_TOTAL.fullmatch(cell) for cell in last_row):
        source.warn(f"Row {last_number} is read as data. If it holds totals, delete it.")


def _numbered(source: Source, rows: Iterable[list[str]]) -> Numbered:
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            yield number, row
    except csv.Error as error:
        problem = f'the quotes do not pair up ({error}). Inside a quoted cell, write a quote as "".'
        raise source.error(problem, f"row {number + 1}") from None

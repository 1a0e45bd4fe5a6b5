"""CSV, TSV and Excel: rows of cells, among which the header has to be found."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, repeat, zip_longest

import numpy as np

from seqprob.io.advice import ask_for_columns, doubling_columns
from seqprob.io.header import Header
from seqprob.io.options import COLUMN_OPTIONS, ReadOptions
from seqprob.io.pieces import PADDING
from seqprob.io.source import Source, places
from seqprob.io.splitting import start_with_ids
from seqprob.io.table import Table
from seqprob.utils.arrays import Ints

HEAD_ROWS = 100  # how far down the header may be
_BATCH = 512  # rows; few enough to be freed before the garbage collector scans them
_MEMORY_PER_NAME = 100  # bytes, for each cell of the rows that may be the header
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True)
class Start:
    """Where a table begins."""

    key: str  # a delimiter, or the name of a sheet
    above: int  # rows before the data, the header among them
    header: Header


def find_start(source: Source, heads: dict[str, list[Row]]) -> Start:
    """The first row that has the named columns. `heads` has the first rows for each delimiter or sheet."""
    options, starts = source.options, []
    widest = max(sum(map(len, rows)) for rows in heads.values())
    source.require_room(_MEMORY_PER_NAME * widest, f"the {widest:,} cells in the first rows of ")
    for key, rows in heads.items():
        widths = Counter(len(row) for row in rows if any(row))
        usual = max(widths, key=widths.__getitem__, default=0)
        if options.header is False and widths:
            width = max(widths) if options.columns or options.format == "excel" else usual
            starts.append(Start(key, 0, Header([f"#{number}" for number in range(1, width + 1)])))
        elif widths:  # a title has one cell
            tops = [top for top, row in enumerate(rows) if any(row) and len(row) >= min(2, usual)]
            starts += [Start(key, top + 1, Header(rows[top])) for top in tops]
    if not starts:
        raise source.empty()

    fitting = [start for start in starts if not start.header.lacking(source)] if source.names_columns else []
    if fitting and _is_by_position(options) and options.format != "excel":
        return _most_even(source, fitting, heads)
    if fitting:
        return fitting[0]

    # Only the message depends on this guess: most names right, then the fullest early row.
    def plausibility(start: Start) -> tuple[int, float]:
        return -len(start.header.lacking(source)), sum(map(bool, start.header.names)) / (start.above + 19)

    guess = max(starts, key=plausibility)
    if source.names_columns:
        guess.header.check(source)
    header, rows = guess.header, heads[guess.key]
    if guess.above > 1 and len(rows[0]) > 1 and start_with_ids([row for row in rows if row]):
        header, guess = Header(rows[0]), replace(guess, above=1)  # ragged rows, so the longest is no header
    raise ask_for_columns(source, header, rows[guess.above :], is_grid=True)


def _is_by_position(options: ReadOptions) -> bool:
    values = [getattr(options, option) for option in options.among((*COLUMN_OPTIONS, "given"))]
    return all(re.match(r"#\d", "".join(value)) for value in values)


def _most_even(source: Source, starts: list[Start], heads: dict[str, list[Row]]) -> Start:
    """Columns named by position fit any delimiter, so take the one that gives rows of equal width above 1."""
    firsts = {start.key: start for start in reversed(starts)}
    widths = {
        key: {len(row) for row in heads[key][start.above :] if any(row)} for key, start in firsts.items()
    }
    even = [key for key in heads if key in firsts and widths[key] == {len(firsts[key].header.names)} != {1}]
    if len(even) > 1 and even[0] != "\t":
        choices = " or ".join(f"--delimiter {key!r}" for key in even)
        raise source.error(f"more than one character may separate the cells. Name it: {choices}.")
    return firsts[even[0]] if even else starts[0]


def grid_table(source: Source, rows: Iterator[Row], start: Start) -> Table:
    """The rows of data, of which only the columns that are needed are kept, each as an Arrow array."""
    import pandas as pd
    import pyarrow as pa

    header, above = start.header, list(islice(rows, start.above))
    if titles := [number for number, row in enumerate(above[:-1], 1) if any(row)]:
        source.warn(f"Skipped {places('row', titles)}, above the header.")
    options, rest = source.options, header.rest(source.options.columns)
    if above and options.header is None and _is_by_position(options):
        source.warn(
            f"Row {start.above} is taken as the header: {header!s:.200}. If it is data, use --no-header; "
            "if not, --header."
        )
    if rest is not None:  # from here on, each row's last cells are a list in one column
        header, unit = Header(header.names[: rest + 1]), options.given_unit or "label"
        source.options = replace(
            options, columns=None, column=f"#{rest + 1}", unit=None, separator=",", given_unit=unit
        )
        header.check(source)
    wanted = header.used(source.options) | (doubling_columns(header.names) if options.symbol else set())
    chunks: dict[int, list[pa.Array]] = {index: [] for index in wanted - {rest}}
    tails: list[Row | str] = []
    numbers: list[Ints] = [np.empty(0, dtype=np.int64)]
    header_row = above[-1] if above else None
    for batch, numbered in _batches(source, rows, start, header_row, is_ragged=rest is not None):
        numbers.append(numbered)
        columns = list(islice(zip_longest(*batch, fillvalue=""), len(header.names)))
        for index, each in chunks.items():
            each.append(
                pa.array(columns[index] if index < len(columns) else [""] * len(batch), pa.large_string())
            )
        if rest is not None:
            tails += [_tail(row[rest:], options.verbatim) for row in batch]

    def cells(index: int) -> pd.Series:
        if index == rest:
            return pd.Series(tails, dtype=object)
        return pd.Series(pd.arrays.ArrowExtensionArray(pa.chunked_array(chunks[index], pa.large_string())))

    return Table(source, header, cells, pd.Index(np.concatenate(numbers)))


def _tail(cells: Row, verbatim: bool) -> Row | str:
    cells = cells if verbatim else [cell.strip(PADDING) for cell in cells]
    # With no symbol at all it is an empty cell, which gets a warning.
    return cells[: max((count for count, cell in enumerate(cells, 1) if cell), default=0)] or ""


def _batches(
    source: Source, rows: Iterator[Row], start: Start, names: Row | None, is_ragged: bool
) -> Iterator[tuple[list[Row], Ints]]:
    """Some rows of data at a time, with their numbers."""
    width, count = len(start.header.names), start.above
    keep_blank = source.options.verbatim and width == 1
    blank: list[int] = []
    repeated: list[int] = []
    last_number, last_row = 0, [""]
    while batch := list(islice(rows, _BATCH)):
        numbers, count = np.arange(count + 1, count + len(batch) + 1), count + len(batch)
        filled = list(map(str.strip, map("".join, batch), repeat(PADDING)))
        if ("" in filled and not keep_blank) or (width > 1 and names in batch):
            is_blank = np.array([not text and not keep_blank for text in filled])
            is_header = np.array([width > 1 and row == names for row in batch])
            blank += numbers[is_blank].tolist()
            repeated += numbers[is_header].tolist()
            kept = np.flatnonzero(~is_blank & ~is_header)
            batch, numbers = [batch[index] for index in kept], numbers[kept]
        if not batch:
            continue
        if max(map(len, batch)) > width and source.options.format != "excel" and not is_ragged:
            for number, row in zip(numbers, batch, strict=True):
                if any(row[width:]):
                    raise source.error(
                        f"there are {len(row)} cells in a table of {width} columns. Put quotes around cells "
                        "that hold the delimiter, or name it with --delimiter. If the rows differ in length, "
                        "use --columns '#2:' for all cells from the second on.",
                        f"row {number}",
                    )
        last_number, last_row = numbers[-1], batch[-1]
        yield batch, numbers
    if blank := [number for number in blank if number < last_number]:
        # In a table of one column, an empty row may be a missing value.
        (source.warn if width == 1 else source.note)(f"Skipped the empty {places('row', blank)}.")
    if repeated:
        source.warn(f"Skipped {places('row', repeated)}, where the header is repeated.")
    if width > 1 and any(_TOTAL.fullmatch(cell) for cell in last_row):
        source.warn(f"Row {last_number} is read as data. If it holds totals, delete it.")

"""CSV, TSV and Excel: rows of cells, among which the header has to be found."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat, zip_longest
from typing import Any

import numpy as np

from seqprob.io.events import may_be_phases
from seqprob.io.header import Header
from seqprob.io.options import COLUMN_OPTIONS, ReadOptions
from seqprob.io.pieces import PADDING
from seqprob.io.source import Source, places
from seqprob.io.table import Table
from seqprob.io.times import may_be_times
from seqprob.utils.arrays import Ints

HEAD_ROWS = 100  # how far down the header may be
_BATCH = 512  # rows; few enough to be freed before the garbage collector scans them
_MEMORY_PER_NAME = 100  # bytes, for each cell of the rows that may be the header
_FREQUENCIES = re.compile(r"\\(-?\d+[.,]\d+){2}")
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
    options = source.options
    widest = max(sum(map(len, rows)) for rows in heads.values())
    source.require_room(_MEMORY_PER_NAME * widest, f"the {widest:,} cells in the first rows of ")
    fitting = (s for s in _starts(options, heads) if source.names_columns and not s.header.lacking(source))
    if first := next(fitting, None):
        is_open = _is_by_position(options) and options.format != "excel"
        return _most_even(source, [first, *fitting], heads) if is_open else first
    if not (starts := list(_starts(options, heads))):
        raise source.empty()
    # The error lists the columns of the first row that is as wide as any.
    widths = [max(at for at, name in enumerate(["-", *start.header.names]) if name) for start in starts]
    raise starts[widths.index(max(widths))].header.problem(source)


def _starts(options: ReadOptions, heads: dict[str, list[Row]]) -> Iterator[Start]:
    for key, rows in heads.items():
        widths = Counter(len(row) for row in rows if any(row))
        usual = max(widths, key=widths.__getitem__, default=0)
        if options.header is False and widths:
            width = max(widths) if options.columns or options.format == "excel" else usual
            yield Start(key, 0, Header([f"#{number}" for number in range(1, width + 1)]))
        elif widths:  # a title has one cell
            tops = [top for top, row in enumerate(rows) if any(row) and len(row) >= min(2, usual)]
            yield from (Start(key, top + 1, Header(rows[top])) for top in tops)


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
    if above and options.header is None and _is_by_position(options) and not source.is_later:
        raise source.error(
            f"row {start.above} may be a header or data: {header!s:.200}. Say which, with --header or "
            "--no-header."
        )
    head = list(islice(rows, HEAD_ROWS))
    if len(head) > 1 and "".join(head[1]).startswith('{"ImportId"'):
        source.note("Skipped the two further header rows of a Qualtrics export.", aloud=True)
        head, start = head[2:], replace(start, above=start.above + 2)
    rows, is_typed = chain(head, rows), options.format == "excel"
    if rest is not None:  # from here on, each row's last cells are a list in one column
        header, unit = Header(header.names[: rest + 1]), options.given_unit or "label"
        source.options = replace(
            options, columns=None, column=f"#{rest + 1}", unit=None, separator=",", given_unit=unit
        )
        header.check(source)
    wanted = header.used(source.options)
    if options.symbol:  # other columns may show that a log is out of order, or has two rows for an event
        samples = zip(header.names, zip_longest(*head, fillvalue=""), strict=False)
        wanted |= {at for at, each in enumerate(samples) if may_be_times(*each) or may_be_phases(*each)}
    if options.covariates or options.given:  # any column may name the units that those belong to
        wanted = set(range(len(header.names)))
    chunks: dict[int, list[Any]] = {index: [] for index in wanted - {rest}}
    tails: list[Row | str] = []
    numbers: list[Ints] = [np.empty(0, dtype=np.int64)]
    header_row = above[-1] if above else None
    for batch, numbered in _batches(source, rows, start, header_row, is_ragged=rest is not None):
        numbers.append(numbered)
        columns = list(islice(zip_longest(*batch, fillvalue=""), len(header.names)))
        for index, each in chunks.items():
            column = columns[index] if index < len(columns) else [""] * len(batch)
            each.append(column if is_typed else pa.array(column, pa.large_string()))
        if rest is not None:
            tails += [_tail(row[rest:], options.verbatim) for row in batch]

    def cells(index: int) -> pd.Series:
        if index == rest:
            return pd.Series(tails, dtype=object)
        if is_typed or index not in chunks:
            return pd.Series(list(chain.from_iterable(chunks.get(index, ()))), dtype=object)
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
        if width == 3 and start.key == "\t":  # Audacity puts a label's frequencies in a row of their own
            filled = ["" if _FREQUENCIES.fullmatch(text) else text for text in filled]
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
        (source.warn if width == 1 else source.note)(f"Skipped {places('row', blank)}, with no data.")
    if repeated:
        source.warn(f"Skipped {places('row', repeated)}, where the header is repeated.")
    label = next(filter(None, last_row), "").strip()
    is_settled = source.options.verbatim or label in str(source.options.where)
    if width > 1 and _TOTAL.fullmatch(label) and not is_settled:
        raise source.error(
            "this looks like totals. Delete it, or use --verbatim if it is data.", f"row {last_number}"
        )

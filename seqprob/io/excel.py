"""Excel workbooks, read as a spreadsheet program shows them."""

import io
import posixpath
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from seqprob.io.grids import HEAD_ROWS, Row, find_start, grid_table
from seqprob.io.source import Source, nfc
from seqprob.io.table import Table, plain_cell

_WORKBOOK = ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
_ESCAPED_BREAK = re.compile(r"_x000D_(?:\n|_x000A_)?|_x000A_")


def read_excel(source: Source) -> Table:
    import openpyxl

    stream, wanted = io.BytesIO(source.data), source.options.sheet
    with _excel_errors(source):
        source.require_room_to_unzip(stream)
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
    visible = [name for name, sheet in sheets.items() if sheet.sheet_state == "visible"]
    names = visible if wanted is None else [n for n in sheets if n.strip().lower() == wanted.strip().lower()]
    if not names:
        absent = "visible sheet" if wanted is None else f"sheet {wanted!r}"
        raise source.error(f"there is no {absent}. --sheet takes one of {', '.join(map(repr, sheets))}.")
    with _excel_errors(source):
        heads = {name: _rows(sheets[name], HEAD_ROWS) for name in names}
    start = find_start(source, heads)
    if wanted is None and len(sheets) > 1:
        remark = f"Read the sheet {start.key!r}, one of {len(sheets)}; --sheet chooses another."
        source.note(remark, aloud=True)
    used = start.header.used(source.options)
    # A cell that only has a colour, far to the right, would make its row 16,384 cells long.
    width = 1 + max((i for i, name in enumerate(start.header.names) if name or i in used), default=0)
    is_ragged = start.header.rest(source.options.columns) is not None
    with _excel_errors(source):
        rows = _rows(sheets[start.key], None, None if is_ragged else width)
        merged, uncomputed = _merged_and_uncomputed(zipfile.ZipFile(stream), start.key)
    for cell in uncomputed:
        if cell.min_row > start.above and cell.min_col - 1 in used:
            raise source.error(
                "the formula has no stored value. Open the workbook in a spreadsheet program and save it.",
                f"cell {cell}",
            )
    for cells in merged:
        if cells.min_row > start.above:
            _fill_merged(rows, cells, len(start.header.names))
    return grid_table(source, iter(rows), start)


def _rows(sheet: Any, limit: int | None, width: int | None = None) -> list[Row]:
    sheet.reset_dimensions()  # some programs declare a wrong size, which would cut rows off
    return [list(map(_text, row)) for row in islice(sheet.iter_rows(max_col=width, values_only=True), limit)]


def _text(cell: Any) -> str:
    return _ESCAPED_BREAK.sub("\n", nfc(cell)) if isinstance(cell, str) else plain_cell(cell)


def _merged_and_uncomputed(archive: zipfile.ZipFile, title: str) -> tuple[list[Any], list[Any]]:
    """Merged ranges, and cells whose formula has no value. openpyxl shows neither while it streams."""
    from lxml import etree
    from openpyxl.worksheet.cell_range import CellRange

    merged, uncomputed = [], []
    parser = etree.XMLParser(resolve_entities=False)
    book, links = (etree.fromstring(archive.read(part), parser) for part in _WORKBOOK)
    (link,) = book.xpath("//*[local-name()='sheet'][@name=$title]/@*[local-name()='id']", title=title)
    (target,) = links.xpath("*[@Id=$link]/@Target", link=link)
    with archive.open(posixpath.join("/xl", target)[1:]) as xml:
        for _, element in etree.iterparse(xml, tag=("{*}mergeCell", "{*}row"), resolve_entities=False):
            if element.tag.endswith("mergeCell"):
                merged.append(CellRange(element.get("ref")))
            for cell in element.iterfind("{*}c[@r]/{*}f/.."):
                if not cell.findtext("{*}v") and cell.get("t") not in ("str", "inlineStr"):
                    uncomputed.append(CellRange(cell.get("r")))
            element.clear()
    return merged, uncomputed


def _fill_merged(rows: list[Row], cells: Any, width: int) -> None:
    """Give each cell of a merged range the value that the range shows."""
    first, stop = cells.min_col - 1, min(cells.max_col, width)
    if first >= stop:
        return
    covered = rows[cells.min_row - 1 : cells.max_row]
    for row in covered:
        row += [""] * (stop - len(row))
        row[first:stop] = [covered[0][first]] * (stop - first)


@contextmanager
def _excel_errors(source: Source) -> Iterator[None]:
    # openpyxl's warnings are about styles and extensions.
    with (
        source.blamed(".xlsx workbook", "Save it as .xlsx or CSV."),
        warnings.catch_warnings(action="ignore"),
    ):
        yield

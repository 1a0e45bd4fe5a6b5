"""DataFrames, Parquet and JSON Lines: tables that know their own column names."""

from __future__ import annotations

import io
import json
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from seqprob.base.errors import SeqprobError
from seqprob.readers.advice import ask_for_columns
from seqprob.readers.header import Header
from seqprob.readers.source import NotThisFormat, Source, places
from seqprob.readers.table import Table

if TYPE_CHECKING:
    import pandas as pd

_SAMPLE_ROWS = 100
_BARE = "sequence"  # the column of a JSON Lines file whose lines are strings or lists


def read_frame(source: Source, frame: pd.DataFrame, *, in_memory: bool = True) -> Table:
    rows = frame.index
    if any(name is not None and name not in frame.columns for name in rows.names):
        frame = frame.reset_index(allow_duplicates=True)
    blank = frame.isna().all(axis=1).to_numpy()
    if blank.any():
        source.warn(f"Skipped {places('row', rows[blank].tolist())}, where every value is missing.")
        frame, rows = frame[~blank], rows[~blank]

    def cells(index: int) -> list[Any]:
        column = frame.iloc[:, index]
        return [None if absent else cell for cell, absent in zip(column, column.isna(), strict=True)]

    header = Header([str(name) for name in frame.columns])
    categorical = [index for index, dtype in enumerate(frame.dtypes) if dtype.name == "category"]
    return _checked(Table(source, header, cells, rows.tolist(), in_memory=in_memory, categorical=categorical))


def read_parquet(source: Source) -> Table:
    import pyarrow.parquet

    stream = io.BytesIO(source.data)
    try:
        content = pyarrow.parquet.ParquetFile(stream).read(use_threads=False)
        frame = content.to_pandas(integer_object_nulls=True, ignore_metadata=True, use_threads=False)
    except Exception as error:  # Arrow's errors have no common base beyond this
        raise source.error(f"this is not a whole Parquet file ({error}).") from None
    frame.index += 1
    return read_frame(source, frame, in_memory=False)


def read_json_lines(source: Source) -> Table:
    lines = {number: line for number, line in enumerate(source.text().split("\n"), 1) if line.strip()}
    if not lines:
        raise source.error("there are no sequences; it is empty.")
    records: list[Any] = []
    for number, line in lines.items():
        try:
            records.append(_record(line, records[0] if records else None))
        except (ValueError, RecursionError) as error:
            problem = f"{getattr(error, 'msg', error)}. Each line must be one JSON string, list or object."
            raise source.error(
                problem, f"line {number}", SeqprobError if records else NotThisFormat
            ) from None
    if not isinstance(records[0], dict):
        records = [{_BARE: record} for record in records]
        column, given = (None, _BARE) if source.inputs_only else (_BARE, source.options.given)
        if source.options.symbol:  # a model of an event log, given its cases as lists
            source.options = replace(source.options, id=None, time=None)
        source.options = replace(source.options, column=column, columns=None, symbol=None, given=given)
    keys = list(dict.fromkeys(key for record in records for key in record))
    return _checked(
        Table(source, Header(keys), lambda i: [r.get(keys[i]) for r in records], list(lines), "line")
    )


def _record(line: str, first: Any) -> Any:
    record = json.loads(line)
    if not isinstance(record, str | list | dict):
        raise ValueError(f"{line.strip():.40} is no sequence")
    if first is not None and isinstance(record, dict) != isinstance(first, dict):
        raise ValueError("objects are mixed with bare sequences")
    if re.search(r"\\u[dD]", line):  # half of a surrogate pair is no character, and could never be printed
        json.dumps(record, ensure_ascii=False).encode()
    return record


def _checked(table: Table) -> Table:
    if not table.source.names_columns:
        columns = [table.raw_cells(index)[:_SAMPLE_ROWS] for index in range(len(table.header.names))]
        sample = [list(map(str, row)) for row in zip(*columns, strict=True)]
        raise ask_for_columns(table.source, table.header, sample)
    table.header.check(table.source)
    return table

"""DataFrames, Parquet and JSON Lines: tables that know their own column names."""

from __future__ import annotations

import io
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.io.header import Header
from seqprob.io.source import NotThisFormat, Source, places
from seqprob.io.table import Table
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd

_INT96_UNIT = "us"  # of Spark's and Hive's times. As nanoseconds, those after 2262 would wrap around.
_PART = re.compile(r"part[-._]?\d|data_\d|[0-9a-f]{32}-|.+=")
_BARE = "sequence"  # the column of a JSON Lines file whose lines are strings or lists


def read_frame(source: Source, frame: pd.DataFrame, *, in_memory: bool = True) -> Table:
    import pandas as pd

    rows = frame.index if in_memory else pd.RangeIndex(1, len(frame) + 1)
    if any(name is not None and name not in frame.columns for name in rows.names):
        frame = frame.reset_index(allow_duplicates=True)
    blank = frame.isna().all(axis=1).to_numpy()
    if blank.any():
        source.warn(f"Skipped {places('row', rows[blank])}, where every value is missing.")
        frame, rows = frame[~blank], rows[~blank]
    header = Header([str(name) for name in frame.columns])
    header.check(source)
    return Table(source, header, lambda index: frame.iloc[:, index], rows, in_memory=in_memory)


def is_data_set(folder: Path) -> bool:
    """Whether the folder is one Parquet table in parts, as Spark, Dask, DuckDB and Arrow write it."""
    if not os.path.isdir(folder):
        return False
    if folder.suffix.lower() == ".parquet":
        return True
    return all(_PART.match(entry.name) for entry in folder.glob("[!._]*")) and any(folder.rglob("*.parquet"))


def read_parquet(source: Source) -> Table:
    from pyarrow.parquet import ParquetFile

    path = source.path
    if os.path.isdir(path / "_delta_log"):
        raise source.error("a Delta table keeps its deleted rows too. Export it as plain Parquet.")
    content = None if os.path.isdir(path) else io.BytesIO(source.data)
    with source.blamed("Parquet file"):
        if content:
            file = ParquetFile(content, coerce_int96_timestamp_unit=_INT96_UNIT)
            source.require_room(_unpacked_size(file.metadata))
        whole = file.read(use_threads=False) if content else _parts(source)
        frame = whole.to_pandas(integer_object_nulls=True, ignore_metadata=True, use_threads=False)
    return read_frame(source, frame, in_memory=False)


def _parts(source: Source) -> Any:
    """The parts in natural order, with a column for each level of folders named `key=value`."""
    import pyarrow as pa
    from pyarrow.dataset import ParquetFileFormat, dataset, partitioning

    folder, format = source.path, ParquetFileFormat(coerce_int96_timestamp_unit=_INT96_UNIT)
    files = dataset(folder, format=format).files
    files.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    levels = [level for name in files for level in Path(name).relative_to(folder).parts[:-1] if "=" in level]
    keys = pa.schema(dict.fromkeys((level.split("=")[0] for level in levels), pa.string()))  # 007 is not 7
    schemas = [part.physical_schema for part in dataset(files, format=format).get_fragments()]
    fields = pa.unify_schemas(schemas, promote_options="permissive")  # a column may be all null in one part
    schema = pa.schema([*(field for field in fields if field.name not in keys.names), *keys])
    hive = partitioning(keys, flavor="hive")
    parts = dataset(files, schema, format, partitioning=hive, partition_base_dir=folder.as_posix())
    source.require_room(sum(_unpacked_size(part.metadata) for part in parts.get_fragments()))
    return parts.to_table(use_threads=False)


def _unpacked_size(metadata: Any) -> int:
    """Bytes, in Arrow and in pandas. A run of equal values takes next to nothing in the file."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    return sum(2 * chunk.total_uncompressed_size + 12 * chunk.num_values for chunk in chunks)


def read_json_lines(source: Source) -> Table:
    import pandas as pd

    text, noun = source.text(), "line"
    if re.search(r'"(ocel:\w+|objectTypes)"\s*:', text):
        raise source.foreign("OCEL")
    parts = text.split("\n")
    if re.match(r"\s*\[\s*[\[{]", text):  # one array of them all
        with suppress(ValueError, RecursionError):
            parts, noun = list(map(json.dumps, json.loads(text))), "item"
    lines = {number: line for number, line in enumerate(parts, 1) if line.strip()}
    if not lines:
        raise source.empty()
    records: list[Any] = []
    for number, line in lines.items():
        try:
            records.append(_record(line, records[0] if records else None))
        except (ValueError, RecursionError) as error:
            problem = f"{getattr(error, 'msg', error)}. Each line must be one JSON string, list or object."
            raise source.error(
                problem, f"{noun} {number}", SeqprobError if records else NotThisFormat
            ) from None
    if not isinstance(records[0], dict):
        records = [{_BARE: record} for record in records]
        column, given = (None, _BARE) if source.inputs_only else (_BARE, source.options.given)
        if source.options.symbol:  # a model of an event log, given its cases as lists
            source.options = replace(source.options, id=None, time=None, spells=None)
        source.options = replace(
            source.options, column=column, columns=None, symbol=None, where=None, given=given
        )
    keys = list(dict.fromkeys(key for record in records for key in record))

    def cells(index: int) -> pd.Series:
        return pd.Series([record.get(keys[index]) for record in records], dtype=object)

    (header := Header(keys)).check(source)
    return Table(source, header, cells, pd.Index(list(lines)), noun)


def _record(line: str, first: Any) -> Any:
    record = json.loads(line)
    if not isinstance(record, str | list | dict):
        raise ValueError(f"{line.strip():.40} is not a sequence")
    if first is not None and isinstance(record, dict) != isinstance(first, dict):
        raise ValueError("objects are mixed with bare sequences")
    if re.search(r"\\u[dD]", line):  # half of a surrogate pair is no character, and could never be printed
        json.dumps(record, ensure_ascii=False).encode()
    return _flat(record) if isinstance(record, dict) else record


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """With nested fields as `properties.user`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat

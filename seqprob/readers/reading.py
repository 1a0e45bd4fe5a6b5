"""From a path and options to a corpus: choose the reader, and record how the file was read."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Corpus
from seqprob.readers.conllu import read_conllu
from seqprob.readers.delimited import read_delimited
from seqprob.readers.excel import read_excel
from seqprob.readers.fasta import is_fasta, is_fastq, read_fasta, read_fastq
from seqprob.readers.folder import read_folder
from seqprob.readers.frames import read_frames
from seqprob.readers.gaps import with_gaps
from seqprob.readers.layouts import corpus_from_table
from seqprob.readers.options import COLUMN_OPTIONS, TABLE_FORMATS, ReadOptions, flags
from seqprob.readers.pautomac import counted_format, read_counted
from seqprob.readers.records import is_data_set, read_frame, read_json_lines, read_parquet
from seqprob.readers.source import FRAME, Source
from seqprob.readers.table import Table
from seqprob.readers.text import read_text
from seqprob.readers.xes import read_xes

if TYPE_CHECKING:
    import pandas as pd

_TABLE_READERS: dict[str | None, Callable[[Source], Table]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "excel": read_excel,
    "parquet": read_parquet,
    "jsonl": read_json_lines,
    "xes": read_xes,
}
_OTHER_READERS: dict[str | None, Callable[[Source], Corpus]] = {
    "fasta": read_fasta,
    "fastq": read_fastq,
    "pautomac": read_counted,
    "abbadingo": read_counted,
    "conllu": read_conllu,
    "npz": read_frames,
}
# Read as lines, these would give sequences of markup.
_FOREIGN_SUFFIXES = (".json", ".xml", ".html", ".ods", ".docx", ".pdf", ".zip")


def read(path: str | os.PathLike[str], **options: Any) -> Corpus:
    """Read a file, a folder of files, or standard input (`"-"`) as a corpus. Text may be gzipped.

    | Data | Call |
    |---|---|
    | One sequence a line | `read("names.txt")`, `read("sentences.txt", unit="word")` |
    | Running text, paragraphs | `read("book.txt", format="text")`, `format="paragraphs"` |
    | A column of sequences | `read("words.csv", column="word", weight="count")` |
    | An event log | `read("log.csv", id="case", symbol="activity", time="timestamp")` |
    | A panel, a column a step | `read("panel.xlsx", columns="a15:a30")` |
    | XES, FASTA, FASTQ, PAutomaC, JSON Lines, CoNLL-U, `.npz` | by extension or content |
    | Inputs beside outputs | `read("train.en", given="train.de", unit="word")` |
    | Covariates of a panel or a log | `read("panel.csv", columns="a15:a30", covariates="sex,born")` |

    Every option is also a flag of the command; `seqprob describe --help` explains each.
    The corpus's `notes` list whatever was skipped, trimmed or reordered.
    """
    return read_source(Source.at(path, ReadOptions.of(options)))


read.__signature__ = inspect.signature(read).replace(  # type: ignore[attr-defined]
    parameters=[
        inspect.signature(read).parameters["path"],
        *inspect.signature(ReadOptions).parameters.values(),
    ]
)


def corpus_from_frame(frame: pd.DataFrame, **options: Any) -> Corpus:
    """Read a DataFrame as `read` reads a table."""
    if not hasattr(frame, "iterrows"):
        raise SeqprobError(
            f"Expected a pandas DataFrame, not a {type(frame).__name__}. For lists, use Corpus."
        )
    source = Source(Path(), FRAME, ReadOptions.of(options))
    return _annotated(corpus_from_table(read_frame(source, frame)), source, source.options.chosen())


Corpus._read_frame = corpus_from_frame


def read_source(source: Source) -> Corpus:
    reading = source.options.chosen()
    if is_data_set(source.path):
        source.options = replace(source.options, format="parquet")
        corpus = _read_file(source)
    else:
        corpus = read_folder(source, _read_file) if os.path.isdir(source.path) else _read_file(source)
    options = source.options
    if options.format in ("fasta", "fastq", "conllu", "jsonl"):  # a saved model expects the same in a pipe
        reading["format"] = options.format
    if options.format == "xes":  # and these columns in a CSV export
        reading |= {name: getattr(options, name) for name in options.among(("id", "symbol"))}
    if options.format not in (*TABLE_FORMATS, "conllu"):  # the aligned file belongs to this file alone
        reading.pop("given", None)
    return _annotated(corpus, source, reading)


def evident_format(source: Source) -> str | None:
    """By the extension, or else by first lines that only one format has."""
    if source.implied_format or os.path.isdir(source.path):
        return source.implied_format or ("parquet" if is_data_set(source.path) else None)
    head = source.head()
    if re.match(r"\s*(<[?!][^>]*>\s*)*<log\b[^>]*xes", "".join(head)):
        return "xes"
    if source.options.among((*COLUMN_OPTIONS, "delimiter", "header", "separator", "given")):
        return None
    return "fasta" if is_fasta(head) else "fastq" if is_fastq(head) else counted_format(head)


def _read_file(source: Source) -> Corpus:
    options = source.options
    format = options.format or evident_format(source)
    if format is None and options.among((*COLUMN_OPTIONS, "delimiter")):
        format = "csv"
    if format is None and source.bare_path.suffix.lower() in _FOREIGN_SUFFIXES:
        raise source.error(
            f"seqprob does not read {source.bare_path.suffix} files. Export the data as CSV, FASTA or "
            "JSON Lines, or say what the file holds with --format."
        )
    source.options = options = replace(options, format=format)
    if (
        options.header is not None
        and format not in ("csv", "tsv", "excel")
        and (options.header or format in _TABLE_READERS)
    ):
        raise source.error(
            "--header and --no-header are for CSV, TSV and Excel. For a table, use --format csv."
        )
    if format in _TABLE_READERS:
        return corpus_from_table(_TABLE_READERS[format](source))
    misplaced = (*COLUMN_OPTIONS, "given", "separator") if format in _OTHER_READERS else COLUMN_OPTIONS
    if names := options.among(COLUMN_OPTIONS[1:] if format == "conllu" else misplaced):
        raise source.error(
            f"{flags(names)} cannot apply to the format {format}. For a table, use --format csv."
        )
    return with_gaps(source, _OTHER_READERS.get(format, read_text)(source))


def _annotated(corpus: Corpus, source: Source, reading: dict[str, Any]) -> Corpus:
    """Add the notes, and the options with which a saved model will read other files."""
    if "separator" not in reading:
        reading["unit"] = corpus.unit
    if corpus.given is not None and isinstance(corpus.given[0], str):
        reading["given_unit"] = corpus.given_unit
    if source.options.covariates and corpus.given:  # by name, since another file may order them otherwise
        kinds = {name: {type(row[name]) for row in corpus.given} for name in corpus.given[0]}
        reading |= {"covariates": list(kinds), "categories": [name for name in kinds if str in kinds[name]]}
    return corpus.replaced(notes=tuple(source.notes), reading=reading)

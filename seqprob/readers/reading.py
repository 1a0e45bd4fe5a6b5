"""From a path and options to a corpus: choose the reader, and record how the file was read."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Corpus
from seqprob.readers.conllu import read_conllu
from seqprob.readers.fasta import read_fasta
from seqprob.readers.folder import read_folder
from seqprob.readers.frames import read_frames
from seqprob.readers.gaps import with_gaps
from seqprob.readers.grids import read_delimited, read_excel
from seqprob.readers.layouts import corpus_from_table
from seqprob.readers.options import COLUMN_OPTIONS, TABLE_FORMATS, ReadOptions, flags
from seqprob.readers.records import read_frame, read_json_lines, read_parquet
from seqprob.readers.source import FRAME, Source
from seqprob.readers.table import Table
from seqprob.readers.text import read_text

if TYPE_CHECKING:
    import pandas as pd

_TABLE_READERS: dict[str | None, Callable[[Source], Table]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "excel": read_excel,
    "parquet": read_parquet,
    "jsonl": read_json_lines,
}
_OTHER_READERS: dict[str | None, Callable[[Source], Corpus]] = {
    "fasta": read_fasta,
    "conllu": read_conllu,
    "npz": read_frames,
}
# Read as lines, these would give sequences of markup.
_FOREIGN_SUFFIXES = (".json", ".xml", ".xes", ".html", ".fastq", ".fq", ".ods", ".docx", ".pdf", ".zip")


def read(path: str | os.PathLike[str], **options: Any) -> Corpus:
    """Read a file, a folder of files, or standard input (`"-"`) as a corpus. Text may be gzipped.

    | Data | Call |
    |---|---|
    | One sequence a line | `read("names.txt")`, `read("sentences.txt", unit="word")` |
    | Running text, paragraphs | `read("book.txt", format="text")`, `format="paragraphs"` |
    | A column of sequences | `read("words.csv", column="word", weight="count")` |
    | An event log | `read("log.csv", id="case", symbol="activity", time="timestamp")` |
    | A panel, a column a step | `read("panel.xlsx", columns="a15:a30")` |
    | FASTA, JSON Lines, CoNLL-U, `.npz` | by extension |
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
    corpus = read_folder(source, _read_file) if os.path.isdir(source.path) else _read_file(source)
    format = source.options.format
    if format in ("fasta", "conllu", "jsonl"):  # so that a saved model expects the same on standard input
        reading["format"] = format
    if format not in (*TABLE_FORMATS, "conllu"):  # the aligned file belongs to this file alone
        reading.pop("given", None)
    return _annotated(corpus, source, reading)


def _read_file(source: Source) -> Corpus:
    options = source.options
    format = options.format or source.implied_format
    if format is None and options.among((*COLUMN_OPTIONS, "delimiter")):
        format = "csv"
    if format is None and source.bare_path.suffix.lower() in _FOREIGN_SUFFIXES:
        raise source.error(
            f"seqprob does not read {source.bare_path.suffix} files. Export the data as CSV, FASTA or "
            "JSON Lines, or say what the file holds with --format."
        )
    source.options = options = replace(options, format=format)
    if format in _TABLE_READERS:
        return corpus_from_table(_TABLE_READERS[format](source))
    misplaced = {"conllu": COLUMN_OPTIONS[1:], "fasta": (*COLUMN_OPTIONS, "given", "separator")}
    misplaced["npz"] = misplaced["fasta"]
    if names := options.among(misplaced.get(format or "", COLUMN_OPTIONS)):
        raise source.error(
            f"{flags(names)} cannot apply to the format {format}. For a table, use --format csv."
        )
    return with_gaps(source, _OTHER_READERS.get(format, read_text)(source))


def _annotated(corpus: Corpus, source: Source, reading: dict[str, Any]) -> Corpus:
    """Add the notes, and the options with which a saved model will read other files."""
    if not source.options.separator:
        reading["unit"] = corpus.unit
    if corpus.given is not None and isinstance(corpus.given[0], str):
        reading["given_unit"] = corpus.given_unit
    if source.options.covariates and corpus.given:  # by name, since another file may order them otherwise
        kinds = {name: {type(row[name]) for row in corpus.given} for name in corpus.given[0]}
        reading |= {"covariates": list(kinds), "categories": [name for name in kinds if str in kinds[name]]}
    return corpus.replaced(notes=tuple(source.notes), reading=reading)

"""From a path and options to a corpus: choose the reader, and record how the file was read."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.data.corpus import Corpus
from seqprob.io import libraries
from seqprob.io.codes import with_gaps
from seqprob.io.conllu import read_conllu
from seqprob.io.delimited import read_delimited
from seqprob.io.endings import as_observed
from seqprob.io.excel import read_excel
from seqprob.io.fasta import is_fasta, is_fastq, read_fasta, read_fastq
from seqprob.io.folder import is_image, read_folder, read_images
from seqprob.io.frames import read_frames
from seqprob.io.layouts import corpus_from_table
from seqprob.io.options import (
    COLUMN_OPTIONS,
    LAYOUTS,
    RESIDUE_FORMATS,
    TABLE_FORMATS,
    TEXT_FORMATS,
    ReadOptions,
    conditions,
    flags,
)
from seqprob.io.pautomac import counted_format, read_counted
from seqprob.io.records import is_data_set, read_frame, read_json_lines, read_parquet
from seqprob.io.source import FRAME, NotThisFormat, Source
from seqprob.io.table import Table
from seqprob.io.text import read_text
from seqprob.io.xes import read_xes
from seqprob.utils.errors import SeqprobError
from seqprob.utils.memory import explaining_memory_errors

if TYPE_CHECKING:
    import pandas as pd

_TRAINING_ONLY = ("weight", "weight_kind", "group", "keep", "sheet", "until")
_TABLE_ONLY = (*COLUMN_OPTIONS, "given", "delimiter", "header", "session_gap")

_TABLE_READERS: dict[str | None, Callable[[Source], Table]] = {
    "csv": read_delimited,
    "tsv": read_delimited,
    "excel": read_excel,
    "parquet": read_parquet,
    "jsonl": read_json_lines,
    "xes": read_xes,
    "feather": libraries.read_feather,
    "stata": libraries.read_stata,
    "spss": libraries.read_spss,
    "textgrid": libraries.read_textgrid,
    "elan": libraries.read_elan,
}
_OTHER_READERS: dict[str | None, Callable[[Source], Corpus]] = {
    "fasta": read_fasta,
    "fastq": read_fastq,
    "stockholm": libraries.read_stockholm,
    "pautomac": read_counted,
    "abbadingo": read_counted,
    "conllu": read_conllu,
    "npz": read_frames,
}
_OPENINGS = {
    "xes": r"\s*(<[?!][^>]*>\s*)*<log\b[^>]*xes",
    "textgrid": r'File type = "ooTextFile',
    "elan": r"\s*(<[?!][^>]*>\s*)*<ANNOTATION_DOCUMENT",
    "stockholm": r"# STOCKHOLM",
}
_FOREIGN = {
    "OCEL": ".jsonocel .xmlocel .ocel",
    "R": ".rds .rda .rdata",
    "SAS": ".sas7bdat .xpt",
    "SQLite": ".sqlite .db",
    "": ".xml .html .ods .docx .pdf .pkl .pickle .mat .h5 .7z .rar .tar .tgz .zst",
}


def read(path: str | os.PathLike[str], **options: Any) -> Corpus:
    r"""Read a file or a folder of files as a corpus.

    Plain text has a sequence on each line. XES, FASTA, FASTQ, Stockholm, PAutomaC, CoNLL-U, TextGrid, ELAN,
    `.npz` and JSON Lines of strings or lists need no options. For a table (CSV, TSV, Excel, Parquet, Feather,
    Stata, SPSS or JSON objects), give one of three layouts:

    - `column`: each row has a whole sequence in one cell.
    - `columns`: a panel. Each row is a sequence, and each of these columns is a step.
    - `symbol`, with `id`: an event log. Each row is one event. Without `id`, the rows are one series.

    A column is named in any letter case, or by its position, as in `"#3"`. Several columns are a list, or a
    string such as `"a,b,c"`, `"a15:a30"` (a range by position), `"t1..t11"` (a range by number) or `"job*"`
    (a pattern).

    Where two readings would give different sequences, a `SeqprobError` names the option that settles it. What
    is skipped gets a `SeqprobWarning`. Every option is also a flag of the command, so `date_order` is
    `--date-order`.

    Args:
        path: A file, which may be compressed; `"-"` for standard input; or a folder. In a folder, each file's
            name becomes the input of its sequences, or their label with `unit="label"`.
        format: `"lines"`, `"text"` (the whole file is one sequence), `"paragraphs"`, `"csv"`, `"tsv"`,
            `"excel"`, `"parquet"`, `"feather"`, `"stata"`, `"spss"`, `"jsonl"`, `"xes"`, `"textgrid"`,
            `"elan"`, `"fasta"`, `"fastq"`, `"stockholm"`, `"pautomac"`, `"abbadingo"`, `"conllu"` or `"npz"`.
            None goes by the extension, and then by the first lines. Failing those, it is `"csv"` if a column
            or a delimiter is named, and otherwise `"lines"`.
        encoding: Any Python text codec, such as `"cp1252"`. None means UTF-8; the encoding is never guessed.
            A byte-order mark (UTF-8 or UTF-16) overrides it.
        unit: What one symbol of a line or cell is: a `"char"`, a `"word"`, or the whole text (`"label"`).
            None means characters, unless the lines or cells are lists.
        token: In place of `unit`, a regular expression for one symbol, or `"smiles"`. Its matches must cover
            the whole text.
        separator: In place of `unit`, the text between two symbols, such as `">"` for `home>search>cart`.
        lowercase: Whether to put symbols and text inputs in lower case. Ids and paths are left alone.
        verbatim: Whether to read the file as typed. It keeps blank lines (as empty sequences), spaces around
            lines and cells, and lower case in FASTA. It also accepts what looks like a mistake, such as the
            state `NA`.
        merge_repeats: Whether to read each run of one symbol as that symbol once, at the run's first time.
        end: Whether the sequences are finished, so that a model also predicts where they stop. None means
            True, except for panels, spells, running text, labels and tags. A table of events whose times lie
            on a regular grid may be a panel; True or False says which it is.
        finished: Which sequences have ended: True for all, or a condition as in `where`, such as
            `"status=closed"`, which is judged on each case's last filled cell. With None, a case's silence
            since its last event gives its chance of having ended.
        until: The time to which a log was observed, as a number or a date. Later events are left out. None
            means the file's last time.
        absorbing: The states that are never left, such as `"dead"`, or a list. `"none"` or `[]` says that
            there are none. None finds those that the data shows beyond chance.
        column: The column that holds a whole sequence in each row. For CoNLL-U it is the field to predict,
            and None means `"upos"`.
        columns: A panel's columns, one for each step. `"job*+home*"` joins two channels into one symbol for
            each step. `"#2:"` takes the rest of each row, which in CSV and Excel is a finished sequence of
            any length.
        symbol: An event log's column of symbols. The cells of several columns are joined with `+`.
        id: The column that names each sequence, which in an event log is the case. The cells of several
            columns are joined with `+`.
        time: The column of dates or numbers that orders each case's events, and that a chronological split
            uses. It may be several, such as `"date,clock"`. None keeps the file's order.
        spells: Two columns of whole numbers, months or days, such as `"begin,end"`: the first and the last
            step for which a row's `symbol` lasts.
        session_gap: The longest pause within a sequence, such as `"30min"`, or a number if the times are
            numbers. After a longer one, a case starts a new sequence.
        where: The rows to keep, such as `"kind=sale"`, `"kind!=test"` or `"ward=A|B"`. Conditions that are
            separated by commas must all hold. A dict maps each column to a value or to a list of values.
        header: Whether a CSV, TSV or Excel table has a row of column names. With False, the columns are
            `"#1"`, `"#2"` and so on. None means True, but is an error if columns are named only by position.
        weight: The column of each sequence's weight. None gives each a weight of 1.
        weight_kind: With `"frequency"` or None, a weight of 3 means three occurrences. With `"sampling"`, the
            weights are survey weights or shares, and are rescaled to a mean of 1.
        group: The column of each sequence's group. By default a split keeps each group in one part.
        keep: Further columns to carry along, in `Corpus.columns` and in the output of `seqprob score`.
        given: Each sequence's input, for a conditional model. In a table it names a column, and in CoNLL-U a
            field. For plain text it is the path of an aligned file, with an input for each sequence.
        given_unit: What one symbol of an input is: a `"char"`, a `"word"` or a `"label"`. None means a label
            for panels and event logs. Otherwise inputs are split like the sequences with `separator` or
            `unit="word"`, and else into characters.
        covariates: The columns of facts such as sex or birth year. They cannot be combined with `given`. One
            may change: from row to row of an event log, or with a column for each of a panel's steps, named
            by a pattern such as `"married*"`. Any other must be known at its sequence's start.
        lag: How many steps old the value is that a step sees of a covariate that changes. None means 1, the
            step before. With 0 it sees that of the same step, which must then be known before the symbol is.
        categories: Those of the `covariates` that hold numbers but are categories, such as a region's code.
        missing: A symbol to put in each empty cell of a panel or an event log, and between two separators
            with nothing in between, and in place of codes such as `NA`. It is an ordinary symbol, not a gap.
        gaps: The marks that mean "not observed", such as `"NA"`, `"%,*"` or a list. They become `GAP`, and so
            do empty cells unless `missing` is set.
        delimiter: The character between a table's cells. None tries a comma, a tab, a semicolon and a
            vertical bar, and takes the first with which the header has the named columns.
        sheet: The name of an Excel sheet. None takes the first visible one that has the named columns.
        decimal: The decimal mark, `"."` or `","`. None infers it from the column, and it is an error if a
            number such as `1,234` stays ambiguous.
        date_order: The order of day, month and year: `"dmy"`, `"mdy"` or `"ymd"`. None infers it from the
            column, and it is an error if a date such as `03/04/2020` stays ambiguous.
        time_format: The form of the times in the codes of `strptime`, such as `"%d/%m/%Y %H:%M"`. None
            recognises numbers, ISO 8601 and the usual spellings of dates.

    Returns:
        The corpus. Its `notes` list whatever was skipped, trimmed or reordered.

    Examples:
        >>> import seqprob as sp
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "log.csv")
        ...     _ = path.write_text("case,activity,day\nA,pay,2\nA,order,1\nB,order,3\n")
        ...     log = sp.read(path, id="case", symbol="activity", time="day")
        >>> list(log), log.ids
        ([['order', 'pay'], ['order']], ['A', 'B'])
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


@explaining_memory_errors("Reading", "Read a part of the file.")
def read_source(source: Source) -> Corpus:
    reading = source.options.chosen()
    if is_data_set(source.path):
        source.options = replace(source.options, format="parquet")
        corpus = _read_file(source)
    else:
        corpus = read_folder(source, _read_file) if os.path.isdir(source.path) else _read_file(source)
    options = source.options
    if options.format in (*RESIDUE_FORMATS, "conllu", "jsonl"):  # a pipe has no extension to tell it by
        reading["format"] = options.format
    if options.format == "xes":  # so that a saved model can also read the log's CSV export
        reading |= {name: getattr(options, name) for name in options.among(("id", "symbol"))}
    if options.format not in (*TABLE_FORMATS, "conllu"):  # `given` is a path, of no use for other files
        reading.pop("given", None)
    return _annotated(corpus, source, reading)


def evident_format(source: Source) -> str | None:
    """The format that the extension shows, or else the first lines; None if neither is conclusive."""
    if source.implied_format or os.path.isdir(source.path):
        return source.implied_format or ("parquet" if is_data_set(source.path) else None)
    head = source.head()
    for format, opening in _OPENINGS.items():
        if re.match(opening, "".join(head)):
            return format
    if re.match(r'\s*(<\?.*?>)?\s*<log>\s*<(object-types|global scope="log")', "".join(head)):
        raise source.foreign("OCEL")
    if source.options.among((*COLUMN_OPTIONS, "delimiter", "header", "separator", "given")):
        return None
    if is_fasta(head):
        return "fasta"
    return "fastq" if is_fastq(head) else counted_format(head)


def _read_file(source: Source) -> Corpus:
    options = source.options
    format = options.format or evident_format(source)
    suffix = source.bare_path.suffix.lower()
    if format is None and (kinds := [kind for kind, each in _FOREIGN.items() if suffix in each.split()]):
        raise source.foreign(f"{kinds[0]} ({suffix})" if kinds[0] else suffix)
    if format is None and options.among((*COLUMN_OPTIONS, "delimiter")):
        format = "csv"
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
    names = options.among(COLUMN_OPTIONS[1:] if format == "conllu" else misplaced)
    if (
        names := names
        + options.among(["session_gap"])
        + ["finished"] * bool(conditions(options.finished, "finished"))
    ):
        raise source.error(
            f"{flags(names)} cannot apply to the format {format}. For a table, use --format csv."
        )
    return with_gaps(source, _OTHER_READERS.get(format, read_text)(source))


def _annotated(corpus: Corpus, source: Source, reading: dict[str, Any]) -> Corpus:
    """Add the notes, and the options with which a saved model will read other files."""
    corpus = as_observed(source, corpus)
    reading.pop("until", None)
    if corpus.absorbing:
        reading["absorbing"] = list(map(str, corpus.absorbing))
    if source.options.symbol and not corpus.end:
        reading["end"] = False
    if "separator" not in reading:
        reading["unit"] = corpus.unit
    if corpus.inputs and isinstance(corpus.inputs[0], str):
        reading["given_unit"] = corpus.given_unit
    if source.options.covariates and corpus.given:  # by name, since another file may order them otherwise
        kinds = {name: set(map(type, corpus.covariate(name))) for name in corpus.covariate_names}
        for name, paths in corpus.paths.items():
            kinds[source.patterns.get(name, name)] = {type(value) for path in paths for value in path}
            reading["lag"] = corpus.lag
        reading |= {"covariates": list(kinds), "categories": [name for name in kinds if str in kinds[name]]}
    return corpus.replaced(notes=tuple(source.notes), reading=reading)


def read_like(reading: Mapping[str, Any], path: str | os.PathLike[str], **options: Any) -> Corpus:
    """Read `path` with those of a model's `reading` options that suit it, and `options` on top."""
    return _read(reading, Source.at(path, ReadOptions.of(options)), options)


def read_inputs(reading: Mapping[str, Any], path: str | os.PathLike[str], **options: Any) -> Corpus:
    """Read a file of inputs alone, for a conditional model. Use the corpus's `given`, `ids` and `columns`."""
    source = replace(Source.at(path, ReadOptions.of(options)), inputs_only=True)
    return read_images(source, [source.path]) if is_image(source.path) else _read(reading, source, options)


def _read(reading: Mapping[str, Any], source: Source, options: Mapping[str, Any]) -> Corpus:
    typed = source.options
    # An option given as "" or False cancels the saved one.
    cancelled = [name for name, value in options.items() if value is False or value == ""]
    saved = _without(reading, *_TRAINING_ONLY, *cancelled)
    # What the model's own file showed holds for this one too, whatever it would show alone.
    saved, source.is_later = {"absorbing": "none"} | saved, True
    if "symbol" in saved and "spells" not in saved and saved.get("unit") != "label":
        saved.setdefault("end", True)
    if typed.among(LAYOUTS) and not set(typed.among(LAYOUTS)) & set(saved):
        saved = _without(saved, *LAYOUTS, "id", "time", "spells", "where", "header", "session_gap")
    if any("#" not in str(getattr(typed, layout)) for layout in typed.among(LAYOUTS)):
        saved = _without(saved, "header")
    if typed.date_order or typed.time:
        saved = _without(saved, "time_format")
    if typed.covariates or "covariates" not in saved:
        saved = _without(saved, "categories")
    if typed.unit or typed.separator:
        saved = _without(saved, "unit", "separator")

    is_text = saved.get("format") in TEXT_FORMATS  # the model's own file was read so, whatever it looked like
    named = typed.format or (source.implied_format if is_text else evident_format(source))
    if saved.get("format") == "lines" and named in ("csv", "tsv") and not typed.among(("format", *LAYOUTS)):
        named = "lines"  # the model's own file was one of those, too
    if named or typed.among(COLUMN_OPTIONS):
        return _read_as(named or "csv", saved, source, typed)
    try:
        return _read_as(_own_format(saved), saved, source, typed)
    except NotThisFormat:  # whatever a model was fitted to, it takes plain lines
        return _read_as(None, saved, source, typed)


def _own_format(saved: Mapping[str, Any]) -> str | None:
    format = saved.get("format")
    if format in (None, "excel", "parquet", "feather", "stata", "spss") and saved.keys() & {
        *LAYOUTS,
        "covariates",
    }:
        return "csv"
    return None if format == "npz" else format


def _read_as(format: str | None, saved: dict[str, Any], source: Source, typed: ReadOptions) -> Corpus:
    """Read in this format, with the `saved` options that apply to it and the user's `typed` ones on top."""
    if format not in ("csv", "tsv"):
        saved = _without(saved, "decimal")
    if format not in ("csv", "tsv", "excel"):
        saved = _without(saved, "header")
    if format == "xes":  # its times are ISO 8601, and its own names serve if the model's file was no log
        saved = _without(saved, "time_format")
        if "symbol" not in saved:
            saved = _without(saved, *LAYOUTS, "id", "time", "where")
    if format not in TABLE_FORMATS and (format, saved.get("format")) != ("conllu", "conllu"):
        saved = _without(saved, *_TABLE_ONLY)
    if format not in TABLE_FORMATS or source.inputs_only:
        saved = _without(saved, "finished")
    if format in (*RESIDUE_FORMATS, "pautomac", "abbadingo", "npz"):
        saved = _without(saved, "separator")
    merged = saved | typed.chosen() | {"format": format}
    if os.path.isdir(source.path) and format != "parquet":
        merged["given"] = typed.given
    elif source.inputs_only and format in TABLE_FORMATS:
        merged = _without(merged, *LAYOUTS, "spells")
        if "covariates" not in merged:
            merged["given"] = typed.given or typed.column or saved.get("given")
    if "symbol" not in merged and not typed.time:
        merged = _without(merged, "time")
    if format in (None, *TEXT_FORMATS) and merged.get("unit", "") is None and not merged.get("separator"):
        merged["unit"] = "word"  # the model's sequences were lists
    source.options = ReadOptions.of(merged)
    source.id_optional = ("symbol" not in merged and not typed.id) or (
        "symbol" in saved and "id" not in merged
    )
    return read_source(source)


def _without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}

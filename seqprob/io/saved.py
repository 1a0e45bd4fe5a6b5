"""Read a new file the way that a saved model's training file was read."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.io.folder import is_image, read_images
from seqprob.io.options import COLUMN_OPTIONS, LAYOUTS, TABLE_FORMATS, TEXT_FORMATS, ReadOptions
from seqprob.io.reading import evident_format, read_source
from seqprob.io.source import NotThisFormat, Source

_TRAINING_ONLY = ("weight", "weight_kind", "group", "keep", "sheet")
_TABLE_ONLY = (*COLUMN_OPTIONS, "given", "delimiter", "header")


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
    if typed.among(LAYOUTS) and not set(typed.among(LAYOUTS)) & set(saved):
        saved = _without(saved, *LAYOUTS, "id", "time", "spells", "where", "header")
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
    if format in (None, "excel", "parquet") and saved.keys() & {*LAYOUTS, "covariates"}:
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
    if format in ("fasta", "fastq", "pautomac", "abbadingo", "npz"):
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

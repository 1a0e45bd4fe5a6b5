"""What a line or a cell stands for: a sequence of symbols, or the input that one is given."""

import os
import shlex
from typing import Any

from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.io.source import Locate, Source, nfc
from seqprob.io.splitting import SAMPLE, as_lists, likely_separator, start_with_ids
from seqprob.utils.text import shortened

PADDING = " \t"  # a no-break space is a symbol like any other


def as_sequences(source: Source, items: list[Any], locate: Locate) -> dict[str, Any]:
    """`sequences` and their `unit`, from strings and lists of symbols."""
    options = source.options
    is_running = options.format in ("text", "paragraphs")
    if options.unit in (None, "word") and not is_running and (lists := as_lists(items)):
        source.note(
            f"Read each text such as {shortened(next(filter(None, items)), 40)!r} as a list of symbols.",
            aloud=True,
        )
        return {"sequences": folded(source, lists), "unit": None}
    if not (options.unit or options.separator or is_running) and (mark := likely_separator(items)):
        _ask_for_separator(source, items, mark)
    items = folded(source, items)
    if options.separator:
        return {"sequences": _separated(source, items, locate, bool(options.gaps)), "unit": None}
    if (
        options.unit is None
        and list in set(map(type, items))
        and not any(isinstance(i, str) and i for i in items)
    ):
        return {"sequences": [item or [] for item in items], "unit": None}
    return {"sequences": items, "unit": options.unit or "char", "locate": locate}


def _ask_for_separator(source: Source, items: list[Any], mark: str) -> None:
    example = next(item for item in items if isinstance(item, str) and mark in item)
    fix = "--unit word" if mark == " " else f"--separator={shlex.quote(mark)}".replace("\t", "\\t")
    is_lines = source.options.format in (None, "lines")
    if is_lines and start_with_ids([str(item).split(mark) for item in items[:SAMPLE]]) and len(mark) == 1:
        fix = ragged_flags(mark)
    source.warn(
        f"Each character of {shortened(example, 40)!r} is read as a symbol. To split at {mark!r}, "
        f"use `{fix}`; for characters, --unit char."
    )


def ragged_flags(delimiter: str) -> str:
    return f"--no-header --id '#1' --columns '#2:' --delimiter {shlex.quote(delimiter)}".replace("\t", "\\t")


def as_given(source: Source, items: list[Any], locate: Locate, unit: str | None = None) -> dict[str, Any]:
    """`given` and its `given_unit`. `unit` is the layout's own default, if it has one."""
    options = source.options
    if options.given_unit is None and 2 * sum(map(_names_image, items)) > len(items):
        return {"given": _image_paths(source, items, locate)}
    items = folded(source, items)
    unit = options.given_unit or unit
    if unit is None and options.separator:
        items = _separated(source, items, locate)
    if any(isinstance(item, list) for item in items):
        return {"given": [item or [] for item in items], "given_unit": unit or "word"}
    # A label is predicted from an input's symbols, not from another label.
    return {"given": items, "given_unit": unit or ("word" if options.unit == "word" else "char")}


def folded(source: Source, items: list[Any]) -> list[Any]:
    return list(map(_lower, items)) if source.options.lowercase else items


def _lower(item: Any) -> Any:
    if isinstance(item, str):
        return nfc(item.lower())
    return list(map(_lower, item)) if isinstance(item, list) else item


def _separated(source: Source, items: list[Any], locate: Locate, keep_empty: bool = False) -> list[list[Any]]:
    options = source.options
    separator = _lower(options.separator) if options.lowercase else options.separator
    padding = "" if options.verbatim else PADDING

    def split(text: str) -> list[Any]:
        return [part.strip(padding) for part in text.split(separator)] if text else []

    rows = [item if isinstance(item, list) else split(item) for item in items]
    if keep_empty and not options.missing:
        return rows
    gapped = [index for index, row in enumerate(rows) if "" in row]
    for index in gapped:
        rows[index] = [options.missing if s == "" else s for s in rows[index] if s != "" or options.missing]
    if gapped and not options.missing:
        source.warn(
            f"Skipped the empty symbols beside a {separator!r} in {locate(gapped)}. "
            "To keep them, make them gaps with --gaps NA, or name a symbol for them with --missing."
        )
    return rows


def _names_image(item: Any) -> bool:
    return isinstance(item, str) and item[-5:].lower().endswith(IMAGE_SUFFIXES)


def _image_paths(source: Source, items: list[Any], locate: Locate) -> list[Any]:
    """Paths are relative to the file that lists them, wherever the program runs."""
    folder = source.path.parent.absolute()
    paths = {item: folder / os.path.expanduser(item.replace("\\", "/")) for item in map(str, items)}
    absent = {item for item, path in paths.items() if not os.path.isfile(path)}
    if absent:
        indices = [index for index, item in enumerate(items) if str(item) in absent]
        raise source.error(
            f"there is no image {items[indices[0]]!r} in {folder}. Correct the path, which is taken from "
            "that folder, or read the inputs as text with --given-unit.",
            locate(indices),
        )
    return [paths[str(item)] for item in items]

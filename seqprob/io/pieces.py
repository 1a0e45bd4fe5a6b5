"""What a line or a cell stands for: a sequence of symbols, or the input that one is given."""

import ast
import json
import os
import re
import shlex
import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any

from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.io.codes import as_missing
from seqprob.io.numbers import is_number
from seqprob.io.source import Locate, Source, nfc
from seqprob.utils.text import shortened

PADDING = " \t"  # a no-break space is a symbol like any other
SAMPLE = 100
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?(?:0|[1-9][0-9]{0,17})\b"""
_QUOTED = re.compile(rf"(?:\[|c?\(|\{{)\s*+((?:(?:{_ITEM})(?:[,\s]++|(?=.$)))*+)[\])}}]")
_BARE = re.compile(r"""[\[{]([^\[\]{}'":]*)[\]}]""")


def as_sequences(source: Source, items: list[Any], locate: Locate) -> dict[str, Any]:
    """`sequences` and their `unit`, from strings and lists of symbols."""
    options = source.options
    is_running = options.format in ("text", "paragraphs")
    if options.unit in (None, "word") and not is_running and (lists := _as_lists(items)):
        source.note(
            f"Read each text such as {shortened(next(filter(None, items)), 40)!r} as a list of symbols.",
            aloud=True,
        )
        return {"sequences": folded(source, lists), "unit": None}
    if not (options.unit or options.separator or options.verbatim or is_running) and (
        mark := _likely_separator(items)
    ):
        example = next(item for item in items if isinstance(item, str) and mark in item)
        fix = "--unit word" if mark == " " else f"--separator={shlex.quote(mark)}".replace("\t", "\\t")
        raise source.error(
            f"{shortened(example, 40)!r} seems to have {mark!r} between its symbols. To split there, use "
            f"`{fix}`; to make each character a symbol, --unit char."
        )
    items = folded(source, items)
    if options.separator:
        rows = _separated(source, items, locate, bool(options.gaps))
        # Between separators, a full stop or a question mark may be punctuation.
        if codes := as_missing(source, set(chain.from_iterable(rows)) - {".", "?"}):
            rows = [[options.missing if symbol in codes else symbol for symbol in row] for row in rows]
        return {"sequences": rows, "unit": None}
    if (
        options.unit is None
        and list in set(map(type, items))
        and not any(isinstance(i, str) and i for i in items)
    ):
        return {"sequences": [item or [] for item in items], "unit": None}
    return {"sequences": items, "unit": options.unit or "char", "locate": locate}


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


def _as_lists(texts: Sequence[Any]) -> list[list[Any]] | None:
    """The lists, if every text is one as Python, numpy, R, JSON or a database prints it."""
    lists = []
    for text in texts:
        if not isinstance(text, str):
            return None
        if found := _QUOTED.fullmatch(text or "[]"):
            try:
                lists.append(list(map(_item, re.findall(_ITEM, found[1]))))
            except (ValueError, SyntaxError):
                return None
        elif found := _BARE.fullmatch(text):
            lists.append([item.strip() for item in found[1].split(",")])
        else:
            return None
    return lists if any(len(each) > 1 for each in lists) else None  # [Na+] and () are no lists


def _item(text: str) -> Any:
    if "\\" not in text:
        return text[1:-1] if text[0] in "'\"" else int(text)
    with warnings.catch_warnings(action="ignore"):  # about unknown escapes
        item = json.loads(text) if text[0] == '"' else ast.literal_eval(text)
    return nfc(item.encode().decode())  # half of a surrogate pair is no text


def _likely_separator(texts: Sequence[Any]) -> str | None:
    """What seems to separate the symbols of these lines or cells. A space stands for words."""
    sample = [text[:10_000] for text in texts[:SAMPLE] if isinstance(text, str) and text]
    for mark in ("->", "=>", ">", "→", "|", ";", "\t", ",", " - ", "-", "/", " "):
        rows = [[part.strip() for part in text.split(mark)] for text in sample]
        parts = list(chain.from_iterable(rows))
        if 3 * sum(len(row) > 1 for row in rows) < max(len(rows), 1) or 10 * parts.count("") > len(parts):
            continue
        # Names, prose and markup hold these marks too, but their parts seldom recur.
        is_common = mark in (" - ", "-", "/", " ") or any(
            (mark in ",;" and f"{mark} " in text) or (mark == ">" and "<" in text) for text in sample
        )
        is_coded = all(is_number(part) or len(part) < 2 for part in parts) and max(map(len, rows)) > 2
        recurs = 5 * len(set(parts)) <= len(parts) and len(parts) >= 2 * len(rows)
        if not is_common or is_coded or recurs:
            return mark.strip(" ") or " "
    return None

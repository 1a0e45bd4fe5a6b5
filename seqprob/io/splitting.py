"""Text that holds symbols of several characters: lists written out, and signs of a separator."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from itertools import chain
from typing import Any

from seqprob.io.numbers import is_number
from seqprob.io.source import nfc

SAMPLE = 100
_ITEM = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?(?:0|[1-9][0-9]{0,17})\b"""
_QUOTED = re.compile(rf"(?:\[|c?\(|\{{)\s*+((?:(?:{_ITEM})(?:[,\s]++|(?=.$)))*+)[\])}}]")
_BARE = re.compile(r"""[\[{]([^\[\]{}'":]*)[\]}]""")


def as_lists(texts: Sequence[Any]) -> list[list[Any]] | None:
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


def likely_separator(texts: Sequence[Any]) -> str | None:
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


def start_with_ids(rows: Sequence[Sequence[Any]]) -> bool:
    """Whether each row's first cell occurs nowhere else, while the other cells recur."""
    firsts, rest = {row[0] for row in rows if row}, [cell for row in rows for cell in row[1:] if cell != ""]
    is_telling = len(rows) >= 20 or all(re.search(r"\d", str(first)) for first in firsts)
    return (
        len(firsts) == len(rows) > 1 and is_telling and firsts.isdisjoint(rest) and len(set(rest)) < len(rest)
    )

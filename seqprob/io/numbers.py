"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Iterable
from decimal import Decimal

from seqprob.utils.errors import SeqprobError


class BadValue(SeqprobError):
    """A cell that cannot be read. The table that holds it adds the file, the row and the column."""

    def __init__(self, value: str, problem: str) -> None:
        super().__init__(value, problem)
        self.value, self.problem = value, problem


class Typed(str):
    """A decimal number or a date that came typed. It is spelled as Python does, whatever the options say."""

    def __str__(self) -> str:
        return self


def _pattern(mark: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}' \u00a0\u202f]\d{{3}})+|\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d{{1,3}})?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _PATTERNS.values())


def parse_numbers(texts: Iterable[str], decimal: str | None, usual: str | None) -> dict[str, Decimal]:
    """The exact value of each distinct text, under the one decimal mark that fits them all.

    `usual` is the mark that the kind of file implies, if any. It settles 1.234 but never 1,234, nor 1.200
    among whole numbers, which no program would write for 1.2.
    """
    every = list(dict.fromkeys(texts))
    typed = {text for text in every if isinstance(text, Typed) and is_number(text)}
    distinct = [text for text in every if text not in typed]
    marks = [decimal] if decimal else list(_PATTERNS)
    for text in distinct:
        fitting = [mark for mark in marks if _PATTERNS[mark].fullmatch(text)]
        if not fitting and is_number(text):
            raise BadValue(
                text, f"does not use the decimal mark {marks[0]!r} (--decimal), as the column does."
            )
        if not fitting:
            raise BadValue(text, "is not a number. Correct the cell, or delete the row.")
        marks = fitting
    if len(marks) > 1:
        counts = any(map(str.isdecimal, distinct))
        for text in distinct:
            if "," in text or ("." in text and (usual != "." or (counts and text.endswith("0")))):
                readings = " or ".join(f"{_value(text, mark):f}" for mark in marks)
                raise BadValue(text, f"may be {readings}. Name the decimal mark: --decimal . or --decimal ,")
    return {text: _value(text, "." if text in typed else marks[0]) for text in every}


def _value(text: str, mark: str) -> Decimal:
    return Decimal(text if text.isdecimal() else re.sub(rf"[^\deE+\-{mark}]", "", text).replace(mark, "."))

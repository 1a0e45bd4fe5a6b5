"""The files of grammar induction: a line "count alphabet-size", then each string's length and symbols.

In Abbadingo's form, a label comes before the length.
"""

import re

from seqprob.data.corpus import Corpus
from seqprob.io.pieces import folded
from seqprob.io.source import NotThisFormat, Source

_HEADER = re.compile(r"\s*([0-9]{1,18})\s+[0-9]+\s*")
_LENGTH_FIELD = {"pautomac": 0, "abbadingo": 1}


def counted_format(head: list[str]) -> str | None:
    """`"pautomac"` or `"abbadingo"`, if enough of these first lines fit it to rule out chance."""
    rows = [line.split() for line in head[1:] if line.strip()]
    if not rows or not (header := _HEADER.fullmatch(head[0])):
        return None
    sure = rows if len(rows) == int(header[1]) else rows[:-1]  # the last may be cut
    is_telling = len(rows) == int(header[1]) > 1 or len(set(map(len, sure))) > 2
    forms = [form for form, at in _LENGTH_FIELD.items() if all(_has_length(row, at) for row in sure)]
    return forms[0] if forms and is_telling else None


def _has_length(row: list[str], at: int) -> bool:
    return row[at : at + 1] == [str(len(row) - at - 1)]


def read_counted(source: Source) -> Corpus:
    lines = {number: line for number, line in enumerate(source.text().split("\n"), 1) if line.strip()}
    if not lines:
        raise source.empty()
    if not (header := _HEADER.fullmatch(lines.pop(min(lines)))):
        problem = (
            "it must begin with the number of strings and of symbols. For plain lines, use --format lines."
        )
        raise source.error(problem, kind=NotThisFormat)
    at, rows = _LENGTH_FIELD[str(source.options.format)], [line.split() for line in lines.values()]
    for number, row in zip(lines, rows, strict=True):
        if not _has_length(row, at):
            layout = "a label, a length (--format abbadingo)" if at else "a length (--format pautomac)"
            other = "Without labels, use --format pautomac" if at else "With labels, use --format abbadingo"
            raise source.error(f"a line is {layout} and that many symbols. {other}.", f"line {number}")
    if len(rows) != int(header[1]):
        raise source.error(
            f"it declares {int(header[1]):,} strings but has {len(rows):,}. Copy it again, or correct its "
            "first line."
        )
    strings = folded(source, [row[at + 1 :] for row in rows])
    labels = [row[0] for row in rows] if at else []
    if source.inputs_only:
        return source.corpus([[]] * len(rows), given=strings, given_unit="word")
    if at and source.options.unit == "label":
        return source.corpus(labels, unit="label", given=strings, given_unit="word")
    return source.corpus(
        strings, unit=None, given=labels if len(set(labels)) > 1 else None, given_unit="label"
    )

"""Wording for messages, and escaping of users' text for Markdown, LaTeX and spreadsheets."""

import re
from collections.abc import Sequence
from typing import Any, SupportsFloat

FORMULA_STARTS = ("=", "+", "-", "@")
LATEX_SPELLINGS = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\ it would open an optional argument
    "*": "{*}",
    "−": "$-$",
    "±": r"$\pm$",
    "∞": r"$\infty$",
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
}


def as_text(sequence: Any, unit: str | None = None) -> str:
    """A sequence on one line. A list's symbols are joined by spaces, or by a mark if any holds a space."""
    if isinstance(sequence, str):
        return sequence
    symbols = [str(symbol) for symbol in sequence]
    if unit == "char":
        return "".join(symbols)
    return (" › " if any(" " in symbol for symbol in symbols) else " ").join(symbols)


def visible(symbol: str) -> str:
    """The symbol, with visible marks for its characters if it is blank or unprintable."""
    if symbol.isprintable() and symbol.strip():
        return symbol
    return "".join({" ": "␣", "\n": "↵"}.get(c, c if c.isprintable() else ascii(c)[1:-1]) for c in symbol)


def shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def plural(noun: str) -> str:
    return re.sub("(?<![aeiou])y$", "ie", noun) + ("es" if noun.endswith("ss") else "s")


def listed(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def percent(share: SupportsFloat) -> str:
    """A share as a percentage, with enough digits that it does not round to 0% or 100%."""
    value = 100 * float(share)
    if 0 < value < 0.05 or 99.95 <= value < 100 - 1e-9:
        return "under 0.1%" if value < 1 else "over 99.9%"
    return f"{value:.1f}%" if 0 < value < 9.95 or 99 < value < 99.95 else f"{value:.0f}%"


def precise_percent(share: float) -> str:
    """With two or three significant figures, so that small or close shares can be told apart."""
    return percent(share) if share > 0.99 else f"{100 * share:.{3 if share >= 0.1 else 2}g}%"


def chance(share: float) -> str:
    """As `percent`, but tiny ones differ too: among many words, every model's chances are tiny."""
    return percent(share) if share >= 0.01 else precise_percent(share)


def markdown_text(text: str) -> str:
    one_line = re.sub(r"\r\n?|\n", "↵", text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    escaped = re.sub(r"([\\`*_\[\]|$~#@]|:(?=\w+:|//))", r"\\\1", one_line)
    return re.sub(r"^(\s*\d*)([-+=]|(?<=\d)[.)](?=\s))(?=\s|[-=]|$)", r"\1\\\2", escaped)  # list marks


def latex_text(text: str) -> str:
    return "".join(LATEX_SPELLINGS.get(character, character) for character in " ".join(text.split()))


def as_text_cell(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run. Numbers, even as text, pass as they are."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(FORMULA_STARTS):
        return cell
    is_number = cell[0] in "+-" and cell[1:].replace(".", "", 1).isdecimal()
    return cell if is_number else f"'{cell}"

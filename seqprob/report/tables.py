"""Tables: made from rows, as cells for people, and as Markdown, LaTeX and CSV."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.utils.text import as_text_cell, latex_text, markdown_text, visible

if TYPE_CHECKING:
    import pandas as pd


class Cell(NamedTuple):
    text: str
    number: float | None = None  # what the page sorts by; NaN for an empty cell among numbers


Cells = tuple[list[str], list[list[Cell]]]
Lines = Iterator[dict[str, Any]]  # the rows of a table

HELD_OUT = "(held-out data)"
LONG_NAME = 22  # characters


def frames(tables: Mapping[str, Iterable[dict[str, Any]]]) -> dict[str, pd.DataFrame]:
    """Those that have any rows."""
    import pandas as pd

    return {name: table for name, lines in tables.items() if len(table := pd.DataFrame(list(lines)))}


def cell(value: Any, form: str = "") -> Cell:
    if not form:
        return Cell(value if isinstance(value, str) else "")
    number = math.nan if value is None else float(value)
    text = "" if math.isnan(number) else format(number, f"z{form}")
    return Cell(text.replace("inf", "∞").replace("-", "−"), number)


def table_cells(table: pd.DataFrame, columns: dict[str, tuple[str, str]], first: str = "Model") -> Cells:
    """`columns` has a heading and a format by name. One that is absent or empty is left out."""
    shown = [name for name in columns if name in table and table[name].notna().any()]
    rows = [
        [Cell(str(label)), *(cell(row[name], columns[name][1]) for name in shown)]
        for label, row in table.iterrows()
    ]
    return [first, *(columns[name][0] for name in shown)], rows


def text_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], width: int) -> str:
    """In aligned columns, with headings on two lines. A name that leaves no room gets a line of its own."""
    from rich.cells import cell_len

    tops, _, bottoms = zip(*(h.partition(" ") if " " in h else ("", "", h) for h in headings), strict=True)
    lines = [tops, bottoms, *([visible(each.text) if each.text else "" for each in row] for row in rows)]
    sizes = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    space = " " * (2 if sum(sizes) + 2 * len(sizes[1:]) <= width else 1)
    sizes[0] = min(sizes[0], max(width - sum(sizes[1:]) - len(sizes[1:]), LONG_NAME))
    lines.insert(2, ["-" * size for size in sizes])

    def written(texts: Sequence[str]) -> str:
        if cell_len(texts[0]) > sizes[0]:
            return f"{texts[0]}\n{written(['', *texts[1:]])}"
        pads = (" " * (size - cell_len(text)) for size, text in zip(sizes, texts, strict=True))
        parts = zip(texts, pads, rows[0], strict=True)
        return space.join(
            text + pad if top.number is None else pad + text for text, pad, top in parts
        ).rstrip()

    return "\n".join(filter(None, map(written, lines)))


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    rule = ["---" if first.number is None else "---:" for first in rows[0]]
    lines = [map(markdown_text, headings), rule, *([markdown_text(c.text) for c in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def latex_table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    def line(texts: Sequence[str]) -> str:
        return " & ".join(map(latex_text, texts)) + r" \\"

    alignment = "".join("l" if first.number is None else "r" for first in rows[0])
    body = [line([c.text for c in row]) for row in rows]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(headings), r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def csv_table(table: pd.DataFrame) -> str:
    safe = table.map(as_text_cell).rename(index=as_text_cell, columns=as_text_cell)
    return safe.to_csv(lineterminator="\n")

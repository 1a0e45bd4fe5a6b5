"""The pieces that an outline is made of."""

from __future__ import annotations

import base64
from typing import Any, NamedTuple

from seqprob.report import figures
from seqprob.report.drawing import NothingToDraw
from seqprob.report.findings import Findings, Reasons
from seqprob.report.style import WIDTH, house_style, rendered


class Block(NamedTuple):
    kind: str  # names the macro that sets it, in each template
    content: Any


class Picture(NamedTuple):
    name: str
    caption: str
    svg: str  # in base64
    png: bytes


class Outline(NamedTuple):
    title: str
    lead: list[Block]  # the first screen
    sections: dict[str, list[Block]]


def figure(
    source: Findings | Reasons,
    name: str,
    height: float = 3.4,
    caption: str = "",
    file: str = "",
    **options: Any,
) -> list[Block]:
    """The figure of this name in `sp.figures`, or nothing if it does not apply."""
    from matplotlib.figure import Figure

    draw = getattr(figures, name)
    with house_style():
        canvas = Figure(figsize=(WIDTH, height), layout="constrained")
        try:
            draw(source, canvas.subplots(), **options)
        except NothingToDraw:
            return []
    png = rendered(canvas, "png")
    canvas.set_layout_engine("none")  # laying out is most of the cost, and once is enough
    svg = base64.b64encode(rendered(canvas, "svg")).decode()
    return [Block("figure", Picture(file or name, caption or draw.__doc__.partition("\n")[0], svg, png))]


def rows_high(count: int) -> float:
    """The height in inches of a figure with this many rows."""
    return 0.8 + 0.27 * count


def has_states(source: Findings | Reasons) -> bool:
    """Whether the symbols are states or events, and not writing. Older studies tell only of panels."""
    if "overview" in source.evidence:
        return bool(source.evidence["overview"]["states"].iloc[0])
    return bool(source.run["kind"] == "panel")

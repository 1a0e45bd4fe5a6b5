"""The pieces that an outline is made of."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from seqprob.report.findings import Findings, Reasons


class Block(NamedTuple):
    kind: str  # the name of the template macro that renders it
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


class Sketch(NamedTuple):
    """A figure of `sp.figures` that a section asks for. The outline draws it, if it applies."""

    name: str
    height: float = 3.4  # inches
    caption: str = ""  # if empty, the first line of the figure's docstring
    file: str = ""  # if empty, the figure's name
    table: str | None = None


Section = Iterator[Block | Sketch]


def height_for_rows(count: int) -> float:
    """The height in inches of a figure with this many rows."""
    return 0.8 + 0.27 * count


def has_states(source: Findings | Reasons) -> bool:
    """Whether the symbols are states or events, and not writing. Older studies record only panels."""
    if "overview" in source.evidence:
        return bool(source.evidence["overview"]["states"].iloc[0])
    return bool(source.run["kind"] == "panel")

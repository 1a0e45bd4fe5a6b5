"""The pieces that a topic's section is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.report.record import StudyRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Block(NamedTuple):
    kind: str  # the name of the template macro that renders it
    content: Any


class Sketch(NamedTuple):
    """A figure that a section asks for. The outline draws it, if it applies."""

    draw: Callable[..., Axes]
    height: float = 3.4  # inches
    caption: str = ""  # if empty, the first line of the figure's docstring
    file: str = ""  # if empty, the figure's name
    table: str | None = None  # for `learned`


Section = Iterator[Block | Sketch]


def height_for_rows(count: int) -> float:
    """The height in inches of a figure with this many rows."""
    return 0.8 + 0.27 * count


def on_first_fold(results: StudyRecord) -> Section:
    """Scores cover every fold, but a model's draws, tables and history are those of one fit."""
    if (folds := len(results.run["data"])) > 1:
        yield Block("aside", f"Each model was fitted in each of {folds} folds. This is the first fold's fit.")

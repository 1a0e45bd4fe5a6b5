"""What all figures share: their style, their axes, and how they become files."""

from __future__ import annotations

import io
import itertools
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.report.record import Record
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import shortened, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers repeat the distinction.
BLUE, VERMILION, GREY, INK = "#0072B2", "#D55E00", "#8A8F98", "#1B1F24"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", INK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*", "<", ">", "p", "h", "d")  # with those, 91 distinct looks
WIDTH = 6.0  # inches: narrow enough that a phone can read the figure whole
WIDE_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Microsoft YaHei", "Segoe UI Symbol")
DPI = 110
MOST_LINES = 6
LOSS = "Nats per token; lower is better"


class NothingToDraw(SeqprobError):
    """The figure does not apply to this study."""


def evidence_of(results: Record, name: str) -> pd.DataFrame:
    if name not in results.evidence:
        raise NothingToDraw("This figure does not apply to the study's models and data.")
    return results.evidence[name]


def finite_rows(table: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = table[np.isfinite(table[column].astype(float))]
    if rows.empty:
        raise NothingToDraw(f"No model in this study has a finite {column}, so there is nothing to draw.")
    return rows


@contextmanager
def house_style(alone: bool = False) -> Iterator[None]:
    """Seaborn's white grid, in which `$x$` is text and not mathematics.

    It is matplotlib's copy of that style, since seaborn takes a second to import.
    It goes on top of the user's settings, unless `alone`: a report's figures have no room for larger fonts.
    """
    from matplotlib import style
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    settings: Any = dict(style.library["seaborn-v0_8-whitegrid"]) | {
        "axes.linewidth": 0.8,
        "patch.edgecolor": "white",
        "patch.force_edgecolor": True,
        "xtick.major.pad": 7,
        "ytick.major.pad": 7,
        "font.family": ["DejaVu Sans", *(name for name in WIDE_FONTS if name in installed), "sans-serif"],
        "text.parse_math": False,
        "svg.fonttype": "none",  # the browser has fonts for scripts that matplotlib lacks
        "svg.hashsalt": "seqprob",
        "font.size": 9.5,
        "legend.fontsize": 9,
        "axes.formatter.useoffset": False,
        "grid.color": "#E6E8EB",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with style.context(settings, after_reset=alone):
        yield


@contextmanager
def drawing_on(ax: Axes | None) -> Iterator[Axes]:
    """Draw in the report's style.

    Args:
        ax: The matplotlib axes to draw on, which are also returned. None makes a new figure.
    """
    with house_style():
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(figsize=(WIDTH, 3.8), layout="constrained")
        yield ax
        _write_numbers_out(ax)


def _write_numbers_out(ax: Axes) -> None:
    """No "+1.38" or "1e-5" in a corner, even on axes that the user made."""
    from matplotlib.ticker import ScalarFormatter

    for axis in ax.xaxis, ax.yaxis:
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useOffset(False)
            formatter.set_scientific(False)


def keep_within(ax: Axes, axis: str, least: float, most: float = float("inf")) -> None:
    """Clip an axis to the values that are possible, which its margins may exceed."""
    low, high = getattr(ax, f"get_{axis}lim")()
    getattr(ax, f"set_{axis}lim")(max(low, least), min(high, most))
    for line in ax.get_lines():  # a marker on the edge stays whole
        line.set(clip_on=False, in_layout=False)


def name_rows(ax: Axes, table: pd.DataFrame) -> None:
    ax.set_yticks(range(len(table)), [label(name, 28) for name in table.index], parse_math=False)
    ax.set_ylim(len(table) - 0.5, -0.5)
    ax.grid(False, axis="y")


def label(name: object, limit: int = 32) -> str:
    """Printable text of at most `limit` columns. East Asian characters take two."""
    text = visible(str(name))
    is_wide = any(unicodedata.east_asian_width(character) == "W" for character in text[:limit])
    return shortened(text, limit // 2 if is_wide else limit)


def model_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each model, the same in every figure."""
    styles = zip(names, itertools.cycle(COLOURS), itertools.cycle(MARKERS), strict=False)
    return {name: {"color": colour, "marker": marker, "markersize": 5} for name, colour, marker in styles}


def legend_beside(ax: Axes) -> None:
    # Labels are passed outright, since matplotlib hides those that start with an underscore.
    lines = [line for line in ax.get_lines() if line.get_gid()]
    ax.legend(lines, [str(line.get_gid()) for line in lines], loc="center left", bbox_to_anchor=(1, 0.5))


def laid_out(figure: Figure) -> Figure:
    """With no layout engine left, since each saving would otherwise draw the figure twice."""
    with _for_a_file():
        if engine := figure.get_layout_engine():
            engine.execute(figure)
        figure.set_layout_engine(None)
    return figure


def rendered(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with _for_a_file():
        figure.savefig(buffer, format=form, dpi=DPI, metadata={"Date": None} if form == "svg" else None)
    return buffer.getvalue()


@contextmanager
def _for_a_file() -> Iterator[None]:
    with house_style(alone=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield

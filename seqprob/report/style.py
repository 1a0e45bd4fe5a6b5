"""How figures look, and how they become files."""

from __future__ import annotations

import io
import itertools
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from seqprob.utils.text import shortened, visible

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers repeat the distinction.
BLUE, VERMILION, GREY, INK = "#0072B2", "#D55E00", "#8A8F98", "#1B1F24"
COLOURS = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
# For symbols, commonest first. After Okabe and Ito's come light and dark ones that differ from those.
SYMBOL_COLOURS = (
    *(BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#E3D32C"),
    *("#332288", "#882255", "#99DDBB", "#7A5230", "#B39DDB", "#6B8E23", "#FFB3A7"),
    *("#00494D", "#E4007C", "#B5E04B", "#8E44D9", "#222222", "#00D0D8"),
)
OTHER = "#C4C8CE"  # all rarer symbols
WIDTH = 6.0  # inches: narrow enough that a phone can read the figure whole
WIDE_FONTS = ("Noto Sans CJK JP", "Noto Sans", "Arial Unicode MS", "Microsoft YaHei", "Segoe UI Symbol")


@contextmanager
def house_style(alone: bool = False) -> Iterator[None]:
    """Seaborn's white grid, in which `$x$` is text and not mathematics.

    It goes on top of the user's settings, unless `alone`: a report's figures have no room for larger fonts.
    """
    import seaborn as sns
    from matplotlib import style
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    settings: Any = sns.axes_style("whitegrid") | {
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
        "legend.frameon": False,
    }
    with style.context(settings, after_reset=alone):
        yield


def label(name: object, limit: int = 32) -> str:
    """Printable text of at most `limit` columns. East Asian characters take two."""
    text = visible(str(name))
    is_wide = any(unicodedata.east_asian_width(character) == "W" for character in text[:limit])
    return shortened(text, limit // 2 if is_wide else limit)


def model_styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each model, the same in every figure."""
    styles = zip(names, itertools.cycle(COLOURS), itertools.cycle(MARKERS), strict=False)
    return {name: {"color": colour, "marker": marker, "markersize": 5} for name, colour, marker in styles}


def symbol_colours(symbols: Iterable[str]) -> dict[str, str]:
    """A colour for each of the commonest symbols, the same in every figure."""
    return dict(zip(symbols, SYMBOL_COLOURS, strict=False))


def legend_beside(ax: Axes) -> None:
    # Labels are passed outright, since matplotlib hides those that start with an underscore.
    lines = [line for line in ax.get_lines() if line.get_gid()]
    ax.legend(lines, [str(line.get_gid()) for line in lines], loc="center left", bbox_to_anchor=(1, 0.5))


def rendered(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with house_style(alone=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=form, dpi=110, metadata={"Date": None} if form == "svg" else None)
    return buffer.getvalue()

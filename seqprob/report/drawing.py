"""What every figure needs: axes to draw on, and its table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from seqprob.report.findings import Findings, Reasons
from seqprob.report.style import WIDTH, house_style, label
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


class NothingToDraw(SeqprobError):
    """The figure does not apply to this study."""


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


def evidence_of(results: Findings | Reasons, name: str) -> pd.DataFrame:
    if name not in results.evidence:
        raise NothingToDraw("This figure does not apply to the study's models and data.")
    return results.evidence[name]

"""A contrast between groups, as a figure and as a table for a paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from seqprob.report.drawing import BLUE, INK, WIDTH, house_style, label, name_rows
from seqprob.report.sequences import OTHER, SYMBOL_COLOURS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_STATES = 10  # the commonest are shown
PANELS_ACROSS, TICKS = 2, 4


def paper_table(table: pd.DataFrame, steps: pd.DataFrame, outcome: str | None) -> pd.DataFrame:
    import pandas as pd

    def cells(rows: pd.DataFrame, *names: str, scale: float = 1) -> list[str]:
        form = "{0:z.1f}" if rows[names[1]].isna().any() else "{0:z.1f} ({1:z.1f} to {2:z.1f})"
        return [form.format(*row).replace("-", "−") for row in scale * rows[list(names)].to_numpy()]

    rows = {"Sequences": [f"{count:,}" for count in table["sequences"]]}
    if outcome is not None:
        rows[f"Reach {outcome}, observed (%)"] = [f"{100 * share:.1f}" for share in table["observed"]]
        rows[f"Reach {outcome}, adjusted (%)"] = cells(table, "probability", "low", "high", scale=100)
        gaps = cells(table, "difference", "difference_low", "difference_high", scale=100)
        rows["Difference (points)"] = ["reference", *gaps[1:]]
    by_state = sorted(steps.groupby("state", sort=False), key=lambda pair: -pair[1]["steps"].sum())
    rows |= {f"Steps in {state}": cells(own, "steps", "low", "high") for state, own in by_state[:MOST_STATES]}
    return pd.DataFrame.from_dict(rows, orient="index").set_axis(table.index, axis=1)


def contrast_figure(table: pd.DataFrame, states: pd.DataFrame, outcome: str | None) -> Figure:
    import matplotlib.pyplot as plt

    down = -(-len(table) // PANELS_ACROSS)
    heights = [1.9] * down + [0.7 + 0.25 * len(table)] * (outcome is not None)
    order = np.argsort(-states.sum().to_numpy(), kind="stable")
    with house_style():
        figure = plt.figure(figsize=(WIDTH + 1.5, sum(heights) + 0.6), layout="constrained")
        grid = figure.add_gridspec(len(heights), PANELS_ACROSS, height_ratios=heights)
        for place, level in enumerate(table.index):
            ax = figure.add_subplot(grid[divmod(place, PANELS_ACROSS)])
            _draw_states(ax, states.loc[level].iloc[:, order])
            ax.set_title(f"{label(table.index.name, 16)}: {label(level, 22)}", fontsize=9.5)
        names = [*map(label, states.columns[order[:MOST_STATES]]), "other"][: len(ax.patches)]
        figure.legend(ax.patches[::-1], names[::-1], loc="outside right upper")
        if outcome is not None:
            _draw_chances(figure.add_subplot(grid[-1, :]), table, outcome)
    return figure


def _draw_states(ax: Axes, shares: pd.DataFrame) -> None:
    bounds = np.column_stack([np.zeros(len(shares)), shares.to_numpy().cumsum(axis=1)]).T
    bounds = np.vstack([bounds[: MOST_STATES + 1], bounds[MOST_STATES + 1 :][-1:]])
    for floor, top, colour in zip(bounds, bounds[1:], [*SYMBOL_COLOURS[:MOST_STATES], OTHER], strict=False):
        ax.stairs(top, np.arange(len(top) + 1) - 0.5, baseline=floor, fill=True, color=colour, linewidth=0)
    ticks = np.arange(0, len(shares), -(-len(shares) // TICKS))
    ax.set_xticks(ticks, [label(shares.index[tick], 8) for tick in ticks])
    ax.set(xlim=(-0.5, len(shares) - 0.5), ylim=(0, 1), xlabel="Step")
    ax.yaxis.set_major_formatter("{x:.0%}")


def _draw_chances(ax: Axes, table: pd.DataFrame, outcome: str) -> None:
    rows = np.arange(len(table))
    ax.hlines(rows, table["low"], table["high"], color=BLUE)
    ax.plot(table["probability"], rows, "o", color=BLUE, clip_on=False)
    ax.plot(table["observed"], rows, "x", color=INK, clip_on=False)
    name_rows(ax, table)
    ax.set(xlim=(0, 1), xlabel=f"Reach {label(outcome)}: adjusted, with its 95% interval, and observed (×)")
    ax.xaxis.set_major_formatter("{x:.0%}")

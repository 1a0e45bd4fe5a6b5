"""A drawing of a context tree, with a bar for what follows each leaf."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from seqprob.utils.text import counted, shortened, visible

MOST_COLOURS = 9


def draw_tree(
    paths: Sequence[list[str]], table: pd.DataFrame, leaves: int, posterior: float, ax: Axes | None
) -> Axes:
    """`paths` go back in time, one for each row of `table`. The root is at the right, as the present is."""
    depth, order = max(map(len, paths)), sorted(range(len(paths)), key=paths.__getitem__)
    paths, table = [paths[row] for row in order], table.iloc[order]
    longest = max((min(len(word), 20) for path in paths for word in path), default=1)
    step = max(0.55, 0.075 * longest + 0.35)  # inches for each symbol of history
    if ax is None:
        _, ax = plt.subplots(figsize=(step * depth + 6.5, 0.28 * len(paths) + 1.6), layout="constrained")
    below: dict[tuple[str, ...], list[int]] = {}
    for row, path in enumerate(paths):
        for length in range(len(path) + 1):
            below.setdefault(tuple(path[:length]), []).append(row)
    # The bars stand at the left, so that each leaf has a clear line to its own.
    left, width, box = -depth - 0.6, 3 / step, {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "0.6"}
    for context, rows in below.items():
        x, y = -len(context), float(np.mean(rows))
        if context:
            parent = float(np.mean(below[context[:-1]]))
            ax.plot([x, x + 0.5, x + 0.5, x + 1], [y, y, parent, parent], color="0.5", lw=1)
        label = shortened(context[-1], 20) if context else "now"
        ax.text(x, y, label, ha="center", va="center", bbox=box, fontsize="small", parse_math=False)
    ax.hlines(range(len(paths)), left, [-len(path) for path in paths], color="0.75", lw=1, linestyles=":")
    counts, probs = table.iloc[:, 1].to_numpy(), table.iloc[:, 2:]
    shown = np.sort(np.argsort(-probs.to_numpy().max(axis=0), kind="stable")[:MOST_COLOURS])
    labels = [shortened(visible(str(outcome)), 20) for outcome in probs.columns[shown]]
    shares, colours = (
        probs.to_numpy()[:, shown].T,
        [f"C{i + (i >= 7)}" for i in range(len(shown))],
    )  # C7 is grey
    if len(shown) < probs.shape[1]:
        shares, labels, colours = (
            np.vstack([shares, 1 - shares.sum(axis=0)]),
            [*labels, "others"],
            [*colours, "0.8"],
        )
    starts = left - width + width * (np.cumsum(shares, axis=0) - shares)
    bars = [
        ax.barh(range(len(paths)), width * own, left=start, color=colour)
        for own, start, colour in zip(shares, starts, colours, strict=True)
    ]
    for text in ax.legend(
        bars, labels, title="next", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    ).texts:
        text.set_parse_math(False)
    ax.set_yticks(range(len(paths)), [f"{count:,.0f}" for count in counts], fontsize="small")
    ax.set_xticks(
        [left - width / 2, *range(-depth, 0)], ["probability of the next", *map(str, range(-depth, 0))]
    )
    drawn = f", of which {len(paths):,} drawn" if len(paths) < leaves else ""
    title = f"A tree of {counted(leaves, 'context')}{drawn}; posterior probability {posterior:.3g}"
    ax.set(xlim=(left - width, 0.6), ylim=(len(paths) - 0.4, -0.6), ylabel="times seen", title=title)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.grid(visible=False)
    return ax

"""Figures that compare the models of a study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.metrics.paired import DIGITS
from seqprob.report.drawing import NothingToDraw, drawing_on, evidence_of, keep_within, name_rows
from seqprob.report.findings import Findings
from seqprob.report.style import BLUE, GREY, INK, VERMILION, label, legend_beside, looks
from seqprob.report.tables import cell

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_LINES = 6
HOPELESS = 6  # times the middle row's gap
LOSS = "Nats per token; lower is better"


def ranking(results: Findings, ax: Axes | None = None) -> Axes:
    """Each model's gap to the top row, with its paired 95% interval. An arrowhead is off the scale."""
    table = _finite(results.table, "gap")
    shown = _within_reach(table)
    reach = float((table["gap"] + table["gap_margin"].fillna(0))[shown].max()) or 1
    left = min(float((table["gap"] - table["gap_margin"].fillna(0))[shown].min()), 0)
    right = reach + 0.22 * (reach - left)
    with drawing_on(ax) as ax:
        for row, (_, model) in enumerate(table.iterrows()):
            colour, marker = (BLUE, "o") if model["tied"] else (VERMILION, "s")
            margin = np.nan_to_num(model["gap_margin"])
            is_tied = model["tied"] and np.isfinite(model["gap_margin"])
            text = f"{model['gap']:z.3f}{' (tied)' * bool(is_tied)}" if row else "top"
            text += ", recommended" * bool(model["recommended"])
            if shown.iloc[row]:
                ax.errorbar(model["gap"], row, xerr=margin, color=colour, marker=marker, capsize=3, ms=5)
                place, offset, side = model["gap"] + margin, 7, "left"
            else:
                ax.plot(right, row, ">", color=colour, clip_on=False)
                place, offset, side = right, -8, "right"
            ax.annotate(text, (place, row), (offset, 0), textcoords="offset points", ha=side, va="center")
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set_xlim(left - 0.03 * (right - left), right)
        ax.locator_params("x", nbins=5)
        name_rows(ax, table)
        ax.set_xlabel("Test loss minus the top row's (nats per token)")
        return ax


def likelihood(results: Findings, ax: Axes | None = None) -> Axes:
    """Training and test loss, against the bound."""
    table = _finite(results.table, "train_nats")
    train, test, rows = table["train_nats"], table["nats_per_token"], np.arange(len(table))
    ranked = table[np.isfinite(table["gap"])]
    hopeless = table.index.isin(ranked.index[~_within_reach(ranked)])
    hopeless &= (
        train > test[~hopeless & np.isfinite(test)].max()
    )  # one that is overfit belongs in the picture
    with drawing_on(ax) as ax:
        near = ~hopeless
        possible = np.isfinite(test) & near
        ax.hlines(rows[possible], test[possible], train[possible], color=GREY, linewidth=1.2)
        ax.plot(train[near], rows[near], "o", color=VERMILION, mfc="white", markersize=8, gid="training")
        ax.plot(test[possible], rows[possible], "s", color=BLUE, markersize=5, gid="test")
        bounds = table["bound_nats"]
        if bounds.notna().any():
            ax.axvline(bounds.max(), color=INK, linestyle="--", linewidth=1, gid="bound")
        if (lower := bounds < bounds.max()).any():
            ax.plot(bounds[lower], rows[lower], "|", color=INK, markersize=10, gid="bound with covariates")
        for row in rows[~possible]:
            across = ax.get_yaxis_transform()
            text = f"test {cell(test.iloc[row], '.3f').text} →"
            ax.text(0.99, row, text, transform=across, color=BLUE, ha="right", va="center")
        name_rows(ax, table)
        ax.set_xlabel(LOSS)
        keep_within(ax, "x", 0)
        legend_beside(ax)
        return ax


def novelty(results: Findings, ax: Axes | None = None) -> Axes:
    """How new each model's draws are, against its test loss."""
    column, axis = "novelty", "Probability that a draw is new"
    if "copied_run" in results.table:
        column, axis = "copied_run", "Mean run copied from the training text"
    table = _finite(_finite(results.table, column), "nats_per_token")
    styles = looks(results.table.index)
    with drawing_on(ax) as ax:
        for name, model in table.iterrows():
            style: dict[str, Any] = styles[str(name)] | {"markersize": 8, "linestyle": ""}
            ax.plot(model["nats_per_token"], model[column], gid=label(name), **style)
        ax.axhline(
            table[f"holdout_{column}"].iloc[0], color=INK, linestyle="--", linewidth=1, gid="held-out data"
        )
        ax.set(xlabel="Test loss (nats per token); lower is better", ylabel=axis)
        ax.locator_params("x", nbins=5)
        keep_within(ax, "x", 0)
        low, high = ax.get_ylim()  # differences in the ninth decimal must not fill the picture
        ax.set_ylim(min(low, high - 0.02), max(high, low + 0.02))
        keep_within(ax, "y", 0, 1 if column == "novelty" else np.inf)
        legend_beside(ax)
        return ax


def learning_curves(results: Findings, ax: Axes | None = None) -> Axes:
    """The loss during each fit that trains by steps: validation solid, training dotted."""
    curves = evidence_of(results, "curves")
    styles = looks(results.table.index)
    with drawing_on(ax) as ax:
        for name, own in list(curves.groupby("model", sort=False))[:MOST_LINES]:
            named = "valid" if (own["part"] == "valid").any() else "train"
            for part, curve in own.groupby("part"):
                style: dict[str, Any] = styles[str(name)] | {
                    "markevery": [-1],
                    "linestyle": "-" if part == "valid" else ":",
                }
                progress = curve["step"] / max(own["step"].max(), 1)
                ax.plot(progress, curve["nats"], gid=label(name) if part == named else None, **style)
        # The first steps are far above the rest, and would flatten the part that matters.
        low, high = curves["nats"].min(), curves.groupby(["model", "part"])["nats"].quantile(0.9).max()
        ax.set_ylim(max(low - 0.05 * (high - low) - 1e-3, 0), high + 0.15 * (high - low) + 1e-3)
        ax.set(xlabel="Share of the fit's steps", ylabel=LOSS, xlim=(0, 1.02))
        legend_beside(ax)
        return ax


def difference_by_position(results: Findings, ax: Axes | None = None) -> Axes:
    """Where in a sequence the best single model gains on the others."""
    return _differences(results, "by_position", "Position in the sequence, from 0", ax)


def difference_by_length(results: Findings, ax: Axes | None = None) -> Axes:
    """On which lengths of sequence the best single model gains on the others."""
    return _differences(results, "by_length", "Length of the sequence", ax)


def lengths(results: Findings, ax: Axes | None = None) -> Axes:
    """The lengths of real and of sampled sequences."""
    shares = evidence_of(results, "lengths")
    with drawing_on(ax) as ax:
        _real_and_sampled(results, shares, shares["length"], ax, linestyle="-")
        ax.set(xlabel="Length (the last point takes all longer ones)", ylabel="Share of sequences")
        ax.locator_params("x", integer=True, min_n_ticks=1)
        ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= shares["length"].max()])
        return ax


def symbol_frequencies(results: Findings, ax: Axes | None = None) -> Axes:
    """The shares of the commonest symbols, in real and in sampled sequences."""
    shares = evidence_of(results, "symbols")
    names = [label(symbol, 18) for symbol in shares.drop_duplicates("id")["symbol"]]
    with drawing_on(ax) as ax:
        _real_and_sampled(results, shares, shares.groupby("id", sort=False).ngroup(), ax, linestyle="")
        slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, parse_math=False, **slant if max(map(len, names)) > 2 else {})
        ax.set(xlabel="", ylabel="Share of symbols")
        return ax


def _differences(results: Findings, table: str, axis: str, ax: Axes | None) -> Axes:
    differences = evidence_of(results, table)
    styles, rows = looks(results.table.index), _finite(results.table, "gap")
    is_near = differences["model"].isin(rows.index[_within_reach(rows)])
    differences = differences[is_near] if is_near.any() else differences
    with drawing_on(ax) as ax:
        ax.axhline(0, color=INK, linewidth=1, gid=label(differences["against"].iloc[0]))
        for name, own in list(differences.groupby("model", sort=False))[:MOST_LINES]:
            ax.plot(own["at"], -own["difference"], gid=label(name), linewidth=1.2, **styles[str(name)])
        ax.set(xlabel=axis, ylabel="Loss minus the leader's\n(nats per token)")
        ax.locator_params("x", integer=True)
        keep_within(ax, "x", 0)
        legend_beside(ax)
        return ax


def _real_and_sampled(
    results: Findings, shares: pd.DataFrame, at: pd.Series, ax: Axes, linestyle: str
) -> None:
    """The held-out data as bars, under the three best models and the worst."""
    real = shares["model"].isna()
    width = 0.85 * (np.diff(at[real]).min() if real.sum() > 1 else 1)
    ax.bar(at[real], shares["share"][real], width, color="#CDD2D9", linewidth=0)
    ax.plot([], [], color="#CDD2D9", linewidth=8, gid="held-out data")
    names, styles = list(shares["model"].dropna().unique()), looks(results.table.index)
    for name in dict.fromkeys(names[:3] + names[-1:]):
        own = shares["model"] == name
        ax.plot(at[own], shares["share"][own], gid=label(name), linestyle=linestyle, lw=1.2, **styles[name])
    ax.grid(False, axis="x")
    keep_within(ax, "y", 0, 1)
    legend_beside(ax)


def _within_reach(table: pd.DataFrame) -> pd.Series:
    """Which rows fit on one scale with the contenders. The runner-up and the recommended row always do."""
    reach = table["gap"] + table["gap_margin"].fillna(0)
    behind = reach.iloc[1:]
    if behind.empty:
        return reach.notna()
    limit = HOPELESS * max(behind.quantile(0.5, interpolation="lower"), 10**-DIGITS)
    return (table["gap"] <= max(limit, table["gap"].iloc[1])) | table["recommended"] | table["tied"]


def _finite(table: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = table[np.isfinite(table[column].astype(float))]
    if rows.empty:
        raise NothingToDraw(f"No model in this study has a finite {column}, so there is nothing to draw.")
    return rows

"""Figures that compare the models of a study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.metrics.paired import DIGITS
from seqprob.report.drawing import NothingToDraw, drawing_on, evidence_of, keep_within, name_rows
from seqprob.report.findings import Findings
from seqprob.report.style import BLUE, GREY, INK, VERMILION, label, legend_beside, model_styles
from seqprob.report.tables import cell
from seqprob.utils.docstrings import inherit_arguments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_LINES = 6
OFF_SCALE = 6  # times the median gap
LOSS = "Nats per token; lower is better"


@inherit_arguments(drawing_on)
def ranking(results: Findings, ax: Axes | None = None) -> Axes:
    """Each model's gap to the top row, with its paired 95% interval. An arrowhead is off the scale.

    Args:
        results: What `compare` returned.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.ranking(results)
    """
    table = _finite(results.table, "gap")
    shown = _on_scale(table)
    reach = float((table["gap"] + table["gap_margin"].fillna(0))[shown].max()) or 1
    left = min(float((table["gap"] - table["gap_margin"].fillna(0))[shown].min()), 0)
    right = reach + 0.22 * (reach - left)
    with drawing_on(ax) as ax:
        for row, (_, model) in enumerate(table.iterrows()):
            colour, marker = (BLUE, "o") if model["tied"] else (VERMILION, "s")
            margin = np.nan_to_num(model["gap_margin"])
            text = f"{model['gap']:z.3f}" if row else "top"
            if row and model["tied"] and np.isfinite(model["gap_margin"]):
                text += " (tied)"
            if model["recommended"]:
                text += ", recommended"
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


@inherit_arguments(drawing_on)
def likelihood(results: Findings, ax: Axes | None = None) -> Axes:
    """Training and test loss, against the bound.

    The bound is the lowest training loss that any model can reach. A model near it with a far higher test
    loss is overfit.

    Args:
        results: What `compare` returned.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.likelihood(results)
    """
    table = _finite(results.table, "train_nats")
    train, test, rows = table["train_nats"], table["nats_per_token"], np.arange(len(table))
    ranked = table[np.isfinite(table["gap"])]
    off_scale = table.index.isin(ranked.index[~_on_scale(ranked)])
    # An overfit model stays in the picture, however high its test loss.
    off_scale &= train > test[~off_scale & np.isfinite(test)].max()
    with drawing_on(ax) as ax:
        near = ~off_scale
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


@inherit_arguments(drawing_on)
def novelty(results: Findings, ax: Axes | None = None) -> Axes:
    """How new each model's draws are, against its test loss.

    A dashed line marks the held-out data's own novelty, which a perfect model would match. For running text,
    the measure is the mean length of the runs copied from the training text.

    Args:
        results: A study with no inputs and no gaps.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.novelty(results)
    """
    column, axis = "novelty", "Probability that a draw is new"
    if "copied_run" in results.table:
        column, axis = "copied_run", "Mean run copied from the training text"
    table = _finite(_finite(results.table, column), "nats_per_token")
    styles = model_styles(results.table.index)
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


@inherit_arguments(drawing_on)
def learning_curves(results: Findings, ax: Axes | None = None) -> Axes:
    """The loss during each fit that trains by steps: validation solid, training dotted.

    It shows the six best such models, each from its first step to its last.

    Args:
        results: A study with a model that trains by steps, such as an HMM or a network.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.HMM(states=2, iterations=5, restarts=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.learning_curves(results)
    """
    curves = evidence_of(results, "curves")
    styles = model_styles(results.table.index)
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


@inherit_arguments(drawing_on)
def difference_by_position(results: Findings, ax: Axes | None = None) -> Axes:
    """Where in a sequence the best single model gains on the others.

    Each line is one model's mean test loss per token, minus the leader's. Entries that only score are left
    out.

    Args:
        results: A study of two or more models on whole sequences, and not on running text.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.difference_by_position(results)
    """
    return _differences(results, "by_position", "Position in the sequence, from 0", ax)


@inherit_arguments(drawing_on)
def difference_by_length(results: Findings, ax: Axes | None = None) -> Axes:
    """On which lengths of sequence the best single model gains on the others.

    Each line is one model's mean test loss per token, minus the leader's. Entries that only score are left
    out.

    Args:
        results: A study of two or more models on whole sequences of various lengths.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.difference_by_length(results)
    """
    return _differences(results, "by_length", "Length of the sequence", ax)


@inherit_arguments(drawing_on)
def lengths(results: Findings, ax: Axes | None = None) -> Axes:
    """The lengths of real and of sampled sequences.

    The bars are the test data, and the lines are draws from the three best models and the worst.

    Args:
        results: A study with no inputs, of sequences that have an end.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.lengths(results)
    """
    shares = evidence_of(results, "lengths")
    with drawing_on(ax) as ax:
        _real_and_sampled(results, shares, shares["length"], ax, linestyle="-")
        ax.set(xlabel="Length (the last point takes all longer ones)", ylabel="Share of sequences")
        ax.locator_params("x", integer=True, min_n_ticks=1)
        ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= shares["length"].max()])
        return ax


@inherit_arguments(drawing_on)
def symbol_frequencies(results: Findings, ax: Axes | None = None) -> Axes:
    """The shares of the commonest symbols, in real and in sampled sequences.

    The bars are the test data, and the markers are draws from the three best models and the worst.

    Args:
        results: A study with no inputs.

    Examples:
        >>> import seqprob as sp
        >>> models = [sp.Markov(order=0), sp.Markov(order=1)]
        >>> results = sp.compare(sp.datasets.names()[::20], models=models, n_jobs=1)
        >>> ax = sp.figures.symbol_frequencies(results)
    """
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
    styles, rows = model_styles(results.table.index), _finite(results.table, "gap")
    is_near = differences["model"].isin(rows.index[_on_scale(rows)])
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
    names, styles = list(shares["model"].dropna().unique()), model_styles(results.table.index)
    for name in dict.fromkeys(names[:3] + names[-1:]):
        own = shares["model"] == name
        ax.plot(at[own], shares["share"][own], gid=label(name), linestyle=linestyle, lw=1.2, **styles[name])
    ax.grid(False, axis="x")
    keep_within(ax, "y", 0, 1)
    legend_beside(ax)


def _on_scale(table: pd.DataFrame) -> pd.Series:
    """Which rows fit on one scale with the contenders. The runner-up and the recommended row always do."""
    reach = table["gap"] + table["gap_margin"].fillna(0)
    behind = reach.iloc[1:]
    if behind.empty:
        return reach.notna()
    limit = OFF_SCALE * max(behind.quantile(0.5, interpolation="lower"), 10**-DIGITS)
    return (table["gap"] <= max(limit, table["gap"].iloc[1])) | table["recommended"] | table["tied"]


def _finite(table: pd.DataFrame, column: str) -> pd.DataFrame:
    rows = table[np.isfinite(table[column].astype(float))]
    if rows.empty:
        raise NothingToDraw(f"No model in this study has a finite {column}, so there is nothing to draw.")
    return rows

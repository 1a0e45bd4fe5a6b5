"""Each model's fit: its losses against the bound, its learning curve, and its tuning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Row
from seqprob.distribution import SequenceDistribution
from seqprob.report.blocks import Block, Section, Sketch, height_for_rows, on_first_fold
from seqprob.report.drawing import (
    BLUE,
    GREY,
    INK,
    LOSS,
    MOST_LINES,
    VERMILION,
    drawing_on,
    evidence_of,
    finite_rows,
    keep_within,
    label,
    legend_beside,
    model_styles,
    name_rows,
)
from seqprob.report.ranking import on_scale
from seqprob.report.record import StudyRecord
from seqprob.report.tables import Lines, cell, frames, table_cells
from seqprob.utils.docstrings import inherit_arguments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

LIKELIHOODS = {
    "nats_per_token": ("Test", ".3f"),
    "bits_per_token": ("Test, in bits", ".3f"),
    "perplexity": ("Perplexity", ",.2f"),
    "valid_nats": ("Validation", ".3f"),
    "train_nats": ("Training", ".3f"),
    "bound_nats": ("Bound", ".3f"),
    "top1": ("Top-1 accuracy", ".1%"),
    "top3": ("Top-3 accuracy", ".1%"),
    "fit_seconds": ("Fit seconds", ",.1f"),
    "settings": ("Fitted as", ""),
}
SWEEPS = {
    "settings": ("Settings", ""),
    "stage": ("Fit", ""),
    "valid_nats": ("Validation nats per token", ".4f"),
    "outcome": ("Outcome", ""),
}


def bound_section(results: StudyRecord) -> Section:
    if np.isfinite(results.table["train_nats"].astype(float)).any():
        yield Block("text", _about_the_bound(results))
        yield Sketch(likelihood, height_for_rows(len(results.table)))


def numbers_section(results: StudyRecord) -> Section:
    if len(table := results.table.dropna(subset="nats_per_token")):
        yield Block(
            "text",
            "Losses are in nats per token. Perplexity is the test loss as a number of equally likely "
            "choices at each step. Top-1 and top-3 accuracy say how often the next token was among the "
            "likeliest one or three.",
        )
        yield Block("table", table_cells(table, LIKELIHOODS))


def _about_the_bound(results: StudyRecord) -> str:
    if results.table["bound_nats"].isna().all():
        return (
            "There is no bound for data with gaps. Read the difference between training and test loss "
            "instead, in nats per token."
        )
    if results.run["kind"] == "text":
        return (
            "Here the bound says nothing: in one long text every prefix occurs once, so memorising it "
            "costs nothing. Read the gap between training and test loss instead, in nats per token."
        )
    return (
        "The bound is the training loss of a model that memorises the training data; none can go "
        "lower. A model near it with a much higher test loss is overfit. One far from it is too simple "
        "only if a closer fit does better on held-out data, since the source may be that random. All "
        "losses here are in nats per token."
    )


def curves_section(results: StudyRecord) -> Section:
    if "curves" in results.evidence:
        yield from on_first_fold(results)
        yield Sketch(learning_curves)


def tuning_section(results: StudyRecord) -> Section:
    if "sweeps" in results.evidence:
        sweeps = results.evidence["sweeps"].set_index("model")
        sweeps = sweeps.assign(
            outcome=sweeps["chosen"].map({True: "chosen", False: None}).fillna(sweeps["error"])
        )
        yield Block(
            "text", "Every setting that was tried. A trial is a short fit; validation data alone chose."
        )
        yield from on_first_fold(results)
        yield Block("folded", ("The settings", Block("table", table_cells(sweeps, SWEEPS))))


# The tables.


def fit_tables(ranking: Ranking) -> dict[str, pd.DataFrame]:
    fits = {row.name: row.fitted for row in ranking.ranked}
    return frames({"curves": curve_lines(fits), "sweeps": _sweeps(ranking.ranked)})


def curve_lines(fits: Mapping[str, SequenceDistribution]) -> Lines:
    for name, fitted in fits.items():
        for number, row in enumerate(fitted.details.history):
            for part in ("train", "valid"):
                if (nats := row.get(f"{part}_nats")) is not None and np.isfinite(nats):
                    yield {"model": name, "step": row.get("step", number), "part": part, "nats": nats}


def _sweeps(rows: Sequence[Row]) -> Lines:
    for name, fitted in ((row.name, row.fitted) for row in rows):
        for row in fitted.details.sweep:
            outcome = {key: row[key] for key in ("stage", "valid_nats", "chosen", "error")}
            settings = ", ".join(f"{key}={value}" for key, value in row.items() if key not in outcome)
            yield {"model": name, "settings": settings} | outcome


# The figures.


@inherit_arguments(drawing_on)
def likelihood(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """Training and test loss, against the bound.

    The bound is the lowest training loss that any model can reach. A model near it with a far higher test
    loss is overfit.

    Args:
        results: What `compare` returned.
    """
    table = finite_rows(results.table, "train_nats")
    train, test, rows = table["train_nats"], table["nats_per_token"], np.arange(len(table))
    ranked = table[np.isfinite(table["gap"])]
    off_scale = table.index.isin(ranked.index[~on_scale(ranked)])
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
def learning_curves(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """The loss during each fit that trains by steps: validation solid, training dotted.

    It shows the six best such models, each from its first step to its last.

    Args:
        results: A fitted model that trained by steps, such as an HMM or a network, or a study with one.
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

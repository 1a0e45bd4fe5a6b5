"""The checks, and the figures of `fit` and `more_data`. The checks make their own tables."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from seqprob.report.blocks import Block, Section, Sketch
from seqprob.report.drawing import BLUE, GREY, INK, VERMILION, drawing_on, evidence_of, label
from seqprob.report.record import StudyRecord
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.text import precise_percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHOWN_STATISTICS = 10
TICKS = (0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1)


def checks_section(results: StudyRecord) -> Section:
    outcomes = {
        f"{name}: {'passed' if passed else 'FAILED'}": message
        for name, passed, message in results.checks.itertuples()
    }
    if outcomes:
        yield Block("checks", outcomes)
    if "fit" in results.evidence:
        yield Block(
            "text",
            "Does the model fit? Sequences drawn from it are set against the test data, pattern by pattern. "
            "A standard error is the size of difference that chance alone tends to make.",
        )
        yield Sketch(goodness_of_fit, 4.2)
    if "calibration" in results.evidence:
        yield Block("text", "Is it calibrated? If so, what it gives a chance of 30% happens 30% of the time.")
        yield Sketch(calibration)
    if "more_data" in results.evidence:
        yield Block(
            "text", "Would more data help? It is likely to, if the loss is still falling at the right."
        )
        yield Sketch(more_data, 3)


@inherit_arguments(drawing_on)
def goodness_of_fit(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """Where draws differ most from the test data. A true model stays wholly in the band 95% of the time.

    It shows ten of the statistics of the check `fit`: the most extreme of each kind, in standard errors.

    Args:
        results: A study that has the check `fit`.
    """
    table = evidence_of(results, "fit")
    table = table.iloc[np.argsort(-table["z"].abs().to_numpy(), kind="stable")]
    turns = table.groupby("kind").cumcount().to_numpy()  # so that each kind of statistic is shown
    shown = table.iloc[np.argsort(turns, kind="stable")[:SHOWN_STATISTICS]].sort_values("z", ascending=False)
    limit, rows = table["limit"].iloc[0], np.arange(len(shown))
    with drawing_on(ax) as ax:
        ax.axvspan(-limit, limit, color="#CDD2D9", alpha=0.5, linewidth=0)
        ax.axvline(0, color=INK, linewidth=0.8)
        outside = shown["z"].abs().to_numpy() > limit
        ax.plot(shown["z"][~outside], rows[~outside], "o", color=BLUE, markersize=5)
        ax.plot(shown["z"][outside], rows[outside], "s", color=VERMILION, markersize=5)
        beside = ax.get_yaxis_transform()
        ax.text(1.02, -0.9, "draws / test", transform=beside, va="center", fontsize=8, color=GREY)
        for row, shares in enumerate(zip(shown["drawn"], shown["observed"], strict=True)):
            text = " / ".join(map(precise_percent, shares))
            ax.text(1.02, row, text, transform=beside, va="center", fontsize=8)
        names = [textwrap.fill(label(name, 70), 40) for name in shown["statistic"]]
        ax.set_yticks(rows, names, parse_math=False, fontsize=8)
        reach = 1.15 * max(limit, shown["z"].abs().max())
        ax.set(xlim=(-reach, reach), ylim=(len(shown) - 0.5, -0.5))
        ax.set_xlabel(
            f"← too seldom    too often →\nin draws from {_model(results, 'fit')} (standard errors)"
        )
        ax.grid(False, axis="y")
        return ax


@inherit_arguments(drawing_on)
def calibration(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """How often a symbol came next in the test data, against its predicted chance, with 95% intervals.

    The predictions are the recommended model's, for every outcome at every step, in bins. Each interval holds
    for its own bin, and not for all at once.

    Args:
        results: A study that has the check `fit`.
    """
    table = evidence_of(results, "calibration")
    # The arcsine scale opens up both ends, where most predictions lie.
    predicted, observed, low, high, ticks = (
        np.arcsin(np.sqrt(np.clip(shares, 0, 1)))
        for shares in (*table[["predicted", "observed", "low", "high"]].to_numpy().T, np.array(TICKS))
    )
    with drawing_on(ax) as ax:
        ax.plot(ticks[[0, -1]], ticks[[0, -1]], color=INK, linestyle="--", linewidth=1)
        ax.vlines(predicted, low, high, color=BLUE, linewidth=1.2)
        ax.plot(predicted, observed, "o", color=BLUE, markersize=4, clip_on=False)
        names = [f"{tick:.0%}" for tick in TICKS]
        ax.set_xticks(ticks, names)
        first, *_, last = ax.get_xticklabels()  # move away from 1% and 99%, which lie close by
        first.set_horizontalalignment("right")
        last.set_horizontalalignment("left")
        ax.set_yticks(ticks, names)
        ax.set(xlim=ticks[[0, -1]], ylim=ticks[[0, -1]], ylabel="How often a symbol came next")
        ax.set_xlabel(
            f"Chance that {_model(results, 'calibration')} gave it; the dashed line is a perfect match"
        )
        return ax


@inherit_arguments(drawing_on)
def more_data(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """The validation loss after training on part of the data, with 95% intervals for the gap to all of it.

    If the loss is still falling at the right, more data would probably help.

    Args:
        results: A study that has the check `more_data`.
    """
    table = evidence_of(results, "more_data")
    doublings, nats, margins = np.log2(table["share"]), table["nats"], table["gap_margin"].fillna(0)
    with drawing_on(ax) as ax:
        ax.axhline(nats.iloc[-1], color=INK, linestyle="--", linewidth=1)
        ax.vlines(doublings, np.maximum(nats - margins, 0), nats + margins, color=BLUE, linewidth=1.2)
        ax.plot(doublings, nats, "o-", color=BLUE, markersize=5, linewidth=1.2)
        # A flat curve must look flat, so the axis spans a twentieth of the loss at least.
        low, high = ax.get_ylim()
        ax.set_ylim(max(min(low, 0.99 * nats.min()), 0), max(high, 1.04 * nats.min()))
        ax.ticklabel_format(axis="y", style="plain", useOffset=False)
        sizes = zip(table["share"], table["tokens"], strict=True)
        ax.set_xticks(doublings, [f"{share:.0%}\n{tokens:,.0f}" for share, tokens in sizes])
        ax.set_xlabel(f"Training data given to {_model(results, 'more_data')}: share and tokens")
        ax.set_ylabel("Nats per token; lower is better")
        return ax


def _model(results: StudyRecord, table: str) -> str:
    return label(results.evidence[table]["model"].iloc[0], 24)

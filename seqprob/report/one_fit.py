"""The picture of one fit, without a study."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.distribution import SequenceDistribution
from seqprob.model import spelled
from seqprob.models.counts import Markov
from seqprob.report.blocks import height_for_rows
from seqprob.report.drawing import BLUE, WIDTH, NothingToDraw, drawing_on, house_style, label
from seqprob.report.drivers import effects_height
from seqprob.report.fits import curve_lines, learning_curves
from seqprob.report.learned import heat_map_height, learned, offered, tables_of
from seqprob.report.record import ExplanationRecord
from seqprob.report.tables import frames
from seqprob.utils.errors import SeqprobWarning
from seqprob.utils.text import counted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DRAWS, DRAWN_STEPS, MOST_INTERVALS = 500, 100, 16
FURTHEST = 100  # times the typical rate or ratio
ESTIMATES = ("median", "mean", "rate", "hazard_ratio")  # what a table with intervals may call its figure
TITLES = {
    "transition": "What comes next",
    "pooled transition": "What comes next, pooled over all steps",
    "contexts": "What comes next, in the likeliest tree",
    "clusters": "What comes next, in each cluster",
    "emission": "What each hidden state emits",
    "effects": "The strongest effects, with 95% intervals",
    "waits": "Waits and their middle 80%, in days if the log has dates",
    **{
        name: f"{name.capitalize()}, with 95% intervals"
        for name in ("intensities", "sojourn times", "hazard ratios")
    },
    **{name: f"{name.capitalize()}, with 90% of the posterior" for name in ("sites", "heterogeneity")},
}


class Panel(NamedTuple):
    title: str
    height: float  # inches
    draw: Callable[[Axes], Axes]


def fit_record(fitted: SequenceDistribution) -> ExplanationRecord:
    """The evidence that a study would hold about this fit, for `learned` and `learning_curves`."""
    import pandas as pd

    name = spelled(fitted).partition("(")[0]
    evidence = {key: _squared(table) for key, table in tables_of(name, fitted).items()}
    evidence |= frames({"curves": curve_lines({name: fitted})})
    return ExplanationRecord(pd.DataFrame(index=[name]), "", evidence, {})


def _squared(table: pd.DataFrame) -> pd.DataFrame:
    """A chain's rows in the order of its columns, after the start, so that repeats lie on the diagonal."""
    places = table.columns.get_indexer(table.index)
    return table.iloc[np.argsort(places)] if np.count_nonzero(places < 0) <= 1 else table


def plot(fitted: SequenceDistribution) -> Figure:
    """A panel for each table that can be drawn. A fit that has none shows its draws and its training."""
    import matplotlib.pyplot as plt

    record = fit_record(fitted)
    panels, has_curves = [*_table_panels(record)], "curves" in record.evidence
    if not panels and not fitted.sees_times:
        if fitted.covariate_names or not (fitted.conditional and has_curves):  # decoding inputs is slow
            panels += _draws_panel(fitted)
        if has_curves:
            title = "Loss during the fit: validation solid, training dotted"
            panels.append(Panel(title, 2.6, partial(learning_curves, record)))  # type: ignore[arg-type]
    panels += _interval_panels(fitted)
    if not panels:
        raise NothingToDraw(f"{spelled(fitted)} has no tables or history, and no inputs to draw samples for.")
    heights = [panel.height + 0.3 for panel in panels]
    with house_style():
        figure = plt.figure(figsize=(WIDTH + 1, sum(heights) + 0.3), layout="constrained")
        figure.suptitle(label(spelled(fitted), 70), fontweight="bold")
        parts = figure.subfigures(len(panels), height_ratios=heights, squeeze=False)
        for panel, part in zip(panels, parts.flat, strict=True):  # so that each has its own margins
            part.suptitle(label(panel.title, 80), fontsize="medium")
            panel.draw(part.subplots())
    return figure


def _table_panels(record: Any) -> Iterator[Panel]:
    for about in record.evidence["learned"].to_dict("records") if "learned" in record.evidence else ():
        name = about["table"]
        table, title = record.evidence[f"learned {name}"], TITLES.get(name, name)
        if about["form"] == "probabilities":
            if table.shape != (about["rows"], about["columns"]):
                title += " (the main rows and columns)"
            yield Panel(title, heat_map_height(table), partial(learned, record, table=name))
        elif about["form"] == "effects" and len(table):
            yield Panel(title, effects_height(table), partial(learned, record, table=name))


def _draws_panel(fitted: SequenceDistribution) -> Iterator[Panel]:
    """Whatever a model remembers, a chain that is counted from its draws shows its habits."""
    train, options = fitted.details.training, dict[str, Any](seed=0)
    if fitted.conditional:
        if train is None:
            return
        rows = np.random.default_rng(0).choice(len(train), DRAWS, p=train.weights / train.weights.sum())
        options["given"] = train.take(rows)
    steps = DRAWN_STEPS if train is None or fitted.vocabulary.end else min(train.lengths.max(), DRAWN_STEPS)
    if not fitted.conditional or fitted.fixed_lengths(options["given"].given) is None:
        options["max_length" if fitted.vocabulary.end else "length"] = int(steps)
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):
        draws = fitted.sample(1 if fitted.conditional else DRAWS, **options)
        draws = [own for (own,) in draws] if fitted.conditional else draws
        corpus = Corpus(draws, unit=fitted.vocabulary.unit, end=fitted.vocabulary.end)
        if fitted.vocabulary.end:  # a draw that was cut off has not ended
            corpus = corpus.replaced(finished=np.where(corpus.lengths < steps, 1, np.nan))
        chain = Markov(pseudocount=0).fit(corpus, vocabulary=fitted.vocabulary)
    for panel in _table_panels(fit_record(chain)):
        yield panel._replace(title=panel.title.replace("next", f"next in {DRAWS} of the model's draws"))


def _interval_panels(fitted: SequenceDistribution) -> Iterator[Panel]:
    for name, whole in offered(fitted).items():
        table = whole.rename(columns={"lower": "low", "upper": "high"}).head(MOST_INTERVALS)
        estimate = next((each for each in ESTIMATES if each in table.columns), None)
        if estimate and {"low", "high"} <= set(table.columns):
            cut = f" ({len(table)} of {counted(len(whole), 'row')})" if len(table) < len(whole) else ""
            draw = partial(_intervals, table, estimate)
            yield Panel(TITLES.get(name, name) + cut, height_for_rows(len(table)), draw)


def _intervals(table: pd.DataFrame, estimate: str, ax: Axes) -> Axes:
    values = table[["low", estimate, "high"]].to_numpy(float)
    is_ratio, rows = estimate.endswith("ratio"), np.arange(len(table))
    # An interval that the data hardly bounds must not flatten the rest, so it is cut, and ends in an arrow.
    typical = np.median(np.abs(values[values[:, 1] != 0, 1])) if values[:, 1].any() else 1
    is_positive, reach = values.min() >= 0, FURTHEST if is_ratio or estimate == "rate" else np.inf
    shown = np.clip(values, typical / reach if is_positive else -np.inf, typical * min(reach, 1e6))
    sizes = shown[shown > 0]
    with drawing_on(ax) as ax:
        if is_positive and len(sizes) and (is_ratio or sizes.max() > 100 * sizes.min()):
            if shown.all():
                ax.set_xscale("log")
            else:
                ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(sizes.min())))
            ax.xaxis.set_major_formatter("{x:,g}")
            ax.xaxis.set_minor_formatter("{x:.2g}" if sizes.max() < 10 * sizes.min() else "")
        ax.hlines(rows, shown[:, 0], shown[:, 2], color=BLUE)
        for column, marker in enumerate("<o>"):
            is_marked = (shown[:, column] == values[:, column]) == (marker == "o")
            ax.plot(shown[is_marked, column], rows[is_marked], marker, color=BLUE, markersize=5)
        if is_ratio:
            ax.axvline(1, color="black", linewidth=0.8)
        ax.set_yticks(rows, _row_names(table), size=8)
        ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=estimate.replace("_", " ").capitalize())
        ax.grid(False, axis="y")
        return ax


def _row_names(table: pd.DataFrame) -> list[str]:
    """From the index, and with a move written as an arrow."""
    keys = table.index.to_frame(index=False)
    if {"from", "to"} <= set(table.columns):
        keys = table[["from", "to"]]
    names = []
    for row in keys.to_dict("records"):
        move = [" → ".join(label(row.pop(end), 20) for end in ("from", "to"))] if "to" in row else []
        names.append(", ".join([*(label(value, 30) for value in row.values()), *move]))
    return names


SequenceDistribution._plot = plot  # its layer may not import the report

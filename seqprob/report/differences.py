"""Where in the test data one model gains on another, and what the best one finds least likely."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END, join_symbols, token_of
from seqprob.report.blocks import Block, Section, Sketch
from seqprob.report.drawing import (
    INK,
    MOST_LINES,
    drawing_on,
    evidence_of,
    finite_rows,
    keep_within,
    label,
    legend_beside,
    model_styles,
)
from seqprob.report.ranking import on_scale
from seqprob.report.record import StudyRecord
from seqprob.report.sequences import between_symbols, has_spells, sequence_text, shown_symbol, spell
from seqprob.report.tables import Cell, Lines, cell, frames
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.text import as_text, listed, shortened, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Scores = Mapping[str, Floats]  # out of fold, of the models that finished, best holdout first

SHOWN_ROWS, SHOWN_TOKENS, BINS = 8, 300, 32
FULL_SHADE = 10  # nats of surprise


def differences_section(results: StudyRecord) -> Section:
    names = [name for name, model in results.run["models"].items() if model["only_scores"]]
    if names and "by_position" in results.evidence:
        yield Block("aside", f"These figures need a score for each token, so they leave out {listed(names)}.")
    yield Sketch(difference_by_position)
    yield Sketch(difference_by_length)
    if "disagreements" in results.evidence:
        yield Block(
            "text", "The test data on which the two best single models disagree most; long ones are cut."
        )
        rows = [
            [
                Cell(shortened(sequence_text(results, sequence), 120)),
                Cell(favoured),
                Cell(other),
                cell(lead, ".2f"),
            ]
            for sequence, favoured, other, lead in results.evidence["disagreements"].to_numpy()
        ]
        yield Block("table", (["Sequence", "Likelier under", "Than under", "By (nats in all)"], rows))


def surprises_section(results: StudyRecord) -> Section:
    if "surprises" not in results.evidence:
        return
    name = results.evidence["surprises"]["model"].iloc[0]
    end = "; ∎ is the end" if results.run["vocabulary"]["end"] else ""
    yield Block(
        "text",
        f"What {name} found least likely, in nats per token. The more surprising a "
        f"symbol, the more it stands out{end}. Long sequences are cut. "
        "Errors in the data often show up here.",
    )
    shown = []
    for _, rows in results.evidence["surprises"].groupby("rank"):
        tokens = [
            (visible(symbol) if isinstance(symbol, str) else "∎", surprise)
            for symbol, surprise in zip(rows["symbol"], rows["surprise"], strict=True)
        ]
        if has_spells(results):
            runs = [list(run) for _, run in groupby(tokens, key=lambda token: token[0])]
            tokens = [(spell(run[0][0], len(run)), sum(surprise for _, surprise in run)) for run in runs]
        shaded = [(text, surprise, min(surprise / FULL_SHADE, 1)) for text, surprise in tokens]
        shown.append((cell(rows["nats_per_token"].iloc[0], ".2f").text, shaded))
    yield Block("surprises", {"rows": shown, "gap": between_symbols(results)})


# The tables.


def difference_tables(ranking: Ranking) -> dict[str, pd.DataFrame]:
    plan, test = ranking.plan, ranking.plan.test.data
    singles = [row for row in ranking.ranked if row.role != Role.BLEND and ranking.test_nats(row) < np.inf]
    by_token = {row.name: ranking.test[row] for row in singles if not row.only_scores and plan.kind != "text"}
    tables = {
        "by_position": _differences(by_token, test, test.positions),
        "by_length": _differences(by_token, test, np.repeat(test.lengths - test.has_ended, test.lengths)),
        "disagreements": _disagreements({row.name: ranking.test[row] for row in singles}, plan),
    }
    if top := next((row for row in ranking.ranked if not row.only_scores), None):
        tables["surprises"] = _surprises(top.name, ranking.test[top], plan)
    return frames(tables)


def _differences(fits: Scores, test: Encoded, places: Ints) -> Lines:
    """Each model's mean log-probability per token minus the first one's, by bins of each token's `places`."""
    if len(fits) < 2:
        return
    counted = (test.token_weights > 0) & ~test.gaps
    weights, places = test.token_weights[counted], places[counted]
    # Quantiles keep the few very long sequences from filling the figure with noise.
    edges = np.unique(np.quantile(places, np.linspace(0, 1, BINS, endpoint=False), method="lower"))
    bins = np.searchsorted(edges, places, side="right") - 1
    if len(edges) < 2:
        return
    totals = np.bincount(bins, weights)
    centres = np.bincount(bins, weights * places) / totals
    (leader, best), *others = fits.items()
    for name, scores in others:
        gaps = np.bincount(bins, weights * (scores[counted] - best[counted])) / totals
        for centre, gap in zip(centres, gaps, strict=True):
            yield {"model": name, "against": leader, "at": centre, "difference": gap}


def _written(plan: Plan, row: int) -> list[Any]:
    """The tokens of one test sequence or block as the user wrote them, with `END`."""
    start, stop = plan.test.data.offsets[row : row + 2]
    return [shown_symbol(symbol, plan.vocabulary) for symbol in plan.test_symbols[start:stop][:SHOWN_TOKENS]]


def _distinct_rows(data: Encoded, values: Floats, count: int) -> list[int]:
    """The rows with the highest values, with a repeated sequence shown once."""
    keys = data.row_keys()
    chosen: dict[bytes, int] = {}
    for row in np.argsort(-values, kind="stable"):
        if data.weights[row] and data.lengths[row] and len(chosen) < count:
            chosen.setdefault(keys[row], int(row))
    return list(chosen.values())


def _disagreements(fits: Scores, plan: Plan) -> Lines:
    if len(fits) < 2:
        return
    rows = plan.test.data
    (first, a), (second, b) = [(name, rows.totals(own)) for name, own in list(fits.items())[:2]]
    with np.errstate(invalid="ignore"):  # a row of weight zero may be impossible under both
        gaps = a - b
    for favoured, other, lead in ((first, second, gaps), (second, first, -gaps)):
        for row in _distinct_rows(rows, lead, SHOWN_ROWS // 2):
            if lead[row] > 0:
                symbols, unit = [s for s in _written(plan, row) if s is not END], plan.vocabulary.unit
                text = join_symbols(symbols, unit) if unit and token_of(unit) else as_text(symbols, unit)
                yield {"sequence": text, "favoured": favoured, "other": other, "lead": lead[row]}


def _surprises(name: str, scores: Floats, plan: Plan) -> Lines:
    """The rows with the highest loss per token. By total loss, they would just be the longest."""
    rows = plan.test.data
    losses = -rows.totals(scores) / np.maximum(rows.observed_lengths, 1)
    for rank, row in enumerate(_distinct_rows(rows, losses, SHOWN_ROWS)):
        for symbol, score in zip(_written(plan, row), scores[rows.offsets[row] :], strict=False):
            text = None if symbol is END else str(symbol)
            line = {"rank": rank, "nats_per_token": losses[row], "symbol": text, "surprise": -score}
            yield line | {"model": name}


# The figures.


@inherit_arguments(drawing_on)
def difference_by_position(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """Where in a sequence the best single model gains on the others.

    Each line is one model's mean test loss per token, minus the leader's. Entries that only score are left
    out.

    Args:
        results: A study of two or more models on whole sequences, and not on running text.
    """
    return _draw_differences(results, "by_position", "Position in the sequence, from 0", ax)


@inherit_arguments(drawing_on)
def difference_by_length(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """On which lengths of sequence the best single model gains on the others.

    Each line is one model's mean test loss per token, minus the leader's. Entries that only score are left
    out.

    Args:
        results: A study of two or more models on whole sequences of various lengths.
    """
    return _draw_differences(results, "by_length", "Length of the sequence", ax)


def _draw_differences(results: StudyRecord, table: str, axis: str, ax: Axes | None) -> Axes:
    differences = evidence_of(results, table)
    styles, rows = model_styles(results.table.index), finite_rows(results.table, "gap")
    is_near = differences["model"].isin(rows.index[on_scale(rows)])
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

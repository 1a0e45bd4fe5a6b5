"""What drives the sequences: the terms of an explanation, memory, and the strongest effects."""

from __future__ import annotations

import math
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.report.blocks import Block, Section, Sketch, height_for_rows
from seqprob.report.drawing import (
    BLUE,
    GREY,
    INK,
    VERMILION,
    NothingToDraw,
    drawing_on,
    evidence_of,
    label,
    name_rows,
)
from seqprob.report.record import ExplanationRecord, Record, StudyRecord, explanation_of
from seqprob.report.tables import Cell, Cells, cell
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.text import percent, visible

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_EFFECTS, MOST_DIFFERENCES, LINE_CHARACTERS = 12, 20, 84
FURTHEST_RATIO = 1e4
SELF_NAMED = ("history", "duration", "seen", "recency", "repeat")  # terms whose contexts say what they are
GAIN = "Held-out gain (nats per token), with its 95% interval"
ODDS_RATIOS = (
    "The odds of an outcome are its probability over that of all others. An odds ratio says how a context "
    "multiplies the odds that the outcome after the arrow comes next. These were picked as the strongest of "
    "many, so they tend to overstate. An arrowhead marks an interval that runs off the scale."
)
TERMS = {
    "previous": "The last symbol.",
    "history": "The two or three symbols before the last.",
    "position": "The step, counted from the start. In a panel, that is age or the calendar.",
    "duration": "How long the present symbol has lasted.",
    "seen": "Which symbols have occurred so far, and how often.",
    "recency": "How long ago each outcome last occurred.",
    "repeat": "What followed the longest earlier match of the present ending.",
    "individual": "What followed the same symbol earlier in the sequence, or in its group.",
}
COVARIATE = "Covariates: facts about a sequence that are known at its start."


def drivers_section(why: ExplanationRecord) -> Section:
    if len(why.table):
        yield Sketch(terms, height_for_rows(len(why.table)))
        yield Block(
            "text",
            "A term is one fact on which the next symbol may depend. A term that is found has its gain over "
            "the terms above it, and any other over all those found. The p-value is the chance of so large a "
            "gain from a term that has no effect, corrected for the number of tests. For a covariate it may "
            "be that of a single transition. Within is the p-value of the test within sequences, which "
            "differences between individuals cannot pass.",
        )
        yield Block("table", _term_cells(why.table))
        meanings = {term: TERMS[term] for term in why.table.index if term in TERMS}
        if others := [str(term) for term in why.table.index if term not in meanings]:
            meanings[", ".join(others)] = COVARIATE
        yield Block("folded", ("What the terms mean", Block("meanings", meanings)))
    yield from (Block("text", paragraph) for paragraph in why.summary.split("\n\n"))
    if "memory" in why.evidence:
        yield Sketch(memory, height_for_rows(len(why.evidence["memory"])))
    if "effects" in why.evidence and len(strongest := why.evidence["effects"]):
        yield Block("text", ODDS_RATIOS)
        yield Sketch(effects, effects_height(strongest))
        yield effects_in_numbers(strongest)
    if "differences" in why.evidence and len(differences := why.evidence["differences"]):
        text = (
            "The transitions that a covariate changes. The counts say how often the outcome came next, in "
            "that context and in the one set against it. The odds ratio also allows for the other terms."
        )
        if len(differences) > MOST_DIFFERENCES:
            text += f" These are the first {MOST_DIFFERENCES} of {len(differences):,}."
        yield Block("text", text)
        yield Block("table", _effect_cells(differences.head(MOST_DIFFERENCES)))


def _term_cells(table: pd.DataFrame) -> Cells:
    digits = _digits(table)
    rows = [
        [
            Cell(str(term)),
            Cell("yes" if row["found"] else "no"),
            cell(row["gain"], f".{digits}f"),
            cell(max(row["gain_margin"], 10**-digits), f".{digits}f"),
            *(
                Cell("< 0.001", p) if p < 0.001 else cell(p, ".3f")
                for p in row.reindex(["p_value", "within"])
            ),
        ]
        for term, row in table.iterrows()
    ]
    return ["Term", "Found", "Gain", "± (95%)", "p-value", "Within"], rows


def effects_in_numbers(table: pd.DataFrame) -> Block:
    return Block("folded", ("These effects in numbers", Block("table", _effect_cells(table))))


def _effect_cells(table: pd.DataFrame) -> Cells:
    def words(value: Any, empty: str = "") -> Cell:
        return Cell(visible(value) if isinstance(value, str) else empty)

    def line(row: dict[Any, Any]) -> dict[str, Cell]:
        cells = {
            "Term": words(str(row["term"])),
            "Context": words(str(row["context"])),
            "Next": words(row["outcome"], "that symbol"),
            "Odds ratio": Cell(_ratio(row["odds_ratio"]), row["odds_ratio"]),
            "95% interval": Cell(f"{_ratio(row['low'])} to {_ratio(row['high'])}", row["low"]),
        }
        if "count" in row:
            cells["Count"] = _out_of(row["count"], row.get("total", math.nan), row.get("share"))
        if "against" in row:
            cells["Against"] = words(row["against"])
        if "other_count" in row:
            cells["Count there"] = _out_of(row["other_count"], row["other_total"], row.get("other_share"))
        return cells

    lines = list(map(line, table.to_dict("records")))
    return list(lines[0]), [list(cells.values()) for cells in lines]


def _ratio(ratio: float) -> str:
    if ratio == 0 or not math.isfinite(ratio):
        return cell(ratio, ".0f").text
    return f"{ratio:.2g}" if not 0.1 <= ratio < 1e6 else f"{ratio:,.{(ratio < 100) + (ratio < 10)}f}"


def _out_of(count: float, total: float, share: float | None) -> Cell:
    """A study of an earlier release has no `share`, since its counts were weighted."""
    if not total > 0:
        return cell(count, ",.0f")
    return Cell(f"{count:,.0f} of {total:,.0f} ({percent(count / total if share is None else share)})", count)


# The figures.


@inherit_arguments(drawing_on)
def terms(results: Record, ax: Axes | None = None) -> Axes:
    """What each term adds to the prediction of held-out data, in the order in which they entered.

    Args:
        results: What `explain` returned, or a study that has an `explanation`.
    """
    table = _explanation(results).table.dropna(subset="gain")  # a covariate that was set aside has none
    return _gains(table.set_axis([label(term) for term in table.index]), "", ax)


@inherit_arguments(drawing_on)
def memory(results: Record, ax: Axes | None = None) -> Axes:
    """How far back memory goes: what each further symbol of history adds to the nearer ones.

    Args:
        results: What `explain` returned, or a study that has an `explanation`.
    """
    table = evidence_of(_explanation(results), "memory")
    return _gains(table.set_index("steps_back"), "Symbols back", ax)


@inherit_arguments(drawing_on)
def effects(results: Record, ax: Axes | None = None) -> Axes:
    """The strongest effects, as odds ratios with 95% intervals.

    They were chosen as the strongest of many, so they tend to overstate.

    Args:
        results: What `explain` returned, or a study that has an `explanation`. For any other study, it shows
            the effects of the model that `learned` draws, if that is a `LogLinear`.
    """
    if isinstance(results, StudyRecord) and results.explanation is None:
        return odds_ratios(evidence_of(results, "learned effects"), ax)
    return odds_ratios(evidence_of(_explanation(results), "effects"), ax)


def _explanation(results: Record) -> ExplanationRecord:
    if (why := explanation_of(results)) is None:
        raise NothingToDraw("This study has no explanation. Make one with sp.explain(data).")
    return why


def _digits(gains: pd.DataFrame) -> int:
    """One more decimal than usual, where three would hide why a small gain was found."""
    return 4 if (gains["found"] & (gains["gain"] < 0.01)).any() else 3


def _gains(table: pd.DataFrame, axis: str, ax: Axes | None) -> Axes:
    if table.empty:
        raise NothingToDraw("No gain was measured, so there is nothing to draw.")
    gains, margins = (
        np.nan_to_num(table[name].to_numpy(float), posinf=0) for name in ("gain", "gain_margin")
    )
    # The first term often gains a hundred times what the rest do, and would hide their intervals.
    reaches = np.sort(np.maximum(gains + margins, 0))[::-1]
    is_cut = len(gains) > 1 and 0 < 8 * reaches[1] < (gains - margins).max()
    right, left = reaches[int(is_cut)] * (1.3 if is_cut else 1) or 1, min((gains - margins).min(), 0)
    with drawing_on(ax) as ax:
        for row, (gain, margin, found) in enumerate(zip(gains, margins, table["found"], strict=True)):
            colour, end = BLUE if found else GREY, min(gain + margin, right)
            ax.barh(row, min(gain, right), 0.6, color=colour, linewidth=0)
            if gain > right:
                ax.plot(right, row, ">", color=colour, markersize=14, markeredgewidth=0)
            else:
                ax.errorbar(gain, row, xerr=margin, color=INK, capsize=2, linewidth=1)
            text = f"{gain:z.{_digits(table)}f}".replace("-", "−")
            if gain > right:
                text += " (off the scale)"
            if not found:
                text += ", not found"
            offset = 10 if gain > right else 5
            ax.annotate(text, (max(end, 0), row), (offset, 0), textcoords="offset points", va="center")
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set(xlim=(1.1 * left, right + 0.5 * (right - left)), xlabel=GAIN, ylabel=axis)
        ax.locator_params("x", nbins=5)
        name_rows(ax, table)
        return ax


def odds_ratios(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Each effect's words stand above its interval, where long names have the whole width."""
    from matplotlib.ticker import NullLocator

    if (table := table.head(MOST_EFFECTS)).empty:
        raise NothingToDraw("No effect has an interval that excludes 1.")
    numbers = table[["odds_ratio", "low", "high"]].to_numpy(float)
    finite = np.append(numbers[np.isfinite(numbers) & (numbers > 0)], [0.5, 2])
    left, right = max(finite.min(), 1 / FURTHEST_RATIO) / 2, min(finite.max(), FURTHEST_RATIO) * 2
    texts = _effect_texts(table)
    rows = np.cumsum([1 + 0.4 * text.count("\n") for text in texts])
    with drawing_on(ax) as ax:
        ax.set(xscale="log", xlim=(left, right), ylim=(rows[-1] + 0.4, 0.2), yticks=[])
        for row, text, (ratio, low, high) in zip(rows, texts, np.clip(numbers, left, right), strict=True):
            colour = BLUE if ratio > 1 else VERMILION
            ax.plot([low, high], [row, row], color=colour, linewidth=1.5)
            ax.plot(ratio, row, "o", color=colour, markersize=5, clip_on=False)
            for end, edge, marker in (low, left, "<"), (high, right, ">"):
                if end == edge:
                    ax.plot(end, row, marker, color=colour, markersize=6, clip_on=False)
            box: dict[str, Any] = {"facecolor": "white", "linewidth": 0, "pad": 1}
            across = ax.get_yaxis_transform()
            ax.text(0, row - 0.24, text, transform=across, fontsize=8.5, bbox=box, in_layout=False)
        ax.axvline(1, color=INK, linewidth=0.8, zorder=1)
        ticks = 10.0 ** np.arange(-4, 5) if right / left > 200 else np.array([0.05, 0.2, 0.5, 1, 2, 5, 20])
        ticks = ticks[(left <= ticks) & (ticks <= right)]
        ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
        ax.spines["left"].set_visible(False)
        ax.set_xlabel("Odds ratio: below 1 is less likely, above 1 more likely")
        return ax


def effects_height(table: pd.DataFrame) -> float:
    return 0.8 + sum(0.38 + 0.15 * text.count("\n") for text in _effect_texts(table))


def _effect_texts(table: pd.DataFrame) -> list[str]:
    """The words for each effect that is drawn, in one line or two."""
    texts = []
    for effect in table.head(MOST_EFFECTS).to_dict("records"):
        term = "" if effect["term"] in SELF_NAMED else f"{label(effect['term'], 20)}: "
        context, ending = label(effect["context"], 110), _times(effect["odds_ratio"])
        if isinstance(effect["outcome"], str) and effect["outcome"] != "that symbol":
            ending = f"→ {label(effect['outcome'], 30)}: {ending}"
        else:
            context = f"a symbol that {context}:"
        lines = textwrap.wrap(term + context, LINE_CHARACTERS) or [""]
        fits = len(lines[-1]) + len(ending) < LINE_CHARACTERS
        texts.append("\n".join(lines) + (" " if fits else "\n") + ending)
    return texts


def _times(ratio: float) -> str:
    """An odds ratio as a factor of at least one."""
    factor = max(ratio, 1 / max(ratio, 1e-300))
    size = "over 10,000" if factor > FURTHEST_RATIO else f"{factor:,.{(factor < 10) + (factor < 2)}f}"
    return f"odds {'×' if ratio >= 1 else '÷'} {size}"

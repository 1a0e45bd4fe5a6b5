"""Figures of what drives the sequences, and of what a readable model learned."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.report.drawing import NothingToDraw, drawing_on, evidence_of, name_rows
from seqprob.report.findings import Findings, Reasons
from seqprob.report.spells import SEPARATOR
from seqprob.report.style import BLUE, GREY, INK, VERMILION, label
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_EFFECTS, MOST_NUMBERS = 12, 14
FURTHEST_RATIO = 1e4
LINE_CHARACTERS, ROW_CHARACTERS = 84, 30
SELF_NAMED = ("history", "duration", "seen", "recency", "repeat")  # terms whose contexts say what they are
GAIN = "Held-out gain (nats per token), with its 95% interval"


@inherit_arguments(drawing_on)
def terms(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """What each term adds to the prediction of held-out data, in the order in which they entered.

    Args:
        results: What `explain` returned, or a study that has an `explanation`.

    Examples:
        >>> import seqprob as sp
        >>> why = sp.explain(["abab", "ababab", "abb", "baba"] * 20)
        >>> ax = sp.figures.terms(why)
    """
    table = reasons_of(results).table
    return _gains(table.set_axis([label(term) for term in table.index]), "", ax)


@inherit_arguments(drawing_on)
def memory(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """How far back memory goes: what each further symbol of history adds to the nearer ones.

    Args:
        results: What `explain` returned, or a study that has an `explanation`.

    Examples:
        >>> import seqprob as sp
        >>> why = sp.explain(["abab", "ababab", "abb", "baba"] * 20)
        >>> ax = sp.figures.memory(why)
    """
    table = evidence_of(reasons_of(results), "memory")
    return _gains(table.set_index("steps_back"), "Symbols back", ax)


@inherit_arguments(drawing_on)
def effects(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """The strongest effects, as odds ratios with 95% intervals.

    They were chosen as the strongest of many, so they tend to overstate.

    Args:
        results: What `explain` returned, or a study that has an `explanation`. For any other study, it shows
            the effects of the model that `learned` draws, if that is a `LogLinear`.

    Examples:
        >>> import seqprob as sp
        >>> why = sp.explain(["abab", "ababab", "abb", "baba"] * 20)
        >>> ax = sp.figures.effects(why)
    """
    if isinstance(results, Findings) and results.explanation is None:
        return _odds_ratios(evidence_of(results, "learned effects"), ax)
    return _odds_ratios(evidence_of(reasons_of(results), "effects"), ax)


@inherit_arguments(drawing_on)
def learned(results: Findings, ax: Axes | None = None, *, table: str | None = None) -> Axes:
    """What a model learned: a heat map of its probabilities, or its strongest odds ratios.

    The model is the recommended one or, if that has no `tables()`, the best on the validation data that has.

    Args:
        results: A study with a model that has `tables()`, such as a Markov chain or an HMM.
        table: The name of one of that model's tables. None takes the first that can be drawn.

    Examples:
        >>> import seqprob as sp
        >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
        >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
        >>> ax = sp.figures.learned(results, table="transition")
    """
    listed = evidence_of(results, "learned").set_index("table")
    forms = listed["form"][listed["form"] != "plain"]
    if forms.empty:
        raise NothingToDraw("The model's tables hold neither probabilities nor odds ratios.")
    if (name := forms.index[0] if table is None else table) not in forms:
        raise SeqprobError(f"table is one of {forms.index.tolist()} in this study, not {table!r}.")
    cells = results.evidence[f"learned {name}"]
    if forms[name] == "effects":
        return _odds_ratios(cells, ax)
    return _heat_map(cells, str(listed["across"][name]), ax)


def reasons_of(results: Findings | Reasons) -> Reasons:
    reasons = results if isinstance(results, Reasons) else results.explanation
    if reasons is None:
        raise NothingToDraw("This study has no explanation. Make one with sp.explain(data).")
    return reasons


def digits_of(gains: pd.DataFrame) -> int:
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
            text = f"{gain:z.{digits_of(table)}f}".replace("-", "−")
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


def _odds_ratios(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Each effect's words stand above its interval, where long names have the whole width."""
    from matplotlib.ticker import NullLocator

    if (table := table.head(MOST_EFFECTS)).empty:
        raise NothingToDraw("No effect has an interval that excludes 1.")
    numbers = table[["odds_ratio", "low", "high"]].to_numpy(float)
    finite = np.append(numbers[np.isfinite(numbers) & (numbers > 0)], [0.5, 2])
    left, right = max(finite.min(), 1 / FURTHEST_RATIO) / 2, min(finite.max(), FURTHEST_RATIO) * 2
    texts = effect_texts(table)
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


def effect_texts(table: pd.DataFrame) -> list[str]:
    """The words for each effect that is drawn, in one line or two."""
    texts = []
    for effect in table.head(MOST_EFFECTS).to_dict("records"):
        term = "" if effect["term"] in SELF_NAMED else f"{label(effect['term'], 20)}: "
        outcome = label(effect["outcome"], 30) if isinstance(effect["outcome"], str) else "that symbol"
        ending = f"→ {outcome}: {_times(effect['odds_ratio'])}"
        lines = textwrap.wrap(term + label(effect["context"], 110), LINE_CHARACTERS) or [""]
        fits = len(lines[-1]) + len(ending) < LINE_CHARACTERS
        texts.append("\n".join(lines) + (" " if fits else "\n") + ending)
    return texts


def _times(ratio: float) -> str:
    """An odds ratio as a factor of at least one."""
    factor = max(ratio, 1 / max(ratio, 1e-300))
    size = "over 10,000" if factor > FURTHEST_RATIO else f"{factor:,.{(factor < 10) + (factor < 2)}f}"
    return f"odds {'×' if ratio >= 1 else '÷'} {size}"


def _heat_map(table: pd.DataFrame, across: str, ax: Axes | None) -> Axes:
    from matplotlib.colors import PowerNorm

    values, columns = table.to_numpy(float), [label(name, 22) for name in table.columns]
    with drawing_on(ax) as ax:
        # The square root keeps rare moves in sight beside a symbol that nearly always repeats.
        norm = PowerNorm(0.5 if values.max() > 0.5 else 1, 0, values.max() or 1)
        image = ax.imshow(values, cmap="Blues", norm=norm, aspect="auto", interpolation="none")
        if len(columns) <= MOST_NUMBERS:
            for row, column in np.argwhere(values >= 0.005).tolist():
                value = values[row, column]
                colour = "white" if norm(value) > 0.6 else INK
                text = ">99" if 0.995 <= value < 1 else f"{100 * value:.0f}"
                ax.text(column, row, text, color=colour, ha="center", va="center", size=8, in_layout=False)
        else:
            bar = ax.figure.colorbar(image, ax=ax, format="{x:.0%}", fraction=0.04, pad=0.02)
            bar.outline.set_visible(False)
        if str(table.index.name).startswith(("cluster,", "input,")):
            blocks = np.array([name.partition(":")[0] for name in table.index])
            for row in np.flatnonzero(blocks[1:] != blocks[:-1]).tolist():
                ax.axhline(row + 0.5, color=INK, linewidth=1)
        is_crowded = len(columns) * max(map(len, columns)) > 56
        ax.set_xticks(range(len(columns)), columns, parse_math=False, size=8)
        for tick in ax.get_xticklabels():
            if is_crowded and len(tick.get_text()) > 2:
                tick.set(rotation=60, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(table)), list(map(_row_label, table.index)), parse_math=False, size=8)
        ax.grid(False)
        unit = "probability in %" if len(columns) <= MOST_NUMBERS else "colour is probability"
        ax.set(xlabel=f"{label(across or 'column')} ({unit})", ylabel=label(table.index.name or ""))
        return ax


def _row_label(name: str) -> str:
    """Each symbol of a long context is shortened, so that the last, which matters most, is not lost."""
    parts = name.split(SEPARATOR)
    limit = max(ROW_CHARACTERS // len(parts), 6) if len(name) > ROW_CHARACTERS else ROW_CHARACTERS
    text = SEPARATOR.join(label(part, limit) for part in parts)
    return text if len(text) <= 1.5 * ROW_CHARACTERS else f"…{text[-ROW_CHARACTERS:]}"

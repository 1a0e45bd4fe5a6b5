"""Heat maps of an HMM's tables and of its states along a sequence."""

import textwrap
from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from seqprob.data.symbols import Outcome
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.text import shortened
from seqprob.utils.validation import check_int

MOST_LABELS = 60  # along one axis
LABEL_WIDTH = 24  # characters in each of a label's two lines
MOST_NUMBERS = 10  # rows or columns of a table whose cells show their values
MOST_COLUMNS = 2000  # a longer sequence is averaged over stretches


def transitions(initial: Floats, transition: Floats, ax: Axes | None) -> Axes:
    states = [str(state) for state in range(len(initial))]
    ax = _heat_map(np.vstack([initial, transition]), ["start", *states], states, ax)
    ax.axhline(1, color="0.3", linewidth=1)
    ax.set(xlabel="next state", title="Transitions")
    return ax


def emissions(emission: Floats, outcomes: Sequence[Outcome], top: int, ax: Axes | None) -> Axes:
    check_int("top", top)
    shown = np.sort(np.argsort(-emission.max(axis=0), kind="stable")[:top])
    ax = _heat_map(emission[:, shown], range(len(emission)), [_label(outcomes[i]) for i in shown], ax)
    part = f" ({len(shown)} of {len(outcomes):,})" if len(shown) < len(outcomes) else ""
    ax.set(xlabel=f"outcome{part}", title="Emissions")
    return ax


def posterior(probabilities: Floats, path: Ints, outcomes: Sequence[Outcome], ax: Axes | None) -> Axes:
    tokens, states = probabilities.shape
    if tokens <= MOST_LABELS:
        ax = _heat_map(probabilities.T, range(states), list(map(_label, outcomes)), ax, numbers=False)
        ax.plot(np.arange(tokens) + 0.5, path + 0.5, "o", color="darkorange", markeredgecolor="white")
        ax.set(xlabel="token", title="States, with the likeliest path as dots")
        return ax
    step = -(-tokens // MOST_COLUMNS)
    starts = np.arange(0, tokens, step)
    means = np.add.reduceat(probabilities, starts) / np.diff(starts, append=tokens)[:, None]
    ax = _heat_map(means.T, range(states), [f"{start:,}" for start in starts], ax)
    ax.set(xlabel="position", title="States" if step == 1 else f"States, averaged over {step:,} tokens")
    return ax


def _heat_map(
    values: Floats, rows: Sequence[object], columns: Sequence[str], ax: Axes | None, numbers: bool = True
) -> Axes:
    if ax is None:
        longest = max(len(line) for text in columns for line in text.split("\n"))
        across = 0.35 if any("\n" in text for text in columns) else 0.25
        size = np.clip([across * len(columns) + 2, 0.2 * len(rows) + 1.5], [5.5, 3], [14, 10])
        size[1] += 0.06 * longest
        _, ax = plt.subplots(figsize=size, layout="constrained")
    sns.heatmap(
        values,
        vmin=0,
        vmax=values.max() if numbers else 1,
        cmap="Blues",
        annot=numbers and max(values.shape) <= MOST_NUMBERS,
        fmt=".2f",
        xticklabels=False,
        yticklabels=False,
        cbar_kws={"label": "probability"},
        rasterized=True,
        ax=ax,
    )
    for axis, labels in (ax.xaxis, columns), (ax.yaxis, rows):
        places = np.arange(0, len(labels), 1 if len(labels) <= MOST_LABELS else len(labels) // 16)
        texts = [str(labels[place]) for place in places.tolist()]
        is_crowded = axis is ax.xaxis and len(texts) * max(map(len, texts)) > max(MOST_LABELS, 3 * len(texts))
        axis.set_ticks(
            places + 0.5, texts, parse_math=False, rotation=90 if is_crowded else 0, fontsize="small"
        )
    ax.set_ylabel("state")
    return ax


def _label(outcome: Outcome) -> str:
    """Blanks and control characters are quoted, so that they show. A long name is broken between words."""
    text = str(outcome)
    if not (text.strip() and text.isprintable()):
        return shortened(repr(text), LABEL_WIDTH)
    lines = textwrap.wrap(text, LABEL_WIDTH, max_lines=2, placeholder=" …", break_long_words=False)
    return "\n".join(shortened(line, 2 * LABEL_WIDTH) for line in lines)

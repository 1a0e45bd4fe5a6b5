"""How several topics show sequences: as text, and as spells in which each symbol has one colour."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.kind import COLOURED, commonest
from seqprob.data.symbols import GAP, SEPARATORS
from seqprob.data.vocabulary import Vocabulary
from seqprob.report.drawing import BLUE, VERMILION, evidence_of, label
from seqprob.report.record import Record, StudyRecord
from seqprob.report.tables import Lines
from seqprob.utils.arrays import Ints
from seqprob.utils.text import as_text, shortened

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

SEPARATOR = " › "
SHOWN_CHARACTERS, LEGEND_CHARACTERS = 400, 72
MOST_STEPS = 240  # of a panel
# For symbols, commonest first. After Okabe and Ito's come light and dark ones that differ from those.
SYMBOL_COLOURS = (
    *(BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#E3D32C"),
    *("#332288", "#882255", "#99DDBB", "#7A5230", "#B39DDB", "#6B8E23", "#FFB3A7"),
    *("#00494D", "#E4007C", "#B5E04B", "#8E44D9", "#222222", "#00D0D8"),
)
OTHER = "#C4C8CE"  # all rarer symbols


# As text.


def has_states(results: Record) -> bool:
    """Whether the symbols are states or events, and not writing."""
    return "overview" in results.evidence and bool(results.evidence["overview"]["states"].iloc[0])


def has_spells(results: StudyRecord) -> bool:
    """Whether runs are written once, as in `school ×24`. Characters and tokens are short enough already."""
    return has_states(results) and bool(between_symbols(results))


def between_symbols(results: StudyRecord) -> str:
    unit = results.run["vocabulary"]["unit"]
    return " " if unit is None else SEPARATORS[unit]


def sequence_text(results: StudyRecord, sequence: Any) -> str:
    if not has_spells(results):
        return as_text(sequence)
    if isinstance(sequence, str):
        return as_spells(sequence.split(SEPARATOR if SEPARATOR in sequence else " "))
    return as_spells(sequence)


def as_many_as_fit(texts: Iterable[str], least: int) -> list[str]:
    """The first of them, about `SHOWN_CHARACTERS` in all."""
    cut = [shortened(text, SHOWN_CHARACTERS) for text in texts]
    return cut[: max(least, SHOWN_CHARACTERS * len(cut) // max(sum(map(len, cut)), 1))]


def spell(symbol: str, length: int) -> str:
    return f"{symbol} ×{length:,}" if length > 1 else symbol


def as_spells(symbols: Iterable[Any], separator: str = SEPARATOR) -> str:
    """
    >>> as_spells(["school", "school", "work"])
    'school ×2 › work'
    """
    return separator.join(spell(str(symbol), len(list(run))) for symbol, run in groupby(symbols))


def shown_symbol(symbol: Any, vocabulary: Vocabulary) -> Any:
    is_short = vocabulary.unit and not SEPARATORS[vocabulary.unit] and "?" not in vocabulary
    return symbol if symbol is not GAP else "?" if is_short else "(gap)"


def distinct_texts(labels: list[Any]) -> list[str]:
    """As text; and quoted, if 1 would otherwise be taken for "1", or END for "END"."""
    texts = list(map(str, labels))
    return texts if len(set(texts)) == len(texts) else list(map(repr, labels))


# In colour.


def coloured_names(data: Encoded) -> dict[int, str]:
    """The text of each symbol that gets a colour, by id, commonest first."""
    ids = commonest(data, COLOURED).tolist()
    return dict(zip(ids, distinct_texts([data.vocabulary.outcomes[i] for i in ids]), strict=True))


def stride_of(data: Encoded) -> int:
    """The distance between the steps that are shown, which is over 1 only for a long panel."""
    return -(-int(data.lengths.max()) // MOST_STEPS)


def spread(data: Encoded, count: int) -> Encoded:
    """A sample of up to `count` rows. If weights differ, it is a systematic sample in proportion to them."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.weights))
    ends = np.cumsum(data.weights[rows])
    if np.ptp(data.weights[rows]) == 0:
        return data.take(rows[:count])
    count = min(count, max(len(rows), int(ends[-1])))
    return data.take(rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])])


def spell_lines(data: Encoded, names: dict[int, str], steps: int, stride: int = 1) -> Lines:
    """The runs of one symbol in each row's first `steps`, with the rows sorted by their symbols."""
    rows = [row_symbols(data, row, steps)[::stride] for row in range(len(data))]
    for number, row in enumerate(sorted(rows, key=lambda row: row.tolist())):
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        for start, length in zip(starts.tolist(), np.diff(starts, append=len(row)).tolist(), strict=True):
            if row[start] != data.vocabulary.gap_id:  # which stays blank
                symbol = names.get(int(row[start]))
                yield {"row": number, "symbol": symbol, "start": start * stride, "length": length * stride}


def row_symbols(data: Encoded, row: int, most: int) -> Ints:
    return data.tokens[data.offsets[row] : data.offsets[row + 1] - data.has_ended[row]][:most]


def colours_of(results: Record) -> dict[str, str]:
    """Each symbol's colour, in the vocabulary's order, which is the natural one for numbered states."""
    alphabet = evidence_of(results, "alphabet")
    colours = dict(zip(alphabet["symbol"], SYMBOL_COLOURS, strict=False))
    return {symbol: colours[symbol] for symbol in alphabet.sort_values("id")["symbol"]}


def paint_spells(ax: Axes, results: Record, spells: pd.DataFrame, top: int) -> int:
    """Draw spells as one image, since a shape for each would make the page huge. Return its height."""
    from matplotlib.colors import to_rgba

    stride = int(evidence_of(results, "overview")["stride"].iloc[0])
    paints = {symbol: to_rgba(colour) for symbol, colour in colours_of(results).items()}
    starts, stops = spells["start"] // stride, (spells["start"] + spells["length"]) // stride
    pixels: NDArray[Any] = np.zeros((spells["row"].max() + 1, stops.max(), 4))
    other = to_rgba(OTHER)
    for row, symbol, start, stop in zip(spells["row"], spells["symbol"], starts, stops, strict=True):
        pixels[row, start:stop] = paints.get(symbol, other)
    extent = 0, pixels.shape[1] * stride, top + len(pixels), top
    ax.imshow(pixels, aspect="auto", interpolation="none", extent=extent)
    return len(pixels)


def name_steps(ax: Axes, results: Record) -> None:
    steps = evidence_of(results, "occupancy").drop_duplicates("position")
    names = [label(step, 14) for step in steps["step"]]
    every = -(-len(steps) * (max(map(len, names)) + 3) // 64)
    ax.set_xticks(steps["position"][::every] + 0.5, names[::every], parse_math=False)
    ax.tick_params(bottom=True)
    stride = evidence_of(results, "overview")["stride"].iloc[0]
    ax.set_xlabel("Step" if stride == 1 else f"Step (one in {stride:,} is shown)")


def symbol_legend(ax: Axes, colours: dict[str, str], shown: pd.DataFrame) -> None:
    """A legend of the symbols that are shown, above the picture, where it leaves a phone the full width."""
    from matplotlib.patches import Patch

    present = set(shown["symbol"])
    entries = [(label(symbol, 30), colour) for symbol, colour in colours.items() if symbol in present]
    if shown["symbol"].isna().any():
        entries.append(("(any other)", OTHER))
    ax.grid(False)
    legend = ax.legend(
        [Patch(facecolor=colour, linewidth=0) for _, colour in entries],
        [text for text, _ in entries],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=_legend_columns([text for text, _ in entries]),
        borderaxespad=0.2,
        borderpad=0,
        labelspacing=0.25,
        columnspacing=1,
        handlelength=1,
        handletextpad=0.4,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def legend_height(results: Record) -> float:
    """The most that the legend of symbols can take, in inches."""
    texts = [label(symbol, 30) for symbol in colours_of(results)]
    return 0.17 * (len(texts) // _legend_columns(texts) + 1)


def _legend_columns(texts: list[str]) -> int:
    widths = [len(text) * (1 if text.isascii() else 2) for text in texts]
    return max(2, LEGEND_CHARACTERS // (max(widths) + 5))

"""Pictures of the sequences themselves, in which each symbol has one colour."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.report.drawing import drawing_on, evidence_of
from seqprob.report.findings import Findings, Reasons
from seqprob.report.style import INK, OTHER, label, symbol_colours
from seqprob.utils.docstrings import inherit_arguments

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import NDArray

MOST_TICKS, LEGEND_CHARACTERS = 7, 72


@inherit_arguments(drawing_on)
def state_distribution(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """The share of each symbol at each step.

    For running text, such as a genome, it shows the shares in each stretch. A panel of more than 240 steps is
    drawn at evenly spaced steps.

    Args:
        results: What `compare` or `explain` returned, for a panel or for running text whose symbols are
            states.

    Examples:
        >>> import seqprob as sp
        >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
        >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
        >>> ax = sp.figures.state_distribution(results)
    """
    shares, is_text = evidence_of(results, "occupancy"), results.run["kind"] == "text"
    colours, places = colours_of(results), np.unique(shares["position"])
    edges = np.append(places, places[-1] + (places[1] - places[0] if len(places) > 1 else 1))
    with drawing_on(ax) as ax:
        floor = np.zeros(len(places))
        for symbol, colour in (*colours.items(), (None, OTHER)):
            own = shares[shares["symbol"].isna() if symbol is None else shares["symbol"] == symbol]
            if len(own):
                top = floor + own.set_index("position")["share"].reindex(places, fill_value=0).to_numpy()
                ax.stairs(top, edges, baseline=floor, fill=True, color=colour, linewidth=0, gid=symbol)
                floor = top
        ax.set(
            xlim=edges[[0, -1]], ylim=(0, 1), ylabel="Share of symbols" if is_text else "Share of sequences"
        )
        ax.yaxis.set_major_formatter("{x:.0%}")
        if is_text:
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.locator_params("x", nbins=MOST_TICKS - 1, integer=True)
            ax.set_xlabel("Position in the text")
        else:
            _name_steps(ax, results)
        _finish(ax, colours, shares)
        return ax


@inherit_arguments(drawing_on)
def index_plot(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """A thin line for each sequence, coloured by its symbol at each step. Similar sequences are adjacent.

    It shows up to 200 sequences, sampled by weight. Gaps are blank.

    Args:
        results: What `compare` or `explain` returned, for a panel: sequences of one length, with no end.

    Examples:
        >>> import seqprob as sp
        >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
        >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
        >>> ax = sp.figures.index_plot(results)
    """
    spells, colours = evidence_of(results, "index"), colours_of(results)
    count, facts = spells["row"].max() + 1, evidence_of(results, "overview").iloc[0]
    is_sample = count != facts["sequences"] or facts["weighted"]
    with drawing_on(ax) as ax:
        _paint(ax, results, spells, 0)
        ax.set(yticks=[], ylabel=f"A sample of {count:,} sequences" if is_sample else "Sequences")
        _name_steps(ax, results)
        _finish(ax, colours, spells)
        return ax


@inherit_arguments(drawing_on)
def strips(results: Findings, ax: Axes | None = None) -> Axes:
    """Real and sampled sequences, a line for each, coloured by symbol.

    Test sequences stand above draws from the recommended model, and from the best and the worst single model.

    Args:
        results: A study with no inputs, of sequences whose symbols are states.

    Examples:
        >>> import seqprob as sp
        >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
        >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
        >>> ax = sp.figures.strips(results)
    """
    spells = evidence_of(results, "strips")
    with drawing_on(ax) as ax:
        top = 0
        for name, own in spells.groupby("model", sort=False, dropna=False):
            title = f"Drawn from {label(name, 50)}" if isinstance(name, str) else "Real: from the test data"
            ax.text(0, top + 4.4, title, va="bottom", color=INK, fontweight="bold")
            top += 5 + _paint(ax, results, own, top + 5)
        ax.set(xlim=(0, (spells["start"] + spells["length"]).max()), ylim=(top, 0), yticks=[])
        ax.spines["left"].set_visible(False)
        if results.run["kind"] == "panel":
            _name_steps(ax, results)
        else:
            ax.locator_params("x", integer=True)
            is_text = results.run["kind"] == "text"
            ax.set_xlabel(
                "Symbols along a stretch" if is_text else "Symbols from the start; longer ones are cut"
            )
        _finish(ax, colours_of(results), spells)
        return ax


def colours_of(results: Findings | Reasons) -> dict[str, str]:
    """Each symbol's colour, in the vocabulary's order, which is the natural one for numbered states."""
    alphabet = evidence_of(results, "alphabet")
    colours = symbol_colours(alphabet["symbol"])
    return {symbol: colours[symbol] for symbol in alphabet.sort_values("id")["symbol"]}


def legend_height(results: Findings | Reasons) -> float:
    """The most that the legend of symbols can take, in inches."""
    texts = [label(symbol, 30) for symbol in colours_of(results)]
    return 0.17 * (len(texts) // _legend_columns(texts) + 1)


def _legend_columns(texts: list[str]) -> int:
    widths = [len(text) * (1 if text.isascii() else 2) for text in texts]
    return max(2, LEGEND_CHARACTERS // (max(widths) + 5))


def _paint(ax: Axes, results: Findings | Reasons, spells: pd.DataFrame, top: int) -> int:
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


def _name_steps(ax: Axes, results: Findings | Reasons) -> None:
    steps = evidence_of(results, "occupancy").drop_duplicates("position")
    names = [label(step, 14) for step in steps["step"]]
    every = -(-len(steps) * (max(map(len, names)) + 3) // 64)
    ax.set_xticks(steps["position"][::every] + 0.5, names[::every], parse_math=False)
    ax.tick_params(bottom=True)
    stride = evidence_of(results, "overview")["stride"].iloc[0]
    ax.set_xlabel("Step" if stride == 1 else f"Step (one in {stride:,} is shown)")


def _finish(ax: Axes, colours: dict[str, str], shown: pd.DataFrame) -> None:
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

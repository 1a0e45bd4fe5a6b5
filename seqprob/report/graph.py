"""The transition graph. Its nodes stand in one column, so that it needs no layout engine and fits a phone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.report.data_figures import colours_of
from seqprob.report.drawing import drawing_on, evidence_of
from seqprob.report.findings import Findings, Reasons
from seqprob.report.style import GREY, INK, label
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.text import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NODES, MOST_ARROWS = 16, 26
FEW_NODES, RARE = 8, 0.002  # past so many nodes, a symbol with a smaller share is left out
WHITE: dict[str, Any] = {"facecolor": "white", "linewidth": 0, "pad": 0.8, "alpha": 0.85}


class Arrow(NamedTuple):
    source: int  # a node's place in the column; -1 is the start, and the place after the last is the end
    target: int
    steps: float


@inherit_arguments(drawing_on)
def transition_graph(results: Findings | Reasons, ax: Axes | None = None) -> Axes:
    """How often one symbol directly followed another. Arrows go down on the right and up on the left.

    It shows the commonest transitions among up to 16 symbols, with their counts.

    Args:
        results: What `compare` or `explain` returned, for sequences whose symbols are states.

    Examples:
        >>> import seqprob as sp
        >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
        >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
        >>> ax = sp.figures.transition_graph(results)
    """
    from matplotlib.patches import Rectangle

    nodes, arrows = graph_of(results)
    colours, loops = colours_of(results), {a.source: a.steps for a in arrows if a.source == a.target}
    texts = {
        place: label(symbol, 26) + (f"  ↻ {loops[place]:,.0f}" if place in loops else "")
        for place, symbol in enumerate(nodes)
    }
    ends = {place for arrow in arrows for place in arrow[:2]}
    texts |= {place: text for place, text in ((-1, "(start)"), (len(nodes), "(end)")) if place in ends}
    half = 0.05 + 0.0125 * max(map(len, texts.values()))  # of a node's width; the picture's is 2
    with drawing_on(ax) as ax:
        for place, text in texts.items():
            colour = colours[nodes[place]] if 0 <= place < len(nodes) else GREY
            corner = -half, place - 0.33
            ax.add_patch(Rectangle(corner, 2 * half, 0.66, facecolor=colour, alpha=0.16, linewidth=0))
            ax.add_patch(Rectangle(corner, 0.035, 0.66, facecolor=colour, linewidth=0))
            ax.text(0.017, place, text, ha="center", va="center", color=INK, fontsize=9)
        between = [arrow for arrow in arrows if arrow.source != arrow.target]
        for arrow in between:
            colour = colours[nodes[arrow.source]] if arrow.source >= 0 else GREY
            _draw(ax, arrow, between, half, colour)
        share = sum(arrow.steps for arrow in arrows) / evidence_of(results, "overview")["tokens"].iloc[0]
        repeats = "↻ counts a symbol that follows itself. " if loops else ""
        ax.set_xlabel(f"{repeats}Shown: {percent(min(share, 1))} of all steps.")
        ax.set(xlim=(-1, 1), ylim=(max(texts) + 0.5, min(texts) - 0.5), xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        return ax


def graph_of(results: Findings | Reasons) -> tuple[list[str], list[Arrow]]:
    """The commonest symbols in the order in which they tend to arrive, and the moves worth drawing."""
    moves, alphabet = evidence_of(results, "moves"), evidence_of(results, "alphabet")
    alphabet = alphabet.head(max(FEW_NODES, int((alphabet["share"] >= RARE).sum())))
    nodes = alphabet.head(MOST_NODES).sort_values("arrival", kind="stable")["symbol"].tolist()
    places = {symbol: place for place, symbol in enumerate(nodes)}
    arrows = []
    for source, target, count in moves[["source", "target", "count"]].itertuples(index=False):
        first = places.get(source) if isinstance(source, str) else -1
        second = places.get(target) if isinstance(target, str) else len(nodes)
        if first is not None and second is not None and (first >= 0 or results.run["kind"] != "text"):
            arrows.append(Arrow(first, second, count))
    arrows.sort(key=lambda arrow: -arrow.steps)
    between = [arrow for arrow in arrows if arrow.source != arrow.target]
    # No node is left without its main way in and its main way out.
    main_out = {arrow.source: arrow for arrow in reversed(between)}
    main_in = {arrow.target: arrow for arrow in reversed(between)}
    kept = {*main_out.values(), *main_in.values()}
    kept |= set([arrow for arrow in between if arrow not in kept][: max(MOST_ARROWS - len(kept), 0)])
    return nodes, [arrow for arrow in arrows if arrow in kept or arrow.source == arrow.target]


def _draw(ax: Axes, arrow: Arrow, arrows: list[Arrow], half: float, colour: str) -> None:
    """Longer arrows swing further out, so no two counts fall on one spot."""
    from matplotlib.patches import FancyArrowPatch
    from matplotlib.path import Path

    span, side = arrow.target - arrow.source, 1 if arrow.target > arrow.source else -1
    spans = sorted({abs(a.target - a.source) for a in arrows if (a.target - a.source) * side > 0})
    swing = (0.92 - half) * (spans.index(abs(span)) + 1) / max(len(spans), 4)
    first, last, edge = arrow.source + 0.14 * side, arrow.target - 0.14 * side, side * half
    pull = side * (half + swing * 4 / 3)  # a cubic curve reaches three quarters of the way to its handles
    curve = Path(
        [(edge, first), (pull, first), (pull, last), (edge, last)], [Path.MOVETO, *[Path.CURVE4] * 3]
    )
    weight = (arrow.steps / max(each.steps for each in arrows)) ** 0.5
    style: dict[str, Any] = {"linewidth": 0.6 + 3 * weight, "color": colour, "mutation_scale": 10}
    ax.add_artist(FancyArrowPatch(path=curve, arrowstyle="-|>", **style)).set_in_layout(False)
    place = side * (half + swing), (first + last) / 2
    ax.text(*place, f"{arrow.steps:,.0f}", ha="center", va="center", fontsize=8, bbox=WHITE, color=INK)

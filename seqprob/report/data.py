"""The data itself: its sizes, its symbols and their order. No model has a part in this topic."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.covariates import spelling
from seqprob.data.encoded import Encoded, encode
from seqprob.data.kind import are_states, kind_of, symbol_counts
from seqprob.data.symbols import GAP, join_symbols
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.timed.spans import span_text, wait_table
from seqprob.report.blocks import Block, Section, Sketch
from seqprob.report.drawing import GREY, INK, drawing_on, evidence_of, label
from seqprob.report.record import ExplanationRecord, Record, StudyRecord, explanation_of
from seqprob.report.sequences import (
    OTHER,
    as_many_as_fit,
    coloured_names,
    colours_of,
    legend_height,
    name_steps,
    paint_spells,
    row_symbols,
    shown_symbol,
    spell_lines,
    spread,
    stride_of,
    symbol_legend,
)
from seqprob.report.tables import Lines, frames, table_cells
from seqprob.utils.arrays import Ints
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import as_text, counted, listed, percent

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

NAMED_SYMBOLS, INDEX_ROWS, MOST_TICKS = 5, 200, 7
MOST_COVARIATES, MOST_LEVELS = 20, 5  # by which a panel is drawn
BAND = 1.25  # the height of a group's shares, with its title
STRETCHES, SHORTEST_STRETCH = 40, 50  # of a running text
EXCERPTS, EXCERPT_TOKENS = 12, 400
MOST_NODES, MOST_ARROWS = 16, 26
FEW_NODES, RARE = 8, 0.002  # past so many nodes, a symbol with a smaller share is left out
WHITE: dict[str, Any] = {"facecolor": "white", "linewidth": 0, "pad": 0.8, "alpha": 0.85}
SPLITS = {
    "given": "The parts were given",
    "rows": "Whole rows were dealt at random",
    "similarity": "Families of near-copies were kept whole",
}


def data_section(results: Record) -> Section:
    if isinstance(results, StudyRecord):
        yield Block("text", _parts(results))
    if "overview" not in results.evidence:
        return
    kind = results.run["kind"]
    yield Block("text", _in_words(results))
    if "excerpts" in results.evidence:
        texts = as_many_as_fit(results.evidence["excerpts"]["text"], 1)
        heading = "It begins" if kind == "text" else "For example"
        yield Block("samples", {heading: [(text, False) for text in texts]})


def states_section(results: Record) -> Section:
    """Of a panel, or of running states. The groups are those of the first covariate that was found."""
    if "occupancy" not in results.evidence:
        return
    why, groups = explanation_of(results), results.evidence.get("occupancy by group")
    known = [] if groups is None else groups["covariate"].unique().tolist()
    names = known if why is None else [name for name in why.table.index[why.table["found"]] if name in known]
    if groups is not None and names:
        levels = groups["level"][groups["covariate"] == names[0]].nunique()
        caption = f"The share of each state at each step, by {names[0]}, with no adjustment."
        draw, height = partial(state_distribution, by=names[0]), 0.7 + 1.5 * levels + legend_height(results)
        yield Sketch(draw, height, caption + _of_which_part(results), "state_distribution")
    else:
        where = "in each stretch of the text" if results.run["kind"] == "text" else "at each step"
        caption = f"The share of each symbol {where}.{_of_which_part(results)}"
        yield Sketch(state_distribution, 2.9 + legend_height(results), caption)
    yield Sketch(index_plot, 3.7 + legend_height(results))


def map_section(results: Record) -> Section:
    if results.run["kind"] != "panel" and "moves" in results.evidence:
        caption = "How often one symbol directly followed another. Arrows go down on the right."
        yield Sketch(transition_graph, _graph_height(results), caption + _of_which_part(results))


def outcomes_section(results: Record) -> Section:
    """Of a log: how far its cases get, and where they stop."""
    alphabet = results.evidence.get("alphabet")
    if alphabet is None or "reach" not in alphabet:
        return
    yield Block(
        "text",
        "The share of sequences that hold each symbol, and the share whose last symbol it is. These are as "
        f"recorded: a case that is still open may go further.{_of_which_part(results)}",
    )
    rows = alphabet.head(MOST_NODES).sort_values("arrival", kind="stable").set_index("symbol")
    yield Block(
        "table", table_cells(rows, {"reach": ("Reach it", ".1%"), "last": ("Stop at it", ".1%")}, "Symbol")
    )


def _of_which_part(results: Record) -> str:
    is_one_split = isinstance(results, StudyRecord) and len(results.run["data"]) == 1
    return " This is the training data." if is_one_split else ""


def _parts(results: StudyRecord) -> str:
    run, folds = results.run, results.run["data"]
    measures = "weight" if run["weights"] == "counts" else "sequences", "tokens"
    means = np.mean([[[part[each] for each in measures] for part in fold.values()] for fold in folds], axis=0)
    sizes = ", ".join(
        f"{size:,.0f} {name} ({tokens:,.0f} tokens)"
        for name, (size, tokens) in zip(("training", "validation", "test"), means, strict=True)
    )
    noun = "Stretches of text" if run["kind"] == "text" else "Sequences"
    each, pooled = "", ""
    if len(folds) > 1:
        each, pooled = f" in each of {len(folds)} folds, on average", " The scores cover all the folds."
    split = SPLITS.get(run["split"], f"The split is {run['split']}")
    return (
        f"{noun}{each}: {sizes}. Models learn from the first part, are chosen on the second, and get their "
        f"final score on the third.{pooled} The vocabulary has "
        f"{counted(run['vocabulary']['symbols'], 'symbol')}. {split}; seed {run['seed']}."
    )


def _in_words(results: Record) -> str:
    (facts,) = results.evidence["overview"].to_dict("records")
    is_one_split = isinstance(results, StudyRecord) and len(results.run["data"]) == 1
    subject = "The training data, shown here," if is_one_split else "The data shown here"
    size = counted(facts["symbols"], "symbol")
    if results.run["kind"] != "text":
        lengths = f"{facts['shortest']:,} to {facts['longest']:,} symbols, {facts['mean']:,.1f} on average"
        if facts["shortest"] == facts["longest"]:
            lengths = counted(facts["longest"], "symbol")
        size = f"{counted(facts['sequences'], 'sequence')} of {lengths}"
    common = results.evidence["alphabet"].head(NAMED_SYMBOLS)
    shares = [
        f"“{label(s, 40)}” ({percent(share)})"
        for s, share in zip(common["symbol"], common["share"], strict=True)
    ]
    if facts["distinct"] > NAMED_SYMBOLS:
        symbols = f"Of its {facts['distinct']:,} distinct symbols, the commonest are"
    else:
        symbols = "Its symbols are" if facts["distinct"] > 1 else "Its only symbol is"
    weighted = " Counts and shares are weighted." if facts["weighted"] else ""
    gaps = ""
    if count := facts["gaps"]:
        gaps = (
            f" It has {counted(count, 'gap')} ({percent(count / facts['symbols'])} of the symbols), "
            "assumed to be missing at random. Gaps are left out of shares, and blank in pictures."
        )
    return f"{subject} has {size}. {symbols} {listed(shares)}.{gaps}{weighted}"


# The tables.


def data_summary(data: Encoded, kind: str) -> dict[str, pd.DataFrame]:
    """The tables that suit data of this `Plan.kind`. Counts and shares are weighted.

    - `overview`: one row of sizes, and whether the symbols are `states`.
    - `alphabet`: the commonest symbols, commonest first. In other tables, an empty `symbol` is any other.
    - `moves`, for states: how often `target` followed `source`. An empty one is the start or the end.
      If the data has times, `wait` is the median wait between them, as text.
    - `occupancy`, for panels and running states: each symbol's share at each position.
    - `occupancy by group`, for panels: the same for each `level` of each `covariate` that has few.
    - `index`, for panels: the spells of a sample of the sequences.
    - `excerpts`, for writing: a few sequences as text.
    """
    if not symbol_counts(data).any():
        return {}
    names, states = coloured_names(data), are_states(data, kind)
    is_log = states and kind == "sequences" and data.vocabulary.unit != "char"
    tables = {"overview": _overview(data, kind, states), "alphabet": _alphabet(data, names, is_log)}
    if not states:
        tables["excerpts"] = _excerpts(data, kind)
    elif data.lengths.max() - data.vocabulary.end > 1:  # labels have no order to draw
        tables["moves"] = _moves(data, names)
        if kind == "text":
            tables["occupancy"] = _by_stretch(data, names)
        if kind == "panel":
            tables["occupancy"] = _by_step(data, names, stride_of(data))
            tables["occupancy by group"] = _by_group(data, names)
            shown = spread(data, INDEX_ROWS)
            tables["index"] = spell_lines(shown, names, int(data.lengths.max()), stride_of(data))
    return frames(tables)


def _overview(data: Encoded, kind: str, states: bool) -> Lines:
    lengths = (data.lengths - data.has_ended)[data.weights > 0]
    weights = data.weights[data.weights > 0]
    yield {
        "sequences": len(lengths),
        "symbols": int(lengths.sum()),
        "gaps": int(data.gaps.sum()),
        "distinct": int(np.count_nonzero(symbol_counts(data))),
        "shortest": int(lengths.min()),
        "mean": float(np.average(lengths, weights=weights)),
        "longest": int(lengths.max()),
        "tokens": data.token_count,
        "weighted": bool(np.any(weights != 1)),
        "states": bool(states),
        "stride": stride_of(data) if kind == "panel" else 1,
    }


def _alphabet(data: Encoded, names: dict[int, str], is_log: bool) -> Lines:
    """`arrival` is the mean position at which the symbol first occurs, in the sequences that have it.

    A log also has the share of sequences that `reach` it, and the share in which it is the `last`.
    """
    counts = symbol_counts(data)
    total = counts.sum()
    for symbol, name in names.items():
        places = np.flatnonzero(data.tokens == symbol)
        rows, firsts = np.unique(np.searchsorted(data.offsets, places, "right") - 1, return_index=True)
        arrival = np.average(places[firsts] - data.offsets[rows], weights=data.weights[rows])
        count = counts[symbol]
        line = {"id": symbol, "symbol": name, "count": count, "share": count / total, "arrival": arrival}
        if is_log:
            is_last = data.tokens[data.offsets[rows + 1] - 1 - data.has_ended[rows]] == symbol
            shares = data.weights[rows] / data.weights.sum()
            line |= {"reach": shares.sum(), "last": shares[is_last].sum()}
        yield line


def _ranks(vocabulary: Vocabulary, names: dict[int, str]) -> Ints:
    """Each outcome's place in `names`. All others share the next place."""
    ranks = np.full(vocabulary.gap_id + 1, len(names))
    ranks[list(names)] = np.arange(len(names))
    return ranks


def _moves(data: Encoded, names: dict[int, str]) -> Lines:
    other, edge = len(names), len(names) + 1
    targets = np.where(
        data.tokens == data.vocabulary.end_id, edge, _ranks(data.vocabulary, names)[data.tokens]
    )
    sources = np.where(data.positions == 0, edge, np.roll(targets, 1))
    counts = np.bincount(
        sources * (edge + 1) + targets, data.token_weights * data.seen_pairs, (edge + 1) ** 2
    )
    table, texts = counts.reshape(edge + 1, -1), [*names.values(), None, None]
    waits = _median_waits(data, names)
    for source, target in np.argwhere(table).tolist():
        if other not in (source, target):
            count, total, pair = table[source, target], table[source].sum(), (texts[source], texts[target])
            wait = {"wait": waits.get(pair, "")} if waits else {}
            yield {"source": pair[0], "target": pair[1], "count": count, "total": total} | wait


def _median_waits(data: Encoded, names: dict[int, str]) -> dict[tuple[str | None, str | None], str]:
    if "event_times" not in data.by_step:
        return {}
    table = wait_table(data)
    if np.allclose([table["low"], table["high"]], table["low"][:1], atol=0):
        return {}  # such times only number the steps
    return {
        (names[source], names[target]): span_text(median, data.is_dated)
        for source, target, median in zip(table["from"], table["to"], table["median"], strict=True)
        if source in names and target in names
    }


def _shares(data: Encoded, names: dict[int, str], bins: Ints, steps: dict[int, tuple[int, str]]) -> Lines:
    """`steps` has the position and the name of each bin to list."""
    size, texts = len(names) + 1, [*names.values(), None]
    cells = bins * size + _ranks(data.vocabulary, names)[data.tokens]
    weights = data.token_weights * (data.tokens != data.vocabulary.end_id) * ~data.gaps
    counts = np.bincount(cells, weights, (int(bins.max()) + 1) * size).reshape(-1, size)
    for number, (position, step) in steps.items():
        for rank in np.flatnonzero(counts[number]).tolist():
            share = counts[number, rank] / counts[number].sum()
            yield {"position": position, "step": step, "symbol": texts[rank], "share": share}


def _by_step(data: Encoded, names: dict[int, str], stride: int) -> Lines:
    longest = int(data.lengths.max())
    labels = data.step_names if len(data.step_names) >= longest else range(1, longest + 1)
    steps = {at: (at, str(labels[at])) for at in range(0, longest, stride)}
    return _shares(data, names, data.positions, steps)


def _by_group(data: Encoded, names: dict[int, str]) -> Lines:
    for covariate in data.covariate_names[:MOST_COVARIATES]:
        values = np.array([spelling(value) or "(empty)" for value in data.covariate(covariate)])
        levels = np.unique(values[data.weights > 0])
        for level in levels.tolist() if 1 < len(levels) <= MOST_LEVELS else ():
            own = data.take(values == level)
            group = {"covariate": covariate, "level": level, "sequences": int(np.count_nonzero(own.weights))}
            yield from (group | line for line in _by_step(own, names, stride_of(data)))


def _by_stretch(data: Encoded, names: dict[int, str]) -> Lines:
    size = len(data.tokens)
    count = min(STRETCHES, max(size // SHORTEST_STRETCH, 1))
    width = -(-size // count)
    steps = {at // width: (at, f"{at:,}") for at in range(0, size, width)}
    return _shares(data, names, np.arange(size) // width, steps)


def _excerpts(data: Encoded, kind: str) -> Lines:
    shown = data.take(np.arange(1)) if kind == "text" else spread(data, EXCERPTS)
    vocabulary, unit, outcomes = data.vocabulary, data.vocabulary.unit, (*data.vocabulary.outcomes, GAP)
    for row in range(len(shown)):
        marked = [shown_symbol(outcomes[i], vocabulary) for i in row_symbols(shown, row, EXCERPT_TOKENS)]
        yield {"text": join_symbols(marked, unit) if unit and vocabulary.spells_strings else as_text(marked)}


# The figures.


@inherit_arguments(drawing_on)
def state_distribution(results: Record, ax: Axes | None = None, *, by: str | None = None) -> Axes:
    """The share of each symbol at each step.

    For running text, such as a genome, it shows the shares in each stretch. A panel of more than 240 steps is
    drawn at evenly spaced steps.

    Args:
        results: A panel, or running text whose symbols are states; or what `compare` or `explain` returned
            for one.
        by: A covariate of the panel with two to five levels. Each level gets a band of its own.
    """
    shares, is_text = evidence_of(results, "occupancy"), results.run["kind"] == "text"
    colours, places = colours_of(results), np.unique(shares["position"])
    edges = np.append(places, places[-1] + (places[1] - places[0] if len(places) > 1 else 1))
    bands = {"": shares} if by is None else _bands(results, by)
    bases = BAND * np.arange(len(bands))[::-1]
    with drawing_on(ax) as ax:
        for base, (title, band) in zip(bases, bands.items(), strict=True):
            floor = np.full(len(places), base)
            for symbol, colour in (*colours.items(), (None, OTHER)):
                own = band[band["symbol"].isna() if symbol is None else band["symbol"] == symbol]
                if len(own):
                    top = floor + own.set_index("position")["share"].reindex(places, fill_value=0).to_numpy()
                    ax.stairs(top, edges, baseline=floor, fill=True, color=colour, linewidth=0, gid=symbol)
                    floor = top
            if title:
                ax.text(edges[0], base + 1.03, title, va="bottom", color=INK, fontweight="bold")
        ax.set(xlim=edges[[0, -1]], ylim=(0, 1 if by is None else BAND * len(bands)))
        ax.set_ylabel("Share of symbols" if is_text else "Share of sequences")
        ax.set_yticks(np.add.outer(bases, [0, 0.5, 1]).ravel(), ["0%", "50%", "100%"] * len(bands))
        if is_text:
            ax.xaxis.set_major_formatter("{x:,.0f}")
            ax.locator_params("x", nbins=MOST_TICKS - 1, integer=True)
            ax.set_xlabel("Position in the text")
        else:
            name_steps(ax, results)
        symbol_legend(ax, colours, shares)
        return ax


def _bands(results: Record, by: str) -> dict[str, pd.DataFrame]:
    groups = results.evidence.get("occupancy by group")
    if groups is None or by not in set(groups["covariate"]):
        raise SeqprobError(
            f"by takes a covariate of a panel that has 2 to {MOST_LEVELS} levels and is among its first "
            f"{MOST_COVARIATES}, and {by!r} is none."
        )
    return {
        f"{label(by, 20)}: {label(level, 24)} ({counted(own['sequences'].iloc[0], 'sequence')})": own
        for level, own in groups[groups["covariate"] == by].groupby("level")
    }


@inherit_arguments(drawing_on)
def index_plot(results: Record, ax: Axes | None = None) -> Axes:
    """A thin line for each sequence, coloured by its symbol at each step. Similar sequences are adjacent.

    It shows up to 200 sequences, sampled by weight. Gaps are blank.

    Args:
        results: A panel (sequences of one length, with no end), or what `compare` or `explain` returned for
            one.
    """
    spells, colours = evidence_of(results, "index"), colours_of(results)
    count, facts = spells["row"].max() + 1, evidence_of(results, "overview").iloc[0]
    is_sample = count != facts["sequences"] or facts["weighted"]
    with drawing_on(ax) as ax:
        paint_spells(ax, results, spells, 0)
        ax.set(yticks=[], ylabel=f"A sample of {count:,} sequences" if is_sample else "Sequences")
        name_steps(ax, results)
        symbol_legend(ax, colours, spells)
        return ax


# The graph's nodes stand in one column, so that it needs no layout engine and fits a phone.
class Arrow(NamedTuple):
    source: int  # a node's place in the column; -1 is the start, and the place after the last is the end
    target: int
    steps: float
    text: str


@inherit_arguments(drawing_on)
def transition_graph(results: Record, ax: Axes | None = None) -> Axes:
    """How often one symbol directly followed another. Arrows go down on the right and up on the left.

    It shows the commonest transitions among up to 16 symbols, with their counts and any median waits.

    Args:
        results: A corpus whose symbols are states, or what `compare` or `explain` returned for one.
    """
    from matplotlib.patches import Rectangle

    nodes, arrows = _graph(results)
    colours, loops = colours_of(results), {a.source: a.text for a in arrows if a.source == a.target}
    texts = {
        place: label(symbol, 26) + (f"  ↻ {loops[place]}".replace("\n", ", ") if place in loops else "")
        for place, symbol in enumerate(nodes)
    }
    ends = {place for arrow in arrows for place in arrow[:2]}
    texts |= {place: text for place, text in ((-1, "(start)"), (len(nodes), "(end)")) if place in ends}
    half = 0.05 + 0.0125 * max(map(len, texts.values()))  # of a node's width; the picture's is 2
    is_new = ax is None
    with drawing_on(ax) as ax:
        if is_new:
            ax.figure.set_figheight(_graph_height(results))  # type: ignore[union-attr]
        for place, text in texts.items():
            colour = colours[nodes[place]] if 0 <= place < len(nodes) else GREY
            corner = -half, place - 0.33
            ax.add_patch(Rectangle(corner, 2 * half, 0.66, facecolor=colour, alpha=0.16, linewidth=0))
            ax.add_patch(Rectangle(corner, 0.035, 0.66, facecolor=colour, linewidth=0))
            ax.text(0.017, place, text, ha="center", va="center", color=INK, fontsize=9)
        between = [arrow for arrow in arrows if arrow.source != arrow.target]
        for arrow in between:
            colour = colours[nodes[arrow.source]] if arrow.source >= 0 else GREY
            _draw_arrow(ax, arrow, between, half, colour)
        share = sum(arrow.steps for arrow in arrows) / evidence_of(results, "overview")["tokens"].iloc[0]
        repeats = "↻ counts a symbol that follows itself. " if loops else ""
        waits = "\nWith each count is the median wait." if "wait" in evidence_of(results, "moves") else ""
        ax.set_xlabel(f"{repeats}Shown: {percent(min(share, 1))} of all steps.{waits}")
        ax.set(xlim=(-1, 1), ylim=(max(texts) + 0.5, min(texts) - 0.5), xticks=[], yticks=[])
        ax.spines[:].set_visible(False)
        return ax


def corpus_record(corpus: Corpus) -> Record:
    import pandas as pd

    data = encode(corpus, Vocabulary.from_corpus(corpus))
    kind = kind_of(data, data.vocabulary)
    return ExplanationRecord(pd.DataFrame(), "", data_summary(data, kind), {"kind": kind})


def _graph_height(results: Record) -> float:
    return 1.2 + (0.56 if "wait" in evidence_of(results, "moves") else 0.36) * len(_graph(results)[0])


def _graph(results: Record) -> tuple[list[str], list[Arrow]]:
    """The commonest symbols in the order in which they tend to arrive, and the moves worth drawing."""
    moves, alphabet = evidence_of(results, "moves"), evidence_of(results, "alphabet")
    alphabet = alphabet.head(max(FEW_NODES, int((alphabet["share"] >= RARE).sum())))
    nodes = alphabet.head(MOST_NODES).sort_values("arrival", kind="stable")["symbol"].tolist()
    places = {symbol: place for place, symbol in enumerate(nodes)}
    arrows = []
    columns = moves.reindex(columns=["source", "target", "count", "wait"], fill_value="")
    for source, target, count, wait in columns.itertuples(index=False):
        first = places.get(source) if isinstance(source, str) else -1
        second = places.get(target) if isinstance(target, str) else len(nodes)
        if first is not None and second is not None and (first >= 0 or results.run["kind"] != "text"):
            arrows.append(Arrow(first, second, count, f"{count:,.0f}\n{wait}".strip()))
    arrows.sort(key=lambda arrow: -arrow.steps)
    between = [arrow for arrow in arrows if arrow.source != arrow.target]
    # No node is left without its main way in and its main way out.
    main_out = {arrow.source: arrow for arrow in reversed(between)}
    main_in = {arrow.target: arrow for arrow in reversed(between)}
    kept = {*main_out.values(), *main_in.values()}
    kept |= set([arrow for arrow in between if arrow not in kept][: max(MOST_ARROWS - len(kept), 0)])
    return nodes, [arrow for arrow in arrows if arrow in kept or arrow.source == arrow.target]


def _draw_arrow(ax: Axes, arrow: Arrow, arrows: list[Arrow], half: float, colour: str) -> None:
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
    size = 7 if "\n" in arrow.text else 8
    ax.text(*place, arrow.text, ha="center", va="center", fontsize=size, linespacing=1, bbox=WHITE, color=INK)

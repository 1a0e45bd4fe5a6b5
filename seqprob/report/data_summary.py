"""The tables behind the pictures of the data itself. No model has a part in them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.kind import COLOURED, are_states, commonest, symbol_counts
from seqprob.data.symbols import GAP, SEPARATORS, join_symbols
from seqprob.data.vocabulary import Vocabulary
from seqprob.utils.arrays import Ints
from seqprob.utils.text import as_text

if TYPE_CHECKING:
    import pandas as pd

Lines = Iterator[dict[str, Any]]  # the rows of a table

INDEX_ROWS, MOST_STEPS = 200, 240
STRETCHES, SHORTEST_STRETCH = 40, 50  # of a running text
EXCERPTS, EXCERPT_TOKENS = 12, 400


def data_summary(data: Encoded, kind: str) -> dict[str, pd.DataFrame]:
    """The tables that suit data of this `Plan.kind`. Counts and shares are weighted.

    - `overview`: one row of sizes, and whether the symbols are `states`.
    - `alphabet`: the commonest symbols, commonest first. In other tables, an empty `symbol` is any other.
    - `moves`, for states: how often `target` followed `source`. An empty one is the start or the end.
    - `occupancy`, for panels and running states: each symbol's share at each position.
    - `index`, for panels: the spells of a sample of the sequences.
    - `excerpts`, for writing: a few sequences as text.
    """
    import pandas as pd

    if not symbol_counts(data).any():
        return {}
    names, states = coloured_names(data), are_states(data, kind)
    tables = {"overview": _overview(data, kind, states), "alphabet": _alphabet(data, names)}
    if not states:
        tables["excerpts"] = _excerpts(data, kind)
    elif data.lengths.max() - data.vocabulary.end > 1:  # labels have no order to draw
        tables["moves"] = _moves(data, names)
        if kind != "sequences":
            tables["occupancy"] = _by_step(data, names) if kind == "panel" else _by_stretch(data, names)
        if kind == "panel":
            shown = spread(data, INDEX_ROWS)
            tables["index"] = spell_lines(shown, names, int(data.lengths.max()), stride_of(data))
    return {name: table for name, lines in tables.items() if len(table := pd.DataFrame(list(lines)))}


def coloured_names(data: Encoded) -> dict[int, str]:
    """The text of each symbol that gets a colour, by id, commonest first."""
    ids = commonest(data, COLOURED).tolist()
    return dict(zip(ids, distinct_texts([data.vocabulary.outcomes[i] for i in ids]), strict=True))


def distinct_texts(labels: list[Any]) -> list[str]:
    """As text; and quoted, if 1 would otherwise be taken for "1", or END for "END"."""
    texts = list(map(str, labels))
    return texts if len(set(texts)) == len(texts) else list(map(repr, labels))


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
    rows = [_symbols(data, row, steps)[::stride] for row in range(len(data))]
    for number, row in enumerate(sorted(rows, key=lambda row: row.tolist())):
        starts = np.flatnonzero(np.diff(row, prepend=-1))
        for start, length in zip(starts.tolist(), np.diff(starts, append=len(row)).tolist(), strict=True):
            if row[start] != data.vocabulary.gap_id:  # which stays blank
                symbol = names.get(int(row[start]))
                yield {"row": number, "symbol": symbol, "start": start * stride, "length": length * stride}


def _symbols(data: Encoded, row: int, most: int) -> Ints:
    return data.tokens[data.offsets[row] : data.offsets[row + 1] - data.vocabulary.end][:most]


def _overview(data: Encoded, kind: str, states: bool) -> Lines:
    lengths = (data.lengths - data.vocabulary.end)[data.weights > 0]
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


def _alphabet(data: Encoded, names: dict[int, str]) -> Lines:
    """`arrival` is the mean position at which the symbol first occurs, in the sequences that have it."""
    counts = symbol_counts(data)
    total = counts.sum()
    for symbol, name in names.items():
        places = np.flatnonzero(data.tokens == symbol)
        rows, firsts = np.unique(np.searchsorted(data.offsets, places, "right") - 1, return_index=True)
        arrival = np.average(places[firsts] - data.offsets[rows], weights=data.weights[rows])
        count = counts[symbol]
        yield {"id": symbol, "symbol": name, "count": count, "share": count / total, "arrival": arrival}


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
    for source, target in np.argwhere(table).tolist():
        if other not in (source, target):
            count, total = table[source, target], table[source].sum()
            yield {"source": texts[source], "target": texts[target], "count": count, "total": total}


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


def _by_step(data: Encoded, names: dict[int, str]) -> Lines:
    longest = int(data.lengths.max())
    labels = data.step_names if len(data.step_names) >= longest else range(1, longest + 1)
    steps = {at: (at, str(labels[at])) for at in range(0, longest, stride_of(data))}
    return _shares(data, names, data.positions, steps)


def _by_stretch(data: Encoded, names: dict[int, str]) -> Lines:
    size = len(data.tokens)
    count = min(STRETCHES, max(size // SHORTEST_STRETCH, 1))
    width = -(-size // count)
    steps = {at // width: (at, f"{at:,}") for at in range(0, size, width)}
    return _shares(data, names, np.arange(size) // width, steps)


def _excerpts(data: Encoded, kind: str) -> Lines:
    shown = data.take(np.arange(1)) if kind == "text" else spread(data, EXCERPTS)
    for row in range(len(shown)):
        outcomes = (*data.vocabulary.outcomes, GAP)
        yield {"text": written([outcomes[i] for i in _symbols(shown, row, EXCERPT_TOKENS)], data.vocabulary)}


def written(symbols: list[Any], vocabulary: Vocabulary) -> str:
    """A sequence on one line, with a mark for each gap."""
    unit, marked = vocabulary.unit, [shown_symbol(symbol, vocabulary) for symbol in symbols]
    return join_symbols(marked, unit) if unit and vocabulary.spells_strings else as_text(marked)


def shown_symbol(symbol: Any, vocabulary: Vocabulary) -> Any:
    is_short = vocabulary.unit and not SEPARATORS[vocabulary.unit] and "?" not in vocabulary
    return symbol if symbol is not GAP else "?" if is_short else "(gap)"

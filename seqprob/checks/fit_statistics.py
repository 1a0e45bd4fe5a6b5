"""The statistics on which draws are compared with real sequences. Each is a share: a count over a total.

Bins, symbols and patterns are chosen from real and drawn rows pooled, so the choice favours neither.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END, UNKNOWN, join_symbols
from seqprob.utils.arrays import Floats, Ints

LENGTH_BINS, POSITION_BINS = 8, 12
MOST_SYMBOLS = 10  # whose runs and positions are compared
RUN_EDGES = np.array([1, 2, 3, 4, 6, 9, 17, 33])
MOST_PATTERNS = (30, 60, 60, 40)  # of one, two, three and four tokens


class Shares(NamedTuple):
    """Statistics of one kind."""

    kind: str
    names: list[str]
    counts: Floats  # (cells, statistics)
    totals: Floats  # the same shape


class Pool(NamedTuple):
    """Real and drawn rows together. A token of -1 is left out of every statistic's count."""

    data: Encoded
    cells: Ints  # the cell in which each row is tallied
    cell_count: int

    @property
    def rows(self) -> Ints:
        """The row of each token."""
        return np.repeat(np.arange(len(self.data)), self.data.lengths)

    def tally(self, rows: Ints, columns: Ints, width: int) -> Floats:
        """(cells, width) weighted counts of events, each in a row and a column. Column -1 is not counted."""
        rows, columns = rows[columns >= 0], columns[columns >= 0]
        flat = np.bincount(
            self.cells[rows] * width + columns, self.data.weights[rows], self.cell_count * width
        )
        return flat.reshape(self.cell_count, width).astype(np.float64)


def statistics(pool: Pool, *, is_text: bool) -> Iterator[Shares]:
    tokens, vocabulary = pool.data.tokens, pool.data.vocabulary
    symbols, ranks = _commonest(np.where(tokens == vocabulary.end_id, -1, tokens), MOST_SYMBOLS)
    names = [_spelled([vocabulary.outcomes[symbol]], vocabulary.unit) for symbol in symbols]
    yield from _patterns(pool)
    yield _runs(pool, ranks, names)
    if not is_text:
        yield _positions(pool, ranks, names)
        if vocabulary.end:
            yield _lengths(pool)


def _commonest(codes: Ints, most: int) -> tuple[Ints, Ints]:
    """The commonest codes that are not negative, and each entry's rank among them, or -1."""
    distinct, numbers, counts = np.unique(codes, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    order = order[distinct[order] >= 0][:most]
    ranks = np.full(len(distinct), -1)
    ranks[order] = np.arange(len(order))
    return distinct[order], ranks[numbers]


def _patterns(pool: Pool) -> Iterator[Shares]:
    data, rows = pool.data, pool.rows
    tokens, positions, outcomes = data.tokens.astype(np.int64), data.positions, data.vocabulary.outcomes
    totals = pool.tally(rows, np.zeros_like(rows), 1)
    # A longer pattern extends one that was kept, as no pattern is commoner than its beginning.
    kept: list[list[Any]] = [[]]
    ranks: Ints = np.zeros_like(tokens)
    for size, most in enumerate(MOST_PATTERNS, 1):
        before = np.roll(ranks, 1)
        possible = (before >= 0) & (tokens >= 0) & (positions >= size - 1)
        if size == 1:
            possible &= tokens != data.vocabulary.end_id
        codes, ranks = _commonest(np.where(possible, before * len(outcomes) + tokens, -1), most)
        kept = [[*kept[code // len(outcomes)], outcomes[code % len(outcomes)]] for code in codes]
        counts = pool.tally(rows, ranks, len(kept))
        names = [_spelled(pattern, data.vocabulary.unit) for pattern in kept]
        yield Shares("pattern", names, counts, np.broadcast_to(totals, counts.shape))


def _runs(pool: Pool, ranks: Ints, names: Sequence[str]) -> Shares:
    tokens = pool.data.tokens
    starts = np.flatnonzero((pool.data.positions == 0) | (tokens != np.roll(tokens, 1)))
    bins = np.searchsorted(RUN_EDGES, np.diff(starts, append=len(tokens)), side="right") - 1
    rows, symbols, width = pool.rows[starts], ranks[starts], len(RUN_EDGES)
    counts = pool.tally(rows, np.where(symbols < 0, -1, symbols * width + bins), len(names) * width)
    totals = pool.tally(rows, symbols, len(names)).repeat(width, axis=1)
    labels = [f"runs of {name} of length {span}" for name in names for span in _spans(RUN_EDGES.tolist())]
    return Shares("run length", labels, counts, totals)


def _positions(pool: Pool, ranks: Ints, names: Sequence[str]) -> Shares:
    data, rows, positions = pool.data, pool.rows, pool.data.positions
    edges, last = np.union1d(_edges(positions, POSITION_BINS), [1]), int(positions.max())
    edges = edges[edges <= last]
    bins = np.searchsorted(edges, positions, side="right") - 1
    counts = pool.tally(rows, np.where(ranks < 0, -1, ranks * len(edges) + bins), len(names) * len(edges))
    totals = np.tile(pool.tally(rows, bins, len(edges)), len(names))
    steps = data.step_names if len(data.step_names) > last else [f"step {i + 1}" for i in range(last + 1)]
    places = [
        f"at {steps[start]}" if stop == start + 1 else f"from {steps[start]} to {steps[stop - 1]}"
        for start, stop in pairwise([*edges, last + 1])
    ]
    return Shares("position", [f"{name} {place}" for name in names for place in places], counts, totals)


def _lengths(pool: Pool) -> Shares:
    """A row that was cut is longer than any that ended, so it lies in the last bin."""
    data, rows = pool.data, np.arange(len(pool.data))
    lengths = data.lengths - (data.tokens[data.offsets[1:] - 1] == data.vocabulary.end_id)
    edges = np.union1d(_edges(lengths, LENGTH_BINS), np.quantile(lengths, [0.03, 0.97], method="lower"))
    counts = pool.tally(rows, np.searchsorted(edges, lengths, side="right") - 1, len(edges))
    names = [f"sequences of length {span}" for span in _spans(edges.tolist())]
    return Shares("length", names, counts, np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape))


def _edges(values: Ints, bins: int) -> Ints:
    """Where bins of about equal counts start."""
    return np.unique(np.quantile(values, np.arange(bins) / bins, method="lower"))


def _spans(edges: Sequence[int]) -> list[str]:
    closed = [
        f"{start}" if stop == start + 1 else f"{start} to {stop - 1}" for start, stop in pairwise(edges)
    ]
    return [*closed, f"{edges[-1]} or more"]


def _spelled(pattern: Sequence[Any], unit: str | None) -> str:
    if pattern[-1] is END:
        return f"{_spelled(pattern[:-1], unit)} at the end"
    if unit in ("char", "word") and UNKNOWN not in pattern:
        return f"{join_symbols(pattern, unit)!r:.60}"
    if len(pattern) > 1 and len(set(pattern)) == 1:
        return f"{pattern[0]!r:.40} {len(pattern)} times in a row"
    return " › ".join(f"{symbol!r:.40}" for symbol in pattern)

"""Whether a model's draws can be told from the test data: a max-statistic permutation test.

Each batch of test rows has several replicates drawn from the model. If the model is true, any of them could
have been the real one, so choosing one at random as real gives the null distribution of the largest
standardised difference (Westfall and Young 1993), and so a band that holds for all statistics at once.

Each statistic is a share: a count over a total. Bins, symbols and patterns are chosen from real and drawn
rows pooled, so the choice favours neither.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqprob.checks.calibration import calibration
from seqprob.checks.data import Check, Checked
from seqprob.checks.replicates import CheckedRows, sample_test_data, with_replicates
from seqprob.compare.plan import Plan
from seqprob.compare.rows import Row
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END, UNKNOWN, join_symbols
from seqprob.distribution import SequenceDistribution
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import counted, listed, precise_percent

if TYPE_CHECKING:
    import pandas as pd

LENGTH_BINS, POSITION_BINS = 8, 12
MOST_SYMBOLS = 10  # whose runs and positions are compared
RUN_EDGES = np.array([1, 2, 3, 4, 6, 9, 17, 33])
MOST_PATTERNS = (30, 60, 60, 40)  # of one, two, three and four tokens

SHUFFLES, LEVEL = 499, 0.05
FEWEST_OBSERVATIONS = 10  # with fewer, hardly any model could fail
KINDS = {  # what each kind of statistic is called, and what it is a share of
    "length": ("lengths", "sequences"),
    "run length": ("run lengths", "that symbol's runs"),
    "position": ("symbols by position", "tokens there"),
    "pattern": ("short patterns", "tokens"),
}


class Shares(NamedTuple):
    """Statistics of one kind."""

    kind: str
    names: list[str]
    counts: Floats  # (cells, statistics)
    totals: Floats  # the same shape


class PooledRows(NamedTuple):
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


def goodness_of_fit(row: Row, plan: Plan) -> Checked | None:
    """The check `fit`, or None if it does not apply."""
    if plan.inputs or plan.has_gaps or plan.test.count < 2 or row.only_scores:
        return None
    sample = sample_test_data(plan)
    if sample.batch_count < FEWEST_OBSERVATIONS or not all(map(len, sample.parts)):
        return None
    fits = [fit.fitted for fit in row.by_fold if fit.fitted is not None]
    if changing := [name for name in plan.train.paths if name in row.fitted.covariate_names]:
        raise SeqprobError(
            f"The covariate {changing[0]!r} changes, and may respond to the sequence. So the model's draws "
            "for its observed values need not resemble the data, even if the model is true."
        )
    shares = list(_statistics(_pool(fits, sample, plan), is_text=plan.kind == "text"))
    table = _envelope(shares, sample.batch_count, _estimation_error(sample, plan), plan.seeds[0])
    if table is None:
        return None
    tables = {"fit": table, "calibration": calibration(fits, sample)}
    check = _check(row.name, table, _compared(sample, plan), plan.is_dealt_at_random)
    return Checked(check, {name: own.assign(model=row.name) for name, own in tables.items()})


def _pool(fits: Sequence[SequenceDistribution], sample: CheckedRows, plan: Plan) -> PooledRows:
    """All folds in the plan's outcomes. A cell holds one version of one batch, the real one first."""
    parts, cells, versions = [], [], 1 + sample.replicates
    for number, (fitted, fold) in enumerate(zip(fits, plan.folds, strict=True)):
        vocabulary, ids = fold.vocabulary, plan.vocabulary.lookup(fold.vocabulary.outcomes)
        banned = [vocabulary.end_id] if plan.kind == "text" and vocabulary.end_id is not None else []
        if vocabulary.unknown_id is not None and vocabulary.unknown_id not in fold.train.tokens:
            banned.append(vocabulary.unknown_id)  # its rate is a guess, and has a check of its own
        ids[banned] = -1
        part = with_replicates(fitted, sample.parts[number], sample, banned, plan.fit_seed(0, number))
        parts.append(part.replaced(tokens=ids[part.tokens], vocabulary=plan.vocabulary))
        cells.append((sample.batches[number] * versions + np.arange(versions)[:, None]).ravel())
    return PooledRows(Encoded.join(parts), np.concatenate(cells), sample.batch_count * versions)


def _estimation_error(sample: CheckedRows, plan: Plan) -> float:
    """The variance that fitting adds to a share, relative to that of the test data: their ratio of sizes.

    Folds train on each other's test data, so there the errors cancel instead.
    """
    return sample.parts[0].token_count / plan.train.token_count if len(plan.folds) == 1 else 0.0


def _envelope(shares: Sequence[Shares], batches: int, extra: float, seed: int) -> pd.DataFrame | None:
    """A row for each statistic that varies: its two shares, their difference `z`, and the band's `limit`."""
    import pandas as pd

    # (batches, versions, statistics)
    counts = np.hstack([own.counts for own in shares])
    counts = counts.reshape(batches, len(counts) // batches, -1)
    totals = np.hstack([own.totals for own in shares]).reshape(counts.shape)
    real, drawn = totals[:, 0].sum(axis=0), totals[:, 1:].sum(axis=(0, 1))
    residuals = counts - totals * _ratio(counts.sum(axis=(0, 1)), real + drawn)
    residuals -= residuals.mean(axis=1, keepdims=True)
    kept = (np.abs(residuals).max(axis=(0, 1)) > 1e-9 * (real + drawn)) & (real > 0) & (drawn > 0)
    if not kept.any():
        return None
    z = _standardised(residuals[..., kept], seed)
    z, largest = z[0] / np.sqrt(1 + extra), np.abs(z[1:]).max(axis=1)
    table = pd.DataFrame(
        {
            "kind": [own.kind for own in shares for _ in own.names],
            "statistic": [name for own in shares for name in own.names],
            "drawn": _ratio(counts[:, 1:].sum(axis=(0, 1)), drawn),
            "observed": _ratio(counts[:, 0].sum(axis=0), real),
        }
    )
    limit = np.sort(largest)[-round(LEVEL * (SHUFFLES + 1))] + 1e-9  # a tie is no failure
    return table[kept].reset_index(drop=True).assign(z=-z, limit=limit)


def _standardised(residuals: Floats, seed: int) -> Floats:
    """From (batches, versions, statistics) to (1 + shuffles, statistics), with the real data first.

    z = Σ_b r[b, v_b] / √max(Σ_b r[b, v_b]², Σ_b mean_v r[b, v]²), for the version v_b chosen in batch b.
    """
    batches, versions, _ = residuals.shape
    chosen = np.random.default_rng(seed).integers(versions, size=(1 + SHUFFLES, batches))
    chosen[0] = 0
    picks = np.eye(versions)[chosen].reshape(len(chosen), -1)
    flat = residuals.reshape(batches * versions, -1)
    # Real rows may vary more than draws do, as when weights depend on content, so take the larger variance.
    variances = np.maximum(picks @ flat**2, np.sum(flat**2, axis=0) / versions)
    return picks @ flat / np.sqrt(variances)


def _ratio(counts: Floats, totals: Floats) -> Floats:
    return counts / np.where(totals > 0, totals, 1)


def _compared(sample: CheckedRows, plan: Plan) -> str:
    if plan.kind == "text":
        return f"{counted(sample.tokens, 'token')} of test text"
    rows = counted(sum(map(len, sample.parts)), "test sequence")
    if plan.test.unit == "group":
        rows += f" (one from each {plan.observation})"
    is_cut = plan.test.lengths[plan.test.weights > 0].max() > sample.steps
    return f"the first {sample.steps} tokens of {rows}" if is_cut else rows


def _check(name: str, table: pd.DataFrame, compared: str, is_dealt_at_random: bool) -> Check:
    outside = table[table["z"].abs() > table["limit"]]
    if outside.empty:
        kinds = listed([words for kind, (words, _) in KINDS.items() if kind in set(table["kind"])])
        return Check(
            True,
            f"Draws from {name} cannot be told from {compared} by their {kinds}: no statistic of "
            f"{len(table):,} lies outside their joint 95% band. Smaller or other faults may remain.",
        )
    faults = [
        f"It makes too {word}: {listed([_described(line) for line in _clearest(own)])}."
        for word, own in (("often", outside[outside["z"] > 0]), ("seldom", outside[outside["z"] < 0]))
        if len(own)
    ]
    remedy = "Another family of model, or more training data, may do better."
    if not is_dealt_at_random:  # this check sees differences between the parts that `shift` passes
        remedy = "The cause may be the model, or a difference between the test data and the training data."
    return Check(
        False,
        f"Draws from {name} can be told from {compared}: {len(outside):,} of {len(table):,} statistics "
        f"{'lies' if len(outside) == 1 else 'lie'} outside their joint 95% band. {' '.join(faults)} "
        f"Do not rely on its draws or forecasts in these respects. {remedy}",
    )


def _clearest(table: pd.DataFrame) -> list[Any]:
    """The pattern with the largest difference, and the statistic of any other kind with the largest."""
    ordered = table.sort_values("z", key=abs, ascending=False, kind="stable")
    return list(ordered[~(ordered["kind"] == "pattern").duplicated()].itertuples())


def _described(line: Any) -> str:
    drawn, real = precise_percent(line.drawn), precise_percent(line.observed)
    return f"{line.statistic} ({drawn} of {KINDS[line.kind][1]}, against {real} in the test data)"


def _statistics(pool: PooledRows, *, is_text: bool) -> Iterator[Shares]:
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


def _patterns(pool: PooledRows) -> Iterator[Shares]:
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


def _runs(pool: PooledRows, ranks: Ints, names: Sequence[str]) -> Shares:
    tokens = pool.data.tokens
    starts = np.flatnonzero((pool.data.positions == 0) | (tokens != np.roll(tokens, 1)))
    bins = np.searchsorted(RUN_EDGES, np.diff(starts, append=len(tokens)), side="right") - 1
    rows, symbols, width = pool.rows[starts], ranks[starts], len(RUN_EDGES)
    counts = pool.tally(rows, np.where(symbols < 0, -1, symbols * width + bins), len(names) * width)
    totals = pool.tally(rows, symbols, len(names)).repeat(width, axis=1)
    labels = [f"runs of {name} of length {span}" for name in names for span in _spans(RUN_EDGES.tolist())]
    return Shares("run length", labels, counts, totals)


def _positions(pool: PooledRows, ranks: Ints, names: Sequence[str]) -> Shares:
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


def _lengths(pool: PooledRows) -> Shares:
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

"""How a chain's counts vary between the independent units of its training data."""

from __future__ import annotations

from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.inference.draws import FEWEST_DRAWS, MOST_DRAWS, Units, inflation
from seqprob.models.counts.grouping import group_keys
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.tree import pair_keys
from seqprob.utils.arrays import Floats, Ints

MOST_ENTRIES = 2**14  # a larger table gets no draws
STORED = 2**15  # entries × draws, unless that leaves too few draws


def unit_errors(table: CountTable, data: Encoded, entries: Ints) -> dict[str, Any]:
    """The arrays from which intervals and draws are made. `entries` has that of each observed token, or -1.

    - `variances`, (entries,): that of its frequency p, divided by p (1 - p).
    - `units`, (rows,): the effective number of units that were seen in each row.
    - `changes`, (draws, entries): the log of the factor on each count, in each bootstrap draw.
    """
    units, is_seen, size = Units.of(data), entries >= 0, len(table.keys)
    rows = table.keys // table.outcome_count
    shares = table.counts / table.total(rows)
    factors = inflation(data, entries, table.counts * (1 - shares))
    pairs = group_keys(pair_keys(units.labels[is_seen], entries[is_seen], size), len(units.copies) * size)
    owners, owned = np.divmod(pairs.keys, size)
    counts = _sums(pairs.ranks, units.weights[is_seen] / data.weights.max(), 0)  # squares stay in range
    variances, seen_in = _variances(rows, owners, owned, counts, units.copies)
    found = {"variances": (variances * factors**2).astype(np.float32), "units": seen_in.astype(np.float32)}
    if size > MOST_ENTRIES or units.freedom < 0.5:
        return found

    def changes(weights: Floats) -> Floats:
        drawn = _sums(owned, counts * weights[owners], size)
        of_row = _log_ratios(_sums(rows, drawn, 0), _sums(rows, whole, 0))[rows]
        return of_row + np.where(whole > 0, factors * (_log_ratios(drawn, whole) - of_row), 0)

    whole = _sums(owned, counts * units.copies[owners], size)
    drawn = [
        changes(each) for each in units.bootstrap(int(np.clip(STORED // size, FEWEST_DRAWS, MOST_DRAWS)))
    ]
    return found | {"changes": np.clip(drawn, -50, 50).astype(np.float16), "freedom": units.freedom}


def _variances(
    rows: Ints, owners: Ints, owned: Ints, counts: Floats, copies: Floats
) -> tuple[Floats, Floats]:
    """From the `counts` that one copy of the unit `owners` has of the entry `owned`.

    A frequency's variance is Σ (count - frequency × total)² / (1 - leverage) over the units, divided by the
    squared total of its row (Bell and McCaffrey 2002).
    """
    size, height = len(rows), int(rows[-1]) + 1
    visits = group_keys(pair_keys(owners, rows[owned], height), len(copies) * height)  # of a unit to a row
    visitors, visited = np.divmod(visits.keys, height)
    own_totals, times = _sums(visits.ranks, counts, 0), copies[visitors]
    totals = np.maximum(_sums(visited, times * own_totals, height), 1e-150)
    frequencies = _sums(owned, copies[owners] * counts, size) / totals[rows]
    scales = times / np.maximum(1 - own_totals / totals[visited], 1e-9)
    # The square is multiplied out, so that units without the entry need not be listed.
    crossed = scales[visits.ranks] * counts * (counts - 2 * frequencies[owned] * own_totals[visits.ranks])
    squares = (
        _sums(owned, crossed, size) + frequencies**2 * _sums(visited, scales * own_totals**2, height)[rows]
    )
    spreads = frequencies * (1 - frequencies)
    per_spread = np.divide(squares / totals[rows] ** 2, spreads, out=np.zeros(size), where=spreads > 1e-12)
    return per_spread, totals**2 / np.maximum(_sums(visited, times * own_totals**2, height), 1e-300)


def _sums(labels: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(labels, values, size).astype(np.float64)


def _log_ratios(drawn: Floats, whole: Floats) -> Floats:
    return np.log(np.maximum(np.divide(drawn, whole, out=np.ones(len(whole)), where=whole > 0), 1e-20))

"""Weighted counts of outcomes in numbered rows, of which only the seen ones take room."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from seqprob.models.counts.tree import (
    ABSENT,
    expand_ranges,
    find_sorted,
    pair_keys,
    require_sound,
    stored_array,
)
from seqprob.utils.arrays import Floats, Ints, read_only


@dataclass(frozen=True, eq=False)
class CountTable:
    """An entry for each (row, outcome) that was seen. Wherever rows are asked for, ABSENT is an empty row."""

    outcome_count: int
    keys: Ints  # the sorted `pair_keys` of row and outcome
    counts: Floats

    def __post_init__(self) -> None:
        read_only(self.keys)
        read_only(self.counts)

    def find(self, rows: Ints, outcomes: Ints) -> Ints:
        """The entry of each pair, or ABSENT."""
        return find_sorted(self.keys, pair_keys(rows, outcomes, self.outcome_count))

    def count(self, rows: Ints, outcomes: Ints) -> Floats:
        entries = self.find(rows, outcomes)
        return np.where(entries == ABSENT, 0, self.counts[entries])

    def total(self, rows: Ints) -> Floats:
        return self._totals[np.minimum(rows, len(self._totals) - 1)]

    def dense(self, rows: Ints) -> Floats:
        """(rows, outcomes) counts."""
        lowest = np.multiply(rows, self.outcome_count, dtype=np.int64)
        owners, entries = expand_ranges(*np.searchsorted(self.keys, [lowest, lowest + self.outcome_count]))
        counts = np.zeros((len(rows), self.outcome_count))
        counts[owners, self.keys[entries] % self.outcome_count] = self.counts[entries]
        return counts

    def to_arrays(self) -> dict[str, Any]:
        return {"keys": self.keys, "counts": self.counts}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], outcome_count: int) -> CountTable:
        keys, counts = stored_array(arrays, "keys", np.int64), stored_array(arrays, "counts", np.float64)
        require_sound(
            len(keys) == len(counts) > 0
            and np.all((keys >= 0) & (keys < len(keys) * outcome_count))
            and np.all(np.diff(keys) > 0)
            and np.all(np.isfinite(counts) & (counts > 0)),
            "counts",
        )
        return cls(outcome_count, keys, counts)

    @cached_property
    def _totals(self) -> Floats:
        """Each row's total, and a last zero that stands for every empty row beyond."""
        return np.append(np.bincount(self.keys // self.outcome_count, self.counts), 0)

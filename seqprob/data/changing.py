"""Covariates that change. A *path* has what each step of one sequence may see of one of them.

It is the recorded values after `lag` empty ones, so it may run on past the sequence. Its last value holds.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.covariates import Covariates, Ranked, Value, is_list, plain_value
from seqprob.utils.arrays import Ints
from seqprob.utils.errors import SeqprobError

MOST_LAG = 1000

Path = tuple[Value, ...]


class Lagged(Path):
    """A path within `given`. The type tells it from a list of values as they were recorded."""

    lag: int

    @classmethod
    def of(cls, path: Iterable[Value], lag: int) -> Lagged:
        lagged = cls(path)
        lagged.lag = lag
        return lagged


def path_of(recorded: Iterable[Value], lag: int) -> Path:
    """An empty cell keeps the value before it."""
    held: Iterable[Value] = accumulate(recorded, lambda old, new: old if new is None else new)
    return (None,) * lag + tuple(held)


def laid_out(paths: Iterable[Path], lengths: Ints) -> NDArray[Any]:
    """What each step sees, in sequences of these lengths."""
    pairs = zip(paths, lengths.tolist(), strict=True)
    rows = (path[:length] + (path[-1:] or (None,)) * (length - len(path)) for path, length in pairs)
    return np.fromiter(chain.from_iterable(rows), object, int(lengths.sum()))


def stretches_of(paths: Iterable[Path], skipped: Ints, kept: Ints) -> list[Path]:
    """Parts of the paths. One of which nothing is left keeps its last value."""
    parts = zip(paths, skipped.tolist(), kept.tolist(), strict=True)
    return [(path[first : first + count] if first < len(path) else path[-1:]) for path, first, count in parts]


def with_lags(records: Sequence[Any], names: Sequence[str], lag: int) -> list[Any]:
    """The records, with each list of values for one of these names as a path."""
    if not all(isinstance(record, Mapping) for record in records):
        return list(records)
    changing = {name for name in names if any(is_list(record.get(name)) for record in records)}

    def value_of(name: str, cell: Any) -> Any:
        if isinstance(cell, Lagged):
            check_lag(name, cell.lag, lag)
            return cell
        cells = cell if is_list(cell) else [cell]
        values = [each if isinstance(each, Ranked) else plain_value(each, name) for each in cells]
        return Lagged.of(path_of(values, lag), lag) if name in changing else values[0]

    if not changing:
        return list(records)
    return [
        Covariates({name: value_of(name, record[name]) for name in names if name in record})
        for record in records
    ]


def check_lists(records: Sequence[Covariates], lengths: Ints) -> None:
    for row, (record, length) in enumerate(zip(records, lengths.tolist(), strict=True)):
        for name, cell in record.items():
            if isinstance(cell, list) and len(cell) < length:
                raise SeqprobError(
                    f"Sequence {row} has {length} symbols, but only {len(cell)} values of the covariate "
                    f"{name!r}."
                )


def check_lag(name: str, found: int, wanted: int) -> None:
    if found != wanted:
        raise SeqprobError(
            f"The covariate {name!r} has lag={found} here, but lag={wanted} in the training data. Give both "
            "the same lag."
        )

"""Array types, and the few operations on ragged arrays (flat values with offsets) that all parts share."""

from collections.abc import Iterable, Iterator, Sized
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from seqprob.utils.errors import SeqprobError

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
Array = TypeVar("Array", bound=NDArray[Any])


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def as_indices(rows: Iterable[Any], count: int) -> Ints:
    """Positions among `count` rows, from positions or from a boolean mask."""
    chosen = np.asarray(rows if isinstance(rows, Sized) else list(rows))
    if chosen.dtype != bool:
        return chosen.astype(np.int64, copy=False)
    if len(chosen) != count:
        raise SeqprobError(f"There are {count} sequences, but the mask has {len(chosen)} entries.")
    return np.flatnonzero(chosen)


def offsets_of(lengths: Ints) -> Ints:
    """Where each row starts in a flat array, and where the last one stops."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def row_totals(values: NDArray[Any], offsets: Ints) -> Floats:
    """The float64 sum of each row; 0 for an empty one."""
    totals = np.zeros(len(offsets) - 1)
    filled = offsets[1:] > offsets[:-1]
    totals[filled] = np.add.reduceat(values, offsets[:-1][filled], dtype=np.float64)
    return totals


def weighted_total(values: Floats, weights: Floats) -> float:
    """Σ weight · value, in which a term of weight zero counts as zero even if its value is `-inf`."""
    counted = weights > 0
    return float(np.sum(values[counted] * weights[counted]))


def safe_log(probabilities: NDArray[Any]) -> Floats:
    """The logarithm, with zero going quietly to `-inf`."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities, dtype=np.float64)


def log_sum_exp(values: Floats, axis: int) -> Floats:
    """log Σ exp(values) along an axis. docs/benchmarks/readers.md compares it with scipy's."""
    peak = np.max(values, axis=axis, keepdims=True)
    peak[~np.isfinite(peak)] = 0
    return safe_log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def rows_by_key(keys: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct key, with the rows that hold it."""
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts)[1:], strict=True)

"""Which rows, or which stretches of a long sequence, go to each part of a split."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.validation import check_choice, check_int, check_number
from seqprob.data.inputs import input_keys, input_kind

METHODS = ("random", "grouped", "chronological", "contiguous")
FEW_SEQUENCES = 10
LONG_SEQUENCE = 1000


class Rows(Protocol):
    @property
    def lengths(self) -> Ints: ...
    @property
    def groups(self) -> Sequence[Any] | None: ...
    @property
    def given(self) -> Sequence[Any] | None: ...


class TimedRows(Rows, Protocol):
    @property
    def times(self) -> Floats | None: ...


def is_running_text(rows: Rows) -> bool:
    """One sequence, or too few long ones to deal out whole."""
    count = len(rows.lengths)
    few_and_long = 0 < count < FEW_SEQUENCES and rows.lengths.mean() >= LONG_SEQUENCE
    return rows.given is None and (count == 1 or bool(few_and_long))


def clusters(rows: Rows) -> Ints | None:
    """Numbers for rows that are not independent: those of one group, or the captions of one picture."""
    if rows.groups is not None:
        return input_keys(rows.groups)
    if rows.given and input_kind(rows.given[0]) != "symbols":
        keys = input_keys(rows.given)
        return keys if FEW_SEQUENCES <= keys.max() + 1 < len(keys) else None
    return None


def choose_method(rows: Rows, by: str | None) -> str:
    check_choice("The split", by, (*METHODS, None))
    if by == "contiguous" and rows.given is not None:
        raise SeqprobError("Sequences with inputs cannot be cut into contiguous parts; split them at random.")
    return by or (
        "contiguous" if is_running_text(rows) else "random" if clusters(rows) is None else "grouped"
    )


def row_parts(rows: TimedRows, fractions: Sequence[float], by: str, seed: int) -> list[Ints]:
    if by == "chronological":
        if rows.times is None:
            raise SeqprobError("A chronological split needs times: read the file with time= (--time).")
        return _chronological_parts(rows.times, fractions)
    groups = clusters(rows) if by == "grouped" else None
    if by == "grouped" and groups is None:
        raise SeqprobError("A grouped split needs groups: pass groups=, or read with group= (--group).")
    return dealt_parts(len(rows.lengths), groups, fractions, seed)


def dealt_parts(count: int, groups: Ints | None, fractions: Sequence[float], seed: int) -> list[Ints]:
    """Shuffle whole groups (or rows), and cut where the share of rows comes nearest to each fraction."""
    check_int("seed", seed, 0)
    noun = "sequences" if groups is None else "groups"
    groups = np.arange(count) if groups is None else groups
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    cuts = _spread(np.searchsorted(middles, _shares(fractions) * count), noun)
    return [np.flatnonzero(np.isin(groups, order[start:stop])) for start, stop in pairwise(cuts)]


def contiguous_parts(offsets: Ints, fractions: Sequence[float]) -> list[tuple[Ints, Ints]]:
    """For each part, where its stretch of every sequence starts and how long that is."""
    cuts = np.rint(np.outer(_shares(fractions), np.diff(offsets))).astype(np.int64)
    lengths = np.diff(cuts, axis=0)
    if not lengths.sum(axis=1).all():
        raise SeqprobError(f"{offsets[-1]} symbols are too few for {len(lengths)} parts; add more data.")
    return list(zip(offsets[:-1] + cuts[:-1], lengths, strict=True))


def _chronological_parts(times: Floats, fractions: Sequence[float]) -> list[Ints]:
    first, last = times.T
    cuts = _spread(np.rint(_shares(fractions) * len(times)).astype(np.int64), "sequences")
    moments = [-np.inf, *np.sort(first)[cuts[1:-1]], np.inf]
    parts: list[Ints] = [
        np.flatnonzero((first >= start) & (last < stop)) for start, stop in pairwise(moments)
    ]
    straddling = len(times) - sum(map(len, parts))
    if not all(map(len, parts)):
        raise SeqprobError(
            f"A chronological split leaves a part empty: {straddling} of {len(times)} sequences run across "
            "a cut, or too many start at the same time. Split at random or by group instead."
        )
    if straddling:
        warn(
            f"{straddling:,} of {len(times):,} sequences straddle a chronological cut. They are left out, "
            "so that nothing after a cut is learned from; the earlier parts lean towards short cases."
        )
    return parts


def _shares(fractions: Sequence[float]) -> Floats:
    """The running share at each cut, from 0 to 1."""
    if np.ndim(fractions) != 1:
        raise SeqprobError(f"A split takes a list of fractions, such as [0.8, 0.1, 0.1], not {fractions!r}.")
    for fraction in fractions:
        check_number("Each fraction of a split", fraction, above=0)
    if abs(sum(fractions) - 1) > 1e-6:
        raise SeqprobError(f"The fractions of a split must add up to 1, not {sum(fractions):g}.")
    return np.concatenate([[0], np.cumsum(fractions)[:-1], [1]])


def _spread(cuts: Ints, noun: str) -> Ints:
    """Move the cuts just enough that no part is empty."""
    parts, count = len(cuts) - 1, cuts[-1]
    if count < parts:
        raise SeqprobError(f"{count} {noun} are too few to split into {parts} parts; add more data.")
    steps = np.arange(parts + 1)
    return np.minimum(np.maximum.accumulate(cuts - steps), count - parts) + steps

"""Splitting: which rows, occurrences or stretches go to each part, under a given design."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from seqprob.data.design import Design, Splittable, design_of, group_labels
from seqprob.data.inputs import input_keys
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import counted
from seqprob.utils.validation import check_int, check_number

VALID_SHARE = 1 / 9  # of all but the test data, which makes 80/10/10
NOUNS = {"grouped": "group", "similarity": "family"}


class Selection(NamedTuple):
    """A part of some data: a stretch of each of these rows, with the weight that it has there."""

    rows: Ints
    starts: Ints  # from the beginning of the row
    lengths: Ints
    weights: Floats
    before: float | None = None  # the time from which nothing of them belongs to the part


def split(
    data: Splittable, design: Design, fractions: Sequence[float], seed: int, times: Floats | None = None
) -> list[Selection]:
    """A part for each fraction. `times` is (rows, 2), each row's first and last time."""
    check_int("seed", seed, 0)
    shares, rng = _shares(fractions), np.random.default_rng(seed)
    if design.method == "contiguous":
        return _stretches(data, shares)
    if design.method == "chronological":
        if times is None:
            raise SeqprobError("A chronological split needs times: read the file with time= (--time).")
        return _chronological_parts(data, times, shares)
    if _deals_occurrences(design):
        return _occurrences(data, shares, rng)
    noun = NOUNS.get(design.method, "sequence")
    return [_whole_rows(data, rows) for rows in _random_parts(_clusters(data, design), shares, rng, noun)]


def folds(
    data: Splittable, design: Design, count: int, seed: int
) -> list[tuple[Selection, Selection, Selection]]:
    """The training, validation and test part of each fold.

    Everything is tested once. A fold validates on the beginning of the next fold's test part, so that the
    folds' validation data does not overlap, and their scores can be pooled.
    """
    check_int("folds", count, 2)
    if design.method == "chronological":
        raise SeqprobError(
            "Folds would train on the future, and this split is chronological; leave out folds."
        )
    size = divisible_into(data, design)
    if design.method in NOUNS and 3 <= size < count:
        warn(f"There are only {counted(size, NOUNS[design.method])}, so there are {size} folds, not {count}.")
        count = size
    valid = (1 - 1 / count) * VALID_SHARE
    # If there is room, each fold is made of two pieces, the first of which validates the previous fold.
    divided = count == 2 or (valid < 1 / count - 1e-9 and size >= 2 * count)
    fractions = [valid, 1 / count - valid] if divided else [1 / count]
    pieces, each = split(data, design, fractions * count, seed), len(fractions)
    made = []
    for first in range(0, len(pieces), each):
        rotated = pieces[first:] + pieces[:first]
        test, rest = rotated[:each], rotated[each:]
        sizes = [piece.weights @ piece.lengths for piece in rest]
        # With a few uneven groups, the next fold may be most of what there is to train on.
        validation = rest.pop(0 if divided or sizes[0] < sum(sizes) / 3 else int(np.argmin(sizes)))
        made.append((_joined(rest, design), validation, _joined(test, design)))
    return made


def inner_design(data: Splittable) -> Design:
    """How to divide one part again: at random, without breaking up an observation of its design."""
    design = design_of(data)
    if design.is_text:
        return design
    method = "grouped" if design.unit == "group" else "random" if design.counted else "rows"
    if divisible_into(data, inner := replace(design, method=method)) > 1:
        return inner
    return replace(design, method="rows" if len(data.lengths) > 1 else "contiguous")


def divisible_into(data: Splittable, design: Design) -> int:
    """The most parts that the design can make of the data."""
    if design.is_text:
        return int(data.lengths.max(initial=0))
    if _deals_occurrences(design):
        return int(data.weights.sum())
    return int(_clusters(data, design).max(initial=-1)) + 1


def _deals_occurrences(design: Design) -> bool:
    return design.method == "random" and design.counted


def _clusters(data: Splittable, design: Design) -> Ints:
    """A number for each row, shared by the rows that must stay together."""
    if design.method in ("grouped", "similarity"):
        return input_keys(group_labels(data))
    return np.arange(len(data.lengths))


def _whole_rows(data: Splittable, rows: Ints) -> Selection:
    return Selection(rows, np.zeros_like(rows), data.lengths[rows], data.weights[rows])


def _random_parts(groups: Ints, shares: Floats, rng: np.random.Generator, noun: str) -> list[Ints]:
    """Shuffle whole groups, and cut where the share of rows comes nearest to each fraction."""
    sizes = np.bincount(groups)
    order = rng.permutation(len(sizes))
    middles = np.cumsum(sizes[order]) - sizes[order] / 2
    cuts = _without_empty_parts(np.searchsorted(middles, shares * len(groups)), noun)
    return [np.flatnonzero(np.isin(groups, order[start:stop])) for start, stop in pairwise(cuts)]


def _occurrences(data: Splittable, shares: Floats, rng: np.random.Generator) -> list[Selection]:
    """Deal out each row's count, as if the row were written out that many times."""
    _check_enough(int(data.weights.sum()), len(shares) - 1, "sequence")
    counts = rng.multinomial(data.weights.astype(np.int64), np.diff(shares)).T  # (parts, rows)
    for empty in np.flatnonzero(counts.sum(axis=1) == 0):
        fullest = counts[counts.sum(axis=1).argmax()]
        row = rng.choice(len(fullest), p=fullest / fullest.sum())
        fullest[row], counts[empty, row] = fullest[row] - 1, 1
    present = counts > 0
    present[0] |= data.weights == 0  # no row is lost
    return [
        _whole_rows(data, np.flatnonzero(here))._replace(weights=own[here].astype(np.float64))
        for own, here in zip(counts, present, strict=True)
    ]


def _stretches(data: Splittable, shares: Floats) -> list[Selection]:
    cuts = np.rint(np.outer(shares, data.lengths)).astype(np.int64)
    lengths, rows = np.diff(cuts, axis=0), np.arange(len(data.lengths))
    if not lengths.sum(axis=1).all():
        raise SeqprobError(
            f"{data.lengths.sum()} symbols are too few for {len(lengths)} parts; add more data."
        )
    return [Selection(rows, *stretch, data.weights) for stretch in zip(cuts, lengths, strict=False)]


def _joined(pieces: Sequence[Selection], design: Design) -> Selection:
    """The pieces as one, in the data's order. Stretches that touch merge, and counts of one row add up."""
    columns = [np.concatenate(column) for column in zip(*(piece[:4] for piece in pieces), strict=True)]
    rows, starts, lengths, weights = (column[np.lexsort(columns[2::-1])] for column in columns)
    is_same_row = np.diff(rows, prepend=-1) == 0
    if design.is_text:
        firsts = np.flatnonzero(~is_same_row | (starts != np.roll(starts + lengths, 1)))
        return Selection(rows[firsts], starts[firsts], np.add.reduceat(lengths, firsts), weights[firsts])
    firsts = np.flatnonzero(~is_same_row)
    return Selection(rows[firsts], starts[firsts], lengths[firsts], np.add.reduceat(weights, firsts))


def _chronological_parts(data: Splittable, times: Floats, shares: Floats) -> list[Selection]:
    can_cut = "event_times" in data.by_step
    first, last = times[:, [0, 0 if can_cut else 1]].T
    cuts = _without_empty_parts(np.rint(shares * len(times)).astype(np.int64), "sequence")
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
    return [
        _whole_rows(data, rows)._replace(before=stop if can_cut and stop < np.inf else None)
        for rows, stop in zip(parts, moments[1:], strict=True)
    ]


def _shares(fractions: Sequence[float]) -> Floats:
    """The cumulative share at each cut, from 0 to 1."""
    if np.ndim(fractions) != 1:
        raise SeqprobError(f"A split takes a list of fractions, such as [0.8, 0.1, 0.1], not {fractions!r}.")
    for fraction in fractions:
        check_number("Each fraction of a split", fraction, above=0)
    if abs(sum(fractions) - 1) > 1e-6:
        raise SeqprobError(f"The fractions of a split must add up to 1, not {sum(fractions):g}.")
    return np.concatenate([[0], np.cumsum(fractions)[:-1], [1]])


def _without_empty_parts(cuts: Ints, noun: str) -> Ints:
    """Move the cuts just enough that no part is empty."""
    parts, count = len(cuts) - 1, cuts[-1]
    _check_enough(count, parts, noun)
    steps = np.arange(parts + 1)
    return np.minimum(np.maximum.accumulate(cuts - steps), count - parts) + steps


def _check_enough(count: int, parts: int, noun: str) -> None:
    if count < parts:
        fix = "raise similarity (--similarity), or add more data" if noun == "family" else "add more data"
        verb = "is" if count == 1 else "are"
        raise SeqprobError(f"{counted(count, noun)} {verb} too few to split into {parts} parts; {fix}.")

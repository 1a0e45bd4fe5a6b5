"""Near-copies: sequences that are more alike than chance would make them, and their families.

The similarity of two sequences is one minus their edit distance over the longer one's length.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.inputs import commonest_kind, input_keys
from seqprob.data.symbols import index_sequences
from seqprob.utils.arrays import Floats, Ints, offsets_of, row_totals
from seqprob.utils.errors import SeqprobError, warn

SAVED_NATS = 20  # a match that saves this much has a chance of about e⁻²⁰
CHUNK_CELLS = 2**23  # similarities held at once
SLOW_WORK = 2e14  # warn above this many pairs of symbols; 20,000 proteins of 300 residues make a tenth
ROUNDING = 1e-6  # rapidfuzz gives similarities in float32


def as_strings(codes: Ints, offsets: Ints) -> list[str]:
    """A character for each symbol, which lets string algorithms serve any symbols."""
    text = codes.astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    return [text[start:stop] for start, stop in pairwise(offsets.tolist())]


def with_inputs(strings: list[str], given: Sequence[Any] | None, unit: str | None) -> list[str]:
    """Each sequence with its input in front, if that is a sequence too, so that pairs are compared."""
    if not given or unit == "label" or commonest_kind(given) != "symbols":
        return strings
    try:
        _, codes, offsets = index_sequences(given, unit)
    except SeqprobError:  # such as numbers that name categories
        return strings
    first = 1 + max(map(ord, set("".join(strings))), default=0)
    return [a + b for a, b in zip(as_strings(codes + first, offsets), strings, strict=True)]


def chance_thresholds(strings: Sequence[str]) -> Floats:
    """For each string, the similarity from which another is a near-copy of it; infinite if none can be.

    A near-copy is `SAVED_NATS` shorter to describe as "that other sequence, with these edits" than by a
    first-order chain. Short or predictable sequences, such as names, are alike by chance, and have none.
    For a string of n symbols that costs c nats under the chain, a copy of similarity s saves
    s·c - n·(H(s) + (1 - s)·log 3), where H is the binary entropy. Bisection finds the s at which that
    reaches `SAVED_NATS` plus the cost of naming the other string.
    """
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    costs, needed = _chain_costs(strings, lengths), SAVED_NATS + math.log(len(strings))

    def saving(kept: Floats) -> Floats:
        places = -kept * np.log(kept) - (1 - kept) * np.log1p(-kept)  # which symbols are edited
        return kept * costs - lengths * (places + (1 - kept) * math.log(3))  # and by which of three edits

    low, high = np.zeros(len(strings)), np.ones(len(strings))
    for _ in range(10):
        middle = (low + high) / 2
        enough = saving(middle) >= needed
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(costs >= needed, high, np.inf)


def similarities(queries: Sequence[str], others: Sequence[str], least: float) -> NDArray[np.float32]:
    """(queries, others), with 0 for any under `least`, which lets rapidfuzz stop early."""
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    cutoff = max(least - ROUNDING, 0)
    found = process.cdist(
        queries, others, scorer=Levenshtein.normalized_similarity, score_cutoff=cutoff, workers=-1
    )
    return found + np.float32(ROUNDING) * (found > 0)


def families(strings: Sequence[str], similarity: float | None, groups: Sequence[Any] | None) -> Ints:
    """A number for each string, shared by all that are linked through copies, near-copies or groups."""
    count = len(strings)
    thresholds = chance_thresholds(strings) if similarity is None else np.full(count, similarity)
    labels = keys = input_keys(strings)
    if groups is not None:
        numbers = input_keys(groups)
        labels = _linked(labels, np.arange(count), np.unique(numbers, return_index=True)[1][numbers])
    # One of each string, shortest first: only strings of like length can be alike.
    lengths = np.fromiter(map(len, strings), np.int64, count)
    rows = np.unique(keys, return_index=True)[1]
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    ordered, lengths, thresholds = [strings[row] for row in rows], lengths[rows], thresholds[rows]
    if float(lengths.sum()) ** 2 / 2 > SLOW_WORK and thresholds.min() < 1:
        warn(
            f"Finding near-copies compares every pair of {len(rows):,} sequences, which may take a quarter "
            "of an hour or far more. To avoid that, cluster them first and pass groups= (--group)."
        )
    step = int(np.clip(CHUNK_CELLS // max(len(rows), 1), 1, 256))
    for start in range(0, len(rows), step):
        own = slice(start, start + step)
        if (least := thresholds[start:].min()) >= 1:
            break
        later = slice(start, int(np.searchsorted(lengths, lengths[own][-1] / least + 1, side="right")))
        if (least := thresholds[start : max(later.stop, own.stop)].min()) < 1:
            alike = similarities(ordered[own], ordered[later], least)
            first, second = np.nonzero((alike >= thresholds[own, None]) | (alike >= thresholds[later]))
            labels = _linked(labels, rows[start + first], rows[start + second])
    return input_keys(labels.tolist())


def _linked(labels: Ints, first: Ints, second: Ints) -> Ints:
    """The labels after merging the family of row `first[i]` with that of row `second[i]`, for each i."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    apart = labels[first] != labels[second]
    links = np.ones(apart.sum(), dtype=bool), (labels[first[apart]], labels[second[apart]])
    return connected_components(coo_array(links, shape=(len(labels),) * 2), directed=False)[1][labels]


def _chain_costs(strings: Sequence[str], lengths: Ints) -> Floats:
    """Each string's nats under the first-order chain of them all."""
    codes = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4").astype(np.int64)
    offsets = offsets_of(lengths)
    previous = np.roll(codes, 1) + 1
    previous[offsets[:-1][lengths > 0]] = 0
    _, pairs, counts = np.unique(previous << 32 | codes, return_inverse=True, return_counts=True)
    return row_totals(np.log(np.bincount(previous)[previous] / counts[pairs]), offsets)

"""How new sequences are, beside the training data: exact copies, edits, and copied runs."""

import math
from collections.abc import Sequence

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.similarity import as_strings
from seqprob.data.symbols import END
from seqprob.utils.arrays import Bools, Floats

EDIT_BUDGET = 10**8  # training tokens compared, over all queries; each comparison handles 64 symbols at once


def copies_are_defined(train: Encoded) -> bool:
    """Whether a draw can be called a copy of a training sequence.

    It cannot with inputs other than covariates, or where one sequence may be the beginning of another: with
    no end and unequal lengths, or with ends that are mostly in doubt.
    """
    are_mostly_whole = train.has_ended.mean() >= 0.5 if train.vocabulary.end else np.ptp(train.lengths) == 0
    return train.inputs is None and bool(are_mostly_whole)


def novelty(train: Encoded, log_probs: Floats) -> float:
    """The exact probability that a draw is no training sequence, from each training row's log-probability."""
    rows = np.flatnonzero(are_whole(train))
    distinct = list(dict(zip(train.take(rows).row_keys(), log_probs[rows], strict=True)).values())
    rest = 1 - math.fsum(np.exp(distinct))
    return rest if rest > 1e-12 else 0.0  # smaller values are rounding error


def are_whole(data: Encoded) -> Bools:
    """Only these can be copied: an open sequence is but the beginning of one."""
    return data.has_ended | (not data.vocabulary.end)


def are_copies(data: Encoded, train: Encoded) -> Bools:
    known = set(train.row_keys())
    return np.array([key in known for key in data.row_keys()], dtype=bool)


def novel_share(data: Encoded, train: Encoded) -> float:
    """If an open sequence goes on, it is as often new as those that began as it did and went further."""
    is_open = ~are_whole(data)
    if not is_open.any():
        return float(np.average(~are_copies(data, train), weights=data.weights))
    ended, tree = data.extended(np.where(is_open, data.vocabulary.index(END), -1)), data.prefix_tree
    are_new, chances = 1.0 - are_copies(ended, train), np.nan_to_num(data.by_sequence.get("finished", 0))
    lengths = data.lengths - data.has_ended
    for length in np.unique(lengths[is_open & (lengths > 0)])[::-1]:
        rows, further = np.flatnonzero(is_open & (lengths == length)), np.flatnonzero(lengths > length)
        own, nodes = (tree.token_nodes[data.offsets[each] + length - 1] for each in (rows, further))
        new, total = (
            np.bincount(nodes, data.weights[further] * x, len(tree))[own] for x in (are_new[further], 1)
        )
        later = np.divide(new, total, out=np.ones(len(rows)), where=total > 0)
        are_new[rows] = chances[rows] * are_new[rows] + (1 - chances[rows]) * later
    return float(np.average(are_new, weights=data.weights))


def distinct_share(data: Encoded) -> float:
    return len(set(data.row_keys())) / len(data)


def distinct_novel_share(data: Encoded, train: Encoded) -> float:
    distinct = set(data.row_keys())
    return len(distinct - set(train.row_keys())) / len(distinct)


def mean_edit_distance(data: Encoded, train: Encoded) -> float:
    """The mean number of edits to the nearest training sequence, over as many rows as the budget allows."""
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein

    cost = len(train.tokens) * math.ceil(train.lengths.mean() / 64)
    queries = _as_strings(data)[: int(np.clip(EDIT_BUDGET // cost, 20, 300))]
    distances = process.cdist(queries, list(set(_as_strings(train))), scorer=Levenshtein.distance)
    return float(distances.min(axis=1).mean())


def copied_runs(data: Encoded, train: Encoded) -> list[int]:
    """Cut each row, from the left, into the longest runs that the training data holds: their lengths."""
    source = chr(len(train.vocabulary)).join(_as_strings(train))
    runs = []
    for text in _as_strings(data):
        start = 0
        while start < len(text):
            length = found = 0
            # A longer run cannot occur before the first place of the shorter one.
            while start + length < len(text):
                found = source.find(text[start : start + length + 1], found)
                if found < 0:
                    break
                length += 1
            runs.append(length)
            start += max(length, 1)
    return runs


def _as_strings(data: Encoded) -> Sequence[str]:
    return as_strings(data.tokens, data.offsets)

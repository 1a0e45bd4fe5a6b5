"""How new sequences are, beside the training data: exact copies, edits, and copied runs."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.similarity import as_strings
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
    """An open sequence is new if no training sequence begins so. If one does, it is left out."""
    weights = data.weights.copy()
    if len(rows := np.flatnonzero(~are_whole(data))):
        known = [*sorted(train.take(are_whole(train)).row_keys()), b""]
        for row, key in zip(rows, data.take(rows).row_keys(), strict=True):
            weights[row] *= not known[bisect_left(known, key, hi=len(known) - 1)].startswith(key)
    return (
        float(np.average(~(are_copies(data, train) & are_whole(data)), weights=weights))
        if weights.any()
        else math.nan
    )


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

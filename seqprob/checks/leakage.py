"""Whether test sequences have near-copies in the training data, which a model can simply recall."""

import math
from collections import Counter
from typing import Any

import numpy as np

from seqprob.compare.plan import Fold, Plan
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_key
from seqprob.data.similarity import as_strings, chance_thresholds, similarities, with_inputs
from seqprob.utils.arrays import Floats, offsets_of
from seqprob.utils.text import percent

MOST_SHARE = 0.1
FEWEST_QUERIES, MOST_QUERIES = 30, 300
COMPARED_SYMBOLS = 1000  # from the beginning of each sequence
WORK = 2e11  # pairs of symbols compared: a second or two
CHAIN_ROWS = 20_000  # training sequences for the chain that sets the thresholds


def near_copies(plan: Plan) -> tuple[bool, str] | None:
    if plan.kind == "text":
        return None
    if "test" in plan.given and (overlap := _shared_groups(plan.train, plan.test.data) or _copied_rows(plan)):
        return False, f"{overlap} Models that memorise get the credit for that. Take them out of one part."
    nearest = np.concatenate([_nearest(fold, 1 / len(plan.folds)) for fold in plan.folds])
    found = nearest[nearest > 0]
    tested = "test sequences" if len(nearest) >= plan.test.count else "sampled test sequences"
    if len(found) < max(2, MOST_SHARE * len(nearest)):
        return True, (
            f"{len(found) or 'None'} of the {len(nearest):,} {tested} {'have' if len(found) > 1 else 'has'} "
            "a closer match in the training data than chance would give."
        )
    advice = "To test on unrelated sequences, use split='similarity' (--split similarity)."
    if plan.test.design.method == "similarity":
        advice = "To keep these together too, lower similarity (--similarity) or leave it unset."
    elif "test" in plan.given:
        advice = (
            "To test on unrelated sequences, pool the data and use split='similarity' (--split similarity)."
        )
    return False, (
        f"{len(found):,} of the {len(nearest):,} {tested} have a near-copy in the training data, typically "
        f"{percent(min(np.median(found), 1))} alike. Models that memorise get the credit for that, so the "
        f"ranking may not hold for unrelated sequences. {advice}"
    )


def _shared_groups(train: Encoded, test: Encoded) -> str | None:
    if train.groups is None or test.groups is None:
        return None
    tested = set(map(input_key, test.groups))
    shared = tested.intersection(map(input_key, train.groups))
    if len(shared) < MOST_SHARE * len(tested):
        return None
    return f"{len(shared):,} of the {len(tested):,} groups in the test data are in the training data too."


def _copied_rows(plan: Plan) -> str | None:
    """A message if far more test sequences are in the training data than its own repeats would predict."""
    train, test = plan.train, plan.test.data
    counts: Counter[Any] = Counter()
    for pair, weight in zip(train.pair_keys(), train.weights, strict=True):
        counts[pair] += weight if design_of(train).counted else 1
    expected = 1 - sum(count == 1 for count in counts.values()) / counts.total()  # Good-Turing coverage
    found = float(np.average([pair in counts for pair in test.pair_keys()], weights=test.weights))
    if found - expected < MOST_SHARE + 1 / math.sqrt(min(plan.test.count, counts.total())):
        return None
    return (
        f"{percent(found)} of the test sequences are in the training data too, though only "
        f"{percent(expected)} of the training sequences occur there twice."
    )


def _nearest(fold: Fold, share: float) -> Floats:
    """For a sample of test sequences, the similarity of the nearest near-copy, or 0 if there is none."""
    train = fold.train
    length = min(float(train.lengths.mean()), COMPARED_SYMBOLS)
    affordable = WORK / (len(train) * length * max(length, 64))
    test = fold.test.sample(0, rows=math.ceil(share * np.clip(affordable, FEWEST_QUERIES, MOST_QUERIES)))
    given = None if train.inputs is None else [*(test.inputs or ()), *train.inputs]
    strings = with_inputs(_beginnings(test) + _beginnings(train), given, train.given_unit)
    strings = [string[: 2 * COMPARED_SYMBOLS] for string in strings]
    queries, pool = strings[: len(test)], strings[len(test) :]
    thresholds = chance_thresholds(queries + pool[:: 1 + len(pool) // CHAIN_ROWS])[: len(test)]
    nearest, rows = np.zeros(len(test)), np.flatnonzero(thresholds <= 1)
    if len(rows):
        alike = similarities([queries[row] for row in rows], list(set(pool)), thresholds.min())
        nearest[rows] = alike.max(axis=1)
    return np.where(nearest >= thresholds, nearest, 0)


def _beginnings(data: Encoded) -> list[str]:
    cut = data.openings(np.minimum(data.lengths - data.has_ended, COMPARED_SYMBOLS))
    return as_strings(cut.tokens[~cut.gaps], offsets_of(cut.observed_lengths))  # two gaps are no match

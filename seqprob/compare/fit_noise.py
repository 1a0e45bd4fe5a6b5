"""The error that a cross-validated gap gains because each fold is in the others' training data.

Two sequences in different folds each sway the other's score, which the spread between sequences counts only
once. So the part of a gap's variance that comes from the noise of the fits is needed a second time. That part
is the loss stability of Bayle et al. (2020). It shows in the validation data, which two fits have scored.
"""

import math
from collections.abc import Sequence

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.compare.rows import Row
from seqprob.data.encoded import Encoded
from seqprob.metrics.paired import gain
from seqprob.utils.arrays import Floats, Ints, ranges


class FitNoise:
    def __init__(self, plan: Plan, rows: Sequence[Row]) -> None:
        self.plan, places = plan, [_tested_at(plan, fold) for fold in range(len(plan.folds))]
        self._changes: dict[Row, Floats] = {}  # in each validation token's score, from one fit to the other
        if all(places):
            for row in rows:
                again = [row.by_fold[fold].test_scores[tokens] for fold, tokens in filter(None, places)]
                with np.errstate(invalid="ignore"):
                    changes = [fit.valid_scores - own for fit, own in zip(row.by_fold, again, strict=True)]
                self._changes[row] = plan.valid.aligned(changes)

    def error(self, row: Row, other: Row) -> float:
        """In nats per token. It is infinite if it cannot be measured."""
        if not self._changes:
            return math.inf
        plan = self.plan
        error = gain(self._changes[row], self._changes[other], plan.valid).error
        if math.isnan(error):
            return math.inf
        # Two fits differ in 2 / folds of the data. `paired` is the share of pairs that train on each other.
        folds, trained = len(plan.folds), plan.train_tokens / plan.test.token_count
        paired = trained**2 * folds / (folds - 1)
        return error * math.sqrt(paired * folds / 2 * plan.valid.token_count / plan.test.token_count)


def _tested_at(plan: Plan, fold: int) -> tuple[int, Ints] | None:
    """The fold that tests on this fold's validation data, and those tokens' places in its test part."""
    valid, count = plan.folds[fold].valid, len(plan.folds)
    for other in np.arange(fold + 1, fold + count) % count:
        test = plan.folds[other].test
        if np.isin(_rows(valid), _rows(test)).all():
            rows = np.searchsorted(_rows(test), _rows(valid))
            if np.all(valid.lengths <= test.lengths[rows]):  # of running text, it is the beginning
                return int(other), ranges(test.offsets[rows], valid.lengths)
    return None


def _rows(part: Encoded) -> Ints:
    return part.by_sequence["row"]

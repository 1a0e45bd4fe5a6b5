"""How a study's rows stand against each other on its training, validation and test data."""

import math
from collections.abc import Sequence
from functools import cached_property

from seqprob.compare.plan import Plan
from seqprob.compare.rows import Row
from seqprob.metrics.bound import MEMORISED, Scale
from seqprob.metrics.paired import Estimate, gain

FAR_BEHIND = 1.1  # times the best validation loss


class Ranking:
    """Losses and gains in nats per token, pooled over the folds, from the fits with the first seed."""

    def __init__(self, rows: Sequence[Row], plan: Plan) -> None:
        self.rows, self.plan = rows, plan
        self._scales: dict[bool, Scale] = {}
        self.finished = [row for row in rows if row.error is None]  # in the order of entry
        # The out-of-fold scores, aligned with the tokens of `plan.valid.data` and of `plan.test.data`.
        self.valid = {r: plan.valid.aligned([fit.valid_scores for fit in r.by_fold]) for r in self.finished}
        self.test = {r: plan.test.aligned([fit.test_scores for fit in r.by_fold]) for r in self.finished}
        self._nats = {
            r: (plan.valid.nats(self.valid[r]), plan.test.nats(self.test[r])) for r in self.finished
        }

    def scale(self, row: Row) -> Scale:
        """Covariates lower the bound, but only for the models that use them."""
        is_blind = bool(self.plan.covariates) and (row.error is not None or not row.fitted.conditional)
        if is_blind not in self._scales:
            parts = [fold.train.without_input() if is_blind else fold.train for fold in self.plan.folds]
            self._scales[is_blind] = Scale.of(*parts)
        return self._scales[is_blind]

    def train_nats(self, row: Row) -> float:
        total = sum(fit.figures["train_ll"] for fit in row.by_fold)
        return 0.0 - total / sum(fold.train.token_count for fold in self.plan.folds)

    def valid_nats(self, row: Row) -> float:
        return self._nats[row][0]

    def test_nats(self, row: Row) -> float:
        return self._nats[row][1]

    def valid_gain(self, row: Row, other: Row) -> Estimate:
        return gain(self.valid[row], self.valid[other], self.plan.valid)

    def test_gain(self, row: Row, other: Row) -> Estimate:
        return gain(self.test[row], self.test[other], self.plan.test)

    @cached_property
    def ranked(self) -> list[Row]:
        """The finished rows, best on the test data first. This order chooses nothing."""
        return sorted(self.finished, key=self.test_nats)

    @cached_property
    def eligible(self) -> list[Row]:
        """The rows that may be best or recommended.

        An unsmoothed model that has memorised its training data is left out. It can win on validation data
        that happens to hold nothing new, and then give the first new sequence probability zero.
        """
        finite = [row for row in self.finished if self.valid_nats(row) < math.inf]
        return [row for row in finite if not self._only_repeats(row)] or finite or self.finished

    @cached_property
    def best(self) -> Row:
        return min(self.eligible, key=self.valid_nats)

    @cached_property
    def tied_with_best(self) -> list[Row]:
        return [row for row in self.eligible if self.valid_gain(row, self.best).tied]

    @cached_property
    def recommended(self) -> Row:
        """The row with the fewest parameters that the validation data cannot tell from the best."""
        if self.plan.valid.count < 2:  # then nothing can be told apart, and the smallest would always win
            return self.best
        # On very little validation data, even a far worse model is tied.
        limit = FAR_BEHIND * self.valid_nats(self.best) + 0.01
        tied = [row for row in self.tied_with_best if self.valid_nats(row) <= limit]
        return min(tied, key=lambda row: (self.size(row), self.valid_nats(row)), default=self.best)

    def size(self, row: Row) -> float:
        """The row's parameters; infinite if it does not say."""
        return math.inf if row.parameters is None else row.parameters

    def _only_repeats(self, row: Row) -> bool:
        return (
            row.has_zero_probabilities and self.train_nats(row) <= self.scale(row).loss_at(MEMORISED) + 1e-9
        )

"""How a study's rows stand against each other on its training, validation and test data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from seqprob.compare.fit_noise import FitNoise
from seqprob.compare.plan import Plan
from seqprob.compare.rows import Row
from seqprob.metrics.bound import MEMORISED, Scale, given_its_waits
from seqprob.metrics.paired import DIGITS, Estimate, gain

FAR_BEHIND = 1.1  # times the best held-out loss


class Ranking:
    """Losses and gains in nats per token, pooled over the folds, from the fits with the first seed.

    Every choice rests on the `held_out` scores: all the out-of-fold ones, or one split's validation scores.
    """

    def __init__(self, rows: Sequence[Row], plan: Plan) -> None:
        self.rows, self.plan = rows, plan
        self._scales: dict[tuple[bool, bool], Scale] = {}
        self.finished = [row for row in rows if row.error is None]  # in the order of entry
        # The out-of-fold scores, aligned with the tokens of `plan.valid.data` and of `plan.test.data`.
        self.valid = {r: plan.valid.aligned([fit.valid_scores for fit in r.by_fold]) for r in self.finished}
        self.test = {r: plan.test.aligned([fit.test_scores for fit in r.by_fold]) for r in self.finished}
        self._nats = {
            r: (plan.valid.nats(self.valid[r]), plan.test.nats(self.test[r])) for r in self.finished
        }

    def with_rows(self, more: Sequence[Row]) -> Ranking:
        ranking = Ranking([*self.rows, *more], self.plan)
        ranking._scales = self._scales
        return ranking

    def scale(self, row: Row) -> Scale:
        """Covariates and times lower the bound, but only for the models that use them."""
        is_blind = bool(self.plan.covariates) and (row.error is not None or not row.fitted.conditional)
        sees_times = row.error is None and row.fitted.sees_times
        if (key := (is_blind, sees_times)) not in self._scales:
            parts = [fold.train.without_input() if is_blind else fold.train for fold in self.plan.folds]
            self._scales[key] = Scale.of(*(map(given_its_waits, parts) if sees_times else parts))
        return self._scales[key]

    def train_nats(self, row: Row) -> float:
        return 0.0 - row.figure("train_ll") / self.plan.train_tokens

    def valid_nats(self, row: Row) -> float:
        return self._nats[row][0]

    def test_nats(self, row: Row) -> float:
        return self._nats[row][1]

    def test_gain(self, row: Row, other: Row) -> Estimate:
        mean, error, margin = gain(self.test[row], self.test[other], self.plan.test)
        if not (self.plan.is_cross_validated and error > 0):
            return Estimate(mean, error, margin)
        factor = math.hypot(1, min(1, self._fit_noise.error(row, other) / error))
        return Estimate(mean, factor * error, factor * margin)

    @cached_property
    def _fit_noise(self) -> FitNoise:
        return FitNoise(self.plan, self.finished)

    def held_out_nats(self, row: Row) -> float:
        return self.test_nats(row) if self.plan.is_cross_validated else self.valid_nats(row)

    def held_out_gain(self, row: Row, other: Row) -> Estimate:
        if self.plan.is_cross_validated:
            return self.test_gain(row, other)
        return gain(self.valid[row], self.valid[other], self.plan.valid)

    @cached_property
    def ranked(self) -> list[Row]:
        """The finished rows, best on the test data first."""
        return sorted(self.finished, key=self.test_nats)

    @cached_property
    def eligible(self) -> list[Row]:
        """The rows that may be best or recommended.

        An unsmoothed model that has memorised its training data is left out. It can win on held-out data
        that happens to hold nothing new, and then give the first new sequence probability zero.
        """
        finite = [row for row in self.finished if self.held_out_nats(row) < math.inf]
        return [row for row in finite if not self._only_repeats(row)] or finite or self.finished

    @cached_property
    def best(self) -> Row:
        return min(self.eligible, key=self.held_out_nats)

    @cached_property
    def tied_with_best(self) -> list[Row]:
        return [row for row in self.eligible if self.held_out_gain(row, self.best).tied]

    @cached_property
    def recommended(self) -> Row:
        """The row with the fewest parameters that is within one standard error of the best."""
        near = filter(self._keeps_up, self.tied_with_best)
        return min(near, key=lambda row: (self.size(row), self.held_out_nats(row)), default=self.best)

    def _keeps_up(self, row: Row) -> bool:
        gap, top = self.held_out_gain(self.best, row), self.ranked[0]
        # The top row is not the best one if it only repeats its training data.
        if self.plan.is_cross_validated and not self.test_gain(top, row).tied:
            return False
        # On very little data, even a far worse model is within the error. With no error, none is.
        is_near = self.held_out_nats(row) <= FAR_BEHIND * self.held_out_nats(self.best) + 0.01
        return is_near and gap.mean <= max(gap.error, 10**-DIGITS)

    def size(self, row: Row) -> float:
        """The row's parameters; infinite if it does not say."""
        return math.inf if row.parameters is None else row.parameters

    def _only_repeats(self, row: Row) -> bool:
        return (
            row.has_zero_probabilities and self.train_nats(row) <= self.scale(row).loss_at(MEMORISED) + 1e-9
        )

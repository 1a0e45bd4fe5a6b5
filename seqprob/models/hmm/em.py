"""Expectation-maximisation with momentum, and successive halving among several runs of it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from seqprob.models.hmm.trellis import Trellis
from seqprob.utils.arrays import Floats, safe_log, weighted_total

Tables = Sequence[Floats]  # initial, transition, emission

# A possible event stays at least this likely: denormal numbers are slow, and EM never revives a zero.
FLOOR = 1e-60
MOST_MOMENTUM = 0.97
PATIENCE = 12  # iterations with no gain on the validation data
HALVING_INTERVAL = 10  # iterations between one halving of the runs and the next


class Point(NamedTuple):
    tables: Tables
    log_likelihood: float
    objective: float  # the log-likelihood plus the log prior
    update: Tables  # where one plain step of EM leads from here


class Run:
    """EM from one start. `prior` holds each entry's pseudocount.

    `point` is the latest iterate. `kept` is the best on the validation data, or without any, the latest.
    """

    def __init__(self, start: Tables, prior: Tables, train: Trellis, valid: Trellis | None) -> None:
        self.prior, self.train, self.valid = prior, train, valid
        self.point = self.kept = self._em_step(start)
        self.earlier_update = self.point.update
        self.streak = 0  # steps since momentum was last dropped
        self.history: list[dict[str, float]] = []
        self.kept_step, self.kept_valid = 0, -math.inf
        self.converged = False

    def iterate(self, iterations: int, tolerance: float) -> None:
        """Go on until there have been this many iterations in all, or there is a reason to stop."""
        while not self.converged and len(self.history) < min(iterations, self.kept_step + PATIENCE):
            point = self._next_point()
            gain = (point.objective - self.point.objective) / self.train.token_count
            # Momentum may gain little because it overshot, so only a plain step can show convergence.
            self.converged = gain < tolerance and self.streak == 0
            self.streak = 0 if gain < tolerance else self.streak + 1
            if gain >= 0 or not self.history:  # a plain step can lose only by rounding
                self._move_to(point)

    def _next_point(self) -> Point:
        """EM's update with momentum, new · (new / old) ** momentum; or without, if that does not gain."""
        if self.streak:
            momentum = min(self.streak / (self.streak + 3), MOST_MOMENTUM)
            pairs = zip(self.point.update, self.earlier_update, strict=True)
            extrapolated = [new * (new / np.maximum(old, FLOOR)) ** momentum for new, old in pairs]
            point = self._em_step(normalised(extrapolated, self.point.update))
            if point.objective > self.point.objective:
                return point
            self.streak = 0
        return self._em_step(self.point.update)

    def _em_step(self, tables: Tables) -> Point:
        """The E-step at `tables`, and the M-step that follows from it."""
        log_likelihood, *counts = self.train.expected_counts(*tables)
        log_prior = sum(map(weighted_total, map(safe_log, tables), self.prior))
        update = normalised(map(np.add, counts, self.prior), tables)
        return Point(tables, log_likelihood, log_likelihood + log_prior, update)

    def _move_to(self, point: Point) -> None:
        row = {
            "step": len(self.history) + 1,
            "train_nats": -point.log_likelihood / self.train.observed_count,
            "log_likelihood": point.log_likelihood,
            "objective": point.objective,
        }
        valid = -math.inf
        if self.valid is not None:
            valid = self.valid.expected_counts(*point.tables).log_likelihood
            row["valid_nats"] = -valid / self.valid.observed_count
        self.earlier_update, self.point = self.point.update, point
        self.history.append(row)
        if valid >= self.kept_valid:
            self.kept, self.kept_step, self.kept_valid = point, len(self.history), valid

    @property
    def score(self) -> tuple[float, float]:
        """What ranks runs: the validation log-likelihood if there is one, and then the objective."""
        return self.kept_valid, self.kept.objective


def successive_halving(runs: list[Run], iterations: int, tolerance: float) -> None:
    """Drop the worse half of `runs` at intervals, and let the last one finish."""
    limit = 0
    while len(runs) > 1:
        limit = min(limit + HALVING_INTERVAL, iterations)
        for run in runs:
            run.iterate(limit, tolerance)
        runs[:] = sorted(runs, key=lambda run: run.score, reverse=True)[: (len(runs) + 1) // 2]
    runs[0].iterate(iterations, tolerance)


def normalised(counts: Iterable[Floats], fallback: Tables) -> Tables:
    """Rows scaled to sum to one. A row with no counts, from a state never visited, is that of `fallback`."""
    tables = []
    for table, old in zip(counts, fallback, strict=True):
        totals = table.sum(axis=-1, keepdims=True)
        if totals.all():  # the usual case, which needs no mask
            shares = table / totals
        else:
            shares = np.divide(table, totals, out=np.array(old), where=totals > 0)
        if shares.min() < FLOOR:
            np.maximum(shares, FLOOR, out=shares, where=shares > 0)
        tables.append(shares)
    return tables

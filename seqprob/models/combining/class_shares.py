"""The chance of each latent class before a sequence is seen: a multinomial logit on the covariates.

It is the second step of Bakk and Kuha's (2018) estimator. The classes stay as they were found, so covariates
cannot change what they mean, and the likelihood sums over each unit's class rather than guessing it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.data.rows import Rows
from seqprob.models.combining.class_search import Solution, Units, e_step
from seqprob.models.covariates import CovariateCoding
from seqprob.utils.arrays import Floats, log_sum_exp
from seqprob.utils.errors import warn
from seqprob.utils.text import listed
from seqprob.utils.validation import check_limit

if TYPE_CHECKING:
    import pandas as pd

PRIOR_SD = 5.0  # of each log odds ratio: wide, but it keeps one finite if a level never occurs in a class
MOST_COEFFICIENTS = 2000
Z = 1.959964


@dataclass(frozen=True, eq=False)
class Shares:
    coding: CovariateCoding
    coefficients: Floats  # (columns, classes); those of class 0 are zero
    covariance: Floats  # of `coefficients[:, 1:]`, flattened

    @classmethod
    def fit(cls, units: Units, found: Solution, names: list[str]) -> Self:
        from scipy.optimize import minimize

        classes, (_, firsts) = len(found.shares), np.unique(units.of_row, return_index=True)
        names = _fixed_within(units, names) if classes > 1 else []
        if not names:
            return cls(CovariateCoding(), np.log(found.shares / found.shares[0])[None], np.zeros((0, 0)))
        data, weights = units.data.take(firsts).replaced(weights=units.weights), units.weights
        coding = CovariateCoding.learn(data, names)
        size = coding.width * (classes - 1)
        check_limit(
            "The number of odds ratios", size, MOST_COEFFICIENTS, "in a typology", "Merge some levels."
        )
        coding.warn_if_collinear(coding.matrix(data))
        design = _design(coding, coding.matrix(data))
        is_possible = np.isfinite(found.scores).any(axis=1, keepdims=True)
        scores = np.where(is_possible, found.scores, 0)

        def with_reference(flat: Floats) -> Floats:
            return np.pad(flat.reshape(design.shape[1], -1), ((0, 0), (1, 0)))

        def loss(flat: Floats) -> tuple[Any, Floats]:
            log_shares = _log_softmax(design @ with_reference(flat))
            totals, members = e_step(scores, log_shares)
            slopes = design.T @ (weights[:, None] * (members - np.exp(log_shares)))[:, 1:]
            return flat @ flat / PRIOR_SD**2 / 2 - weights @ totals, flat / PRIOR_SD**2 - slopes.ravel()

        start = np.zeros(design.shape[1] * (classes - 1))
        coefficients = with_reference(minimize(loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x)
        log_shares = _log_softmax(design @ coefficients)
        before, after = np.exp(log_shares)[:, 1:], e_step(scores, log_shares)[1][:, 1:]

        def summed(each: Floats) -> Floats:
            """Σ over units of the Kronecker product of x xᵀ and a (classes − 1)² matrix."""
            rows = [np.tensordot(design * column[:, None], each, (0, 0)) for column in design.T]
            return np.array(rows).transpose(0, 2, 1, 3).reshape(len(start), -1)

        # The sandwich, in which the information is that of known classes, less what doubt about them loses.
        prior, errors = np.eye(len(start)) / PRIOR_SD**2, after - before
        bread = np.linalg.inv(summed(weights[:, None, None] * (_spread(before) - _spread(after))) + prior)
        squares = weights if units.counted else weights**2
        meat = summed(squares[:, None, None] * errors[:, :, None] * errors[:, None, :]) + prior
        return cls(coding, coefficients, bread @ meat @ bread)

    def log_shares(self, data: Rows) -> Floats:
        """(sequences, classes). A level that training never saw gets the mean over the others."""
        matrix, pool = self.coding.pooled(data)
        return pool.mix(_log_softmax(_design(self.coding, matrix) @ self.coefficients))

    def effects(self) -> pd.DataFrame:
        import pandas as pd

        labels, scales = [], []
        for each in self.coding.covariates:
            levels = [level or "empty" for level in each.levels]
            if each.mean is None:
                own = [f"{each.name}: {level} against {levels[0]}" for level in levels[1:]]
            else:
                own = [f"{each.name}: for each {each.step:g} more", *(f"{each.name}: empty" for _ in levels)]
            labels += own
            scales += [each.step / each.sd, *[1.0] * len(own)][: len(own)]
        others = range(1, self.coefficients.shape[1])
        logs = self.coefficients[1:, 1:].ravel()
        margins = Z * np.sqrt(np.diag(self.covariance))[len(others) :]
        ends = (
            np.column_stack([logs, logs - margins, logs + margins]) * np.repeat(scales, len(others))[:, None]
        )
        index = pd.MultiIndex.from_product([labels, others], names=["covariate", "class"])
        return pd.DataFrame(np.exp(np.minimum(ends, 700)), index, ["odds_ratio", "low", "high"])

    def saved(self) -> dict[str, Any]:
        return vars(self) | {"coding": self.coding.saved()}

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> Self:
        return cls(CovariateCoding.restored(saved["coding"]), saved["coefficients"], saved["covariance"])


def _fixed_within(units: Units, names: list[str]) -> list[str]:
    """The covariates that can predict a group's class: those that have one value in each group."""
    pairs = {name: set(zip(units.of_row.tolist(), units.data.covariate(name), strict=True)) for name in names}
    if varying := [name for name in names if len(pairs[name]) > len(units.weights)]:
        warn(
            f"A group has one class, so a covariate that varies within groups cannot predict it. Left out: "
            f"{listed([repr(name) for name in varying])}. To classify sequences, leave out the groups."
        )
    return [name for name in names if name not in varying]


def _design(coding: CovariateCoding, matrix: Floats) -> Floats:
    """A constant, and the covariates without the first level of each category."""
    firsts = [
        span.start for each, span in zip(coding.covariates, coding.spans, strict=True) if each.mean is None
    ]
    return np.column_stack([np.ones(len(matrix)), np.delete(matrix, firsts, axis=1)])


def _log_softmax(logits: Floats) -> Floats:
    return logits - log_sum_exp(logits, axis=1)[:, None]


def _spread(chances: Floats) -> Floats:
    """The covariance matrix of one draw from each row."""
    return chances[:, :, None] * (np.eye(chances.shape[1]) - chances[:, None, :])

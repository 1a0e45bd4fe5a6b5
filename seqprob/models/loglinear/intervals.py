"""Intervals for linear contrasts of penalised weights, with errors clustered by sequence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.metrics.paired import CONFIDENCE
from seqprob.utils.arrays import Floats, Ints

MANY_CLUSTERS = 50  # with fewer, the sandwich gets the usual correction, and Student's t
LEAST_INFORMATION = 2e-3  # a weight of something that never happens has less, and is no free parameter


@dataclass(frozen=True, eq=False)
class Clusters:
    """The independent units of the training data, for the sandwich estimator."""

    labels: Ints  # of each token
    scales: Floats  # of each token: a row that counts three times is three clusters, so it gets √3
    count: int

    @classmethod
    def of(cls, data: Encoded, order: Ints) -> Clusters:
        seen = Observations.of(data)
        scales = np.sqrt(seen.weights) if seen.counted else seen.weights
        rows = np.repeat(np.arange(len(scales)), seen.lengths)[order]
        return cls(seen.clusters[rows], scales[rows], seen.count)

    def summing_matrix(self, span: slice) -> Any:
        """A sparse matrix that adds up the scores of these tokens for each cluster."""
        entries = self.labels[span], np.arange(len(self.labels[span]))
        return sparse.csr_array((self.scales[span], entries), (self.labels.max() + 1, len(entries[0])))

    @property
    def _student(self) -> tuple[float, float]:
        """The degrees of freedom, and the small-sample factor on the error. NaN for a single cluster."""
        if self.count >= MANY_CLUSTERS:
            return np.inf, 1.0
        if self.count > 1:
            return self.count - 1, (self.count / (self.count - 1)) ** 0.5
        return np.nan, np.nan

    @cached_property
    def multiplier(self) -> float:
        """How many standard errors make the margin."""
        freedom, correction = self._student
        return float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2)) * correction

    def p_value(self, standard_errors: float) -> float:
        freedom, correction = self._student
        return float(2 * special.stdtr(freedom, -abs(standard_errors) / correction))


class Estimates(NamedTuple):
    shift: Floats  # (contrasts,): the change in each when its penalty is lifted, by one Newton step
    error: Floats  # (contrasts,): the standard error of the shifted estimate


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The quadratic approximation of the log-likelihood at the fit, in some of the weights."""

    information: Floats  # (weights, weights): H
    gradient: Floats  # (weights,)
    scores: Floats  # (clusters, weights): the gradient of each cluster
    weights: Floats  # (weights,)
    ridge: Floats  # (weights,): the diagonal of Λ

    @cached_property
    def factor(self) -> Any:
        # The jitter keeps the diagonal above rounding error, even if the data's total weight is billions.
        diagonal = self.ridge + 1e-13 * self.information.diagonal().max(initial=0)
        return linalg.lu_factor(self.information + np.diag(diagonal), check_finite=False)

    def solve(self, right: Floats) -> Floats:
        return linalg.lu_solve(self.factor, right, check_finite=False)

    @property
    def rank(self) -> int:
        return int(np.sum(linalg.eigvalsh(self.information) > LEAST_INFORMATION))

    def estimates(self, contrasts: Floats, freed: Floats, *, conservative: bool) -> Estimates:
        """Cluster-robust estimates of `contrasts`, each with the penalty lifted along its column of `freed`.

        Both are (weights, contrasts). Without the lifting, a term that the penalty has shrunk away would seem
        known to have no effect. The sandwich estimate is too small where an outcome is rare, so a
        `conservative` error is never below the model-based one.
        """

        def dots(first: Floats, second: Floats) -> Floats:
            return np.einsum("ij,ij->j", first, second)

        # With Λ' = Λ − f fᵀ / prior, Sherman and Morrison's formula gives solved = (H + Λ')⁻¹ c.
        prior, solved_freed = (1 / self.ridge) @ freed**2, self.solve(freed)
        reduction = prior - dots(freed, solved_freed)  # the prior variance less the posterior variance
        is_known = reduction > 1e-9 * prior
        update = solved_freed * dots(contrasts, solved_freed) / np.where(is_known, reduction, 1)
        solved = self.solve(contrasts) + update
        along = dots(freed, solved)
        shift = (self.gradient - self.ridge * self.weights) @ solved + along * (self.weights @ freed) / prior

        scores = self.scores[self.scores.any(axis=1)]
        variance = np.sum((scores @ solved) ** 2, axis=0) + self.ridge @ solved**2 - along**2 / prior
        variance = np.maximum(variance, dots(contrasts, solved) if conservative else 0)
        return Estimates(np.where(is_known, shift, 0), np.where(is_known, np.abs(variance) ** 0.5, np.inf))

"""Intervals for linear contrasts of penalised weights, with errors clustered by sequence."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from seqprob.base.arrays import Floats, Ints
from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.metrics.paired import CONFIDENCE

MANY_CLUSTERS = 50  # with fewer, the sandwich gets the usual correction, and Student's t
LEAST_INFORMATION = 2e-3  # a weight of something that never happens has less, and is no free parameter


@dataclass(frozen=True, eq=False)
class Clusters:
    """What is independent in the training data."""

    labels: Ints  # of each token
    scales: Floats  # of each token: a row that counts three times is three clusters, so it gets √3
    count: int

    @classmethod
    def of(cls, data: Encoded, order: Ints) -> Clusters:
        seen = Observations.of(data)
        scales = np.sqrt(seen.weights) if seen.counted else seen.weights
        rows = np.repeat(np.arange(len(scales)), seen.lengths)[order]
        return cls(seen.clusters[rows], scales[rows], seen.count)

    def adder(self, span: slice) -> Any:
        """A sparse matrix that adds up the scores of these tokens for each cluster."""
        entries = self.labels[span], np.arange(len(self.labels[span]))
        return sparse.csr_array((self.scales[span], entries), (self.labels.max() + 1, len(entries[0])))

    @property
    def _student(self) -> tuple[float, float]:
        """The degrees of freedom, and the correction of the sandwich. NaN if there is only one cluster."""
        if self.count >= MANY_CLUSTERS:
            return np.inf, 1.0
        return (
            (self.count - 1, (self.count / (self.count - 1)) ** 0.5) if self.count > 1 else (np.nan, np.nan)
        )

    @cached_property
    def multiplier(self) -> float:
        """How many standard errors make the margin."""
        freedom, correction = self._student
        return float(special.stdtrit(freedom, (1 + CONFIDENCE) / 2)) * correction

    def p_value(self, standard_errors: float) -> float:
        freedom, correction = self._student
        return float(2 * special.stdtr(freedom, -abs(standard_errors) / correction))


class Estimates(NamedTuple):
    shift: Floats  # what each contrast would gain if the penalty did not pull on it
    error: Floats  # its standard error then


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log-likelihood near the fit, as a function of some weights."""

    information: Floats  # H
    gradient: Floats
    scores: Floats  # (clusters, weights): the gradient of each cluster
    weights: Floats
    ridge: Floats  # Λ

    @cached_property
    def factor(self) -> Any:
        # The addition stands above rounding, even for data with a total weight of billions.
        diagonal = self.ridge + 1e-13 * self.information.diagonal().max(initial=0)
        return linalg.lu_factor(self.information + np.diag(diagonal), check_finite=False)

    def solve(self, right: Floats) -> Floats:
        return linalg.lu_solve(self.factor, right, check_finite=False)

    @property
    def rank(self) -> int:
        return int(np.sum(linalg.eigvalsh(self.information) > LEAST_INFORMATION))

    def estimates(self, contrasts: Floats, freed: Floats, *, cautious: bool) -> Estimates:
        """Both are (weights, contrasts). For each, the penalty is lifted from `freed` and from nothing else.

        Without that, a term that the penalty has shrunk away would seem known to have no effect. The sandwich
        is too small where an outcome is rare, so a `cautious` error is never below the model's own.
        """

        def dots(first: Floats, second: Floats) -> Floats:
            return np.einsum("ij,ij->j", first, second)

        # With Λ' = Λ − f fᵀ / prior, Sherman and Morrison's formula gives solved = (H + Λ')⁻¹ c.
        prior, loosened = (1 / self.ridge) @ freed**2, self.solve(freed)
        learned = prior - dots(freed, loosened)
        is_known = learned > 1e-9 * prior
        solved = self.solve(contrasts) + loosened * dots(contrasts, loosened) / np.where(is_known, learned, 1)
        along = dots(freed, solved)
        shift = (self.gradient - self.ridge * self.weights) @ solved + along * (self.weights @ freed) / prior

        scores = self.scores[self.scores.any(axis=1)]
        variance = np.sum((scores @ solved) ** 2, axis=0) + self.ridge @ solved**2 - along**2 / prior
        variance = np.maximum(variance, dots(contrasts, solved) if cautious else 0)
        return Estimates(np.where(is_known, shift, 0), np.where(is_known, np.abs(variance) ** 0.5, np.inf))

"""The difference between two models on the same sequences, with its error."""

import math
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints

CONFIDENCE = 0.95


class Difference(NamedTuple):
    mean: float
    error: float  # the standard error
    margin: float  # half the width of the confidence interval

    @property
    def tied(self) -> bool:
        """Whether the interval holds zero. With one sequence there is no interval, and nothing is told."""
        return math.isfinite(self.mean) and not abs(self.mean) > self.margin + 1e-9


def paired_difference(
    scores: Floats, reference: Floats, weights: Floats, clusters: Ints | None = None
) -> Difference:
    """The weighted mean of `scores - reference`. Rows of one cluster count as one observation.

    Pairing cancels what both models find hard, which is most of the spread between sequences.
    """
    from scipy.special import stdtrit

    counted = weights > 0
    scores, reference, weights = scores[counted], reference[counted], weights[counted]
    if not np.isfinite(scores).all() or not np.isfinite(reference).all():
        return Difference(math.inf if np.isfinite(scores).all() else -math.inf, math.nan, math.nan)
    differences = scores - reference
    mean = float(np.average(differences, weights=weights))
    residuals = weights * (differences - mean)
    if clusters is not None:
        residuals = np.bincount(np.unique(clusters[counted], return_inverse=True)[1], residuals).astype(float)
    count = len(residuals)
    if count < 2:
        return Difference(mean, math.nan, math.nan)
    error = math.sqrt(count / (count - 1) * np.sum(residuals**2)) / float(weights.sum())
    return Difference(mean, error, error * float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)))

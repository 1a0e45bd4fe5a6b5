"""The mean of a value over sequences, with its error."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from seqprob.metrics.paired import CONFIDENCE, DIGITS, Estimate, paired_difference
from seqprob.utils.arrays import Floats, Ints


def mean_of(
    values: Floats, weights: Floats, clusters: Ints | None = None, *, counted: bool = False
) -> Estimate:
    """Weights, clusters and `counted` are as in `paired_difference`."""
    mean, error, margin = paired_difference(values, np.zeros(len(values)), weights, clusters, counted=counted)
    if np.isin(values, (0, 1)).all() and not math.isnan(margin):
        count = weights.sum() if counted else len(values if clusters is None else np.unique(clusters))
        ends = wilson_interval(min(mean, 1), count, NormalDist().inv_cdf((1 + CONFIDENCE) / 2))
        margin = max(margin, *(abs(float(end) - mean) for end in ends))
    return Estimate(mean, error, margin)


def wilson_interval(share: Any, count: Any, quantile: float) -> tuple[Floats, Floats]:
    """Wilson's (1927) score interval, for one share or for an array of them.

    Twenty successes in twenty have no sample variance, so the usual interval would have no width. scipy's
    `binomtest` has this interval, but takes only whole counts, and weighted shares need not give those.
    """
    shrinkage = quantile**2 / count
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half = np.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def digits_for(means: Floats) -> int:
    """How many decimals give the largest of these about three figures."""
    peak = float(np.nanmax(np.abs(means), initial=0))
    return DIGITS if not peak or 0.1 <= peak < 10 else int(np.clip(2 - np.floor(np.log10(peak)), 0, 12))


def columns_of(metric: str) -> list[str]:
    """A metric's columns in a study's table: the `Estimate` for a model's draws, then for held-out data."""
    return [f"{source}{metric}{part}" for source in ("", "holdout_") for part in ("", "_se", "_margin")]

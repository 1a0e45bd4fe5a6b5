"""The mean of a value over sequences, with its error."""

import math
from typing import NamedTuple

import numpy as np

from seqprob.metrics.paired import CONFIDENCE, DIGITS, paired_difference
from seqprob.utils.arrays import Floats, Ints


class Mean(NamedTuple):
    mean: float
    error: float  # the standard error
    margin: float  # a 95% interval lies within this of the mean

    def written(self, digits: int) -> str:
        """As "mean ± margin". A margin above zero is never rounded down to zero."""
        if math.isnan(self.margin):
            return f"{self.mean:z,.{digits}f}"
        margin = max(self.margin, 10**-digits) if self.margin else 0
        return f"{self.mean:z,.{digits}f} ± {margin:,.{digits}f}"


MISSING = Mean(math.nan, math.nan, math.nan)


def mean_of(values: Floats, weights: Floats, clusters: Ints | None = None, *, counted: bool = False) -> Mean:
    """Weights, clusters and `counted` are as in `paired_difference`."""
    mean, error, margin = paired_difference(values, np.zeros(len(values)), weights, clusters, counted=counted)
    if np.isin(values, (0, 1)).all() and not math.isnan(margin):
        count = weights.sum() if counted else len(values if clusters is None else np.unique(clusters))
        margin = max(margin, _wilson_margin(min(mean, 1), float(count)))
    return Mean(mean, error, margin)


def _wilson_margin(share: float, count: float) -> float:
    """The distance from a share to the far end of Wilson's score interval.

    Twenty successes in twenty have no sample variance, so the usual interval would have no width. scipy's
    `binomtest` has this interval, but takes only whole counts, and weighted shares need not give those.
    """
    from scipy.special import ndtri

    shrinkage = float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / count  # z² / n
    half = math.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return half + abs((share + shrinkage / 2) / (1 + shrinkage) - share)


def digits_for(means: Floats) -> int:
    """How many decimals give the largest of these about three figures."""
    peak = float(np.nanmax(np.abs(means), initial=0))
    return DIGITS if not peak or 0.1 <= peak < 10 else int(np.clip(2 - np.floor(np.log10(peak)), 0, 12))


def columns_of(metric: str) -> list[str]:
    """A metric's columns in a study's table: a `Mean` of a model's draws, then one of the held-out data."""
    return [f"{source}{metric}{part}" for source in ("", "holdout_") for part in ("", "_se", "_margin")]

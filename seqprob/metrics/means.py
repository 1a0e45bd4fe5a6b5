"""The mean of a value over sequences, with its error."""

import math
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.metrics.paired import CONFIDENCE, DIGITS, paired_difference


class Mean(NamedTuple):
    mean: float
    error: float  # the standard error
    margin: float  # a 95% interval lies within this of the mean

    def written(self, digits: int) -> str:
        """No margin is shown as zero, unless it is."""
        if math.isnan(self.margin):
            return f"{self.mean:z,.{digits}f}"
        return f"{self.mean:z,.{digits}f} ± {self.margin and max(self.margin, 10**-digits):,.{digits}f}"


MISSING = Mean(math.nan, math.nan, math.nan)


def mean_of(values: Floats, weights: Floats, clusters: Ints | None = None, *, counted: bool = False) -> Mean:
    """Weights, clusters and `counted` are as in `paired_difference`."""
    mean, error, margin = paired_difference(values, np.zeros(len(values)), weights, clusters, counted=counted)
    if np.isin(values, (0, 1)).all() and not math.isnan(margin):
        count = weights.sum() if counted else len(values if clusters is None else np.unique(clusters))
        margin = max(margin, _wilson_reach(min(mean, 1), float(count)))
    return Mean(mean, error, margin)


def _wilson_reach(share: float, count: float) -> float:
    """To the far end of Wilson's interval. Twenty successes in twenty have no spread, but leave doubt."""
    from scipy.special import ndtri

    pull = float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / count
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return half + abs((share + pull / 2) / (1 + pull) - share)


def digits_for(means: Floats) -> int:
    """How many decimals give the largest of these about three figures."""
    peak = float(np.nanmax(np.abs(means), initial=0))
    return DIGITS if not peak or 0.1 <= peak < 10 else int(np.clip(2 - np.floor(np.log10(peak)), 0, 12))


def columns_of(metric: str) -> list[str]:
    """A metric's columns in a study's table: a `Mean` of a model's draws, then one of the held-out data."""
    return [f"{source}{metric}{part}" for source in ("", "holdout_") for part in ("", "_se", "_margin")]

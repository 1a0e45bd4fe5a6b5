"""The mean of a value over sequences, with its error."""

import math

import numpy as np

from seqprob.metrics.paired import DIGITS, Estimate, paired_difference
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.intervals import student, wilson_interval


def mean_of(
    values: Floats, weights: Floats, clusters: Ints | None = None, *, counted: bool = False
) -> Estimate:
    """Weights, clusters and `counted` are as in `paired_difference`."""
    mean, error, margin = paired_difference(values, np.zeros(len(values)), weights, clusters, counted=counted)
    if np.isin(values, (0, 1)).all() and not math.isnan(margin):
        count = weights.sum() if counted else len(values if clusters is None else np.unique(clusters))
        ends = wilson_interval(min(mean, 1), count, student(math.inf))
        margin = max(margin, *(abs(float(end) - mean) for end in ends))
    return Estimate(mean, error, margin)


def digits_for(means: Floats) -> int:
    """How many decimals give the largest of these about three figures."""
    peak = float(np.nanmax(np.abs(means), initial=0))
    return DIGITS if not peak or 0.1 <= peak < 10 else int(np.clip(2 - np.floor(np.log10(peak)), 0, 12))


def columns_of(metric: str) -> list[str]:
    """A metric's columns in a study's table: the `Estimate` for a model's draws, then for held-out data."""
    return [f"{source}{metric}{part}" for source in ("", "holdout_") for part in ("", "_se", "_margin")]

"""The difference between two models on the same data, with its error."""

import math
from typing import NamedTuple

import numpy as np

from seqprob.data.observations import Observations
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.intervals import student

DIGITS = 3  # to which nats per token are shown


class Estimate(NamedTuple):
    """A mean, or a mean difference between two models."""

    mean: float
    error: float = math.nan  # the standard error
    margin: float = math.nan  # the 95% interval lies within this of the mean

    @property
    def shown(self) -> tuple[float, float]:
        """The absolute difference and the margin as they are printed. The margin is at least 0.001."""
        return round(abs(self.mean), DIGITS), max(round(self.margin, DIGITS), 10**-DIGITS)

    @property
    def tied(self) -> bool:
        """Whether the printed interval reaches zero, so that words and digits agree.

        A difference that rounds to 0.001 or less is always a tie, and so is a finite one with no interval.
        """
        size, margin = self.shown
        return math.isfinite(self.mean) and not size > margin

    @property
    def is_clear_gain(self) -> bool:
        return self.mean > 0 and not self.tied

    def written(self, digits: int) -> str:
        """As "mean ± margin", with its sign. A margin above zero is never rounded down to zero."""
        if math.isnan(self.margin):
            return f"{self.mean:z,.{digits}f}"
        margin = max(self.margin, 10**-digits) if self.margin else 0
        return f"{self.mean:z,.{digits}f} ± {margin:,.{digits}f}"

    def __str__(self) -> str:
        return "{:.3f} ± {:.3f}".format(*self.shown)


MISSING = Estimate(math.nan)


def gain(scores: Floats, reference: Floats, seen: Observations) -> Estimate:
    """By how many nats per token one model beats another, from each one's score of each token."""
    totals = seen.data.totals(scores), seen.data.totals(reference)
    return paired_difference(*totals, seen.weights, seen.clusters, seen.lengths, counted=seen.counted)


def paired_difference(
    scores: Floats,
    reference: Floats,
    weights: Floats,
    clusters: Ints | None = None,
    sizes: Ints | None = None,
    *,
    counted: bool = False,
) -> Estimate:
    """The mean difference Σ w (score - reference) / Σ w size, with a jackknife error and a t interval.

    Pairing cancels what both models find hard, which is most of the spread between sequences. Leaving out
    observation i moves the mean by d_i = r_i / (total (1 - h_i)), where r_i is its residual and h_i its share
    of the total size, and the squared error is (n - 1) / n Σ d_i². The degrees of freedom are Kish's
    effective count, 1 / Σ h_i², less one, since a few long sequences may hold most of the tokens.

    Args:
        scores: (rows,) One model's values.
        reference: (rows,) The other's.
        weights: (rows,) Rows of weight zero are left out.
        clusters: (rows,) Rows of one cluster are one observation. With None, each row is one.
        sizes: (rows,) Each row's number of tokens, for a mean per token. None gives a mean per row, and
            takes every h_i as 1 / n.
        counted: Whether a row is as many observations as its weight, in place of `clusters`.
    """
    kept = weights > 0
    scores, reference, weights = scores[kept], reference[kept], weights[kept]
    if not np.isfinite(scores).all() or not np.isfinite(reference).all():
        return Estimate(math.inf if np.isfinite(scores).all() else -math.inf)
    differences, lengths = scores - reference, np.ones(len(weights)) if sizes is None else sizes[kept]
    total = float(weights @ lengths)
    mean = float(weights @ differences) / total
    residuals, shares, repeats = differences - mean * lengths, lengths / total, weights
    if not counted:
        labels = (
            np.arange(len(weights)) if clusters is None else np.unique(clusters[kept], return_inverse=True)[1]
        )
        residuals, shares = (
            np.bincount(labels, weights * each).astype(float) for each in (residuals, shares)
        )
        repeats = np.ones(len(shares))
    count = float(repeats @ (shares > 0))
    if count < 2:
        return Estimate(mean)
    if sizes is None:
        shares = np.full(len(repeats), 1 / count)
    error = math.sqrt((count - 1) / count * repeats @ (residuals / (1 - shares)) ** 2) / total
    degrees = max(1 / float(repeats @ shares**2) - 1, 1)
    return Estimate(mean, error, error * float(student(degrees)))

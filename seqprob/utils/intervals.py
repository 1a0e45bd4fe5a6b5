"""Student's quantile, and Wilson's interval for a share."""

from typing import Any

import numpy as np

from seqprob.utils.arrays import Floats

CONFIDENCE = 0.95


def student(freedom: Any, level: float = CONFIDENCE) -> Any:
    """How many standard errors make the margin of an interval. Infinite freedom gives the normal quantile."""
    from scipy.special import stdtrit

    return stdtrit(freedom, (1 + level) / 2)


def wilson_interval(share: Any, count: Any, quantile: Any) -> tuple[Floats, Floats]:
    """Wilson's (1927) score interval, for one share or for an array of them. A count may be 0 or infinite.

    Twenty successes in twenty have no sample variance, so the usual interval would have no width. scipy's
    `binomtest` has this interval, but takes only whole counts, and weighted shares need not give those.
    """
    pull = quantile**2 / (count + quantile**2)
    centre = share + pull * (0.5 - share)
    half = np.sqrt(pull * (1 - pull) * share * (1 - share) + pull**2 / 4)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)


def effective_count(share: Floats, error: Floats) -> Floats:
    """The number of independent trials that gives a share this standard error."""
    with np.errstate(over="ignore"):
        return np.divide(share * (1 - share), error**2, np.full(error.shape, np.inf), where=error**2 != 0)

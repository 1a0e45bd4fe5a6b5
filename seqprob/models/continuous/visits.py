"""What the steps of a corpus say of its visits: the waits between them, and the covariates meanwhile."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from seqprob.data.covariates import Value
from seqprob.models.covariates import Covariate
from seqprob.utils.arrays import Bools, Floats
from seqprob.utils.errors import warn

TYPICAL_WAITS = 16


def design_matrix(covariates: Sequence[Covariate], values: Sequence[list[Value] | None], rows: int) -> Floats:
    """A column of ones, then the covariates, less their training means. A first level has no column."""
    columns = [np.ones((rows, 1))]
    for each, own in zip(covariates, values, strict=True):
        coded = np.zeros((rows, each.width))  # the mean, which also serves for what is not known
        if own is not None:
            coded, is_new = each.code(own)
            coded[:, each.width - len(each.levels) :] -= each.shares
            coded[is_new] = 0
            if new := [own[row] for row in np.flatnonzero(is_new) if own[row] is not None]:
                warn(
                    f"Training never saw the covariate {each.name!r} as {new[0]!r:.40}, so it gets the mean."
                )
        columns.append(coded[:, each.mean is None :])
    return np.hstack(columns)


def typical_waits(waits: Floats, weights: Floats, is_visit: Bools) -> Floats:
    """Even quantiles of the wait for a visit, by Kaplan and Meier, since a death cuts a wait short."""
    order = np.lexsort((~is_visit, waits))
    at_risk = np.cumsum(weights[order][::-1])[::-1]
    shares = 1 - np.cumprod(1 - (weights * is_visit)[order] / at_risk)
    places = np.searchsorted(shares, (np.arange(TYPICAL_WAITS) + 0.5) / TYPICAL_WAITS)
    return waits[order][np.minimum(places, len(waits) - 1)]

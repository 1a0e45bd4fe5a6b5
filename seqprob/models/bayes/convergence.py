"""Convergence diagnostics for MCMC, computed by ArviZ.

The method is that of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), "Rank-normalization, folding,
and localization: An improved R-hat for assessing convergence of MCMC", Bayesian Analysis 16(2), 667–718.
"""

from typing import NamedTuple

import numpy as np

from seqprob.utils.arrays import Floats

CONSTANT_RANGE = 1e-12  # draws that span less than this differ only by rounding


class Convergence(NamedTuple):
    r_hat: Floats  # (quantities,): the larger of the rank-normalised split R-hat and its folded form
    ess: Floats  # (quantities,): the bulk effective sample size


def convergence(values: Floats) -> Convergence:
    """Diagnose `values`, which is (quantities, chains, draws), with at least four draws in a chain.

    A constant has an R-hat of 1, and every draw counts. R-hat is infinite for chains that are stuck at
    different values, and NaN for a single chain of fewer than eight draws.
    """
    from arviz_stats.base import array_stats

    quantities, chains, draws = values.shape
    compared = values
    if chains == 1:  # ArviZ needs two chains, so the halves stand in for them
        compared = values[:, 0, draws % 2 :].reshape(quantities, 2, draws // 2)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant or a stuck chain has no variance
        r_hat = array_stats.rhat(compared, method="rank")
        ess = array_stats.ess(values, method="bulk")
    is_constant = np.ptp(values, axis=(1, 2)) < CONSTANT_RANGE
    return Convergence(np.where(is_constant, 1.0, r_hat), np.where(is_constant, chains * draws, ess))

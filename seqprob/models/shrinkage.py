"""Partial pooling: each unit's own counts, shrunk to the pool's probabilities.

A unit's probabilities are drawn from a Dirichlet distribution whose mean is the pool's. Its *concentration*
is how many counts the pool is worth: the larger it is, the less the units differ. In each function, `own`
is (..., outcomes), and `pooled` broadcasts against it.
"""

from collections.abc import Callable

import numpy as np

from seqprob.utils.arrays import Floats

CONCENTRATIONS = 0.1, 1e4  # the range; at the top, units hardly differ
PRECISION = 0.1  # of the logarithm of an estimate


def shrunk(own: Floats, pooled: Floats, concentration: float) -> Floats:
    """The posterior mean of each unit's probabilities."""
    return (own + concentration * pooled) / (own.sum(axis=-1, keepdims=True) + concentration)


def log_evidence(own: Floats, pooled: Floats, concentration: float, weights: Floats | float = 1.0) -> float:
    """The log-probability of all the units' outcomes in their order, with their own probabilities unknown.

    `weights` has one for each row of `own`.
    """
    from scipy.special import gammaln

    by_outcome, by_row = _differences(gammaln, own, pooled, concentration)
    return float(np.sum(weights * (by_outcome.sum(axis=-1) - by_row)))


def evidence_slopes(
    own: Floats, pooled: Floats, concentration: float, weights: Floats
) -> tuple[Floats, float]:
    """The derivatives of `log_evidence` by the logs of the pool's probabilities, and of the concentration."""
    from scipy.special import digamma

    by_outcome, by_row = _differences(digamma, own, pooled, concentration)
    slopes = concentration * pooled * by_outcome * weights[..., None]
    return slopes, float(slopes.sum() - concentration * np.sum(weights * by_row))


def _differences(
    f: Callable[..., Floats], own: Floats, pooled: Floats, concentration: float
) -> tuple[Floats, Floats]:
    """f(prior + counts) − f(prior), for each outcome and for each row's total."""
    seen, by_outcome = own > 0, np.zeros(own.shape)
    prior = concentration * np.broadcast_to(pooled, own.shape)[seen]
    by_outcome[seen] = f(own[seen] + prior) - f(prior)
    return by_outcome, f(own.sum(axis=-1) + concentration) - f(concentration)


def estimate_concentration(own: Floats, pooled: Floats) -> float:
    """The one that maximises the evidence (empirical Bayes)."""
    return best_concentration(lambda concentration: log_evidence(own, pooled, concentration))


def best_concentration(score: Callable[[float], float], precision: float = PRECISION) -> float:
    """The one with the highest score."""
    from scipy.optimize import minimize_scalar

    bounds, options = np.log(CONCENTRATIONS), {"xatol": precision}
    return float(np.exp(minimize_scalar(lambda log: -score(np.exp(log)), bounds=bounds, options=options).x))

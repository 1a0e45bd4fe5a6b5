"""Draws of a log-linear model's weights, from the normal distribution with their sandwich covariance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from seqprob.data.encoded import Encoded
from seqprob.inference.draws import FEWEST_DRAWS, Units
from seqprob.models.loglinear import kernels
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.units import Tally, scored
from seqprob.utils.arrays import Floats
from seqprob.utils.runtime import one_thread

if TYPE_CHECKING:
    from seqprob.models.loglinear.terms import Terms

MOST_CELLS, MOST_WEIGHTS = 4e6, 2**17  # tokens × outcomes, and weights; a larger fit gets no draws
STEPS = 20  # of conjugate gradients, which first settle the directions that move the probabilities most


@one_thread()
def drawn_changes(
    terms: Terms, keys: Any, coefficients: Floats, penalties: Floats, data: Encoded
) -> dict[str, Any] | None:
    """`changes`, (draws, weights): each solves (H + Λ) change = the units' scores in random proportions.

    So the covariance is never formed. Noise from the prior is added, for the bias that the penalty causes.
    """
    if len(data.tokens) * len(data.vocabulary) > MOST_CELLS or len(coefficients) > MOST_WEIGHTS:
        return None
    if (units := Units.of(data)).freedom < 0.5:
        return None
    covariates, spells = terms.coding.spells(data)
    design = DesignMatrix(terms, Facts.of(data, spells), covariates, keys)
    order, rng, ridge = design.order, np.random.default_rng(units.seed), penalties[design.block_of]
    probabilities = np.exp(design.log_probs(coefficients))
    squares = np.sum(probabilities**2, axis=1)
    weights = Tally.of(data).take(order).informative(squares)
    residuals = np.eye(design.outcomes)[data.tokens[order]] - probabilities
    # A rare step that came less often than the fit expects has too little variance in the units' scores.
    previous = np.where(data.positions > 0, np.roll(data.tokens, 1), design.outcomes)[order]
    expected, surplus = np.zeros((2, design.outcomes + 1, design.outcomes))
    np.add.at(expected, previous, probabilities * weights[:, None])
    np.add.at(surplus, previous, residuals * weights[:, None])
    lacking = np.sqrt(np.maximum(-surplus, 0)) / np.maximum(expected, 1)
    units = units._replace(labels=units.labels[order], weights=(units.weights * scored(data))[order])
    residuals *= units.weights[:, None]

    def product(vector: Floats) -> Floats:
        kernels.softmax_hessian_product(cells := design.logits(vector), probabilities, weights)
        return design.transposed(cells) + ridge * vector

    shape, diagonal = (len(ridge), len(ridge)), design.information(probabilities, weights) + ridge
    hessian = LinearOperator(shape, product, dtype=float)
    scaling = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
    changes = []
    for factors in units.bootstrap(FEWEST_DRAWS) - units.copies:
        shifts = (lacking * rng.standard_normal(lacking.shape))[previous]
        kernels.softmax_hessian_product(shifts, probabilities, weights)
        scores = design.transposed(residuals * factors[units.labels, None] + shifts)
        # A weight that the data says nothing of varies by at most 1, so that the impossible stays rare.
        prior = np.minimum(np.sqrt(ridge), ridge) * rng.standard_normal(len(ridge))
        changes.append(cg(hessian, scores + prior, M=scaling, rtol=1e-6, maxiter=STEPS)[0])
    once = _once(design, units, residuals, weights, 1 - squares)
    return {"changes": np.clip(changes, -50, 50).astype(np.float16), "freedom": units.freedom, "once": once}


def _once(design: DesignMatrix, units: Units, residuals: Floats, weights: Floats, spreads: Floats) -> Floats:
    """(strata,): one over the effective number of steps, which is lower where a unit's steps are alike."""
    size = design.terms.size
    visits, places = np.unique(units.labels * size + design.strata, return_inverse=True)
    squares = sum(np.bincount(places, own) ** 2 for own in residuals.T) * units.copies[visits // size]
    totals, single, spread = (
        np.bincount(design.strata, weights * each, size) + 1e-300 for each in (1, units.weights, spreads)
    )
    steps = np.maximum(np.bincount(visits % size, squares, size) / spread, single / totals)
    return np.where(totals > 1e-9, np.minimum(steps / totals, 1), 0)

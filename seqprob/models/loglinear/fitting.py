"""Fit the weights by L-BFGS, and each block's ridge penalty by maximising the evidence."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.blas import daxpy
from scipy.sparse.linalg import LinearOperator, cg

from seqprob.models.loglinear import kernels
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.utils.arrays import Bools, Floats, Ints

NO_PENALTY = 1e-6  # stands in for 0, so that the weight of something that never happens stays finite
INTERCEPT_PENALTY, PREVIOUS_PENALTY = 0.05, 0.5
PENALTY_RANGE = 0.02, 1e4
INITIAL_RANGE = 20, 1000  # narrower, so that the first guess neither frees nor freezes a block
GRID_SIZE = 10
HISTORY_SIZE = 6  # pairs of a step and its change in the gradient that L-BFGS remembers
SUFFICIENT_DECREASE = 1e-4  # Armijo's constant
MAX_STEP = 4  # lengthening goes up to this multiple of MacKay's step, and this factor on the penalty
LEAST_LEFT = 1e-3  # of a weight's curvature after centring, since the means drift as the fit goes on
TINY = 1e-12


class EffectiveParameters(NamedTuple):
    by_block: Floats  # (blocks,): γ
    step_factors: Floats  # (blocks,): Fisher scoring's step as a multiple of MacKay's

    @property
    def total(self) -> float:
        return float(self.by_block.sum())


class Curvature(NamedTuple):
    probabilities: Floats  # (tokens, outcomes)
    information: Floats  # (weights,): the diagonal of the loss's Hessian
    overlaps: Floats  # (pairs,): its entries for the design's `overlaps`, roughly


class RidgeFit:
    """Minimises  −Σ weight · log p(token) + ½ Σ penalty · coefficient².

    `start` is the initial coefficients and each block's penalty. `offset` is (tokens, outcomes), in the
    design's order, and is added to the logits.
    """

    def __init__(
        self,
        design: DesignMatrix,
        tokens: Ints,
        weights: Floats,
        seed: int,
        start: tuple[Floats, Floats] | None = None,
        offset: Floats | None = None,
    ) -> None:
        self.design, self.seed, self.offset = design, seed, offset
        self.tokens, self.weights = tokens[design.order].astype(np.int64), weights[design.order]
        self.targets = np.arange(len(tokens)) * design.outcomes + self.tokens
        self.residuals = np.empty(design.cells.shape)

        self.coefficients, self.penalties = start or (self._initial_coefficients(), self._initial_penalties())
        self.loss, self.gradient = self.evaluate(self.coefficients)
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=HISTORY_SIZE)
        self.simulated = np.zeros_like(self.coefficients)
        if start is None and design.terms.penalty is None:
            starts_at_zero = [block.term not in ("", "previous") for block in design.terms.blocks]
            self.guess_penalties(starts_at_zero, INITIAL_RANGE)

    def _initial_penalties(self) -> Floats:
        terms = self.design.terms
        usual = PREVIOUS_PENALTY if terms.penalty is None else max(terms.penalty, NO_PENALTY)
        penalties = np.full(len(terms.blocks), float(usual))
        penalties[0] = min(usual, INTERCEPT_PENALTY)
        return penalties

    def _initial_coefficients(self) -> Floats:
        """Start from a smoothed chain, so that the other terms get only what that leaves unexplained."""
        design = self.design
        counts = np.zeros((design.terms.size, design.outcomes))
        np.add.at(counts, (design.strata, self.tokens), self.weights)
        overall = counts.sum(axis=0) + 0.5
        overall /= overall.sum()
        logs = np.log(overall)[None]
        if design.terms.is_crossed:
            logs = np.vstack([logs, np.log(counts[design.keys[1]] / overall + 1)])
        coefficients = np.zeros(len(design.block_of))
        coefficients[: logs.size] = (logs - logs.mean(axis=1, keepdims=True)).ravel()
        return coefficients

    def evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        """The loss without the penalty, and its gradient."""
        self._cached_curvature: Curvature | None = None
        cells, totals = self.design.logits(coefficients, self.residuals), np.empty(len(self.tokens))
        if self.offset is not None:
            cells += self.offset
        logits = cells.ravel()[self.targets]
        # Single precision is three times as fast, and only a fixed penalty is fitted to the last digit.
        np.exp(cells, out=cells, dtype=np.float32 if self.design.terms.penalty is None else np.float64)
        kernels.to_residuals(cells, self.tokens, self.weights, totals)
        return float(self.weights @ (np.log(totals) - logits)), self.design.transposed(cells)

    def probabilities(self) -> Floats:
        """(tokens, outcomes), at the coefficients that were evaluated last."""
        probabilities = self.residuals / self.weights[:, None]
        probabilities.ravel()[self.targets] += 1
        return np.clip(probabilities, 0, 1, out=probabilities)

    def curvature(self) -> Curvature:
        """At the coefficients that were evaluated last."""
        if self._cached_curvature is None:
            probabilities = self.probabilities()
            information = self.design.information(probabilities, self.weights)
            totals = self.design.layout.totals(self.weights[:, None] * probabilities * (1 - probabilities))
            sums = [(a @ b).ravel() for a, b in zip(self.design.overlaps.summing, totals, strict=True)]
            self._cached_curvature = Curvature(probabilities, information, np.concatenate(sums))
        return self._cached_curvature

    def _preconditioner(self, ridge: Floats) -> Any:
        """A sparse R, for which R Rᵀ is roughly (H + Λ)⁻¹.

        Much of what a weight does, its stratum's intercept could do too. So each feature is centred within
        the strata, and then scaled by what is left of its curvature. That saves most of the steps.
        """
        (_, information, shared), (_, bases, others) = self.curvature(), self.design.overlaps
        means, every = shared / (information + ridge)[bases], np.arange(len(ridge), dtype=np.int32)
        left = information - np.bincount(others, shared * means, len(ridge))
        scales = (np.maximum(left, LEAST_LEFT * information) + ridge) ** -0.5
        entries = np.append(every, bases), np.append(every, others)
        return sparse.coo_array((np.append(scales, -means * scales[others]), entries))

    def minimise(self, steps: int, tolerance: float) -> bool:
        """Up to `steps` of preconditioned L-BFGS. Returns whether it has converged.

        scipy's L-BFGS-B is slower (benchmarks/loglinear.py), and cannot keep its history between calls.
        """
        ridge = self.penalties[self.design.block_of]
        root = self._preconditioner(ridge)
        back = root.T
        # The pairs leave the penalty out, so they still serve when that has changed.
        pairs = deque(((step, change + ridge * step) for step, change in self.pairs), maxlen=HISTORY_SIZE)
        for _ in range(steps):
            penalty_gradient = ridge * self.coefficients
            objective = self.loss + penalty_gradient @ self.coefficients / 2
            slope = self.gradient + penalty_gradient
            if np.sum((back @ slope) ** 2) < tolerance:
                return True
            step = -_two_loop_recursion(slope, root, back, pairs)
            while True:  # backtracking line search
                moved = self.coefficients + step
                loss, gradient = self.evaluate(moved)
                if loss + ridge * moved @ moved / 2 <= objective + SUFFICIENT_DECREASE * (slope @ step):
                    break
                if abs(slope @ step) < 1e-15 * objective or not np.isfinite(step).all():
                    return True  # rounding hides any further gain
                step *= 0.4
            change = gradient - self.gradient
            if step @ change > 0:
                self.pairs.append((step, change))
                pairs.append((step, change + ridge * step))
            self.coefficients, self.loss, self.gradient = moved, loss, gradient
        return False

    def effective_parameters(self, steps: int) -> EffectiveParameters:
        """Each block's effective number of parameters, γ = tr[(H + Λ)⁻¹ H], by simulation.

        The diagonal of H alone would count twice what two blocks can both explain, so it is only a cap.
        """
        design = self.design
        information, ridge = self.curvature().information, self.penalties[design.block_of]
        # The intercept and `previous` are large and well determined. Simulating them only slows the solver.
        unsimulated = 2 if design.terms.is_crossed else 1
        self._simulate(steps, design.block_of >= unsimulated)

        determined = information * (1 / (information + ridge))  # the share of each weight that the data sets
        # Adding one number to all of a context's weights changes nothing, so one of them is not free.
        rows = determined[: design.split].reshape(-1, design.outcomes)
        redundant = np.bincount(
            design.block_of[: design.split : design.outcomes], rows.max(axis=1) ** 2, len(design.keys)
        )
        diagonal = self._by_block(determined) - redundant
        by_block = np.minimum(diagonal, self._by_block(ridge * self.simulated**2))
        by_block[:unsimulated] = diagonal[:unsimulated]
        step_factors = self._by_block(determined) / (self._by_block(determined**2) + TINY)
        return EffectiveParameters(by_block, step_factors)

    def _simulate(self, steps: int, is_drawn: Bools) -> None:
        """Set `simulated` to w, the fit to weights from the prior under noise like the data's.

        It solves (H + Λ) w = H · truth + noise by `steps` of conjugate gradients, where the covariance of the
        truth is Λ⁻¹ and that of the noise is H. Then E[penalty · ‖w‖²] = γ. The random signs are the same
        each time, so the last solution is a good start.
        """
        design, rng = self.design, np.random.default_rng(self.seed)
        probabilities, ridge = self.curvature().probabilities, self.penalties[design.block_of]

        def signs(*shape: int) -> Ints:
            return rng.integers(2, size=shape, dtype=np.int8) * 2 - 1

        cells = np.sqrt(self.weights[:, None] * probabilities)
        cells *= signs(*cells.shape)
        cells -= probabilities * cells.sum(axis=1, keepdims=True)
        noise = design.transposed(cells)
        truth = signs(len(ridge)) / np.sqrt(ridge) * is_drawn

        def hessian_product(vector: Floats) -> Floats:
            kernels.softmax_hessian_product(design.logits(vector, cells), probabilities, self.weights)
            return design.transposed(cells)

        self.simulated = _conjugate_gradients(
            lambda vector: hessian_product(vector) + ridge * vector,
            start=self.simulated,
            residual=noise + hessian_product(truth - self.simulated) - ridge * self.simulated,
            root=self._preconditioner(ridge),
            steps=steps,
        )

    def guess_penalties(self, blocks: Sequence[bool], limits: tuple[float, float]) -> None:
        """For blocks whose weights are all zero: maximise the evidence on a grid, with a diagonal Hessian."""
        design, grid = self.design, np.geomspace(*limits, GRID_SIZE)
        information = self.curvature().information
        for block in np.flatnonzero(blocks):
            own = design.block_of == block
            slopes, ratios = self.gradient[own] ** 2, information[own] / grid[:, None]
            evidence = np.sum(slopes / grid[:, None] / (1 + ratios) - np.log1p(ratios), axis=1)
            self.penalties[block] = grid[evidence.argmax()]

    def update_penalties(self, effective: EffectiveParameters) -> None:
        """A step towards MacKay's (1992) fixed point, where penalty · ‖weights‖² = γ.

        His own step is slow for a block that the data says little of, so Fisher scoring lengthens it.
        """
        penalised = self.penalties * self._by_block(self.coefficients**2)
        ratio = (penalised + TINY**2) / (effective.by_block + TINY)
        lengthened = 1 + np.clip(effective.step_factors, 1, MAX_STEP) * (ratio - 1)
        ratio = np.clip(lengthened, np.minimum(ratio, 1 / MAX_STEP), np.maximum(ratio, MAX_STEP))
        self.penalties[1:] = np.clip(self.penalties / ratio, *PENALTY_RANGE)[1:]

    def _by_block(self, values: Floats) -> Floats:
        return np.bincount(self.design.block_of, values, len(self.penalties)).astype(np.float64)


def _conjugate_gradients(
    product: Callable[[Floats], Floats], start: Floats, residual: Floats, root: Any, steps: int
) -> Floats:
    """Solve A x = b, given `product` by A, `residual` = b − A · start, and the `root` of a preconditioner.

    That is applied on both sides, so that scipy stops on the preconditioned residual.
    """
    back = root.T
    scaled = LinearOperator(root.shape, lambda vector: back @ product(root @ vector), dtype=float)
    correction, _ = cg(scaled, back @ residual, rtol=0, atol=TINY**0.5, maxiter=steps)
    return start + root @ correction


def _two_loop_recursion(slope: Floats, root: Any, back: Any, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """L-BFGS's two-loop recursion (Nocedal and Wright, algorithm 7.4): about H⁻¹ · slope."""
    if not pairs:
        return 0.1 * (root @ (back @ slope))
    result, rates = slope.copy(), []
    for step, change in reversed(pairs):
        curvature = step @ change
        rates.append((step @ result / curvature, curvature))
        daxpy(change, result, a=-rates[-1][0])
    result = root @ (back @ result) * (rates[0][1] / np.sum((back @ pairs[-1][1]) ** 2))
    for (step, change), (rate, curvature) in zip(pairs, reversed(rates), strict=True):
        daxpy(step, result, a=rate - change @ result / curvature)
    return result

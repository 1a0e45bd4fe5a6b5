"""Fit the weights by L-BFGS, and each block's ridge penalty by maximising the evidence."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from seqprob.base.arrays import Floats, Ints
from seqprob.models.loglinear import kernels
from seqprob.models.loglinear.design import Design

NO_PENALTY = 1e-6  # keeps finite the weight of something that never happens
INTERCEPT_PENALTY, PREVIOUS_PENALTY = 0.05, 0.5
PENALTY_RANGE = 0.02, 1e4
FIRST_RANGE = 20, 1000  # a first guess rules no block in or out
GUESSES = 10
PAIRS = 6  # of steps and changes in the gradient that L-BFGS remembers
SUFFICIENT_DECREASE = 1e-4
LONGEST_STEP = 4  # of a penalty, as a factor and as a multiple of MacKay's
TINY = 1e-12


class Freedom(NamedTuple):
    blocks: Floats  # the effective number of parameters of each
    slowness: Floats  # by what factor MacKay's step falls short of Fisher scoring's


class Fit:
    """Minimises  −Σ weight · log p(token) + ½ Σ penalty · coefficient².

    `start` is the first coefficients and each block's penalty. `offset` is added to the logits.
    """

    def __init__(
        self,
        design: Design,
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

        self.coefficients, self.penalties = start or (self._chain(), self._first_penalties())
        self.loss, self.gradient = self._evaluate(self.coefficients)
        self.pairs: deque[tuple[Floats, Floats]] = deque(maxlen=PAIRS)
        self.simulated = np.zeros_like(self.coefficients)
        if start is None and design.terms.penalty is None:
            self.guess_penalties(
                [block.term not in ("", "previous") for block in design.terms.blocks], FIRST_RANGE
            )

    def _first_penalties(self) -> Floats:
        terms = self.design.terms
        usual = PREVIOUS_PENALTY if terms.penalty is None else max(terms.penalty, NO_PENALTY)
        penalties = np.full(len(terms.blocks), float(usual))
        penalties[0] = min(usual, INTERCEPT_PENALTY)
        return penalties

    def _chain(self) -> Floats:
        """Start from a smoothed chain, so that the other terms get only what that leaves unexplained."""
        design = self.design
        counts = np.zeros((design.terms.size, design.outcomes))
        np.add.at(counts, (design.channels, self.tokens), self.weights)
        overall = counts.sum(axis=0) + 0.5
        overall /= overall.sum()
        logs = np.log(overall)[None]
        if design.terms.is_crossed:
            logs = np.vstack([logs, np.log(counts[design.keys[1]] / overall + 1)])
        coefficients = np.zeros(len(design.block_of))
        coefficients[: logs.size] = (logs - logs.mean(axis=1, keepdims=True)).ravel()
        return coefficients

    def _evaluate(self, coefficients: Floats) -> tuple[float, Floats]:
        """The loss without the penalty, and its gradient."""
        self._known: tuple[Floats, Floats] | None = None
        cells, totals = self.design.logits(coefficients, self.residuals), np.empty(len(self.tokens))
        if self.offset is not None:
            cells += self.offset
        logits = cells.ravel()[self.targets]
        kernels.to_residuals(np.exp(cells, out=cells), self.tokens, self.weights, totals)
        return float(self.weights @ (np.log(totals) - logits)), self.design.transposed(cells)

    def probabilities(self) -> Floats:
        """At the point that was evaluated last."""
        probabilities = self.residuals / self.weights[:, None]
        probabilities.ravel()[self.targets] += 1
        return np.clip(probabilities, 0, 1, out=probabilities)

    def _local(self) -> tuple[Floats, Floats]:
        """The probabilities there, and the Hessian's diagonal."""
        if self._known is None:
            self._known = (found := self.probabilities()), self.design.information(found, self.weights)
        return self._known

    def descend(self, steps: int, tolerance: float) -> bool:
        """Up to `steps` of L-BFGS, scaled by the Hessian's diagonal. Returns whether it has converged."""
        ridge = self.penalties[self.design.block_of]
        scale = 1 / (self._local()[1] + ridge)
        # The pairs leave the penalty out, so they still serve when that has changed.
        pairs = deque(((step, change + ridge * step) for step, change in self.pairs), maxlen=PAIRS)
        for _ in range(steps):
            pull = ridge * self.coefficients
            objective, slope = self.loss + pull @ self.coefficients / 2, self.gradient + pull
            if slope**2 @ scale < tolerance:
                return True
            step = -_newton_step(slope, scale, pairs)
            while True:
                moved = self.coefficients + step
                loss, gradient = self._evaluate(moved)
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

    def freedom(self, steps: int) -> Freedom:
        """Each block's effective number of parameters, γ = tr[(H + Λ)⁻¹ H], by simulation.

        Weights drawn from the prior, with noise like the data's, are fitted by `steps` of conjugate
        gradients, and then E[penalty · ‖fit‖²] = γ. The diagonal of H alone would count twice what two blocks
        can both explain. The draws are the same each time, so the last solution is a good start.
        """
        design, rng = self.design, np.random.default_rng(self.seed)
        (probabilities, information), ridge = self._local(), self.penalties[design.block_of]

        def signs(*shape: int) -> Ints:
            return rng.integers(2, size=shape, dtype=np.int8) * 2 - 1

        cells = np.sqrt(self.weights[:, None] * probabilities)
        cells *= signs(*cells.shape)
        cells -= probabilities * cells.sum(axis=1, keepdims=True)
        noise = design.transposed(cells)

        def curvature(direction: Floats) -> Floats:
            kernels.through_softmax(design.logits(direction, cells), probabilities, self.weights)
            return design.transposed(cells)

        # The chain's weights are large and well known. Drawing them too would only slow the solver down.
        chain = 1 + design.terms.is_crossed
        truth = signs(len(ridge)) / np.sqrt(ridge) * (design.block_of >= chain)
        fit, scale = self.simulated, 1 / (information + ridge)
        rest = noise + curvature(truth - fit) - ridge * fit
        direction, size = scale * rest, scale * rest @ rest
        for _ in range(steps):
            if size < TINY:
                break
            response = curvature(direction) + ridge * direction
            rate = size / (direction @ response)
            fit, rest, before = fit + rate * direction, rest - rate * response, size
            size = scale * rest @ rest
            direction = scale * rest + size / before * direction
        self.simulated = fit

        known = information * scale
        # Adding one number to all of a context's weights changes nothing, so one of them is not free.
        rows = known[: design.split].reshape(-1, design.outcomes)
        spare = np.bincount(
            design.block_of[: design.split : design.outcomes], rows.max(axis=1) ** 2, len(design.keys)
        )
        most = self._by_block(known) - spare
        blocks = np.concatenate([most[:chain], np.minimum(most, self._by_block(ridge * fit**2))[chain:]])
        return Freedom(blocks, self._by_block(known) / (self._by_block(known**2) + TINY))

    def guess_penalties(self, blocks: Sequence[bool], limits: tuple[float, float]) -> None:
        """For blocks whose weights are all zero: the best on a grid, were the loss a sum of parabolas."""
        design, grid = self.design, np.geomspace(*limits, GUESSES)
        _, information = self._local()
        for block in np.flatnonzero(blocks):
            own = design.block_of == block
            slopes, ratios = self.gradient[own] ** 2, information[own] / grid[:, None]
            evidence = np.sum(slopes / grid[:, None] / (1 + ratios) - np.log1p(ratios), axis=1)
            self.penalties[block] = grid[evidence.argmax()]

    def update_penalties(self, freedom: Freedom) -> None:
        """A step towards MacKay's (1992) fixed point, where penalty · ‖weights‖² = γ.

        His own step is slow for a block that the data says little of, so Fisher scoring lengthens it.
        """
        ratio = (self.penalties * self._by_block(self.coefficients**2) + TINY**2) / (freedom.blocks + TINY)
        lengthened = 1 + np.clip(freedom.slowness, 1, LONGEST_STEP) * (ratio - 1)
        ratio = np.clip(lengthened, np.minimum(ratio, 1 / LONGEST_STEP), np.maximum(ratio, LONGEST_STEP))
        self.penalties[1:] = np.clip(self.penalties / ratio, *PENALTY_RANGE)[1:]

    def _by_block(self, values: Floats) -> Floats:
        return np.bincount(self.design.block_of, values, len(self.penalties)).astype(np.float64)


def _newton_step(slope: Floats, scale: Floats, pairs: deque[tuple[Floats, Floats]]) -> Floats:
    """L-BFGS's two-loop recursion (Nocedal and Wright, algorithm 7.4): about H⁻¹ · slope."""
    if not pairs:
        return 0.1 * scale * slope
    result, rates = slope.copy(), []
    for step, change in reversed(pairs):
        curvature = step @ change
        rates.append((step @ result / curvature, curvature))
        daxpy(change, result, a=-rates[-1][0])
    result *= scale * (rates[0][1] / (pairs[-1][1] ** 2 @ scale))
    for (step, change), (rate, curvature) in zip(pairs, reversed(rates), strict=True):
        daxpy(step, result, a=rate - change @ result / curvature)
    return result

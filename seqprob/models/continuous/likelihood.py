"""The likelihood of a chain in continuous time that is seen at visits, its gradient, and its maximum.

A move's rate in an interval is exp(design · coefficients). The rates make the generator Q, and the chances
of the states after a wait t are a row of exp(Qt) (Kalbfleisch and Lawless, 1985).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.runtime import spans

CELLS_AT_ONCE = 2**15  # so that the matrices stay in the processor's cache
VAGUE = 5.0  # a standard error of a log rate that leaves it open by a factor of 20,000 either way
FARTHEST = 200.0  # that a log rate may be from zero: a search may try anything
MOST_JUMPS = 1e8  # in one wait: a chain has settled by then, and rounding would take over
LEAST_INFORMATION = 1e-8  # in any direction, so that a flat one gives an endless interval


def exponentials(matrices: Floats) -> Floats:
    """exp of many small matrices that are not negative off their diagonals, by scaling and squaring.

    With the diagonal shifted up, no term of the series is negative. So nothing cancels: an impossible move
    gets exactly zero, and a very rare one keeps its digits. Equal rates, which defeat eigenvectors, are fine.
    """
    size, diagonal = matrices.shape[-1], np.einsum("nii->ni", matrices)
    shifts = -diagonal.min(axis=1)
    halvings = np.maximum(np.frexp(4 * shifts)[1], 0)
    small = (matrices + shifts[:, None, None] * np.eye(size)) * 0.5 ** halvings[:, None, None]
    total = np.broadcast_to(np.eye(size), small.shape)
    for power in range(min(max(9, size), 12), 0, -1):
        total = small @ total
        total *= 1 / power
        np.einsum("nii->ni", total)[:] += 1
    total *= np.exp(-shifts * 0.5**halvings)[:, None, None]
    for done in range(halvings.max(initial=0)):
        going = np.flatnonzero(halvings > done)
        total[going] = (part := total[going]) @ part
    return total


def generators(moves: Ints, rates: Floats, size: int) -> Floats:
    """(rows, states, states), from (moves, 2) pairs of states and their (rows, moves) rates."""
    matrices = np.zeros((len(rates), size, size))
    matrices[:, moves[:, 0], moves[:, 1]] = rates
    np.einsum("nii->ni", matrices)[:] = -matrices.sum(axis=2)
    return matrices


def rates_of(design: Floats, coefficients: Floats) -> Floats:
    return np.exp(np.clip(design @ coefficients, -FARTHEST, FARTHEST))


def bounded(waits: Floats, rates: Floats) -> Floats:
    return np.minimum(waits, MOST_JUMPS / rates.max(axis=1))


def batches(rows: int, size: int) -> list[slice]:
    return list(spans(rows, min(rows, rows * size**2 // CELLS_AT_ONCE) or 1))


class Maximum(NamedTuple):
    moves: Ints
    coefficients: Floats  # (columns of the design, moves)
    log_likelihood: float
    scores: Floats  # (intervals, coefficients): each one's gradient there


@dataclass(frozen=True)
class Intervals:
    """Pairs of neighbouring visits. Each array has an entry for each, but `is_exact` for each state."""

    sources: Ints
    targets: Ints
    waits: Floats
    design: Floats  # (intervals, columns), of which the first is 1
    weights: Floats
    is_exact: Bools

    def impossible(self, moves: Ints) -> Bools:
        """Which intervals these moves cannot explain."""
        size = len(self.is_exact)
        direct = np.eye(size)
        direct[moves[:, 0], moves[:, 1]] = 1
        reached = np.linalg.matrix_power(direct, size)[self.sources, self.targets] > 0
        at_once = self.is_exact[self.targets] & (direct[self.sources, self.targets] > 0)
        return ~np.where(self.waits > 0, reached, at_once)

    def crude_coefficients(self, moves: Ints) -> Floats:
        """As if every move had been made at a visit, and no covariate mattered."""
        size = len(self.is_exact)
        counts = np.bincount(self.sources * size + self.targets, self.weights, size**2).reshape(size, size)
        times = np.bincount(self.sources, self.weights * self.waits, size)[moves[:, 0]]
        rates = (counts[moves[:, 0], moves[:, 1]] + 0.5) / (times + self.waits.mean())
        return np.vstack([np.log(rates), np.zeros((self.design.shape[1] - 1, len(moves)))])

    def evaluate(self, moves: Ints, coefficients: Floats) -> Maximum:
        size, rates = len(self.is_exact), rates_of(self.design, coefficients)
        parts = [self._slopes(moves, rates[rows], rows) for rows in batches(len(rates), 2 * size)]
        values, slopes = map(np.concatenate, zip(*parts, strict=True))
        values = np.maximum(values, 1e-300)
        scores = self.design[:, :, None] * (slopes * rates / values[:, None])[:, None, :]
        return Maximum(
            moves, coefficients, float(self.weights @ np.log(values)), scores.reshape(len(rates), -1)
        )

    def _slopes(self, moves: Ints, rates: Floats, rows: slice) -> tuple[Floats, Floats]:
        """Each interval's likelihood, exp(Qt)[source] · last, and its derivative by each rate.

        `last` marks the target or, if that is exactly timed, holds the rates into it. The upper right block
        of exp([[Qt, last × source], [0, Qt]]) is the transposed derivative by Qt (Van Loan, 1978).
        """
        size, own, (origins, ends) = len(self.is_exact), np.arange(len(rates)), moves.T
        sources, targets, waits = self.sources[rows], self.targets[rows], bounded(self.waits[rows], rates)
        matrices, is_exact = generators(moves, rates, size), self.is_exact[targets, None]
        last = np.where(is_exact, matrices[own, :, targets], np.eye(size)[targets])
        blocks = np.zeros((len(own), 2 * size, 2 * size))
        blocks[:, :size, :size] = blocks[:, size:, size:] = matrices * waits[:, None, None]
        blocks[own, :size, size + sources] = last
        blocks = exponentials(blocks)
        chances, derivatives = blocks[own, sources, :size], blocks[:, :size, size:]
        slopes = waits[:, None] * (derivatives[:, ends, origins] - derivatives[:, origins, origins])
        slopes += (is_exact & (ends == targets[:, None])) * chances[:, origins]
        return np.sum(chances * last, axis=1), slopes

    def maximise(self, moves: Ints, start: Floats, gradient: float = 3e-4) -> Maximum:
        """BFGS, in coordinates in which the squared scores make the likelihood about a unit bowl."""
        from scipy.optimize import minimize

        found = [self.evaluate(moves, start)]
        basis = np.linalg.inv(np.linalg.cholesky(self.squared_scores(found[0]) + np.eye(start.size))).T

        def loss(place: Floats) -> tuple[float, Floats]:
            here = (
                self.evaluate(moves, start + (basis @ place).reshape(start.shape))
                if place.any()
                else found[0]
            )
            found[1:] = [max([*found, here], key=lambda each: each.log_likelihood)]
            return -here.log_likelihood, -(self.weights @ here.scores) @ basis

        minimize(loss, np.zeros(start.size), jac=True, method="BFGS", options={"gtol": gradient})
        return found[-1]

    def squared_scores(self, best: Maximum) -> Floats:
        return (best.scores.T * self.weights) @ best.scores

    def information(self, best: Maximum) -> Floats:
        """The observed information, by differences of the exact gradient."""
        nudges = 1e-6 * np.eye(best.coefficients.size).reshape(-1, *best.coefficients.shape)
        scores = (self.evaluate(best.moves, best.coefficients + nudge).scores for nudge in nudges)
        changes = np.array([self.weights @ (best.scores - each) for each in scores])
        return (changes + changes.T) / 2e-6


def inverted(information: Floats) -> Floats:
    values, vectors = np.linalg.eigh(information)
    return (vectors / np.maximum(values, LEAST_INFORMATION)) @ vectors.T

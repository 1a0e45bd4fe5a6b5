"""How many posterior draws a fit makes, and plain operations on arrays of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqprob.utils.arrays import Floats, Ints, log_sum_exp
from seqprob.utils.errors import SeqprobError


@dataclass(frozen=True)
class Effort:
    """The settings of `BayesianModel` with these names, once their defaults are filled in."""

    draws: int
    chains: int
    steps: int


def reweighted(log_weights: Floats, probabilities: Floats) -> Floats:
    """Bayes' rule for (rows, components). An impossible outcome leaves a row's weights alone."""
    updated = log_weights + np.log(np.where(probabilities > 0, probabilities, 1))
    return updated - log_sum_exp(updated, axis=1)[:, None]


def matching_orders(counts: Floats) -> Ints:
    """Undo label switching: (draws, states), each draw's states in a common order, most used first.

    `counts` is (draws, states, features): how often each state is expected to explain each feature. Each
    draw is assigned to a reference, first one draw and then the mean, on the square roots of these counts.
    """
    from scipy.optimize import linear_sum_assignment

    roots = np.sqrt(counts)
    reference = roots[0]
    for _ in range(2):
        reference = reference[np.argsort(-np.square(reference).sum(axis=1), kind="stable")]
        orders = np.array([linear_sum_assignment(reference @ draw.T, maximize=True)[1] for draw in roots])
        reference = reordered(roots, orders).mean(axis=0)
    return orders[:, np.argsort(-reordered(counts.sum(axis=2), orders).mean(axis=0), kind="stable")]


def reordered(values: Floats, orders: Ints) -> Floats:
    """Permute the states of (draws, states, ...) by the result of `matching_orders`."""
    return values[np.arange(len(orders))[:, None], orders]


def relabelled(tables: Sequence[Floats], orders: Ints) -> list[Floats]:
    """Draws of an HMM's start, transition and emission, with their states permuted."""
    initial, transition, emission = (reordered(table, orders) for table in tables)
    return [initial, np.take_along_axis(transition, orders[:, None, :], axis=2), emission]


def check_rows(name: str, table: Any, shapes: Iterable[tuple[int, ...]], tolerance: float = 1e-6) -> None:
    """Refuse anything but draws of probabilities, in one of `shapes`, that sum to one along the last axis."""
    shapes = list(shapes)
    if not isinstance(table, np.ndarray) or not table.size or table.shape not in shapes:
        wanted = " or ".join(str(shape[1:]) for shape in shapes)
        raise SeqprobError(f"Each draw of {name} must have shape {wanted}, not {np.shape(table)[1:]}.")
    if not (table.min() >= 0 and np.abs(table.sum(axis=-1) - 1).max() <= tolerance):
        raise SeqprobError(
            f"{name} must hold probabilities (not logits) that sum to one along its last axis."
        )

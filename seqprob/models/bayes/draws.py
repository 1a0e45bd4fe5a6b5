"""How many posterior draws a fit makes, and plain operations on arrays of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Floats, Ints, log_sum_exp
from seqprob.utils.errors import SeqprobError


@dataclass(frozen=True)
class Effort:
    """The settings of `BayesianModel` with these names, once their defaults are filled in."""

    draws: int
    chains: int
    steps: int


def mix_scores(components: Iterable[Floats], log_weights: Floats, data: Encoded) -> Floats:
    """The token log-probabilities of a mixture in which one component makes a whole sequence.

    log p(x_t | x_<t) = log Σ_k w_k p_k(x_≤t) − log Σ_k w_k p_k(x_<t)

    Each component is (tokens,), and `log_weights` is (components,). All must rule out the same tokens.
    """
    starts = np.repeat(data.offsets[:-1], data.lengths)
    running, prefixes = np.zeros(len(starts) + 1), np.full(len(starts), -np.inf)
    for scores, log_weight in zip(components, log_weights, strict=True):
        impossible = scores == -np.inf
        np.cumsum(np.where(impossible, 0, scores), out=running[1:])
        prefixes = log_add_exp(prefixes, running[1:] - running[starts] + log_weight)
    before = np.where(starts == np.arange(len(starts)), 0, np.roll(prefixes, 1))
    return np.where(impossible, -np.inf, np.minimum(prefixes - before, 0))


def log_add_exp(first: Floats, second: Floats) -> Floats:
    """`np.logaddexp` from functions that numpy vectorises, which is faster: see benchmarks/bayes.py."""
    return np.maximum(first, second) + np.log1p(np.exp(np.maximum(-np.abs(first - second), -50)))


def reweighted(log_weights: Floats, probabilities: Floats) -> Floats:
    """Bayes' rule for (rows, components). An impossible outcome leaves a row's weights alone."""
    updated = log_weights + np.log(np.where(probabilities > 0, probabilities, 1))
    return updated - log_sum_exp(updated, axis=1)[:, None]


def pair_columns(data: Encoded) -> Ints:
    """Each token's cell in a flat table of previous × next outcome, whose extra last row is for the start."""
    size = len(data.vocabulary)
    return np.where(data.positions == 0, size, np.roll(data.tokens, 1)).astype(np.int64) * size + data.tokens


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

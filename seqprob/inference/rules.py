"""What one step of sampling does to a next-outcome distribution."""

from dataclasses import dataclass

import numpy as np

from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.validation import check_int, check_number

_ROUNDING = 1e-12  # so that 0.7 + 0.1 counts as reaching top_p = 0.8


@dataclass(frozen=True)
class StepRules:
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, above=0)
        check_int("top_k", self.top_k, optional=True)
        check_number("top_p", self.top_p, above=0, at_most=1, optional=True)


def step_weights(log_probs: Floats, rules: StepRules, banned: int | None = None) -> Floats:
    """(rows, outcomes): drop the banned outcome, then apply temperature, top-k and top-p.

    The weights are not normalised. A row that had all its mass on the banned outcome comes back as zeros.
    """
    scores = np.array(log_probs, dtype=np.float64)
    if banned is not None:
        scores[:, banned] = -np.inf
    if rules.temperature != 1:
        best = scores.max(axis=1, keepdims=True)
        scores -= np.where(np.isfinite(best), best, 0.0)
        with np.errstate(over="ignore"):
            scores /= rules.temperature
    weights = np.exp(scores, out=scores)
    return _keep_likeliest(weights, rules.top_k, rules.top_p) if rules.top_k or rules.top_p else weights


def _keep_likeliest(weights: Floats, top_k: int | None, top_p: float | None) -> Floats:
    """Zero all but the head of each row. Of outcomes that tie at the cut, the lower ids stay."""
    head = np.sort(weights, axis=1)[:, ::-1][:, :top_k]
    kept = np.full((len(head), 1), head.shape[1])
    if top_p is not None and top_p < 1:
        mass = np.cumsum(head, axis=1)
        kept = 1 + (mass < top_p * (1 - _ROUNDING) * mass[:, -1:]).sum(axis=1, keepdims=True)
    cut = np.take_along_axis(head, kept - 1, axis=1)
    above, tied = weights > cut, weights == cut
    places_left = kept - above.sum(axis=1, keepdims=True)
    return weights * (above | (tied & (np.cumsum(tied, axis=1) <= places_left)))


def choose(weights: Floats, rows: Ints, uniforms: Floats) -> Ints:
    """Draw one outcome in proportion to each of `weights[rows]`, by inverting its cumulative sum.

    `weights` is (distinct rows, outcomes), and `rows` and `uniforms` are (draws,). `np.searchsorted` takes
    only one row, so all draws bisect theirs together here. An outcome of weight zero is never chosen.
    """
    width = weights.shape[1]
    cumulative = np.cumsum(weights, axis=1)
    targets = (1 - uniforms) * cumulative[rows, -1]  # in (0, total]
    flat, first = cumulative.ravel(), rows * width
    position, span = first.copy(), width
    while span > 1:
        half = span // 2
        position += half * (flat[position + (half - 1)] < targets)
        span -= half
    return position - first

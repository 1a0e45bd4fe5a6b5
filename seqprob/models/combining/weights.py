"""The weights of a mixture, and how well weights do on data that did not set them."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from seqprob.base.arrays import Floats, log_sum_exp, ranges, safe_log
from seqprob.data import splitter
from seqprob.data.encoded import Encoded

CROSS_FOLDS = 5
CROSS_TOLERANCE = 1e-4  # nats per token, well under the smallest gap that a study reports


def mixed(log_probs: Sequence[Floats], weights: Floats) -> Floats:
    """A component at a time: with many outcomes, stacking them costs several times as much."""
    used = [(own, weight) for own, weight in zip(log_probs, weights, strict=True) if weight > 0]
    peak = np.maximum(
        reduce(np.maximum, (own for own, _ in used)), np.finfo(np.float64).min, dtype=np.float64
    )
    total, term = np.zeros_like(peak), np.empty_like(peak)
    for own, weight in used:
        np.exp(np.subtract(own, peak, out=term), out=term)
        term *= weight
        total += term
    return safe_log(total) + peak


def mixing_weights(
    token_scores: Sequence[Floats], token_weights: Floats, risky: Sequence[bool] = (), tolerance: float = 1e-6
) -> Floats:
    """The weights of highest likelihood, from each component's score of each token.

    `risky` marks the components that find some sequences impossible. The others keep the weight of one
    token between them, as Laplace's rule would have it, even if no token here needed them.
    """
    scores = np.stack(token_scores)  # (components, tokens)
    weights = _em(scores, token_weights, tolerance)
    safe, least = ~np.array(risky, dtype=bool), 1 / (max(token_weights.sum(), 1) + 1)
    if safe.any() and weights[safe].sum() < least:
        weights *= 1 - least
        weights[safe] += least * _em(scores[safe], token_weights, tolerance)
    return weights


def cross_fitted_scores(token_scores: Sequence[Floats], valid: Encoded, risky: Sequence[bool]) -> Floats:
    """The mixture's score of each token, under weights that were set on other validation data."""
    design = splitter.inner_design(valid)
    count = min(CROSS_FOLDS, splitter.divisible_into(valid, design))
    scores, crossed = np.stack(token_scores), np.zeros(len(valid.tokens))
    for part in splitter.split(valid, design, [1 / count] * count, seed=0):
        tokens = ranges(valid.offsets[part.rows] + part.starts, part.lengths)
        held = np.repeat(part.weights, part.lengths)
        others = valid.token_weights
        share = held / others[tokens]  # under one where a row's count is spread over several folds
        others[tokens] -= held
        weights = mixing_weights(token_scores, others, risky, CROSS_TOLERANCE)
        crossed[tokens] += share * log_sum_exp(scores[:, tokens] + safe_log(weights)[:, None], axis=0)
    return crossed


def _em(scores: Floats, token_weights: Floats, tolerance: float) -> Floats:
    peak = scores.max(axis=0)
    possible = np.isfinite(peak) & (token_weights > 0)  # other tokens say nothing about the weights
    weights = np.full(len(scores), 1 / len(scores))
    if not possible.any():
        return weights
    probabilities = np.exp(scores[:, possible] - peak[possible])
    shares = token_weights[possible] / token_weights[possible].sum()
    for _ in range(2000):
        gradient = probabilities @ (shares / (weights @ probabilities))
        if gradient.max() < 1 + tolerance:  # by concavity, within this many nats a token of the optimum
            break
        weights = np.maximum(weights * gradient, 1e-12)  # what a component allows stays possible
    return weights / weights.sum()

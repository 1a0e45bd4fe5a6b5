"""The weights of a mixture, and how well weights do on data that did not set them."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from seqprob.data import splitter
from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Floats, ranges, safe_log

CROSS_FOLDS = 5
CROSS_TOLERANCE = 1e-4  # nats per token, well under the smallest difference that a study reports
MOST_ITERATIONS = 2000


def mixed(log_probs: Sequence[Floats], weights: Floats) -> Floats:
    """log Σ_k weights[k] exp(log_probs[k]), for arrays of one shape.

    It adds one component at a time, which is faster than stacking them for a log-sum-exp.
    """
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


def mix_scores(components: Iterable[Floats], log_weights: Floats, data: Encoded) -> Floats:
    """The token log-probabilities of a mixture in which one component makes a whole sequence.

    log p(x_t | x_<t) = log Σ_k w_k p_k(x_≤t) − log Σ_k w_k p_k(x_<t)

    Each component is (tokens,), and `log_weights` is (components,) or (components, tokens).
    All must rule out the same tokens.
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


def mixing_weights(
    token_scores: Sequence[Floats],
    token_weights: Floats,
    has_zero_probabilities: Sequence[bool] = (),
    tolerance: float = 1e-6,
) -> Floats:
    """The weights of highest likelihood, from each component's score of each token.

    The components that have no zero probabilities together keep a weight of
    at least 1 / (tokens + 1), even if no token here needed them, so that new sequences stay possible.
    """
    scores = np.stack(token_scores)  # (components, tokens)
    weights = _em(scores, token_weights, tolerance)
    safe, least = ~np.array(has_zero_probabilities, dtype=bool), 1 / (max(token_weights.sum(), 1) + 1)
    if safe.any() and weights[safe].sum() < least:
        weights *= 1 - least
        weights[safe] += least * _em(scores[safe], token_weights, tolerance)
    return weights


def cross_fitted_scores(
    token_scores: Sequence[Floats], valid: Encoded, has_zero_probabilities: Sequence[bool]
) -> Floats:
    """The mixture's score of each token, under weights that were set on other validation data."""
    design = splitter.inner_design(valid)
    count = min(CROSS_FOLDS, splitter.divisible_into(valid, design))
    crossed = np.zeros(len(valid.tokens))
    for part in splitter.split(valid, design, [1 / count] * count, seed=0):
        tokens = ranges(valid.offsets[part.rows] + part.starts, part.lengths)
        held = np.repeat(part.weights, part.lengths)
        others = valid.token_weights.copy()
        share = held / others[tokens]  # under one where a row's count is spread over several folds
        others[tokens] -= held
        weights = mixing_weights(token_scores, others, has_zero_probabilities, CROSS_TOLERANCE)
        crossed[tokens] += share * mixed([scores[tokens] for scores in token_scores], weights)
    return crossed


def _em(scores: Floats, token_weights: Floats, tolerance: float) -> Floats:
    """EM on (components, tokens) log-probabilities: w[k] ← w[k] · mean of p[k] / Σ_j w[j] p[j]."""
    peak = scores.max(axis=0)
    possible = np.isfinite(peak) & (token_weights > 0)  # other tokens say nothing about the weights
    weights = np.full(len(scores), 1 / len(scores))
    if not possible.any():
        return weights
    probabilities = np.exp(scores[:, possible] - peak[possible])
    shares = token_weights[possible] / token_weights[possible].sum()
    for _ in range(MOST_ITERATIONS):
        gradient = probabilities @ (shares / (weights @ probabilities))
        if gradient.max() < 1 + tolerance:  # by concavity, within this many nats a token of the optimum
            break
        weights = np.maximum(weights * gradient, 1e-12)  # EM never revives a zero
    return weights / weights.sum()

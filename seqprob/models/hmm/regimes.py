"""Starts for slow regimes: states that last for hundreds of tokens and differ only in their frequencies.

EM does not reach these from a random transition table. It settles on states that change at every step.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from seqprob.data.encoded import Encoded
from seqprob.utils.arrays import Floats, log_sum_exp

SHORTEST_WINDOW = 32
WINDOW_RATIO = 4  # between one length of window and the next
MOST_WINDOWS = 2000  # more than this are sampled
CLUSTERINGS = 3  # for each length of window, of which the best is kept
ITERATIONS = 15  # of EM, for each clustering
SMOOTHING = 4.0  # each cluster's pseudocounts in all, divided as the overall frequencies are


class Regimes(NamedTuple):
    gain: float  # nats per token over the overall frequencies, less a nat for each free parameter
    shares: Floats  # (states,)
    transition: Floats  # (states, states)
    emission: Floats  # (states, outcomes)


def find_regimes(data: Encoded, states: int, rng: np.random.Generator) -> list[Regimes]:
    """Cluster windows of the sequences by their counts, once for each length of window. Best first."""
    found, window = [], SHORTEST_WINDOW
    while states > 1 and 2 * window <= data.lengths.max() and states * window <= len(data.tokens):
        counts, weights = _windows(data, window, rng)
        clusterings = (_cluster(counts, weights, states, window, rng) for _ in range(CLUSTERINGS))
        found.append(max(clusterings, key=lambda each: each.gain))
        window *= WINDOW_RATIO
    return sorted(found, key=lambda each: -each.gain)


def _windows(data: Encoded, window: int, rng: np.random.Generator) -> tuple[csr_array, Floats]:
    """The counts (windows × outcomes), and each window's weight, with a mean of one."""
    begins = data.positions % window == 0
    weights = data.token_weights[begins]
    seen = ~data.gaps
    cells = (np.cumsum(begins) - 1)[seen], data.tokens[seen]
    counts = csr_array((np.ones(seen.sum()), cells), shape=(len(weights), len(data.vocabulary)))
    rows = rng.permutation(len(weights))[:MOST_WINDOWS]
    return counts[rows], weights[rows] / weights[rows].mean()


def _cluster(
    counts: csr_array, weights: Floats, states: int, window: int, rng: np.random.Generator
) -> Regimes:
    """A mixture of multinomials by EM, as a chain that draws its state afresh about once a window."""
    totals = weights @ counts
    overall = (totals + 1 / len(totals)) / (totals.sum() + 1)
    emission, shares = _initial_centres(counts, weights, overall, states, rng), np.full(states, 1 / states)
    for _ in range(ITERATIONS):
        joint = counts @ np.log(emission).T + np.log(shares)
        log_likelihoods = log_sum_exp(joint, axis=1)
        responsibilities = weights[:, None] * np.exp(joint - log_likelihoods[:, None])
        emission = _frequencies(responsibilities.T @ counts, overall)
        shares = (responsibilities.sum(axis=0) + 1) / (len(weights) + states)
    gain = weights @ log_likelihoods - totals @ np.log(overall) - (states - 1) * np.count_nonzero(totals)
    return Regimes(gain / totals.sum(), shares, (1 - 1 / window) * np.eye(states) + shares / window, emission)


def _initial_centres(
    counts: csr_array, weights: Floats, overall: Floats, states: int, rng: np.random.Generator
) -> Floats:
    """(states, outcomes), by k-means++: windows drawn by their divergence from the nearest centre so far."""
    entropies = counts.copy()
    entropies.data *= np.log(counts.data / np.repeat(counts.sum(axis=1), np.diff(counts.indptr)))
    own_log_likelihoods = entropies.sum(axis=1)
    centres, divergences = [], own_log_likelihoods - counts @ np.log(overall)
    for _ in range(states):
        chances = weights * np.maximum(divergences, 1e-9)
        chosen = rng.choice(len(chances), p=chances / chances.sum())
        centres.append(_frequencies(counts[[chosen]].toarray()[0], overall))
        divergences = np.minimum(divergences, own_log_likelihoods - counts @ np.log(centres[-1]))
    return np.array(centres)


def _frequencies(counts: Floats, overall: Floats) -> Floats:
    return (counts + SMOOTHING * overall) / (counts.sum(axis=-1, keepdims=True) + SMOOTHING)

"""Scaled forward-backward over trees of shared tokens, as matrix products, for many sequences.

A sequence is cut into a prefix, one pivot token and a suffix. Prefixes share one tree, and suffixes, read
backwards, another; the recursion over the second is that over the first with the transition transposed.
A sequence's probability is then Σ_state ahead[prefix] · emitted[pivot] · behind[suffix], and the expected
counts are its gradient, passed back down both trees. `emitted` is the emission table as columns × states.

`transitions` is a stack of matrices, as in `chain`. The nodes groups[g]:groups[g + 1] have one depth and use
one matrix, transitions[moves[g]].
"""

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.models.hmm.chain import kernel

CHUNK = 192  # nodes per matrix product: enough to run at full rate, few enough to stay in cache


@kernel
def forward(
    parents: Ints,
    columns: Ints,
    groups: Ints,
    moves: Ints,
    transitions: Floats,
    emitted: Floats,
    messages: Floats,
) -> Floats:
    """messages[node] = (messages[parent] · emitted[column] / scales[node]) @ transitions[move].

    Fills `messages` (nodes × states) from its row 0, the root, and returns the scales.
    """
    states = emitted.shape[1]
    scales = np.ones(len(parents))
    filtered = np.empty((CHUNK, states))
    for group in range(len(moves)):
        for start in range(groups[group], groups[group + 1], CHUNK):
            size = min(CHUNK, groups[group + 1] - start)
            for row in range(size):
                parent, column = parents[start + row], columns[start + row]
                total = 0.0
                for j in range(states):
                    total += messages[parent, j] * emitted[column, j]
                scales[start + row], inverse = total, 1 / total
                for j in range(states):
                    filtered[row, j] = messages[parent, j] * (emitted[column, j] * inverse if total else 1.0)
            np.dot(filtered[:size], transitions[moves[group]], messages[start : start + size])
    return scales


@kernel
def join(
    prefixes: Ints,
    pivots: Ints,
    suffixes: Ints,
    weights: Floats,
    emitted: Floats,
    ahead: Floats,
    behind: Floats,
    ahead_gradient: Floats,
    behind_gradient: Floats,
    emitted_gradient: Floats,
) -> Floats:
    """Return each sequence's scaled probability, and add the gradients of their weighted logs."""
    states = emitted.shape[1]
    totals = np.empty(len(pivots))
    for row in range(len(pivots)):
        prefix, column, suffix = prefixes[row], pivots[row], suffixes[row]
        total = 0.0
        for j in range(states):
            total += ahead[prefix, j] * emitted[column, j] * behind[suffix, j]
        totals[row] = total
        share = weights[row] / total
        for j in range(states):
            ahead_gradient[prefix, j] += share * emitted[column, j] * behind[suffix, j]
        for j in range(states):
            behind_gradient[suffix, j] += share * emitted[column, j] * ahead[prefix, j]
        for j in range(states):
            emitted_gradient[column, j] += share * ahead[prefix, j] * behind[suffix, j]
    return totals


@kernel
def backward(
    parents: Ints,
    columns: Ints,
    groups: Ints,
    moves: Ints,
    transposed: Floats,
    emitted: Floats,
    messages: Floats,
    scales: Floats,
    gradients: Floats,
    emitted_gradient: Floats,
) -> Floats:
    """Pass the messages' gradients to the root, add to `emitted_gradient`, and return the transitions'.

    `transposed` holds the transpose of each matrix that `forward` used.
    """
    states = emitted.shape[1]
    transition_gradient, part = np.zeros_like(transposed), np.empty((states, states))
    filtered, passed = np.empty((CHUNK, states)), np.empty((CHUNK, states))
    for group in range(len(moves) - 1, -1, -1):
        for start in range(groups[group], groups[group + 1], CHUNK):
            size = min(CHUNK, groups[group + 1] - start)
            np.dot(gradients[start : start + size], transposed[moves[group]], passed[:size])
            for row in range(size):
                parent, column, inverse = parents[start + row], columns[start + row], 1 / scales[start + row]
                for j in range(states):
                    filtered[row, j] = messages[parent, j] * emitted[column, j] * inverse
                for j in range(states):
                    gradients[parent, j] += passed[row, j] * emitted[column, j] * inverse
                for j in range(states):
                    emitted_gradient[column, j] += passed[row, j] * messages[parent, j] * inverse
            np.dot(filtered[:size].T, gradients[start : start + size], part)
            move = moves[group]
            for i in range(states):
                for j in range(states):
                    transition_gradient[move, i, j] += part[i, j]
    return transition_gradient

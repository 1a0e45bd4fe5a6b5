"""Scaled forward-backward for many sequences, as matrix products over trees. The notation is `layout`'s.

Each sequence is cut into a prefix, one pivot token and a suffix. The prefixes share one tree, whose messages
are α. The suffixes, read backwards, share another, whose messages β follow the same recursion with each A
transposed. Up to the scales, a sequence's probability is then the sum of α[prefix] ⊙ B[pivot] ⊙ β[suffix].
The expected counts come from its gradient (Eisner, 2016), which is propagated back through both trees.
"""

import numpy as np

from seqprob.models.hmm.chain import kernel
from seqprob.models.hmm.layout import Cuts, Messages, Tree
from seqprob.utils.arrays import Floats

CHUNK = 192  # nodes per matrix product: enough to run at full rate, few enough to stay in cache


def forward(tree: Tree, root: Floats, transitions: Floats, emitted: Floats) -> Messages:
    """Compute m[node] = (m[parent] ⊙ B[column] / c[node]) @ A, where c makes the bracket sum to one.

    Args:
        tree: The nodes.
        root: (states,) m[0]: π for prefixes, and ones for suffixes.
        transitions: (matrices, states, states) A.
        emitted: (columns, states) B.
    """
    messages = Messages(np.empty((len(tree.parents), len(root))), np.ones(len(tree.parents)))
    messages.values[0] = root
    _fill_messages(tree, transitions, emitted, messages)
    return messages


@kernel
def _fill_messages(tree: Tree, transitions: Floats, emitted: Floats, messages: Messages) -> None:
    parents, columns, groups, matrices = tree
    values, scales = messages
    states = emitted.shape[1]
    filtered = np.empty((CHUNK, states))
    for group in range(len(matrices)):
        for start in range(groups[group], groups[group + 1], CHUNK):
            size = min(CHUNK, groups[group + 1] - start)
            for row in range(size):
                parent, column = parents[start + row], columns[start + row]
                total = 0.0
                for j in range(states):
                    total += values[parent, j] * emitted[column, j]
                scales[start + row], inverse = total, 1 / total
                for j in range(states):
                    filtered[row, j] = values[parent, j] * (emitted[column, j] * inverse if total else 1.0)
            np.dot(filtered[:size], transitions[matrices[group]], values[start : start + size])


@kernel
def join(
    cuts: Cuts,
    emitted: Floats,
    alpha: Floats,
    beta: Floats,
    d_alpha: Floats,
    d_beta: Floats,
    d_emitted: Floats,
) -> Floats:
    """Compute p = Σ α[prefix] ⊙ B[pivot] ⊙ β[suffix] for each sequence, and the gradients of Σ weight log p.

    Args:
        cuts: The sequences.
        emitted: (columns, states) B.
        alpha: (prefix nodes, states) α.
        beta: (suffix nodes, states) β.
        d_alpha: The gradient in α is added to this array of the same shape.
        d_beta: Likewise for β.
        d_emitted: Likewise for B.

    Returns:
        (sequences,) p, which is each one's probability divided by the scales along its prefix and suffix.
    """
    states = emitted.shape[1]
    totals = np.empty(len(cuts.pivots))
    for row in range(len(totals)):
        prefix, column, suffix = cuts.prefixes[row], cuts.pivots[row], cuts.suffixes[row]
        total = 0.0
        for j in range(states):
            total += alpha[prefix, j] * emitted[column, j] * beta[suffix, j]
        totals[row] = total
        share = cuts.weights[row] / total
        for j in range(states):
            d_alpha[prefix, j] += share * emitted[column, j] * beta[suffix, j]
        for j in range(states):
            d_beta[suffix, j] += share * emitted[column, j] * alpha[prefix, j]
        for j in range(states):
            d_emitted[column, j] += share * alpha[prefix, j] * beta[suffix, j]
    return totals


@kernel
def backward(
    tree: Tree, transposed: Floats, emitted: Floats, messages: Messages, d_values: Floats, d_emitted: Floats
) -> Floats:
    """Backpropagate through `forward`, from the leaves to the root. The scales cancel, so they are constants.

    With g = dm[node] @ Aᵀ / c[node], each node adds g ⊙ B[column] to dm[parent], g ⊙ m[parent] to
    dB[column], and the outer product of m[parent] ⊙ B[column] / c[node] and dm[node] to dA.

    Args:
        tree: The nodes.
        transposed: (matrices, states, states) the transpose of each A that `forward` used.
        emitted: (columns, states) B.
        messages: m and c, from `forward`.
        d_values: (nodes, states) dm, which comes from `join` and is added to.
        d_emitted: (columns, states) dB, which is added to.

    Returns:
        (matrices, states, states) dA.
    """
    parents, columns, groups, matrices = tree
    values, scales = messages
    states = emitted.shape[1]
    d_transitions, d_chunk = np.zeros_like(transposed), np.empty((states, states))
    filtered, d_filtered = np.empty((CHUNK, states)), np.empty((CHUNK, states))
    for group in range(len(matrices) - 1, -1, -1):
        matrix = matrices[group]
        for start in range(groups[group], groups[group + 1], CHUNK):
            size = min(CHUNK, groups[group + 1] - start)
            np.dot(d_values[start : start + size], transposed[matrix], d_filtered[:size])
            for row in range(size):
                parent, column, inverse = parents[start + row], columns[start + row], 1 / scales[start + row]
                for j in range(states):
                    filtered[row, j] = values[parent, j] * emitted[column, j] * inverse
                for j in range(states):
                    d_values[parent, j] += d_filtered[row, j] * emitted[column, j] * inverse
                for j in range(states):
                    d_emitted[column, j] += d_filtered[row, j] * values[parent, j] * inverse
            np.dot(filtered[:size].T, d_values[start : start + size], d_chunk)
            for i in range(states):
                for j in range(states):
                    d_transitions[matrix, i, j] += d_chunk[i, j]
    return d_transitions

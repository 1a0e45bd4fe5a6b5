"""Scaled forward-backward (Rabiner 1989) as one compiled loop over tokens.

Sequences lie end to end, and `first` marks the token that begins each. A call covers any stretch of them,
so a long sequence can be taken in blocks. `emitted` is the emission table as columns × states. `transitions`
is a stack of states × states matrices, and `moves` says which of them leads into each token: an HMM has one
matrix, and an automaton has one for each outcome.
"""

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints
from seqprob.base.compiled import compiled_with

# Sums may be reordered, so that they vectorise, and division by zero gives inf for the caller to notice.
kernel = compiled_with(fastmath={"reassoc", "contract"}, error_model="numpy")


@kernel
def forward(
    columns: Ints,
    moves: Ints,
    first: Bools,
    initial: Floats,
    transitions: Floats,
    emitted: Floats,
    filtered: Floats,
) -> Floats:
    """filtered[t + 1] = (filtered[t] @ transitions[moves[t]]) · emitted[columns[t]] / scales[t].

    Returns the scales, which are each token's probability given its past. `filtered` is (tokens + 1, states),
    and its row 0 comes in holding the state at the token before this stretch.
    """
    states = len(initial)
    scales, predicted = np.empty(len(columns)), np.empty(states)
    for t, column in enumerate(columns):
        move, begins = moves[t], first[t]
        for j in range(states):
            predicted[j] = initial[j] if begins else 0.0
        for i in range(0 if begins else states):
            share = filtered[t, i]
            for j in range(states):
                predicted[j] += share * transitions[move, i, j]
        total = 0.0
        for j in range(states):
            total += predicted[j] * emitted[column, j]
        scales[t], inverse = total, 1 / total
        for j in range(states):
            filtered[t + 1, j] = predicted[j] * (emitted[column, j] * inverse if total > 0 else 1.0)
    return scales


@kernel
def backward(
    columns: Ints,
    moves: Ints,
    first: Bools,
    weights: Floats,
    transitions: Floats,
    emitted: Floats,
    filtered: Floats,
    scales: Floats,
    future: Floats,
    initial_counts: Floats,
    gradient: Floats,
    emitted_counts: Floats,
) -> None:
    """Add this stretch's expected starts and emissions, and the log-likelihood's gradient in `transitions`.

    `future` is the scaled backward message at the stretch's last token. It is left at the token before the
    stretch. `weights` has one entry per token.
    """
    states = len(future)
    message = np.empty(states)
    for t in range(len(columns) - 1, -1, -1):
        column, move, weight, inverse = columns[t], moves[t], weights[t], 1 / scales[t]
        for j in range(states):
            emitted_counts[column, j] += weight * filtered[t + 1, j] * future[j]
        for j in range(states):
            message[j] = emitted[column, j] * future[j] * inverse
        if first[t]:
            for i in range(states):
                initial_counts[i] += weight * filtered[t + 1, i] * future[i]
                future[i] = 1.0
            continue
        for i in range(states):
            total, share = 0.0, weight * filtered[t, i]
            for j in range(states):
                total += transitions[move, i, j] * message[j]
                gradient[move, i, j] += share * message[j]
            future[i] = total

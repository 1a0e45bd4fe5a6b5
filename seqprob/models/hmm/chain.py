"""Scaled forward-backward as one compiled loop over tokens, for few or long sequences.

Sequences lie end to end, and `first` marks the token that begins each. A call covers any stretch of them,
so a long sequence can be taken in blocks. `emitted` is the emission table as columns × states.
"""

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints
from seqprob.base.compiled import compiled_with

# Sums may be reordered, so that they vectorise, and division by zero gives inf for the caller to notice.
kernel = compiled_with(fastmath={"reassoc", "contract"}, error_model="numpy")


@kernel
def forward(
    columns: Ints, first: Bools, initial: Floats, transition: Floats, emitted: Floats, filtered: Floats
) -> Floats:
    """Return each token's probability given its past, and write the state at token t to filtered[t + 1].

    filtered[0] comes in holding the state at the token before this stretch.
    """
    states = len(initial)
    into = np.ascontiguousarray(transition.T)
    scales, predicted = np.empty(len(columns)), np.empty(states)
    for t, column in enumerate(columns):
        total = 0.0
        for j in range(states):
            share = 0.0
            for i in range(states):
                share += filtered[t, i] * into[j, i]
            predicted[j] = initial[j] if first[t] else share
            total += predicted[j] * emitted[column, j]
        scales[t], inverse = total, 1 / total
        for j in range(states):
            filtered[t + 1, j] = predicted[j] * (emitted[column, j] * inverse if total > 0 else 1.0)
    return scales


@kernel
def backward(
    columns: Ints,
    first: Bools,
    weights: Floats,
    transition: Floats,
    emitted: Floats,
    filtered: Floats,
    scales: Floats,
    future: Floats,
    initial_counts: Floats,
    emitted_counts: Floats,
) -> Floats:
    """Add this stretch's expected starts and emissions, and return the gradient in `transition`.

    `future` is the scaled backward message at the stretch's last token. It is left at the token before the
    stretch. `weights` has one entry per token.
    """
    states = len(future)
    gradient, message = np.zeros((states, states)), np.empty(states)
    for t in range(len(columns) - 1, -1, -1):
        column, weight, inverse = columns[t], weights[t], 1 / scales[t]
        for j in range(states):
            emitted_counts[column, j] += weight * filtered[t + 1, j] * future[j]
            message[j] = emitted[column, j] * future[j] * inverse
        for i in range(states):
            if first[t]:
                initial_counts[i] += weight * filtered[t + 1, i] * future[i]
                future[i] = 1.0
            else:
                total, share = 0.0, weight * filtered[t, i]
                for j in range(states):
                    total += transition[i, j] * message[j]
                    gradient[i, j] += share * message[j]
                future[i] = total
    return gradient

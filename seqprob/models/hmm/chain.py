"""Scaled forward-backward (Rabiner, 1989) as one compiled loop over tokens, in the notation of `layout`.

A call covers any stretch of tokens, so a long sequence can be taken in blocks.
"""

import numpy as np

from seqprob.models.hmm.layout import KernelTables, Pass, Tokens
from seqprob.utils.arrays import Floats
from seqprob.utils.compiled import compiled_with

# Sums may be reordered, so that they vectorise, and division by zero gives inf for the caller to notice.
kernel = compiled_with(fastmath={"reassoc", "contract"}, error_model="numpy")


@kernel
def forward(tokens: Tokens, tables: KernelTables, filtered: Floats) -> Floats:
    """Compute α[t] = (α[t - 1] @ A) ⊙ B[x[t]] / c[t], with π in place of α[t - 1] @ A at a first token.

    Args:
        tokens: The stretch x.
        tables: π, A and B.
        filtered: (tokens + 1, states). Row 0 comes in as α before the stretch, and row t + 1 gets α[t].

    Returns:
        (tokens,) the scales c. Each makes its α sum to one, and is its token's probability given the past.
    """
    initial, transitions, emitted = tables
    states = len(initial)
    scales, predicted = np.empty(len(tokens.columns)), np.empty(states)
    for t, column in enumerate(tokens.columns):
        matrix, is_first = tokens.matrix_in[t], tokens.is_first[t]
        for j in range(states):
            predicted[j] = initial[j] if is_first else 0.0
        if not is_first:
            for i in range(states):
                share = filtered[t, i]
                for j in range(states):
                    predicted[j] += share * transitions[matrix, i, j]
        total = 0.0
        for j in range(states):
            total += predicted[j] * emitted[column, j]
        scales[t], inverse = total, 1 / total
        for j in range(states):  # an impossible token leaves the prediction as it is
            filtered[t + 1, j] = predicted[j] * (emitted[column, j] * inverse if total > 0 else 1.0)
    return scales


@kernel
def backward(
    tokens: Tokens, tables: KernelTables, filtered: Floats, scales: Floats, beta: Floats, totals: Pass
) -> None:
    """Compute β[t - 1] = A @ m[t], where m[t] = B[x[t]] ⊙ β[t] / c[t], and β is 1 at a last token.

    Each token adds its weight times the posterior α[t] ⊙ β[t] to the counts, and its weight times the outer
    product of α[t - 1] and m[t] to the gradient.

    Args:
        tokens: The stretch x.
        tables: π, A and B.
        filtered: (tokens + 1, states) α, as `forward` filled it.
        scales: (tokens,) c, from `forward`.
        beta: (states,) β at the stretch's last token. It is overwritten with β just before the stretch.
        totals: Its three arrays are added to.
    """
    _, transitions, emitted = tables
    _, initial_counts, gradient, emitted_counts = totals
    states = len(beta)
    message = np.empty(states)
    for t in range(len(scales) - 1, -1, -1):
        column, matrix = tokens.columns[t], tokens.matrix_in[t]
        weight, inverse = tokens.weights[t], 1 / scales[t]
        for j in range(states):
            emitted_counts[column, j] += weight * filtered[t + 1, j] * beta[j]
        for j in range(states):
            message[j] = emitted[column, j] * beta[j] * inverse
        if tokens.is_first[t]:
            for i in range(states):
                initial_counts[i] += weight * filtered[t + 1, i] * beta[i]
                beta[i] = 1.0
            continue
        for i in range(states):
            total, share = 0.0, weight * filtered[t, i]
            for j in range(states):
                total += transitions[matrix, i, j] * message[j]
                gradient[matrix, i, j] += share * message[j]
            beta[i] = total

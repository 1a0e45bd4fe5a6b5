"""The products of a `Design` with weights, and of its transpose with residuals.

    logit[t, k] = own[cells[t, k]] + Σ_f table[rows[t, f], k] + Σ_{m in force} values[m] · table[marks[m], k]

A mark comes into force at its token, and stays so until the next token that `restarts`. The marks of token
t are offsets[t]:offsets[t + 1], counted without a sign so that no index is checked for being negative.
"""

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints
from seqprob.base.compiled import compiled_with

kernel = compiled_with(fastmath=True, error_model="numpy")


@kernel
def logits(
    rows: Ints,
    restarts: Bools,
    offsets: Ints,
    marks: Ints,
    values: Floats,
    cells: Ints,
    table: Floats,
    own: Floats,
    out: Floats,
) -> None:
    """Fill `out` (tokens × outcomes), with each token's largest logit at zero."""
    outcomes = out.shape[1]
    lasting = np.zeros(outcomes)
    for t in range(len(out)):
        if restarts[t]:
            lasting[:] = 0
        for m in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            added, value = table[marks[m]], values[m]
            for k in range(outcomes):
                lasting[k] += value * added[k]
        line = out[t]
        for k in range(outcomes):
            line[k] = lasting[k] + own[cells[t, k]]
        for row in rows[t]:
            added = table[row]
            for k in range(outcomes):
                line[k] += added[k]
        top = line[0]
        for k in range(outcomes):
            top = max(top, line[k])
        for k in range(outcomes):
            line[k] -= top


@kernel
def transposed(
    rows: Ints,
    restarts: Bools,
    offsets: Ints,
    marks: Ints,
    values: Floats,
    cells: Ints,
    residuals: Floats,
    table: Floats,
    own: Floats,
) -> None:
    """Add each token's residuals to every weight that made its logits."""
    outcomes = residuals.shape[1]
    for t in range(len(residuals)):
        for k in range(outcomes):
            own[cells[t, k]] += residuals[t, k]
    for t in range(len(residuals)):
        for row in rows[t]:
            sums = table[row]
            for k in range(outcomes):
                sums[k] += residuals[t, k]
    lasting = np.zeros(outcomes)
    for t in range(len(residuals) - 1, -1, -1):
        for k in range(outcomes):
            lasting[k] += residuals[t, k]
        for m in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            sums, value = table[marks[m]], values[m]
            for k in range(outcomes):
                sums[k] += value * lasting[k]
        if restarts[t]:
            lasting[:] = 0


@kernel
def to_residuals(shares: Floats, tokens: Ints, weights: Floats, totals: Floats) -> None:
    """Turn exp(logits) into weight · (probability − 1 at the token), in place, and keep each row's sum."""
    for t in range(len(shares)):
        total = 0.0
        for k in range(shares.shape[1]):
            total += shares[t, k]
        totals[t], scale = total, weights[t] / total
        for k in range(shares.shape[1]):
            shares[t, k] *= scale
        shares[t, tokens[t]] -= weights[t]


@kernel
def through_softmax(changes: Floats, probabilities: Floats, weights: Floats) -> None:
    """Multiply each token's change in logits by weight · (diag p − p pᵀ), in place."""
    for t in range(len(changes)):
        mean = 0.0
        for k in range(changes.shape[1]):
            mean += changes[t, k] * probabilities[t, k]
        for k in range(changes.shape[1]):
            changes[t, k] = weights[t] * probabilities[t, k] * (changes[t, k] - mean)

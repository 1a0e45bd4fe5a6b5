"""The products of a `DesignMatrix` with weights, and of its transpose with residuals.

    logit[t, k] = own[cells[t, k]] + Σ_f table[rows[t, f], k] + Σ_{m active} values[m] · table[marks[m], k]

A *mark* is a feature that switches on at a token, such as "a has occurred". It stays active until the next
token that `restarts`, so it is stored once and summed cumulatively. The marks that switch on at token t are
offsets[t]:offsets[t + 1]. Indices are unsigned, which spares numba its check for negative ones.

Shapes, for T tokens, K outcomes, F factors with one level at a token, and M marks:

    rows (T, F)    restarts (T,)    offsets (T + 1,)    marks, values (M,)    cells (T, K)
    table (situations, K)    own (situations of the factor OWN,)
"""

import numpy as np

from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.compiled import compiled_with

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
    """Fill `out` (T, K) with the logits, shifted so that each token's largest is zero."""
    outcomes = out.shape[1]
    cumulative = np.zeros(outcomes)
    for t in range(len(out)):
        if restarts[t]:
            cumulative[:] = 0
        for m in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            added, value = table[marks[m]], values[m]
            for k in range(outcomes):
                cumulative[k] += value * added[k]
        line = out[t]
        for k in range(outcomes):
            line[k] = cumulative[k] + own[cells[t, k]]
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
    """The transpose of `logits`: add `residuals` (T, K) to the entries of `table` and `own` behind them."""
    outcomes = residuals.shape[1]
    for t in range(len(residuals)):
        for k in range(outcomes):
            own[cells[t, k]] += residuals[t, k]
    for t in range(len(residuals)):
        for row in rows[t]:
            sums = table[row]
            for k in range(outcomes):
                sums[k] += residuals[t, k]
    cumulative = np.zeros(outcomes)
    for t in range(len(residuals) - 1, -1, -1):
        for k in range(outcomes):
            cumulative[k] += residuals[t, k]
        for m in range(np.uint64(offsets[t]), np.uint64(offsets[t + 1])):
            sums, value = table[marks[m]], values[m]
            for k in range(outcomes):
                sums[k] += value * cumulative[k]
        if restarts[t]:
            cumulative[:] = 0


@kernel
def to_residuals(shares: Floats, tokens: Ints, weights: Floats, totals: Floats) -> None:
    """Turn `shares` (T, K) from exp(logits) into weight · (p − one-hot token), the gradient in the logits.

    `totals` (T,) gets each row's normalising sum.
    """
    for t in range(len(shares)):
        total = 0.0
        for k in range(shares.shape[1]):
            total += shares[t, k]
        totals[t], scale = total, weights[t] / total
        for k in range(shares.shape[1]):
            shares[t, k] *= scale
        shares[t, tokens[t]] -= weights[t]


@kernel
def softmax_hessian_product(changes: Floats, probabilities: Floats, weights: Floats) -> None:
    """Multiply each row of `changes` (T, K) by weight · (diag p − p pᵀ), in place."""
    for t in range(len(changes)):
        mean = 0.0
        for k in range(changes.shape[1]):
            mean += changes[t, k] * probabilities[t, k]
        for k in range(changes.shape[1]):
            changes[t, k] = weights[t] * probabilities[t, k] * (changes[t, k] - mean)

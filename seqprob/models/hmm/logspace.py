"""The recursions in logs: slower than the scaled ones, and right however unlikely a state becomes.

With zeros in the transition table, a state's probability can underflow although it is the only one that
explains what comes later. The notation is that of `layout`, and tables are probabilities unless named `log_`.
"""

import numpy as np

from seqprob.models.hmm.layout import KernelTables, Tokens
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.compiled import kernel

UNDERFLOW_LIMIT = 1e-200  # a plain sum above this has lost nothing that matters to underflow


@kernel
def _log_product(logs: Floats, matrix: Floats, out: Floats) -> None:
    """out = log(exp(logs) @ matrix), for shapes (m,), (n,) and (n, m).

    It is a plain product, and is redone term by term in logs only where that underflows.
    """
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(logs)):
        share = np.exp(logs[i])
        for j in range(len(out)):
            out[j] += share * matrix[i, j]
    for j in range(len(out)):
        if out[j] > UNDERFLOW_LIMIT:
            out[j] = np.log(out[j])
        else:
            out[j] = -np.inf
            for i in range(len(logs)):
                if matrix[i, j] > 0 and logs[i] > -np.inf:
                    out[j] = np.logaddexp(out[j], logs[i] + np.log(matrix[i, j]))


@kernel
def _condition(logs: Floats, log_emitted: Floats) -> float:
    """Replace p by p ⊙ B[x] / c, in logs and in place, and return log c. Both arrays are (states,).

    An impossible token leaves p alone, so that what follows it still has a distribution.
    """
    top, total = -np.inf, 0.0
    for j in range(len(logs)):
        top = max(top, logs[j] + log_emitted[j])
    if top > -np.inf:
        for j in range(len(logs)):
            total += np.exp(logs[j] + log_emitted[j] - top)
        top += np.log(total)
        for j in range(len(logs)):
            logs[j] += log_emitted[j] - top
    return top


@kernel
def log_vecmat(logs: Floats, matrix: Floats) -> Floats:
    """log(exp(logs) @ matrix), for (rows, n) log-probabilities and an (n, m) matrix."""
    out = np.empty((len(logs), matrix.shape[1]))
    for row in range(len(logs)):
        _log_product(logs[row], matrix, out[row])
    return out


@kernel
def advance(logs: Floats, log_emitted: Floats, transitions: Floats, matrices: Ints) -> Floats:
    """Compute the log of (p ⊙ B[x] / c) @ A for each row: the states' probabilities one token later.

    Args:
        logs: (rows, states) log p, the states' probabilities before the token x is seen.
        log_emitted: (rows, states) log B[x].
        transitions: (matrices, states, states).
        matrices: (rows,) which of them is each row's A.
    """
    logs, out = logs.copy(), np.empty_like(logs)
    for row in range(len(logs)):
        _condition(logs[row], log_emitted[row])
        _log_product(logs[row], transitions[matrices[row]], out[row])
    return out


@kernel
def forward(tokens: Tokens, tables: KernelTables, filtered: Floats) -> Floats:
    """As `chain.forward`, with the result and `filtered` in logs."""
    log_initial, log_emitted = np.log(tables.initial), np.log(tables.emitted)
    scales = np.empty(len(tokens.columns))
    for t, column in enumerate(tokens.columns):
        if tokens.is_first[t]:
            for j in range(len(log_initial)):
                filtered[t + 1, j] = log_initial[j]
        else:
            _log_product(filtered[t], tables.transitions[tokens.matrix_in[t]], filtered[t + 1])
        scales[t] = _condition(filtered[t + 1], log_emitted[column])
    return scales


@kernel
def smooth(tokens: Tokens, transitions: Floats, states: Floats, following: Floats) -> Floats:
    """Compute the posteriors γ from the filtered α, backwards. At a last token γ is α, and elsewhere

        ξ[t, i, j] = α[t, i] A[i, j] γ[t + 1, j] / (α[t] @ A)[j],    γ[t, i] = Σ_j ξ[t, i, j].

    Args:
        tokens: The stretch.
        transitions: (matrices, states, states) A.
        states: (tokens, states). It comes in as log α, and is overwritten with γ.
        following: (states,) γ just after the stretch.

    Returns:
        (matrices, states, states) the expected transitions, Σ_t weight[t] ξ[t].
    """
    size, log_limit = len(following), np.log(UNDERFLOW_LIMIT)
    counts, predicted, ratios = np.zeros_like(transitions), np.empty(size), np.empty(size)
    for t in range(len(states) - 1, -1, -1):
        matrix, is_last, weight = tokens.matrix_out[t], tokens.is_last[t], tokens.weights[t]
        state, transition = states[t], transitions[matrix]
        if not is_last:
            _log_product(state, transition, predicted)
            for j in range(size):
                ratios[j] = following[j] * np.exp(-predicted[j]) if predicted[j] > log_limit else 0.0
        for i in range(size):
            share = np.exp(state[i])
            if not is_last:
                total = 0.0
                for j in range(size):
                    pair = share * transition[i, j] * ratios[j]
                    if ratios[j] == 0 and following[j] > 0 and transition[i, j] > 0:  # redo it in logs
                        pair = following[j] * np.exp(state[i] + np.log(transition[i, j]) - predicted[j])
                    counts[matrix, i, j] += weight * pair
                    total += pair
                share = total
            state[i] = share
        following = state
    return counts


@kernel
def viterbi(tokens: Tokens, log_tables: KernelTables) -> Ints:
    """(tokens,) the states on each sequence's likeliest path. Ties go to the lower state.

    In logs, δ[t, j] = max_i (δ[t - 1, i] + A[i, j]) + B[x[t], j] (Rabiner, 1989).
    """
    log_initial, log_transitions, log_emitted = log_tables
    size, length = len(log_initial), len(tokens.columns)
    backpointers = np.zeros((length, size), dtype=np.int32)
    path = np.empty(length, dtype=np.int64)
    scores, arriving = np.empty(size), np.empty(size)
    for t, column in enumerate(tokens.columns):
        log_transition, is_first = log_transitions[tokens.matrix_in[t]], tokens.is_first[t]
        for j in range(size):
            arriving[j] = log_initial[j] if is_first else -np.inf
        if not is_first:
            for i in range(size):
                for j in range(size):
                    if scores[i] + log_transition[i, j] > arriving[j]:
                        arriving[j], backpointers[t, j] = scores[i] + log_transition[i, j], i
        for j in range(size):
            scores[j] = arriving[j] + log_emitted[column, j]
        path[t] = scores.argmax()  # only that of a last token is kept
    for t in range(length - 1, 0, -1):
        if not tokens.is_first[t]:
            path[t - 1] = backpointers[t, path[t]]
    return path


@kernel
def sample_path(tokens: Tokens, log_transitions: Floats, log_filtered: Floats, uniforms: Floats) -> Ints:
    """Draw a path z from the posterior by backward sampling: p(z[t] = i) ∝ α[t, i] A[i, z[t + 1]].

    Args:
        tokens: Whole sequences.
        log_transitions: (matrices, states, states) log A.
        log_filtered: (tokens, states) log α.
        uniforms: (tokens,) random numbers in [0, 1).

    Returns:
        (tokens,) z.
    """
    path = np.empty(len(uniforms), dtype=np.int64)
    for t in range(len(path) - 1, -1, -1):
        if tokens.is_last[t]:
            logs = log_filtered[t]
        else:
            logs = log_filtered[t] + log_transitions[tokens.matrix_out[t], :, path[t + 1]]
        running = np.cumsum(np.exp(logs - logs.max()))
        path[t] = np.searchsorted(running, uniforms[t] * running[-1], side="right")
    return path

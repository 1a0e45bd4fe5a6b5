"""The recursions in logs: slower than the scaled ones, and right however unlikely a state becomes.

With zeros in the transition table, a state can fall 1e-308 behind the others and still be the only one that
explains what comes later. Tables come as probabilities, and the layout is that of `chain`.
"""

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints
from seqprob.base.compiled import kernel

TRUSTED = 1e-200  # a plain sum above this has lost nothing that matters to underflow


@kernel
def _push(logs: Floats, matrix: Floats, out: Floats) -> None:
    """out = log(exp(logs) @ matrix): a plain product, and term by term only where that underflows."""
    for j in range(len(out)):
        out[j] = 0.0
    for i in range(len(logs)):
        share = np.exp(logs[i])
        for j in range(len(out)):
            out[j] += share * matrix[i, j]
    for j in range(len(out)):
        if out[j] > TRUSTED:
            out[j] = np.log(out[j])
        else:
            out[j] = -np.inf
            for i in range(len(logs)):
                if matrix[i, j] > 0 and logs[i] > -np.inf:
                    out[j] = np.logaddexp(out[j], logs[i] + np.log(matrix[i, j]))


@kernel
def _observe(logs: Floats, log_emitted: Floats) -> float:
    """Condition a state on a token in place, and return the token's log-probability.

    An impossible token leaves the state alone, so that what follows it still has a distribution.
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
    """log(exp(logs) @ matrix), for rows of log-probabilities."""
    out = np.empty((len(logs), matrix.shape[1]))
    for row in range(len(logs)):
        _push(logs[row], matrix, out[row])
    return out


@kernel
def advance(logs: Floats, log_emitted: Floats, transitions: Floats, moves: Ints) -> Floats:
    """Each row's state at the next token, from its state at this one and this token's log-likelihoods."""
    logs, out = logs.copy(), np.empty_like(logs)
    for row in range(len(logs)):
        _observe(logs[row], log_emitted[row])
        _push(logs[row], transitions[moves[row]], out[row])
    return out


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
    """As `chain.forward`, with the result and `filtered` in logs."""
    log_initial, log_emitted = np.log(initial), np.log(emitted)
    scales = np.empty(len(columns))
    for t, column in enumerate(columns):
        if first[t]:
            for j in range(len(initial)):
                filtered[t + 1, j] = log_initial[j]
        else:
            _push(filtered[t], transitions[moves[t]], filtered[t + 1])
        scales[t] = _observe(filtered[t + 1], log_emitted[column])
    return scales


@kernel
def smooth(
    exits: Ints, last: Bools, weights: Floats, transitions: Floats, states: Floats, following: Floats
) -> Floats:
    """Turn `states` from log filtered to posterior probabilities, and return the expected transitions.

    `exits` says which matrix leads out of each token, and `last` marks the token that ends each sequence.
    `following` is the posterior just after this stretch.
    """
    size = len(following)
    counts, predicted, ratios = np.zeros_like(transitions), np.empty(size), np.empty(size)
    for t in range(len(states) - 1, -1, -1):
        state, transition = states[t], transitions[exits[t]]
        if not last[t]:
            _push(state, transition, predicted)
            for j in range(size):
                ratios[j] = following[j] * np.exp(-predicted[j]) if predicted[j] > np.log(TRUSTED) else 0.0
        for i in range(size):
            share = np.exp(state[i])
            if not last[t]:
                total = 0.0
                for j in range(size):
                    pair = share * transition[i, j] * ratios[j]
                    if ratios[j] == 0 and following[j] > 0 and transition[i, j] > 0:
                        pair = following[j] * np.exp(state[i] + np.log(transition[i, j]) - predicted[j])
                    counts[exits[t], i, j] += weights[t] * pair
                    total += pair
                share = total
            state[i] = share
        following = state
    return counts


@kernel
def best_path(
    columns: Ints,
    moves: Ints,
    first: Bools,
    log_initial: Floats,
    log_transitions: Floats,
    log_emitted: Floats,
) -> Ints:
    """Each token's state on the likeliest path of its sequence; of equal paths, that with lower states."""
    size = len(log_initial)
    sources = np.zeros((len(columns), size), dtype=np.int32)
    path = np.empty(len(columns), dtype=np.int64)
    scores, arriving = np.empty(size), np.empty(size)
    for t, column in enumerate(columns):
        log_transition = log_transitions[moves[t]]
        for j in range(size):
            arriving[j] = log_initial[j] if first[t] else -np.inf
        for i in range(0 if first[t] else size):
            for j in range(size):
                if scores[i] + log_transition[i, j] > arriving[j]:
                    arriving[j], sources[t, j] = scores[i] + log_transition[i, j], i
        for j in range(size):
            scores[j] = arriving[j] + log_emitted[column, j]
        path[t] = scores.argmax()
    for t in range(len(columns) - 1, 0, -1):
        if not first[t]:
            path[t - 1] = sources[t, path[t]]
    return path


@kernel
def draw_path(
    exits: Ints, last: Bools, log_transitions: Floats, log_filtered: Floats, uniforms: Floats
) -> Ints:
    """One draw of each token's state given its whole sequence: backwards, each given the next."""
    path = np.empty(len(last), dtype=np.int64)
    for t in range(len(last) - 1, -1, -1):
        logs = log_filtered[t] if last[t] else log_filtered[t] + log_transitions[exits[t], :, path[t + 1]]
        running = np.cumsum(np.exp(logs - logs.max()))
        path[t] = np.searchsorted(running, uniforms[t] * running[-1], side="right")
    return path

"""Compiled look-ups and sums over gaps."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.compiled import kernel

_BLOCK = 1024


@kernel
def find_children(
    first_children: NDArray[np.int32],
    labels: NDArray[np.int32],
    nodes: NDArray[np.int32],
    wanted: NDArray[np.int32],
) -> NDArray[np.int32]:
    """The child of each node that has the wanted label; -1 if there is none, or the node is -1.

    A single binary search waits for memory at every step. Here a block of searches takes each step together,
    with no branch on what was read, so that the processor has many reads under way at once. Indices are
    unsigned to spare numba's check for negative ones.

    Args:
        first_children: (contexts + 1,). The children of node i are first_children[i]:first_children[i + 1].
        labels: (tree nodes,) each node's outcome, ascending among the children of one node.
        nodes: (queries,) the parents.
        wanted: (queries,) the labels.
    """
    found = np.full(len(nodes), -1, dtype=np.int32)
    queries, lows = np.empty(_BLOCK, dtype=np.uint32), np.empty(_BLOCK, dtype=np.uint32)
    sizes, middles = np.empty(_BLOCK, dtype=np.uint32), np.empty(_BLOCK, dtype=np.int32)
    one = np.uint32(1)
    for first in range(0, len(nodes), _BLOCK):
        present = 0  # the block's queries that have a node
        for query in range(first, min(first + _BLOCK, len(nodes))):
            queries[present] = query
            present += nodes[query] >= 0
        active = 0  # those with children left to search: lows[i]:lows[i] + sizes[i]
        for i in range(present):
            node = np.uint32(nodes[queries[i]])
            lows[i], sizes[i] = first_children[node], first_children[node + one] - first_children[node]
        for i in range(present):
            queries[active], lows[active], sizes[active] = queries[i], lows[i], sizes[i]
            active += sizes[i] > 0
        while active > 0:
            for i in range(active):
                middles[i] = labels[lows[i] + (sizes[i] >> one)]
            kept = np.uint64(0)
            for i in range(active):
                asked, half = queries[i], sizes[i] >> one
                hit, rightwards = middles[i] == wanted[asked], np.uint32(middles[i] < wanted[asked])
                low, size = lows[i] + (half + one) * rightwards, (sizes[i] - rightwards) >> one
                found[asked] = np.int64(hit) * (np.int64(lows[i] + half) + 1) - 1  # the middle, or -1
                queries[kept], lows[kept], sizes[kept] = asked, low, size
                kept += np.uint64((size > 0) & (not hit))
            active = np.int64(kept)  # type: ignore[assignment]
    return found


@kernel
def follow_prefixes(
    keys: NDArray[np.int64], outcome_count: int, tokens: NDArray[np.int32], offsets: NDArray[np.int64]
) -> NDArray[np.int64]:
    """(tokens,) the prefix before each token, as a node, or -1 once a sequence has left the tree.

    `keys` are the sorted `pair_keys` of the edges, and edge `i` leads to node `i + 1`. `offsets` is
    (sequences + 1,), and says where each sequence begins in `tokens`.
    """
    nodes = np.full(len(tokens), -1, dtype=np.int64)
    for row in range(len(offsets) - 1):
        node = 0
        for token in range(offsets[row], offsets[row + 1]):
            nodes[token] = node
            key = node * outcome_count + tokens[token]
            node = int(np.searchsorted(keys, key)) + 1
            if node > len(keys) or keys[node - 1] != key:
                break
    return nodes


class Windows(NamedTuple):
    """How the fillings of each token's window join those of its neighbours. Each array is (tokens,).

    The hidden state after a token is the filling of the gaps that the next window still holds. Fillings are
    numbered with the oldest gap as the highest digit, so filling `f` of token `t` comes from the state
    `f // choices[t]` and leads to the state `f % states[t]`.
    """

    firsts: Ints  # the n-gram of the window's filling 0
    fillings: Ints  # how many the window has
    choices: Ints  # how many symbols the token itself may be: 1 unless it is a gap
    states: Ints  # how many there are after the token
    is_first: Bools  # in its sequence


@kernel
def forward_over_fillings(windows: Windows, log_probs: Floats, offsets: Ints, filtered: Floats) -> Floats:
    """The forward algorithm, in logs: α[t, s] = Σ α[t - 1, source of f] p(f) / c[t], over f that lead to s.

    Args:
        windows: The fillings f.
        log_probs: (n-grams,) log p(f), of a filling's last symbol after its others.
        offsets: (tokens + 1,). The states after token t are offsets[t]:offsets[t + 1] of `filtered`.
        filtered: Comes in as -inf, and is filled with log α.

    Returns:
        (tokens,) log c, which makes α[t] sum to one: each token's score given what was seen before it.
    """
    firsts, fillings, choices, states, is_first = windows
    scores = np.empty(len(firsts))
    for t in range(len(firsts)):
        after, total = filtered[offsets[t] : offsets[t + 1]], -np.inf
        for f in range(fillings[t]):
            before = 0.0 if is_first[t] else filtered[offsets[t - 1] + f // choices[t]]
            after[f % states[t]] = np.logaddexp(after[f % states[t]], before + log_probs[firsts[t] + f])
        for s in range(states[t]):
            total = np.logaddexp(total, after[s])
        for s in range(states[t]):  # after an impossible token, all states are equally likely
            after[s] = after[s] - total if total > -np.inf else -np.log(states[t])
        scores[t] = min(total, 0.0)
    return scores


@kernel
def backward_over_fillings(
    windows: Windows, log_probs: Floats, offsets: Ints, filtered: Floats, scores: Floats, weights: Floats
) -> Floats:
    """The backward algorithm, in logs: β[t - 1, s] = Σ p(f) β[t, target of f] / c[t], over f that leave s.

    `weights` is (tokens,), and the other arguments are those of `forward_over_fillings`, with its result.

    Returns:
        (n-grams,) the expected counts, Σ_t weights[t] α[t - 1, source of f] p(f) β[t, target of f] / c[t].
    """
    firsts, fillings, choices, states, is_first = windows
    counts = np.zeros(len(log_probs))
    beta, earlier = np.zeros(states.max()), np.zeros(states.max())
    for t in range(len(firsts) - 1, -1, -1):
        earlier[: fillings[t] // choices[t]] = -np.inf
        for f in range(fillings[t]):
            onward = log_probs[firsts[t] + f] + beta[f % states[t]] - scores[t]
            before = 0.0 if is_first[t] else filtered[offsets[t - 1] + f // choices[t]]
            counts[firsts[t] + f] += weights[t] * np.exp(before + onward)
            earlier[f // choices[t]] = np.logaddexp(earlier[f // choices[t]], onward)
        beta, earlier = earlier, beta
        if is_first[t] and t > 0:
            beta[: states[t - 1]] = 0.0
    return counts

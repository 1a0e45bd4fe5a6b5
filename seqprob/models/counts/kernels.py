"""Compiled look-ups."""

import numpy as np
from numpy.typing import NDArray

from seqprob.compiled import kernel

_BLOCK = 512


@kernel
def find_children(
    first_children: NDArray[np.int32],
    labels: NDArray[np.int32],
    nodes: NDArray[np.int32],
    wanted: NDArray[np.int32],
) -> NDArray[np.int32]:
    """The child of each node that has the wanted label; -1 if there is none, or the node is -1.

    A lone binary search waits for memory at every step. Here a block of searches takes each step together,
    with no branch on what was read, so that the processor has many reads under way at once.
    """
    found = np.full(len(nodes), -1, dtype=np.int32)
    queries = np.empty(_BLOCK, dtype=np.uint64)
    sizes = np.empty(_BLOCK, dtype=np.int32)
    for begin in range(0, len(nodes), _BLOCK):
        end = min(begin + _BLOCK, len(nodes))
        active = 0
        for query in range(begin, end):
            queries[active] = query
            active += nodes[query] >= 0
        for i in range(active):
            node = nodes[queries[i]]
            found[queries[i]] = first_children[node] - 1  # stays on the last child known not to be too large
            sizes[i] = first_children[node + 1] - first_children[node] + 1
        while active:
            unfinished = 0
            for i in range(active):
                query, half = queries[i], sizes[i] >> 1
                found[query] += half * (labels[found[query] + half] <= wanted[query])
                size = sizes[i] - half
                queries[unfinished], sizes[unfinished] = query, size
                unfinished += size > 1
            active = unfinished
        for query in range(begin, end):
            child = found[query]
            matched = (labels[child] == wanted[query]) & (child >= first_children[nodes[query]])
            found[query] = child if matched else -1
    return found


@kernel
def follow_prefixes(
    keys: NDArray[np.int64], outcome_count: int, tokens: NDArray[np.int32], offsets: NDArray[np.int64]
) -> NDArray[np.int64]:
    """The node before each token, or -1 once a sequence has left the tree. Key `i` leads to node `i + 1`."""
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

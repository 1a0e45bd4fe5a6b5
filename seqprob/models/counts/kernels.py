"""Compiled look-ups."""

import numpy as np
from numpy.typing import NDArray

from seqprob.compiled import kernel

_BLOCK = 1024


@kernel
def find_children(
    first_children: NDArray[np.int32],
    labels: NDArray[np.int32],
    nodes: NDArray[np.int32],
    wanted: NDArray[np.int32],
) -> NDArray[np.int32]:
    """The child of each node that has the wanted label; -1 if there is none, or the node is -1.

    A lone binary search waits for memory at every step. Here a block of searches takes each step together,
    with no branch on what was read, so that the processor has many reads under way at once. Indices are
    unsigned to spare numba's check for negative ones.
    """
    found = np.full(len(nodes), -1, dtype=np.int32)
    queries, lows = np.empty(_BLOCK, dtype=np.uint32), np.empty(_BLOCK, dtype=np.uint32)
    sizes, middles = np.empty(_BLOCK, dtype=np.uint32), np.empty(_BLOCK, dtype=np.int32)
    one = np.uint32(1)
    for first in range(0, len(nodes), _BLOCK):
        active = np.uint64(0)
        for query in range(first, min(first + _BLOCK, len(nodes))):
            queries[active] = query
            active += np.uint64(nodes[query] >= 0)
        for i in range(active):
            node = np.uint32(nodes[queries[i]])
            lows[i], sizes[i] = first_children[node], first_children[node + one] - first_children[node]
        while active > 0:
            for i in range(active):
                middles[i] = labels[min(lows[i] + (sizes[i] >> one), np.uint64(len(labels) - 1))]
            searching = np.uint64(0)
            for i in range(active):
                asked, low, half, is_open = queries[i], lows[i], sizes[i] >> one, sizes[i] > 0
                hit = (middles[i] == wanted[asked]) & is_open
                above = np.uint32((middles[i] < wanted[asked]) & is_open)
                size = (sizes[i] - above) >> one
                found[asked] = np.int64(hit) * (np.int64(low + half) + 1) - 1
                queries[searching], lows[searching], sizes[searching] = (
                    asked,
                    low + (half + one) * above,
                    size,
                )
                searching += np.uint64((size > 0) & (not hit))
            active = searching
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

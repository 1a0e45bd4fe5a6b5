"""Compiled sorting, look-ups and sums over gaps."""

import operator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import Bools, Floats, Ints
from seqprob.base.compiled import kernel
from seqprob.base.threads import in_threads, spans, thread_count

_BLOCK = 1024
_DIGIT_BITS = 11


def radix_sort(values: NDArray[np.uint64], low: int, high: int) -> None:
    """A stable sort, in place, by the bits from `low` up to `high`.

    It takes linear time, and on AMD's Zen 4 a third of that of numpy's AVX-512 sort. Each thread counts the
    digits of its own span, which tells it where to put them.
    """
    passes = 2 * max(1, -(-(high - low) // (2 * _DIGIT_BITS)))  # even, so that the last one fills `values`
    width, parts = -(-(high - low) // passes), spans(len(values), thread_count())
    source, target = values, np.empty_like(values)  # numpy, unlike numba, asks for huge pages
    for digit in range(passes):
        bits = np.uint64(min(low + digit * width, 63)), np.uint64((1 << width) - 1)
        sizes = np.array(in_threads(partial(_digit_counts, *bits), [source[part] for part in parts]))
        places = np.ascontiguousarray(np.cumsum(sizes.T).reshape(-1, len(parts)).T - sizes)
        moves = [
            partial(_deal, *bits, source[part], own, target) for part, own in zip(parts, places, strict=True)
        ]
        in_threads(operator.call, moves)
        source, target = target, source


@kernel
def _digit_counts(shift: np.uint64, mask: np.uint64, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    sizes = np.zeros(mask + np.uint64(1), dtype=np.uint64)
    for value in values:
        sizes[value >> shift & mask] += np.uint64(1)
    return sizes


@kernel
def _deal(
    shift: np.uint64,
    mask: np.uint64,
    values: NDArray[np.uint64],
    places: NDArray[np.uint64],
    target: NDArray[np.uint64],
) -> None:
    for value in values:
        target[places[value >> shift & mask]] = value
        places[value >> shift & mask] += np.uint64(1)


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
        present = 0
        for query in range(first, min(first + _BLOCK, len(nodes))):
            queries[present] = query
            present += nodes[query] >= 0
        active = 0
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
                found[asked] = np.int64(hit) * (np.int64(lows[i] + half) + 1) - 1
                queries[kept], lows[kept], sizes[kept] = asked, low, size
                kept += np.uint64((size > 0) & (not hit))
            active = np.int64(kept)  # type: ignore[assignment]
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


@kernel
def sum_over_fillings(
    firsts: Ints, sizes: Ints, fans: Ints, contexts: Ints, begins: Bools, log_probs: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Forward-backward in logs over a `Lattice`: the tokens' scores and, given `weights`, expected counts."""
    places = np.zeros(len(firsts) + 1, dtype=np.int64)
    places[1:] = np.cumsum(contexts)
    filtered = np.full(places[-1], -np.inf)  # each context after each token, given what was seen so far
    scores, counts = np.empty(len(firsts)), np.zeros(len(log_probs))
    for t in range(len(firsts)):
        after, total = filtered[places[t] : places[t + 1]], -np.inf
        for f in range(sizes[t]):
            before = 0.0 if begins[t] else filtered[places[t - 1] + f // fans[t]]
            after[f % contexts[t]] = np.logaddexp(after[f % contexts[t]], before + log_probs[firsts[t] + f])
        for c in range(contexts[t]):
            total = np.logaddexp(total, after[c])
        for c in range(contexts[t]):  # after an impossible token, every context is as likely
            after[c] = after[c] - total if total > -np.inf else -np.log(contexts[t])
        scores[t] = min(total, 0.0)

    future, earlier = np.zeros(contexts.max()), np.zeros(contexts.max())
    for t in range(len(weights) - 1, -1, -1):
        earlier[: sizes[t] // fans[t]] = -np.inf
        for f in range(sizes[t]):
            onward = log_probs[firsts[t] + f] + future[f % contexts[t]] - scores[t]
            before = 0.0 if begins[t] else filtered[places[t - 1] + f // fans[t]]
            counts[firsts[t] + f] += weights[t] * np.exp(before + onward)
            earlier[f // fans[t]] = np.logaddexp(earlier[f // fans[t]], onward)
        future, earlier = earlier, future
        if begins[t] and t:
            future[: contexts[t - 1]] = 0.0
    return scores, counts

"""Counts n-grams one length at a time, each as the pair of its context's node and its last symbol."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from seqprob.arrays import Floats, Ints
from seqprob.checks import require_memory
from seqprob.data.encoded import Encoded
from seqprob.errors import SeqprobError
from seqprob.models.counts.tree import ROOT, NGramTree, pair_keys

_BYTES_PER_NGRAM = 64  # the tree, the counts, the probabilities and the work of smoothing


def count_ngrams(train: Encoded, n: int) -> tuple[NGramTree, Floats]:
    """The tree of the n-grams of up to `n` symbols, and each node's weighted count."""
    size = len(train.vocabulary)
    depth = min(n, int(train.lengths.max()) + 1)
    _require_room(train, depth)
    tokens, positions = train.tokens, train.positions
    weights = None if np.all(train.weights == 1) else train.token_weights

    parents = [np.full(size + 2, ROOT)]
    outcomes = [np.arange(-1, size + 1)]
    suffixes = [np.full(size + 2, ROOT)]
    counts = [np.bincount(tokens + 1, weights, minlength=size + 2)]
    # `ranks` numbers each token's n-gram within the latest level, which holds `width` nodes from `offset` on.
    ranks, offset, width = tokens, 1, size + 1
    for length in range(2, depth + 1):
        contexts = np.roll(ranks, 1)
        if length == 2:
            contexts[positions == 0] = size
        else:
            deep = positions >= length - 2
            contexts, ranks, tokens, positions = contexts[deep], ranks[deep], tokens[deep], positions[deep]
            weights = None if weights is None else weights[deep]
        examples, longer_ranks = group_keys(pair_keys(contexts, tokens, size), width * size)
        parents.append(contexts[examples] + offset)
        outcomes.append(tokens[examples])
        suffixes.append(ranks[examples] + offset)
        counts.append(np.bincount(longer_ranks, weights))
        ranks, offset, width = longer_ranks, offset + width, len(examples)

    columns = (np.concatenate(levels, dtype=np.int32) for levels in (parents, outcomes, suffixes))
    return NGramTree(size, *columns), np.concatenate(counts, dtype=np.float64)


def group_keys(keys: NDArray[np.int64], bound: int) -> tuple[Ints, NDArray[np.int32]]:
    """Number the distinct keys, all below `bound`, in order: an index of each, and every key's number.

    This is `np.unique` with `return_index` and `return_inverse`, several times faster.
    """
    if bound <= len(keys):
        table = np.full(bound, -1)
        table[keys] = np.arange(len(keys))
        seen = table >= 0
        return table[seen], (np.cumsum(seen, dtype=np.int32) - 1)[keys]
    order, ordered = _sort(keys, bound)
    is_new = np.ones(len(keys), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:])
    ranks = np.empty(len(keys), dtype=np.int32)
    ranks[order] = np.cumsum(is_new, dtype=np.int32) - 1
    return order[np.flatnonzero(is_new)], ranks


def _sort(keys: NDArray[np.int64], bound: int) -> tuple[Ints, Ints]:
    """A stable argsort and the sorted keys. Sorting keys with their indices packed in is far faster."""
    index_bits = len(keys).bit_length()
    key_bits = 64 - index_bits
    if bound > 1 << key_bits:  # too wide to pack: sort by the low bits, then by the rest
        by_low, _ = _sort(keys & ((1 << key_bits) - 1), 1 << key_bits)
        by_high, _ = _sort(keys[by_low] >> key_bits, (bound >> key_bits) + 1)
        order = by_low[by_high]
        return order, keys[order]
    packed = keys.view(np.uint64) << np.uint64(index_bits)
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = packed.view(np.int64) & ((1 << index_bits) - 1)
    packed >>= np.uint64(index_bits)
    return order, packed.view(np.int64)


def _require_room(train: Encoded, depth: int) -> None:
    """Refuse an order whose n-grams may not fit. A level has at most one for each token deep enough."""
    size = len(train.vocabulary)
    sequences_longer = len(train.lengths) - np.cumsum(np.bincount(train.lengths))
    tokens_from = np.cumsum(sequences_longer[::-1])[::-1][: depth - 1]
    possible = float(size + 1) ** np.minimum(np.arange(2, depth + 1), 64 / np.log2(size + 1))
    ngrams = size + int(np.minimum(tokens_from, possible).sum())
    request = f"Counting up to {ngrams:,} n-grams of up to {depth:,} symbols"
    require_memory(ngrams * _BYTES_PER_NGRAM, request, "Lower the order.")
    if ngrams >= 2**31:
        raise SeqprobError(f"{request} is over the limit of {2**31:,} n-grams. Lower the order.")

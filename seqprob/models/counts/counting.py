"""Counts n-grams one length at a time, each as the pair of its context's node and its last symbol."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from seqprob.data.encoded import Encoded
from seqprob.models.counts.grouping import Groups, for_chunks, group_keys
from seqprob.models.counts.tree import NGramTree, pair_keys
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import in_threads
from seqprob.utils.validation import require_memory

_TOKENS_WORTH_THREADS = 500_000
_BYTES_PER_NGRAM = 64  # the tree, the counts, the probabilities and the work of smoothing


def count_ngrams(train: Encoded, n: int) -> tuple[NGramTree, Floats]:
    """The tree of the n-grams of up to `n` symbols, and each node's weighted count."""
    size = len(train.vocabulary)
    depth = min(n, int(train.lengths.max()) + 1)
    room = _room_needed(train, depth)
    tokens = train.tokens
    positions = np.minimum(train.positions, depth).astype(np.min_scalar_type(depth))
    weights = None if np.all(train.weights == 1) else train.token_weights

    # Room for every n-gram there could be: memory that is never written to is never allocated.
    parents, outcomes, suffixes = (np.zeros(room, dtype=np.int32) for _ in range(3))
    counts = np.zeros(room)
    outcomes[: size + 2] = np.arange(-1, size + 1)
    counts[1 : size + 1] = np.bincount(tokens, weights, minlength=size)
    # `ranks` numbers each token's n-gram within the latest level.
    ranks, latest = tokens, slice(1, size + 2)
    for length in range(2, depth + 1):
        if length == 2:
            contexts = np.roll(ranks, 1)
            contexts[positions == 0] = size  # the start symbol
        else:
            deep = positions >= length - 2  # the tokens with enough history, so never the very first
            arrays = ranks[:-1], ranks, tokens, positions
            contexts, ranks, tokens, positions = _select(arrays, (deep[1:], deep, deep, deep))
            del arrays
            weights = None if weights is None else weights[deep]
        groups = group_keys(_keys(contexts, tokens, size), (latest.stop - latest.start) * size)
        level = slice(latest.stop, latest.stop + len(groups.keys))
        columns = parents[level], outcomes[level], suffixes[level]
        for_chunks(partial(_link, columns, groups, ranks, latest.start, size), len(groups.keys))
        counts[level] = groups.sizes if weights is None else np.bincount(groups.ranks, weights)
        ranks, latest = groups.ranks, level
        del groups, contexts

    nodes = slice(latest.stop)
    return NGramTree(size, parents[nodes], outcomes[nodes], suffixes[nodes]), counts[nodes]


def _select(arrays: Sequence[Ints], masks: Sequence[Bools]) -> list[Ints]:
    pairs = zip(arrays, masks, strict=True)
    if len(masks[-1]) > _TOKENS_WORTH_THREADS:
        return in_threads(lambda pair: pair[0][pair[1]], pairs)
    return [array[mask] for array, mask in pairs]


def _keys(contexts: Ints, tokens: Ints, size: int) -> NDArray[np.int64]:
    keys = np.empty(len(tokens), dtype=np.int64)

    def fill(chunk: slice) -> None:
        keys[chunk] = pair_keys(contexts[chunk], tokens[chunk], size)

    for_chunks(fill, len(keys))
    return keys


def _link(columns: Sequence[Ints], groups: Groups, ranks: Ints, first: int, size: int, chunk: slice) -> None:
    """Write the nodes of a level. `ranks` number the level before, which begins at node `first`."""
    parents, outcomes, suffixes = columns
    context_ranks = groups.keys[chunk] // size
    parents[chunk] = context_ranks + first
    outcomes[chunk] = groups.keys[chunk] - context_ranks * size
    suffixes[chunk] = ranks.take(groups.examples[chunk]) + first


def _room_needed(train: Encoded, depth: int) -> int:
    """An upper bound on the nodes, checked against memory. A level has at most one for each token."""
    size = len(train.vocabulary)
    sequences_longer = len(train.lengths) - np.cumsum(np.bincount(train.lengths))
    tokens_from = np.cumsum(sequences_longer[::-1])[::-1][: depth - 1]
    possible = float(size + 1) ** np.minimum(np.arange(2, depth + 1), np.ceil(64 / np.log2(size + 1)))
    ngrams = size + 2 + int(np.minimum(tokens_from, possible).sum())
    request = f"Counting up to {ngrams:,} n-grams of up to {depth:,} symbols"
    require_memory(ngrams * _BYTES_PER_NGRAM, request, "Lower the order.")
    if ngrams >= 2**31:
        raise SeqprobError(f"{request} is over the limit of {2**31:,} n-grams. Lower the order.")
    return ngrams

"""Finds the distinct values among millions of integer keys: `np.unique`, several times faster."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.utils.arrays import Ints, offsets_of
from seqprob.utils.runtime import in_threads, spans

_WORD_BITS = 64
_CHUNK = 1 << 16
_CHUNKS_AT_ONCE = 4  # for a thread


class Groups(NamedTuple):
    keys: Ints  # the distinct keys, in order
    examples: Ints  # an index at which each occurs
    sizes: Ints  # how often each occurs
    ranks: NDArray[np.int32]  # the group of every original key


def group_keys(keys: NDArray[np.int64], bound: int) -> Groups:
    """Group keys from 0 up to `bound`, overwriting them."""
    if bound <= len(keys):  # few enough values to count in a table, with no sort
        sizes, examples = np.bincount(keys), np.empty(bound, dtype=np.int64)
        examples[keys] = np.arange(len(keys))
        distinct = np.flatnonzero(sizes)
        return Groups(
            distinct, examples[distinct], sizes[distinct], (np.cumsum(sizes > 0, dtype=np.int32) - 1)[keys]
        )

    order = _sort(keys, bound)
    is_new = np.ones(len(keys), dtype=np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
    new_counts = [np.count_nonzero(is_new[chunk]) for chunk in chunks(len(keys))]
    before, found = offsets_of(np.array(new_counts)), int(sum(new_counts))
    ranks, starts = np.empty(len(keys), dtype=np.int32), np.empty(found + 1, dtype=order.dtype)
    distinct, examples = np.empty(found, dtype=np.int64), np.empty(found, dtype=order.dtype)

    def number(chunk: slice) -> None:
        new, indices = slice(*before[chunk.start // _CHUNK :][:2]), order[chunk]
        ranks[indices.astype(np.intp)] = is_new[chunk].cumsum(dtype=np.int32) + np.int32(new.start - 1)
        firsts = np.flatnonzero(is_new[chunk])
        distinct[new], examples[new] = keys[chunk].take(firsts), indices.take(firsts)
        starts[new] = firsts + chunk.start

    for_chunks(number, len(keys))
    starts[found] = len(keys)
    return Groups(distinct, examples, np.diff(starts), ranks)


def for_chunks(work: Callable[[slice], None], stop: int, start: int = 0) -> None:
    """Call `work` on each of the `chunks`, in threads if there are many."""
    pieces = list(chunks(stop, start))
    runs = spans(len(pieces), len(pieces) // _CHUNKS_AT_ONCE or 1)
    in_threads(lambda run: list(map(work, pieces[run])), runs)


def chunks(stop: int, start: int = 0) -> Iterator[slice]:
    """Slices small enough for numpy's temporary arrays to stay in the processor's cache."""
    return (slice(first, min(first + _CHUNK, stop)) for first in range(start, stop, _CHUNK))


def _sort(keys: NDArray[np.int64], bound: int) -> Ints:
    """Sort in place, and return the stable argsort.

    Each key's index is packed into its low bits, so that one plain sort, which numpy vectorises, does both.
    """
    index_bits = len(keys).bit_length()
    key_bits = _WORD_BITS - index_bits
    if bound > 1 << key_bits:  # too wide to pack: sort by the low bits, then by the rest
        order = _sort(keys & ((1 << key_bits) - 1), 1 << key_bits)
        order = order[_sort(keys[order] >> key_bits, (bound >> key_bits) + 1)]
        keys[:] = keys[order]
        return order
    packed, order = keys.view(np.uint64), np.empty(len(keys), dtype=np.int32 if index_bits < 32 else np.int64)

    def pack(chunk: slice) -> None:
        packed[chunk] <<= index_bits
        keys[chunk] |= np.arange(chunk.start, chunk.stop)

    def unpack(chunk: slice) -> None:
        order[chunk] = keys[chunk] & ((1 << index_bits) - 1)
        packed[chunk] >>= index_bits

    for_chunks(pack, len(keys))
    packed.sort()
    for_chunks(unpack, len(keys))
    return order

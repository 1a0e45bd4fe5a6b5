"""Finds the distinct values among millions of integer keys: `np.unique`, several times faster."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import Ints

_WORD_BITS = 64
_CHUNK = 1 << 15
_KEYS_WORTH_COMPILING = 500_000


class Groups(NamedTuple):
    keys: Ints  # the distinct keys, in order
    examples: Ints  # an index at which each occurs
    sizes: Ints  # how often each occurs
    ranks: NDArray[np.int32]  # the group of every original key


def group_keys(keys: NDArray[np.int64], bound: int) -> Groups:
    """Group keys from 0 up to `bound`, overwriting them."""
    if bound <= len(keys):
        sizes, examples = np.bincount(keys), np.empty(bound, dtype=np.int64)
        examples[keys] = np.arange(len(keys))
        distinct = np.flatnonzero(sizes)
        return Groups(
            distinct, examples[distinct], sizes[distinct], (np.cumsum(sizes > 0, dtype=np.int32) - 1)[keys]
        )

    order = _sort(keys, bound)
    ranks, starts = np.empty(len(keys), dtype=np.int32), np.empty(len(keys) + 1, dtype=order.dtype)
    found, last = 0, -1
    for chunk in chunks(len(keys)):
        ordered, indices = keys[chunk], order[chunk]
        is_new = np.append(ordered[0] != last, ordered[1:] != ordered[:-1])
        ranks[indices.astype(np.intp)] = is_new.astype(np.int32).cumsum(dtype=np.int32) + (found - 1)
        firsts, last = np.flatnonzero(is_new), ordered[-1]
        # The groups never overtake the keys, so they can share their arrays.
        new = slice(found, found + len(firsts))
        keys[new], order[new], starts[new] = ordered.take(firsts), indices.take(firsts), firsts + chunk.start
        found = new.stop
    starts[found] = len(keys)
    return Groups(keys[:found], order[:found], np.diff(starts[: found + 1]), ranks)


def chunks(stop: int, start: int = 0) -> Iterator[slice]:
    """Slices small enough for numpy's temporary arrays to stay in the processor's cache."""
    return (slice(first, min(first + _CHUNK, stop)) for first in range(start, stop, _CHUNK))


def _sort(keys: NDArray[np.int64], bound: int) -> Ints:
    """Sort in place, and return the stable argsort. With indices packed in, a plain sort does both."""
    index_bits = len(keys).bit_length()
    key_bits = _WORD_BITS - index_bits
    if bound > 1 << key_bits:  # too wide to pack: sort by the low bits, then by the rest
        order = _sort(keys & ((1 << key_bits) - 1), 1 << key_bits)
        order = order[_sort(keys[order] >> key_bits, (bound >> key_bits) + 1)]
        keys[:] = keys[order]
        return order
    packed, order = keys.view(np.uint64), np.empty(len(keys), dtype=np.int32 if index_bits < 32 else np.int64)
    for chunk in chunks(len(keys)):
        packed[chunk] <<= index_bits
        keys[chunk] |= np.arange(chunk.start, chunk.stop)
    if len(keys) < _KEYS_WORTH_COMPILING:
        packed.sort()
    else:
        from seqprob.models.counts.kernels import radix_sort

        radix_sort(packed, np.empty_like(packed), index_bits, index_bits + int(bound - 1).bit_length())
    for chunk in chunks(len(keys)):
        order[chunk] = keys[chunk] & ((1 << index_bits) - 1)
        packed[chunk] >>= index_bits
    return order

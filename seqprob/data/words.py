"""Numbers the words of a large text without making a Python string of each one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqprob.base.arrays import Ints, offsets_of, ranges
from seqprob.base.compiled import kernel

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype=np.uint64)
_BLOCK = 512
_CACHED_SLOTS = 2**20  # a table that stays in the processor's cache, and holds most vocabularies


def index_words(texts: Sequence[str]) -> tuple[tuple[str, ...], Ints, Ints]:
    """The distinct words in order of appearance, each word's index among them, and each text's offset.

    Words are those of `str.split`.
    """
    # Blanks beyond ASCII take several bytes, so Python turns them into spaces first.
    rows = [(t if t.isascii() else " ".join(t.split())).encode("utf-8", "surrogatepass") for t in texts]
    row_starts = offsets_of(np.fromiter(map(len, rows), dtype=np.int64, count=len(rows)) + 1)
    text = np.frombuffer(b" ".join([b"", *rows, b" " * 8]), dtype=np.uint8)
    blank = (text - np.uint8(9) < 5) | (text - np.uint8(28) < 5)  # bytes 9 to 13, and 28 to 32
    edges = np.flatnonzero(blank[1:] != blank[:-1]).reshape(-1, 2)  # of each word, within text[1:]
    eights = np.ndarray(len(text) - 8, "<u8", text, offset=1, strides=1)  # the 8 bytes from each byte on

    for size in _CACHED_SLOTS, 2 << (len(edges) + _BLOCK).bit_length():
        codes, distinct = _number_words(eights, edges, np.zeros(size, dtype=np.int32))
        if len(codes) == len(edges):
            break
    spellings = text[ranges(distinct[:, 0] + 1, distinct[:, 1] + 1)].tobytes()
    words = spellings.decode("utf-8", "surrogatepass").split()
    return tuple(words), codes, np.searchsorted(edges[:, 0], row_starts)


@kernel
def _number_words(eights: NDArray[np.uint64], edges: Ints, slots: NDArray[np.int32]) -> tuple[Ints, Ints]:
    """Each word's number, and each number's start and length. It stops short if `slots` gets half full."""
    codes = np.empty(len(edges), dtype=np.int32)
    known = np.empty((len(edges) + 1, 3), dtype=np.int64)  # start, length and first 8 bytes; row 0 is unused
    homes = np.empty(_BLOCK, dtype=np.int64)
    count, mask = 0, len(slots) - 1
    for first in range(0, len(edges), _BLOCK):
        if 2 * count > len(slots):
            return codes[:first], known[1 : count + 1]
        block = edges[first : first + _BLOCK]
        for i in range(len(block)):
            digest = np.uint64(0)
            for at in range(block[i, 0], block[i, 1], 8):
                digest ^= _chunk(eights, at, block[i, 1] - at)
                digest = (digest ^ digest >> np.uint64(32)) * _MULTIPLIER
            homes[i] = np.int64(digest >> np.uint64(32)) & mask
        for i in range(len(block)):  # only to fetch these rows together, not one after another
            codes[first + i] = known[slots[homes[i]], 1]
        for i in range(len(block)):
            start, length, slot = block[i, 0], block[i, 1] - block[i, 0], homes[i]
            head = np.int64(_chunk(eights, start, length))
            while slots[slot] > 0:
                row = slots[slot]
                same = known[row, 2] == head and known[row, 1] == length
                for at in range(8, length if same else 0, 8):
                    same &= _chunk(eights, start + at, length - at) == _chunk(
                        eights, known[row, 0] + at, length - at
                    )
                if same:
                    break
                slot = (slot + 1) & mask
            if slots[slot] == 0:
                count += 1
                slots[slot] = count
                known[count, 0], known[count, 1], known[count, 2] = start, length, head
            codes[first + i] = slots[slot] - 1
    return codes, known[1 : count + 1]


@kernel
def _chunk(eights: NDArray[np.uint64], start: int, length: int) -> np.uint64:
    return eights[start] & _FIRST_BYTES[min(length, 8)]

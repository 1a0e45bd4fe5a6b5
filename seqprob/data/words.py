"""Numbers the words of a large text without making a Python string of each one."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqprob.arrays import Ints, offsets_of
from seqprob.compiled import kernel

_SPACE = ord(" ")
_IS_BLANK = np.array([byte < 128 and chr(byte).isspace() for byte in range(256)])
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash


def index_words(texts: Sequence[str]) -> tuple[tuple[str, ...], Ints, Ints]:
    """The distinct words in order of appearance, each word's index among them, and each text's offset.

    Words are those of `str.split`.
    """
    # Blanks beyond ASCII take several bytes, so Python turns them into spaces first.
    rows = [(t if t.isascii() else " ".join(t.split())).encode("utf-8", "surrogatepass") for t in texts]
    row_starts = offsets_of(np.fromiter(map(len, rows), dtype=np.int64, count=len(rows)) + 1)
    text = np.frombuffer(b" ".join([*rows, b""]), dtype=np.uint8)
    del rows
    most_words = int(np.count_nonzero(text <= _SPACE))
    slots = np.zeros(1 << int(most_words * 1.25 + 1).bit_length(), dtype=np.int32)
    codes, offsets, spellings = _number_words(text, row_starts, slots, most_words)
    return tuple(spellings.tobytes().decode("utf-8", "surrogatepass").split()), codes, offsets


@kernel
def _number_words(
    text: NDArray[np.uint8], row_starts: Ints, slots: NDArray[np.int32], most_words: int
) -> tuple[Ints, Ints, NDArray[np.uint8]]:
    """Every row of `text` ends in a blank. `slots` is an empty hash table, for each word's index plus one."""
    codes = np.empty(most_words, dtype=np.int32)
    offsets = np.zeros(len(row_starts), dtype=np.int64)
    spellings = np.empty(len(text), dtype=np.uint8)  # the distinct words, each followed by a space
    starts = np.empty(most_words + 1, dtype=np.int64)
    starts[0] = 0
    distinct, words = 0, 0
    mask = len(slots) - 1
    for row in range(len(row_starts) - 1):
        length, digest = 0, np.uint64(0)
        for end in range(row_starts[row], row_starts[row + 1]):
            if not _IS_BLANK[text[end]]:
                digest = (digest + np.uint64(text[end]) + np.uint64(1)) * _MULTIPLIER
                length += 1
                continue
            begin = end - length
            if length > 0:
                slot = np.int64(digest >> np.uint64(32)) & mask
                while slots[slot] > 0:
                    known, same = starts[slots[slot] - 1], 0
                    while same < length and spellings[known + same] == text[begin + same]:
                        same += 1
                    if same == length and spellings[known + same] == _SPACE:
                        break
                    slot = (slot + 1) & mask
                if slots[slot] == 0:
                    for i in range(length):
                        spellings[starts[distinct] + i] = text[begin + i]
                    spellings[starts[distinct] + length] = _SPACE
                    starts[distinct + 1] = starts[distinct] + length + 1
                    distinct += 1
                    slots[slot] = distinct
                codes[words] = slots[slot] - 1
                words += 1
            length, digest = 0, np.uint64(0)
        offsets[row + 1] = words
    return codes[:words], offsets, spellings[: starts[distinct]]

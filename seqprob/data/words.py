"""Numbers the words of a large text with Arrow, which makes no Python string of each one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqprob.utils.arrays import Ints, offsets_of


def index_words(texts: Sequence[str]) -> tuple[tuple[str, ...], Ints, Ints]:
    """The distinct words in order of appearance, each word's index among them, and each text's offset.

    Words are those of `str.split`. A lone surrogate, which Arrow cannot hold, raises `UnicodeEncodeError`.
    """
    rows = pc.utf8_split_whitespace(_as_arrow(texts))
    encoded = rows.values.dictionary_encode()
    words = encoded.dictionary.to_pylist()
    codes: Ints = np.from_dlpack(encoded.indices).astype(np.int32)
    offsets = np.from_dlpack(rows.offsets).astype(np.int64)
    del rows, encoded
    pa.default_memory_pool().release_unused()  # or Arrow would keep it throughout the fit that follows
    if "" in words:  # Arrow finds an empty word where a text starts or ends with white space
        empty = words.index("")
        del words[empty]
        is_empty = codes == empty
        offsets -= np.searchsorted(np.flatnonzero(is_empty), offsets)
        codes = (codes - (codes > empty))[~is_empty]
    return tuple(words), codes, offsets


def _as_arrow(texts: Sequence[str]) -> pa.Array:
    """As `pa.array`, which would import pandas."""
    rows = list(map(str.encode, texts))
    offsets = offsets_of(np.fromiter(map(len, rows), dtype=np.int64, count=len(rows)))
    return pa.LargeStringArray.from_buffers(len(rows), pa.py_buffer(offsets), pa.py_buffer(b"".join(rows)))

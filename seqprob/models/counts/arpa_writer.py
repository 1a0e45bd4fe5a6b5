"""Writes a back-off model as an ARPA file."""

from __future__ import annotations

import gzip
import io
import os
from collections.abc import Iterator

import numpy as np

from seqprob.data.vocabulary import Vocabulary
from seqprob.io.writing import PathLike, replacing
from seqprob.models.counts.arpa_words import END_WORD, LOG_ZERO, UNKNOWN_WORD, spell_vocabulary
from seqprob.models.counts.tree import NGramTree
from seqprob.utils.arrays import Floats

_LINES_AT_ONCE = 100_000


def write_arpa(
    path: PathLike, vocabulary: Vocabulary, tree: NGramTree, log_probs: Floats, backoffs: Floats
) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        zipped = os.fspath(path).lower().endswith(".gz")
        # With no name or time in it, the same model always compresses to the same bytes.
        stream = gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) if zipped else file
        with io.TextIOWrapper(stream, encoding="utf-8", newline="\n") as text:
            text.writelines(_pieces(vocabulary, tree, log_probs, backoffs))


def _pieces(vocabulary: Vocabulary, tree: NGramTree, log_probs: Floats, backoffs: Floats) -> Iterator[str]:
    header, words = spell_vocabulary(vocabulary)
    spellings = np.array(words, dtype=object)
    # KenLM needs both markers and a section of bigrams, even if the model has no use for them.
    unused = [word for word in (END_WORD, UNKNOWN_WORD) if word not in words]
    levels = [range(len(tree))[tree.level(n)] for n in range(1, tree.depth + 1)]
    if tree.depth == 1:
        levels.append(range(0))

    yield f"{header}\n\n\\data\\\nngram 1={len(levels[0]) + len(unused)}\n"
    for n, level in enumerate(levels[1:], 2):
        yield f"ngram {n}={len(level)}\n"
    for n, level in enumerate(levels, 1):
        yield f"\n\\{n}-grams:\n"
        if n == 1:
            yield from (f"{LOG_ZERO}\t{marker}\n" for marker in unused)
        line = "%.8g\t" + " ".join(["%s"] * n) + ("\t%.8g\n" if n < tree.depth else "\n")
        for first in level[::_LINES_AT_ONCE]:
            nodes = ancestors = np.arange(first, min(first + _LINES_AT_ONCE, level.stop))
            columns = [_base_ten(backoffs[nodes])] if n < tree.depth else []
            for _ in range(n):
                columns.insert(0, spellings[tree.outcomes[ancestors]].tolist())
                ancestors = tree.parents[ancestors].astype(np.intp)
            yield "".join(map(line.__mod__, zip(_base_ten(log_probs[nodes]), *columns, strict=True)))
    yield "\n\\end\\\n"


def _base_ten(logs: Floats) -> list[float]:
    return np.where(logs == -np.inf, LOG_ZERO, logs / np.log(10)).tolist()

"""How an ARPA file spells outcomes as words, and the writing of one. `arpa` reads them."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from seqprob.data.vocabulary import Vocabulary, derived_vocabulary
from seqprob.io.writing import PathLike, replacing
from seqprob.models.counts.tree import NGramTree
from seqprob.utils.arrays import Floats

START_WORD, END_WORD, UNKNOWN_WORD = "<s>", "</s>", "<unk>"
HEADER = "# seqprob "
LOG_ZERO = -99  # how the format writes a probability of zero
_MARKERS = (START_WORD, END_WORD, UNKNOWN_WORD, "<UNK>")  # KenLM takes either case for unknown
_UNSPELLABLE = re.compile(r"[\s\x00-\x1f\ud800-\udfff]|^<(str|int):|^$")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")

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
    header, words = _spell_vocabulary(vocabulary)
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


def _spell_vocabulary(vocabulary: Vocabulary) -> tuple[str, list[str]]:
    """The comment that opens the file, and a word for each outcome and then for the start symbol."""
    integers = not any(isinstance(symbol, str) for symbol in vocabulary.symbols)
    settings = {"unit": vocabulary.unit, "end": vocabulary.end, "unknown": vocabulary.unknown}
    words = [str(symbol) if integers else _spell(symbol) for symbol in vocabulary.symbols]
    words += _markers(vocabulary, UNKNOWN_WORD)
    return HEADER + json.dumps(settings | {"integers": integers}), words


def read_vocabulary(
    words: Sequence[str], header: dict[str, Any] | None, unit: Any
) -> tuple[Vocabulary, list[int]]:
    """The vocabulary of a file's unigrams, and each word's outcome id.

    The start symbol comes after the last outcome. A marker that the header says is unused gets -1.
    """
    settings = header or {}
    unknown_word = UNKNOWN_WORD if UNKNOWN_WORD in words else "<UNK>"
    end = END_WORD in words and bool(settings.get("end", True))
    unknown = unknown_word in words and bool(settings.get("unknown", True))
    ordinary = [word for word in words if word not in (START_WORD, END_WORD, unknown_word)]
    spelled = _in_nfc(ordinary, unit) if header is None else {word: word for word in ordinary}
    if header is None:  # as in a default vocabulary, so that the model can join a study of the same data
        ordinary.sort(key=spelled.__getitem__)
    integers = settings.get("integers")
    symbols = [int(w) if integers and _INTEGER.fullmatch(w) else _unspell(spelled[w]) for w in ordinary]
    vocabulary = derived_vocabulary(symbols, unit or settings.get("unit", "word"), end, unknown)
    ids = {word: i for i, word in enumerate(ordinary + _markers(vocabulary, unknown_word))}
    return vocabulary, [ids.get(word, -1) for word in words]


def _markers(vocabulary: Vocabulary, unknown_word: str) -> list[str]:
    """The words of the ids that follow the ordinary symbols."""
    used = {END_WORD: vocabulary.end, unknown_word: vocabulary.unknown, START_WORD: True}
    return [word for word, is_used in used.items() if is_used]


def _in_nfc(words: Sequence[str], unit: Any) -> dict[str, str]:
    """Each word in NFC, as `read` gives text, unless the file has a word of that form already."""
    spelled, taken = {}, set(words)
    for word in words:
        composed = unicodedata.normalize("NFC", word)
        is_free = composed not in taken and (unit != "char" or len(composed) == 1)
        spelled[word] = composed if is_free else word
        taken.add(spelled[word])
    return spelled


def _spell(symbol: str | int) -> str:
    if not isinstance(symbol, str):
        return f"<int:{symbol}>"
    if symbol in _MARKERS or _UNSPELLABLE.search(symbol):
        return f"<str:{quote(symbol, safe='', errors='surrogatepass')}>"
    return symbol


def _unspell(word: str) -> str | int:
    """Undo `_spell`. A word that it could not have written is another tool's, and stands for itself."""
    if word.startswith("<int:") and word.endswith(">") and _INTEGER.fullmatch(word[5:-1]):
        return int(word[5:-1])
    if word.startswith("<str:"):
        with suppress(UnicodeDecodeError):
            if _spell(symbol := unquote(word[5:-1], errors="surrogatepass")) == word:
                return symbol
    return word

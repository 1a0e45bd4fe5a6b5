"""Arrow's word index against `str.split`."""

import numpy as np
import pytest

import seqprob as sp
from seqprob.data import symbols
from seqprob.data.words import index_words

BLANKS = [chr(point) for point in range(0x3001) if chr(point).isspace()]
PIECES = [
    "a",
    "b",
    "abcdefgh",
    "abcdefg",
    "é",
    "語",
    "😀",
    "\0",
    "\x08",
    "\x0e",
    "\x1b",
    "!",
    "\u200b",
]


def random_texts(seed):
    rng = np.random.default_rng(seed)
    pieces = PIECES * 3 + BLANKS
    pieces = [piece for piece in pieces if piece.isascii() or seed % 2]
    return [
        "".join(pieces[i] for i in rng.integers(len(pieces), size=size)) for size in rng.integers(0, 30, 500)
    ]


@pytest.mark.parametrize(
    "texts", [[], [""], [" ", "\n"], ["a", "a\0", "", "a"], ["a \ud800"], *map(random_texts, range(4))]
)
def test_words_are_those_of_split(texts, monkeypatch):
    expected = sp.Corpus(texts, unit="word")
    monkeypatch.setattr(symbols, "_CHARACTERS_WORTH_ARROW", 0)
    corpus = sp.Corpus(texts, unit="word")
    assert [row.split() for row in corpus] == [text.split() for text in texts]
    assert corpus.symbols == expected.symbols
    np.testing.assert_array_equal(corpus.codes, expected.codes, strict=True)
    np.testing.assert_array_equal(corpus.offsets, expected.offsets, strict=True)


def test_exactly_pythons_blanks_separate_words():
    text = "a".join(chr(point) for point in range(0x10000) if not 0xD800 <= point < 0xE000)
    distinct, codes, _ = index_words([text])
    assert [distinct[code] for code in codes] == text.split()

"""A corpus as strings, for entries that cut them into tokens of their own."""

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.symbols import SEPARATORS
from seqprob.utils.arrays import Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError


def strings_of(corpus: Corpus, reader: str) -> list[str]:
    """The sequences as strings. `reader` names the entry that needs them, for error messages."""
    if corpus.gap_count:
        raise SeqprobError(f"{reader} reads whole strings, so it cannot score sequences with gaps.")
    strings = list(corpus)
    if not all(isinstance(string, str) for string in strings):
        raise SeqprobError(
            f"{reader} reads strings, but these sequences are lists of symbols, such as {strings[0]!r:.60}. "
            "Join each into a string."
        )
    return strings


def onto_symbols(corpus: Corpus, offsets: Ints, stops: Ints, scores: Floats) -> Floats:
    """Each token's score, put on the symbol of `corpus` in which the token ends.

    Row `i` has the tokens `offsets[i]:offsets[i + 1]`. `stops` is where each ends in its own row's string.
    """
    gap = len(SEPARATORS[str(corpus.unit)])  # a separator counts as part of the symbol after it
    widths = np.array([len(s) if isinstance(s, str) else 1 for s in corpus.symbols], dtype=np.int64) + gap
    edges = offsets_of(widths[corpus.codes])
    rows = np.repeat(np.arange(len(corpus)), np.diff(offsets))
    places = np.searchsorted(edges, edges[corpus.offsets[rows]] + gap + np.maximum(stops, 1)) - 1
    return np.bincount(places, scores, len(corpus.codes)).astype(np.float64)

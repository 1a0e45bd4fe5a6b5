"""Symbols that stand for "not observed"."""

import numpy as np

from seqprob.base.arrays import read_only, row_totals
from seqprob.data.corpus import Corpus
from seqprob.data.symbols import GAP
from seqprob.readers.options import gap_marks
from seqprob.readers.source import Source, nfc, places


def with_gaps(source: Source, corpus: Corpus) -> Corpus:
    """The corpus with `GAP` for each mark that `gaps` lists, and for the empty symbol."""
    options = source.options
    if not options.gaps or source.inputs_only:
        return corpus
    marks = {nfc(mark) for mark in gap_marks(options.gaps)}
    if corpus.unit == "char" and (long := [mark for mark in marks if len(mark) > 1]):
        raise source.error(
            f"a symbol here is one character, so {min(long)!r} cannot mark a gap. "
            "List several marks with commas, as in --gaps N,-"
        )
    if options.lowercase:
        marks = {mark.lower() for mark in marks}
    elif options.format == "fasta" and not options.verbatim:
        marks = {mark.upper() for mark in marks}
    is_mark = np.array([symbol == "" or str(symbol) in marks for symbol in corpus.symbols], dtype=bool)
    if not is_mark.any():
        source.note("No symbol is marked as a gap.")
        return corpus
    if is_mark.all():
        raise source.error("every symbol is a gap, so nothing was observed. Check --gaps.")
    symbols = [symbol for symbol, marked in zip(corpus.symbols, is_mark, strict=True) if not marked]
    codes = np.where(is_mark, len(symbols), np.cumsum(~is_mark) - 1).astype(np.int32)[corpus.codes]
    corpus = corpus.replaced(symbols=(*symbols, GAP), codes=read_only(codes))

    observed = codes != len(symbols)
    if len(unseen := np.flatnonzero((row_totals(observed, corpus.offsets) == 0) & (corpus.lengths > 0))):
        names = unseen + 1 if corpus.ids is None else [corpus.ids[row] for row in unseen]
        result = (
            "read as empty, which tells a model nothing" if corpus.step_names else "only the length is known"
        )
        source.warn(f"There is nothing but gaps in {places('sequence', list(names))}: {result}.")
    if corpus.step_names:
        last_seen = np.maximum.accumulate(np.where(observed, np.arange(1, len(codes) + 1), 0))
        lengths = np.maximum(np.append(0, last_seen)[corpus.offsets[1:]] - corpus.offsets[:-1], 0)
        if shortened := np.count_nonzero(lengths < corpus.lengths):
            source.note(f"Gaps at the end of a row only shorten it, as they do {shortened:,} of the rows.")
        corpus = corpus.cut(corpus.offsets[:-1], lengths)
    return corpus if corpus.gap_count else corpus.replaced(symbols=tuple(symbols))

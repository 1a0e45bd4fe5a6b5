"""Symbols that stand for "not observed"."""

import shlex
from collections.abc import Iterable
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.symbols import GAP
from seqprob.io.options import gap_marks
from seqprob.io.source import Source, nfc, places
from seqprob.utils.arrays import row_totals
from seqprob.utils.text import listed

_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
CELL_MARKS = (*_WORDS, "%", "*", ".", "?")  # TraMineR writes % and *, and Stata a dot
_BASES = set("ACGTURYSWKMBDHVN-.*?X")
_RESIDUE_FORMATS = ("fasta", "fastq")


def marks_of(source: Source) -> set[str]:
    """The marks that `gaps` lists, in the letter case that the file's symbols are put in."""
    options = source.options
    is_upper = options.format in _RESIDUE_FORMATS and not options.verbatim
    marks = gap_marks(options.gaps or [])
    if options.lowercase:
        return {nfc(mark.lower()) for mark in marks}
    return {nfc(mark.upper() if is_upper else mark) for mark in marks}


def warn_of_marks(source: Source, symbols: Iterable[Any]) -> None:
    """Warn of the usual marks of a gap, if `gaps` is not set."""
    options, present = source.options, set(symbols) - {source.options.missing}
    usual: Iterable[str] = _WORDS if options.separator else ()
    if options.columns or options.symbol:
        usual = CELL_MARKS
    elif options.format in _RESIDUE_FORMATS:  # in a protein, N is asparagine
        are_bases = {str(symbol).upper() for symbol in present} <= _BASES
        usual = "NnXx-.*?" if are_bases else "Xx-.*?"
    usual = dict.fromkeys(map(str.lower, usual)) if options.lowercase else usual
    if not options.gaps and (found := [mark for mark in usual if mark in present]):
        flag = f"--gaps{'=' if found[0] == '-' else ' '}{shlex.quote(','.join(found))}"
        verb = "is read as a symbol" if len(found) == 1 else "are read as symbols"
        remark = f"{listed(list(map(repr, found)))} {verb}. For what was not observed, use {flag}."
        if remark not in source.notes:
            source.warn(remark)


def with_gaps(source: Source, corpus: Corpus) -> Corpus:
    """The corpus with `GAP` for each mark that `gaps` lists, and for the empty symbol."""
    if not source.options.gaps or source.inputs_only:
        warn_of_marks(source, corpus.symbols)
        return corpus
    marks = marks_of(source)
    is_mark = np.array([symbol == "" or str(symbol) in marks for symbol in corpus.symbols], dtype=bool)
    if corpus.unit == "char" and not is_mark.any() and (long := [mark for mark in marks if len(mark) > 1]):
        raise source.error(
            f"a symbol here is one character, so {min(long)!r} cannot mark a gap. "
            "List several marks with commas, as in --gaps N,-"
        )
    if not is_mark.any():
        return corpus
    if is_mark.all() and not source.folder:
        raise source.error("every symbol is a gap, so nothing was observed. Check --gaps.")
    symbols = [symbol for symbol, marked in zip(corpus.symbols, is_mark, strict=True) if not marked]
    codes = np.where(is_mark, len(symbols), np.cumsum(~is_mark) - 1).astype(np.int32)[corpus.codes]
    corpus = corpus.replaced(symbols=(*symbols, GAP), codes=codes)

    observed = codes != len(symbols)
    if len(unseen := np.flatnonzero((row_totals(observed, corpus.offsets) == 0) & (corpus.lengths > 0))):
        names = unseen + 1 if corpus.ids is None else [corpus.ids[row] for row in unseen.tolist()]
        result = (
            "read as empty, which tells a model nothing" if corpus.step_names else "only the length is known"
        )
        source.warn(f"There is nothing but gaps in {places('sequence', names)}: {result}.")
    return corpus

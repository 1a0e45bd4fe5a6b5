"""Cells that are no values: the codes for "not observed", in one table for every kind of column."""

import re
import shlex
from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.symbols import GAP
from seqprob.io.options import RESIDUE_FORMATS, gap_marks
from seqprob.io.source import Source, nfc, places
from seqprob.utils.arrays import row_totals
from seqprob.utils.text import listed

CODES = frozenset(
    {"NA", "N/A", "n/a", "NaN", "nan", "NaT", "<NA>"}  # R and pandas
    | {"NULL", "null", "(null)", "\\N", "(not set)"}  # databases and web analytics
    | {"#N/A", "#NULL!", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!"}  # spreadsheets
    | {".", *(f".{letter}" for letter in ascii_lowercase)}  # Stata and SAS
    | {"%", "*", "?"}  # TraMineR and Weka
)
NO_DATES = ("0001-01-01", "1753-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01", "9999-12-31")
_SURVEY_CODE = re.compile(r"-(?:9*[1-9]|7+|8+)(?:\.0+)?")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_BASES = set("ACGTURYSWKMBDHVN-.*?X")


def codes_among(source: Source, values: Iterable[Any]) -> list[str]:
    """Those of a column's values that are codes, but for any that the options have settled."""
    if source.options.verbatim:
        return []
    texts = set(map(str, values)) - marks_of(source) - {source.options.missing}
    found = texts & (set(map(str.lower, CODES)) if source.options.lowercase else CODES)
    # Surveys use -9 and the like. Negative numbers are values where they form a scale with the others.
    below = {text for text in texts if text.startswith("-") and _NUMBER.fullmatch(text)}
    if below and all(map(_SURVEY_CODE.fullmatch, below)) and (others := texts - below - found - {""}):
        numbers = {float(text) for text in (*below, *others) if _NUMBER.fullmatch(text)}
        nearest = max(map(float, below))
        if not (0 in numbers and nearest >= -2) and numbers != {-number for number in numbers}:
            found |= below
    return sorted(found)


def marks_of(source: Source) -> set[str]:
    """The marks that `gaps` lists, in the letter case that the file's symbols are put in."""
    options = source.options
    is_upper = options.format in RESIDUE_FORMATS and not options.verbatim
    marks = gap_marks(options.gaps or [])
    if options.lowercase:
        return {nfc(mark.lower()) for mark in marks}
    return {nfc(mark.upper() if is_upper else mark) for mark in marks}


def gaps_flag(source: Source, found: list[str]) -> str:
    marks = ",".join([*gap_marks(source.options.gaps or []), *found])
    return f"--gaps{'=' if marks[0] == '-' else ' '}{shlex.quote(marks)}"


def as_missing(source: Source, symbols: Iterable[Any]) -> list[str]:
    """The codes among these symbols, for which `missing` stands. Without that option they are refused."""
    found, missing = codes_among(source, symbols), source.options.missing
    if found and not missing:
        raise source.error(
            f"{listed(list(map(repr, found)))} usually means that nothing was observed. If so, use "
            f"{gaps_flag(source, found)}, or name a symbol for it with --missing. To read it as typed, use "
            "--verbatim."
        )
    if found:
        source.note(f"Read {listed(list(map(repr, found)))} as {missing!r} (--missing).", aloud=True)
    return found


def _warn_of_residues(source: Source, corpus: Corpus) -> None:
    """These letters belong to the format's own alphabet, so they are symbols unless `gaps` lists them."""
    are_bases = {str(symbol).upper() for symbol in corpus.symbols} <= _BASES  # a protein's N is asparagine
    if found := [mark for mark in ("NnXx-.*?" if are_bases else "Xx-.*?") if mark in corpus.symbols]:
        verb = "is read as a symbol" if len(found) == 1 else "are read as symbols"
        source.warn(
            f"{listed(list(map(repr, found)))} {verb}. For what was not observed, use "
            f"{gaps_flag(source, found)}."
        )


def with_gaps(source: Source, corpus: Corpus) -> Corpus:
    """The corpus with `GAP` for each mark that `gaps` lists, and for the empty symbol."""
    options, marks = source.options, marks_of(source)
    if options.format in RESIDUE_FORMATS and not marks:
        _warn_of_residues(source, corpus)
    if source.inputs_only or not (marks or options.spells):
        return corpus
    is_mark = np.array([symbol == "" or str(symbol) in marks for symbol in corpus.symbols], dtype=bool)
    long = [mark for mark in marks if len(mark) > 1 and not options.covariates]
    if corpus.unit == "char" and not is_mark.any() and long:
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

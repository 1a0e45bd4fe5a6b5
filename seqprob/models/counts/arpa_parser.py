"""Reads the lines of an ARPA file into arrays, and says which line is at fault if that fails."""

from __future__ import annotations

import json
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from seqprob.models.counts.arpa_words import HEADER, LOG_ZERO
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

_COUNT = re.compile(r"ngram\s+([0-9]{1,9})\s*=\s*([0-9]{1,30})")
_BYTES_PER_NGRAM = 100


class Section(NamedTuple):
    """The n-grams of one length, with natural logs."""

    words: Ints  # (n-grams, length) indices into the unigrams
    log_probs: Floats  # (n-grams,)
    backoffs: Floats  # (n-grams,)


class ArpaFile(NamedTuple):
    header: dict[str, Any] | None  # the settings in seqprob's own comment, if there is one
    words: list[str]  # of the unigrams
    sections: list[Section]


def parse_arpa(text: Iterable[str]) -> ArpaFile:
    # Only spaces and tabs separate the fields: a word may hold a no-break space or a form feed.
    stripped = (line.strip(" \t\r\n") for line in text)
    lines = ((number, line) for number, line in enumerate(stripped, 1) if line)
    header = _read_preamble(lines)
    declared: list[int] = []
    number, line = _next(lines)
    while (count := _COUNT.fullmatch(line)) and int(count[1]) == len(declared) + 1:
        declared.append(int(count[2]))
        number, line = _next(lines)
    if not declared:
        raise SeqprobError(f"line {number} should be 'ngram 1=COUNT', not {line!r:.60}.")
    size = sum(count * (_BYTES_PER_NGRAM + 8 * length) for length, count in enumerate(declared, 1))
    require_memory(size, f"A model of {sum(declared):,} n-grams", "Prune it first.")

    ids: dict[str, int] = {}
    sections = []
    for length, count_of_length in enumerate(declared, 1):
        _expect(f"\\{length}-grams:", number, line)
        section, number, line = _read_section(lines, length, ids)
        if len(section.words) != count_of_length:
            raise SeqprobError(
                f"it declares {count_of_length:,} {length}-grams, but lists {len(section.words):,} "
                f"before line {number}."
            )
        sections.append(section)
    _expect("\\end\\", number, line)
    return ArpaFile(header, list(ids), sections)


def _read_preamble(lines: Iterator[tuple[int, str]]) -> dict[str, Any] | None:
    header = None
    for number, line in lines:
        line = line.removeprefix("\ufeff")
        if line == "\\data\\":
            return header
        if line.startswith(("iARPA", "qARPA")):
            raise SeqprobError(f"it is in IRSTLM's {line[:5]} format. Convert it with compile-lm --text=yes.")
        if line.startswith(HEADER + "{"):
            try:
                header = json.loads(line.removeprefix(HEADER))
            except (ValueError, RecursionError):
                raise SeqprobError(f"the settings on line {number} are not JSON.") from None
    raise SeqprobError("it has no \\data\\ line, so it is not an ARPA file.")


def _read_section(
    lines: Iterator[tuple[int, str]], length: int, ids: dict[str, int]
) -> tuple[Section, int, str]:
    """The section, and the line that follows it. Unigrams are added to `ids`."""
    words, log_probs, backoffs = array("i"), array("d"), array("d")
    for number, line in lines:
        if line[0] == "\\":
            rows = np.array(words, dtype=np.int32).reshape(-1, length)
            return Section(rows, _natural(log_probs), _natural(backoffs)), number, line
        fields = line.replace("\t", " ").split(" ")
        if "" in fields:
            fields = [field for field in fields if field]
        try:
            log_prob, backoff = float(fields[0]), float(fields[-1]) if len(fields) == length + 2 else 0
        except ValueError:
            log_prob = backoff = math.nan
        if not (length < len(fields) <= length + 2 and log_prob <= 1e-5 and backoff < -LOG_ZERO):
            raise SeqprobError(
                f"line {number} should hold the log of a probability, {length} word(s) and perhaps "
                f"a back-off weight, not {line!r:.60}."
            )
        if length == 1:
            if fields[1] in ids:
                raise SeqprobError(f"line {number} repeats the unigram {fields[1]!r:.40}.")
            ids[fields[1]] = len(ids)
        try:
            words.extend(map(ids.__getitem__, fields[1 : length + 1]))
        except KeyError as error:
            raise SeqprobError(f"line {number} has the word {error!s:.40}, which is no unigram.") from None
        log_probs.append(log_prob if log_prob < 0 else 0)
        backoffs.append(backoff)
    raise _cut_off()


def _natural(base_ten: array[float]) -> Floats:
    logs = np.array(base_ten)
    return np.where(logs <= LOG_ZERO, -np.inf, logs) * np.log(10)


def _next(lines: Iterator[tuple[int, str]]) -> tuple[int, str]:
    numbered = next(lines, None)
    if numbered is None:
        raise _cut_off()
    return numbered


def _expect(wanted: str, number: int, line: str) -> None:
    if line != wanted:
        raise SeqprobError(f"line {number} should be {wanted}, not {line!r:.60}.")


def _cut_off() -> SeqprobError:
    return SeqprobError("it is cut off before \\end\\. Write or copy it again.")

"""Turns an ARPA file, as KenLM, SRILM and IRSTLM write it, into a distribution."""

from __future__ import annotations

import gzip
import io
import json
import math
import re
import zlib
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.symbols import check_unit
from seqprob.data.vocabulary import Vocabulary
from seqprob.io.writing import PathLike, checked_path
from seqprob.models.counts.arpa_format import HEADER, LOG_ZERO, read_vocabulary
from seqprob.models.counts.backoff import BackoffDistribution, BackoffTables
from seqprob.models.counts.grouping import group_keys
from seqprob.models.counts.smoothing import context_sums
from seqprob.models.counts.tree import ROOT, NGramTree, pair_keys
from seqprob.utils.arrays import Floats, Ints, safe_log
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_flag, require_memory

_COUNT = re.compile(r"ngram\s+([0-9]{1,9})\s*=\s*([0-9]{1,30})")
_BYTES_PER_NGRAM = 100

_ROUNDING = 5e-5  # a normalised file, written to six digits, has totals within this of one


class Section(NamedTuple):
    """The n-grams of one length, with natural logs."""

    words: Ints  # (n-grams, length) indices into the unigrams
    log_probs: Floats  # (n-grams,)
    backoffs: Floats  # (n-grams,)


class ArpaFile(NamedTuple):
    header: dict[str, Any] | None  # the settings in seqprob's own comment, if there is one
    words: list[str]  # of the unigrams
    sections: list[Section]


def read_arpa(
    path: PathLike, *, unit: str | None = None, encoding: str = "utf-8", normalise: bool = False
) -> BackoffDistribution:
    """Read a back-off n-gram model from an ARPA file, as KenLM, SRILM and IRSTLM write it.

    Some tools write probabilities that do not sum to one. These are kept, with a warning, so that scores
    agree with other programs'.

    Args:
        path: The file, gzipped or not.
        unit: How the model splits strings into symbols, such as `"char"` or `"word"`. None takes the unit
            that the file records if seqprob wrote it, and otherwise words.
        encoding: The file's text encoding.
        normalise: Rescale the probabilities after every context to sum to one, as a study needs.

    Returns:
        A fitted model of the same kind as `NGram.fit` returns.

    Examples:
        >>> import seqprob as sp
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "model.arpa")
        ...     sp.NGram(n=2, discount=0.5).fit(["ab", "ab", "cb"]).to_arpa(path)
        ...     model = sp.read_arpa(path)
        >>> round(model.log_prob("ab"), 4)
        -0.8952
    """
    check_unit("unit", unit)
    check_flag("normalise", normalise)
    try:
        header, words, sections = _parse_file(path, encoding)
        vocabulary, ids = read_vocabulary(words, header, unit)
        tree, log_probs, backoffs = _assemble(
            _renumbered(sections, np.array(ids, np.int32), vocabulary), vocabulary
        )
        totals = _context_totals(tree, log_probs, backoffs)
        worst = totals[np.argmax(np.abs(totals - 1))]
        if normalise or abs(worst - 1) <= _ROUNDING:
            _rescale(tree, log_probs, backoffs, totals)
        else:
            warn(
                f"The probabilities in {path} do not sum to one: in one context they come to {worst:.5g}. "
                "They are kept as written. To compare with other models, read it with normalise=True."
            )
    except (OSError, EOFError, zlib.error, SeqprobError) as error:
        raise SeqprobError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    return BackoffDistribution(vocabulary, tree, log_probs, backoffs)


def _parse_file(path: PathLike, encoding: str) -> ArpaFile:
    with checked_path(path).open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        try:
            with io.TextIOWrapper(stream, encoding, newline="\n") as text:
                parsed = _parse_arpa(text)
                text.read()  # gzip verifies its checksum only at the end
        except (UnicodeError, LookupError) as error:
            raise SeqprobError(
                f"{error}. If it is an ARPA file, and not a binary one, set encoding=."
            ) from error
    return parsed


def _parse_arpa(text: Iterable[str]) -> ArpaFile:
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


def _renumbered(sections: Sequence[Section], ids: Ints, vocabulary: Vocabulary) -> list[Section]:
    """The sections with outcome ids, less the n-grams that cannot occur, such as those with an inner end."""
    start, end = len(vocabulary), vocabulary.end_id
    renumbered = []
    for words, log_probs, backoffs in sections:
        outcomes = ids[words]
        stray = (outcomes < 0).any(axis=1) | (outcomes[:, 1:] == start).any(axis=1)
        stray |= (outcomes[:, :-1] == end).any(axis=1)
        backoffs = np.where(outcomes[:, -1] == end, 0, backoffs)
        renumbered.append(Section(outcomes[~stray], log_probs[~stray], backoffs[~stray]))
    return renumbered


def _assemble(sections: Sequence[Section], vocabulary: Vocabulary) -> BackoffTables:
    """The tree of the listed n-grams and of all their prefixes, which pruning may have removed."""
    size = len(vocabulary)
    roots = np.full(size + 2, ROOT, dtype=np.int32)
    tree = NGramTree(size, roots, np.arange(-1, size + 1, dtype=np.int32), roots)
    log_probs, backoffs = np.full(size + 2, -np.inf), np.zeros(size + 2)
    unigrams = sections[0].words[:, 0] + 1
    log_probs[unigrams], backoffs[unigrams] = sections[0].log_probs, sections[0].backoffs
    log_probs[tree.start] = -np.inf

    # For every n-gram not yet added, in the order of the sections: the node of its prefix so far.
    reached = np.concatenate([section.words[:, 0] + 1 for section in sections])[len(unigrams) :]
    for length, listed in enumerate(sections[1:], 2):
        if not len(reached):
            break
        symbols = np.concatenate([section.words[:, length - 1] for section in sections[length - 1 :]])
        groups = group_keys(pair_keys(reached, symbols, size), len(tree) * size)
        parents, outcomes = reached[groups.examples], symbols[groups.examples]
        suffixes = tree.longest_match(tree.suffixes[parents], outcomes)
        nodes, reached = np.split(groups.ranks + len(tree), [len(listed.words)])
        if np.bincount(nodes).max(initial=0) > 1:
            twice = listed.words[np.argmax(np.bincount(nodes)[nodes])]
            raise SeqprobError(f"it lists {[(*vocabulary.outcomes, '<s>')[i] for i in twice]} twice.")

        backed_off = backoffs[parents] + _after_suffix(tree, log_probs, backoffs, parents, suffixes)
        log_probs = np.append(log_probs, np.minimum(backed_off, 0))
        backoffs = np.append(backoffs, np.zeros(len(parents)))
        log_probs[nodes], backoffs[nodes] = listed.log_probs, listed.backoffs
        grown = zip((tree.parents, tree.outcomes, tree.suffixes), (parents, outcomes, suffixes), strict=True)
        tree = NGramTree(size, *(np.concatenate(pair, dtype=np.int32) for pair in grown))
    return BackoffTables(tree, log_probs, backoffs[: tree.context_count].copy())


def _after_suffix(
    tree: NGramTree, log_probs: Floats, backoffs: Floats, parents: Ints, suffixes: Ints
) -> Floats:
    """The log-probability of each n-gram's outcome after the suffix of its context."""
    result, contexts, targets = log_probs[suffixes], tree.suffixes[parents], tree.parents[suffixes]
    while len(passing := np.flatnonzero(contexts != targets)):  # only in a pruned model
        result[passing] += backoffs[contexts[passing]]
        contexts[passing] = tree.suffixes[contexts[passing]]
    return result


def _context_totals(tree: NGramTree, log_probs: Floats, backoffs: Floats) -> Floats:
    """What each context's probabilities sum to: those it lists, and its share of the rest of its suffix's."""
    totals = np.empty(tree.context_count)
    totals[ROOT] = np.exp(log_probs[tree.level(1)]).sum()
    for length in range(2, tree.depth + 1):
        ngrams, contexts = tree.level(length), tree.level(length - 1)
        lower = _after_suffix(tree, log_probs, backoffs, tree.parents[ngrams], tree.suffixes[ngrams])
        rest = np.maximum(totals[tree.suffixes[contexts]] - context_sums(tree, length, np.exp(lower)), 0)
        totals[contexts] = (
            context_sums(tree, length, np.exp(log_probs[ngrams])) + np.exp(backoffs[contexts]) * rest
        )
    return totals


def _rescale(tree: NGramTree, log_probs: Floats, backoffs: Floats, totals: Floats) -> None:
    log_totals = safe_log(totals)
    if not np.isfinite(log_totals).all():
        raise SeqprobError("one of its contexts gives every word probability zero, and cannot be normalised.")
    np.minimum(log_probs - log_totals[tree.parents], 0, out=log_probs)
    backoffs += log_totals[tree.suffixes[: tree.context_count]] - log_totals

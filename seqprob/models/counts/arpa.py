"""Turns an ARPA file, as KenLM, SRILM and IRSTLM write it, into a distribution."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Sequence

import numpy as np

from seqprob.data.symbols import check_unit
from seqprob.data.vocabulary import Vocabulary
from seqprob.io.writing import PathLike, checked_path
from seqprob.models.counts.arpa_parser import ArpaFile, Section, parse_arpa
from seqprob.models.counts.arpa_words import read_vocabulary
from seqprob.models.counts.backoff import BackoffDistribution, BackoffTables
from seqprob.models.counts.grouping import group_keys
from seqprob.models.counts.smoothing import context_sums
from seqprob.models.counts.tree import ROOT, NGramTree, pair_keys
from seqprob.utils.arrays import Floats, Ints, safe_log
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_flag

_ROUNDING = 5e-5  # a normalised file, written to six digits, has totals within this of one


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
                parsed = parse_arpa(text)
                text.read()  # gzip verifies its checksum only at the end
        except (UnicodeError, LookupError) as error:
            raise SeqprobError(
                f"{error}. If it is an ARPA file, and not a binary one, set encoding=."
            ) from error
    return parsed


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

"""The command that lists how unfinished sequences may go on."""

import math
import warnings
from typing import Annotated, Any

import numpy as np
from typer import Option

from seqprob.cli.flags import DataFile, Length, MaxLength, ModelFile, Pattern, Reading, Suffix, Top, Width
from seqprob.cli.output import Ranked, outcome_names, working, write_ranked
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held
from seqprob.inference.conditions import NoMatch
from seqprob.inference.forecasting import next_outcomes
from seqprob.inference.stepping import walk
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int


def continuations(
    model: ModelFile,
    file: DataFile,
    top: Top = 3,
    complete: Annotated[
        bool,
        Option("--complete", help="List whole sequences, found by beam search, in place of next symbols."),
    ] = False,
    width: Width = 10,
    length: Length = None,
    max_length: MaxLength = 1_000,
    suffix: Suffix = "",
    pattern: Pattern = None,
    *,
    reading: Reading,
) -> None:
    """Write how unfinished sequences may go on, as CSV.

    Lists each one's likeliest next symbols, or END, in the columns sequence, rank, next and probability.
    With --complete, the column completion replaces next, and its probability is conditional on the
    beginning. --width, --length, --max-length, --suffix and --pattern apply only then.

    Examples:
        seqprob next log.seqprob running.csv
        seqprob next names.seqprob beginnings.txt --complete --suffix a
    """
    check_int("top", top)
    if (suffix or pattern is not None) and not complete:
        raise SeqprobError("--suffix and --pattern are conditions on whole sequences; add --complete.")
    saved = SavedModel(model, reading)
    corpus = saved.read_with_inputs(file)
    with working("Searching"):
        if complete:
            options: dict[str, Any] = {"width": width, "top": top, "length": length, "max_length": max_length}
            options |= {"suffix": saved.sequence(suffix), "pattern": pattern}
            ranked = _completions(saved.fitted, corpus, options)
        else:
            ranked = _next_outcomes(saved.fitted, corpus, top)
    write_ranked(
        corpus, ranked, saved.separator, "sequence", "completion" if complete else "next", "probability"
    )


def _next_outcomes(fitted: SequenceDistribution, corpus: Corpus, top: int) -> Ranked:
    vocabulary = fitted.vocabulary
    fixed = None if corpus.given is None else fitted.fixed_lengths(corpus.given)
    if fixed is not None and np.any(corpus.lengths >= fixed):
        raise SeqprobError(
            "A sequence is as long as its input allows, so nothing follows. Use `seqprob predict`."
        )
    data = encode(corpus, vocabulary)
    data.warn_if_held(fitted.covariate_names, corpus.lengths + 1)
    names = outcome_names(vocabulary.outcomes, vocabulary)

    def likeliest(probs: Floats) -> Ranked:
        probs = probs[:, : vocabulary.unknown_id]
        best = np.argsort(-probs, axis=1, kind="stable")[:, :top]
        pairs = zip(best.tolist(), np.take_along_axis(probs, best, axis=1).tolist(), strict=True)
        return [[(names[i], p) for i, p in zip(ids, shares, strict=True) if p > 0] for ids, shares in pairs]

    if data.has_gaps:
        return likeliest(next_outcomes(fitted, data))
    data = data.extended(np.where(data.has_ended, -1, 0))  # so that the walk gives the step after each
    ranked: Ranked = [[] for _ in range(len(data))]
    for here, log_probs in walk(held(fitted), data):
        rows = np.searchsorted(data.offsets, here, side="right") - 1
        last = here + 1 == data.offsets[rows + 1]
        for row, found in zip(rows[last], likeliest(np.exp(log_probs[last])), strict=True):
            ranked[row] = found
    return ranked


def _completions(fitted: SequenceDistribution, corpus: Corpus, options: dict[str, Any]) -> Ranked:
    """Whole sequences, with their probabilities given the beginning."""
    beginnings = fitted.log_prob(corpus, finished=False)
    if impossible := np.isneginf(beginnings).sum():
        warn(f"The model gives {impossible} of the sequences probability zero, so they have no completion.")
    ranked: Ranked = [[] for _ in range(len(corpus))]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Symbols that are not in")  # log_prob has warned of them
        for row in np.flatnonzero(np.isfinite(beginnings)).tolist():
            given = None if corpus.given is None else [corpus.given[row]]
            prefix = [corpus.symbols[code] for code in corpus.codes[slice(*corpus.offsets[row : row + 2])]]
            try:
                found = fitted.beam_search(prefix=prefix, given=given, **options)
            except NoMatch:
                continue
            ranked[row] = [
                (whole, math.exp(p - beginnings[row])) for whole, p in (found[0] if given else found)
            ]
    return ranked

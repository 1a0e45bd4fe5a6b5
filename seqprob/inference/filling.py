"""The likeliest completions of sequences with gaps, in the user's own symbols."""

import math
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import check_lengths
from seqprob.data.symbols import GAP, can_spell, join_symbols
from seqprob.inference import gaps
from seqprob.inference.stepping import Source
from seqprob.utils.errors import warn
from seqprob.utils.text import percent
from seqprob.utils.validation import check_int


def fill(source: Source, corpus: Corpus, data: Encoded, top: int) -> list[list[tuple[Any, float]]]:
    """For each sequence, up to `top` completions with their probabilities given what was seen, best first."""
    check_int("top", top)
    if data.given is not None and (lengths := source.fixed_lengths(data.given)) is not None:
        check_lengths(data.lengths, lengths, "sequence")
    found, proven = gaps.likeliest(source, data, top)
    vocabulary, scores = source.vocabulary, gaps.scores(source, data)
    seen = data.totals(scores.tokens)
    filled: list[list[tuple[Any, float]]] = []
    for row, completions in enumerate(found):
        written = [corpus.symbols[code] for code in corpus.codes[slice(*corpus.offsets[row : row + 2])]]
        # An estimate of the total may be less than the completions' own sum.
        total = max(seen[row], np.logaddexp.reduce([weight for _, weight in completions]))
        filled.append([])
        for path, weight in completions:
            symbols = [vocabulary.outcomes[i] if s is GAP else s for s, i in zip(written, path, strict=False)]
            unit = (
                vocabulary.unit if vocabulary.spells_strings and can_spell(symbols, vocabulary.unit) else None
            )
            filled[-1].append((join_symbols(symbols, unit) if unit else symbols, math.exp(weight - total)))

    def of_all(count: int) -> str:
        return "the sequence" if len(corpus) == 1 else f"{count:,} of the {len(corpus):,} sequences"

    if impossible := sum(not completions for completions in found):
        warn(f"No completion that the model allows was found for {of_all(impossible)}.")
    if not proven.all():
        warn(
            f"There are too many ways to fill {of_all(int(np.sum(~proven)))} to try them all, so the "
            "completions are the best found, and not proven the likeliest."
        )
    if (error := np.sqrt(scores.variances[seen > -np.inf].max(initial=0))) > 0:
        warn(
            f"For {of_all(int(np.count_nonzero(scores.variances)))} the probabilities are estimates, with a "
            f"standard error of up to {percent(min(error, 1))} of their size."
        )
    return filled

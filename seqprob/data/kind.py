"""What kind of data this is: sequences, a panel or running text; and states, or writing."""

from typing import Literal

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.design import design_of, is_panel
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import SEPARATORS
from seqprob.data.vocabulary import Vocabulary
from seqprob.utils.arrays import Floats, Ints

COLOURED = 20  # the commonest symbols, which pictures tell apart; the rest are pooled
COVERED = 0.9  # the share of the data that those must make up to be states
FEW_LETTERS, LONGEST_WORD, PUNCTUATED = 8, 20, 0.05

Kind = Literal["sequences", "panel", "text"]


def kind_of(data: Corpus | Encoded, vocabulary: Vocabulary) -> Kind:
    if design_of(data).is_text:
        return "text"
    has_gaps = data.has_gaps if isinstance(data, Encoded) else data.gap_count > 0
    # Trailing gaps shorten a panel's rows, so with gaps its named steps are evidence enough.
    has_steps = is_panel(data.lengths, data.weights) or (has_gaps and data.step_names)
    return "panel" if has_steps and not vocabulary.end else "sequences"


def are_states(data: Encoded, kind: str) -> bool:
    """Whether the symbols are a few states or events, better seen as colours than read as writing."""
    if kind == "panel":
        return True
    counts, common = symbol_counts(data), commonest(data, COLOURED)
    if counts[common].sum() < COVERED * counts.sum():
        return False
    unit = data.vocabulary.unit
    if unit is None or SEPARATORS[unit] or len(common) <= FEW_LETTERS:
        return True
    # Many characters are writing if spaces and punctuation are common, or if they spell short words.
    marks = [symbol for symbol in common if not str(data.vocabulary.outcomes[symbol]).isalnum()]
    is_long = np.average(data.lengths, weights=data.weights) > LONGEST_WORD
    return bool(is_long and counts[marks].sum() < PUNCTUATED * counts.sum())


def symbol_counts(data: Encoded) -> Floats:
    """The weighted count of each outcome, with none for `END`."""
    counts = np.bincount(data.tokens, data.token_weights, len(data.vocabulary))[: len(data.vocabulary)]
    return np.where(np.arange(len(counts)) == data.vocabulary.end_id, 0, counts)


def commonest(data: Encoded, most: int) -> Ints:
    counts = symbol_counts(data)
    return np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]


def length_shares(data: Encoded) -> Floats:
    """The share of sequences with each number of symbols, by Kaplan and Meier's method for the open ones.

    The last entry has those that outlast every sequence that was seen.
    """
    lengths, chances = data.lengths - data.has_ended, data.by_sequence.get("finished", np.ones(len(data)))
    ended = np.bincount(lengths, data.weights * np.nan_to_num(chances))
    stopped, untold = (np.bincount(lengths, data.weights * each) for each in (1, np.isnan(chances)))
    at_risk = np.cumsum(stopped[::-1])[::-1] - untold
    hazards = np.divide(ended, at_risk, out=np.zeros(len(ended)), where=at_risk > 1e-9)
    return -np.diff(np.cumprod(np.append(1, np.maximum(1 - hazards, 0))), append=0)

"""One body of data, dealt into folds for cross-validation; a sample of it, if it is large."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqprob.data import splitter
from seqprob.data.design import Design, design_of
from seqprob.data.encoded import Encoded
from seqprob.data.observations import Observations
from seqprob.data.vocabulary import derived_vocabulary
from seqprob.inference.gaps import token_scores
from seqprob.metrics.paired import Estimate, gain
from seqprob.model import Model
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import counted

BLOCKS = 50  # that running text is cut into
BLOCK_TOKENS = 100, 2000  # the least and the greatest length of a block
FEWEST_OBSERVATIONS = 5


@dataclass(frozen=True, eq=False)
class Folding:
    """The folds of a cross-validation. Arrays over tokens follow the order of `data`."""

    parts: Sequence[Encoded]

    @classmethod
    def of(cls, data: Encoded, count: int, seed: int) -> Folding:
        data = as_rows(data)
        if (seen := Observations.of(data)).count < FEWEST_OBSERVATIONS:
            has = "are all the same" if seen.are_identical else f"make only {counted(seen.count, seen.unit)}"
            raise SeqprobError(
                f"The sequences {has}, so nothing can be told from chance. That takes at least "
                f"{FEWEST_OBSERVATIONS} independent {seen.unit}s, not all alike."
            )
        design = splitter.inner_design(data)
        count = min(count, splitter.divisible_into(data, design))
        parts = map(data.select, splitter.split(data, design, [1 / count] * count, seed))
        return cls([part for part in parts if len(part.tokens)])

    @cached_property
    def observations(self) -> Observations:
        return Observations.of(*self.parts)

    @property
    def data(self) -> Encoded:
        """The parts, end to end."""
        return self.observations.data

    @cached_property
    def folds(self) -> Ints:
        """The fold of each token."""
        return np.repeat(np.arange(len(self.parts)), [len(part.tokens) for part in self.parts])

    @cached_property
    def pairs(self) -> list[tuple[Encoded, Encoded]]:
        """Each fold's training data, with what it holds out."""
        return [(Encoded.join([own for own in self.parts if own is not part]), part) for part in self.parts]

    def at_tokens(self, log_probs: Floats) -> Floats:
        """From (tokens, outcomes), the entry of the outcome that came."""
        return log_probs[np.arange(len(log_probs)), self.data.tokens]

    def nats(self, log_probs: Floats) -> float:
        return self.observations.nats(self.at_tokens(log_probs))

    def gain(self, scores: Floats, reference: Floats) -> Estimate:
        """From two models' held-out scores of each token."""
        return gain(scores, reference, self.observations)


def out_of_fold(
    model: Model, folds: Iterable[tuple[Encoded, Encoded]], seen: Observations, seed: int
) -> Floats:
    """The score of each token of `seen`, under the fit to the training data of the fold that holds it out."""
    return seen.aligned([token_scores(model.fit_encoded(train, None, seed), held) for train, held in folds])


def as_rows(data: Encoded) -> Encoded:
    """Cut running text into blocks. With covariates or many sequences, a sequence's blocks form a group."""
    if not design_of(data).is_text:
        return data
    is_grouped = data.given is not None or design_of(data).unit == "sequence"
    data = data.replaced(
        groups=(data.groups or np.arange(len(data))) if is_grouped and len(data) > 1 else None
    )
    blocks = data.even_blocks(len(data.tokens) // np.clip(len(data.tokens) / BLOCKS, *BLOCK_TOKENS))
    return blocks.replaced(design=Design.of(blocks.replaced(design=None), "rows", may_cut=False))


def without_gaps(data: Encoded, seed: int) -> Encoded:
    """Tokens whose past is known: each sequence up to its first gap, or a text's stretches between gaps."""
    if not data.has_gaps:
        return data
    if design_of(data).is_text:
        starts = np.flatnonzero(~data.gaps & ((data.positions == 0) | np.roll(data.gaps, 1)))
        cut = data.replaced(groups=data.groups or np.arange(len(data))).blocks(starts).before_gaps()
        return cut.take(cut.lengths > 0)
    # An end is never a gap, so cutting at gaps would make ends too frequent. Hide them at the same rate.
    positions, is_end = data.positions, data.tokens == data.vocabulary.end_id
    shares = np.bincount(positions, data.gaps) / np.maximum(np.bincount(positions, ~is_end), 1)
    hidden = is_end & (np.random.default_rng(seed).random(len(positions)) < shares[positions])
    cut = data.with_tokens(np.where(hidden, data.vocabulary.gap_id, data.tokens)).before_gaps()
    if not len(cut.tokens):
        raise SeqprobError("Every sequence begins with a gap, and only what comes before a gap can be used.")
    return cut.take(np.flatnonzero(cut.lengths))


def with_commonest(data: Encoded, count: int) -> Encoded:
    """Over a vocabulary of this many symbols, with all others as `UNKNOWN`."""
    old = data.vocabulary
    if len(old.symbols) <= count:
        return data
    counts = np.bincount(data.tokens, data.token_weights, len(old))[: len(old.symbols)]
    kept = np.sort(np.argsort(-counts, kind="stable")[:count])
    return data.in_vocabulary(
        derived_vocabulary([old.symbols[n] for n in kept], old.unit, old.end, True, old.absorbing)
    )

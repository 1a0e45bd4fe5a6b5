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
from seqprob.inference.completions import first_completion, observed_steps
from seqprob.inference.gaps import token_scores
from seqprob.inference.unfinished import cases_of
from seqprob.metrics.paired import Estimate, gain
from seqprob.model import Model
from seqprob.models.loglinear.units import Tally, scored
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import counted

BLOCKS = 50  # that running text is cut into
BLOCK_TOKENS = 100, 2000  # the least and the greatest length of a block
FEWEST_OBSERVATIONS = 5
LONG = 10  # tokens; shorter sequences are often equal by chance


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
    def data(self) -> Encoded:
        """The parts, end to end."""
        return Encoded.join(self.parts)

    @cached_property
    def scored(self) -> Bools:
        return scored(self.data)

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.data)

    @cached_property
    def observations(self) -> Observations:
        data = self.data
        return Observations.of(data.with_tokens(np.where(self.scored, data.tokens, data.vocabulary.gap_id)))

    @cached_property
    def has_groups(self) -> bool:
        """Whether an observation may be several sequences, and not just the copies of an open one."""
        return len(np.unique(self.observations.clusters)) <= int(cases_of(self.data)[-1])

    @cached_property
    def sequences(self) -> Observations:
        """Each sequence as an observation of its own, even in a group."""
        grouped = self.observations.data.replaced(groups=cases_of(self.data))
        return Observations.of(grouped) if self.has_groups else self.observations

    @cached_property
    def counts(self) -> Floats:
        """How often each token was observed. A long sequence that its group repeats is one observation."""
        keys = list(zip(self.observations.clusters.tolist(), self.data.row_keys(), strict=True))
        lasts = np.isin(np.arange(len(keys)), list({key: row for row, key in enumerate(keys)}.values()))
        return self.tally.counts * (lasts | (self.data.lengths < LONG)).repeat(self.data.lengths)

    @cached_property
    def folds(self) -> Ints:
        """The fold of each token."""
        return np.repeat(np.arange(len(self.parts)), [len(part.tokens) for part in self.parts])

    @property
    def size(self) -> int:
        """How many things a previous symbol can be: any outcome, or the start."""
        return len(self.data.vocabulary) + 1

    @cached_property
    def previous(self) -> Ints:
        return np.where(self.data.positions > 0, np.roll(self.data.tokens, 1).astype(np.int64), self.size - 1)

    def at_tokens(self, log_probs: Floats) -> Floats:
        """From (tokens, outcomes), the entry of the outcome that came."""
        return log_probs[np.arange(len(log_probs)), self.data.tokens]

    def nats(self, log_probs: Floats) -> float:
        return self.observations.nats(self.at_tokens(log_probs) * self.scored)

    def gain(self, scores: Floats, reference: Floats, seen: Observations | None = None) -> Estimate:
        """From two models' held-out scores of each token."""
        return gain(scores * self.scored, reference * self.scored, seen or self.observations)


def out_of_fold(
    model: Model, folds: Iterable[tuple[Encoded, Encoded]], seen: Observations, seed: int
) -> Floats:
    """The score of each token of `seen`, under the fit to the training data of the fold that holds it out."""
    return seen.aligned([token_scores(model.fit_encoded(train, None, seed), held) for train, held in folds])


def as_rows(data: Encoded) -> Encoded:
    """Cut running text into blocks. With covariates or many sequences, a sequence's blocks form a group."""
    if not design_of(data).is_text:
        return data
    is_grouped = bool(data.covariate_names or data.inputs) or design_of(data).unit == "sequence"
    data = data.replaced(
        groups=(data.groups or np.arange(len(data))) if is_grouped and len(data) > 1 else None
    )
    blocks = data.even_blocks(len(data.tokens) // np.clip(len(data.tokens) / BLOCKS, *BLOCK_TOKENS))
    return blocks.replaced(design=Design.of(blocks.replaced(design=None), "rows", may_cut=False))


def with_gaps_filled(data: Encoded, seed: int) -> Encoded:
    """A gap is drawn, to make up the past of later tokens. Neither it nor the token after it is scored."""
    if not data.has_gaps:
        return data
    is_scored = observed_steps(data, rng := np.random.default_rng(seed))
    if not is_scored.any():
        raise SeqprobError("Every symbol follows a gap, so no step from one symbol to the next was observed.")
    return _scoring(first_completion(data, rng), is_scored)


def are_tied(data: Encoded) -> Bools:
    """Which events have the time of the one before."""
    times = data.by_step.get("event_times", np.arange(len(data.tokens)))
    return (np.diff(times, prepend=np.nan) == 0) & (data.positions > 0)


def with_ties_shuffled(data: Encoded, seed: int) -> Encoded:
    """Events of one time are put in random order, and a token that follows any of them is not scored."""
    if not (is_tied := are_tied(data)).any():
        return data
    # Sorting first makes the result the same whatever order the file had.
    batches, noise = np.cumsum(~is_tied), np.random.default_rng(seed).random(len(is_tied))
    tokens = data.tokens[np.lexsort((data.tokens, batches))][np.lexsort((noise, batches))]
    follows = is_tied | (np.roll(is_tied, 1) & (data.positions > 0))
    return _scoring(data.with_tokens(tokens), scored(data) & ~follows)


def _scoring(data: Encoded, is_scored: Bools) -> Encoded:
    return data.replaced(by_step={**data.by_step, "scored": is_scored})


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

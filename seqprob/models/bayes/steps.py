"""The facts of each step that a Pyro program may read, as the rows of one array."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from seqprob.data.covariates import Value, spelling
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import required
from seqprob.data.rows import Rows
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn

FACTS = ("previous", "position", "duration", "group")  # the first columns; each covariate has a further one
FORMS = (
    "A program has one of two forms. program(vocabulary, steps) returns logits of shape (steps, outcomes). "
    "program(vocabulary) returns an HMM's start, transition and emission probabilities."
)


class Layout(NamedTuple):
    groups: int  # those of training, and one for all others
    levels: Mapping[str, Sequence[str]]  # of each covariate; a number has none
    commonest: Mapping[str, str]  # level of each category
    read: Sequence[str] = FACTS  # by the program; steps that differ in no other way need one run

    @classmethod
    def learn(cls, train: Encoded, groups: int, names: Sequence[str]) -> Layout:
        levels, commonest = {name: list[str]() for name in names}, {}
        for name in names:
            if any(isinstance(value, str) for value in train.covariate(name)):
                counts = Counter(map(spelling, train.covariate(name)))
                levels[name] = sorted(counts, key=lambda each: (not each, getattr(each, "rank", 0), each))
                commonest[name] = counts.most_common(1)[0][0]
        return cls(groups + 1, levels, commonest)

    def at_start(self, rows: Rows, groups: Ints, outcomes: int) -> Floats:
        """(sequences, facts)."""
        if self.levels:
            required(rows.given, list(self.levels))
        zeros, covariates = (
            np.zeros(len(rows)),
            [self._coded(name, rows.covariate(name)) for name in self.levels],
        )
        return np.column_stack([zeros + outcomes, zeros, zeros, groups, *covariates])

    def after(self, facts: Floats, outcomes: Ints) -> Floats:
        durations = np.where(facts[:, 0] == outcomes, facts[:, 2], 0) + 1
        return np.column_stack([outcomes, facts[:, 1] + 1, durations, facts[:, 3:]])

    def facts(self, data: Encoded, groups: Ints) -> Floats:
        """(tokens, facts)."""
        facts = np.repeat(self.at_start(data, groups, len(data.vocabulary)), data.lengths, axis=0)
        steps, positions, previous = np.arange(len(data.tokens)), data.positions, np.roll(data.tokens, 1)
        runs = steps + 1 - np.maximum.accumulate(steps * ((positions == 0) | (data.tokens != previous)))
        facts[positions > 0, :3] = np.column_stack([previous, positions, np.roll(runs, 1)])[positions > 0]
        return facts

    def distinct(self, facts: Floats) -> tuple[Floats, Ints]:
        """The steps that the program can tell apart, and which of them each row is."""
        facts = np.ascontiguousarray(
            facts * [*(name in self.read for name in FACTS), *[1] * len(self.levels)]
        )
        _, firsts, which = np.unique(facts.view(f"V{facts.itemsize * facts.shape[1]}").ravel(), True, True)
        return facts[firsts], which

    def _coded(self, name: str, values: Sequence[Value]) -> Floats:
        if not (levels := self.levels[name]):
            try:
                return np.array(values, dtype=float)
            except ValueError as error:
                raise SeqprobError(f"The covariate {name!r} must be a number ({error}).") from None
        codes = {level: code for code, level in enumerate(levels)}
        if new := sorted(set(map(spelling, values)) - set(codes)):
            warn(
                f"Training never saw the covariate {name!r} as {', '.join(map(repr, new)):.200}. Those "
                f"sequences get the prediction for its commonest level, {self.commonest[name]!r}."
            )
        return np.array([codes.get(spelling(value), codes[self.commonest[name]]) for value in values], float)

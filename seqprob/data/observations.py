"""Held-out data as independent observations, from which standard errors are computed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqprob.data.design import Design, Unit, design_of, group_labels
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.utils.arrays import Floats, Ints

BLOCK_TOKENS = 500  # long enough that neighbouring blocks are nearly independent
FEWEST_BLOCKS, MOST_BLOCKS = 10, 200


@dataclass(frozen=True, eq=False)
class Observations:
    """The rows of one part, or of the same part of each fold, end to end. Running text is cut into blocks."""

    parts: tuple[Encoded, ...]
    design: Design

    @classmethod
    def of(cls, *parts: Encoded) -> Observations:
        design = design_of(parts[0])
        return cls(tuple(map(in_blocks, parts)) if design.unit == "block" else parts, design)

    @property
    def unit(self) -> Unit:
        return self.design.unit

    @property
    def counted(self) -> bool:
        """Whether a row of weight 3 is three observations. Not if observations are groups or blocks."""
        return self.design.counted and self.unit == "sequence" and not self.are_identical

    @cached_property
    def weights(self) -> Floats:
        return np.concatenate([part.weights for part in self.parts])

    @cached_property
    def lengths(self) -> Ints:
        """The number of tokens that were observed in each row."""
        return np.concatenate([part.observed_lengths for part in self.parts])

    @cached_property
    def are_identical(self) -> bool:
        """Whether all rows have the same sequence and input. Their zero variance then means nothing."""
        if np.ptp(self.lengths[self.weights > 0]):
            return False
        keys = [key for part in self.parts for key in part.pair_keys()]
        return len({key for key, weight in zip(keys, self.weights, strict=True) if weight}) == 1

    @cached_property
    def clusters(self) -> Ints:
        """A number for each row, shared by rows that are not independent."""
        if self.are_identical:
            return np.zeros(len(self.weights), dtype=np.int64)
        if self.unit == "group":
            return input_keys([label for part in self.parts for label in group_labels(part)])
        if self.unit == "sequence" and self.design.is_text:  # each fold has a stretch of every sequence
            return np.concatenate([np.arange(len(part)) for part in self.parts])
        return np.arange(len(self.weights))

    @property
    def count(self) -> int:
        """The number of independent observations."""
        return int(self.weights.sum()) if self.counted else len(np.unique(self.clusters[self.weights > 0]))

    @property
    def effective_count(self) -> float:
        """Kish's effective sample size, (Σ t)² / Σ t², where t is an observation's weighted token count."""
        tokens = self.weights * self.lengths
        squares = tokens @ self.lengths if self.counted else np.sum(np.bincount(self.clusters, tokens) ** 2)
        return float(self.token_count**2 / squares)

    @property
    def token_count(self) -> float:
        return float(self.weights @ self.lengths)

    def totals(self, token_scores: Sequence[Floats]) -> Floats:
        """Each row's log-probability, from the token scores of each part."""
        return np.concatenate([part.totals(own) for part, own in zip(self.parts, token_scores, strict=True)])


def in_blocks(text: Encoded) -> Encoded:
    return text.even_blocks(np.clip(len(text.tokens) // BLOCK_TOKENS, FEWEST_BLOCKS, MOST_BLOCKS))

"""Held-out data as independent observations, from which standard errors are computed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.design import Design, Unit, design_of, group_labels
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.utils.arrays import Floats, Ints, ranges, weighted_total

BLOCK_TOKENS = 500  # long enough that neighbouring blocks are nearly independent
FEWEST_BLOCKS, MOST_BLOCKS = 10, 200


@dataclass(frozen=True, eq=False)
class Observations:
    """Held-out rows: one part, or the same part of every fold. Running text is cut into blocks."""

    data: Encoded
    design: Design
    sizes: Sequence[int]  # the number of rows from each part
    order: Ints  # for each row, its place among the parts' rows, end to end
    steps: Ints | slice  # the same for each token

    @classmethod
    def of(cls, *parts: Encoded, in_corpus_order: bool = False) -> Observations:
        design = design_of(parts[0])
        parts = tuple(map(in_blocks, parts)) if design.unit == "block" else parts
        data, sizes = Encoded.join(parts), list(map(len, parts))
        if not (in_corpus_order and parts[1:]):
            return cls(data, design, sizes, np.arange(len(data)), slice(None))
        order = np.argsort(data.by_sequence["row"], kind="stable")
        return cls(data.take(order), design, sizes, order, ranges(data.offsets[order], data.lengths[order]))

    def aligned(self, by_part: Sequence[NDArray[Any]]) -> NDArray[Any]:
        """One array for the tokens of `data`, from one for each part."""
        return np.concatenate(by_part)[self.steps]

    def rows_of(self, part: int) -> Ints:
        """Where the rows of this part are in `data`."""
        return np.split(np.argsort(self.order), np.cumsum(self.sizes))[part]

    @property
    def unit(self) -> Unit:
        return self.design.unit

    @property
    def counted(self) -> bool:
        """Whether a row of weight 3 is three observations. Not if observations are groups or blocks."""
        return self.design.counted and self.unit == "sequence" and not self.are_identical

    @property
    def weights(self) -> Floats:
        return self.data.weights

    @property
    def lengths(self) -> Ints:
        """The number of tokens that were observed in each row."""
        return self.data.observed_lengths

    @cached_property
    def are_identical(self) -> bool:
        """Whether all rows have the same sequence and input. Their zero variance then means nothing."""
        if np.ptp(self.lengths[self.weights > 0]):
            return False
        return len(set(self.data.counting().pair_keys())) == 1

    @cached_property
    def clusters(self) -> Ints:
        """A number for each row, shared by rows that are not independent."""
        if self.are_identical:
            return np.zeros(len(self.weights), dtype=np.int64)
        if self.unit == "group":
            return input_keys(group_labels(self.data))
        if self.unit == "sequence" and self.design.is_text:  # each fold has a stretch of every sequence
            return np.concatenate(list(map(np.arange, self.sizes)))[self.order]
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

    def nats(self, scores: Floats) -> float:
        """The loss per token, from the score of each."""
        return 0.0 - weighted_total(self.data.totals(scores), self.weights) / self.token_count


def in_blocks(text: Encoded) -> Encoded:
    return text.even_blocks(np.clip(len(text.tokens) // BLOCK_TOKENS, FEWEST_BLOCKS, MOST_BLOCKS))

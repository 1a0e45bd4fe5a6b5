"""Posteriors that know the groups of their training data, and how a sequence's group reaches them.

`start` is told of a row only through `given`. So a corpus's groups are put among its covariates, under a name
that no file has. `for_group` names the group of sequences that come with none, such as samples.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from seqprob.data.corpus import Corpus, Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.rows import Rows
from seqprob.inference.unfinished import shared_out
from seqprob.models.bayes.posterior import Posterior
from seqprob.utils.arrays import Ints
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import shortened

GROUP = "\0group"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupPosterior(Posterior):
    """A group's number is its place in `groups`. Every new group has the next number.

    Attributes:
        groups: The names of the training data's groups, as strings.
    """

    groups: Sequence[str]
    grouped: bool  # if not, `groups` names sequences, and a corpus's groups mean nothing
    chosen: int | None = None

    def for_group(self, name: Any) -> Self:
        """The same distribution, for sequences of one group that training saw.

        Use it to sample, or to predict from a bare prefix. The sequences of a corpus with groups need no such
        step. Without either, a sequence is taken to come from a new group.

        Args:
            name: One of `groups`.
        """
        if str(name) not in self._numbers:
            known = shortened(", ".join(self.groups), 200) or "none"
            raise SeqprobError(f"Training never saw the group {name!r:.40}. Its groups are {known}.")
        changed = self.annotated()
        vars(changed)["chosen"] = self._numbers[str(name)]
        return changed

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.groups)}

    def _groups_of(self, data: Rows) -> Ints:
        names = data.groups or [row.get(GROUP) for row in data.given or () if isinstance(row, Mapping)]
        new = len(self.groups)
        if not (self.grouped and names and names[0] is not None):
            return np.full(len(data), new if self.chosen is None else self.chosen)
        return np.array([self._numbers.get(str(name), new) for name in names], dtype=np.int64)

    def _encode(self, sequences: Sequences, given: Iterable[Any] | None = None) -> tuple[Corpus, Encoded]:
        corpus, data = super()._encode(sequences, given)
        if self.grouped and data.groups is not None:
            columns = {name: data.covariate(name) for name in self.covariate_names}
            data = data.replaced(covariates=columns | {GROUP: list(map(str, data.groups))})
        return corpus, data


def numbered(
    train: Encoded, names: Iterable[Any], rng: np.random.Generator
) -> tuple[list[str], Encoded, Ints]:
    """The distinct names; the data with its open cases shared out; and each of those rows' number.

    The copies of an open case would otherwise arrive as a group that the user never made.
    """
    numbers: dict[str, int] = {}
    rows = np.array([numbers.setdefault(str(name), len(numbers)) for name in names])
    data = shared_out(train.replaced(row=rows), int(rng.integers(2**31)))
    return list(numbers), data, data.by_sequence["row"]

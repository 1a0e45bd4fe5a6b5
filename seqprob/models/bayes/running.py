"""Running a user's program over steps: what it is handed, and the checks on what it returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from pyro import poutine
from torch import Tensor

from seqprob.data.vocabulary import Vocabulary
from seqprob.models.bayes.problem import isolated
from seqprob.models.bayes.steps import FACTS, FORMS, Layout
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError

ALONE = (
    "A step's logits must depend on that step alone, for any position and duration. The shapes of the sites "
    "may depend on the vocabulary, steps.groups and steps.levels, but not on the steps."
)


class _Columns(Mapping[str, Tensor]):
    """Notes which of them were read."""

    def __init__(self, columns: Mapping[str, Tensor]) -> None:
        self.columns, self.read = columns, set[str]()

    def __getitem__(self, name: str) -> Tensor:
        self.read.add(name)
        return self.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


class Steps:
    """What a program is handed. `PyroModel` describes it."""

    def __init__(self, layout: Layout, facts: Floats) -> None:
        columns, levels = torch.tensor(facts.T), layout.levels
        self._facts, self._count = (
            _Columns(dict(zip(FACTS, columns[: len(FACTS)].long(), strict=True))),
            len(facts),
        )
        named = zip(levels, columns[len(FACTS) :], strict=True)
        self.covariates = _Columns(
            {name: values.long() if levels[name] else values for name, values in named}
        )
        self.groups, self.levels = layout.groups, {name: own for name, own in layout.levels.items() if own}

    def __len__(self) -> int:
        return self._count

    def __getattr__(self, name: str) -> Tensor:
        if name not in FACTS:
            raise AttributeError(f"steps has {', '.join(FACTS)}, groups, covariates and levels, not {name}")
        return self._facts[name]


def probabilities(program: Callable[..., Any], vocabulary: Vocabulary, steps: Steps) -> Tensor:
    logits, shape = program(vocabulary, steps), (len(steps), len(vocabulary))
    if not (torch.is_tensor(logits) and logits.shape == shape):
        found = f"one of shape {tuple(logits.shape)}" if torch.is_tensor(logits) else f"{logits!r:.60}"
        raise SeqprobError(f"The program must return a tensor of shape {shape}, not {found}. {FORMS}")
    return torch.softmax(logits.double(), dim=1)


def probabilities_at(
    program: Callable[..., Any],
    vocabulary: Vocabulary,
    layout: Layout,
    facts: Floats,
    values: Mapping[str, Any],
) -> Floats:
    """(steps, outcomes), with these values of the program's sites."""
    conditioned = poutine.condition(program, {name: torch.tensor(value) for name, value in values.items()})
    try:
        with isolated(0), torch.no_grad():
            table: Floats = probabilities(conditioned, vocabulary, Steps(layout, facts)).numpy()
    except SeqprobError:
        raise
    except Exception as error:
        raise SeqprobError(
            f"The program failed on other steps than its training data's ({error!r:.200}). {ALONE}"
        ) from error
    if np.isnan(table).any():
        raise SeqprobError("The program's logits hold NaN. An empty cell of a number is NaN: replace it.")
    return table

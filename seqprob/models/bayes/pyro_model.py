"""A model that the user writes in Pyro."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.model import Model, spelled
from seqprob.models.bayes.draws import Effort
from seqprob.models.bayes.hmm import hmm_problem
from seqprob.models.bayes.model import BayesianModel
from seqprob.models.bayes.program import program_problem
from seqprob.models.bayes.steps import FORMS
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem


@inherit_arguments()
@dataclass(frozen=True)
class PyroModel(BayesianModel):
    """A model that you write in Pyro: a regression of each step on its facts, or a prior over an HMM.

    The program samples only continuous values, and may not use `pyro.param`. `summary` lists its sites.

    `program(vocabulary, steps)` returns logits of shape (steps, outcomes), and `fit` a `ProgramPosterior`.
    `steps.previous`, `steps.position`, `steps.duration` and `steps.group` are long tensors with an entry for
    each step. At the start, `previous` is `len(vocabulary)` and `duration`, the length of the present run, is
    0. There are `steps.groups` groups, of which the last stands for any that training never saw.
    `steps.covariates` has a tensor for each name: a number as it is, or a category's place in
    `steps.levels[name]`.

    `program(vocabulary)` returns three tensors of probabilities, and `fit` an `HMMPosterior`: the start
    (states), the transition (states, states) and the emission (states, outcomes). An emission of shape
    (states, outcomes + 1, outcomes) also depends on the previous outcome, and its last row is for the first
    symbol. Hidden states are summed out exactly, and draws whose states have switched labels are matched.

    Args:
        program: A Pyro function of either form.

    Examples:
        >>> import seqprob as sp
        >>> import pyro, torch
        >>> from pyro.distributions import Normal
        >>> def chain(vocabulary, steps):
        ...     shape = len(vocabulary) + 1, len(vocabulary)
        ...     return pyro.sample("logits", Normal(torch.zeros(shape), 2).to_event())[steps.previous]
        >>> fitted = sp.PyroModel(chain, steps=30, draws=20).fit(["abababab"] * 10)
        >>> fitted.predict_next("a").idxmax()
        'b'
    """

    program: Callable[..., Any]

    svi_effort = Effort(draws=100, chains=1, steps=300)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self._accepts(1) or self._accepts(2)):
            raise SeqprobError(f"{spelled(self.program):.40} cannot be the program of a PyroModel. {FORMS}")

    def _accepts(self, arguments: int) -> bool:
        try:
            inspect.signature(self.program).bind(*range(arguments))
        except (TypeError, ValueError):
            return False
        return True

    @property
    def takes_open_ends(self) -> bool:
        return not self._accepts(1)

    def without_input(self) -> Model | None:
        return self if self._accepts(1) else None

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes.priors import checked_program

        if not self._accepts(1):
            return program_problem(self, self.program, train, rng)
        shape = checked_program(self.program, train.vocabulary)
        self.require_room(shape[0] ** 2 + math.prod(shape), "Lower draws, or use fewer states or symbols.")
        return hmm_problem(partial(self.program, train.vocabulary), shape, train, self.effort.chains)

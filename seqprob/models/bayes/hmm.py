"""Hidden Markov models with a prior: one that is built in, or the user's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqprob.base.arrays import Floats
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_flag, check_int, check_number
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import Model, variants
from seqprob.models.bayes.draws import matching_orders, reordered
from seqprob.models.bayes.effort import Effort
from seqprob.models.bayes.hmm_posterior import HMMPosterior, trellis_for
from seqprob.models.bayes.model import BayesianModel, check_concentration

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

GUESSED_PER_OUTCOME = 0.2  # the pseudocount that stands in for a concentration yet to be learned


@dataclass(frozen=True)
class BayesianHMM(BayesianModel):
    """An HMM with Dirichlet priors. `states` is an upper limit: see the result's `states_in_use`.

    `concentration` is an emission row's total over the outcomes, and is learned if unset.
    `transition_concentration` is a transition row's total over the states; the lower, the sparser.
    `stickiness` is added to each state's count of staying put. With `autoregressive`, the emission also
    depends on the previous symbol.
    """

    states: int = 16
    concentration: float | None = None
    transition_concentration: float = 1.0
    stickiness: float = 0.0
    autoregressive: bool = False

    svi_effort = Effort(draws=100, chains=4, steps=50)
    remedies: ClassVar[Mapping[str, str]] = {"overfit": "lower states", "too simple": "raise states"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("states", self.states)
        check_concentration("concentration", self.concentration)
        check_concentration("transition_concentration", self.transition_concentration, optional=False)
        check_number("stickiness", self.stickiness, at_least=0, at_most=1e9)
        check_flag("autoregressive", self.autoregressive)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return variants(
            self, {"too simple": {"states": 2 * self.states}, "overfit": {"states": self.states // 2}}
        )

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors

        states, size = int(self.states), len(train.vocabulary)
        shape = (states, size + 1, size) if self.autoregressive else (states, size)
        self.require_room(states**2 + math.prod(shape), "Lower states or draws, or use fewer symbols.")
        prior = partial(priors.hmm, shape, self.concentration, self.transition_concentration, self.stickiness)
        problem = hmm_problem(prior, shape, train, exchangeable=True)
        return problem if self.autoregressive else replace(problem, guess=self._em_guesses(train, rng))

    def _em_guesses(self, train: Encoded, rng: np.random.Generator) -> Callable[[int], dict[str, Floats]]:
        """Each call runs EM, with this prior as its pseudocounts, from a start of another kind."""
        from seqprob.models.bayes.merging import merge_surplus
        from seqprob.models.hmm.em import Run
        from seqprob.models.hmm.starts import starts

        states, size = int(self.states), len(train.vocabulary)
        each = np.full(states, self.transition_concentration / states)
        emitted = self.concentration / size if self.concentration else GUESSED_PER_OUTCOME
        pseudocounts = each, each + self.stickiness * np.eye(states), np.full((states, size), emitted)
        fresh = starts(train, states, pseudocounts, 4 * self.effort.steps, rng)
        trellis = trellis_for(train, (states, size))

        def guess(iterations: int) -> dict[str, Floats]:
            run = Run(next(fresh), pseudocounts, trellis, None)
            run.iterate(2 * iterations, tolerance=1e-5)
            tables = merge_surplus(run.kept.tables, pseudocounts, trellis)
            return dict(zip(("initial", "transition", "emission"), tables, strict=True))

        return guess


@dataclass(frozen=True)
class PyroModel(BayesianModel):
    """An HMM with a prior of your own.

    `program(vocabulary)` is a Pyro function that returns three tensors of probabilities: the start (states),
    the transition (states × states) and the emission (states × outcomes). An emission of states ×
    (outcomes + 1) × outcomes also depends on the previous outcome, with the last row for the first symbol.
    """

    program: Callable[[Vocabulary], Sequence[Any]]

    svi_effort = Effort(draws=100, chains=1, steps=300)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.program):
            raise SeqprobError(
                f"program must be a Python function of the vocabulary, not {self.program!r:.40}."
            )

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes.priors import checked_program

        shape = checked_program(self.program, train.vocabulary)
        self.require_room(shape[0] ** 2 + math.prod(shape), "Lower draws, or use fewer states or symbols.")
        return hmm_problem(partial(self.program, train.vocabulary), shape, train, exchangeable=False)


def hmm_problem(
    prior: Callable[[], Sequence[Any]], emission_shape: tuple[int, ...], train: Encoded, *, exchangeable: bool
) -> Problem:
    """If the prior's states are `exchangeable`, their numbers mean nothing, and are matched across draws."""
    from seqprob.models.bayes.problem import Problem

    trellis = trellis_for(train, emission_shape)

    def likelihood(initial: Floats, transition: Floats, emission: Floats) -> Any:
        return trellis.expected_counts(initial, transition, emission.reshape(len(initial), -1))

    def assemble(tables: list[Floats], latents: dict[str, Floats]) -> HMMPosterior:
        # A program's constants may have been rounded to float32.
        initial, transition, emission = (table / table.sum(axis=-1, keepdims=True) for table in tables)
        counts = np.stack([likelihood(*draw).emission for draw in zip(*tables, strict=True)])
        occupancy = counts.sum(axis=2) / counts.sum(axis=(1, 2))[:, None]
        if exchangeable:
            orders = matching_orders(counts)
            initial, emission, occupancy = (
                reordered(each, orders) for each in (initial, emission, occupancy)
            )
            transition = np.take_along_axis(reordered(transition, orders), orders[:, None, :], axis=2)
        return HMMPosterior(
            vocabulary=train.vocabulary,
            latents=latents,
            initial=initial,
            transition=transition,
            emission=emission,
            occupancy=occupancy,
        )

    return Problem(prior, likelihood, assemble, restarts=3)

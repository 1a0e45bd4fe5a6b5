"""Hidden Markov models with a prior."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.bayes.draws import Effort, matching_orders, relabelled, reordered
from seqprob.models.bayes.hmm_posterior import HMMPosterior, trellis_for
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.validation import check_flag, check_int, check_number

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

STARTING_PSEUDOCOUNT = 0.2  # of each outcome, for the EM that runs before the concentration is learned


@inherit_arguments()
@dataclass(frozen=True)
class BayesianHMM(BayesianModel):
    """A hidden Markov model with Dirichlet priors, whose surplus states empty out.

    `fit` returns an `HMMPosterior`.

    Args:
        states: The most hidden states to use. The result's `states_in_use` says how many the data needed.
        concentration: The total pseudocount of each emission row, spread evenly over the outcomes. None
            learns it.
        transition_concentration: The total pseudocount of the start and of each transition row, spread
            evenly over the states. The lower it is, the sparser they are.
        stickiness: A further pseudocount for each state's transition to itself.
        autoregressive: Whether the emission also depends on the previous symbol.

    Examples:
        >>> import seqprob as sp
        >>> data = sp.Corpus(["abababab"] * 20, end=False)
        >>> fitted = sp.BayesianHMM(states=2, chains=1, steps=10, draws=10).fit(data)
        >>> fitted.states_in_use, fitted.predict_next("aba").idxmax()
        (2, 'b')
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
        problem = hmm_problem(prior, shape, train)
        return problem if self.autoregressive else replace(problem, guess=self._em_guesses(train, rng))

    def _em_guesses(self, train: Encoded, rng: np.random.Generator) -> Callable[[int], dict[str, Floats]]:
        """Each call runs EM, with this prior as its pseudocounts, from the next kind of start."""
        from seqprob.models.bayes.merging import merge_surplus
        from seqprob.models.hmm.em import Run
        from seqprob.models.hmm.starts import starts

        states, size = int(self.states), len(train.vocabulary)
        each = np.full(states, self.transition_concentration / states)
        emitted = self.concentration / size if self.concentration else STARTING_PSEUDOCOUNT
        pseudocounts = each, each + self.stickiness * np.eye(states), np.full((states, size), emitted)
        fresh = starts(train, states, pseudocounts, 4 * self.effort.steps, rng)
        trellis = trellis_for(train, (states, size))

        def guess(iterations: int) -> dict[str, Floats]:
            run = Run(next(fresh), pseudocounts, trellis, None)
            run.iterate(2 * iterations, tolerance=1e-5)
            tables = merge_surplus(run.kept.tables, pseudocounts, trellis)
            return dict(zip(("initial", "transition", "emission"), tables, strict=True))

        return guess


def hmm_problem(
    prior: Callable[[], Sequence[Any]],
    emission_shape: tuple[int, ...],
    train: Encoded,
    chains: int | None = None,
) -> Problem:
    """States are matched across draws. `chains` comes with a user's prior, which may tell them apart."""
    from seqprob.models.bayes.problem import Problem
    from seqprob.models.bayes.relabelling import Relabelling, relabelled_sites

    trellis = trellis_for(train, emission_shape)

    def likelihood(initial: Floats, transition: Floats, emission: Floats) -> Any:
        return trellis.expected_counts(initial, transition, emission.reshape(len(initial), -1))

    def assemble(tables: list[Floats], latents: dict[str, Floats]) -> HMMPosterior:
        counts = np.stack([likelihood(*draw).emission for draw in zip(*tables, strict=True)])
        occupancy = counts.sum(axis=2) / counts.sum(axis=(1, 2))[:, None]
        if chains is None:
            orders = matching_orders(counts)
        else:
            orders = Relabelling(problem, chains).orders(counts, tables)
            latents = relabelled_sites(latents, tables, orders)
        # A program's constants may have been rounded to float32.
        initial, transition, emission = (
            t / t.sum(axis=-1, keepdims=True) for t in relabelled(tables, orders)
        )
        return HMMPosterior(
            vocabulary=train.vocabulary,
            latents=latents,
            initial=initial,
            transition=transition,
            emission=emission,
            occupancy=reordered(occupancy, orders),
        )

    problem = Problem(prior, likelihood, assemble, restarts=3, monitors_variables=chains is not None)
    return problem

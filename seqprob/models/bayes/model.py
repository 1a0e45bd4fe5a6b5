"""The settings that every Bayesian model shares."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.inference.unfinished import shared_out
from seqprob.model import Model
from seqprob.models.bayes.draws import Effort
from seqprob.utils.runtime import before_torch
from seqprob.utils.validation import check_choice, check_int, check_number, require_memory

if TYPE_CHECKING:
    from seqprob.models.bayes.posterior import Posterior
    from seqprob.models.bayes.problem import Problem

MIN_DRAWS_PER_CHAIN = 4  # R-hat compares the variances of a chain's halves
DOUBT = 0.05  # the share of cases in doubt, above which a posterior is too narrow to give intervals


@dataclass(frozen=True, kw_only=True)
class BayesianModel(Model):
    """A prior and a likelihood, and how to infer their posterior.

    Args:
        method: `"svi"` is stochastic variational inference: quick and good for prediction, but it gives
            intervals only for a completely pooled `BayesianMarkov`. `"nuts"` is the No-U-Turn Sampler: slow,
            with intervals that can be trusted if it converges.
        draws: How many posterior draws to keep, from all chains together. None is 100 for SVI and 400 for
            NUTS, which rounds the number up to give chains of equal length.
        chains: How many independent runs to make. Runs of SVI share the draws in the proportions that best
            predict the training data. None is 2 for NUTS; for SVI it is 1, or 4 in `BayesianHMM`.
        steps: The optimisation steps of each run of SVI, or the warm-up steps of each chain of NUTS. None
            is 200 for NUTS; for SVI it is 150, or 50 in `BayesianHMM` and 300 in `PyroModel`.
    """

    method: str = "svi"
    draws: int | None = None
    chains: int | None = None
    steps: int | None = None

    libraries = ("torch", "scipy.linalg")
    svi_effort: ClassVar[Effort] = Effort(draws=100, chains=1, steps=150)
    nuts_effort: ClassVar[Effort] = Effort(draws=400, chains=2, steps=200)

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("svi", "nuts"))
        check_int("chains", self.chains, optional=True)
        check_int("steps", self.steps, optional=True)
        check_int("draws", self.draws, optional=True)
        if self.method == "nuts":
            name = f"With {self.effort.chains} chains of NUTS, draws"
            check_int(name, self.effort.draws, MIN_DRAWS_PER_CHAIN * self.effort.chains)

    @property
    def effort(self) -> Effort:
        """`draws`, `chains` and `steps`, with the method's default for each that is None."""
        default = self.svi_effort if self.method == "svi" else self.nuts_effort
        return Effort(
            draws=int(self.draws or default.draws),
            chains=int(self.chains or default.chains),
            steps=int(self.steps or default.steps),
        )

    @abstractmethod
    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        """The prior, the likelihood of `train`, and how their draws become a distribution."""

    def expected_seconds(self, train: Encoded) -> float:
        return 2 + 2e-5 * len(train.tokens) if self.method == "svi" else super().expected_seconds(train)

    def fit_encoded(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        fitted = super().fit_encoded(train, valid, seed)
        vars(fitted)["train"] = train  # as it was observed, before gaps and open cases were filled
        return fitted

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> Posterior:
        before_torch()
        from seqprob.models.bayes import nuts, svi
        from seqprob.models.bayes.problem import isolated

        if "drawn" in train.by_step:  # a step is evidence only as often as both of its symbols were seen
            seen = np.average(~train.by_step["drawn"], weights=train.token_weights)
            train = train.replaced(weights=train.weights * seen**2)
        with isolated(seed):
            problem = self.problem(train, np.random.default_rng(seed))
            fitted = (svi if self.method == "svi" else nuts).fit(problem, train, self.effort)
        copies = shared_out(train, seed)  # as they came, unless the family takes open ends
        shares = copies.by_sequence.get("shares", np.ones(len(copies)))
        if np.average(1 - shares, weights=copies.weights) > DOUBT:
            return replace(fitted, has_open_cases=True).annotated(**vars(fitted.details))
        return fitted

    def shortened(self, share: float) -> Self:
        return replace(self, steps=max(1, round(self.effort.steps * share)))

    def require_room(self, numbers: int, fix: str) -> None:
        """Refuse a model whose draws, of so many numbers each, would not fit in memory."""
        draws = self.effort.draws
        copies = 4 * draws + 40  # the draws as they are gathered and relabelled; the guide and its gradients
        require_memory(8 * int(numbers) * copies, f"Keeping {draws:,} draws of {numbers:,} numbers", fix)


def check_concentration(name: str, value: object, *, optional: bool = True) -> None:
    # Beyond these limits a Dirichlet density is lost to rounding.
    check_number(name, value, at_least=1e-6, at_most=1e9, optional=optional)

"""Stochastic variational inference, from several starts."""

import math
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, TraceMeanField_ELBO
from pyro.optim.clipped_adam import ClippedAdam
from pyro.optim.optim import PyroOptim
from pyro.poutine.guide import GuideMessenger
from torch.distributions import biject_to

from seqprob.base.errors import SeqprobError
from seqprob.data.encoded import Encoded
from seqprob.models.bayes.effort import Effort
from seqprob.models.bayes.posterior import Posterior
from seqprob.models.bayes.problem import Draw, Problem, ungrouped
from seqprob.models.bayes.warm_start import Start, warm_start
from seqprob.models.combining.weights import mixing_weights

FIRST_RATE, LAST_RATE = 0.2, 0.01
STACKING_DRAWS = 5


class CountsGuide(GuideMessenger):
    """A Dirichlet site's posterior is its prior plus learned counts, which is exact in the conjugate case.

    The counts ride on the prior, so they follow a concentration that is itself being learned.
    Any other site is normal on its unconstrained scale.
    """

    def __init__(self, problem: Problem, start: Start, chain: int) -> None:
        super().__init__(problem.model)
        self.problem, self.start, self.chain = problem, start, chain

    def get_posterior(self, name: str, prior: Any) -> Any:
        def learned(role: str, first: Any) -> torch.Tensor:
            return pyro.param(f"{self.chain}.{name}.{role}", first)

        if name in self.start.counts:
            concentration, counts = ungrouped(prior).concentration, self.start.counts[name]
            log_counts = learned("counts", lambda: torch.log(counts + 0.01))
            # Hidden states make a row less certain than its counts say: let it widen as a whole.
            log_trust = learned("trust", lambda: torch.zeros(*counts.shape[:-1], 1))
            return dist.Dirichlet(concentration + (log_counts + log_trust).exp()).to_event(
                prior.event_dim - 1
            )
        constrain = biject_to(prior.support)
        centre = learned("centre", lambda: constrain.inv(self.start.values[name]).clone())
        spread = learned("spread", lambda: torch.full(centre.shape, math.log(0.1))).exp()
        normal = dist.Normal(centre, spread).to_event(centre.dim() - len(prior.batch_shape))
        if isinstance(ungrouped(prior), dist.Normal):  # so that Pyro finds the divergence in closed form
            return normal
        return dist.TransformedDistribution(normal, constrain.with_cache())

    def draws(self, count: int) -> list[Draw]:
        with torch.no_grad():
            samples = [self(observe=False) for _ in range(count)] if self.start.values else [{}] * count
        return [self.problem.draw_at({name: each[name] for name in self.start.values}) for each in samples]


def fit(problem: Problem, train: Encoded, effort: Effort) -> Posterior:
    """One guide covers one mode. Several share the draws in the proportions that predict `train` best."""
    guides = [CountsGuide(problem, warm_start(problem, effort.steps), c) for c in range(effort.chains)]
    elbos = [_optimise(guide, effort.steps if guide.start.values else 1) for guide in guides]
    shares = np.ones(1)
    if len(guides) > 1:
        trials = (problem.posterior(guide.draws(STACKING_DRAWS)) for guide in guides)
        shares = mixing_weights([train.totals(trial.score_tokens(train)) for trial in trials], train.weights)
    quotas = np.diff(np.round(np.cumsum(shares) * effort.draws), prepend=0).astype(int)
    draws = [draw for guide, quota in zip(guides, quotas, strict=True) for draw in guide.draws(quota)]
    history = [{"step": step, "elbo": elbo} for step, elbo in enumerate(elbos[shares.argmax()], 1)]
    return problem.posterior(draws).annotated(history=history)


def _optimise(guide: CountsGuide, steps: int) -> list[float]:
    """Fit the guide, and return the ELBO at each step."""
    decay = (LAST_RATE / FIRST_RATE) ** (1 / steps)
    adam = PyroOptim(
        ClippedAdam, {"lr": FIRST_RATE, "lrd": decay, "betas": (0.8, 0.95), "clip_norm": math.inf}
    )
    svi = SVI(guide.model, guide, adam, TraceMeanField_ELBO())
    elbos = []
    for step in range(1, steps + 1):
        elbos.append(-svi.step())
        if not math.isfinite(elbos[-1]):
            raise SeqprobError(
                f"The ELBO was {elbos[-1]} at step {step} of SVI. Make the prior less extreme."
            )
    return elbos

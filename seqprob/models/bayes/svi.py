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

from seqprob.data.encoded import Encoded
from seqprob.models.bayes.draws import Effort
from seqprob.models.bayes.posterior import Posterior
from seqprob.models.bayes.problem import Draw, Problem, base_distribution
from seqprob.models.bayes.warm_start import Start, warm_start
from seqprob.models.combining.weights import mixing_weights
from seqprob.models.neural.optimiser import Uncompiled
from seqprob.utils.errors import SeqprobError

FIRST_LEARNING_RATE, LAST_LEARNING_RATE = 0.2, 0.01
STACKING_DRAWS = 5  # from each guide, to estimate the weights of the guides


class CountsGuide(GuideMessenger):
    """A Dirichlet site's posterior is its prior plus learned counts, which is exact in the conjugate case.

    The prior is read at every step, so the guide follows a concentration that is itself being learned.
    Any other site is normal on its unconstrained scale.
    """

    def __init__(self, problem: Problem, start: Start, chain: int) -> None:
        super().__init__(problem.model)
        self.problem, self.start, self.chain = problem, start, chain

    def get_posterior(self, name: str, prior: Any) -> Any:
        def parameter(role: str, initial: Any) -> torch.Tensor:
            return pyro.param(f"{self.chain}.{name}.{role}", initial)

        if name in self.start.counts:
            concentration, counts = base_distribution(prior).concentration, self.start.counts[name]
            log_counts = parameter("log_counts", lambda: torch.log(counts + 0.01))
            # With hidden states a row is less certain than its counts imply, so each row has a scale too.
            log_row_scale = parameter("log_row_scale", lambda: torch.zeros(*counts.shape[:-1], 1))
            rows = dist.Dirichlet(concentration + (log_counts + log_row_scale).exp())
            return rows.to_event(prior.event_dim - 1)
        constrain = biject_to(prior.support)
        loc = parameter("loc", lambda: constrain.inv(self.start.values[name]).clone())
        scale = parameter("log_scale", lambda: torch.full(loc.shape, math.log(0.1))).exp()
        normal = dist.Normal(loc, scale).to_event(loc.dim() - len(prior.batch_shape))
        if isinstance(base_distribution(prior), dist.Normal):  # Pyro then has the KL term in closed form
            return normal
        return dist.TransformedDistribution(normal, constrain.with_cache())

    def draws(self, count: int) -> list[Draw]:
        with torch.no_grad():
            samples = [self(observe=False) for _ in range(count)] if self.start.values else [{}] * count
        return [self.problem.draw_at({name: each[name] for name in self.start.values}) for each in samples]


def fit(problem: Problem, train: Encoded, effort: Effort) -> Posterior:
    """Fit a guide for each chain. Each covers one mode, so they are stacked to predict `train` best."""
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


class Adam(Uncompiled, ClippedAdam):
    """Pyro's, whose learning rate decays."""


def _optimise(guide: CountsGuide, steps: int) -> list[float]:
    """Fit the guide, and return the ELBO at each step."""
    decay = (LAST_LEARNING_RATE / FIRST_LEARNING_RATE) ** (1 / steps)
    settings = {"lr": FIRST_LEARNING_RATE, "lrd": decay, "betas": (0.8, 0.95), "clip_norm": math.inf}
    svi = SVI(guide.model, guide, PyroOptim(Adam, settings), TraceMeanField_ELBO())
    elbos = []
    for step in range(1, steps + 1):
        elbos.append(-svi.step())
        if not math.isfinite(elbos[-1]):
            raise SeqprobError(
                f"The ELBO was {elbos[-1]} at step {step} of SVI. Make the prior less extreme."
            )
    return elbos

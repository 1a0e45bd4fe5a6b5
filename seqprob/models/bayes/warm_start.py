"""EM for any prior with Dirichlet sites, so that SVI and NUTS begin near a mode."""

import math
from typing import NamedTuple

import torch
from pyro.infer.autoguide import init_to_median
from pyro.infer.autoguide.initialization import InitMessenger
from torch import Tensor
from torch.distributions import Dirichlet

from seqprob.models.bayes.problem import LogLikelihood, Problem, Values, base_distribution
from seqprob.utils.errors import SeqprobError

TRIAL_SHARE = 0.2  # of the iterations, after which only the best restart goes on


class Start(NamedTuple):
    values: Values  # of every latent site
    counts: Values  # what the data adds to the concentrations of each Dirichlet site
    log_likelihood: float = -math.inf


def warm_start(problem: Problem, iterations: int) -> Start:
    """Where one chain starts: the problem's own guess, or else the best of its restarts of EM."""
    if problem.guess:
        start = _random_start(problem)
        guessed = {name: torch.tensor(value) for name, value in problem.guess(iterations).items()}
        return _em(problem, start._replace(values={**start.values, **guessed}), 1)
    trial = math.ceil(iterations * TRIAL_SHARE)
    trials = [_em(problem, _random_start(problem), trial) for _ in range(problem.restarts)]
    return _em(problem, max(trials, key=lambda start: start.log_likelihood), iterations - trial)


def _random_start(problem: Problem) -> Start:
    values, counts = {}, {}
    with InitMessenger(init_to_median(num_samples=3)):
        _, sites = problem.run_prior({})
    for name, site in sites.items():
        if site["is_observed"]:
            continue
        if isinstance(prior := base_distribution(site["fn"]), Dirichlet) and not problem.is_regression:
            # A draw from a sparse prior would all but rule out most of the data.
            counts[name] = torch.empty(prior.concentration.shape).exponential_()
            values[name] = _normalised(prior.concentration + counts[name])
        else:
            values[name] = site["value"].double()
    return Start(values, counts)


def _em(problem: Problem, start: Start, iterations: int) -> Start:
    """The E-step is the likelihood's gradient; the M-step sets each Dirichlet site to its posterior mean."""
    for _ in range(iterations):
        values = {name: value.detach().requires_grad_() for name, value in start.values.items()}
        tables, sites = problem.run_prior(values)
        log_likelihood = LogLikelihood.apply(problem.likelihood, *tables)
        if not log_likelihood.isfinite():
            raise SeqprobError(
                "The prior makes a training sequence impossible. Allow its symbols and transitions, "
                "and let some state emit END if the vocabulary has it."
            )
        if not start.counts or not log_likelihood.requires_grad:
            return start._replace(log_likelihood=log_likelihood.item())
        log_likelihood.backward()
        counts = {name: _expected_counts(values[name]) for name in start.counts}
        means = {n: _normalised(counts[n] + base_distribution(sites[n]["fn"]).concentration) for n in counts}
        start = Start({**start.values, **means}, counts, log_likelihood.item())
    return start


def _expected_counts(value: Tensor) -> Tensor:
    """θ · ∂L/∂θ, after the log-likelihood L has been differentiated."""
    return torch.zeros_like(value) if value.grad is None else (value.detach() * value.grad).clamp(min=0)


def _normalised(weights: Tensor) -> Tensor:
    return weights.detach() / weights.detach().sum(dim=-1, keepdim=True)

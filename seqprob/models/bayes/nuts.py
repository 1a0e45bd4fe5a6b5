"""The No-U-Turn Sampler, and the checks on whether to believe it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value
from pyro.ops.stats import effective_sample_size, split_gelman_rubin

from seqprob.base.arrays import Floats, weighted_total
from seqprob.base.errors import warn
from seqprob.data.encoded import Encoded
from seqprob.models.bayes.effort import Effort
from seqprob.models.bayes.posterior import Posterior
from seqprob.models.bayes.problem import Draw, Problem
from seqprob.models.bayes.warm_start import warm_start

TREE_DEPTH = 7  # at most 127 gradients a draw
WATCHED_TOKENS = 10
HIGHEST_R_HAT, FEWEST_EFFECTIVE = 1.05, 100


def fit(problem: Problem, train: Encoded, effort: Effort) -> Posterior:
    length = math.ceil(effort.draws / effort.chains)
    chains = [_run_chain(problem, effort.steps, length) for _ in range(effort.chains)]
    fitted = problem.posterior([draw for draws, _ in chains for draw in draws])
    watched = _invariants(fitted, train)
    checks = [_check(name, values.reshape(effort.chains, length)) for name, values in watched.items()]
    history = [
        {"step": step + 1, "log_likelihood": value, "divergent": step % length in chains[step // length][1]}
        for step, value in enumerate(watched["log_likelihood"].tolist())
    ]
    fitted = replace(fitted, chains=effort.chains, checks=checks).annotated(history=history)
    if trouble := describe_trouble(fitted):
        warn(f"NUTS may have missed part of the posterior, so treat its intervals with care. {trouble}")
    return fitted


def _run_chain(problem: Problem, warm_up: int, length: int) -> tuple[list[Draw], set[int]]:
    """The draws, and which of them diverged."""
    start = warm_start(problem, warm_up).values
    if not start:  # nothing is latent
        return [problem.draw_at({})] * length, set()
    kernel = NUTS(problem.model, init_strategy=init_to_value(values=dict(start)), max_tree_depth=TREE_DEPTH)
    sampler = MCMC(kernel, num_samples=length, warmup_steps=warm_up, disable_progbar=True)
    sampler.run()
    samples = sampler.get_samples()
    draws = [problem.draw_at({name: values[i] for name, values in samples.items()}) for i in range(length)]
    return draws, set(sampler.diagnostics()["divergences"]["chain 0"])


def _invariants(fitted: Posterior, train: Encoded) -> dict[str, Floats]:
    """Each draw's value of quantities that do not depend on how its states are numbered."""
    tokens = np.unique(np.linspace(0, len(train.tokens) - 1, WATCHED_TOKENS).astype(int))
    weights = train.token_weights
    rows = [[weighted_total(scores, weights), *scores[tokens]] for scores in fitted.draw_scores(train)]
    names = ["log_likelihood", *(f"log_prob of token {token}" for token in tokens)]
    watched = dict(zip(names, np.array(rows).T, strict=True))
    return watched | fitted.invariants()


def _check(quantity: str, chains: Floats) -> dict[str, Any]:
    """Split R-hat and the effective sample size, on ranks so that heavy tails do not fool them."""
    if np.ptp(chains) < 1e-12:  # a constant is known exactly
        return {"quantity": quantity, "r_hat": 1.0, "ess": float(chains.size)}
    ranks = torch.as_tensor(chains.ravel().argsort(kind="stable").argsort().reshape(chains.shape))
    normal = torch.special.ndtri((ranks + 0.5) / chains.size)
    r_hat, ess = split_gelman_rubin(normal).item(), effective_sample_size(normal).item()
    # Short chains that alternate give estimates that are vast or negative.
    return {
        "quantity": quantity,
        "r_hat": r_hat,
        "ess": min(ess if ess > 0 else math.inf, float(chains.size)),
    }


def describe_trouble(fitted: Posterior) -> str:
    r_hat = max(check["r_hat"] for check in fitted.checks)
    ess = min(check["ess"] for check in fitted.checks)
    findings = {
        f"The chains disagree (R-hat {r_hat:.2f}, where {HIGHEST_R_HAT} is the most to accept): "
        "raise steps and draws, or use a smaller model.": r_hat > HIGHEST_R_HAT,
        f"The {fitted.draws} draws are worth only about {ess:.0f} independent ones: raise draws.": (
            ess < FEWEST_EFFECTIVE
        ),
        f"{fitted.divergences} of {fitted.draws} draws diverged, that is, the sampler could not follow "
        "the posterior there: raise steps, or the prior's concentrations.": bool(fitted.divergences),
    }
    return " ".join(text for text, found in findings.items() if found)

"""The No-U-Turn Sampler, with a warning if it has not converged.

ArviZ computes the diagnostics, by the method of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
"Rank-normalization, folding, and localization", Bayesian Analysis 16(2), 667–718.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_value

from seqprob.data.encoded import Encoded
from seqprob.models.bayes.draws import Effort
from seqprob.models.bayes.posterior import Posterior
from seqprob.models.bayes.problem import Draw, Problem
from seqprob.models.bayes.warm_start import warm_start
from seqprob.utils.arrays import Floats, weighted_total
from seqprob.utils.errors import warn

CONSTANT_RANGE = 1e-12  # draws that span less than this differ only by rounding

TREE_DEPTH = 7  # at most 127 gradients a draw
MONITORED_TOKENS = 10  # evenly spaced training tokens whose log-probabilities are diagnosed
MAX_R_HAT, MIN_ESS = 1.05, 100


class Convergence(NamedTuple):
    r_hat: Floats  # (quantities,): the larger of the rank-normalised split R-hat and its folded form
    ess: Floats  # (quantities,): the bulk effective sample size


class Chain(NamedTuple):
    draws: list[Draw]
    divergent: set[int]  # indices into `draws`
    is_stuck: bool = False  # R-hat cannot tell a lone chain that never moves from a constant


def fit(problem: Problem, train: Encoded, effort: Effort) -> Posterior:
    length = math.ceil(effort.draws / effort.chains)
    chains = [_run_chain(problem, effort.steps, length) for _ in range(effort.chains)]
    fitted = problem.posterior([draw for chain in chains for draw in chain.draws])

    monitored = _invariants(fitted, train) | (_widest_entries(fitted) if problem.monitors_variables else {})
    diagnosed = convergence(np.reshape(list(monitored.values()), (-1, effort.chains, length)))
    checks = [
        {"quantity": name, "r_hat": float(r_hat), "ess": float(ess)}
        for name, r_hat, ess in zip(monitored, diagnosed.r_hat, diagnosed.ess, strict=True)
    ]
    divergent = [draw in chain.divergent for chain in chains for draw in range(length)]
    history = [
        {"step": draw + 1, "log_likelihood": value, "divergent": divergent[draw]}
        for draw, value in enumerate(monitored["log_likelihood"].tolist())
    ]
    fitted = replace(fitted, chains=effort.chains, checks=checks).annotated(history=history)
    _warn_if_not_converged(fitted, chains)
    return fitted


def _run_chain(problem: Problem, warm_up: int, length: int) -> Chain:
    start = warm_start(problem, warm_up).values
    if not start:  # nothing is latent
        return Chain([problem.draw_at({})] * length, set())
    kernel = NUTS(problem.model, init_strategy=init_to_value(values=dict(start)), max_tree_depth=TREE_DEPTH)
    sampler = MCMC(kernel, num_samples=length, warmup_steps=warm_up, disable_progbar=True)
    sampler.run()
    samples = sampler.get_samples()
    draws = [problem.draw_at({name: values[i] for name, values in samples.items()}) for i in range(length)]
    is_stuck = all((values == values[0]).all() for values in samples.values())
    return Chain(draws, set(sampler.diagnostics()["divergences"]["chain 0"]), is_stuck)


def _invariants(fitted: Posterior, train: Encoded) -> dict[str, Floats]:
    """Each draw's value of quantities that do not depend on how its states are numbered."""
    tokens = np.unique(np.linspace(0, len(train.tokens) - 1, MONITORED_TOKENS).astype(int))
    weights = train.token_weights
    rows = [[weighted_total(scores, weights), *scores[tokens]] for scores in fitted.draw_scores(train)]
    names = ["log_likelihood", *(f"log_prob of token {token}" for token in tokens)]
    return dict(zip(names, np.array(rows).T, strict=True)) | fitted.invariants()


def _widest_entries(fitted: Posterior) -> dict[str, Floats]:
    """The entry of each variable that varies most, which is where chains with other labels would differ."""
    entries = {}
    for name, variable in fitted._variables(()).items():
        flat = variable.values.reshape(fitted.draws, -1)
        if variable.axes and flat.size:
            widest = flat.var(axis=0).argmax()
            entries[variable.labels(name)[widest]] = flat[:, widest]
    return entries


def convergence(values: Floats) -> Convergence:
    """Diagnose `values`, which is (quantities, chains, draws), with at least four draws in a chain.

    A constant has an R-hat of 1, and every draw counts. R-hat is infinite for chains that are stuck at
    different values, and NaN for a single chain of fewer than eight draws.
    """
    from arviz_stats.base import array_stats

    quantities, chains, draws = values.shape
    compared = values
    if chains == 1:  # ArviZ needs two chains, so the halves stand in for them
        compared = values[:, 0, draws % 2 :].reshape(quantities, 2, draws // 2)
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant or a stuck chain has no variance
        r_hat = array_stats.rhat(compared, method="rank")
        ess = array_stats.ess(values, method="bulk")
    is_constant = np.ptp(values, axis=(1, 2)) < CONSTANT_RANGE
    return Convergence(np.where(is_constant, 1.0, r_hat), np.where(is_constant, chains * draws, ess))


def _warn_if_not_converged(fitted: Posterior, chains: list[Chain]) -> None:
    findings = []
    if any(chain.is_stuck for chain in chains):
        findings.append("A chain never moved after its warm-up: raise steps.")
    if too_high := [check["r_hat"] for check in fitted.checks if check["r_hat"] > MAX_R_HAT]:
        findings.append(
            f"The chains disagree (R-hat is {max(too_high):.4g}, and should be at most {MAX_R_HAT}): "
            "raise steps and draws, or use a smaller model."
        )
    if (ess := min(check["ess"] for check in fitted.checks)) < MIN_ESS:
        findings.append(
            f"The effective sample size of the {fitted.draws} draws is {math.floor(ess)}, and should be at "
            f"least {MIN_ESS}: raise draws."
        )
    if fitted.divergences:
        findings.append(
            f"{fitted.divergences} of {fitted.draws} draws diverged, that is, the sampler could not follow "
            "the posterior there: raise steps, or the prior's concentrations."
        )
    if findings:
        advice = "NUTS may have missed part of the posterior, so treat its intervals with care."
        warn(" ".join([advice, *findings]))

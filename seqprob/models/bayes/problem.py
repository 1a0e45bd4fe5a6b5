"""What inference works on: a Pyro prior, and an exact likelihood that torch can differentiate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from seqprob.models.bayes.posterior import Posterior
from seqprob.utils.arrays import Floats
from seqprob.utils.runtime import seeded_torch

# Maps tables to their log-likelihood, followed by its gradient with respect to each table's logarithm.
# For tables of probabilities that gradient is the expected counts, so this is EM's E-step.
Likelihood = Callable[..., Sequence[Any]]
Values = Mapping[str, Tensor]

# Sparse priors draw probabilities that underflow, and denormal numbers slow the kernels down.
FLOOR = 1e-60
TABLES = ("initial", "transition", "emission", "shares")  # a posterior lists these itself


class LogLikelihood(torch.autograd.Function):
    """`LogLikelihood.apply(likelihood, *tables)` is the log-likelihood L, with ∂L/∂θ = counts / θ.

    One call of the likelihood gives both the value and the expected counts.
    """

    @staticmethod
    def forward(context: Any, likelihood: Likelihood, *tables: Tensor) -> Tensor:
        value, *counts = likelihood(*(table.detach().numpy() for table in tables))
        context.save_for_backward(*tables)
        context.counts = counts
        return torch.tensor(value, dtype=torch.float64)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(context.counts, context.saved_tensors, strict=True)
        return None, *(
            upstream * torch.where(table > 0, torch.as_tensor(counts).reshape(table.shape) / table, 0)
            for counts, table in pairs
        )


class Draw(NamedTuple):
    tables: list[Floats]
    latents: dict[str, Floats]  # the prior's other sites, unless their names begin with _


@dataclass(frozen=True)
class Problem:
    """One model on one data set, in the form that SVI and NUTS take.

    Attributes:
        prior: A Pyro program that returns the likelihood's tables.
        likelihood: The log-likelihood of the training data, with its gradient.
        assemble: Makes the posterior from the tables and other latents, each with a first axis of draws.
        guess: Given a number of iterations, returns the latent values at which the next chain starts.
        restarts: Without `guess`, each chain starts at the best of this many runs of EM.
        monitors_variables: Whether NUTS also diagnoses each variable, since its labels may still be switched.
        is_regression: Whether the one table is a softmax of logits, with a row for each step. Its gradient is
            then no count, so there is no EM; and a draw keeps every site in place of the table.
    """

    prior: Callable[[], Sequence[Tensor]]
    likelihood: Likelihood
    assemble: Callable[[list[Floats], dict[str, Floats]], Posterior]
    guess: Callable[[int], Mapping[str, Floats]] | None = None
    restarts: int = 1
    monitors_variables: bool = False
    is_regression: bool = False

    def model(self, observe: bool = True) -> Sequence[Tensor]:
        tables = self.prior()
        if observe:
            pyro.factor("_likelihood", LogLikelihood.apply(self.likelihood, *tables))
        return tables

    def run_prior(self, values: Values) -> tuple[Sequence[Tensor], dict[str, Any]]:
        """The tables, and every sample site, with these latent values."""
        trace: Any = poutine.trace(poutine.condition(self.prior, dict(values))).get_trace()
        nodes = trace.nodes.items()
        sites = {
            name: site for name, site in nodes if site["type"] == "sample" and not site_is_subsample(site)
        }
        return trace.nodes["_RETURN"]["value"], sites

    def draw_at(self, values: Values) -> Draw:
        tables, sites = self.run_prior(values)
        latents = {
            name: site["value"].detach().double().numpy()
            for name, site in sites.items()
            if (name in values or site["infer"].get("_deterministic"))
            and (self.is_regression or not name.startswith("_"))
            and not (name in TABLES and any(site["value"] is table for table in tables))
        }
        return Draw(
            [] if self.is_regression else [table.detach().double().numpy() for table in tables], latents
        )

    def posterior(self, draws: Sequence[Draw]) -> Posterior:
        tables = [np.stack(each) for each in zip(*(draw.tables for draw in draws), strict=True)]
        for table in tables:  # only an entry that every draw rules out is impossible
            np.maximum(table, FLOOR, out=table, where=table.any(axis=0))
        latents = {name: np.stack([draw.latents[name] for draw in draws]) for name in draws[0].latents}
        return self.assemble(tables, latents)


def base_distribution(prior: Any) -> Any:
    """A distribution as it was before `to_event`."""
    while isinstance(prior, torch.distributions.Independent):
        prior = prior.base_dist
    return prior


@contextmanager
def isolated(seed: int) -> Iterator[None]:
    """A seeded generator, an empty parameter store and float64, all put back as they were afterwards."""
    dtype = torch.get_default_dtype()
    with (
        seeded_torch(seed),
        pyro.get_param_store().scope(),
        pyro.validation_enabled(False),
        torch.enable_grad(),
    ):
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)

"""The priors, as Pyro programs, and the checks on one that a user wrote."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from seqprob.data.vocabulary import Vocabulary
from seqprob.models.bayes.hierarchy import LOG_CENTRE, LOG_SPREAD
from seqprob.models.bayes.hmm_posterior import check_hmm_tables
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError

# With a lower pseudocount, a hundred draws could give an unseen outcome almost no probability.
MIN_PSEUDOCOUNT = 0.05
# Where a prior is sparser than that, each draw is moved this far towards the prior's mean instead.
CENTRE_SHARE = 0.01


def outcome_rows(name: str, shape: tuple[int, ...], concentration: float | None) -> Tensor:
    """Rows over the outcomes, from a symmetric Dirichlet whose total is `concentration`, or is learned."""
    outcomes = shape[-1]
    total: Any = concentration
    if concentration is None:
        excess = pyro.sample("_log_excess", dist.Normal(-1.5, 1.0)).exp()
        total = pyro.deterministic("concentration", (MIN_PSEUDOCOUNT + excess) * outcomes)
    return pyro.sample(name, dist.Dirichlet(torch.ones(shape) * total / outcomes).to_event())


def hmm(
    emission_shape: tuple[int, ...],
    concentration: float | None,
    transition_concentration: float,
    stickiness: float,
) -> Sequence[Tensor]:
    states = emission_shape[0]
    each = torch.full((states,), transition_concentration / states)
    initial = pyro.sample("initial", dist.Dirichlet(each))
    transition = pyro.sample("transition", dist.Dirichlet(each + stickiness * torch.eye(states)).to_event())
    return initial, transition, outcome_rows("emission", emission_shape, concentration)


def clusters(shape: tuple[int, ...], concentration: float | None) -> Sequence[Tensor]:
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(shape[0])))
    return shares, outcome_rows("_tables", shape, concentration)


def centred_clusters(concentrations: Floats) -> Sequence[Tensor]:
    """Clusters whose every row has a Dirichlet prior of its own."""
    rows = dist.Dirichlet(torch.tensor(concentrations))
    shares = pyro.sample("shares", dist.Dirichlet(torch.ones(len(concentrations))))
    return shares, (1 - CENTRE_SHARE) * pyro.sample("_tables", rows.to_event()) + CENTRE_SHARE * rows.mean


def markov(lengths: int, concentration: float | None) -> Sequence[Tensor]:
    """A concentration for each length of context."""
    if concentration is not None:
        return [torch.full((lengths,), float(concentration))]
    prior = dist.Normal(torch.full((lengths,), LOG_CENTRE), LOG_SPREAD).to_event()
    return [pyro.sample("_log_concentration", prior).exp()]


def checked_program(program: Callable[[Vocabulary], Any], vocabulary: Vocabulary) -> tuple[int, ...]:
    """Run a user's prior once, refuse what inference cannot do, and return the emission table's shape."""
    with pyro.validation_enabled(True):
        nodes: Any = poutine.trace(program).get_trace(vocabulary).nodes
    for name, site in nodes.items():
        if site["type"] == "param":
            raise SeqprobError(f"The program uses pyro.param({name!r}); give it a prior with pyro.sample.")
        latent = site["type"] == "sample" and not site["is_observed"] and not site_is_subsample(site)
        if latent and site["fn"].support.is_discrete:
            raise SeqprobError(
                f"The program samples {name!r} from a discrete distribution. Write a prior over "
                "probabilities only: the hidden states are summed out for you."
            )
    tables = nodes["_RETURN"]["value"]
    if not (isinstance(tables, tuple | list) and len(tables) == 3 and all(map(torch.is_tensor, tables))):
        raise SeqprobError(
            f"The program must return three tensors (start, transition, emission), not {tables!r:.60}."
        )
    initial, transition, emission = (np.asarray(table.detach())[None] for table in tables)
    check_hmm_tables(initial, transition, emission, vocabulary, tolerance=1e-5)
    return tuple(tables[2].shape)

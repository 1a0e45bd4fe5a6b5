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
from seqprob.models.bayes.steps import FORMS
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError

# With a lower pseudocount, a hundred draws could give an unseen outcome almost no probability.
MIN_PSEUDOCOUNT = 0.05
# Where a prior is sparser than that, each draw is moved this far towards the prior's mean instead.
CENTRE_SHARE = 0.01
# Of the log of how many counts the common chain is worth: individuals may be all alike, or nothing alike.
STRENGTH_CENTRE, STRENGTH_SPREAD = 3.0, 3.0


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


def pooled(shape: tuple[int, ...], concentration: float | None) -> Sequence[Tensor]:
    """The common chain, and how many counts it is worth to an individual."""
    log_strength = pyro.sample("_log_strength", dist.Normal(STRENGTH_CENTRE, STRENGTH_SPREAD))
    return outcome_rows("_common", shape, concentration), log_strength.clamp(-20, 20).exp()


def traced(program: Callable[[], Any]) -> tuple[Any, dict[str, Floats]]:
    """Run a user's program once, and refuse what inference cannot do. Returns its result and random sites."""
    with pyro.validation_enabled(True):
        nodes: Any = poutine.trace(program).get_trace().nodes
    values = {}
    for name, site in nodes.items():
        if site["type"] == "param":
            raise SeqprobError(f"The program uses pyro.param({name!r}); give it a prior with pyro.sample.")
        if site["type"] == "sample" and not site["is_observed"] and not site_is_subsample(site):
            if site["fn"].support.is_discrete:
                raise SeqprobError(
                    f"The program samples {name!r} from a discrete distribution. Sample only continuous "
                    "values: the symbols, and an HMM's hidden states, are dealt with for you."
                )
            values[name] = site["value"].detach().double().numpy()
    return nodes["_RETURN"]["value"], values


def checked_program(program: Callable[[Vocabulary], Any], vocabulary: Vocabulary) -> tuple[int, ...]:
    """The shape of the emission table of a user's prior over an HMM."""
    tables, _ = traced(lambda: program(vocabulary))
    if not (isinstance(tables, tuple | list) and len(tables) == 3 and all(map(torch.is_tensor, tables))):
        raise SeqprobError(
            f"The program must return three tensors (start, transition, emission), not {tables!r:.60}. "
            + FORMS
        )
    initial, transition, emission = (np.asarray(table.detach())[None] for table in tables)
    check_hmm_tables(initial, transition, emission, vocabulary, tolerance=1e-5)
    return tuple(tables[2].shape)

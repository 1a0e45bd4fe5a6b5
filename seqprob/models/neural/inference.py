"""Run a trained network a step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.models.neural.layers import Carry, rows_of
from seqprob.models.neural.network import Network
from seqprob.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Prefixes:
    """The state of some rows. Rows with the same input and prefix share one entry, computed once."""

    entries: Ints  # (rows,): each row's index in the other fields
    features: Tensor  # (entries, features)
    carry: Carry
    covariates: Floats | None = None  # (entries, 1, columns)


@torch.no_grad()
def start(
    network: Network, n: int, inputs: Sequence[Any] | None, covariates: Floats | None = None
) -> Prefixes:
    if not n:
        return Prefixes(np.empty(0, np.int64), torch.empty(0, network.decoder.features), {})
    if covariates is not None:
        distinct, entries = np.unique(covariates, axis=0, return_inverse=True)
        covariates, entries = distinct[:, None], entries.ravel()
    elif inputs is None:
        entries = np.zeros(n, np.int64)
    else:  # many draws for one input arrive as many references to one object
        _, firsts, entries = np.unique([id(item) for item in inputs], return_index=True, return_inverse=True)
        inputs = [inputs[first] for first in firsts]
    count = int(entries.max()) + 1
    previous = np.full((count, 1), network.decoder.start_id)
    features, carry = network.read(previous, network.begin(count, inputs), covariates)
    return Prefixes(entries, features[:, 0], carry, covariates)


@torch.no_grad()
def advance(network: Network, state: Prefixes, rows: Ints, outcomes: Ints) -> Prefixes:
    if not len(rows):
        return start(network, 0, None)
    outcome_count = network.decoder.start_id
    distinct, entries = np.unique(state.entries[rows] * outcome_count + outcomes, return_inverse=True)
    parents, previous = np.divmod(distinct, outcome_count)
    covariates = None if state.covariates is None else state.covariates[parents]
    features, carry = network.read(
        previous[:, None], rows_of(state.carry, torch.from_numpy(parents)), covariates
    )
    return Prefixes(entries, features[:, 0], carry, covariates)


@torch.no_grad()
def next_log_probs(network: Network, state: Prefixes) -> Floats:
    return network.decoder.logits(state.features).double().log_softmax(1).numpy()[state.entries]

"""Run a trained network a step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.base.arrays import Floats, Ints
from seqprob.models.neural.layers import Carry, rows_of
from seqprob.models.neural.network import Network


@dataclass(frozen=True)
class Prefixes:
    """The state of some rows. Rows that have read the same symbols share one entry, and the work."""

    entries: Ints  # for each row, its index in the other two
    features: Tensor
    carry: Carry


@torch.no_grad()
def start(network: Network, n: int, inputs: Sequence[Any] | None) -> Prefixes:
    if not n:
        return Prefixes(np.empty(0, np.int64), network.decoder.output_weights[:0], {})
    if inputs is None:
        entries = np.zeros(n, np.int64)
    else:  # many draws for one input arrive as many references to one object
        _, firsts, entries = np.unique([id(item) for item in inputs], return_index=True, return_inverse=True)
        inputs = [inputs[first] for first in firsts]
    count = int(entries.max()) + 1
    previous = torch.full((count, 1), network.decoder.start_id)
    features, carry = network.decoder(previous, network.begin(count, inputs))
    return Prefixes(entries, features[:, 0], carry)


@torch.no_grad()
def advance(network: Network, state: Prefixes, rows: Ints, outcomes: Ints) -> Prefixes:
    if not len(rows):
        return start(network, 0, None)
    width = network.decoder.start_id
    distinct, entries = np.unique(state.entries[rows] * width + outcomes, return_inverse=True)
    parents, previous = map(torch.from_numpy, np.divmod(distinct, width))
    features, carry = network.decoder(previous[:, None], rows_of(state.carry, parents))
    return Prefixes(entries, features[:, 0], carry)


@torch.no_grad()
def next_log_probs(network: Network, state: Prefixes) -> Floats:
    return network.decoder.logits(state.features).double().log_softmax(1).numpy()[state.entries]

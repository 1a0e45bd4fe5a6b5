"""Run a trained network: over whole sequences, or a step at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.arrays import Floats, Ints
from seqprob.models.neural.batches import Examples, padded, previous_ids
from seqprob.models.neural.layers import Carry
from seqprob.models.neural.network import Network

MOST_ROWS = 256
MOST_STEPS = 256
MOST_TOKENS = 4096  # in one pass through the layers
MOST_LOGITS = 2**21


@torch.no_grad()
def score(network: Network, examples: Examples) -> Floats:
    """The log-probability of each token. Memory does not grow with a sequence's length."""
    data, decoder = examples.data, network.decoder
    previous, scores = previous_ids(data), np.empty(len(data.tokens))
    chunk = max(1, MOST_LOGITS // len(data.vocabulary))
    for rows in similar_rows(data.lengths):
        batch = padded(examples, previous, rows)
        carry = network.begin(len(rows), batch.inputs)
        for segment in batch.segments(min(MOST_STEPS, MOST_TOKENS // len(rows))):
            features, carry = decoder(network.tensor(segment.previous), carry)
            features, places = features[network.tensor(segment.real)], segment.places[segment.real]
            for first in range(0, len(places), chunk):
                here = places[first : first + chunk]
                log_probs = decoder.logits(features[first : first + chunk]).log_softmax(1)
                targets = network.tensor(data.tokens[here, None]).long()
                scores[here] = log_probs.gather(1, targets)[:, 0].cpu().numpy()
    return scores


def similar_rows(lengths: Ints) -> Iterator[Ints]:
    """Groups of non-empty rows, none less than half as long as the longest of its group."""
    rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(rows):
        size = np.count_nonzero(2 * lengths[rows[:MOST_ROWS]] >= lengths[rows[0]])
        yield rows[:size]
        rows = rows[size:]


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
    carry = {name: part.index_select(0, parents) for name, part in state.carry.items()}
    features, carry = network.decoder(previous[:, None], carry)
    return Prefixes(entries, features[:, 0], carry)


@torch.no_grad()
def next_log_probs(network: Network, state: Prefixes) -> Floats:
    return network.decoder.logits(state.features).double().log_softmax(1).numpy()[state.entries]

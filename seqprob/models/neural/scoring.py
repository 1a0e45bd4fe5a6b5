"""Run a trained network: over whole sequences in bounded memory, or a step at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from seqprob.models.neural.batches import (
    Batch,
    Examples,
    padded_batch,
    padded_ranges,
    previous_ids,
    sliding_windows,
)
from seqprob.models.neural.layers import Carry, rows_of
from seqprob.models.neural.network import Network
from seqprob.utils.arrays import Floats, Ints

# Limits on one pass through the network.
MOST_ROWS = 256
MOST_STEPS = 128
MOST_TOKENS = 4096
MOST_LOGITS = 2**21

LANES = 32  # stretches of one long sequence that an RNN reads in parallel
SHORTEST_LANE, LONGEST_LANE = 1024, 16384


@torch.no_grad()
def score(network: Network, examples: Examples) -> Floats:
    """The log-probability of each token."""
    data, architecture = examples.data, network.decoder.architecture
    scorer = TokenScorer(network, examples)
    in_lanes = architecture.kind != "transformer" and not (architecture.conditioned or architecture.terms)
    for rows in _similar_rows(data.lengths):
        if in_lanes and len(rows) < LANES // 2 and data.lengths[rows[-1]] >= 4 * SHORTEST_LANE:
            for row in rows:
                scorer.read_long(np.arange(data.offsets[row], data.offsets[row + 1]))
        else:
            batch = padded_batch(examples, scorer.previous, rows)
            scorer.read(batch, network.begin(len(rows), batch.inputs))
    return scorer.scores


def _similar_rows(lengths: Ints) -> Iterator[Ints]:
    """Groups of non-empty rows, none less than half as long as the longest of its group."""
    rows = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(rows):
        size = np.count_nonzero(2 * lengths[rows[:MOST_ROWS]] >= lengths[rows[0]])
        yield rows[:size]
        rows = rows[size:]


class TokenScorer:
    """Fills in `scores` for the tokens that it reads."""

    def __init__(self, network: Network, examples: Examples) -> None:
        self.network, self.examples, self.tokens = network, examples, examples.data.tokens
        self.previous = previous_ids(examples.data)
        self.scores = np.empty(len(self.tokens))

    def read(self, batch: Batch, carry: Carry) -> Carry:
        network, decoder = self.network, self.network.decoder
        chunk = max(1, MOST_LOGITS // len(decoder.bias))
        for segment in batch.segments(min(MOST_STEPS, MOST_TOKENS // len(batch.places))):
            features, carry = network.read(
                segment.previous, carry, self.examples.covariates_at(segment.places)
            )
            features, places = features[network.tensor(segment.real)], segment.places[segment.real]
            for first in range(0, len(places), chunk):
                here = places[first : first + chunk]
                log_probs = decoder.logits(features[first : first + chunk]).float().log_softmax(1)
                targets = network.tensor(self.tokens[here, None]).long()
                self.scores[here] = log_probs.gather(1, targets)[:, 0].cpu().numpy()
        return carry

    def read_long(self, places: Ints) -> None:
        """Read one long sequence in parallel lanes, since an RNN is faster on many rows than on one."""
        carry = self.network.begin(1, None)
        while (lanes := min(LANES, len(places) // SHORTEST_LANE)) > 1:
            size = lanes * min(LONGEST_LANE, len(places) // lanes)
            carry, places = self._read_lanes(places[:size].reshape(lanes, -1), carry), places[size:]
        self.read(self._batch(places[None]), carry)

    def _read_lanes(self, places: Ints, carry: Carry) -> Carry:
        """Read (lanes, steps) consecutive stretches in parallel from guessed states, and then correct them.

        Each stretch is read again from its true first state, but only until the two readings agree to
        rounding error. A network that never forgets is thus read again in full, and is still scored exactly.
        """
        spans = np.array_split(places, range(MOST_STEPS, places.shape[1], MOST_STEPS), axis=1)
        guesses = [rows_of(carry, torch.zeros(len(places), dtype=torch.int64))]
        for span in spans:
            guesses.append(self.read(self._batch(span), guesses[-1]))
        for lane in range(len(places)):
            row = torch.tensor([lane])
            for span, guess in zip(spans, guesses, strict=False):
                if _states_agree(carry, rows_of(guess, row)):
                    carry = rows_of(guesses[-1], row)
                    break
                carry = self.read(self._batch(span[lane : lane + 1]), carry)
        return carry

    def _batch(self, places: Ints) -> Batch:
        return Batch(self.previous[places], places)


def _states_agree(first: Carry, second: Carry) -> bool:
    return all(torch.allclose(part, second[name], rtol=4e-6, atol=2e-6) for name, part in first.items())


@torch.no_grad()
def score_in_windows(
    logits_of: Callable[[Ints], Tensor],
    previous: Ints,
    targets: Ints,
    offsets: Ints,
    window: int,
    pass_tokens: int,
) -> Floats:
    """Each target's log-probability, from the first window that holds it.

    `logits_of` maps (rows, steps) ids to (rows, steps, outcomes), about `pass_tokens` tokens at a time.
    `previous` and `targets` are flat. Rows are padded on the right, which a causal network ignores.
    """
    starts, overlaps, lengths = sliding_windows(offsets, window)
    scores = np.empty(len(targets))
    for group in _similar_rows(lengths):
        for rows in chunks(group, int(lengths[group[0]]), pass_tokens):
            places = padded_ranges(starts[rows], lengths[rows])
            is_new = (places >= 0) & (np.arange(places.shape[1]) >= overlaps[rows, None])
            logits = logits_of(previous[places])
            log_probs = logits[torch.from_numpy(is_new)].float().log_softmax(1)
            here = places[is_new]
            scores[here] = (
                log_probs[torch.arange(len(here)), torch.tensor(targets[here]).long()].cpu().numpy()
            )
    return scores


def chunks(rows: Ints, steps: int, pass_tokens: int) -> Iterator[Ints]:
    size = max(1, pass_tokens // steps)
    return (rows[first : first + size] for first in range(0, len(rows), size))


@dataclass(frozen=True)
class NetworkState:
    """The state of some rows. Rows with the same input and prefix share one entry, computed once."""

    entries: Ints  # (rows,): each row's index in the other fields
    features: Tensor  # (entries, features)
    carry: Carry


@torch.no_grad()
def start(
    network: Network, n: int, inputs: Sequence[Any] | None, covariates: Floats | None = None
) -> NetworkState:
    if not n:
        return NetworkState(np.empty(0, np.int64), torch.empty(0, network.decoder.features), {})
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
    return NetworkState(entries, features[:, 0], carry)


@torch.no_grad()
def advance(
    network: Network, state: NetworkState, rows: Ints, outcomes: Ints, covariates: Floats | None = None
) -> NetworkState:
    """`covariates` are those that the next step of each new row sees."""
    if not len(rows):
        return start(network, 0, None)
    keys = state.entries[rows] * network.decoder.start_id + outcomes
    if covariates is not None:  # rows that were alike so far may part here
        whole = np.ascontiguousarray(covariates).view(f"V{covariates[0].nbytes}").ravel()
        keys = keys * len(keys) + np.unique(whole, return_inverse=True)[1]
    _, firsts, entries = np.unique(keys, return_index=True, return_inverse=True)
    parents, previous = state.entries[rows[firsts]], outcomes[firsts].astype(np.int64)
    covariates = None if covariates is None else covariates[firsts, None]
    features, carry = network.read(
        previous[:, None], rows_of(state.carry, torch.from_numpy(parents)), covariates
    )
    return NetworkState(entries, features[:, 0], carry)


@torch.no_grad()
def next_log_probs(network: Network, state: NetworkState) -> Floats:
    return network.decoder.logits(state.features).double().log_softmax(1).numpy()[state.entries]

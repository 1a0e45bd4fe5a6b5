"""Score sequences with a network that keeps no state and reads a limited number of steps."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from seqprob.models.neural.batches import padded_ranges, sliding_windows
from seqprob.models.neural.scoring import similar_rows
from seqprob.utils.arrays import Floats, Ints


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
    for group in similar_rows(lengths):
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

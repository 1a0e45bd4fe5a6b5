"""Score sequences with a network that keeps no state and reads a limited number of steps."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from seqprob.base.arrays import Floats, Ints
from seqprob.models.neural.batches import rectangle, windows
from seqprob.models.neural.scoring import similar_rows


@torch.no_grad()
def score_in_windows(
    logits_of: Callable[[Ints], Tensor], previous: Ints, targets: Ints, offsets: Ints, window: int, room: int
) -> Floats:
    """Each target's log-probability, from the first window that holds it. A pass reads about `room` tokens.

    Rows are padded on the right, which a causal network does not see.
    """
    starts, shared, lengths = windows(offsets, window)
    scores = np.empty(len(targets))
    for group in similar_rows(lengths):
        for rows in chunks(group, int(lengths[group[0]]), room):
            places = rectangle(starts[rows], lengths[rows])
            is_new = (places >= 0) & (np.arange(places.shape[1]) >= shared[rows, None])
            logits = logits_of(previous[places])
            log_probs = logits[torch.from_numpy(is_new)].float().log_softmax(1)
            here = places[is_new]
            scores[here] = (
                log_probs[torch.arange(len(here)), torch.tensor(targets[here]).long()].cpu().numpy()
            )
    return scores


def chunks(rows: Ints, steps: int, room: int) -> Iterator[Ints]:
    size = max(1, room // steps)
    return (rows[first : first + size] for first in range(0, len(rows), size))

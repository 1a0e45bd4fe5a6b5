"""The features of `LogLinear`'s terms, as further inputs of a network.

From little data a network learns neither to count steps nor to copy. Saved weights depend on these constants.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.loglinear import facts
from seqprob.models.loglinear.facts import OWN_SHAPE, Prefixes
from seqprob.models.loglinear.terms import DURATIONS
from seqprob.utils.arrays import Bools, Ints

INPUT_SCALE = 0.3  # at full size, these inputs are overfitted before the network has learned anything else


class Shifts(NamedTuple):
    inputs: Tensor  # (rows, steps, inputs): added to the embedded symbols
    logits: Tensor  # (rows, steps, outcomes)


class TermFeatures(nn.Module):
    """All weights start at zero. Position and duration are used only in a panel, whose length is `steps`."""

    def __init__(self, outcomes: int, inputs: int, steps: int) -> None:
        super().__init__()
        self.seen = nn.Parameter(torch.zeros(outcomes, inputs))
        sizes = [OWN_SHAPE[facts.MATCH], steps, len(DURATIONS) + 1] if steps else [OWN_SHAPE[facts.MATCH]]
        self.levels = nn.ParameterList(torch.zeros(size, inputs) for size in sizes)
        self.own = nn.ParameterList(torch.zeros(size) for size in OWN_SHAPE)  # shared by all outcomes

    def begin(self, rows: int) -> dict[str, Tensor]:
        return _as_carry(Prefixes.start(rows, len(self.seen)))

    def forward(self, previous: Tensor, carry: dict[str, Tensor]) -> tuple[Shifts, dict[str, Tensor]]:
        """The shifts after each of (rows, steps) ids, with the parts of the state that changed."""

        def shaped(array: Ints | Bools) -> Tensor:
            return torch.from_numpy(array).to(previous.device).unflatten(0, previous.shape)

        before = Prefixes(*(carry[name].cpu().numpy() for name in Prefixes._fields))
        known, after = before.read(previous.cpu().numpy())
        levels = (
            (known.own % OWN_SHAPE[facts.MATCH]).max(axis=1),
            known.head[:, facts.POSITION],
            np.searchsorted(DURATIONS, known.head[:, facts.DURATION], side="right"),
        )
        inputs = shaped(known.counts > 0).to(self.seen.dtype) @ self.seen
        for level, table in zip(levels, self.levels, strict=False):
            inputs = inputs + functional.embedding(shaped(np.minimum(level, len(table) - 1)), table)

        # Two small tables of sums are quicker than five look-ups, or than one table of every combination.
        gap, rank, share, balance, match = self.own
        first, second = gap[:, None, None] + rank[:, None] + share, balance[:, None] + match
        high, low = (shaped(part).long().flatten() for part in np.divmod(known.own, second.numel()))
        logits = first.flatten().gather(0, high) + second.flatten().gather(0, low)
        return Shifts(INPUT_SCALE * inputs, logits.view(*previous.shape, -1)), _as_carry(after)


def _as_carry(prefixes: Prefixes) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in prefixes._asdict().items()}

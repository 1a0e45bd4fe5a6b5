"""Read a loss against the bound: the training loss of a model that memorises its data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.metrics.likelihood import bound, memoryless_log_likelihood

# Each is a share of the span: the training loss of symbol frequencies alone, minus the bound.
NEAR_THE_BOUND = 0.75
MEMORISED = 0.95
WIDE_GAP = 0.25  # between training and validation loss
NARROW_GAP = 0.1

SHORTEST_SPAN = 1e-3  # nats per token


def given_its_waits(data: Encoded) -> Encoded:
    """With the waits in each row as part of its input, for the bound of a model that sees them."""
    times = np.split(data.by_step.get("event_times", np.zeros(len(data.tokens))), data.offsets[1:-1])
    pairs = zip(data.given or [None] * len(data), times, strict=True)
    return data.with_given([f"{given} {np.diff(own).tolist()}" for given, own in pairs])


@dataclass(frozen=True)
class Scale:
    """The two ends between which a training loss lies, in nats per token."""

    memoryless: float
    bound: float
    informative: bool  # false for running text, for data with gaps, and if the two ends coincide

    @classmethod
    def of(cls, *parts: Encoded) -> Scale:
        """From the training data of each fold."""
        tokens, is_text = sum(part.token_count for part in parts), design_of(parts[0]).is_text
        memoryless, lowest = (
            0.0 - sum(map(each, parts)) / tokens for each in (memoryless_log_likelihood, bound)
        )
        return cls(memoryless, lowest, memoryless - lowest > SHORTEST_SPAN and not is_text)

    def share(self, nats: float) -> float:
        """A difference in loss, as a share of the span between the two ends."""
        return nats / (self.memoryless - self.bound)

    def reach(self, train_nats: float) -> float:
        """How much of the way to the bound a fit has come."""
        return self.share(self.memoryless - train_nats)

    def loss_at(self, reach: float) -> float:
        return self.memoryless - reach * (self.memoryless - self.bound)

    def is_overfit(self, train_nats: float, valid_nats: float) -> bool:
        if not self.informative:
            return False
        memorised = self.reach(train_nats) >= NEAR_THE_BOUND or valid_nats > self.memoryless
        return memorised and self.share(valid_nats - train_nats) >= WIDE_GAP

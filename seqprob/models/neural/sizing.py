"""How the unset settings of a language model follow the amount of training data."""

from dataclasses import dataclass

import numpy as np

from seqprob.data.design import design_of, is_panel
from seqprob.data.encoded import Encoded
from seqprob.models.loglinear.model import LONGEST_PANEL
from seqprob.models.neural.architecture import LARGE_VOCABULARY, Schedule
from seqprob.models.neural.model import TrainedModel

REFERENCE_TOKENS = 200_000
MEMORISING_EPOCHS = 10  # a shorter run has little time to overfit, and weight decay only holds it back
RIVALS = 1500  # past twice as many outcomes, a step looks at a sample of this size


@dataclass(frozen=True)
class Sizing:
    """Each rule is a power of the number of tokens, within limits."""

    tokens: int
    outcomes: int
    mean_length: float
    long_length: float  # that of all but the longest hundredth of the sequences
    steps: int  # of every sequence, if they are a panel; otherwise 0
    variety: float  # the share of tokens in distinct sequences: data that repeats itself may be memorised

    @classmethod
    def of(cls, train: Encoded) -> "Sizing":
        tokens, lengths = len(train.tokens), train.lengths
        distinct = sum(dict(zip(train.row_keys(), lengths.tolist(), strict=True)).values())
        long_length = float(np.quantile(lengths, 0.99))
        is_regular = is_panel(lengths, train.weights) and not design_of(train).is_text
        steps = int(lengths.max()) if is_regular and lengths.max() <= LONGEST_PANEL else 0
        return cls(
            tokens, len(train.vocabulary), float(lengths.mean()), long_length, steps, distinct / tokens
        )

    @property
    def wordy(self) -> bool:
        return self.outcomes >= LARGE_VOCABULARY

    def scaled(self, reference: float, power: float, least: float, most: float) -> float:
        """A setting that is `reference` at `REFERENCE_TOKENS`."""
        return float(np.clip(reference * (self.tokens / REFERENCE_TOKENS) ** power, least, most))

    def width(self, reference: int, least: int, most: int, multiple: int = 32) -> int:
        return multiple * max(1, round(self.scaled(reference, 0.25, least, most) / multiple))

    def dropout(self, reference: float, most: float, width_share: float) -> float:
        """`width_share` is the width over the least that has units to spare."""
        return self.scaled(reference, -0.3, reference / 4, most) * min(1, width_share) * self.variety

    def window(self, most: int) -> int:
        """A power of two that holds nearly every sequence."""
        return int(np.clip(2 ** np.ceil(np.log2(max(self.long_length, 1))), 16, most))

    def schedule(
        self, model: TrainedModel, epochs: float, rate: float, window: int, needs_decay: bool = False
    ) -> Schedule:
        """The model's own settings, and for the rest those that suit `epochs` and `rate` at the reference."""
        epochs = model.epochs or min(self.scaled(epochs, -0.25, 2, 40), self.scaled(epochs, -0.6, 2, np.inf))
        row_tokens = min(self.mean_length, window)
        usual = self.scaled(1000, 0.4, 128, 2048) / row_tokens
        batch_size = model.batch_size or max(1, round(usual))
        rate = model.learning_rate or rate * min(1, batch_size / usual) ** 0.5  # small batches are noisy
        # What a step wrote fades over a fifth of the schedule, so that little data gets more weight decay.
        steps = max(epochs / 5, 1) * self.tokens / (batch_size * row_tokens)
        repetition = 1 if needs_decay else min(1, epochs * model.epoch_scale / MEMORISING_EPOCHS) ** 2
        decay = self.variety * repetition / (rate * max(steps, 100))
        rivals = RIVALS if self.outcomes > 2 * RIVALS else 0
        return model.schedule(Schedule(epochs, batch_size, rate, decay, rivals))

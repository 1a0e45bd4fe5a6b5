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
NEGATIVE_SAMPLES = 1500  # in the sampled softmax, which is used for more than twice as many outcomes


@dataclass(frozen=True)
class Sizing:
    """Statistics of the training data, and defaults that are clipped powers of its number of tokens."""

    tokens: int
    outcomes: int
    mean_length: float
    long_length: float  # the 99th percentile
    panel_length: int  # 0 unless the sequences are a panel
    distinct_share: float  # of the tokens, once repeated sequences are dropped; it scales regularisation

    @classmethod
    def of(cls, train: Encoded) -> "Sizing":
        tokens, lengths = len(train.tokens), train.lengths
        distinct = sum(dict(zip(train.row_keys(), lengths.tolist(), strict=True)).values())
        long_length = float(np.quantile(lengths, 0.99))
        is_regular = is_panel(lengths, train.weights) and not design_of(train).is_text
        panel_length = int(lengths.max()) if is_regular and lengths.max() <= LONGEST_PANEL else 0
        return cls(
            tokens, len(train.vocabulary), float(lengths.mean()), long_length, panel_length, distinct / tokens
        )

    @property
    def has_large_vocabulary(self) -> bool:
        return self.outcomes >= LARGE_VOCABULARY

    def scaled(self, reference: float, power: float, least: float, most: float) -> float:
        """A setting that is `reference` at `REFERENCE_TOKENS`."""
        return float(np.clip(reference * (self.tokens / REFERENCE_TOKENS) ** power, least, most))

    def width(self, reference: int, least: int, most: int, multiple: int = 32) -> int:
        return multiple * max(1, round(self.scaled(reference, 0.25, least, most) / multiple))

    def dropout(self, reference: float, most: float, width_share: float) -> float:
        """A rate that falls with more data. A narrow network, with `width_share` below 1, gets less."""
        return self.scaled(reference, -0.3, reference / 4, most) * min(1, width_share) * self.distinct_share

    def window(self, most: int) -> int:
        """A power of two that holds nearly every sequence."""
        return int(np.clip(2 ** np.ceil(np.log2(max(self.long_length, 1))), 16, most))

    def schedule(
        self, model: TrainedModel, epochs: float, rate: float, window: int, needs_decay: bool = False
    ) -> Schedule:
        """The model's schedule. `epochs` and `rate` are its defaults at `REFERENCE_TOKENS`."""
        epochs = model.epochs or min(self.scaled(epochs, -0.25, 2, 40), self.scaled(epochs, -0.6, 2, np.inf))
        row_tokens = min(self.mean_length, window)
        usual_batch = self.scaled(1000, 0.4, 128, 2048) / row_tokens
        batch_size = model.batch_size or max(1, round(usual_batch))
        rate = (
            model.learning_rate or rate * min(1, batch_size / usual_batch) ** 0.5
        )  # small batches are noisy
        # The weight-decay timescale, 1 / (rate * decay) steps, is a fifth of training, so small data gets
        # more decay.
        timescale = max(epochs / 5, 1) * self.tokens / (batch_size * row_tokens)
        repetition = 1 if needs_decay else min(1, epochs * model.epoch_scale / MEMORISING_EPOCHS) ** 2
        decay = self.distinct_share * repetition / (rate * max(timescale, 100))
        negatives = NEGATIVE_SAMPLES if self.outcomes > 2 * NEGATIVE_SAMPLES else 0
        return model.schedule(Schedule(epochs, batch_size, rate, decay, negatives))

"""Read a fit against the bound: overfit, too simple, or neither."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.encoded import Encoded
from seqprob.metrics.likelihood import bound, memoryless_log_likelihood, nats_per_token
from seqprob.model import Model, encode_part
from seqprob.study.parts import is_long_text

# Each is a share of the span from symbol frequencies alone to the bound.
NEAR_THE_BOUND = 0.75
WIDE_GAP = 0.25  # between training and validation loss
NARROW_GAP = 0.1

NEAR_THE_BEST = 1.01  # times the lowest validation loss in a study
SHORTEST_SPAN = 1e-3  # nats per token


@dataclass(frozen=True)
class Scale:
    """The two ends between which a training loss lies, in nats per token."""

    memoryless: float
    bound: float
    informative: bool

    @classmethod
    def of(cls, train: Encoded) -> "Scale":
        memoryless = -memoryless_log_likelihood(train) / train.token_count
        lowest = 0.0 - bound(train) / train.token_count
        return cls(memoryless, lowest, memoryless - lowest > SHORTEST_SPAN and not is_long_text(train))

    def share(self, nats: float) -> float:
        return nats / (self.memoryless - self.bound)

    def reach(self, train_nats: float) -> float:
        """How much of the way to the bound a fit has come."""
        return self.share(self.memoryless - train_nats)

    def is_overfit(self, train_nats: float, valid_nats: float) -> bool:
        memorised = self.reach(train_nats) >= NEAR_THE_BOUND or valid_nats > self.memoryless
        return memorised and self.share(valid_nats - train_nats) >= WIDE_GAP


def diagnose_table(losses: Mapping[str, tuple[float, float]], scale: Scale) -> dict[str, str]:
    """Each model's diagnosis from its (training, validation) loss and its rivals', with no further fit."""
    finite = [loss for loss in losses.values() if math.isfinite(loss[1])]
    best_train, best_valid = min(finite, key=lambda loss: loss[1], default=(-math.inf, math.inf))
    # If a closer fit to the training data did no better on validation, the best needs no more capacity.
    capacity_is_enough = any(train < best_train for train, _ in finite)

    def read(train: float, valid: float) -> str:
        if not scale.informative:
            return "undetermined"
        if scale.is_overfit(train, valid):
            return "overfit"
        if scale.reach(train) >= NEAR_THE_BOUND or (
            capacity_is_enough and valid <= best_valid * NEAR_THE_BEST
        ):
            return "balanced"
        return "too simple" if scale.share(valid - train) < NARROW_GAP else "undetermined"

    return {name: read(*loss) for name, loss in losses.items()}


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. Losses are in nats per token; `str` gives the explanation."""

    verdict: str  # "overfit", "too simple", "balanced" or "undetermined"
    explanation: str
    train_nats: float
    valid_nats: float
    unregularised_nats: float  # on the training data; NaN where the bound says nothing
    bound_nats: float

    def __str__(self) -> str:
        return f"{self.verdict}: {self.explanation}"


def diagnose(model: Model, corpus: Sequences, *, valid: Sequences | None = None, seed: int = 0) -> Diagnosis:
    """Fit the model as it is, and again with regularisation off, and read both against the bound.

    Given no `valid`, a fifth of the corpus is held out.
    """
    if not isinstance(model, Model):
        raise SeqprobError(
            f"diagnose refits, so it takes a model such as RNN(), not a {type(model).__name__}."
        )
    corpus = as_corpus(corpus)
    if valid is None:
        corpus, valid = corpus.split((0.8, 0.2), seed=seed)
    vocabulary = model.default_vocabulary(corpus)
    train = encode_part(corpus, vocabulary, "training")
    held_out = encode_part(as_corpus(valid, corpus.unit), vocabulary, "validation", quiet=True)
    scale = Scale.of(train)
    fitted = model.fit_encoded(train, held_out, seed)
    train_nats, valid_nats = (nats_per_token(data, fitted.score_tokens(data)) for data in (train, held_out))
    free_nats = math.nan
    if scale.informative:
        # Validating on the training data itself turns early stopping and tuning towards the closest fit.
        free = model.unregularised().fit_encoded(train, train, seed)
        free_nats = min(train_nats, nats_per_token(train, free.score_tokens(train)))
    verdict, explanation = _read(model, scale, train_nats, valid_nats, free_nats)
    return Diagnosis(verdict, explanation, train_nats, valid_nats, free_nats, scale.bound)


def _read(model: Model, scale: Scale, train: float, valid: float, free: float) -> tuple[str, str]:
    losses = f"The loss is {train:.3f} nats per token on the training data and {valid:.3f} on held-out data."
    if not scale.informative:
        return "undetermined", (
            f"{losses} The bound says nothing here: in one long text every prefix occurs once, and in data "
            "that symbol frequencies explain there is nothing to learn. Compare sizes on validation data."
        )

    def progress(nats: float) -> str:
        return (
            f"{scale.reach(nats):.0%} of the way from symbol frequencies alone ({scale.memoryless:.3f}) "
            f"to the bound ({scale.bound:.3f})"
        )

    def remedy(verdict: str, general: str) -> str:
        advice = (part.remedies.get(verdict) for part in model.parts() if isinstance(part, Model))
        return f"To mend it: {next(filter(None, advice), general).rstrip('.')}."

    if scale.is_overfit(train, valid):
        advice = remedy("overfit", "add dropout or smoothing")
        return (
            "overfit",
            f"{losses} Training came {progress(train)}, and the holdout did not follow. {advice}",
        )
    freed = f"With regularisation off, the training loss falls to {free:.3f}, {progress(free)}."
    if scale.reach(free) < NEAR_THE_BOUND:
        advice = remedy("too simple", "add states, units or layers")
        return "too simple", f"{losses} {freed} {advice} Keep a change only if the held-out loss falls."
    return "balanced", f"{losses} {freed} The model is large enough, and as set it does not overfit."

"""`diagnose`: compare one model's loss with the bound, and try other sizes on held-out data."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from seqprob.compare.plan import designed_alike
from seqprob.data.corpus import Sequences, as_corpus
from seqprob.data.design import warn_if_not_counts
from seqprob.data.encoded import encode_part
from seqprob.data.observations import Observations
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import held_out_scores, token_scores
from seqprob.metrics.bound import MEMORISED, NARROW_GAP, NEAR_THE_BOUND, WIDE_GAP, Scale
from seqprob.metrics.likelihood import nats_per_token
from seqprob.metrics.paired import Estimate, gain
from seqprob.model import Model, spelled
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int

SLIGHT = 0.01  # a gain under this share, of the span or of the loss, is no reason to change a model's size


@dataclass(frozen=True)
class Diagnosis:
    """What `diagnose` found. Printing it gives the verdict and the explanation.

    Args:
        verdict: One of "overfit", "too simple", "oversmoothed", "balanced" and "undetermined".
        explanation: The evidence and the advice, in sentences.
        train_nats: The loss on the training data, in nats per token.
        valid_nats: The loss on the held-out data, in nats per token.
        unregularised_nats: The training loss with smoothing, dropout and early stopping turned off. It is NaN
            where the bound says nothing, as for running text.
        bound_nats: The lowest training loss that any model can reach. It is NaN for data with gaps.
    """

    verdict: str
    explanation: str
    train_nats: float
    valid_nats: float
    unregularised_nats: float
    bound_nats: float

    def __str__(self) -> str:
        return f"{self.verdict}: {self.explanation}"


class Losses(NamedTuple):
    train: float
    valid: float
    unregularised: float = math.nan  # on the training data


class Trial(NamedTuple):
    """A remedy, tried on the held-out data."""

    fault: str  # the key of the remedy
    settings: str
    losses: Losses
    gain: Estimate


def diagnose(model: Model, corpus: Sequences, *, valid: Sequences | None = None, seed: int = 0) -> Diagnosis:
    """Say whether a model is overfit, too simple, oversmoothed or balanced, and what to change.

    The model is fitted as it is, with regularisation off, and one size smaller and larger. A change is
    advised only if it lowers the held-out loss by more than the 95% margin of that gain.

    Args:
        model: An unfitted model, such as `Markov(order=2)`. It is fitted up to five times.
        corpus: The sequences to fit it to.
        valid: Held-out sequences, on which the fits are compared. None holds out a fifth of `corpus`.
        seed: The seed of that split and of every fit.

    Returns:
        A `Diagnosis`, with the verdict, its evidence in words, and the losses.

    Examples:
        >>> import seqprob as sp
        >>> found = sp.diagnose(sp.Markov(order=0), sp.datasets.names()[::20])
        >>> found.verdict
        'too simple'
        >>> "order=1 lowers the held-out loss" in found.explanation
        True
    """
    if not isinstance(model, Model):
        raise SeqprobError(
            f"diagnose refits, so it takes a model such as RNN(), not a {type(model).__name__}."
        )
    check_int("seed", seed, 0)
    corpus = as_corpus(corpus)
    warn_if_not_counts(corpus.weights, corpus.weight_kind)
    if valid is None:
        corpus, valid = corpus.split((0.8, 0.2), seed=seed)
    else:
        corpus, valid = designed_alike(corpus, as_corpus(valid, corpus.unit))
    vocabulary = model.default_vocabulary(corpus)
    train = encode_part(corpus, vocabulary, "training")
    held_out = encode_part(valid, vocabulary, "validation", quiet=True)
    scale, seen = Scale.of(train), Observations.of(held_out)

    def measure(fitted: SequenceDistribution) -> tuple[Losses, Floats]:
        scores = held_out_scores(fitted, held_out).tokens
        losses = Losses(nats_per_token(train, token_scores(fitted, train)), nats_per_token(held_out, scores))
        return losses, scores

    losses, scores = measure(model.fit_encoded(train, held_out, seed))
    if scale.informative:
        # Validating on the training data itself turns early stopping and tuning towards the closest fit.
        free = model.unregularised().fit_encoded(train, train, seed)
        losses = losses._replace(
            unregularised=min(losses.train, nats_per_token(train, token_scores(free, train)))
        )

    trials, suspected = [], _suspected(scale, losses)
    for fault, changed in model.remedied(train).items():
        if fault in suspected:
            with suppress(SeqprobError):  # such as a larger model that memory cannot hold
                own_losses, own = measure(fitted := changed.fit_encoded(train, held_out, seed))
                trials.append(
                    Trial(
                        fault, _changed_settings(model, changed, fitted), own_losses, gain(own, scores, seen)
                    )
                )
    trials.sort(key=lambda trial: trial.losses.valid)

    verdict, advice = _verdict(trials, model.remedies, scale, losses)
    return Diagnosis(verdict, f"{_describe_losses(scale, *losses)} {advice}", *losses, scale.bound)


def _looks_overfit(scale: Scale, losses: Losses) -> bool:
    return losses.valid == math.inf or scale.is_overfit(losses.train, losses.valid)


def _suspected(scale: Scale, losses: Losses) -> list[str]:
    """The faults whose remedies are worth a fit."""
    if _looks_overfit(scale, losses):
        return ["overfit", "undersmoothed"]
    held_back = scale.informative and scale.share(losses.train - losses.unregularised) >= NARROW_GAP
    if held_back or losses.train > scale.memoryless:
        return ["overfit", "too simple", "oversmoothed"]
    return ["overfit", "too simple"]


def _changed_settings(model: Model, changed: Model, fitted: SequenceDistribution) -> str:
    """The settings that changed, as in "order=1"; for a search or a mixture, the model that was fitted."""
    if type(changed) is not type(model) or len(list(changed.parts())) > 1:
        return spelled(fitted)
    pairs = [(name, new) for name, new in vars(changed).items() if new not in (None, vars(model).get(name))]
    return ", ".join(f"{name}={spelled(new)}" for name, new in pairs) or spelled(fitted)


def _describe_losses(scale: Scale, train: float, valid: float, free: float) -> str:
    """The losses in words, and where they lie between symbol frequencies and the bound."""

    def progress(nats: float) -> str:
        return (
            f"{scale.reach(nats):z.0%} of the way from symbol frequencies alone ({scale.memoryless:.3f}) "
            f"to the bound ({scale.bound:.3f})"
        )

    held_out = "infinite" if valid == math.inf else f"{valid:.3f}"
    losses = f"The loss is {train:.3f} nats per token on the training data and {held_out} on held-out data."
    if math.isnan(scale.bound):
        return f"{losses} There is no bound for data with gaps."
    if not scale.informative:
        return f"{losses} The bound says nothing of running text, or of data that frequencies alone explain."
    if scale.is_overfit(train, valid):
        return f"{losses} Training came {progress(train)}, and the held-out data did not follow."
    return f"{losses} With regularisation off, the training loss is {free:.3f}, {progress(free)}."


def _verdict(
    trials: list[Trial], remedies: Mapping[str, str], scale: Scale, losses: Losses
) -> tuple[str, str]:
    """The verdict, and the sentences that give its evidence. `trials` come best first."""

    def shows(trial: Trial) -> str:
        """The fault that a successful trial points to."""
        if trial.fault not in ("overfit", "undersmoothed"):
            return trial.fault
        # If a smaller model fits even the training data better, the larger one was smoothed too much.
        has_small_gap = scale.informative and scale.share(losses.valid - losses.train) < WIDE_GAP
        fits_closer = trial.losses.train < losses.train and (has_small_gap or losses.train > scale.memoryless)
        return "oversmoothed" if fits_closer else "overfit"

    reach = scale.reach(losses.unregularised) if scale.informative else 0
    if helpful := [trial for trial in trials if trial.gain.is_clear_gain]:
        first, verdict = helpful[0], shows(helpful[0])
        if verdict == "too simple" and reach >= MEMORISED and scale.share(first.gain.mean) < SLIGHT:
            return "balanced", f"The model is large enough: {first.settings} gains only {first.gain}."
        advice = [_advice(trial, remedies) for trial in helpful if shows(trial) == verdict]
        return verdict, f"To mend it, {'; or '.join(advice)}."

    listed = " and ".join(f"{trial.losses.valid:.3f} for {trial.settings}" for trial in trials)
    tried = f"No change that was tried is clearly better: the held-out loss is {listed}."
    if _looks_overfit(scale, losses):
        return "overfit", tried if trials else _untried(remedies.get("overfit", "add dropout or smoothing"))
    if not any(trial.fault == "too simple" for trial in trials):
        if reach >= NEAR_THE_BOUND:
            return "balanced", "The model is large enough, and as set it does not overfit."
        larger = remedies.get("too simple", "add states, units or layers")
        return "undetermined", f"It may be too simple, or the data may be that random. {_untried(larger)}"
    if trials[0].gain.mean > SLIGHT * losses.valid or math.isnan(trials[0].gain.margin):
        return "undetermined", f"{tried} There is too little held-out data to tell whether that is noise."
    return "balanced", f"{tried} Bigger steps and other families were not tried; compare does that."


def _advice(trial: Trial, remedies: Mapping[str, str]) -> str:
    amount = f", by {trial.gain} (95% interval)" if math.isfinite(trial.gain.mean) else ""
    advice = remedies.get(trial.fault, "change its size").rstrip(".")
    return f"{advice}: {trial.settings} lowers the held-out loss to {trial.losses.valid:.3f}{amount}"


def _untried(advice: str) -> str:
    return f"No other size could be tried. You might {advice.rstrip('.')}, if that lowers the held-out loss."

"""`diagnose`: compare one model's loss with the bound, and try other sizes on held-out data."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

from seqprob.compare.default_models import default_lineup
from seqprob.compare.diagnosis import diagnosis, fault, rivals_of, shown_fault
from seqprob.compare.plan import Plan, make_plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner
from seqprob.data.corpus import Sequences, as_corpus
from seqprob.inference.gaps import token_scores
from seqprob.metrics.bound import NARROW_GAP, Scale
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import Model, spelled
from seqprob.models.counts import NGram
from seqprob.models.loglinear import LogLinear
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import listed
from seqprob.utils.validation import check_int

OTHER = "other model"  # the name of a trial that is no form of the model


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


def diagnose(model: Model, corpus: Sequences, *, valid: Sequences | None = None, seed: int = 0) -> Diagnosis:
    """Say whether a model is overfit, too simple, oversmoothed or balanced, and what to change.

    The rule is that of a study's table, with the model one size smaller and larger as the other rows. If
    neither is clearly better, a study's n-gram and `LogLinear` are tried too. A change is advised only if it
    lowers the held-out loss by more than the 95% margin of that gain.

    Args:
        model: An unfitted model, such as `Markov(order=2)`. Up to five forms of it are fitted.
        corpus: The sequences to fit it to.
        valid: Held-out sequences, on which the fits are compared. With None, `corpus` is divided as
            `compare` would divide it, so small data is cross-validated.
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
    valid = None if valid is None else as_corpus(valid, corpus.unit)
    row = Row("model", model)
    if row.only_scores:
        raise SeqprobError(f"{model} only scores whole sequences, so it cannot be diagnosed.")
    folds = 1 if row.was_fitted_before else None
    plan = make_plan(corpus, valid, valid, vocabulary_of=model.default_vocabulary, folds=folds, seed=seed)
    data = plan.folds[0].train
    with closing(Runner(plan, only_losses=True)) as runner:
        (row,) = runner.fit([row])
        if row.error:
            raise SeqprobError(row.error)
        for warning in row.warnings:
            warn(warning)
        alone, free = Ranking([row], plan), math.nan
        scale, train, held_out = alone.scale(row), alone.train_nats(row), alone.held_out_nats(row)
        if scale.informative:
            # Validating on the training data itself turns early stopping and tuning towards the closest fit.
            closest = model.unregularised().fit_encoded(data, data, seed)
            free = min(train, nats_per_token(data, token_scores(closest, data)))
        suspected, changed = _suspected(scale, train, held_out, free), model.remedied(data)
        trials = runner.fit([Row(name, changed[name]) for name in suspected if name in changed])
        ranking = alone.with_rows(trials)
        for other in _other_models(plan):
            if not shown_fault(row, ranking) and all(other.model != each.model for each in ranking.rows):
                ranking = ranking.with_rows(runner.fit([other]))
    verdict, advice = _verdict(row, ranking, model)
    explanation = f"{_describe_losses(scale, train, held_out, free)} {advice}"
    return Diagnosis(verdict, explanation, train, held_out, free, scale.bound)


def _other_models(plan: Plan) -> list[Row]:
    """The rows of a study that soonest find what one more step of size would miss."""
    return [
        replace(row, name=OTHER)
        for row in default_lineup(plan, "quick")
        if isinstance(row.model, Model) and any(isinstance(p, NGram | LogLinear) for p in row.model.parts())
    ]


def _suspected(scale: Scale, train: float, held_out: float, free: float) -> list[str]:
    """The faults whose remedies are worth a fit."""
    if held_out == math.inf or scale.is_overfit(train, held_out):
        return ["overfit", "undersmoothed"]
    if (scale.informative and scale.share(train - free) >= NARROW_GAP) or train > scale.memoryless:
        return ["overfit", "too simple", "oversmoothed"]
    return ["overfit", "too simple"]


def _changed_settings(model: Model, trial: Row) -> str:
    """The settings that changed, as in "order=1"; for a search or a mixture, the model that was fitted."""
    changed, fitted = trial.model, trial.fitted
    if type(changed) is not type(model) or len(list(model.parts())) > 1:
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


def _verdict(row: Row, ranking: Ranking, model: Model) -> tuple[str, str]:
    """The diagnosis, and the sentences that give its evidence. Each other row is named for its remedy."""
    verdict, trials = diagnosis(row, ranking), rivals_of(row, ranking)
    losses = {trial: f"{ranking.held_out_nats(trial):.3f}" for trial in trials}

    def advice(trial: Row) -> str:
        gain = ranking.held_out_gain(trial, row)
        amount = f", by {gain} (95% interval)" if math.isfinite(gain.mean) else ""
        remedy = {**model.remedies, OTHER: "change the model"}.get(trial.name, "change its size").rstrip(".")
        settings = _changed_settings(model, trial)
        return f"{remedy}: {settings} lowers the held-out loss to {losses[trial]}{amount}"

    if helpful := [trial for trial in trials if fault(row, trial, ranking) == verdict]:
        # If a model that is no larger fits more closely, it was smoothing that held this one back.
        if verdict == "too simple" and helpful[0].name not in ("too simple", OTHER):
            verdict = "oversmoothed"
        return verdict, f"To mend it, {'; or '.join(map(advice, helpful))}."

    each = listed([f"{losses[trial]} for {_changed_settings(model, trial)}" for trial in trials])
    tried = f"No change that was tried is clearly worth making: the held-out loss is {each}."
    if verdict == "overfit":
        return verdict, tried if trials else _untried(model.remedies.get(verdict, "add dropout or smoothing"))
    if verdict == "balanced":
        ending = "Another family may still be better; compare tries more."
        return verdict, f"{tried} {ending}" if trials else "It is large enough, and does not overfit."
    if any(trial.name == "too simple" for trial in trials):
        return verdict, f"{tried} That does not settle which size is right."
    larger = _untried(model.remedies.get("too simple", "add states, units or layers"))
    return verdict, f"It may be too simple, or the data may be that random. {larger}"


def _untried(advice: str) -> str:
    return f"No such change could be tried. You might {advice.rstrip('.')}, if that lowers the held-out loss."

"""Whether more data would help: the validation loss of refits to a half, a quarter and an eighth of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from seqprob.checks.data import Check, Checked
from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Fit, Role, Row, is_foreign
from seqprob.data import splitter
from seqprob.data.encoded import Encoded
from seqprob.metrics.paired import Difference, gain
from seqprob.model import Model
from seqprob.models.combining.search import Search
from seqprob.utils.arrays import weighted_total
from seqprob.utils.text import percent

HALVINGS = 3
FEWEST_TOKENS = 20  # of a part to train on
STEPWISE_WORK = 3e7  # tokens × parameters, up to which a model that trains by steps is refitted
LITTLE, LITTLE_NATS = 0.02, 0.005  # a gain under this share of the loss, or under this many nats
MUCH, MUCH_NATS = 0.1, 0.05  # a gain over this share of the loss, and over this many nats

Refit = Callable[[str, Model, Sequence[Plan]], list[list[Fit]]]  # the fits by plan, then by fold


def more_data(ranking: Ranking, stand_in: Row | None, refit: Refit) -> Checked | None:
    """The check `more_data`. `stand_in` is an unfitted row to use if no fitted one is cheap to refit."""
    import pandas as pd

    plan, chosen = ranking.plan, ranking.recommended
    if chosen.was_fitted_before or chosen.only_scores or plan.valid.count < 2:
        return None
    if not (plans := _halved(plan)):
        return None
    row = next((row for row in _candidates(ranking) if _cheap_form(row, plan)), stand_in)
    model = row and (_cheap_form(row, plan) if row.fits else row.model)
    if row is None or not isinstance(model, Model):
        return None
    plans = [plan, *plans]
    fits = [row.fits[0], *refit(row.name, model, plans[1:])] if row.fits else refit(row.name, model, plans)

    lines, scores = [], []
    for own, by_fold in zip(plans, fits, strict=True):
        if any(fit.error is not None for fit in by_fold):  # a model may refuse so little data
            break
        scores.append(plan.valid.totals([fit.valid_scores for fit in by_fold]))
        nats = 0.0 - weighted_total(scores[-1], plan.valid.weights) / plan.valid.token_count
        if not math.isfinite(nats):
            break
        gap = gain(scores[0], scores[-1], plan.valid)
        size = {"share": _tokens(own) / _tokens(plan), "tokens": _tokens(own)}
        lines.append({"model": row.name, **size, "nats": nats, "gap": gap.mean, "gap_margin": gap.margin})
    if len(lines) < 2:
        return None
    last = gain(scores[0], scores[1], plan.valid)
    table = pd.DataFrame(lines[::-1])
    check = _check(row, chosen, last, table["nats"].iloc[-1], table["share"].iloc[-2])
    return Checked(check, {"more_data": table})


def _candidates(ranking: Ranking) -> list[Row]:
    """The recommended row, then those that could stand in for it, best first."""
    chosen = ranking.recommended
    others = [
        row
        for row in ranking.eligible
        if row.role == Role.MODEL and (not ranking.plan.inputs or row.fitted.conditional)
    ]
    return [chosen, *sorted(others, key=ranking.valid_nats)]


def _cheap_form(row: Row, plan: Plan) -> Model | None:
    """The model to refit for this row, if that is known to take little work.

    A network is not shortened instead: on a short schedule, more data would mostly mean more steps.
    """
    model = row.model
    if (
        not isinstance(model, Model)
        or row.only_scores
        or row.first.has_zero_probabilities
        or "torch" in model.libraries
    ):
        return None
    if row.is_limited or is_foreign(model) or not all(isinstance(part, Model) for part in model.parts()):
        return None
    if model.shortened(0.5) == model:
        return model
    if isinstance(model, Search):  # the winner alone, if every fold had the same
        winners = {fit.fitted.details.settings for fit in row.fits[0] if fit.fitted}
        model = next((each for each in model.candidates if winners == {str(each)}), None)
    return (
        model if len(plan.first.train.tokens) * (row.fitted.parameters or math.inf) <= STEPWISE_WORK else None
    )


def _halved(plan: Plan) -> list[Plan]:
    """Plans with less and less training data, each about half of the one before."""
    plans = [plan]
    for _ in range(HALVINGS):
        halves = [_half(fold.train, plan.seeds[0]) for fold in plans[-1].folds]
        folds = tuple(replace(f, train=half) for f, half in zip(plan.folds, halves, strict=True) if half)
        smaller = replace(plan, folds=folds)
        # A few uneven groups or weights may allow nothing like a half.
        if len(folds) < len(halves) or not 1 / 3 <= _tokens(smaller) / _tokens(plans[-1]) <= 2 / 3:
            break
        plans.append(smaller)
    return plans[1:]


def _half(train: Encoded, seed: int) -> Encoded | None:
    """Half of the observations at random. Of running text, the later half, next to the validation data."""
    design = splitter.inner_design(train)
    if train.design and design.is_text and not train.design.is_text:
        return None
    _, half = train.hold_out(seed, 0.5)
    return half if half is not train and half.token_count >= FEWEST_TOKENS else None


def _tokens(plan: Plan) -> float:
    return float(np.mean([fold.train.token_count for fold in plan.folds]))


def _check(row: Row, chosen: Row, last: Difference, nats: float, share: float) -> Check:
    """It fails only if the last doubling gained a lot, since nearly any model gains a little."""
    name = row.name if row.fits else "an n-gram model"
    size, margin = last.shown
    change = "changed" if not size else "lowered" if last.mean > 0 else "raised"
    fact = (
        f"Going from {percent(share)} of the training data to all of it {change} the validation loss of "
        f"{name} by {last} nats per token (95% interval), to {nats:.3f}."
    )
    printed = math.copysign(size, last.mean)
    least, most = printed - margin, printed + margin
    needs_data = least > max(MUCH * nats, MUCH_NATS)
    if needs_data:
        reading = (
            "It is short of data, so with more the losses would probably fall far, and another model may "
            "win. Collect more data if you can, and compare the models again."
        )
    elif most <= max(LITTLE * nats, LITTLE_NATS):
        reading = "More of the same data would probably do little for it, though a larger model might gain."
    elif last.is_clear_gain:
        reading = "More data would probably help it, though each doubling tends to gain less than the last."
    else:
        reading = "The validation data is too little to tell whether more training data would help it."
    if row is not chosen:
        reading += f" It stands in for {chosen.name}, which was not refitted and may gain more or less."
    return Check(not needs_data, f"{fact} {reading}")

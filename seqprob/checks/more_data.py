"""Whether more data would help: the validation loss of refits to a half, a quarter and an eighth of it.

One fold is enough to show the trend, so only the first is used.
"""

from __future__ import annotations

import math

from seqprob.checks.data import Check, Checked
from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row, is_foreign, winner
from seqprob.compare.run import Runner
from seqprob.data.observations import Observations
from seqprob.metrics.paired import Estimate, gain
from seqprob.model import Model
from seqprob.utils.arrays import Floats
from seqprob.utils.text import percent

HALVINGS = 3
STEPWISE_WORK = 3e7  # tokens × parameters, up to which a model that trains by steps is refitted
LITTLE, LITTLE_NATS = 0.02, 0.005  # a gain under this share of the loss, or under this many nats
MUCH, MUCH_NATS = 0.1, 0.05  # a gain over this share of the loss, and over this many nats


def more_data(ranking: Ranking, stand_in: Row | None, runner: Runner) -> Checked | None:
    """The check `more_data`. `stand_in` is an unfitted row to use if no fitted one is cheap to refit."""
    import pandas as pd

    plan, chosen = ranking.plan, ranking.recommended
    seen = Observations.of(plan.folds[0].valid)
    if chosen.was_fitted_before or chosen.only_scores or seen.count < 2:
        return None
    if len(sizes := _sizes(plan)) < 2:
        return None
    row = next((row for row in _candidates(ranking) if _cheap_form(row, plan)), stand_in)
    model = row and (_cheap_form(row, plan) if row.fits else row.model)
    if row is None or not isinstance(model, Model):
        return None
    known = [row.by_fold[0].valid_scores] if row.fits else []
    scores, lines = list[Floats](), []
    for tokens, own in zip(
        sizes, [*known, *runner.on_less_data(row.name, model, range(len(known), len(sizes)))], strict=True
    ):
        if own is None or not math.isfinite(nats := seen.nats(own)):  # a model may refuse so little data
            break
        scores.append(own)
        gap, size = gain(scores[0], own, seen), {"share": tokens / sizes[0], "tokens": tokens}
        lines.append({"model": row.name, **size, "nats": nats, "gap": gap.mean, "gap_margin": gap.margin})
    if len(lines) < 2:
        return None
    last = gain(scores[0], scores[1], seen)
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
    return [chosen, *sorted(others, key=ranking.held_out_nats)]


def _cheap_form(row: Row, plan: Plan) -> Model | None:
    """The model to refit for this row, if that is known to take little work.

    A network is not shortened instead: on a short schedule, more data would mostly mean more steps.
    """
    model = row.model
    if (
        not isinstance(model, Model)
        or row.only_scores
        or row.has_zero_probabilities
        or "torch" in model.libraries
    ):
        return None
    if row.is_limited or is_foreign(model) or not all(isinstance(part, Model) for part in model.parts()):
        return None
    if model.shortened(0.5) == model:
        return model
    chosen = winner(model, row.fitted)
    is_cheap = plan.tokens * (row.parameters or math.inf) <= STEPWISE_WORK
    return chosen if is_cheap and isinstance(chosen, Model) else None


def _sizes(plan: Plan) -> list[float]:
    """The tokens of the training data, and of each half of it that can be made."""
    fold, sizes = plan.folds[0], [plan.folds[0].train.token_count]
    while len(sizes) <= HALVINGS and (half := fold.halved(plan.seeds[0])):
        if not 1 / 3 <= half.train.token_count / sizes[-1] <= 2 / 3:
            break  # a few uneven groups may allow nothing like a half
        fold = half
        sizes.append(half.train.token_count)
    return sizes


def _check(row: Row, chosen: Row, last: Estimate, nats: float, share: float) -> Check:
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

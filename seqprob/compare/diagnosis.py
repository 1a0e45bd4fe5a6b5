"""Whether a model is overfit or too simple: the one rule of a study's table and of `diagnose`.

Above the bound, a held-out loss has two parts: the training loss's distance from the bound, and the lag
behind the training loss. The true model of a random source is far from the bound too, so it takes a better
model to show that either part is a fault.
"""

import math
from dataclasses import replace

from seqprob.compare.evaluate import fit_and_evaluate
from seqprob.compare.job import Job, run_job
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Fit, Role, Row, is_foreign, with_chosen_settings
from seqprob.metrics.bound import MEMORISED, NEAR_THE_BOUND
from seqprob.metrics.paired import Estimate
from seqprob.model import Model

SLIGHT = 0.01  # of its loss; no reason to change a model that has all but reached the bound
MATERIAL = 0.02  # nats per token; a model so far behind is not called balanced, even if that may be noise
TRIAL_SECONDS = 0.5  # the most that a study expects to spend on trying a row one size larger


def diagnosis(row: Row, ranking: Ranking, *, trusted: bool = True) -> str:
    """One split's test data, or a study that is not `trusted`, can only rule out balance."""
    if not row.is_plain:
        return "undetermined"
    scale, train, held_out = ranking.scale(row), ranking.train_nats(row), ranking.held_out_nats(row)
    if held_out == math.inf:
        return "overfit"
    if found := shown_fault(row, ranking):
        return found
    if scale.is_overfit(train, held_out):
        return "overfit"
    rivals = rivals_of(row, ranking)
    is_near = scale.informative and scale.reach(train) >= NEAR_THE_BOUND
    is_large_enough = is_near or any(
        ranking.train_nats(rival) < train or ranking.size(row) < ranking.size(rival) < math.inf
        for rival in rivals
    )
    leads = (gain(rival, row) for rival in rivals for gain in (ranking.held_out_gain, ranking.test_gain))
    is_behind = any(
        lead.mean > (0 if math.isnan(lead.margin) else MATERIAL) or _beats(lead, row, ranking)
        for lead in leads
    )
    return "balanced" if is_large_enough and trusted and not is_behind else "undetermined"


def rivals_of(row: Row, ranking: Ranking) -> list[Row]:
    """The single models that a row is measured against, best first. None is told what the row is not."""
    rivals = [
        other
        for other in ranking.finished
        if other is not row and other.is_plain and other.role != Role.BLEND
        if ranking.held_out_nats(other) < math.inf and _inputs(other) <= _inputs(row)
        if row.fitted.sees_times or not other.fitted.sees_times
    ]
    return sorted(rivals, key=ranking.held_out_nats)


def shown_fault(row: Row, ranking: Ranking) -> str | None:
    """What the best of the clearly better rivals shows, if there is one."""
    return next(filter(None, (fault(row, rival, ranking) for rival in rivals_of(row, ranking))), None)


def fault(row: Row, rival: Row, ranking: Ranking) -> str | None:
    """What a clearly better rival shows: overfitting, if clearly more of its lead is lag than distance."""
    if not _beats(lead := ranking.held_out_gain(rival, row), row, ranking):
        return None
    distance = ranking.train_nats(row) - ranking.train_nats(rival)
    least_lag = lead.mean - lead.margin - distance
    return "overfit" if least_lag > distance else "too simple"


def _beats(lead: Estimate, row: Row, ranking: Ranking) -> bool:
    scale, train = ranking.scale(row), ranking.train_nats(row)
    is_slight = scale.informative and scale.reach(train) >= MEMORISED and lead.mean < SLIGHT * train
    return lead.is_clear_gain and not is_slight


def with_larger_rivals(ranking: Ranking) -> Ranking:
    """With a larger form of each row that no rival beats, as `diagnose` would try, where that is quick."""
    plan, trials = ranking.plan, list[Row]()
    for row in ranking.finished:
        if not row.is_plain or plan.has_gaps or shown_fault(row, ranking):  # gaps make every fit slow
            continue
        model = with_chosen_settings(row, ranking.finished)
        if not isinstance(model, Model) or is_foreign(model):
            continue
        larger = model.remedied(plan.folds[0].train).get("too simple")
        if larger is None or any(larger == each.model for each in (*ranking.finished, *trials)):
            continue
        if sum(larger.expected_seconds(fold.train) for fold in plan.folds) <= TRIAL_SECONDS:
            jobs = (
                Job(fit_and_evaluate, larger, plan, plan.fit_seed(0, fold), 1, fold, only_losses=True)
                for fold in range(len(plan.folds))
            )
            fits = [done.value or Fit(error=done.error) for done in map(run_job, jobs)]
            trials.append(replace(row, model=larger, members={}, fits=[fits]))
    return ranking.with_rows(trials)


def _inputs(row: Row) -> set[str | None]:
    return {None, *row.fitted.covariate_names} if row.fitted.conditional else set()

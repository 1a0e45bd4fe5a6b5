"""Whether a model is overfit or too simple: the one rule of a study's table and of `diagnose`.

Above the bound, a held-out loss has two parts: the training loss's distance from the bound, and the lag
behind the training loss. The true model of a random source is far from the bound too, so it takes a better
model to show that either part is a fault.
"""

import math

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row
from seqprob.metrics.bound import MEMORISED, NEAR_THE_BOUND

SLIGHT = 0.01  # of its loss; no reason to enlarge a model that has all but reached the bound
FAR_LARGER = 10  # times the parameters of a closer fit; it is not size that such a model lacks
MATERIAL = 0.02  # nats per token; a model so far behind is not called balanced, even if that may be noise


def diagnosis(row: Row, ranking: Ranking, *, trusted: bool = True) -> str:
    """One split's test data, or a study that is not `trusted`, can only rule out balance."""
    if not row.is_plain:
        return "undetermined"
    scale, train, held_out = ranking.scale(row), ranking.train_nats(row), ranking.held_out_nats(row)
    if held_out == math.inf:
        return "overfit"
    rivals = rivals_of(row, ranking)
    if found := next(filter(None, (fault(row, rival, ranking) for rival in rivals)), None):
        return found
    closer = [rival for rival in rivals if ranking.train_nats(rival) < train]
    if scale.is_overfit(train, held_out) and not any(
        ranking.held_out_gain(row, rival).is_clear_gain for rival in rivals if rival not in closer
    ):
        return "overfit"
    is_large_enough = closer or (scale.informative and scale.reach(train) >= NEAR_THE_BOUND)
    is_behind = any(
        held_out - ranking.held_out_nats(rival) > MATERIAL or ranking.test_gain(rival, row).is_clear_gain
        for rival in rivals
        if not ranking.held_out_gain(rival, row).is_clear_gain
    )
    return "balanced" if is_large_enough and trusted and not is_behind else "undetermined"


def rivals_of(row: Row, ranking: Ranking) -> list[Row]:
    """The single models that a row is measured against, best first. None knows an input that it lacks."""
    rivals = [
        other
        for other in ranking.finished
        if other is not row and other.is_plain and other.role != Role.BLEND
        if ranking.held_out_nats(other) < math.inf and _inputs(other) <= _inputs(row)
    ]
    return sorted(rivals, key=ranking.held_out_nats)


def fault(row: Row, rival: Row, ranking: Ranking) -> str | None:
    """What a clearly better rival shows, by whether more of its lead comes from the distance or the lag."""
    lead, scale, train = ranking.held_out_gain(rival, row), ranking.scale(row), ranking.train_nats(row)
    if not lead.is_clear_gain:
        return None
    if train - ranking.train_nats(rival) < lead.mean / 2:
        return "overfit"
    is_slight = scale.informative and scale.reach(train) >= MEMORISED and lead.mean < SLIGHT * train
    is_far_larger = FAR_LARGER * ranking.size(rival) < ranking.size(row) < math.inf
    return None if is_slight else "oversmoothed" if is_far_larger else "too simple"


def _inputs(row: Row) -> set[str | None]:
    return {None, *row.fitted.covariate_names} if row.fitted.conditional else set()

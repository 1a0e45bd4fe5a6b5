"""The table's diagnosis of each row: from the bound and from the other rows, with no further fit."""

import math

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row
from seqprob.metrics.bound import NARROW_GAP, NEAR_THE_BOUND

NEAR_THE_BEST = 1.01  # times the lowest validation loss in the study


def diagnose_row(row: Row, ranking: Ranking, *, trusted: bool) -> str | None:
    """Validation data decides. Test data, or a study that is not `trusted`, can only rule out balance."""
    if row.only_scores:
        return None
    scale, best = ranking.scale(row), ranking.best
    if not scale.informative or row.was_fitted_before or row.is_limited:
        return "undetermined"
    train, valid = ranking.train_nats(row), ranking.valid_nats(row)
    singles = (
        r for r in ranking.finished if r.role != Role.BLEND and not (r.was_fitted_before or r.only_scores)
    )
    others = [
        other
        for other in singles
        if other is not row and not other.is_limited and ranking.valid_nats(other) < math.inf
    ]
    closer = [other for other in others if ranking.train_nats(other) < train]
    looser = [other for other in others if ranking.train_nats(other) > train]
    smaller = [other for other in looser if ranking.size(other) < ranking.size(row)]
    if any(ranking.valid_gain(other, row).is_clear_gain for other in smaller):
        return "overfit"

    keeps_up = valid < math.inf and not ranking.valid_gain(best, row).is_clear_gain
    if scale.is_overfit(train, valid):
        pays_off = keeps_up and any(ranking.valid_gain(row, other).is_clear_gain for other in looser)
        return "undetermined" if pays_off else "overfit"

    # Another model must beat even its training loss. Otherwise better smoothing might be all that it needs.
    better = [other for other in closer if ranking.valid_gain(other, row).is_clear_gain]
    if scale.share(valid - train) < NARROW_GAP and any(ranking.valid_nats(o) < train for o in better):
        return "too simple"

    large_enough = closer or scale.reach(train) >= NEAR_THE_BOUND
    near = keeps_up and valid <= NEAR_THE_BEST * ranking.valid_nats(best) + 1e-3
    holds = trusted and ranking.test_gain(row, ranking.ranked[0]).tied
    return "balanced" if large_enough and near and holds else "undetermined"

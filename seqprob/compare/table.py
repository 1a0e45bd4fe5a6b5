"""The ranking, with a line for each row of the study, and the scores behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.draws import holdout_figures, novelty_applies
from seqprob.compare.limits import limit_of
from seqprob.compare.own_metrics import Measured
from seqprob.compare.ranking import Ranking
from seqprob.compare.row_diagnosis import diagnose_row
from seqprob.compare.rows import Row
from seqprob.metrics import novelty
from seqprob.metrics.paired import gain
from seqprob.model import spelled
from seqprob.utils.arrays import weighted_total

if TYPE_CHECKING:
    import pandas as pd

FIRST_COLUMNS = [
    *("nats_per_token", "perplexity", "delta", "delta_se", "delta_margin", "tied"),
    *("holdout_ll", "valid_ll", "train_ll", "bound", "diagnosis", "novelty", "holdout_novelty"),
    *("gap", "gap_se", "gap_margin", "valid_nats", "train_nats", "bound_nats", "recommended", "role"),
    "bits_per_token",
]
LAST_COLUMNS = ["parameters", "fit_seconds", "settings", "error"]
SOME_COLUMNS = [  # that only some studies have
    *("top1", "top3", "bleu", "chrf", "accuracy", "seed_mean", "seed_sd", "standing", "model"),
    *("distinct", "distinct_novelty", "edit_distance", "copied_run", "estimate_se", "limited"),
]
COLUMNS = FIRST_COLUMNS + SOME_COLUMNS + LAST_COLUMNS


def score_table(ranking: Ranking) -> pd.DataFrame:
    """The log-probability of each test sequence or block under each model that finished."""
    import pandas as pd

    plan = ranking.plan
    if plan.test.unit == "block":
        index = pd.RangeIndex(len(plan.test.weights), name="block")
    else:
        ids = [name for fold in plan.folds for name in fold.test_corpus.ids or range(len(fold.test))]
        index = pd.Index(ids, name="sequence", tupleize_cols=False)
    return pd.DataFrame({row.name: ranking.test[row] for row in ranking.ranked}, index=index)


def ranking_table(ranking: Ranking, metrics: Sequence[Measured], *, trusted: bool) -> pd.DataFrame:
    """In a study that is not `trusted`, no row is called balanced."""
    import pandas as pd

    shared, lines = _shared_cells(ranking), {}
    for row in ranking.ranked:
        diagnosis = diagnose_row(row, ranking, trusted=trusted)
        lines[row] = _own_cells(row, ranking) | _gap_cells(row, ranking) | {"diagnosis": diagnosis}
    lines |= {row: {"diagnosis": "undetermined"} for row in ranking.rows if row.error is not None}
    table = pd.DataFrame(
        [shared | cells | _fixed_cells(row, ranking) for row, cells in lines.items()],
        index=pd.Index([row.name for row in lines], name="model"),
    )
    extra = sorted(table.columns.difference(FIRST_COLUMNS + LAST_COLUMNS), key=_beside_its_holdout)
    table = table.reindex(columns=FIRST_COLUMNS + extra + LAST_COLUMNS)
    for metric in metrics:
        cells = pd.DataFrame([metric.cells(row) for row in lines], index=table.index)
        table = pd.concat([table.drop(columns=LAST_COLUMNS), cells, table[LAST_COLUMNS]], axis=1)
    flags = {name: table[name].eq(True) for name in ("tied", "recommended")}
    return table.assign(**flags, parameters=table["parameters"].astype(float))


def _beside_its_holdout(column: str) -> tuple[str, bool]:
    return column.removeprefix("holdout_"), column.startswith("holdout_")


def _own_cells(row: Row, ranking: Ranking) -> dict[str, Any]:
    """Losses pool the folds, and other figures average them. Further seeds only give the spread."""
    plan, fits = ranking.plan, row.fits[0]
    scores = (plan.test.totals([fit.test_scores for fit in by_fold]) for by_fold in row.fits)
    totals = np.array([weighted_total(own, plan.test.weights) for own in scores])
    nats = 0.0 - totals / plan.test.token_count
    cells: dict[str, Any] = {
        name: np.mean([fit.figures[name] for fit in fits if name in fit.figures])
        for name in row.first.figures
    }
    with np.errstate(over="ignore", invalid="ignore"):
        cells |= {"holdout_ll": totals[0], "nats_per_token": nats[0], "perplexity": np.exp(nats[0])}
        cells["bits_per_token"] = nats[0] / np.log(2)
        if len(row.fits) > 1:
            cells |= {"seed_mean": nats.mean(), "seed_sd": nats.std(ddof=1)}
    if limit := limit_of(row, plan):
        cells["limited"] = limit
    return cells | {
        "valid_ll": weighted_total(ranking.valid[row], plan.valid.weights) / len(fits),
        "valid_nats": ranking.valid_nats(row),
        "train_nats": ranking.train_nats(row),
        "recommended": row is ranking.recommended,
        "parameters": row.fitted.parameters,
        "settings": spelled(row.fitted),
    }


def _gap_cells(row: Row, ranking: Ranking) -> dict[str, Any]:
    top = ranking.ranked[0]
    gap = ranking.test_gain(row, top)
    delta = gain(ranking.test[row], ranking.test[top], ranking.plan.test, per_token=False)
    cells = {"gap": 0.0 - gap.mean, "gap_se": gap.error, "gap_margin": gap.margin, "tied": gap.tied}
    return cells | {"delta": delta.mean, "delta_se": delta.error, "delta_margin": delta.margin}


def _fixed_cells(row: Row, ranking: Ranking) -> dict[str, Any]:
    """The cells that even a row with no fit has."""
    lowest, tokens = ranking.scale(row).bound, np.mean([f.train.token_count for f in ranking.plan.folds])
    return {"bound": 0.0 - lowest * tokens, "bound_nats": lowest, "role": row.role.value, "error": row.error}


def _shared_cells(ranking: Ranking) -> dict[str, float]:
    plan = ranking.plan
    cells = holdout_figures(plan)
    if novelty_applies(plan):
        shares = [novelty.novel_share(fold.test, fold.train) for fold in plan.folds]
        sizes = [fold.test.weights.sum() for fold in plan.folds]
        cells["holdout_novelty"] = float(np.average(shares, weights=sizes))
    return cells

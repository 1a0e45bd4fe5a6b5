"""The ranking, with a line for each row of the study, and the scores behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.analysis.draws import holdout_figures, novelty_applies
from seqprob.analysis.limits import limit_of
from seqprob.analysis.own_metrics import Measured
from seqprob.analysis.row_diagnosis import diagnose_row
from seqprob.analysis.rows import Row
from seqprob.analysis.standings import Standings
from seqprob.base.arrays import weighted_total
from seqprob.metrics import novelty
from seqprob.metrics.paired import gain
from seqprob.model import spelled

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


def score_table(standings: Standings) -> pd.DataFrame:
    """The log-probability of each test sequence or block under each model that finished."""
    import pandas as pd

    plan = standings.plan
    if plan.test.unit == "block":
        index = pd.RangeIndex(len(plan.test.weights), name="block")
    else:
        ids = [name for fold in plan.folds for name in fold.test_corpus.ids or range(len(fold.test))]
        index = pd.Index(ids, name="sequence", tupleize_cols=False)
    return pd.DataFrame({row.name: standings.test[row] for row in standings.ranked}, index=index)


def ranking(standings: Standings, metrics: Sequence[Measured], *, trusted: bool) -> pd.DataFrame:
    """In a study that is not `trusted`, no row is called balanced."""
    import pandas as pd

    shared, lines = _shared_cells(standings), {}
    for row in standings.ranked:
        diagnosis = diagnose_row(row, standings, trusted=trusted)
        lines[row] = _own_cells(row, standings) | _gap_cells(row, standings) | {"diagnosis": diagnosis}
    lines |= {row: {"diagnosis": "undetermined"} for row in standings.rows if row.error is not None}
    table = pd.DataFrame(
        [shared | cells | _fixed_cells(row, standings) for row, cells in lines.items()],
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


def _own_cells(row: Row, standings: Standings) -> dict[str, Any]:
    """Losses pool the folds, and other figures average them. Further seeds only give the spread."""
    plan, fits = standings.plan, row.fits[0]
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
        "valid_ll": weighted_total(standings.valid[row], plan.valid.weights) / len(fits),
        "valid_nats": standings.valid_nats(row),
        "train_nats": standings.train_nats(row),
        "recommended": row is standings.recommended,
        "parameters": row.fitted.parameters,
        "settings": spelled(row.fitted),
    }


def _gap_cells(row: Row, standings: Standings) -> dict[str, Any]:
    top = standings.ranked[0]
    gap = standings.test_gain(row, top)
    delta = gain(standings.test[row], standings.test[top], standings.plan.test, per_token=False)
    cells = {"gap": 0.0 - gap.mean, "gap_se": gap.error, "gap_margin": gap.margin, "tied": gap.tied}
    return cells | {"delta": delta.mean, "delta_se": delta.error, "delta_margin": delta.margin}


def _fixed_cells(row: Row, standings: Standings) -> dict[str, Any]:
    """The cells that even a row with no fit has."""
    lowest, tokens = standings.scale(row).bound, np.mean([f.train.token_count for f in standings.plan.folds])
    return {"bound": 0.0 - lowest * tokens, "bound_nats": lowest, "role": row.role.value, "error": row.error}


def _shared_cells(standings: Standings) -> dict[str, float]:
    plan = standings.plan
    cells = holdout_figures(plan)
    if novelty_applies(plan):
        shares = [novelty.novel_share(fold.test, fold.train) for fold in plan.folds]
        sizes = [fold.test.weights.sum() for fold in plan.folds]
        cells["holdout_novelty"] = float(np.average(shares, weights=sizes))
    return cells

"""The ranking, with a line for each row of the study, and the scores behind it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.diagnosis import diagnosis, with_larger_rivals
from seqprob.compare.draws import holdout_figures
from seqprob.compare.own_metrics import Measured
from seqprob.compare.predictions import prediction_figures
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Row
from seqprob.metrics.likelihood import log_likelihood
from seqprob.model import spelled
from seqprob.utils.text import percent

if TYPE_CHECKING:
    import pandas as pd

FIRST_COLUMNS = [
    *("nats_per_token", "perplexity", "tied"),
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
    test = plan.test.data
    if plan.test.unit == "block":
        index = pd.RangeIndex(len(test), name="block")
    else:
        index = pd.Index(list(plan.test_corpus.ids or range(len(test))), name="sequence", tupleize_cols=False)
    return pd.DataFrame({row.name: test.totals(ranking.test[row]) for row in ranking.ranked}, index=index)


def ranking_table(ranking: Ranking, metrics: Sequence[Measured], *, trusted: bool) -> pd.DataFrame:
    """In a study that is not `trusted`, no row is called balanced."""
    import pandas as pd

    shared, with_trials, lines = holdout_figures(ranking.plan), with_larger_rivals(ranking), {}
    for row in ranking.ranked:
        found = None if row.only_scores else diagnosis(row, with_trials, trusted=trusted)
        lines[row] = _own_cells(row, ranking) | _gap_cells(row, ranking) | {"diagnosis": found}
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
    plan, fits = ranking.plan, row.by_fold
    nats = np.array([plan.test.nats(plan.test.aligned([fit.test_scores for fit in own])) for own in row.fits])
    cells: dict[str, Any] = {name: row.figure(name) for fit in fits for name in fit.figures}
    for name in cells.keys() & {"top1", "top3"}:
        cells[name] = np.average(
            [fit.figures[name] for fit in fits], weights=[f.test.token_count for f in plan.folds]
        )
    cells |= prediction_figures(row.outputs, plan)
    with np.errstate(over="ignore", invalid="ignore"):
        cells |= {
            "holdout_ll": log_likelihood(plan.test.data, ranking.test[row]),
            "nats_per_token": nats[0],
            "perplexity": np.exp(nats[0]),
        }
        cells["bits_per_token"] = nats[0] / np.log(2)
        if len(row.fits) > 1:
            cells |= {"seed_mean": nats.mean(), "seed_sd": nats.std(ddof=1)}
    every = [fit for own in row.fits for fit in own]
    share = plan.shares[0] * np.mean([fit.share for fit in every])
    limits = {f"{percent(share)} of the data": share < 1, "cut short": any(fit.is_cut_short for fit in every)}
    if any(limits.values()):
        cells["limited"] = ", ".join(limit for limit, holds in limits.items() if holds)
    return cells | {
        "valid_ll": log_likelihood(plan.valid.data, ranking.valid[row]) / len(fits),
        "valid_nats": ranking.valid_nats(row),
        "train_nats": ranking.train_nats(row),
        "recommended": row is ranking.recommended,
        "parameters": row.parameters,
        "settings": spelled(row.fitted),
    }


def _gap_cells(row: Row, ranking: Ranking) -> dict[str, Any]:
    gap = ranking.test_gain(row, ranking.ranked[0])
    return {"gap": 0.0 - gap.mean, "gap_se": gap.error, "gap_margin": gap.margin, "tied": gap.tied}


def _fixed_cells(row: Row, ranking: Ranking) -> dict[str, Any]:
    """The cells that even a row with no fit has."""
    lowest, tokens = ranking.scale(row).bound, ranking.plan.train_tokens
    return {"bound": 0.0 - lowest * tokens, "bound_nats": lowest, "role": row.role.value, "error": row.error}

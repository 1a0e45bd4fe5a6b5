"""The ranking: one row for each model, from its entries over all folds and seeds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.base.arrays import Floats, offsets_of, weighted_total
from seqprob.metrics import novelty
from seqprob.metrics.likelihood import bound
from seqprob.metrics.paired import paired_difference
from seqprob.study.diagnosis import Scale, diagnose_table
from seqprob.study.draws import holdout_figures
from seqprob.study.entry import Entry
from seqprob.study.parts import Parts

if TYPE_CHECKING:
    import pandas as pd

Runs = Sequence[Sequence[Entry]]  # of one model: by seed, then by fold

FIRST_COLUMNS = [
    "nats_per_token",
    "perplexity",
    "delta",
    "delta_se",
    "delta_margin",
    "tied",
    "holdout_ll",
    "valid_ll",
    "train_ll",
    "bound",
    "diagnosis",
    "novelty",
    "holdout_novelty",
]
LAST_COLUMNS = ["parameters", "fit_seconds", "settings", "error"]


def first_error(runs: Runs) -> str | None:
    return next((entry.error for by_fold in runs for entry in by_fold if entry.error is not None), None)


def score_table(runs: Mapping[str, Runs], folds: Sequence[Parts]) -> pd.DataFrame:
    """The log-probability of each test row under each model that finished, for the first seed."""
    import pandas as pd

    if folds[0].running_text:
        index = pd.RangeIndex(len(folds[0].test_rows), name="block")
    else:
        ids = [name for parts in folds for name in parts.test_corpus.ids or range(len(parts.test))]
        index = pd.Index(ids, name="sequence", tupleize_cols=False)
    finished = {name: own for name, own in runs.items() if first_error(own) is None}
    return pd.DataFrame({name: _row_scores(own[0], folds) for name, own in finished.items()}, index=index)


def ranking(runs: Mapping[str, Runs], folds: Sequence[Parts]) -> pd.DataFrame:
    import pandas as pd

    rows = {name: _own_cells(own, folds) for name, own in runs.items()}
    finished = {name: row for name, row in rows.items() if row["error"] is None}
    order = sorted(finished, key=lambda name: -finished[name]["holdout_ll"])
    weights = np.concatenate([parts.test_rows.weights for parts in folds])
    firsts = offsets_of(np.array([parts.clusters.max() + 1 for parts in folds]))
    clusters = np.concatenate([parts.clusters + first for parts, first in zip(folds, firsts, strict=False)])
    shared = _shared_cells(folds)
    train_tokens = np.mean([parts.train.token_count for parts in folds])
    valid_tokens = np.mean([parts.valid.token_count for parts in folds])
    losses = {n: (-r["train_ll"] / train_tokens, -r["valid_ll"] / valid_tokens) for n, r in finished.items()}
    diagnoses = diagnose_table(losses, Scale.of(folds[0].train))
    for name, row in finished.items():
        own, top = (_row_scores(runs[key][0], folds) for key in (name, order[0]))
        difference = paired_difference(own, top, weights, clusters)
        row["delta"], row["delta_se"], row["delta_margin"] = difference
        row["tied"] = difference.tied

    order += [name for name in rows if name not in finished]
    table = pd.DataFrame([shared | rows[name] for name in order], index=pd.Index(order, name="model"))
    extra = sorted(table.columns.difference(FIRST_COLUMNS + LAST_COLUMNS), key=_beside_its_holdout)
    table = table.reindex(columns=FIRST_COLUMNS + extra + LAST_COLUMNS)
    table["tied"] = table["tied"].eq(True)
    table["diagnosis"] = [diagnoses.get(name, "undetermined") for name in order]
    table["parameters"] = table["parameters"].astype(float)
    return table


def _beside_its_holdout(column: str) -> tuple[str, bool]:
    return column.removeprefix("holdout_"), column.startswith("holdout_")


def _row_scores(by_fold: Sequence[Entry], folds: Sequence[Parts]) -> Floats:
    pairs = zip(folds, by_fold, strict=True)
    return np.concatenate([parts.test_rows.totals(entry.test_scores) for parts, entry in pairs])


def _own_cells(runs: Runs, folds: Sequence[Parts]) -> dict[str, Any]:
    """Test figures pool the folds, and the others average them. Further seeds only give the spread."""
    first = runs[0][0]
    if first.fitted is None or first_error(runs) is not None:
        return {"error": first_error(runs)}
    weights = np.concatenate([parts.test_rows.weights for parts in folds])
    totals = np.array([weighted_total(_row_scores(by_fold, folds), weights) for by_fold in runs])
    nats = 0.0 - totals / sum(parts.test.token_count for parts in folds)
    cells: dict[str, Any] = {
        name: np.mean([entry.figures[name] for entry in runs[0] if name in entry.figures])
        for name in first.figures
    }
    with np.errstate(over="ignore", invalid="ignore"):
        cells |= {"holdout_ll": totals[0], "nats_per_token": nats[0], "perplexity": np.exp(nats[0])}
        if len(runs) > 1:
            cells |= {"seed_mean": nats.mean(), "seed_sd": nats.std(ddof=1)}
    settings = first.fitted.details.settings or type(first.fitted).__name__
    return cells | {"parameters": first.fitted.parameters, "settings": settings, "error": None}


def _shared_cells(folds: Sequence[Parts]) -> dict[str, float]:
    cells = {"bound": float(np.mean([bound(parts.train) for parts in folds]))} | holdout_figures(folds[0])
    if novelty.copies_are_defined(folds[0].train) and not folds[0].running_text:
        shares = [novelty.novel_share(parts.test, parts.train) for parts in folds]
        cells["holdout_novelty"] = float(np.average(shares, weights=[p.test.weights.sum() for p in folds]))
    return cells

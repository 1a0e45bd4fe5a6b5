"""What a readable model learned: the tables of its `tables()` hook, cut to what a page can show."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.ranking import Ranking
from seqprob.data.symbols import END, UNKNOWN
from seqprob.distribution import SequenceDistribution
from seqprob.report.data_summary import distinct_texts
from seqprob.utils.arrays import Floats
from seqprob.utils.text import as_text

if TYPE_CHECKING:
    import pandas as pd

MOST_TABLES, MOST_ROWS, MOST_COLUMNS, MOST_EFFECTS = 4, 32, 28, 12
EFFECT_COLUMNS = ["term", "context", "outcome", "odds_ratio", "low", "high"]
VISITED_STEPS = 100  # over which the expected visits to each hidden state are summed


def learned(ranking: Ranking) -> dict[str, pd.DataFrame]:
    """The tables of the recommended model, or else of the best on validation data that has any.

    `learned` lists them, and each is under `learned <its name>`. `unreadable` lists the hooks that failed.
    """
    import pandas as pd

    found: dict[str, pd.DataFrame] = {}
    failures = []
    for row in sorted(
        ranking.eligible, key=lambda row: (row is not ranking.recommended, ranking.valid_nats(row))
    ):
        try:
            shown = [_shown(name, table) for name, table in _offered(row.fitted).items()]
        except Exception as error:  # a fault in a user's tables() must not lose the finished study
            failures.append({"model": row.name, "error": f"{type(error).__name__}: {error}"[:300]})
            continue
        if shown:
            found = {f"learned {about['table']}": table for about, table in shown}
            found["learned"] = pd.DataFrame([{"model": row.name} | about for about, _ in shown])
            break
    return found | ({"unreadable": pd.DataFrame(failures)} if failures else {})


def _offered(fitted: SequenceDistribution) -> dict[str, pd.DataFrame]:
    """The data frames from `tables()`. A user's class may have a `tables` that means something else."""
    import pandas as pd

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        given: Any = fitted.tables() if callable(fitted.tables) else None
    if not isinstance(given, Mapping):
        return {}
    tables = {str(name): t for name, t in given.items() if isinstance(t, pd.DataFrame) and not t.empty}
    if {"initial", "transition", "emission"} <= tables.keys():
        tables = _hidden(*map(tables.pop, ("initial", "transition", "emission"))) | tables
    return dict(list(tables.items())[:MOST_TABLES])


def _hidden(initial: pd.DataFrame, moves: pd.DataFrame, emission: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The tables of hidden states, with the start as a row of the moves, and the most used rows first."""
    import pandas as pd

    sources = emission.index.get_indexer(moves.index.get_level_values(0))
    if moves.index.nlevels == 2:  # an automaton moves by state and outcome
        chances = emission.to_numpy()[sources, emission.columns.get_indexer(moves.index.get_level_values(1))]
    else:
        chances = 1 - emission.loc[:, [label is END for label in emission]].sum(axis=1).to_numpy()[sources]
    present, visits = initial.to_numpy()[:, 0], np.zeros(len(emission))
    for _ in range(VISITED_STEPS):
        visits, present = visits + present, (present[sources] * chances) @ moves.to_numpy()
    moves = _most_used_first(moves, visits[sources] * chances, MOST_ROWS - 1)  # the start takes a row
    labels = pd.Index(["(start)", *moves.index], name=_axis_name(moves.index), tupleize_cols=False)
    return {
        "emission": _most_used_first(emission, visits, MOST_ROWS),
        "transition": pd.DataFrame(
            np.vstack([initial.to_numpy().T, moves.to_numpy()]), labels, moves.columns
        ),
    }


def _most_used_first(table: pd.DataFrame, use: Floats, shown: int) -> pd.DataFrame:
    """Move the most used rows to the top, where they are shown, and keep their order among themselves."""
    order = np.argsort(-use, kind="stable")
    return table.iloc[np.r_[np.sort(order[:shown]), order[shown:]]]


def _shown(name: str, table: pd.DataFrame) -> tuple[dict[str, Any], pd.DataFrame]:
    is_probability = _are_probabilities(table)
    if is_probability:  # UNKNOWN is worth a column only if it is ever expected
        table = table.loc[:, [name is not UNKNOWN or peak > 0.005 for name, peak in table.max().items()]]
    about = {
        "table": name,
        "rows": len(table),
        "columns": table.shape[1],
        "across": _axis_name(table.columns),
    }
    if set(EFFECT_COLUMNS) <= set(table.columns):
        return about | {"form": "effects"}, _strongest(table)
    if is_probability:
        return about | {"form": "probabilities"}, _plain(_likeliest(table))
    return about | {"form": "plain"}, _plain(table.iloc[:MOST_ROWS, :MOST_COLUMNS])


def _are_probabilities(table: pd.DataFrame) -> bool:
    if not all(dtype.kind in "fiu" for dtype in table.dtypes):
        return False
    values = table.to_numpy(float, na_value=np.nan)
    return bool(table.shape[1] > 1 and values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-4))


def _likeliest(table: pd.DataFrame) -> pd.DataFrame:
    """The first rows, of each cluster or input if it has such, and the columns that they give most to."""
    if _has_blocks(table):
        blocks = table.groupby(level=0, sort=False)
        table = blocks.head(max(MOST_ROWS // blocks.ngroups, 2))
    table = table.iloc[:MOST_ROWS]
    kept = np.argsort(-table.to_numpy(float).sum(axis=0), kind="stable")[:MOST_COLUMNS]
    return table.iloc[:, np.sort(kept)]


def _strongest(effects: pd.DataFrame) -> pd.DataFrame:
    """The effects whose intervals lie furthest from 1, taken from each term in turn."""
    import pandas as pd

    with np.errstate(divide="ignore"):
        distance = np.maximum(
            np.log(effects["low"].to_numpy(float)), -np.log(effects["high"].to_numpy(float))
        )
    significant = effects.iloc[np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > 0)]]
    turns = significant.groupby("term", sort=False).cumcount().to_numpy()
    chosen = significant.iloc[np.sort(np.argsort(turns, kind="stable")[:MOST_EFFECTS])]
    chosen = chosen.iloc[
        np.argsort(pd.Index(effects["term"].unique()).get_indexer(chosen["term"]), kind="stable")
    ]
    columns = [*EFFECT_COLUMNS, *(name for name in ("count", "against") if name in chosen)]
    numbers = dict.fromkeys(("odds_ratio", "low", "high"), float)
    return _plain(chosen[columns].astype(numbers)).reset_index(drop=True)


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Only numbers and text, which a study can save."""
    import pandas as pd

    def cells(column: pd.Series) -> Any:
        if column.dtype.kind in "fiu":
            return column.to_numpy(float, na_value=np.nan)
        return [None if gap else str(cell) for cell, gap in zip(column, column.isna(), strict=True)]

    headings = distinct_texts(list(table.columns))
    columns = {heading: cells(table.iloc[:, number]) for number, heading in enumerate(headings)}
    labels = [
        " › ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in table.index
    ]
    if _has_blocks(table):
        noun = "cluster " if table.index.names[0] == "cluster" else ""
        labels = [f"{noun}{block}: {as_text(rest)}" for block, *rest in table.index]
    return pd.DataFrame(columns, pd.Index(labels, name=_axis_name(table.index)))


def _axis_name(labels: pd.Index) -> str:
    return ", ".join(str(name) for name in labels.names if name is not None)


def _has_blocks(table: pd.DataFrame) -> bool:
    return table.index.nlevels > 1 and table.index.names[0] in ("cluster", "input")

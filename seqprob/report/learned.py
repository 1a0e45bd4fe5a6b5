"""What a readable model learned: the tables of its `tables()` hook, cut to what a page can show.

The manual's "A picture in the report" tells a family's author how they are read. `_form` holds that rule,
and it is applied once: the section and the figure follow the `form` that is stored with each table.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Row
from seqprob.data.symbols import END, UNKNOWN
from seqprob.distribution import SequenceDistribution
from seqprob.report.blocks import Block, Section, Sketch, on_first_fold
from seqprob.report.drawing import INK, NothingToDraw, drawing_on, evidence_of, label
from seqprob.report.drivers import MOST_EFFECTS, ODDS_RATIOS, effects_height, effects_in_numbers, odds_ratios
from seqprob.report.record import StudyRecord
from seqprob.report.sequences import SEPARATOR, distinct_texts
from seqprob.report.tables import Cell, Cells, cell, frames
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import as_text

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

MOST_TABLES, MOST_ROWS, MOST_COLUMNS = 4, 32, 28
MOST_NUMBERS, ROW_CHARACTERS = 14, 30  # of a heat map
EFFECT_COLUMNS = ["term", "context", "outcome", "odds_ratio", "low", "high"]
HIDDEN_TABLES = ("initial", "transition", "emission")  # together, they are an HMM's
VISITED_STEPS = 100  # over which the expected visits to each hidden state are summed

# By the name of a model's table.
TABLES = {
    "effects": "Its strongest effects for each term, as odds ratios with 95% intervals.",
    "transition": "Transitions: the probability of what comes next (columns), given the row.",
    "pooled transition": "Transitions, pooled over all steps: the probability of what comes next (columns), "
    "given the row. The model varies them from step to step.",
    "emission": "Emissions: the probability of each outcome in each hidden state. A hidden state is a "
    "situation that the model infers, and its number means nothing.",
    "shares": "Each cluster's share of the sequences. A cluster is a group that follows a chain of its own.",
    "clusters": "Each cluster's chain: the probability of what comes next (columns), given the row. A row "
    "for a symbol that the cluster hardly has is a guess.",
}


def learned_section(results: StudyRecord) -> Section:
    if "learned" in results.evidence:
        listed = results.evidence["learned"]
        yield Block("text", _which_model(results, listed["model"].iloc[0]))
        yield from on_first_fold(results)
        for number, about in enumerate(listed.to_dict("records")):
            yield from _table_section(results, about, f"learned_{number}" if number else "learned")
    if "unreadable" in results.evidence:
        failures = results.evidence["unreadable"].to_numpy()
        yield Block(
            "list", [f"{name} has no picture, as its tables() failed. {why}" for name, why in failures]
        )


def _which_model(results: StudyRecord, name: str) -> str:
    table = results.table
    chosen = table.index[table["recommended"]][0]
    if name == chosen:
        return f"This is the recommended model, {name}."
    own, other = (cell(table["nats_per_token"][row], ".3f").text for row in (name, chosen))
    return (
        f"The recommended model, {chosen}, has no picture. This is {name}, the best "
        f"of those that have one. Its test loss is {own} nats per token, against {other}."
    )


def _table_section(results: StudyRecord, about: dict[Any, Any], file: str) -> Section:
    name, table = about["table"], results.evidence[f"learned {about['table']}"]
    caption = TABLES.get(name, f"Its table “{name}”.")
    if about["form"] == "effects":
        if table.empty:
            yield Block("text", "None of its effects has a 95% interval that excludes an odds ratio of 1.")
            return
        if results.explanation is None or not len(results.explanation.evidence.get("effects", ())):
            yield Block("text", ODDS_RATIOS)
        yield Sketch(learned, effects_height(table), caption, file, table=name)
        yield effects_in_numbers(table)
        return
    sizes = zip(table.shape, (about["rows"], about["columns"]), ("rows", "columns"), strict=True)
    if cuts := [f"{shown} of {whole:,} {noun}" for shown, whole, noun in sizes if shown < whole]:
        caption += f" Shown: {' and '.join(cuts)}."
    if about["form"] == "plain":
        yield Block("text", caption)
        yield Block("table", plain_cells(table))
        return
    if "END" in table:
        caption += " END is the end of a sequence."
    yield Sketch(learned, heat_map_height(table), caption, file, table=name)


def heat_map_height(table: pd.DataFrame) -> float:
    return 0.9 + 0.19 * len(table) + 0.055 * min(max(map(len, table.columns)), 22)


def plain_cells(table: pd.DataFrame) -> Cells:
    forms = [",.4g" if dtype.kind == "f" else "" for dtype in table.dtypes]
    rows = [[Cell(str(name)), *map(cell, values, forms)] for name, *values in table.itertuples()]
    return [str(table.index.name or ""), *table.columns], rows


# The tables.


def learned_tables(ranking: Ranking) -> dict[str, pd.DataFrame]:
    """Those of the recommended model, or else of the best that has any.

    `unreadable` lists the models before it whose hook failed.
    """
    rows = sorted(ranking.eligible, key=ranking.held_out_nats)
    return _first_tables(sorted(rows, key=lambda row: row is not ranking.recommended))


def best_readable(ranking: Ranking) -> str | None:
    """The name of the best model that has tables."""
    tables = _first_tables(sorted(ranking.eligible, key=ranking.held_out_nats))
    return str(tables["learned"]["model"].iloc[0]) if "learned" in tables else None


def _first_tables(rows: Sequence[Row]) -> dict[str, pd.DataFrame]:
    found, failures = {}, []
    for row in rows:
        try:
            if found := tables_of(row.name, row.fitted):
                break
        except Exception as error:  # a fault in a user's tables() must not lose the finished study
            failures.append({"model": row.name, "error": f"{type(error).__name__}: {error}"[:300]})
    return found | frames({"unreadable": failures})


def tables_of(model: str, fitted: SequenceDistribution) -> dict[str, pd.DataFrame]:
    """`learned` lists a model's tables, each with its form, and each is under `learned <its name>`."""
    shown = [_shown(name, table) for name, table in offered(fitted).items()]
    listed = frames({"learned": [{"model": model} | about for about, _ in shown]})
    return {f"learned {about['table']}": table for about, table in shown} | listed


def offered(fitted: SequenceDistribution) -> dict[str, pd.DataFrame]:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        given = fitted.tables()
    if not isinstance(given, Mapping) or not all(isinstance(each, pd.DataFrame) for each in given.values()):
        raise SeqprobError("It must return a dict of DataFrames.")
    tables = {str(name): table for name, table in given.items() if not table.empty}
    if set(HIDDEN_TABLES) <= tables.keys():
        tables = _hidden(*map(tables.pop, HIDDEN_TABLES)) | tables
    return dict(list(tables.items())[:MOST_TABLES])


def _form(table: pd.DataFrame) -> str:
    """Effects if it has their columns, probabilities if each row sums to one, and otherwise plain."""
    if set(EFFECT_COLUMNS) <= set(table.columns):
        return "effects"
    if table.shape[1] > 1 and all(dtype.kind in "fiu" for dtype in table.dtypes):
        values = table.to_numpy(float, na_value=np.nan)
        if values.min() >= 0 and np.allclose(values.sum(axis=1), 1, atol=1e-4):
            return "probabilities"
    return "plain"


def _has_blocks(levels: Sequence[Any]) -> bool:
    """Whether rows with these index levels fall into a block for each cluster or input."""
    return len(levels) > 1 and levels[0] in ("cluster", "input")


def _shown(name: str, table: pd.DataFrame) -> tuple[dict[str, Any], pd.DataFrame]:
    """What the table is, and the part of it that is shown."""
    form = _form(table)
    if form == "probabilities":  # UNKNOWN is worth a column only if it is ever expected
        table = table.loc[:, [column is not UNKNOWN or peak > 0.005 for column, peak in table.max().items()]]
    rows, columns = table.shape
    about = {
        "table": name,
        "rows": rows,
        "columns": columns,
        "across": _axis_name(table.columns),
        "form": form,
    }
    if form == "effects":
        return about, _strongest(table)
    return about, _plain(
        _likeliest(table) if form == "probabilities" else table.iloc[:MOST_ROWS, :MOST_COLUMNS]
    )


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


def _likeliest(table: pd.DataFrame) -> pd.DataFrame:
    """The first rows, of each cluster or input if it has such, and the columns that they give most to."""
    if _has_blocks(table.index.names):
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
    if _has_blocks(table.index.names):
        noun = "cluster " if table.index.names[0] == "cluster" else ""
        labels = [f"{noun}{block}: {as_text(rest)}" for block, *rest in table.index]
    return pd.DataFrame(columns, pd.Index(labels, name=_axis_name(table.index)))


def _axis_name(labels: pd.Index) -> str:
    return ", ".join(str(name) for name in labels.names if name is not None)


# The figure.


@inherit_arguments(drawing_on)
def learned(results: StudyRecord, ax: Axes | None = None, *, table: str | None = None) -> Axes:
    """What a model learned: a heat map of its probabilities, or its strongest odds ratios.

    The model is the recommended one or, if that has no `tables()`, the best on the validation data that has.

    Args:
        results: A fitted model that has `tables()`, such as a Markov chain or an HMM, or a study with one.
        table: The name of one of that model's tables. None takes the first that can be drawn.
    """
    listed = evidence_of(results, "learned").set_index("table")
    forms = listed["form"][listed["form"] != "plain"]
    if forms.empty:
        raise NothingToDraw("The model's tables hold neither probabilities nor odds ratios.")
    if (name := forms.index[0] if table is None else table) not in forms:
        raise SeqprobError(f"table is one of {forms.index.tolist()} here, not {table!r}.")
    cells = results.evidence[f"learned {name}"]
    if forms[name] == "effects":
        return odds_ratios(cells, ax)
    return _heat_map(cells, str(listed["across"][name]), ax)


def _heat_map(table: pd.DataFrame, across: str, ax: Axes | None) -> Axes:
    from matplotlib.colors import PowerNorm

    values, columns = table.to_numpy(float), [label(name, 22) for name in table.columns]
    with drawing_on(ax) as ax:
        # The square root keeps rare moves in sight beside a symbol that nearly always repeats.
        norm = PowerNorm(0.5 if values.max() > 0.5 else 1, 0, values.max() or 1)
        image = ax.imshow(values, cmap="Blues", norm=norm, aspect="auto", interpolation="none")
        if len(columns) <= MOST_NUMBERS:
            for row, column in np.argwhere(values >= 0.005).tolist():
                value = values[row, column]
                colour = "white" if norm(value) > 0.6 else INK
                text = ">99" if 0.995 <= value < 1 else f"{100 * value:.0f}"
                ax.text(column, row, text, color=colour, ha="center", va="center", size=8, in_layout=False)
        else:
            bar = ax.figure.colorbar(image, ax=ax, format="{x:.0%}", fraction=0.04, pad=0.02)
            bar.outline.set_visible(False)
        if _has_blocks(str(table.index.name).split(", ")):
            blocks = np.array([name.partition(":")[0] for name in table.index])
            for row in np.flatnonzero(blocks[1:] != blocks[:-1]).tolist():
                ax.axhline(row + 0.5, color=INK, linewidth=1)
        is_crowded = len(columns) * max(map(len, columns)) > 56
        ax.set_xticks(range(len(columns)), columns, parse_math=False, size=8)
        for tick in ax.get_xticklabels():
            if is_crowded and len(tick.get_text()) > 2:
                tick.set(rotation=60, ha="right", rotation_mode="anchor")
        ax.set_yticks(range(len(table)), list(map(_row_label, table.index)), parse_math=False, size=8)
        ax.grid(False)
        unit = "probability in %" if len(columns) <= MOST_NUMBERS else "colour is probability"
        ax.set(xlabel=f"{label(across or 'column')} ({unit})", ylabel=label(table.index.name or ""))
        return ax


def _row_label(name: str) -> str:
    """Each symbol of a long context is shortened, so that the last, which matters most, is not lost."""
    parts = name.split(SEPARATOR)
    limit = max(ROW_CHARACTERS // len(parts), 6) if len(name) > ROW_CHARACTERS else ROW_CHARACTERS
    text = SEPARATOR.join(label(part, limit) for part in parts)
    return text if len(text) <= 1.5 * ROW_CHARACTERS else f"…{text[-ROW_CHARACTERS:]}"

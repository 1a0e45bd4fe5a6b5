"""What a study returns, and how it is kept and reopened."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.base.errors import SeqprobError
from seqprob.distribution import SequenceDistribution
from seqprob.files import values
from seqprob.files.archive import PathLike
from seqprob.report.findings import Findings
from seqprob.report.folder import RESULTS_FILE, write_report
from seqprob.report.page import html_summary
from seqprob.report.tables import latex_table, markdown_table, ranking_cells
from seqprob.study.store import Store

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Results(Findings):
    """A finished study: `table`, `scores`, `verdict`, `notes`, `samples`, and each model's `fitted` form."""

    fitted: Mapping[str, Any]

    @property
    def best_name(self) -> str:
        """The model with the highest validation likelihood. The test data has no say in it."""
        candidates = self.table["valid_ll"].dropna()
        if candidates.empty:
            raise SeqprobError("No model was fitted; the table's error column says why.")
        # In the order of entry, because the table's own order would let test data break a tie.
        return str(candidates[[name for name in self.run["models"] if name in candidates]].idxmax())

    @property
    def best(self) -> Any:
        """The fitted distribution of `best_name`."""
        return self.fitted[self.best_name]

    def report(self, out: PathLike) -> Path:
        """Write the page, its Markdown twin, the tables and `run.json` into a folder; return the page."""
        return write_report(self, Path(out))

    def to_markdown(self) -> str:
        """The main columns of the table."""
        return markdown_table(*ranking_cells(self.table))

    def to_latex(self) -> str:
        """The main columns of the table, as a `tabular` that needs the booktabs package."""
        return latex_table(*ranking_cells(self.table))

    def _repr_html_(self) -> str:
        return html_summary(self)

    def __repr__(self) -> str:
        main = self.table[["nats_per_token", "delta", "delta_se", "diagnosis", "novelty"]]
        return f"{self.verdict}\n\n{main.to_string(float_format='{:.3f}'.format, na_rep='')}"


def save_results(results: Results, out: Path) -> None:
    """All but the fitted models, which the store holds already."""
    content = {field.name: getattr(results, field.name) for field in fields(Findings)}
    content |= {name: _packed(content[name]) for name in ("table", "scores")}
    for name in ("samples", "evidence"):
        content[name] = {key: _packed(table) for key, table in content[name].items()}
    values.save(content, out / RESULTS_FILE)


def load_results(out: PathLike, *, classes: Iterable[type[SequenceDistribution]] = ()) -> Results:
    """Reopen the last study that `compare(out=...)` finished. List distributions of your own in `classes`."""
    path = Path(out) / RESULTS_FILE
    if not path.is_file():
        raise SeqprobError(
            f"{out} holds no finished study. Run compare with out= set to it, to make or resume one."
        )
    content = values.restore(path, {})
    try:
        content |= {name: _unpacked(**content[name]) for name in ("table", "scores")}
        for name in ("samples", "evidence"):
            content[name] = {key: _unpacked(**table) for key, table in content[name].items()}
        findings = Findings(**content)
        keys = {name: model["key"] for name, model in findings.run["models"].items() if model["key"]}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SeqprobError(f"{path} is not the record of a study: {error}") from error
    store = Store(Path(out), list(classes))
    fitted = {name: entry.fitted for name, key in keys.items() if (entry := store.get(key))}
    return Results(**content, fitted=fitted)


def _packed(table: pd.DataFrame) -> dict[str, Any]:
    def cells(column: Any) -> Any:
        return column.to_numpy() if column.dtype.kind in "biuf" else column.tolist()

    index = cells(table.index)
    if isinstance(index, list):  # the ids of sequences may be of any type, such as dates
        index = [label if isinstance(label, str | int) else str(label) for label in index]
    return {"index": index, "name": table.index.name, "columns": {key: cells(table[key]) for key in table}}


def _unpacked(index: Any, name: str | None, columns: Mapping[str, Any]) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(columns, index=pd.Index(index, name=name))

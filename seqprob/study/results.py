"""What a study returns, and how it is kept and reopened."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqprob.base.errors import SeqprobError
from seqprob.distribution import SequenceDistribution, known_classes
from seqprob.files import values
from seqprob.files.writing import PathLike
from seqprob.report.findings import Findings
from seqprob.report.folder import RESULTS_FILE, write_report
from seqprob.report.page import html_summary
from seqprob.report.tables import latex_table, markdown_table, ranking_cells
from seqprob.study.explanation import Explanation
from seqprob.study.migration import from_first_release
from seqprob.study.store import Store

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("table", "scores", "checks")


@dataclass(frozen=True, eq=False, repr=False)
class Results(Findings):
    """A finished study: its `verdict`, `table`, `explanation`, `checks`, `samples` and `fitted` models."""

    fitted: Mapping[str, Any]

    @property
    def best_name(self) -> str:
        """The model with the highest validation likelihood, unless that only repeats its training data."""
        return self._chosen(self.run["best"])

    @property
    def best(self) -> Any:
        """The fitted distribution of `best_name`."""
        return self._fitted(self.best_name)

    @property
    def recommended_name(self) -> str:
        """The model with the fewest parameters that the validation data cannot tell from the best."""
        return self._chosen(next(iter(self.table.index[self.table["recommended"]]), None))

    @property
    def recommended(self) -> Any:
        """The fitted distribution of `recommended_name`."""
        return self._fitted(self.recommended_name)

    def _fitted(self, name: str) -> Any:
        if name not in self.fitted:
            raise SeqprobError(
                f"The fit of {name} was not reopened with the study. If its class is your own, use "
                "load_results(out, classes=[...]); otherwise run the study again."
            )
        return self.fitted[name]

    def _chosen(self, name: object) -> str:
        if name is None:
            raise SeqprobError("No model was fitted; the table's error column says why.")
        return str(name)

    def report(self, out: PathLike) -> Path:
        """Write the page, its Markdown twin, the tables and `run.json` into a folder; return the page.

        They replace another study there as a whole, and `load_results` then opens this one.
        """
        is_study = (Path(out) / RESULTS_FILE).exists()
        return save_study(self, Path(out)) if is_study else write_report(self, Path(out), None)

    def to_markdown(self) -> str:
        """The main columns of the table."""
        return markdown_table(*ranking_cells(self.table))

    def to_latex(self) -> str:
        """The main columns of the table, as a `tabular` that needs the booktabs package."""
        return latex_table(*ranking_cells(self.table))

    def _repr_html_(self) -> str:
        return html_summary(self)

    def __repr__(self) -> str:
        main = self.table[["nats_per_token", "gap", "gap_margin", "diagnosis", "novelty"]]
        return f"{self.verdict}\n\n{main.to_string(float_format='{:.3f}'.format, na_rep='')}"


def save_study(results: Results, out: Path) -> Path:
    """The report, together with the file that `load_results` reads."""
    return write_report(results, out, lambda path: _save(results, path))


def _save(results: Results, path: Path) -> None:
    """All but the rows' fitted models, which the store holds already."""
    content = {field.name: getattr(results, field.name) for field in fields(Findings)}
    content |= {name: _packed(content[name]) for name in TABLES}
    for name in ("samples", "evidence"):
        content[name] = {key: _packed(table) for key, table in content[name].items()}
    if why := results.explanation:
        evidence = {key: _packed(table) for key, table in why.evidence.items()}
        content["explanation"] = vars(why) | {"table": _packed(why.table), "evidence": evidence}
    values.save(content, path)


def load_results(out: PathLike, *, classes: Iterable[type[SequenceDistribution]] = ()) -> Results:
    """Reopen the last study that `compare(out=...)` finished. List distributions of your own in `classes`."""
    path = Path(out) / RESULTS_FILE
    if not path.is_file():
        raise SeqprobError(
            f"{out} holds no finished study. Run compare with out= set to it, to make or resume one."
        )
    content = values.restore(path, known_classes())
    try:
        content |= {name: _unpacked(**content[name]) for name in TABLES if name in content}
        for name in ("samples", "evidence"):
            content[name] = {key: _unpacked(**table) for key, table in content[name].items()}
        if why := content.get("explanation"):
            evidence = {key: _unpacked(**table) for key, table in why["evidence"].items()}
            content["explanation"] = Explanation(
                **why | {"table": _unpacked(**why["table"]), "evidence": evidence}
            )
        if "checks" not in content:
            content = from_first_release(content)
        findings = Findings(**content)
        keys = {name: model["key"] for name, model in findings.run["models"].items() if model["key"]}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SeqprobError(f"{path} is not the record of a study: {error}") from error
    store = Store(Path(out), list(classes))
    fitted = {name: fit.fitted for name, key in keys.items() if (fit := store.get(key))}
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

"""What a study returns, and how it is kept and reopened."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from seqprob.compare.job import import_libraries
from seqprob.compare.rows import not_fitted
from seqprob.compare.store import Store
from seqprob.data.corpus import Corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution, known_classes
from seqprob.explain.result import Explanation
from seqprob.io import model_file
from seqprob.io.writing import PathLike, checked_path
from seqprob.migration import migrated
from seqprob.model import Contender, Model
from seqprob.report.first_screen import as_paragraphs, first_screen
from seqprob.report.folder import RESULTS_FILE, write_report
from seqprob.report.outline import html_summary
from seqprob.report.ranking import ranking_cells, ranking_text
from seqprob.report.record import StudyRecord
from seqprob.report.tables import latex_table, markdown_table
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.runtime import limit_threads
from seqprob.utils.text import listed

if TYPE_CHECKING:
    import pandas as pd

TABLES = ("table", "scores", "checks", "findings")


@inherit_arguments()
@dataclass(frozen=True, eq=False, repr=False)
class Results(StudyRecord):
    """A finished study, as `compare` and `load_results` return it. Each argument is an attribute.

    Args:
        fitted: Each row's fitted distribution, by name: that of the first fold and seed. Under
            cross-validation, the recommended row's is refitted to all the data.

    Examples:
        >>> import seqprob as sp
        >>> models = {"frequencies": sp.Markov(order=0), "chain": sp.Markov(order=1)}
        >>> results = sp.compare(["abab", "ababab"] * 10, models=models)
        >>> results.table.index.tolist()
        ['chain', 'frequencies']
        >>> results.recommended.predict_next("a").idxmax()
        'b'
    """

    fitted: Mapping[str, Any]
    _refitter: Refitter | None = field(default=None, kw_only=True)

    @property
    def best_name(self) -> str:
        """The model with the lowest held-out loss, unless that only repeats its training data."""
        return self._chosen(self.run["best"])

    @property
    def best(self) -> Any:
        """The fitted distribution of `best_name`."""
        return self.fitted[self.best_name]

    @property
    def recommended_name(self) -> str:
        """The model with the fewest parameters whose held-out loss is within a standard error of the best."""
        return self._chosen(next(iter(self.table.index[self.table["recommended"]]), None))

    @property
    def recommended(self) -> Any:
        """The fitted distribution of `recommended_name`. Under cross-validation it has seen all the data."""
        return self.fitted[self.recommended_name]

    def refit(self, name: str | None = None) -> Any:
        """Fit a row's model again, to the training, validation and test data together.

        It has the settings that the study chose. Having seen the test data, it can no longer be judged on it.

        Args:
            name: A row of the table. None is the recommended one.
        """
        name = self.recommended_name if name is None else name
        if name == self.run["refitted"]:
            return self.fitted[name]
        if self._refitter is None:
            raise SeqprobError(
                "A reopened study holds no data to refit to. Run compare again with the same out=, which "
                "reuses the stored fits, and call refit on what it returns."
            )
        self.fitted[name]  # raises a clear error if the row has no fit
        return self._refitter.fit(name)

    def _chosen(self, name: object) -> str:
        if name is None:
            raise SeqprobError("No model was fitted; the table's error column says why.")
        return str(name)

    def report(self, out: PathLike) -> Path:
        """Write the report: `index.html`, `report.md`, the figures, the tables and `run.json`.

        Args:
            out: The folder to write to. If it holds another study, that is replaced as a whole, and
                `load_results` then opens this one.

        Returns:
            The path of the HTML page.
        """
        folder = checked_path(out)
        is_study = (folder / RESULTS_FILE).exists()
        return save_study(self, folder) if is_study else write_report(self, folder, None)

    def to_markdown(self) -> str:
        """The main columns of the table, as a Markdown table."""
        return markdown_table(*ranking_cells(self))

    def to_latex(self) -> str:
        """The main columns of the table, as a `tabular` that needs the booktabs package."""
        return latex_table(*ranking_cells(self))

    def _repr_html_(self) -> str:
        return html_summary(self)

    def __repr__(self) -> str:
        tables, remarks = ranking_text(self)
        return "\n\n".join([*as_paragraphs(first_screen(self)), *tables, *remarks])


def save_study(results: Results, out: Path, workers: Executor | None = None) -> Path:
    """The report, together with the file that `load_results` reads."""
    record = replace(results, fitted={}, _refitter=None)  # light enough to send
    return write_report(record, out, lambda path: _save(results, path), workers)


def _save(results: Results, path: Path) -> None:
    """All but the rows' fitted models, which the store holds already."""
    content = {each.name: getattr(results, each.name) for each in fields(StudyRecord)}
    content |= {name: _packed(content[name]) for name in TABLES}
    for name in ("samples", "evidence"):
        content[name] = {key: _packed(table) for key, table in content[name].items()}
    if why := results.explanation:
        tables = {"table": _packed(why.table), "findings": _packed(why.findings)}
        evidence = {key: _packed(table) for key, table in why.evidence.items()}
        content["explanation"] = vars(why) | tables | {"evidence": evidence}
    model_file.save(content, path)


def load_results(
    out: PathLike, *, classes: Iterable[type[SequenceDistribution]] = (), build: Any = None
) -> Results:
    """Reopen the last study that `compare(out=...)` finished.

    Args:
        out: The study's folder.
        classes: The distribution classes of your own that it holds.
        build: The function that a `TorchModel` or a `PyroModel` in it was made with, or a list of them.

    Examples:
        >>> import tempfile
        >>> import seqprob as sp
        >>> with tempfile.TemporaryDirectory() as out:
        ...     _ = sp.compare(["abab", "ababab"] * 10, models={"chain": sp.Markov()}, out=out)
        ...     print(sp.load_results(out).recommended_name)
        chain
    """
    return _reopened(checked_path(out), list(classes), None, model_file.as_builds(build))


def load_model(out: Path, name: str | None) -> Any:
    """One model of a stored study, the recommended one if it has no `name`. The others are not read."""
    name = _reopened(out, [], ()).recommended_name if name is None else name
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the error will say it
        return _reopened(out, [], [name]).fitted[name]


def _reopened(
    out: Path, classes: Sequence[type], wanted: Collection[str] | None, builds: model_file.Builds = None
) -> Results:
    path = out / RESULTS_FILE
    if not path.is_file():
        raise SeqprobError(
            f"{out} holds no finished study. Run compare with out= set to it, to make or resume one."
        )
    content = model_file.restore(path, known_classes())
    try:
        content |= {name: _unpacked(**content[name]) for name in TABLES if name in content}
        for name in ("samples", "evidence"):
            content[name] = {key: _unpacked(**table) for key, table in content[name].items()}
        if why := content.get("explanation"):
            evidence = {key: _unpacked(**table) for key, table in why["evidence"].items()}
            tables = {name: _unpacked(**why[name]) for name in TABLES if name in why}
            content["explanation"] = Explanation(**why | tables | {"evidence": evidence})
        content = migrated(content)
        record = StudyRecord(**content)
        errors = dict(record.table["error"].dropna())
        keys = {name: model["key"] for name, model in record.run["models"].items() if name not in errors}
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise SeqprobError(f"{path} is not the record of a study: {error}") from error
    store, fitted, lost = Store(out), {}, {}
    for name, key in keys.items():
        if key and (wanted is None or name in wanted) and (fit := store.fitted(key, classes, builds)):
            fitted[name] = fit.annotated(reading=fit.details.reading or record.run["reading"])
        else:
            lost[name] = f"The fit of {name} was not reopened with the study. {store.why_absent(key)}"
    return Results(**content, fitted=Fits(fitted, errors, lost))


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


class NoSuchFit(SeqprobError, KeyError):
    __str__ = SeqprobError.__str__  # a KeyError would put its message in quotes


class Fits(dict[str, Any]):
    def __init__(self, fitted: Mapping[str, Any], errors: Mapping[Any, str], lost: Mapping[str, str]) -> None:
        """`errors` are of the rows that were not fitted. `lost` says why others were not reopened."""
        super().__init__(fitted)
        self.reasons = {name: not_fitted(name, error) for name, error in errors.items()}
        self.reasons.update(lost)

    def __missing__(self, name: str) -> NoReturn:
        names = [*self, *self.reasons]
        raise NoSuchFit(self.reasons.get(name) or f"The study has no model {name!r}, only {listed(names)}.")


@dataclass(frozen=True, eq=False)
class Refitter:
    models: Mapping[str, Contender]  # of each finished row, as `with_chosen_settings` gives them
    parts: Sequence[Corpus]  # the data, and the validation and test data if they were given
    vocabulary: Vocabulary | None  # the user's
    min_count: float
    end: bool
    seed: int
    threads: int

    def fit(self, name: str) -> Any:
        if not isinstance(model := self.models[name], Model):
            raise SeqprobError(f"{name} entered the study already fitted, so it has no settings to refit.")
        data = Corpus.join(self.parts)
        data = data.replaced(design=None) if len(self.parts) > 1 else data
        vocabulary = self.vocabulary or Vocabulary.from_corpus(data, min_count=self.min_count, end=self.end)
        import_libraries(model)
        with limit_threads(self.threads):
            return model.fit(data, vocabulary=vocabulary, seed=self.seed)

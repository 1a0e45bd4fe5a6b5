"""`compare`: make the plan, fit every row, and gather the results."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from seqprob.checks.data import question
from seqprob.compare import default_models as lineup
from seqprob.compare.devices import gpus_of
from seqprob.compare.executors import Cluster
from seqprob.compare.own_metrics import Metrics, check_metrics
from seqprob.compare.plan import Plan, make_plan, without_duplicates
from seqprob.compare.ranking import Ranking
from seqprob.compare.refit import Refitter, with_chosen_settings
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner
from seqprob.compare.store import Store
from seqprob.compare.table import COLUMNS
from seqprob.compare.versions import versions
from seqprob.conclusion import conclude
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.explain import result as explanation
from seqprob.io.writing import PathLike, checked_path
from seqprob.model import Contender, Model, check_same_vocabulary
from seqprob.models.covariates import CovariateCoding
from seqprob.models.neural.settings import check_device
from seqprob.report.folder import claim_folder
from seqprob.results import Results, save_study
from seqprob.utils.deadline import timed
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn
from seqprob.utils.memory import explaining_memory_errors
from seqprob.utils.runtime import choose_device
from seqprob.utils.text import listed
from seqprob.utils.validation import check_choice, check_flag, check_int

# For each second of max_seconds, the most tokens in the training part, and in each held-out part.
TOKENS_A_SECOND = 15_000, 300
FEWEST_TOKENS = 20_000


@explaining_memory_errors("The study")
@timed
def compare(
    data: Sequences,
    *,
    valid: Sequences | None = None,
    test: Sequences | None = None,
    models: Mapping[str, Contender] | Iterable[Contender] | None = None,
    effort: str = "standard",
    out: PathLike | None = None,
    seed: int = 0,
    split: str | None = None,
    similarity: float | None = None,
    distinct: bool = False,
    folds: int | None = None,
    repeats: int = 1,
    min_count: float = 1,
    vocabulary: Vocabulary | None = None,
    n_jobs: int | None = None,
    threads: int = 1,
    scheduler: str | None = None,
    metrics: Metrics | None = None,
    device: str = "auto",
    max_seconds: float | None = None,
) -> Results:
    """Fit models on the same training data, and rank them on the same held-out data.

    Args:
        data: A `Corpus`, or a list of strings or of lists of symbols. Unless `valid` or `test` is given, it
            is split 80/10/10 into training, validation and test data.
        valid: Validation data of your own, for tuning, early stopping and choosing the best model.
        test: Test data of your own. It gives the final figures and chooses nothing.
        models: Models or fitted distributions, in a list or in a dict by name. With None, every family is
            tuned, the fits are blended, and `Results.explanation` says what drives the sequences (unless
            they have inputs other than covariates).
        effort: How large the default models are and how long they train: `"quick"`, `"standard"` or
            `"thorough"`.
        out: A folder for the report and for each finished fit. A study that was stopped continues from it.
        seed: Sets the split and every fit.
        split: How to split: `"random"`, `"rows"`, `"grouped"`, `"similarity"`, `"chronological"` or
            `"contiguous"`, as `by` in `Corpus.split`. With None it follows from the data.
        similarity: For the split by similarity, the share of symbols from which two sequences are
            near-copies. With None it is set above what chance gives.
        distinct: Whether to drop duplicate sequences before the split.
        folds: The number of folds for cross-validation, which tests each sequence once and suits small
            data. With None there is one split.
        repeats: How many seeds each model is fitted with. The table then shows their spread.
        min_count: Symbols that occur less often in the training data count as `UNKNOWN`.
        vocabulary: The outcomes of every model. With None they are those of the training data.
        n_jobs: How many fits run at once, each in a process. None uses every core if that saves time; -1
            always does.
        threads: The threads of each fit. Results depend on this, but not on `n_jobs`.
        scheduler: The address of a Dask scheduler, whose workers then make the fits.
        metrics: Functions of one sequence, by name. The table shows each one's mean over each model's
            samples, beside its mean over the test data.
        device: Where networks train, unless they name a device themselves: `"auto"`, `"cpu"`, `"cuda"` or
            like `"cuda:1"`. Fits on a GPU do not repeat exactly, and run one at a time unless `n_jobs` is
            set above one.
        max_seconds: A limit on the time of the whole study, with its report. Cheap models come first, and
            the rest share what is left. The column `limited` says which rows had less data or training.
            Such fits do not repeat exactly.

    Examples:
        >>> import seqprob as sp
        >>> models = {"frequencies": sp.Markov(order=0), "chain": sp.Markov(order=1)}
        >>> sp.compare(["abab", "ababab"] * 10, models=models).recommended_name
        'chain'
    """
    check_choice("effort", effort, lineup.EFFORTS)
    check_flag("distinct", distinct)
    for name, value, minimum in (("seed", seed, 0), ("repeats", repeats, 1), ("threads", threads, 1)):
        check_int(name, value, minimum)
    check_int("n_jobs", None if n_jobs == -1 else n_jobs, optional=True)
    check_device(device)
    if device.startswith("cuda") and scheduler is None:
        choose_device(device)  # refused now, and not after the other fits
    if not isinstance(vocabulary, Vocabulary | None):
        raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
    metrics = {} if metrics is None else check_metrics(metrics, COLUMNS)
    own = [] if models is None else lineup.own_lineup(models)

    corpus = as_corpus(data, ... if vocabulary is None else vocabulary.unit)
    others = [None if part is None else as_corpus(part, corpus.unit) for part in (valid, test)]
    with _warnings_as_notes() as notes:
        if distinct:
            before = len(corpus)
            kept, *others = without_duplicates([corpus, *others])
            corpus = corpus if kept is None else kept
            notes.append(f"{before - len(corpus):,} duplicate sequences were dropped before the split.")
        plan = make_plan(
            corpus,
            *others,
            vocabulary_of=lambda train: vocabulary or _vocabulary(train, own, min_count),
            by=split,
            similarity=similarity,
            folds=folds,
            seed=int(seed),
            repeats=repeats,
            most_tokens=None if max_seconds is None else _token_limits(max_seconds),
        )
    _check_fitted(own, plan)
    if not own:
        _check_covariates(plan)
    if warning := question(plan, corpus.reading):
        warn(warning)  # now, since the fits may take long

    folder = None if out is None else claim_folder(checked_path(out))
    options = {
        "effort": effort,
        "similarity": None if similarity is None else float(similarity),
        "distinct": distinct,
        "min_count": float(min_count),
        "threads": int(threads),
        "max_seconds": None if max_seconds is None else float(max_seconds),
        "reading": dict(corpus.reading),
    }
    cluster = None if scheduler is None else Cluster(scheduler, versions)
    store = Store(folder) if folder else None
    with closing(Runner(plan, int(threads), store, n_jobs, cluster, device)) as runner:
        explaining = None if own or plan.inputs or warning else _explaining(runner, corpus, effort)
        rows = runner.fit(own or lineup.default_lineup(plan, effort))
        ablations, lacking = lineup.input_baselines(Ranking(rows, plan), effort)
        if lacking:
            fitted = dict(zip(lacking, runner.fit(lacking), strict=True))
            rows = [*rows, *fitted.values()]
            ablations = [(aware, fitted.get(blind, blind)) for aware, blind in ablations]
        if not own:
            rows += runner.blend(rows)
        options["device"] = runner.device_record(rows)
        if on_gpu := [row.name for row in rows if row.error is None and gpus_of([row.model])]:
            notes.append(
                f"A GPU was used for {listed(on_gpu)}, so the same seed may not give the same figures."
            )

        ranking = Ranking(rows, plan)
        notes = [*corpus.notes, *notes]
        results = conclude(ranking, ablations, explaining, warning, options, notes, runner, metrics)
    refitter = Refitter(
        {row.name: with_chosen_settings(row, rows) for row in ranking.finished},
        [part for part in (corpus, *others) if part is not None],
        vocabulary,
        min_count,
        plan.first.vocabulary.end,
        int(seed),
        int(threads),
    )
    results = replace(results, _refitter=refitter)
    if folder:
        save_study(results, folder)
    return results


def _token_limits(seconds: float) -> tuple[int, int]:
    train, held_out = (max(int(rate * seconds), FEWEST_TOKENS) for rate in TOKENS_A_SECOND)
    return train, held_out


def _explaining(runner: Runner, corpus: Corpus, effort: str) -> Callable[[], explanation.Explained]:
    work = partial(explanation.explain_study, reading=corpus.reading, effort=effort)
    tokens = len(runner.plan.first.train.tokens)
    seconds = min(explanation.SECONDS * explanation.EFFORTS[effort], 1 + tokens / 1000)
    return runner.begin("explanation", work, seconds)


def _vocabulary(train: Corpus, rows: Sequence[Row], min_count: float) -> Vocabulary:
    fixed = any(
        model.fixed_length if isinstance(model, Model) else model.conditional and not model.vocabulary.end
        for row in rows
        if (model := row.model) is not None
    )
    return Vocabulary.from_corpus(train, min_count=min_count, end=False if fixed else None)


def _check_fitted(rows: Sequence[Row], plan: Plan) -> None:
    for row in rows:
        if isinstance(row.model, SequenceDistribution):
            if len(plan.folds) > 1:
                raise SeqprobError(f"{row.name} is fitted already, so it cannot be refitted for each fold.")
            own, wanted = row.model.vocabulary, plan.first.vocabulary
            if not row.only_scores or (own.unit, own.end) != (wanted.unit, wanted.end):
                check_same_vocabulary(row.model, wanted)


def _check_covariates(plan: Plan) -> None:
    """One bad covariate would cost every row that uses them, and only after the other fits."""
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the rows will give them
        coding = CovariateCoding.learn(plan.first.train, plan.covariates)
    for name, part in (("validation", plan.first.valid), ("test", plan.first.test)):
        try:
            coding.matrix(part)
        except SeqprobError as error:
            raise SeqprobError(f"In the {name} data: {error}") from None


@contextmanager
def _warnings_as_notes() -> Iterator[list[str]]:
    """Keep the block's warnings for the report, and still raise them."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        yield notes
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        notes.append(message)
        warn(message)

"""`compare`: make the plan, fit every row, and gather the results."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from seqprob.checks.data import Checked, is_fair, question, run_checks
from seqprob.checks.goodness_of_fit import goodness_of_fit
from seqprob.checks.more_data import more_data
from seqprob.checks.waits import study_waits
from seqprob.compare import default_models as lineup
from seqprob.compare.default_models import default_lineup
from seqprob.compare.devices import gpus_of
from seqprob.compare.job import Job, error_message
from seqprob.compare.own_metrics import Metrics, check_metrics, measure
from seqprob.compare.plan import Plan, make_plan, without_duplicates
from seqprob.compare.predictions import signatures
from seqprob.compare.progress import WATCHER
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import STOPPED, Ablations, Role, Row, with_chosen_settings
from seqprob.compare.run import Refit, Runner
from seqprob.compare.store import Store
from seqprob.compare.table import COLUMNS, ranking_table, score_table
from seqprob.compare.verdict import caveats, verdict
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.explain import result as explanation
from seqprob.explain.result import Explanation, beside_the_best, score_terms, with_notes
from seqprob.findings.record import Finding, finding_table, prose
from seqprob.io.writing import PathLike, checked_path
from seqprob.model import Contender, Model, check_same_vocabulary, spelled
from seqprob.models.covariates import CovariateCoding
from seqprob.models.external.scoring import is_portable
from seqprob.models.neural.settings import check_device
from seqprob.report.folder import claim_folder, write_stopped
from seqprob.report.learned import best_readable
from seqprob.report.outline import evidence
from seqprob.report.record import check_table
from seqprob.report.samples import samples
from seqprob.results import Fits, Refitter, Results, save_study
from seqprob.utils.deadline import timed
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn
from seqprob.utils.memory import explaining_memory_errors
from seqprob.utils.runtime import choose_device, limit_threads
from seqprob.utils.text import listed, percent
from seqprob.utils.validation import check_choice, check_flag, check_int
from seqprob.utils.version import versions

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
            is cross-validated if it is small, and otherwise split 80/10/10 for training, validation and test.
        valid: Validation data of your own, for tuning, early stopping and choosing the best model.
        test: Test data of your own. It gives the final figures and chooses nothing.
        models: Models or fitted distributions, in a list or in a dict by name. With None, every family is
            tuned, the fits are blended, and `Results.explanation` says what drives the sequences (unless
            they have inputs other than covariates).
        effort: How large the default models are and how long they train: `"quick"`, `"standard"` or
            `"thorough"`.
        out: A folder for the report and for each finished fit. Ctrl-C leaves a report of what was finished,
            and the same study continues from there.
        seed: Sets the split and every fit.
        split: How to split: `"random"`, `"rows"`, `"grouped"`, `"similarity"`, `"chronological"` or
            `"contiguous"`, as `by` in `Corpus.split`. With None it follows from the data.
        similarity: For the split by similarity, the share of symbols from which two sequences are
            near-copies. With None it is set above what chance gives.
        distinct: Whether to drop duplicate sequences before the split.
        folds: The number of folds for cross-validation, which tests each sequence once; 1 is one split.
            With None, data of up to 75,000 symbols gets five, unless a part is given, the split is
            chronological, an entry is fitted already, or `max_seconds` is set.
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
    check_int("folds", folds, optional=True)
    check_device(device)
    if device.startswith("cuda") and scheduler is None:
        choose_device(device)  # refused now, and not after the other fits
    if not isinstance(vocabulary, Vocabulary | None):
        raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
    metrics = {} if metrics is None else check_metrics(metrics, COLUMNS)
    own = [] if models is None else lineup.own_lineup(models)

    corpus = as_corpus(data, ... if vocabulary is None else vocabulary.unit)
    others = [None if part is None else as_corpus(part, corpus.unit) for part in (valid, test)]
    # A row needs all its folds, so a deadline could leave a cross-validated study with no row at all.
    needs_one_split = max_seconds is not None or any(row.was_fitted_before for row in own)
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
            folds=folds or (1 if needs_one_split else None),
            seed=int(seed),
            repeats=repeats,
            most_tokens=None if max_seconds is None else _token_limits(max_seconds),
        )
        if len(plan.given) == 2 and plan.folds[0].summary["valid"] == plan.folds[0].summary["test"]:
            warn("The validation and the test data are the same, so the scores of tuned models are too good.")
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
    refitter = Refitter(
        {},
        [part for part in (corpus, *others) if part is not None],
        vocabulary,
        min_count,
        plan.vocabulary.end,
        int(seed),
        int(threads),
    )
    store = Store(folder) if folder else None
    with closing(Runner(plan, int(threads), store, n_jobs, scheduler, device)) as runner:
        study = partial(_study, runner, own, warning, options, [*corpus.notes, *notes], metrics, refitter)
        results = None
        try:
            results = study()
            if folder:
                save_study(results, folder, runner.idle_workers)
        except KeyboardInterrupt:
            runner.stop()
            if (folder or WATCHER.get()) and runner.has_findings:
                results = results or study()  # a stopped runner fits nothing more
                if folder:
                    write_stopped(results, folder)
            raise
    return results


def _study(
    runner: Runner,
    own: Sequence[Row],
    question: str | None,
    options: Mapping[str, Any],
    notes: Sequence[str],
    metrics: Metrics,
    refitter: Refitter,
) -> Results:
    plan, effort = runner.plan, options["effort"]
    extras = None if own or plan.inputs or question else _begin_extras(runner, options, notes)
    rows = runner.fit(own or lineup.default_lineup(plan, effort))
    ablations, lacking = lineup.input_baselines(Ranking(rows, plan), effort)
    if lacking:
        fitted = dict(zip(lacking, runner.fit(lacking), strict=True))
        rows = [*rows, *fitted.values()]
        ablations = [(aware, fitted.get(blind, blind)) for aware, blind in ablations]
    if not own:
        rows += runner.blend(rows)
    options = {**options, "device": runner.device_record(rows)}
    if on_gpu := [row.name for row in rows if row.error is None and gpus_of([row.model])]:
        note = f"A GPU was used for {listed(on_gpu)}, so the same seed may not give the same figures."
        notes = [*notes, note]

    ranking = Ranking(rows, plan)
    results = conclude(ranking, ablations, extras, question, options, notes, runner, metrics)
    models = {row.name: with_chosen_settings(row, rows) for row in ranking.finished}
    results = replace(results, _refitter=replace(refitter, models=models))
    if watcher := WATCHER.get():
        watcher.results(results)
    return results


def _token_limits(seconds: float) -> tuple[int, int]:
    train, held_out = (max(int(rate * seconds), FEWEST_TOKENS) for rate in TOKENS_A_SECOND)
    return train, held_out


class Extras(NamedTuple):
    """What a default study works out beside its fits. Each call waits for its result."""

    explanation: Callable[[], Explanation]
    waits: Callable[[], tuple[list[Finding], dict[str, Any]]]


def _begin_extras(runner: Runner, options: Mapping[str, Any], notes: Sequence[str]) -> Extras:
    def show(why: Explanation) -> None:
        if watcher := WATCHER.get():
            watcher.explanation(with_notes(why, notes))

    plan, effort = runner.plan, options["effort"]
    work = partial(explanation.explain_study, reading=options["reading"], effort=effort)
    seconds = min(explanation.SECONDS * explanation.EFFORTS[effort], 1 + plan.tokens / 1000)
    has_times = "event_times" in plan.train.by_step
    return Extras(
        runner.begin("explanation", work, seconds, show=show),
        runner.begin("waits", _waits, 2) if has_times else lambda: ([], {}),
    )


def _waits(job: Job) -> tuple[list[Finding], dict[str, Any]]:
    return study_waits(job.plan)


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
            own, wanted = row.model.vocabulary, plan.vocabulary
            if not row.only_scores or (own.unit, own.end) != (wanted.unit, wanted.end):
                check_same_vocabulary(row.model, wanted)


def _check_covariates(plan: Plan) -> None:
    """One bad covariate would cost every row that uses them, and only after the other fits."""
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # the rows will give them
        coding = CovariateCoding.learn(plan.train, plan.covariates)
    for name, part in (("validation", plan.valid.data), ("test", plan.test.data)):
        try:
            coding.spells(part)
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


def conclude(
    ranking: Ranking,
    ablations: Ablations,
    extras: Extras | None,
    question: str | None,
    options: Mapping[str, Any],
    notes: Sequence[str],
    runner: Runner,
    metrics: Metrics,
) -> Results:
    """A `question` about the data takes the place of the verdict."""
    problems: list[str] = []

    def awaited(result: Callable[[], Any] | None, problem: str) -> Any:
        try:
            return result and result()
        except SeqprobError as error:
            problems.append(f"{problem} {error}")
            return None

    why = awaited(extras and extras.explanation, "The sequences could not be explained.")
    scoring = why and runner.begin("terms", partial(score_terms, why=why), 2)
    can_refit = ranking.plan.is_cross_validated and ranking.finished
    refitting = runner.refit(ranking.recommended, ranking.finished) if can_refit else None
    runner.dispatch()
    checks = run_checks(ranking.plan)
    checked, unchecked = ({}, []) if question else _model_checks(ranking, runner)
    problems += unchecked
    checks |= {name: own.check for name, own in checked.items()}
    behind_checks = {name: table for own in checked.values() for name, table in own.evidence.items()}
    runner.dispatch()
    measured = measure(metrics, ranking)
    for note in (note for metric in measured for note in metric.notes):
        problems.append(note)
        warn(note)
    missing = [row.name for row in ranking.rows if row.error == STOPPED]
    table = ranking_table(ranking, measured, trusted=is_fair(checks) and not missing)
    if question:
        table["diagnosis"] = table["diagnosis"].where(table["diagnosis"].isna(), "undetermined")
    tables = evidence(ranking, ablations)

    # With rows missing, the best one so far is no measure of what there is to explain.
    if not missing and (explained := awaited(scoring, "The terms found could not be set beside the models.")):
        why = beside_the_best(explained, ranking)
    on_waits, behind_waits = awaited(extras and extras.waits, "The waits could not be studied.") or ([], {})
    refits: dict[str, Refit] = {}
    if refitting:
        name = ranking.recommended.name
        if refit := awaited(refitting, f"{name} could not be refitted to all the data."):
            refits[name] = refit
    failed = {name: check.message for name, check in checks.items() if not check.passed}
    found = [] if why is None else why.run["covariates_found"]
    run = {
        **ranking.plan.record(),
        **options,
        "best": ranking.best.name if ranking.finished else None,
        "refitted": next(iter(refits), None),
        "stopped": runner.is_stopped,
        "question": question,
        "metrics": list(metrics),
        "models": {row.name: _record(row, refits.get(row.name)) for row in ranking.rows},
        "signatures": signatures(ranking.plan),
        "versions": dict(versions()),
    }
    fitted = {}
    for row in ranking.ranked:
        own = refits.get(row.name, row).fitted
        fitted[row.name] = own.annotated(reading=options["reading"]) if isinstance(row.model, Model) else own
    readable = best_readable(ranking) if ranking.finished and ranking.best.role == Role.BLEND else None
    cells, is_sound = table.to_dict("index"), is_fair(checks)
    paragraphs = (
        [[Finding("question", details={"text": question})]]
        if question
        else verdict(ranking, cells, failed, is_sound, ablations, found, measured, readable, bool(refits))
    )
    if runner.is_stopped:
        paragraphs[0] = [Finding("stopped", details={"missing": missing}), *paragraphs[0]]
    findings = finding_table([*paragraphs, on_waits])
    return Results(
        table=table,
        scores=score_table(ranking),
        verdict=prose(findings),
        findings=findings,
        notes=[*map(str, notes), *_notes(ranking), *problems],
        samples=samples(ranking),
        evidence=tables | behind_checks | behind_waits,
        run=run,
        fitted=Fits(fitted, dict(table["error"].dropna()), {}),
        checks=check_table(checks),
        explanation=why and with_notes(why, notes),
    )


def _model_checks(ranking: Ranking, runner: Runner) -> tuple[dict[str, Checked], list[str]]:
    """The checks of the recommended model that apply, and a note for each that could not be made."""
    if not ranking.finished:
        return {}, []
    stand_in = next((row for row in default_lineup(ranking.plan, "quick") if row.name == "ngram"), None)
    fit_check = partial(_fit_check, row=ranking.recommended)
    pending: dict[str, Callable[[], Checked | None]] = {
        "more_data": lambda: more_data(ranking, stand_in, runner),
        "fit": runner.begin("fit", fit_check, 3, ranking.recommended.model),
    }
    checked, problems = {}, []
    with limit_threads(runner.threads), warnings.catch_warnings(action="ignore", category=SeqprobWarning):
        for name, run_check in pending.items():
            try:
                if outcome := run_check():
                    checked[name] = outcome
            except Exception as error:  # the fits are done, and a user's model may raise anything
                problems.append(f"The check {name} could not be made. {error_message(error)}")
    return dict(sorted(checked.items())), problems


def _fit_check(job: Job, row: Row) -> Checked | None:
    return goodness_of_fit(row, job.plan)


def _record(row: Row, refit: Refit | None) -> dict[str, Any]:
    is_stored = row.error is None and is_portable(row.model)
    return {
        "settings": None if row.model is None else spelled(row.model),
        "chosen": None if row.error else row.fitted.details.settings,
        "key": (refit.key if refit else row.keys[0][0]) if is_stored else None,
        "only_scores": row.only_scores,
    }


def _notes(ranking: Ranking) -> Iterator[str]:
    yield from (prose(finding_table([caveat])) for caveat in caveats(ranking))
    if ranking.plan.has_gaps:
        yield from _on_gaps(ranking)
    for row in ranking.ranked:
        yield from (f"{row.name}: {warning}" for warning in row.warnings)
    if any(row.fitted.conditional and math.isfinite(row.figure("novelty")) for row in ranking.ranked):
        draws = max(len(row.outputs) for row in ranking.ranked)
        yield (
            f"Models that use covariates draw for those of random training sequences. Their novelty is a "
            f"share of {draws:,} such draws, so it may be off by up to {percent(draws**-0.5)}."
        )
    for row in ranking.ranked:
        if row.members:
            members = sorted(((weight, name) for name, weight in row.members.items()), reverse=True)
            shares = ", ".join(f"{name} {percent(weight)}" for weight, name in members)
            mean = ", on average over the folds" if ranking.plan.folds[1:] else ""
            yield (
                f"The blend mixes next-symbol probabilities, with weights set on validation "
                f"data{mean}: {shares}."
            )


def _on_gaps(ranking: Ranking) -> Iterator[str]:
    yield (
        "A gap is no token in any loss. Novelty, the check fit and, if the training data has gaps, the bound "
        "need whole sequences, and do not apply. Test data with gaps gives no "
        "accuracies, and no mark for your own metrics."
    )
    errors = {row.name: np.nan_to_num(row.figure("estimate_se")) for row in ranking.ranked}
    if estimated := [name for name, error in errors.items() if error]:
        yield (
            f"For {listed(estimated)}, some test sequences have too many fillings to try them all. Sampling "
            f"them adds a standard error of at most {max(errors.values()):.1g} nats per token to a test loss."
        )
    if ranking.plan.train.has_gaps:
        yield (
            "HMMs, automata and Markov chains of low order are fitted to the gaps exactly. Other models are "
            "fitted to data whose gaps were drawn, so their counts include draws."
        )

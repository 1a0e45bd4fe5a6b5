"""Gather what the analysis says of a study's fits into its results."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from seqprob.checks.data import Check, Checked, is_fair, run_checks
from seqprob.checks.goodness_of_fit import goodness_of_fit
from seqprob.checks.more_data import more_data
from seqprob.compare.default_models import default_lineup
from seqprob.compare.fits import Fits
from seqprob.compare.job import Job, error_message
from seqprob.compare.own_metrics import Metrics, measure
from seqprob.compare.predictions import signatures
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations, Row
from seqprob.compare.run import Runner
from seqprob.compare.table import ranking_table, score_table
from seqprob.compare.verdict import caveats, verdict
from seqprob.compare.versions import versions
from seqprob.explain.result import Explained, beside_the_best, with_notes
from seqprob.model import Model, spelled
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.models.external.scoring import is_portable
from seqprob.report.evidence import evidence, samples
from seqprob.report.findings import check_table
from seqprob.results import Results
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn
from seqprob.utils.runtime import limit_threads
from seqprob.utils.text import listed, percent


def conclude(
    ranking: Ranking,
    ablations: Ablations,
    explaining: Callable[[], Explained] | None,
    question: str | None,
    options: Mapping[str, Any],
    notes: Sequence[str],
    runner: Runner,
    metrics: Metrics,
) -> Results:
    """A `question` about the data takes the place of the verdict."""
    checks = run_checks(ranking.plan)
    checked, problems = ({}, []) if question else _model_checks(ranking, checks, runner)
    checks |= {name: own.check for name, own in checked.items()}
    behind_checks = {name: table for own in checked.values() for name, table in own.evidence.items()}
    measured = measure(metrics, ranking)
    for note in (note for metric in measured for note in metric.notes):
        problems.append(note)
        warn(note)
    table = ranking_table(ranking, measured, trusted=is_fair(checks))
    if question:
        table["diagnosis"] = table["diagnosis"].where(table["diagnosis"].isna(), "undetermined")
    explanation = None
    try:
        explanation = with_notes(beside_the_best(explaining(), ranking), notes) if explaining else None
    except SeqprobError as error:
        problems.append(f"The sequences could not be explained. {error}")
    found = [] if explanation is None else explanation.run["covariates_found"]
    run = {
        **ranking.plan.record(),
        **options,
        "best": ranking.best.name if ranking.finished else None,
        "question": question,
        "metrics": list(metrics),
        "models": {row.name: _record(row) for row in ranking.rows},
        "signatures": signatures(ranking.plan),
        "versions": dict(versions()),
    }
    fitted = {
        r.name: r.fitted.annotated(reading=options["reading"]) if isinstance(r.model, Model) else r.fitted
        for r in ranking.ranked
    }
    return Results(
        table=table,
        scores=score_table(ranking),
        verdict=question or verdict(ranking, table.to_dict("index"), checks, ablations, found, measured),
        notes=[*notes, *_notes(ranking), *problems],
        samples=samples(ranking),
        evidence=evidence(ranking, ablations) | behind_checks,
        run=run,
        fitted=Fits(fitted, dict(table["error"].dropna()), {}),
        checks=check_table(checks),
        explanation=explanation,
    )


def _model_checks(
    ranking: Ranking, checks: Mapping[str, Check], runner: Runner
) -> tuple[dict[str, Checked], list[str]]:
    """The checks of the recommended model that apply, and a note for each that could not be made."""
    if not ranking.finished:
        return {}, []
    plan, is_shifted = ranking.plan, "shift" in checks and not checks["shift"].passed
    stand_in = next((row for row in default_lineup(plan, "quick") if row.name == "ngram"), None)
    fit_check = partial(_fit_check, row=ranking.recommended, is_shifted=is_shifted)
    pending: dict[str, Callable[[], Checked | None]] = {
        "more_data": lambda: more_data(ranking, stand_in, runner.refit),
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


def _fit_check(job: Job, row: Row, is_shifted: bool) -> Checked | None:
    return goodness_of_fit(row, job.plan, is_shifted=is_shifted)


def _record(row: Row) -> dict[str, Any]:
    return {
        "settings": None if row.model is None else spelled(row.model),
        "chosen": None if row.error else row.fitted.details.settings,
        "key": row.keys[0][0] if row.error is None and is_portable(row.model) else None,
        "only_scores": row.only_scores,
    }


def _notes(ranking: Ranking) -> Iterator[str]:
    yield from caveats(ranking)
    if ranking.plan.has_gaps:
        yield from _on_gaps(ranking)
    for row in ranking.ranked:
        yield from (f"{row.name}: {warning}" for warning in row.first.warnings)
    if any(row.fitted.conditional and "novelty" in row.first.figures for row in ranking.ranked):
        draws = max(len(row.first.outputs) for row in ranking.ranked)
        yield (
            f"Models that use covariates draw for those of random training sequences. Their novelty is a "
            f"share of {draws:,} such draws, so it may be off by up to {percent(draws**-0.5)}."
        )
    for row in ranking.ranked:
        if row.members and isinstance(row.fitted, MixtureDistribution):
            members = sorted(zip(row.fitted.weights, row.members, strict=True), reverse=True)
            shares = ", ".join(f"{name} {percent(weight)}" for weight, name in members)
            yield f"The blend mixes next-symbol probabilities, with weights set on validation data: {shares}."


def _on_gaps(ranking: Ranking) -> Iterator[str]:
    yield (
        "A gap is no token in any loss. Novelty, the check fit and, if the training data has gaps, the bound "
        "and the table's diagnosis need whole sequences, and do not apply. Test data with gaps gives no "
        "accuracies, and no mark for your own metrics."
    )
    errors = {row.name: row.first.figures.get("estimate_se", 0) for row in ranking.ranked}
    if estimated := [name for name, error in errors.items() if error]:
        yield (
            f"For {listed(estimated)}, some test sequences have too many fillings to try them all. Sampling "
            f"them adds a standard error of at most {max(errors.values()):.1g} nats per token to a test loss."
        )
    if ranking.plan.first.train.has_gaps:
        yield (
            "HMMs, automata and Markov chains of low order are fitted to the gaps exactly. Other models are "
            "fitted to data whose gaps were drawn, so their counts include draws, and their intervals are a "
            "little too narrow."
        )

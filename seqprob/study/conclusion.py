"""Gather what the analysis says of a study's fits into its results."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqprob.analysis.checks import is_fair, run_checks
from seqprob.analysis.evidence import evidence, samples
from seqprob.analysis.rows import Row, Twins
from seqprob.analysis.standings import Standings
from seqprob.analysis.table import ranking, score_table
from seqprob.analysis.verdict import fitted_before, verdict
from seqprob.base.text import percent
from seqprob.model import Model, spelled
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.report.findings import Reasons, check_table
from seqprob.study.results import Results
from seqprob.study.runner import versions


def conclude(
    standings: Standings,
    twins: Twins,
    explanation: Reasons | None,
    question: str | None,
    options: Mapping[str, Any],
    notes: Sequence[str],
) -> Results:
    """A `question` about the data takes the place of the verdict."""
    checks = run_checks(standings.plan)
    table = ranking(standings, trusted=is_fair(checks))
    if question:
        table["diagnosis"] = "undetermined"
    found = [] if explanation is None else explanation.run["covariates_found"]
    run = {
        **standings.plan.record(),
        **options,
        "best": standings.best.name if standings.finished else None,
        "question": question,
        "models": {row.name: _record(row) for row in standings.rows},
        "versions": dict(versions()),
    }
    return Results(
        table=table,
        scores=score_table(standings),
        verdict=question or verdict(standings, table.to_dict("index"), checks, twins, found),
        notes=[*notes, *_notes(standings)],
        samples=samples(standings),
        evidence=evidence(standings, twins),
        run=run,
        fitted={
            row.name: row.fitted.annotated(reading=options["reading"])
            if isinstance(row.model, Model)
            else row.fitted
            for row in standings.ranked
        },
        checks=check_table(checks),
        explanation=explanation,
    )


def _record(row: Row) -> dict[str, str | None]:
    return {
        "settings": None if row.model is None else spelled(row.model),
        "chosen": None if row.error else row.fitted.details.settings,
        "key": None if row.error else row.keys[0][0],
    }


def _notes(standings: Standings) -> Iterator[str]:
    yield from fitted_before(standings.ranked)
    for row in standings.ranked:
        yield from (f"{row.name}: {warning}" for warning in row.first.warnings)
    if any(row.fitted.conditional and "novelty" in row.first.figures for row in standings.ranked):
        draws = max(len(row.first.outputs) for row in standings.ranked)
        yield (
            f"Models that use covariates draw for those of random training sequences. Their novelty is a "
            f"share of {draws:,} such draws, so it may be off by up to {percent(draws**-0.5)}."
        )
    for row in standings.ranked:
        if row.members and isinstance(row.fitted, MixtureDistribution):
            members = sorted(zip(row.fitted.weights, row.members, strict=True), reverse=True)
            listed = ", ".join(f"{name} {percent(weight)}" for weight, name in members)
            yield f"The blend mixes next-symbol probabilities, with weights set on validation data: {listed}."

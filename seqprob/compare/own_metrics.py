"""The user's metrics: the mean of a function over each model's draws, and over the test data.

They are worked out from the finished fits, in the user's process. So no function is sent to a worker, and
adding or editing one refits nothing.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from seqprob.compare.draws import PASSAGE_TOKENS
from seqprob.compare.plan import Plan
from seqprob.compare.predictions import references
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row
from seqprob.findings.record import Finding
from seqprob.metrics.means import columns_of, digits_for, mean_of
from seqprob.metrics.paired import MISSING, Estimate
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError

Metrics = Mapping[str, Callable[[Any], Any]]

MOST_HELD_OUT = 10_000


class Sample(NamedTuple):
    sequences: Sequence[Any]
    weights: Floats
    clusters: Ints | None = None
    counted: bool = False


@dataclass
class Measured:
    """One metric's mean over the test data, and over each row's draws."""

    name: str
    held_out: Estimate = MISSING
    drawn: dict[Row, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def cells(self, row: Row) -> dict[str, float]:
        return dict(zip(columns_of(self.name), [*self.drawn.get(row, MISSING), *self.held_out], strict=True))


def check_metrics(metrics: Any, taken: Sequence[str]) -> Metrics:
    """`taken` are the columns that a table may have of its own."""
    if not isinstance(metrics, Mapping):
        raise SeqprobError(
            f"metrics is a dict of names and functions, as in {{'length': len}}, not {metrics!r:.60}."
        )
    used = {*taken, *(f"holdout_{name}" for name in taken)}
    for name, function in metrics.items():
        if not (isinstance(name, str) and name.strip() and callable(function)):
            raise SeqprobError(
                f"A metric is a name and a function of one sequence, not {name!r:.40}: {function!r:.40}."
            )
        if clashes := used.intersection(columns_of(name)):
            raise SeqprobError(
                f"The table has a column {min(clashes)!r} already. Rename the metric {name!r}."
            )
        used.update(columns_of(name))
    return metrics


def measure(metrics: Metrics, ranking: Ranking) -> list[Measured]:
    if not metrics:
        return []
    samples: dict[Row | None, Sample] = {}
    # Leaving out the sequences with gaps would bias the test data's mean towards short ones.
    if not ranking.plan.test.data.has_gaps:
        samples[None] = _held_out(ranking.plan)
    for row in ranking.ranked:
        if outputs := row.outputs:
            samples[row] = Sample(outputs, _weights_of(outputs, ranking.plan))
    return [_measured(name, function, samples) for name, function in metrics.items()]


def _weights_of(outputs: Sequence[Any], plan: Plan) -> Floats:
    """The one output for an input counts as much as that input's references do in the test data."""
    if not plan.inputs:
        return np.ones(len(outputs))
    return np.array([plan.test.weights[rows].sum() for rows in references(plan)])


def _measured(name: str, function: Callable[[Any], Any], samples: Mapping[Row | None, Sample]) -> Measured:
    means, failures = {}, {}
    for row, (sequences, weights, clusters, is_counted) in samples.items():
        try:
            values = np.array([_value(function, sequence) for sequence in sequences])
            means[row] = mean_of(values, weights, clusters, counted=is_counted)
        except SeqprobError as error:
            failures["the test data" if row is None else row.name] = error
    notes = []
    if failures:
        first = next(iter(failures.values()))
        notes.append(f"The metric {name} is left empty for {', '.join(failures)}. {first}")
    return Measured(name, means.pop(None, MISSING), {row: m for row, m in means.items() if row}, notes)


def _value(function: Callable[[Any], Any], sequence: Any) -> float:
    try:
        value = function(sequence[:])  # a copy, in case it changes a list
    except Exception as error:  # a fault in the user's function must not lose the finished study
        raise SeqprobError(f"On {sequence!r:.60} it raised {type(error).__name__}: {error!s:.200}") from error
    if not (isinstance(value, Real | np.bool_) and math.isfinite(value)):
        raise SeqprobError(f"On {sequence!r:.60} it returned {value!r:.40}, not a finite number or a bool.")
    return float(value)


def _held_out(plan: Plan) -> Sample:
    """The test data as written. Running text is cut into passages as long as the draws."""
    corpus, seen = plan.test_corpus, plan.test
    if plan.kind == "text":
        blocks = corpus.blocks_of(size := min(PASSAGE_TOKENS, int(corpus.lengths.max())))
        passages = list(blocks.take(blocks.lengths == size).sample(0, rows=MOST_HELD_OUT))
        return Sample(passages, np.ones(len(passages)))
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(seen.weights))[:MOST_HELD_OUT])
    return Sample(list(corpus.take(rows)), seen.weights[rows], seen.clusters[rows], seen.counted)


def metric_findings(measured: Measured, ranking: Ranking) -> Iterator[Finding]:
    """A metric has no good direction, so nearer to the test data is better."""
    chosen, real = ranking.recommended, measured.held_out
    if (own := measured.drawn.get(chosen)) is None or math.isnan(real.mean):
        return
    digits = digits_for(np.array([real.mean, *(each.mean for each in measured.drawn.values())]))
    noun = "output" if ranking.plan.inputs else "draw"
    details = {"model": chosen.name, "held_out": list(map(float, real)), "digits": digits, "noun": noun}
    yield Finding("metric", measured.name, own, count=len(chosen.outputs), details=details)
    candidates = [row for row in ranking.eligible if row in measured.drawn and row.role != Role.BASELINE]
    nearest = min(candidates, key=lambda row: abs(measured.drawn[row].mean - real.mean), default=chosen)
    other = measured.drawn[nearest]
    # The test data's own error cancels, unless it may lie between the two.
    shared_margin = 0 if _same_side(own, other, real) else 2 * real.margin
    lead = abs(own.mean - real.mean) - abs(other.mean - real.mean)
    if lead > math.hypot(own.margin, other.margin, shared_margin) + 10**-digits:
        yield Finding("metric_nearer", measured.name, other, details=details | {"model": nearest.name})


def _same_side(first: Estimate, second: Estimate, real: Estimate) -> bool:
    low, high = sorted((first.mean, second.mean))
    return high <= real.mean - real.margin or low >= real.mean + real.margin

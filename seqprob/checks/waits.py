"""A study's account of the waits: where cases spend their time, and how well a wait can be predicted."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.data.design import group_labels
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.data.observations import Observations
from seqprob.data.symbols import GAP
from seqprob.findings.record import Finding
from seqprob.metrics.paired import MISSING, paired_difference
from seqprob.models.timed.mixture import Components
from seqprob.models.timed.model import logs_of
from seqprob.models.timed.network import Examples, fit_network
from seqprob.models.timed.past import Features, waits_of
from seqprob.models.timed.spans import Log, has_waits, span_text, wait_table
from seqprob.utils.deadline import Stage, seconds_left
from seqprob.utils.runtime import one_thread

if TYPE_CHECKING:
    import pandas as pd

MOST_EVENTS = 30_000  # of each part
MOST_PAIRS = 10
SECONDS = 5  # that must be left of a study's time
SPANS = {"median": "median", "shortest": "low", "longest": "high"}  # a finding has its own low and high


def study_waits(plan: Plan) -> tuple[list[Finding], dict[str, pd.DataFrame]]:
    """The findings, and the tables `waits` and `wait_models`. There are none unless the waits vary."""
    fold = plan.folds[0]
    if "event_times" not in plan.train.by_step or not all(map(has_waits, (fold.train, fold.test))):
        return [], {}
    waits = waits_of(fold.train)
    if np.isclose(np.nanmin(waits), np.nanmax(waits), atol=0) or seconds_left(Stage.CHECKS) < SECONDS:
        return [], {}
    pairs = _pairs(plan.train)
    with one_thread():
        findings, models = _predictions(plan)
    top: dict[Any, Any] = pairs.iloc[0].to_dict()
    spans = {name: span_text(top[column], plan.train.is_dated) for name, column in SPANS.items()}
    details = spans | {"share": float(top["share"])}
    longest = Finding("longest_wait", top["from"], against=top["to"], count=top["count"], details=details)
    return [longest, *findings], {"waits": pairs, "wait_models": models}


def _pairs(data: Encoded) -> pd.DataFrame:
    """The pairs of symbols with the largest `share` of the time of all completed waits."""
    import pandas as pd

    table, names = pd.DataFrame(wait_table(data)), [*map(str, (*data.vocabulary.outcomes, GAP))]
    steps = {"from": np.roll(data.tokens, 1), "to": data.tokens, "share": waits_of(data) * data.token_weights}
    times = pd.DataFrame(steps).groupby(["from", "to"]).sum()
    table = table.join(times / times.sum(), ["from", "to"]).nlargest(MOST_PAIRS, "share")
    named = {end: [names[i] for i in table[end]] for end in ("from", "to")}
    return table.assign(**named, is_dated=data.is_dated).reset_index(drop=True)


def _predictions(plan: Plan) -> tuple[list[Finding], pd.DataFrame]:
    """Fit the first fold's waits as `Timed` does, and with fewer features, and score its test part."""
    import pandas as pd

    fold, seed = plan.folds[0], plan.seeds[0]
    seen = Observations.of(fold.test.sample(seed, steps=MOST_EVENTS))
    test = Log.of(seen.data.replaced(weights=np.ones(len(seen.data))), seed, fold.train)
    logs = (*logs_of(fold.train, fold.valid, seed, MOST_EVENTS), test)
    features = Features.learn(logs[0].events)
    components = Components.covering(logs[0].waits.lengths, test.tick)
    examples, waits = [log.examples(log.waits, features, components) for log in logs], test.waits
    rows, is_done = np.searchsorted(test.events.offsets, waits.steps, "right") - 1, ~waits.is_censored
    sizes: Any = np.bincount(rows, waits.weights, len(seen.data))
    scores, errors = [], {}
    for name, width in {"nothing": 0, "pair": 2 * features.size, "past": None}.items():
        train, valid, held_out = (Examples(own.features[:, :width], *own[1:]) for own in examples)
        weights = fit_network(train, valid, seed)(held_out.features)
        chances = np.sum(weights * held_out.likelihoods, axis=1)
        scores.append(np.bincount(rows, waits.weights * np.log(chances), len(sizes)).astype(float))
        misses = np.abs(components.quantiles(weights[is_done], (0.5,))[:, 0] - waits.lengths[is_done])
        errors[name] = float(np.average(misses, weights=seen.weights[rows[is_done]]))
    # Not `seen.clusters`, which takes cases with the same symbols for one, although their waits differ.
    clusters = input_keys(group_labels(seen.data)) if seen.unit == "group" else None
    is_counted = seen.design.counted and seen.unit == "sequence"
    by_pair, by_past = (
        paired_difference(own, before, seen.weights, clusters, sizes, counted=is_counted)
        for before, own in pairwise(scores)
    )
    details = {"has_covariates": bool(features.coding.width), "folds": len(plan.folds)}
    findings = [
        Finding("wait_by_pair", estimate=by_pair, count=int(is_done.sum()), details=details),
        Finding("wait_by_past", estimate=by_past, details=details),
        Finding("wait_error", details={k: span_text(own, fold.train.is_dated) for k, own in errors.items()}),
    ]
    means, _, margins = zip(MISSING, by_pair, by_past, strict=True)
    columns = {"knowing": [*errors], "gain": means, "gain_margin": margins, "error": [*errors.values()]}
    return findings if by_pair.margin >= 0 else [], pd.DataFrame(columns)

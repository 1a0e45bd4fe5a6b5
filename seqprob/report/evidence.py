"""The tables behind the figures: where one model gains on another, and what each one writes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.draws import encode_draws
from seqprob.compare.plan import Plan
from seqprob.compare.predictions import references
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations, Role, Row
from seqprob.data.encoded import Encoded, encode
from seqprob.data.kind import are_states
from seqprob.data.symbols import END, join_symbols
from seqprob.data.tokens import token_of
from seqprob.metrics import novelty
from seqprob.report.data_summary import (
    Lines,
    coloured_names,
    data_summary,
    shown_symbol,
    spell_lines,
    spread,
    stride_of,
)
from seqprob.report.learned import learned
from seqprob.report.pictures import describe_input
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.text import as_text

if TYPE_CHECKING:
    import pandas as pd

Scores = Mapping[str, Floats]  # out of fold, of the models that finished, best holdout first

SHOWN_ROWS = 8
SHOWN_TOKENS = 300
SHOWN_SYMBOLS = 30
BINS = 16
STRIPS, STRIP_STEPS = 20, 80


def evidence(ranking: Ranking, ablations: Ablations) -> dict[str, pd.DataFrame]:
    import pandas as pd

    plan, rows = ranking.plan, ranking.ranked
    pictured = data_summary(plan.train, plan.kind)
    if not rows:
        return pictured
    singles = [row for row in rows if row.role != Role.BLEND and ranking.test_nats(row) < np.inf]
    stepped = [row for row in rows if not row.only_scores]
    test, whole_sequences = plan.test.data, plan.kind != "text"
    by_token = {row.name: ranking.test[row] for row in singles if row in stepped and whole_sequences}
    tables = {
        "twins": _ablations(ranking, ablations),
        "curves": _curves(rows),
        "sweeps": _sweeps(rows),
        "by_position": _differences(by_token, test, test.positions),
        "by_length": _differences(by_token, test, _token_lengths(test)),
        "disagreements": _disagreements({row.name: ranking.test[row] for row in singles}, plan),
        "surprises": _surprises(stepped[0].name, ranking.test[stepped[0]], plan) if stepped else [],
    }
    if plan.inputs is None and stepped:
        sources = _sources(singles, plan)
        tables["symbols"] = _symbol_shares(sources, plan)
        tables["lengths"] = _length_shares(sources) if plan.vocabulary.end and whole_sequences else []
        tables["strips"] = _strips(ranking) if are_states(plan.train, plan.kind) else []
    elif stepped:
        tables["examples"] = _examples(stepped, plan)
    made = {name: table for name, rows in tables.items() if len(table := pd.DataFrame(list(rows)))}
    return made | pictured | learned(ranking)


def samples(ranking: Ranking) -> dict[str, pd.DataFrame]:
    """Each model's draws, the recommended model's first."""
    import pandas as pd

    plan, tables = ranking.plan, {}
    for row in sorted(ranking.ranked, key=lambda row: row is not ranking.recommended):
        if row.outputs and plan.inputs is None:
            copies = [
                novelty.are_copies(encode_draws(fit.outputs, fold.vocabulary), fold.train)
                for fit, fold in zip(row.by_fold, plan.folds, strict=True)
            ]
            tables[row.name] = pd.DataFrame({"sequence": row.outputs, "copy": np.concatenate(copies)})
    return tables


def _ablations(ranking: Ranking, ablations: Ablations) -> Lines:
    for aware, blind in ablations:
        if blind.error is None and not (aware.is_limited or blind.is_limited):
            gain = ranking.test_gain(aware, blind)
            yield {
                "model": aware.name,
                "without": blind.name,
                "nats_per_token": ranking.test_nats(aware),
                "nats_without": ranking.test_nats(blind),
                "gain": gain.mean,
                "gain_margin": gain.margin,
            }


def _curves(rows: Sequence[Row]) -> Lines:
    for name, fitted in ((row.name, row.fitted) for row in rows):
        for number, row in enumerate(fitted.details.history):
            for part in ("train", "valid"):
                if (nats := row.get(f"{part}_nats")) is not None and np.isfinite(nats):
                    yield {"model": name, "step": row.get("step", number), "part": part, "nats": nats}


def _sweeps(rows: Sequence[Row]) -> Lines:
    for name, fitted in ((row.name, row.fitted) for row in rows):
        for row in fitted.details.sweep:
            outcome = {key: row[key] for key in ("stage", "valid_nats", "chosen", "error")}
            settings = ", ".join(f"{key}={value}" for key, value in row.items() if key not in outcome)
            yield {"model": name, "settings": settings} | outcome


def _token_lengths(data: Encoded) -> Ints:
    return np.repeat(data.lengths - data.vocabulary.end, data.lengths)


def _differences(fits: Scores, test: Encoded, places: Ints) -> Lines:
    """Each model's mean log-probability per token minus the first one's, by bins of each token's `places`."""
    if len(fits) < 2:
        return
    counted = (test.token_weights > 0) & ~test.gaps
    weights, places = test.token_weights[counted], places[counted]
    # Quantiles keep the few very long sequences from filling the figure with noise.
    edges = np.unique(np.quantile(places, np.linspace(0, 1, 2 * BINS, endpoint=False), method="lower"))
    bins = np.searchsorted(edges, places, side="right") - 1
    if len(edges) < 2:
        return
    totals = np.bincount(bins, weights)
    centres = np.bincount(bins, weights * places) / totals
    (leader, best), *others = fits.items()
    for name, scores in others:
        gaps = np.bincount(bins, weights * (scores[counted] - best[counted])) / totals
        for centre, gap in zip(centres, gaps, strict=True):
            yield {"model": name, "against": leader, "at": centre, "difference": gap}


def _written(plan: Plan, row: int) -> list[Any]:
    """The tokens of one test sequence or block as the user wrote them, with `END`."""
    start, stop = plan.test.data.offsets[row : row + 2]
    return [shown_symbol(symbol, plan.vocabulary) for symbol in plan.test_symbols[start:stop][:SHOWN_TOKENS]]


def _distinct_rows(data: Encoded, values: Floats, count: int) -> list[int]:
    """The rows with the highest values, with a repeated sequence shown once."""
    keys = data.row_keys()
    chosen: dict[bytes, int] = {}
    for row in np.argsort(-values, kind="stable"):
        if data.weights[row] and data.lengths[row] and len(chosen) < count:
            chosen.setdefault(keys[row], int(row))
    return list(chosen.values())


def _disagreements(fits: Scores, plan: Plan) -> Lines:
    if len(fits) < 2:
        return
    rows = plan.test.data
    (first, a), (second, b) = [(name, rows.totals(own)) for name, own in list(fits.items())[:2]]
    with np.errstate(invalid="ignore"):  # a row of weight zero may be impossible under both
        gaps = a - b
    for favoured, other, lead in ((first, second, gaps), (second, first, -gaps)):
        for row in _distinct_rows(rows, lead, SHOWN_ROWS // 2):
            if lead[row] > 0:
                symbols, unit = [s for s in _written(plan, row) if s is not END], plan.vocabulary.unit
                text = join_symbols(symbols, unit) if unit and token_of(unit) else as_text(symbols, unit)
                yield {"sequence": text, "favoured": favoured, "other": other, "lead": lead[row]}


def _surprises(name: str, scores: Floats, plan: Plan) -> Lines:
    """The rows with the highest loss per token. By total loss, they would just be the longest."""
    rows = plan.test.data
    losses = -rows.totals(scores) / np.maximum(rows.observed_lengths, 1)
    for rank, row in enumerate(_distinct_rows(rows, losses, SHOWN_ROWS)):
        for symbol, score in zip(_written(plan, row), scores[rows.offsets[row] :], strict=False):
            text = None if symbol is END else str(symbol)
            line = {"rank": rank, "nats_per_token": losses[row], "symbol": text, "surprise": -score}
            yield line | {"model": name}


def _sources(rows: Sequence[Row], plan: Plan) -> dict[str | None, Encoded]:
    """The test data, under the key None, and each model's draws."""
    drawn: dict[str | None, Encoded] = {
        row.name: encode_draws(row.outputs, plan.vocabulary) for row in rows if row.outputs
    }
    is_cut = plan.test.unit == "block"
    return {
        None: encode(plan.test_corpus, plan.vocabulary, quiet=True) if is_cut else plan.test.data,
        **drawn,
    }


def _strips(ranking: Ranking) -> Lines:
    """Spells of test data, and of draws from the recommended, the best single and the worst model."""
    plan, train = ranking.plan, ranking.plan.train
    drawn = [row for row in ranking.ranked if not row.only_scores]
    singles = [row for row in drawn if row.role == Role.MODEL and ranking.test_nats(row) < np.inf]
    shown_rows = [ranking.recommended, *singles[:1], *singles[-1:]]
    steps, stride = int(min(np.quantile(train.lengths, 0.95, method="higher"), STRIP_STEPS)), 1
    if plan.kind == "panel":
        steps, stride = int(train.lengths.max()), stride_of(train)
    names = coloured_names(train)
    for name, data in _sources(shown_rows, plan).items():
        shown = spread(data.blocks_of(steps) if plan.kind == "text" else data, STRIPS)
        yield from ({"model": name} | line for line in spell_lines(shown, names, steps, stride))


def _length_shares(sources: Mapping[str | None, Encoded]) -> Lines:
    longest = int(np.quantile(sources[None].lengths, 0.99) * 1.25) + 1
    width = -(-longest // (2 * BINS))
    for name, data in sources.items():
        totals = np.bincount(
            np.minimum(data.lengths - 1, longest) // width, data.weights, longest // width + 1
        )
        for number, total in enumerate(totals):
            yield {"model": name, "length": number * width, "share": total / totals.sum()}


def _symbol_shares(sources: Mapping[str | None, Encoded], plan: Plan) -> Lines:
    symbols = plan.vocabulary.symbols
    counts = {
        name: np.bincount(data.tokens, data.token_weights, len(symbols))[: len(symbols)]
        for name, data in sources.items()
    }
    for outcome in np.argsort(-counts[None], kind="stable")[:SHOWN_SYMBOLS]:
        for name, own in counts.items():
            share = own[outcome] / (own.sum() or 1)
            yield {"model": name, "id": outcome, "symbol": str(symbols[outcome]), "share": share}


def _examples(rows: Sequence[Row], plan: Plan) -> Lines:
    groups, inputs, made = references(plan), plan.test.data.inputs or [], {r.name: r.outputs for r in rows}
    for example in np.unique(np.linspace(0, len(groups) - 1, SHOWN_ROWS).astype(int)):
        row = int(groups[example][0])
        text, picture = describe_input(inputs[row])
        outputs = {None: plan.test_corpus[row]} | {name: own[example] for name, own in made.items()}
        for name, output in outputs.items():
            yield {
                "example": example,
                "input": text,
                "picture": picture,
                "model": name,
                "output": as_text(output),
            }

"""The tables behind the figures: where one model gains on another, and what each one writes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.draws import encode_draws
from seqprob.compare.plan import Plan
from seqprob.compare.predictions import rows_by_input
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations, Fit, Role
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END, join_symbols
from seqprob.data.tokens import token_of
from seqprob.metrics import novelty
from seqprob.report.data_summary import (
    Lines,
    are_states,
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

Fits = Mapping[str, Fit]  # of the models that finished, best holdout first

SHOWN_ROWS = 8
SHOWN_TOKENS = 300
SHOWN_SYMBOLS = 30
BINS = 16
STRIPS, STRIP_STEPS = 20, 80


def evidence(ranking: Ranking, ablations: Ablations) -> dict[str, pd.DataFrame]:
    import pandas as pd

    plan, rows = ranking.plan, ranking.ranked
    pictured = data_summary(plan.first.train, plan.kind)
    if not rows:
        return pictured
    fits = {row.name: row.first for row in rows}
    compared = {r.name: r.first for r in rows if r.role != Role.BLEND and ranking.test_nats(r) < np.inf}
    stepped = {row.name: row.first for row in rows if not row.only_scores}
    test, whole_sequences = plan.first.test, plan.kind != "text"
    by_token = {name: fit for name, fit in compared.items() if name in stepped and whole_sequences}
    tables = {
        "twins": _ablations(ranking, ablations),
        "curves": _curves(fits),
        "sweeps": _sweeps(fits),
        "by_position": _differences(by_token, test, test.positions),
        "by_length": _differences(by_token, test, _token_lengths(test)),
        "disagreements": _disagreements(compared, plan),
        "surprises": _surprises(*next(iter(stepped.items())), plan) if stepped else [],
    }
    if plan.inputs is None and stepped:
        sources = _sources(compared, plan)
        tables["symbols"] = _symbol_shares(sources, plan)
        tables["lengths"] = _length_shares(sources) if plan.first.vocabulary.end and whole_sequences else []
        tables["strips"] = _strips(ranking) if are_states(plan.first.train, plan.kind) else []
    elif stepped:
        tables["examples"] = _examples(stepped, plan)
    made = {name: table for name, rows in tables.items() if len(table := pd.DataFrame(list(rows)))}
    return made | pictured | learned(ranking)


def samples(ranking: Ranking) -> dict[str, pd.DataFrame]:
    """Each model's draws, the recommended model's first."""
    import pandas as pd

    plan, tables = ranking.plan, {}
    for row in sorted(ranking.ranked, key=lambda row: row is not ranking.recommended):
        name, fit = row.name, row.first
        if fit.outputs and plan.inputs is None:
            copies = novelty.are_copies(encode_draws(fit.outputs, plan), plan.first.train)
            tables[name] = pd.DataFrame({"sequence": fit.outputs, "copy": copies})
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


def _curves(fits: Fits) -> Lines:
    for name, fit in fits.items():
        for number, row in enumerate(fit.fitted.details.history if fit.fitted else ()):
            for part in ("train", "valid"):
                if (nats := row.get(f"{part}_nats")) is not None and np.isfinite(nats):
                    yield {"model": name, "step": row.get("step", number), "part": part, "nats": nats}


def _sweeps(fits: Fits) -> Lines:
    for name, fit in fits.items():
        for row in fit.fitted.details.sweep if fit.fitted else ():
            outcome = {key: row[key] for key in ("stage", "valid_nats", "chosen", "error")}
            settings = ", ".join(f"{key}={value}" for key, value in row.items() if key not in outcome)
            yield {"model": name, "settings": settings} | outcome


def _token_lengths(data: Encoded) -> Ints:
    return np.repeat(data.lengths - data.vocabulary.end, data.lengths)


def _differences(fits: Fits, test: Encoded, places: Ints) -> Lines:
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
    for name, fit in others:
        gaps = np.bincount(bins, weights * (fit.test_scores[counted] - best.test_scores[counted])) / totals
        for centre, gap in zip(centres, gaps, strict=True):
            yield {"model": name, "against": leader, "at": centre, "difference": gap}


def _written(plan: Plan, row: int) -> list[Any]:
    """The tokens of one test sequence or block as the user wrote them, with `END`."""
    test, corpus, rows = plan.first.test, plan.first.test_corpus, plan.test.parts[0]
    tokens = np.arange(rows.offsets[row], rows.offsets[row + 1])[:SHOWN_TOKENS]
    ends_before = (np.searchsorted(test.offsets, tokens, side="right") - 1) * test.vocabulary.end
    symbols = [
        END if test.tokens[token] == test.vocabulary.end_id else corpus.symbols[corpus.codes[token - ends]]
        for token, ends in zip(tokens, ends_before, strict=True)
    ]
    return [shown_symbol(symbol, test.vocabulary) for symbol in symbols]


def _distinct_rows(data: Encoded, values: Floats, count: int) -> list[int]:
    """The rows with the highest values, with a repeated sequence shown once."""
    keys = data.row_keys()
    chosen: dict[bytes, int] = {}
    for row in np.argsort(-values, kind="stable"):
        if data.weights[row] and data.lengths[row] and len(chosen) < count:
            chosen.setdefault(keys[row], int(row))
    return list(chosen.values())


def _disagreements(fits: Fits, plan: Plan) -> Lines:
    if len(fits) < 2:
        return
    rows = plan.test.parts[0]
    (first, a), (second, b) = [(name, rows.totals(e.test_scores)) for name, e in list(fits.items())[:2]]
    with np.errstate(invalid="ignore"):  # a row of weight zero may be impossible under both
        gaps = a - b
    for favoured, other, lead in ((first, second, gaps), (second, first, -gaps)):
        for row in _distinct_rows(rows, lead, SHOWN_ROWS // 2):
            if lead[row] > 0:
                symbols, unit = [s for s in _written(plan, row) if s is not END], plan.first.vocabulary.unit
                text = join_symbols(symbols, unit) if unit and token_of(unit) else as_text(symbols, unit)
                yield {"sequence": text, "favoured": favoured, "other": other, "lead": lead[row]}


def _surprises(name: str, fit: Fit, plan: Plan) -> Lines:
    """The rows with the highest loss per token. By total loss, they would just be the longest."""
    rows = plan.test.parts[0]
    losses = -rows.totals(fit.test_scores) / np.maximum(rows.observed_lengths, 1)
    for rank, row in enumerate(_distinct_rows(rows, losses, SHOWN_ROWS)):
        for symbol, score in zip(_written(plan, row), fit.test_scores[rows.offsets[row] :], strict=False):
            text = None if symbol is END else str(symbol)
            line = {"rank": rank, "nats_per_token": losses[row], "symbol": text, "surprise": -score}
            yield line | {"model": name}


def _sources(fits: Fits, plan: Plan) -> dict[str | None, Encoded]:
    """The test data, under the key None, and each model's draws."""
    drawn: dict[str | None, Encoded] = {
        name: encode_draws(fit.outputs, plan) for name, fit in fits.items() if fit.outputs
    }
    return {None: plan.first.test, **drawn}


def _strips(ranking: Ranking) -> Lines:
    """Spells of test data, and of draws from the recommended, the best single and the worst model."""
    plan, train = ranking.plan, ranking.plan.first.train
    drawn = [row for row in ranking.ranked if not row.only_scores]
    singles = [row for row in drawn if row.role == Role.MODEL and ranking.test_nats(row) < np.inf]
    fits = {row.name: row.first for row in (ranking.recommended, *singles[:1], *singles[-1:])}
    steps, stride = int(min(np.quantile(train.lengths, 0.95, method="higher"), STRIP_STEPS)), 1
    if plan.kind == "panel":
        steps, stride = int(train.lengths.max()), stride_of(train)
    names = coloured_names(train)
    for name, data in _sources(fits, plan).items():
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
    symbols = plan.first.vocabulary.symbols
    counts = {
        name: np.bincount(data.tokens, data.token_weights, len(symbols))[: len(symbols)]
        for name, data in sources.items()
    }
    for outcome in np.argsort(-counts[None], kind="stable")[:SHOWN_SYMBOLS]:
        for name, own in counts.items():
            share = own[outcome] / (own.sum() or 1)
            yield {"model": name, "id": outcome, "symbol": str(symbols[outcome]), "share": share}


def _examples(fits: Fits, plan: Plan) -> Lines:
    groups, inputs = rows_by_input(plan.first), plan.first.test.given or []
    for example in np.unique(np.linspace(0, len(groups) - 1, SHOWN_ROWS).astype(int)):
        row = groups[example][0]
        text, picture = describe_input(inputs[row])
        outputs = {None: plan.first.test_corpus[row]} | {name: e.outputs[example] for name, e in fits.items()}
        for name, output in outputs.items():
            yield {
                "example": example,
                "input": text,
                "picture": picture,
                "model": name,
                "output": as_text(output),
            }

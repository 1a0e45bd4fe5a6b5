"""The tables behind the figures: where one model gains on another, and what each one writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.text import as_text
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END
from seqprob.metrics import novelty
from seqprob.report.pictures import describe_input
from seqprob.study.draws import encode_draws
from seqprob.study.entry import Entry
from seqprob.study.parts import Parts
from seqprob.study.predictions import rows_by_input

if TYPE_CHECKING:
    import pandas as pd

Entries = Mapping[str, Entry]  # of the models that finished, best holdout first
Rows = Iterator[dict[str, Any]]

SHOWN_ROWS = 8
SHOWN_TOKENS = 300
SHOWN_SYMBOLS = 30
BINS = 16


def evidence(entries: Entries, parts: Parts, rivals: list[str]) -> dict[str, pd.DataFrame]:
    """`rivals` are the models to set against each other: those of finite likelihood, less the blends."""
    import pandas as pd

    contested = {name: entries[name] for name in rivals}
    whole_sequences = not parts.running_text
    tables = {
        "curves": _curves(entries),
        "sweeps": _sweeps(entries),
        "by_position": _differences(contested, parts.test, parts.test.positions) if whole_sequences else [],
        "by_length": _differences(contested, parts.test, _token_lengths(parts.test))
        if whole_sequences
        else [],
        "disagreements": _disagreements(contested, parts),
        "surprises": _surprises(next(iter(entries.values())), parts),
    }
    if parts.test.given is None:
        sources = _sources(contested, parts)
        tables["symbols"] = _symbol_shares(sources, parts)
        tables["lengths"] = _length_shares(sources) if parts.vocabulary.end and whole_sequences else []
    else:
        tables["examples"] = _examples(entries, parts)
    return {name: table for name, rows in tables.items() if len(table := pd.DataFrame(list(rows)))}


def samples(entries: Entries, parts: Parts) -> dict[str, pd.DataFrame]:
    import pandas as pd

    tables = {}
    for name, entry in entries.items():
        if entry.outputs and parts.test.given is None:
            copies = novelty.are_copies(encode_draws(entry.outputs, parts), parts.train)
            tables[name] = pd.DataFrame({"sequence": entry.outputs, "copy": copies})
    return tables


def _curves(entries: Entries) -> Rows:
    for name, entry in entries.items():
        for number, row in enumerate(entry.fitted.details.history if entry.fitted else ()):
            for part in ("train", "valid"):
                if (nats := row.get(f"{part}_nats")) is not None and np.isfinite(nats):
                    yield {"model": name, "step": row.get("step", number), "part": part, "nats": nats}


def _sweeps(entries: Entries) -> Rows:
    for name, entry in entries.items():
        for row in entry.fitted.details.sweep if entry.fitted else ():
            outcome = {key: row[key] for key in ("stage", "valid_nats", "chosen", "error")}
            settings = ", ".join(f"{key}={value}" for key, value in row.items() if key not in outcome)
            yield {"model": name, "settings": settings} | outcome


def _token_lengths(data: Encoded) -> Ints:
    return np.repeat(data.lengths - data.vocabulary.end, data.lengths)


def _differences(entries: Entries, test: Encoded, places: Ints) -> Rows:
    """Each rival's mean log-probability per token minus the leader's, at each place or bin of places."""
    counted = test.token_weights > 0
    weights, places = test.token_weights[counted], places[counted]
    # Quantiles keep the few very long sequences from filling the figure with noise.
    edges = np.unique(np.quantile(places, np.linspace(0, 1, 2 * BINS, endpoint=False), method="lower"))
    bins = np.searchsorted(edges, places, side="right") - 1
    if len(edges) < 2 or len(entries) < 2:
        return
    totals = np.bincount(bins, weights)
    centres = np.bincount(bins, weights * places) / totals
    (leader, best), *others = entries.items()
    for name, entry in others:
        gaps = np.bincount(bins, weights * (entry.test_scores[counted] - best.test_scores[counted])) / totals
        for centre, gap in zip(centres, gaps, strict=True):
            yield {"model": name, "against": leader, "at": centre, "difference": gap}


def _written(parts: Parts, row: int) -> list[Any]:
    """The tokens of one of `test_rows` as the user wrote them, with `END`."""
    test, corpus, rows = parts.test, parts.test_corpus, parts.test_rows
    tokens = np.arange(rows.offsets[row], rows.offsets[row + 1])[:SHOWN_TOKENS]
    ends_before = (np.searchsorted(test.offsets, tokens, side="right") - 1) * parts.vocabulary.end
    return [
        END if test.tokens[token] == parts.vocabulary.end_id else corpus.symbols[corpus.codes[token - ends]]
        for token, ends in zip(tokens, ends_before, strict=True)
    ]


def _distinct_rows(data: Encoded, badness: Floats, count: int) -> list[int]:
    """The worst rows, with a repeated sequence shown once."""
    keys = data.row_keys()
    chosen: dict[bytes, int] = {}
    for row in np.argsort(-badness, kind="stable"):
        if data.weights[row] and data.lengths[row] and len(chosen) < count:
            chosen.setdefault(keys[row], int(row))
    return list(chosen.values())


def _disagreements(entries: Entries, parts: Parts) -> Rows:
    if len(entries) < 2:
        return
    rows = parts.test_rows
    (first, a), (second, b) = [(name, rows.totals(e.test_scores)) for name, e in list(entries.items())[:2]]
    with np.errstate(invalid="ignore"):  # a row of weight zero may be impossible under both
        gaps = a - b
    for favoured, other, lead in ((first, second, gaps), (second, first, -gaps)):
        for row in _distinct_rows(rows, lead, SHOWN_ROWS // 2):
            if lead[row] > 0:
                text = as_text([s for s in _written(parts, row) if s is not END], parts.vocabulary.unit)
                yield {"sequence": text, "favoured": favoured, "other": other, "lead": lead[row]}


def _surprises(entry: Entry, parts: Parts) -> Rows:
    """The least likely rows per token, since totals only measure length."""
    rows = parts.test_rows
    losses = -rows.totals(entry.test_scores) / np.maximum(rows.lengths, 1)
    for rank, row in enumerate(_distinct_rows(rows, losses, SHOWN_ROWS)):
        for symbol, score in zip(_written(parts, row), entry.test_scores[rows.offsets[row] :], strict=False):
            text = None if symbol is END else str(symbol)
            yield {"rank": rank, "nats_per_token": losses[row], "symbol": text, "surprise": -score}


def _sources(entries: Entries, parts: Parts) -> dict[str | None, Encoded]:
    """The test data, under the key None, and each model's draws."""
    drawn: dict[str | None, Encoded] = {
        name: encode_draws(entry.outputs, parts) for name, entry in entries.items() if entry.outputs
    }
    return {None: parts.test, **drawn}


def _length_shares(sources: Mapping[str | None, Encoded]) -> Rows:
    longest = int(np.quantile(sources[None].lengths, 0.99) * 1.25) + 1
    width = -(-longest // (2 * BINS))
    for name, data in sources.items():
        totals = np.bincount(
            np.minimum(data.lengths - 1, longest) // width, data.weights, longest // width + 1
        )
        for number, total in enumerate(totals):
            yield {"model": name, "length": number * width, "share": total / totals.sum()}


def _symbol_shares(sources: Mapping[str | None, Encoded], parts: Parts) -> Rows:
    symbols = parts.vocabulary.symbols
    counts = {
        name: np.bincount(data.tokens, data.token_weights, len(symbols))[: len(symbols)]
        for name, data in sources.items()
    }
    for outcome in np.argsort(-counts[None], kind="stable")[:SHOWN_SYMBOLS]:
        for name, own in counts.items():
            share = own[outcome] / (own.sum() or 1)
            yield {"model": name, "id": outcome, "symbol": str(symbols[outcome]), "share": share}


def _examples(entries: Entries, parts: Parts) -> Rows:
    groups, inputs = rows_by_input(parts), parts.test.given or []
    for example in np.unique(np.linspace(0, len(groups) - 1, SHOWN_ROWS).astype(int)):
        row = groups[example][0]
        text, picture = describe_input(inputs[row])
        outputs = {None: parts.test_corpus[row]} | {name: e.outputs[example] for name, e in entries.items()}
        for name, output in outputs.items():
            yield {
                "example": example,
                "input": text,
                "picture": picture,
                "model": name,
                "output": as_text(output),
            }

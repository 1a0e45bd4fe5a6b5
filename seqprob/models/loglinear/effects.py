"""The table of odds ratios."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.runtime import one_thread
from seqprob.data.encoded import Encoded
from seqprob.models.loglinear.contrasts import THE_REST, Contrast, contrasts_of, log_odds_ratios
from seqprob.models.loglinear.design import Design
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.regressions import Regressions
from seqprob.models.loglinear.terms import Factor, Terms

LEAST_COUNT = 3  # observed and expected together; rarer effects of the prefix are not listed
NONE = -1  # in place of an outcome's id


class Effect(NamedTuple):
    """A row of the table, with outcomes as ids."""

    term: str
    context: str
    outcome: int
    odds_ratio: float
    low: float
    high: float
    count: float  # type: ignore[assignment]
    total: float
    previous: int
    against: str
    other_count: float
    other_total: float
    p_value: float


@one_thread()
def summarise(
    terms: Terms, keys: Sequence[Ints], coefficients: Floats, penalties: Floats, data: Encoded
) -> dict[str, Any]:
    """The columns of `effects`; and the rank of the design, if there is no penalty."""
    design = Design(terms, Facts.of(data), terms.coding.matrix(data.given, len(data)), keys)
    effects = _Effects(fit := Regressions(design, coefficients, penalties, data))
    with np.errstate(over="ignore"):
        found = [effect for channel, span in design.spans() for effect in effects.after(channel, span)]
        found += effects.shared()

    order = [*terms.names, *(block.term for block in terms.blocks)]
    distinct = sorted({effect[:3]: effect for effect in found}.values(), key=lambda e: order.index(e.term))
    table: dict[str, Any] = {name: [getattr(effect, name) for effect in distinct] for name in Effect._fields}
    for name in table.keys() - {"term", "context", "against"}:
        table[name] = np.array(table[name], dtype=np.int64 if name in ("outcome", "previous") else np.float64)
    return {"effects": table, "rank": fit.rank}


class _Effects:
    def __init__(self, fit: Regressions) -> None:
        self.fit, self.design, self.terms = fit, fit.design, fit.terms
        weights, ones = fit.weights[:, None], np.ones(len(fit.design.marks))
        self.table = self.design.table(fit.coefficients)
        self.counts, self.own_counts = self.design.totals(fit.observed * weights, ones)
        self.expected, _ = self.design.totals(fit.probabilities * weights, ones)
        self.names_previous = len(np.unique(self.design.channels)) > 1

    def after(self, channel: int, span: slice) -> Iterator[Effect]:
        """The effects on what follows one symbol."""
        quadratic, rows, outcomes = self.fit.after(channel, span)
        totals = self.fit.weights[span] @ self.fit.observed[span]
        if self.names_previous:
            yield from self._of_previous(channel, span, totals)
        if np.count_nonzero(totals) < 2:
            return

        contexts, columns = np.unique(rows, return_inverse=True)
        ties, found, vectors = self.design.ties[:, contexts], [], []
        for number, block in enumerate(self.terms.blocks):
            if block.label is None or block.factor is Factor.OWN:
                continue
            first, stop = self.fit.starts[number : number + 2]
            own = contexts[(first <= contexts) & (contexts < stop)]
            keys = self.design.keys[number][own - first] // self.terms.size
            for contrast in contrasts_of(self.design, block, channel, own, keys, self.counts, totals):
                change = contrast.mix @ self.table[contrast.situations]
                logs, slopes = log_odds_ratios(change, self.expected[contrast.inside].sum(axis=0))
                direction = (contrast.mix @ ties[contrast.situations])[columns]
                likely = contrast.counts + contrast.counts.sum() * totals / totals.sum()
                for outcome in outcomes[rows == contrast.row].tolist():
                    if likely[outcome] >= LEAST_COUNT or block.factor is Factor.COVARIATES:
                        found.append((block.term, contrast, outcome, logs[outcome]))
                        vectors.append(direction * slopes[outcome, outcomes])
        if found:
            contrasts = np.transpose(vectors)
            freed = contrasts * np.equal.outer(outcomes, [outcome for _, _, outcome, _ in found])
            estimates = quadratic.estimates(contrasts, freed, cautious=self.terms.penalised)
            for (term, contrast, outcome, log), *estimate in zip(found, *estimates, strict=True):
                yield self._of_contrast(term, contrast, channel, outcome, self._interval(log, *estimate))

    def _interval(self, log: float, shift: float, error: float) -> tuple[float, float, float, float]:
        """The odds ratio, its bounds and its p-value.

        The interval is that of the data alone, stretched if need be to hold the model's own figure.
        """
        clusters, free = self.fit.clusters, log + shift
        margin = clusters.multiplier * error
        ratio, low, high = np.exp([log, np.minimum(free - margin, log), np.maximum(free + margin, log)])
        return ratio, low, high, clusters.p_value(free / error if error and free * log > 0 else 0)

    def _of_contrast(
        self, term: str, contrast: Contrast, channel: int, outcome: int, interval: Sequence[float]
    ) -> Effect:
        ratio, low, high, p_value = interval
        count, total = contrast.counts[outcome], contrast.counts.sum()
        others, other_total = contrast.other_counts[outcome], contrast.other_counts.sum()
        if contrast.is_slope:
            others = other_total = np.nan
        else:  # with an empty cell in the table of counts, the data sets no limit on that side
            low = low if count and others < other_total else 0
            high = high if others and count < total else np.inf
        place = ""
        if self.names_previous and term != "duration":
            is_start = channel == self.design.outcomes
            place = ", at the start" if is_start else f", after {self.terms.word(channel)}"
        compared = self._previous_id(channel), contrast.against, others, other_total
        return Effect(
            term, contrast.label + place, outcome, ratio, low, high, count, total, *compared, p_value
        )

    def _previous_id(self, channel: int) -> int:
        return channel if self.terms.is_crossed and channel < self.design.outcomes else NONE

    def _of_previous(self, channel: int, span: slice, inside: Floats) -> Iterator[Effect]:
        """Every other term acts within the previous symbol, so its own effect is that of the plain counts."""
        observed = self.fit.observed
        outside = self.fit.weights @ observed - inside
        cells = np.array([inside, inside.sum() - inside, outside, outside.sum() - outside])
        is_full = np.all(cells > 1e-9, axis=0)
        cells = np.where(is_full, cells, np.maximum(cells, 0) + 0.5)  # Haldane's correction
        logs = np.log(cells[0] * cells[3] / (cells[1] * cells[2]))
        influence = np.where(observed, -1 / cells[2], 1 / cells[3])
        influence[span] = np.where(observed[span], 1 / cells[0], -1 / cells[1])
        errors = np.linalg.norm(self.fit.clusters.adder(slice(None)) @ influence, axis=0)
        plain = np.sqrt(np.sum(1 / cells, axis=0))
        errors = np.where(is_full & (not self.terms.penalised), errors, np.maximum(errors, plain))
        context = str([*self.terms.vocabulary.outcomes, "the start"][channel])
        for outcome in np.flatnonzero(inside).tolist():
            ratio, low, high, p_value = self._interval(logs[outcome], 0, errors[outcome])
            figures = ratio, low, high if is_full[outcome] else np.inf, inside[outcome], inside.sum()
            compared = self._previous_id(channel), "any other", max(outside[outcome], 0), outside.sum()
            yield Effect("previous", context, outcome, *figures, *compared, p_value)

    def shared(self) -> Iterator[Effect]:
        """Those that are the same for every outcome. Call it last."""
        design, shared = self.design, self.fit.shared
        if not len(shared):
            return
        quadratic, blocks = self.fit.of_shared(), design.block_of[design.split + shared]
        ties = design.own_ties[:, shared]
        _, chances = design.totals(np.repeat(self.fit.weights[:, None], design.outcomes, axis=1))
        together = (ties.T @ ties.multiply(self.own_counts[:, None])).toarray()  # how often two levels came
        counts, totals = together.diagonal(), ties.T @ chances
        terms = np.array([self.terms.blocks[number].term for number in blocks])
        keys = np.concatenate([design.keys[number] for number in np.unique(blocks)]) // self.terms.size
        for place, (number, key) in enumerate(zip(blocks.tolist(), keys.tolist(), strict=True)):
            block = self.terms.blocks[number]
            # A match stands against none. Every outcome that has occurred has a level of the others.
            is_match = block.term == "repeat"
            others = (blocks == number) & (np.arange(len(shared)) != place) & (not is_match)
            label = block.label(key) if block.label else ""
            if not label or counts[place] < LEAST_COUNT or not (is_match or counts @ others):
                continue
            # The term's other blocks go along with this one, as they do in the data.
            contrast = together[place] / counts[place] - others @ together / (counts @ others or 1)
            contrast = (contrast * (terms == block.term))[:, None]
            estimate = quadratic.estimates(contrast, contrast, cautious=self.terms.penalised)
            ratio, low, high, p_value = self._interval(*np.ravel([quadratic.weights @ contrast, *estimate]))
            sizes = (np.nan, np.nan) if is_match else (float(counts @ others), float(totals @ others))
            rest = "no match" if is_match else THE_REST, *sizes
            figures = ratio, low, high, counts[place], totals[place]
            yield Effect(block.term, label, NONE, *figures, NONE, *rest, p_value)

"""The table of odds ratios, each a contrast of one context against its reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.names import term_of
from seqprob.models.loglinear.regressions import Regressions
from seqprob.models.loglinear.terms import Block, Factor, Terms
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.runtime import one_thread

THE_REST = "the average of the others"

MIN_COUNT = 3  # observed and expected together; rarer effects of the prefix are not listed
NONE = -1  # in place of an outcome's id


class Contrast(NamedTuple):
    """A context against its reference. The logits differ by `coefficients @ table[situations]`."""

    row: int  # of the context's own weights
    label: str
    against: str
    situations: Ints
    coefficients: Floats
    inside: Ints  # the situations of the context
    counts: Floats  # of each outcome in them
    other_counts: Floats  # and in what they are compared with
    is_slope: bool = False


class Interval(NamedTuple):
    odds_ratio: float
    low: float
    high: float
    p_value: float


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
    design = DesignMatrix(terms, Facts.of(data), terms.coding.matrix(data), keys)
    fit = Regressions(design, coefficients, penalties, data)
    effects = _Effects(fit)
    with np.errstate(over="ignore"):
        found = [effect for stratum, span in design.spans() for effect in effects.of_stratum(stratum, span)]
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
        self.overall = fit.weights @ fit.observed
        self.names_previous = len(np.unique(self.design.strata)) > 1

    def of_stratum(self, stratum: int, span: slice) -> Iterator[Effect]:
        """The effects on what follows one symbol."""
        situations, layout = self.design.of_stratum(span)
        quadratic, rows, outcomes = self.fit.of_stratum(stratum, span, layout)
        totals = self.fit.weights[span] @ self.fit.observed[span]
        if self.names_previous:
            yield from self._of_previous(stratum, span, totals)
        if np.count_nonzero(totals) < 2:
            return

        weights, ones = self.fit.weights[span, None], np.ones(len(layout.marks.values))
        table = layout.table(self.fit.coefficients)
        counts = layout.totals(self.fit.observed[span] * weights, ones).table
        expected = layout.totals(self.fit.probabilities[span] * weights, ones).table
        contexts, columns = np.unique(rows, return_inverse=True)
        incidence, found, vectors = layout.incidence[:, contexts], [], []
        for number, block in enumerate(self.terms.blocks):
            if block.label is None or block.factor is Factor.OWN:
                continue
            first, stop = self.fit.starts[number : number + 2]
            own = contexts[(first <= contexts) & (contexts < stop)]
            keys = self.design.keys[number][own - first] // self.terms.size
            for contrast in _contrasts_of(self.design, block, situations, own, keys, counts, totals):
                wanted = outcomes[rows == contrast.row]
                if block.factor is not Factor.COVARIATES:
                    likely = contrast.counts + contrast.counts.sum() * totals / totals.sum()
                    wanted = wanted[likely[wanted] >= MIN_COUNT]
                if not len(wanted):
                    continue
                change = contrast.coefficients @ table[contrast.situations]
                logs, slopes = _log_odds_ratios(change, expected[contrast.inside].sum(axis=0), wanted)
                direction = (contrast.coefficients @ incidence[contrast.situations])[columns]
                for outcome, log, slope in zip(wanted.tolist(), logs, slopes, strict=True):
                    found.append((block.term, contrast, outcome, log))
                    vectors.append(direction * slope[outcomes])
        if found:
            contrasts = np.transpose(vectors)
            freed = contrasts * np.equal.outer(outcomes, [outcome for _, _, outcome, _ in found])
            estimates = quadratic.estimates(contrasts, freed, conservative=self.terms.penalised)
            for (term, contrast, outcome, log), *estimate in zip(found, *estimates, strict=True):
                yield self._of_contrast(term, contrast, stratum, outcome, self._interval(log, *estimate))

    def _interval(self, log: float, shift: float, error: float) -> Interval:
        """From the model's log odds ratio, and the `Estimates` of it without the penalty.

        The interval is centred on the unpenalised estimate, and widened if need be to hold the model's own.
        """
        clusters, free = self.fit.clusters, log + shift
        margin = clusters.multiplier * error
        ratio, low, high = np.exp([log, np.minimum(free - margin, log), np.maximum(free + margin, log)])
        standard_errors = free / error if error and free * log > 0 else 0
        return Interval(ratio, low, high, clusters.p_value(standard_errors))

    def _of_contrast(
        self, term: str, contrast: Contrast, stratum: int, outcome: int, interval: Interval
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
            is_start = stratum == self.design.outcomes
            place = ", at the start" if is_start else f", after {self.terms.word(stratum)}"
        return Effect(
            term=term,
            context=contrast.label + place,
            outcome=outcome,
            odds_ratio=ratio,
            low=low,
            high=high,
            count=count,
            total=total,
            previous=self._previous_id(stratum),
            against=contrast.against,
            other_count=others,
            other_total=other_total,
            p_value=p_value,
        )

    def _previous_id(self, stratum: int) -> int:
        return stratum if self.terms.is_crossed and stratum < self.design.outcomes else NONE

    def _of_previous(self, stratum: int, span: slice, inside: Floats) -> Iterator[Effect]:
        """Odds ratios of the plain 2 × 2 counts, since every other term acts within the previous symbol."""
        came, outside = np.flatnonzero(inside), self.overall - inside
        observed = self.fit.observed[:, came]
        cells = np.array([inside, inside.sum() - inside, outside, outside.sum() - outside])[:, came]
        is_full = np.all(cells > 1e-9, axis=0)
        cells = np.where(is_full, cells, np.maximum(cells, 0) + 0.5)  # Haldane's correction
        logs = np.log(cells[0] * cells[3] / (cells[1] * cells[2]))
        influence = np.where(observed, -1 / cells[2], 1 / cells[3])
        influence[span] = np.where(observed[span], 1 / cells[0], -1 / cells[1])
        errors = np.linalg.norm(self.fit.clusters.summing_matrix(slice(None)) @ influence, axis=0)
        plain = np.sqrt(np.sum(1 / cells, axis=0))
        errors = np.where(is_full & (not self.terms.penalised), errors, np.maximum(errors, plain))
        context = str([*self.terms.vocabulary.outcomes, "the start"][stratum])
        for place, outcome in enumerate(came.tolist()):
            ratio, low, high, p_value = self._interval(logs[place], 0, errors[place])
            yield Effect(
                term="previous",
                context=context,
                outcome=outcome,
                odds_ratio=ratio,
                low=low,
                high=high if is_full[place] else np.inf,
                count=inside[outcome],
                total=inside.sum(),
                previous=self._previous_id(stratum),
                against="any other",
                other_count=max(outside[outcome], 0),
                other_total=outside.sum(),
                p_value=p_value,
            )

    def shared(self) -> Iterator[Effect]:
        """The effects whose weights all outcomes share. Call it after every `of_stratum`."""
        design, shared = self.design, self.fit.shared
        if not len(shared):
            return
        quadratic, blocks = self.fit.of_shared(), design.block_of[design.split + shared]
        incidence = self.fit.shared_incidence
        weights, cells = self.fit.weights, design.cells
        chances = np.bincount(cells.ravel(), np.repeat(weights, design.outcomes), design.own_size)
        came = np.bincount(cells[self.fit.observed > 0], weights, design.own_size)
        # How often the outcome that came had each pair of levels.
        together = (incidence.T @ incidence.multiply(came[:, None])).toarray()
        counts, totals = together.diagonal(), incidence.T @ chances
        terms = np.array([self.terms.blocks[number].term for number in blocks])
        keys = np.concatenate([design.keys[number] for number in np.unique(blocks)]) // self.terms.size
        for place, (number, key) in enumerate(zip(blocks.tolist(), keys.tolist(), strict=True)):
            block = self.terms.blocks[number]
            # A match is compared with no match. In other blocks, a level is compared with the other levels.
            is_match = block.term == "repeat"
            others = (blocks == number) & (np.arange(len(shared)) != place) & (not is_match)
            label = block.label(key) if block.label else ""
            if not label or counts[place] < MIN_COUNT or not (is_match or counts @ others):
                continue
            # The term's other blocks vary with this one, in the proportions that the data has.
            contrast = together[place] / counts[place] - others @ together / (counts @ others or 1)
            contrast = (contrast * (terms == block.term))[:, None]
            estimate = quadratic.estimates(contrast, contrast, conservative=self.terms.penalised)
            ratio, low, high, p_value = self._interval(*np.ravel([quadratic.weights @ contrast, *estimate]))
            yield Effect(
                term=block.term,
                context=label,
                outcome=NONE,
                odds_ratio=ratio,
                low=low,
                high=high,
                count=counts[place],
                total=totals[place],
                previous=NONE,
                against="no match" if is_match else THE_REST,
                other_count=np.nan if is_match else float(counts @ others),
                other_total=np.nan if is_match else float(totals @ others),
                p_value=p_value,
            )


def _contrasts_of(
    design: DesignMatrix,
    block: Block,
    situations: Ints,
    rows: Ints,
    contexts: Ints,
    counts: Floats,
    totals: Floats,
) -> Iterator[Contrast]:
    """The contrast of each of these contexts of the block, within one stratum.

    `situations` has the ids of the stratum's own, and a contrast refers to them by their places in it.
    `counts` is (situations, outcomes), and `totals` is the stratum's (outcomes,).
    """
    assert block.label is not None
    if not len(rows):
        return
    every, levels, _ = design.situations[block.factor]  # their ids are consecutive
    ids = np.flatnonzero((every[0] <= situations) & (situations <= every[-1]))
    found = block.contexts(levels[situations[ids] - every[0]])
    sizes = counts[ids].sum(axis=1)
    covariate = next((c for c in design.terms.coding.covariates if term_of(c.name) == block.term), None)
    for row, context in zip(rows.tolist(), contexts.tolist(), strict=True):
        is_inside = found == context
        own = counts[ids[is_inside]].sum(axis=0)
        coefficients, others, is_slope = is_inside * 1.0, totals - own, False
        if covariate and covariate.mean is not None:
            is_slope = context == 0  # a number's other context is the empty cell
            against = "as it is" if is_slope else "its mean"
            if is_slope:
                coefficients = coefficients * covariate.step / covariate.sd
        elif covariate:
            reference = int(found[found >= 0].min())
            coefficients -= found == reference
            others, against = counts[ids[found == reference]].sum(axis=0), block.label(reference)
        elif block.factor is Factor.SEEN:
            against = "fewer times" if block.name == "again" else "not yet"
        else:
            coefficients = np.where(is_inside, sizes / own.sum(), -sizes / max(others.sum(), 1e-300))
            against = THE_REST
        label = block.label(context)
        if is_slope or (label and coefficients.any() and others.sum() > 1e-9 * totals.sum()):
            used, others = coefficients != 0, np.where(others > 1e-9 * totals, others, 0)
            yield Contrast(
                row, label, against, ids[used], coefficients[used], ids[is_inside], own, others, is_slope
            )


def _log_odds_ratios(change: Floats, expected: Floats, wanted: Ints) -> tuple[Floats, Floats]:
    """The log odds ratio of each `wanted` outcome against all the others together.

    `change` is the difference in the logits, and `expected` the counts expected with it, both (outcomes,).
    Also returns each log odds ratio as a linear contrast of `change`, (wanted, outcomes), for its error.
    """
    rest = wanted[:, None] != np.arange(len(change))
    after = rest * np.maximum(expected, 1e-300)
    before = after * np.exp(change.min() - change)
    logs = change[wanted] - change.min() + np.log(before.sum(axis=1) / after.sum(axis=1))
    # Weighting each other outcome by the lesser of its two shares keeps rare ones from inflating the error.
    shares = np.minimum(*(each / each.sum(axis=1, keepdims=True) for each in (before, after)))
    return logs, 1 - rest - shares / shares.sum(axis=1, keepdims=True)

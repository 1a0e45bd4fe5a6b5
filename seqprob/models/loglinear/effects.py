"""The table of odds ratios, each a contrast of one context against its reference."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.covariates import spelling
from seqprob.data.encoded import Encoded
from seqprob.models.covariates import CovariateCoding
from seqprob.models.loglinear.design import DesignMatrix
from seqprob.models.loglinear.names import SLOPE, term_of
from seqprob.models.loglinear.regressions import Clusters, Regressions
from seqprob.models.loglinear.terms import BENDS, Block, Factor, Terms
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.runtime import one_thread

THE_REST = "the average of the others"

MIN_COUNT = 3  # observed and expected together; rarer effects of the prefix are not listed
BENT = 0.003  # the p-value of a bend, under which a number's effect is told by ranges
NONE = -1  # in place of an outcome's id

# The rows of a table of tallies, which has a column for each outcome.
WEIGHTED, WHOLE, EXPECTED = range(3)


class Contrast(NamedTuple):
    """A context against its reference. The logits differ by `coefficients @ table[situations]`."""

    row: int  # of the context's own weights
    label: str
    against: str
    situations: Ints
    coefficients: Floats
    inside: Floats  # the tallies of the context
    outside: Floats  # and of what it is compared with
    is_range: bool = False


class Interval(NamedTuple):
    odds_ratio: float
    low: float
    high: float
    p_value: float

    @classmethod
    def around(cls, log: float, error: float, clusters: Clusters) -> Interval:
        margin = clusters.multiplier * error
        ratio, low, high = np.exp([log, log - margin, log + margin])
        return cls(ratio, low, high, clusters.p_value(log / error if error else 0))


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
    share: float
    other_share: float
    level: str


@one_thread()
def summarise(
    terms: Terms, keys: Sequence[Ints], coefficients: Floats, penalties: Floats, data: Encoded
) -> dict[str, Any]:
    """The columns of `effects`; and the rank of the design, if there is no penalty."""
    fit = Regressions(terms, keys, coefficients, penalties, data)
    effects = _Effects(fit, data)
    with np.errstate(over="ignore", invalid="ignore"):
        found = [effect for stratum in fit.design.spans() for effect in effects.of_stratum(*stratum)]
        found += effects.shared()

    order = [*terms.names, *(block.term for block in terms.blocks)]
    distinct = sorted({effect[:3]: effect for effect in found}.values(), key=lambda e: order.index(e.term))
    table: dict[str, Any] = {name: [getattr(effect, name) for effect in distinct] for name in Effect._fields}
    for name in table.keys() - {"term", "context", "against", "level"}:
        table[name] = np.array(table[name], dtype=np.int64 if name in ("outcome", "previous") else np.float64)
    return {"effects": table, "rank": fit.rank}


def _effect(
    names: tuple[str, str, str], place: str, ids: tuple[int, int], interval: Interval, cells: Floats
) -> Effect:
    """`names` are the term, the level and its reference, and `ids` the outcome and the previous symbol.

    `cells` is (2, 2, tallies): inside and outside the context; the outcome's tally, and that of all outcomes.
    """
    (term, level, against), (outcome, previous), (ratio, low, high, p_value) = names, ids, interval
    counts, others = cells[..., WHOLE].round()
    share, other = cells[:, 0, WEIGHTED] / cells[:, 1, WEIGHTED]
    if not np.isnan(other):  # with an empty cell in the table of counts, the data sets no limit on that side
        low = low if share > 1e-9 and other < 1 - 1e-9 else 0
        high = high if other > 1e-9 and share < 1 - 1e-9 else np.inf
    figures = [ratio, low, high, *counts, previous, against, *others, p_value, share, other]
    return Effect._make([term, level + place, outcome, *figures, level])


def _cells(inside: Floats, outside: Floats, outcome: int) -> Floats:
    return np.array([[each[:, outcome], each.sum(axis=1)] for each in (inside, np.maximum(outside, 0))])


def _pairs(coding: CovariateCoding, data: Encoded) -> Iterator[tuple[str, list[str]]]:
    """The numbers that have just two values, such as 0 and 1. They are told as levels, and not by a slope."""
    for name in (each.name for each in coding.covariates if each.mean is not None):
        values = data.covariate_at_steps(name).tolist() if name in data.paths else coding.values(data, name)
        if len(numbers := sorted({value for value in values if isinstance(value, float)})) == 2:
            yield term_of(name), list(map(spelling, numbers))


class _Effects:
    def __init__(self, fit: Regressions, data: Encoded) -> None:
        self.fit, self.design, self.terms = fit, fit.design, fit.terms
        self.overall = self._tallies(slice(None)).sum(axis=1)
        self.names_previous = len(np.unique(self.design.strata)) > 1
        self.pairs = dict(_pairs(self.terms.coding, data))

    def _tallies(self, span: slice) -> Floats:
        """(tallies, tokens, outcomes)."""
        weights, observed = self.fit.weights[span, None], self.fit.observed[span]
        whole = observed * self.fit.counts[span, None]
        return np.array([observed * weights, whole, self.fit.probabilities[span] * weights])

    def of_stratum(self, stratum: int, span: slice) -> Iterator[Effect]:
        """The effects on what follows one symbol."""
        situations, layout = self.design.of_stratum(span)
        quadratic, rows, outcomes = self.fit.of_stratum(stratum, span, layout)
        by_token = self._tallies(span)
        totals = by_token.sum(axis=1)
        if self.names_previous:
            yield from self._of_previous(stratum, span, totals)
        if np.count_nonzero(totals[WEIGHTED]) < 2:
            return

        table, ones = layout.table(self.fit.coefficients), np.ones(len(layout.marks.values))
        tallies = np.stack([layout.totals(each, ones).table for each in by_token], axis=1)
        contexts, columns = np.unique(rows, return_inverse=True)
        incidence, shares = layout.incidence[:, contexts].toarray(), totals[WEIGHTED] / totals[WEIGHTED].sum()
        contrasts = []
        for number, block in enumerate(self.terms.blocks):
            if block.label is not None and block.factor is not Factor.OWN:
                first, stop = self.fit.starts[number : number + 2]
                own = contexts[(first <= contexts) & (contexts < stop)]
                keys = self.design.keys[number][own - first] // self.terms.size
                made = list(_contrasts_of(self.design, block, situations, own, keys, tallies, totals))
                if made and block.name.startswith(BENDS):
                    made += self._ranges(block.term, made[0].row, span, situations, by_token)
                elif made and made[0].against == SLOPE and block.term in self.pairs:
                    made[:1] = self._ranges(block.term, made[0].row, span, situations, by_token)
                contrasts += [(block, contrast) for contrast in made]

        for term, own_contrasts in groupby(contrasts, lambda pair: pair[0].term):
            found, vectors = [], []
            for block, contrast in own_contrasts:
                wanted, counts = outcomes[rows == contrast.row], contrast.inside[WEIGHTED]
                if block.factor is not Factor.COVARIATES:
                    wanted = wanted[(counts + counts.sum() * shares)[wanted] >= MIN_COUNT]
                if not len(wanted):
                    continue
                change = contrast.coefficients @ table[contrast.situations]
                logs, slopes = _log_odds_ratios(change, contrast.inside[EXPECTED], wanted)
                direction = (contrast.coefficients @ incidence[contrast.situations])[columns]
                found += [
                    (contrast, outcome, log) for outcome, log in zip(wanted.tolist(), logs, strict=True)
                ]
                vectors += list(direction * slopes[:, outcomes])
            if found:
                clusters, matrix = self.fit.clusters_of.get(term, self.fit.clusters), np.transpose(vectors)
                freed = matrix * np.equal.outer(outcomes, [outcome for _, outcome, _ in found])
                estimates = quadratic.estimates(matrix, freed, clusters, conservative=self.terms.penalised)
                yield from self._of_term(term, stratum, found, zip(*estimates, strict=True), clusters)

    def _of_term(
        self,
        term: str,
        stratum: int,
        found: Sequence[tuple[Contrast, int, float]],
        estimates: Iterator[tuple[float, float]],
        clusters: Clusters,
    ) -> Iterator[Effect]:
        """A number has its slope where a line fits, and otherwise its ranges."""
        place, effects, bent = "", [], set()
        if self.names_previous and term != "duration":
            is_start = stratum == self.design.outcomes
            place = ", at the start" if is_start else f", after {self.terms.word(stratum)}"
        for (contrast, outcome, log), (shift, error) in zip(found, estimates, strict=True):
            cells = _cells(contrast.inside, contrast.outside, outcome)
            if contrast.against != SLOPE and self.terms.penalised:
                shift, error = _in_counts(shift, error, cells[..., EXPECTED])
            interval = Interval.around(log + shift, error, clusters)
            if contrast.label != BENDS:
                names, ids = (term, contrast.label, contrast.against), (outcome, self._previous_id(stratum))
                effects.append((contrast, _effect(names, place, ids, interval, cells)))
            elif interval.p_value < BENT:
                bent.add(outcome)
        for contrast, effect in effects:
            if not (contrast.against == SLOPE if effect.outcome in bent else contrast.is_range):
                yield effect

    def _ranges(self, term: str, row: int, span: slice, situations: Ints, tallies: Floats) -> list[Contrast]:
        """Each range of a number against the lowest."""
        coding = self.terms.coding
        place = [term_of(each.name) for each in coding.covariates].index(term)
        covariate, own = coding.covariates[place], coding.spans[place]
        columns, weights = self.fit.covariates[self.fit.rows[span], own], self.fit.weights[span]
        is_pair = term in self.pairs  # its values lie on either side of its mean
        cuts = [0] if is_pair else (np.array(covariate.knots[1:-1]) - covariate.mean) / covariate.sd
        ranges = np.searchsorted(cuts, columns[:, 0], side="right")
        ranges[columns[:, 1 : 1 + len(covariate.levels)].any(axis=1)] = -1  # the empty cell
        ids, levels = _of_factor(self.design, Factor.COVARIATES, situations)
        is_own = (own.start <= levels) & (levels < own.stop)
        ids, columns = ids[is_own], columns[:, levels[is_own] - own.start]
        (against, start, outside), *others = (
            (label, np.average(columns[here], 0, weights[here]), tallies[:, here].sum(axis=1))
            for number, label in enumerate(self.pairs.get(term) or covariate.ranges)
            if (here := ranges == number).any()
        )
        return [
            Contrast(row, label, against, ids, mean - start, inside, outside, is_range=not is_pair)
            for label, mean, inside in others
        ]

    def _previous_id(self, stratum: int) -> int:
        return stratum if self.terms.is_crossed and stratum < self.design.outcomes else NONE

    def _of_previous(self, stratum: int, span: slice, tallies: Floats) -> Iterator[Effect]:
        """Odds ratios of the plain 2 × 2 counts, since every other term acts within the previous symbol."""
        inside, outside = tallies[WEIGHTED], (self.overall - tallies)[WEIGHTED]
        came = np.flatnonzero(inside)
        observed = self.fit.observed[:, came]
        cells = np.array([inside, inside.sum() - inside, outside, outside.sum() - outside])[:, came]
        is_full = np.all(cells > 1e-9, axis=0)
        cells = np.where(is_full, cells, np.maximum(cells, 0) + 0.5)  # Haldane's correction
        logs = np.log(cells[0] * cells[3] / (cells[1] * cells[2]))
        influence = np.where(observed, -1 / cells[2], 1 / cells[3])
        influence[span] = np.where(observed[span], 1 / cells[0], -1 / cells[1])
        errors = np.linalg.norm(self.fit.clusters.summing @ influence, axis=0)
        plain = np.sqrt(np.sum(1 / cells, axis=0))
        errors = np.where(is_full & (not self.terms.penalised), errors, np.maximum(errors, plain))
        errors /= np.sqrt(max(self.fit.informative[span].sum() / inside.sum(), 1e-6))
        names = "previous", str([*self.terms.vocabulary.outcomes, "the start"][stratum]), "any other"
        for outcome, log, error in zip(came.tolist(), logs, errors, strict=True):
            interval, ids = (
                Interval.around(log, error, self.fit.clusters),
                (outcome, self._previous_id(stratum)),
            )
            yield _effect(names, "", ids, interval, _cells(tallies, self.overall - tallies, outcome))

    def shared(self) -> Iterator[Effect]:
        """The effects whose weights all outcomes share. Call it after every `of_stratum`."""
        design, shared, clusters = self.design, self.fit.shared, self.fit.clusters
        if not len(shared):
            return
        quadratic, blocks = self.fit.of_shared(), design.block_of[design.split + shared]
        incidence, outcomes = self.fit.shared_incidence, design.cells[self.fit.observed > 0]
        came, chances = (
            np.array(
                [
                    np.bincount(cells, w.repeat(times), design.own_size)
                    for w in (self.fit.weights, self.fit.counts)
                ]
            )
            for cells, times in ((outcomes, 1), (design.cells.ravel(), design.outcomes))
        )
        tallies = np.stack([incidence.T @ came.T, incidence.T @ chances.T], axis=1)  # (levels, 2, tallies)
        # How often the outcome that came had each pair of levels.
        together = (incidence.T @ incidence.multiply(came[WEIGHTED, :, None])).toarray()
        counts = together.diagonal()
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
            (shift,), (error,) = quadratic.estimates(
                contrast, contrast, clusters, conservative=self.terms.penalised
            )
            interval = Interval.around(quadratic.weights @ contrast[:, 0] + shift, error, clusters)
            cells = np.array([tallies[place], tallies[others].sum(axis=0) + (np.nan if is_match else 0)])
            names = block.term, label, "no match" if is_match else THE_REST
            yield _effect(names, "", (NONE, NONE), interval, cells)


def _in_counts(shift: float, error: float, expected: Floats) -> tuple[float, float]:
    """Newton's step in the log odds overshoots if an outcome is rare, so take the same step in the counts.

    `expected` is (2, 2): inside and outside the context; the outcome's count, and the total.
    """
    table = np.maximum([expected[:, 0], expected[:, 1] - expected[:, 0]], 1e-9).ravel()
    signs, variance = np.array([1, -1, -1, 1]), np.sum(1 / table)
    moved = np.maximum(table + signs * shift / variance, np.minimum(table, 0.5))
    return signs @ np.log(moved / table), error * max(np.sum(1 / moved) / variance, 1) ** 0.5


def _of_factor(design: DesignMatrix, factor: Factor, situations: Ints) -> tuple[Ints, Ints]:
    """Which of a stratum's `situations` are this factor's, and their levels."""
    every, levels, _ = design.situations[factor]  # their ids are consecutive
    ids = np.flatnonzero((every[0] <= situations) & (situations <= every[-1]))
    return ids, levels[situations[ids] - every[0]]


def _contrasts_of(
    design: DesignMatrix,
    block: Block,
    situations: Ints,
    rows: Ints,
    contexts: Ints,
    tallies: Floats,
    totals: Floats,
) -> Iterator[Contrast]:
    """The contrast of each of these contexts of the block, within one stratum.

    `situations` has the ids of the stratum's own, and a contrast refers to them by their places in it.
    `tallies` has a table for each of them, and `totals` is the stratum's.
    """
    assert block.label is not None
    if not len(rows):
        return
    ids, levels = _of_factor(design, block.factor, situations)
    found, sizes = block.contexts(levels), tallies[ids, WEIGHTED].sum(axis=1)
    covariate = next((c for c in design.terms.coding.covariates if term_of(c.name) == block.term), None)
    for row, context in zip(rows.tolist(), contexts.tolist(), strict=True):
        is_inside, label = found == context, block.label(context)
        own = tallies[ids[is_inside]].sum(axis=0)
        coefficients, others = is_inside * 1.0, totals - own
        if covariate and covariate.mean is not None:
            against = "its mean"  # of the empty cell
            if context == 0 or label == BENDS:
                against, others = SLOPE, np.full(own.shape, np.nan)
                coefficients *= 1 if label == BENDS else covariate.step / covariate.sd
        elif covariate:
            reference = int(found[found >= 0].min())
            coefficients -= found == reference
            others, against = tallies[ids[found == reference]].sum(axis=0), block.label(reference)
        elif block.factor is Factor.SEEN:
            against = "fewer times" if block.name == "again" else "not yet"
        else:
            inside, outside = (max(each[WEIGHTED].sum(), 1e-300) for each in (own, others))
            coefficients, against = np.where(is_inside, sizes / inside, -sizes / outside), THE_REST
        is_alone = np.any(np.sum([own, others], axis=2)[:, WEIGHTED] <= 1e-9 * totals[WEIGHTED].sum())
        if label and (used := coefficients != 0).any() and not is_alone:
            yield Contrast(row, label, against, ids[used], coefficients[used], own, others)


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

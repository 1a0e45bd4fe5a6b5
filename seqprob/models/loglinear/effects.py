"""The table of odds ratios.

After each previous symbol the model is a multinomial regression, small enough for its Hessian to be written
out. The weights that all outcomes share join those regressions, and are solved for last.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from seqprob.base.arrays import Floats, Ints, offsets_of
from seqprob.data.encoded import Encoded
from seqprob.models.loglinear.contrasts import THE_REST, Contrast, contrasts_of, log_odds_ratios
from seqprob.models.loglinear.design import Design
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.intervals import Clusters, Quadratic
from seqprob.models.loglinear.terms import Factor, Terms

COLUMNS = ("term", "context", "outcome", "odds_ratio", "low", "high", "count", "previous", "against")
WORK, SIZES = 2e10, (200, 1200)  # tokens × weights²; the fewest and most weights in one regression
LEAST_COUNT = 3  # observed and expected together; rarer effects of the prefix are not listed
NONE = -1  # in place of an outcome's id

Lines = Iterator[dict[str, Any]]


def summarise(
    terms: Terms, keys: Sequence[Ints], coefficients: Floats, penalties: Floats, data: Encoded
) -> dict[str, Any]:
    """The columns of `effects`, with outcomes as ids; and the rank of the design, if there is no penalty."""
    design = Design(terms, Facts.of(data), terms.coding.matrix(data.given, len(data)), keys)
    analysis = _Analysis(design, coefficients, penalties, data)
    lines = [line for channel, span in design.spans() for line in analysis.after(channel, span)]
    lines += analysis.shared_effects()

    order = {
        name: rank for rank, name in enumerate([*terms.names, *(block.term for block in terms.blocks)][::-1])
    }
    lines.sort(key=lambda line: -order[line["term"]])
    lines = list({(x["term"], x["context"], x["outcome"]): x for x in lines}.values())
    table: dict[str, Any] = {name: [line[name] for line in lines] for name in COLUMNS}
    for name in ("outcome", "previous", "count"):
        table[name] = np.array(table[name], dtype=np.float64 if name == "count" else np.int64)
    with np.errstate(over="ignore"):
        table |= {name: np.exp(table[name], dtype=np.float64) for name in ("odds_ratio", "low", "high")}
    return {"effects": table, "rank": analysis.rank}


class _Analysis:
    def __init__(self, design: Design, coefficients: Floats, penalties: Floats, data: Encoded) -> None:
        self.design, self.terms, self.coefficients = design, design.terms, coefficients
        self.ridge, self.clusters = penalties[design.block_of], Clusters.of(data, design.order)
        self.weights, self.probabilities = (
            data.token_weights[design.order],
            np.exp(design.log_probs(coefficients)),
        )
        self.observed = np.zeros_like(self.probabilities)
        self.observed[np.arange(len(self.weights)), data.tokens[design.order]] = 1
        self.information = design.information(self.probabilities, self.weights)
        self.table, ones = design.table(coefficients), np.ones(len(design.marks))
        self.counts, self.own_counts = design.totals(self.observed * self.weights[:, None], ones)
        self.expected, _ = design.totals(self.probabilities * self.weights[:, None], ones)
        self.size = int(np.clip((WORK / len(self.weights)) ** 0.5, *SIZES))
        self.names_previous = len(np.unique(design.channels)) > 1
        self.rank = 0

        # Where each block's contexts begin: in the rows of the weights, and then from `split` on.
        self.starts = offsets_of(np.array(list(map(len, design.keys))))
        listed = [
            n for n, block in enumerate(self.terms.blocks) if block.factor is Factor.OWN and block.label
        ]
        self.shared = np.flatnonzero(np.isin(design.block_of[design.split :], listed))
        self.shared_information = np.zeros((len(self.shared),) * 2)
        self.shared_gradient = np.zeros(len(self.shared))
        self.shared_scores = np.zeros((self.clusters.labels.max() + 1, len(self.shared)))

    def after(self, channel: int, span: slice) -> Lines:
        """The effects on what follows one symbol."""
        totals = self.weights[span] @ self.observed[span]
        rows, outcomes = self._cells(channel, np.flatnonzero(totals))
        contexts, columns = np.unique(rows, return_inverse=True)
        quadratic = self._regression(
            span, contexts, columns, outcomes, rows * self.design.outcomes + outcomes
        )
        if not self.terms.penalised:
            self.rank += quadratic.rank
        if self.names_previous:
            yield from self._previous(channel, span)
        if np.count_nonzero(totals) < 2:
            return

        ties, found, vectors = self.design.ties[:, contexts], [], []
        for number, block in enumerate(self.terms.blocks):
            if block.label is None or block.factor is Factor.OWN:
                continue
            own = contexts[(self.starts[number] <= contexts) & (contexts < self.starts[number + 1])]
            keys = self.design.keys[number][own - self.starts[number]] // self.terms.size
            for contrast in contrasts_of(self.design, block, channel, own, keys, self.counts, totals):
                change = contrast.mix @ self.table[contrast.situations]
                logs, slopes = log_odds_ratios(change, self.expected[contrast.inside].sum(axis=0))
                direction = (contrast.mix @ ties[contrast.situations])[columns]
                for outcome in outcomes[rows == contrast.row].tolist():
                    likely = contrast.counts[outcome] + contrast.counts.sum() * totals[outcome] / totals.sum()
                    if likely >= LEAST_COUNT or block.factor is Factor.COVARIATES:
                        found.append((block.term, contrast, outcome, logs[outcome]))
                        vectors.append(direction * slopes[outcome, outcomes])
        if found:
            contrasts = np.transpose(vectors)
            freed = contrasts * np.equal.outer(outcomes, [outcome for _, _, outcome, _ in found])
            estimates = quadratic.estimates(contrasts, freed, cautious=self.terms.penalised)
            for (term, contrast, outcome, log), shift, error in zip(found, *estimates, strict=True):
                yield self._line(term, contrast, channel, outcome, log, shift, error)

    def _cells(self, channel: int, outcomes: Ints) -> tuple[Ints, Ints]:
        """The row and outcome of the weights to estimate: the best known, if there are too many."""
        rows, ranks = [], []
        for number, (block, keys) in enumerate(zip(self.terms.blocks, self.design.keys, strict=True)):
            is_base = number == int(self.terms.is_crossed)
            if block.factor is not Factor.OWN and (block.crossed or is_base):
                rows.append(self.starts[number] + np.flatnonzero(keys % self.terms.size == channel))
                ranks.append(np.full(len(rows[-1]), 2 if is_base else block.factor is Factor.COVARIATES))
        cells = np.add.outer(np.concatenate(rows) * self.design.outcomes, outcomes).ravel()
        known = self.information[cells] / (self.information[cells] + np.maximum(self.ridge[cells], 1))
        order = np.argsort(-known - np.repeat(np.concatenate(ranks), len(outcomes)), kind="stable")
        size = self.size if self.terms.penalised else max(self.size, SIZES[1])
        self.rank += max(len(cells) - size, 0)  # each of the rest is taken to be free
        return np.divmod(np.sort(cells[order[:size]]), self.design.outcomes)

    def _regression(
        self, span: slice, contexts: Ints, columns: Ints, outcomes: Ints, cells: Ints
    ) -> Quadratic:
        """H = Σ weight · Fᵀ (diag p − p pᵀ) F, where F[k, j] is the slope of logit k in weight j."""
        design, count = self.design, len(cells)
        features, weights, probabilities = (
            design.columns(span, contexts),
            self.weights[span],
            self.probabilities[span],
        )
        size = count + len(self.shared)
        means, scores = np.zeros((2, size, len(weights)))
        information, own_ties = np.zeros((size, size)), design.own_ties[:, self.shared]
        for outcome in range(design.outcomes):
            here = np.concatenate([np.flatnonzero(outcomes == outcome), np.arange(count, size)])
            shared = own_ties[design.cells[span, outcome]].toarray()
            part = np.vstack([features[:, columns[outcomes == outcome]].T, shared.T])
            scores[here] += part * self.observed[span, outcome]
            likely = part * probabilities[:, outcome]
            means[here] += likely
            information[np.ix_(here, here)] += (likely * weights) @ part.T
        scores -= means
        means *= np.sqrt(weights)
        information -= means @ means.T
        gradient, scores = scores @ weights, self.clusters.adder(span) @ scores.T

        own, rest = slice(count), slice(count, None)
        quadratic = Quadratic(
            information[own, own], gradient[own], scores[:, own], self.coefficients[cells], self.ridge[cells]
        )
        # What is left for the shared weights once these have adjusted to them: the Schur complement.
        adjusted = quadratic.solve(information[own, rest])
        self.shared_information += information[rest, rest] - information[rest, own] @ adjusted
        self.shared_gradient += (
            gradient[rest] - (gradient[own] - quadratic.ridge * quadratic.weights) @ adjusted
        )
        self.shared_scores += scores[:, rest] - scores[:, own] @ adjusted
        return quadratic

    def _line(
        self,
        term: str,
        contrast: Contrast,
        channel: int,
        outcome: int,
        log: float,
        shift: float,
        error: float,
    ) -> dict[str, Any]:
        count, others = contrast.counts[outcome], contrast.other_counts[outcome]
        low, high = self._bounds(log, shift, error)
        # With an empty cell in the table of counts, the data sets no limit on that side.
        if not contrast.is_slope and (not count or others == contrast.other_counts.sum()):
            low = -np.inf
        if not contrast.is_slope and (not others or count == contrast.counts.sum()):
            high = np.inf
        is_start, place = channel == self.design.outcomes, ""
        if self.names_previous and term != "duration":
            place = ", at the start" if is_start else f", after {self.terms.word(channel)}"
        previous = channel if self.terms.is_crossed and not is_start else NONE
        cells = term, contrast.label + place, outcome, log, low, high, count, previous, contrast.against
        return dict(zip(COLUMNS, cells, strict=True))

    def _bounds(self, log: float, shift: float, error: float) -> tuple[float, float]:
        """The interval of the data alone, stretched if need be to hold the model's own figure."""
        margin = self.clusters.multiplier * error
        return float(np.minimum(log + shift - margin, log)), float(np.maximum(log + shift + margin, log))

    def _previous(self, channel: int, span: slice) -> Lines:
        """Every other term acts within the previous symbol, so its own effect is that of the plain counts."""
        inside = self.weights[span] @ self.observed[span]
        outside = self.weights @ self.observed - inside
        cells = np.array([inside, inside.sum() - inside, outside, outside.sum() - outside])
        is_full = np.all(cells > 1e-9, axis=0)
        cells = np.where(is_full, cells, np.maximum(cells, 0) + 0.5)  # Haldane's correction
        logs = np.log(cells[0] * cells[3] / (cells[1] * cells[2]))
        influence = np.where(self.observed, -1 / cells[2], 1 / cells[3])
        influence[span] = np.where(self.observed[span], 1 / cells[0], -1 / cells[1])
        errors = np.linalg.norm(self.clusters.adder(slice(None)) @ influence, axis=0)
        plain = np.sqrt(np.sum(1 / cells, axis=0))
        errors = np.where(is_full & (not self.terms.penalised), errors, np.maximum(errors, plain))
        previous, against = NONE if channel == self.design.outcomes else channel, "any other"
        for outcome in np.flatnonzero(inside).tolist():
            low, high = self._bounds(logs[outcome], 0, errors[outcome])
            bounds = logs[outcome], low, high if is_full[outcome] else np.inf
            line = "previous", self.terms.word(channel), outcome, *bounds, inside[outcome], previous, against
            yield dict(zip(COLUMNS, line, strict=True))

    def shared_effects(self) -> Lines:
        """Those that are the same for every outcome. Call it after `after`, for all channels."""
        design, cells = self.design, self.design.split + self.shared
        if not len(cells):
            return
        weights = self.coefficients[cells]
        quadratic = Quadratic(
            self.shared_information, self.shared_gradient, self.shared_scores, weights, self.ridge[cells]
        )
        self.rank += quadratic.rank
        counts, blocks = (design.own_ties.T @ self.own_counts)[self.shared], design.block_of[cells]
        for number in np.unique(blocks).tolist():
            block, own = self.terms.blocks[number], np.flatnonzero(blocks == number)
            assert block.label is not None
            labels = [block.label(key) for key in (design.keys[number] // self.terms.size).tolist()]
            # A match stands against none. Every outcome that has occurred has a level of the others.
            sizes = counts[own] * np.array(labels, dtype=bool) * (block.term != "repeat")
            others = (1 - np.eye(len(own))) * sizes[:, None]
            contrasts = np.zeros((len(cells), len(own)))
            contrasts[own] = np.eye(len(own)) - others / np.maximum(others.sum(axis=0), 1e-300)
            against = "no match" if block.term == "repeat" else THE_REST
            estimates = quadratic.estimates(contrasts, contrasts, cautious=self.terms.penalised)
            for label, count, log, *rest in zip(
                labels, counts[own], weights @ contrasts, *estimates, strict=True
            ):
                if label and count >= LEAST_COUNT and (contrasts < 0).any() == (against == THE_REST):
                    line = block.term, label, NONE, log, *self._bounds(log, *rest), count, NONE, against
                    yield dict(zip(COLUMNS, line, strict=True))

"""The log-likelihood near a fit, a piece at a time.

After each previous symbol the model is a multinomial regression, small enough for its Hessian to be written
out. The weights that all outcomes share join those regressions, and are solved for last.
"""

import numpy as np

from seqprob.base.arrays import Floats, Ints, offsets_of
from seqprob.data.encoded import Encoded
from seqprob.models.loglinear.design import Design
from seqprob.models.loglinear.intervals import Clusters, Quadratic
from seqprob.models.loglinear.terms import Factor

WORK, SIZES = 2e10, (200, 1200)  # tokens × weights²; the fewest and most weights in one regression


class Regressions:
    """Call `after` for every channel, and then `of_shared`. `rank` adds up as they go."""

    def __init__(self, design: Design, coefficients: Floats, penalties: Floats, data: Encoded) -> None:
        self.design, self.terms, self.coefficients = design, design.terms, coefficients
        self.ridge, self.clusters = penalties[design.block_of], Clusters.of(data, design.order)
        self.weights = data.token_weights[design.order]
        self.probabilities = np.exp(design.log_probs(coefficients))
        self.observed = np.zeros_like(self.probabilities)
        self.observed[np.arange(len(self.weights)), data.tokens[design.order]] = 1
        self.information = design.information(self.probabilities, self.weights)
        self.size = int(np.clip((WORK / len(self.weights)) ** 0.5, *SIZES))
        self.starts = offsets_of(np.array(list(map(len, design.keys))))  # of each block, in rows of weights
        self.rank = 0

        listed = [
            n for n, block in enumerate(self.terms.blocks) if block.factor is Factor.OWN and block.label
        ]
        self.shared = np.flatnonzero(np.isin(design.block_of[design.split :], listed))
        self.shared_information = np.zeros((len(self.shared),) * 2)
        self.shared_gradient = np.zeros(len(self.shared))
        self.shared_scores = np.zeros((self.clusters.labels.max() + 1, len(self.shared)))

    def after(self, channel: int, span: slice) -> tuple[Quadratic, Ints, Ints]:
        """The regression on one channel's tokens, with the row and the outcome of each of its weights."""
        rows, outcomes = self._cells(channel, np.flatnonzero(self.observed[span].any(axis=0)))
        contexts, columns = np.unique(rows, return_inverse=True)
        quadratic = self._regression(
            span, contexts, columns, outcomes, rows * self.design.outcomes + outcomes
        )
        self.rank += 0 if self.terms.penalised else quadratic.rank
        return quadratic, rows, outcomes

    def of_shared(self) -> Quadratic:
        cells = self.design.split + self.shared
        sums = self.shared_information, self.shared_gradient, self.shared_scores
        quadratic = Quadratic(*sums, self.coefficients[cells], self.ridge[cells])
        self.rank += quadratic.rank
        return quadratic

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
            came = np.flatnonzero(self.observed[span, outcome])
            scores[np.ix_(here, came)] = part[:, came]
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

"""A mixture of Markov chains, which clusters whole sequences, and checks on the clusters that it finds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from seqprob.data.design import FEW_SEQUENCES, design_of
from seqprob.data.encoded import Encoded
from seqprob.metrics.paired import Estimate, paired_difference
from seqprob.model import Model, variants
from seqprob.models.bayes.cluster_posterior import ClusterPosterior
from seqprob.models.bayes.cluster_search import (
    ClusterSearch,
    Solution,
    expected_counts,
    log_joint,
    pair_counts,
)
from seqprob.models.bayes.draws import matching_orders, reordered
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.utils.arrays import Floats, Ints, log_sum_exp
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import warn
from seqprob.utils.validation import check_flag, check_int

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

_MIN_STABILITY = 0.9
_HELD_OUT_RESTARTS = 3


@inherit_arguments()
@dataclass(frozen=True)
class MarkovMixture(BayesianModel):
    """A mixture of first-order Markov chains, which clusters whole sequences.

    `fit` returns a `ClusterPosterior`. It warns if the best restarts disagree, if a cluster is empty, or if
    the clusters do not predict held-out data clearly better than one chain does.

    Args:
        clusters: The number of chains. Each sequence comes from one of them.
        concentration: The total pseudocount of each row's Dirichlet prior, spread evenly over the outcomes.
            None learns it.
        by_position: Whether each cluster has a table for each step, shrunk towards that cluster's pooled
            chain, so that clusters can differ in when things happen.
        restarts: How many runs of EM search for the clusters. Inference starts from the best.

    Examples:
        >>> import seqprob as sp
        >>> data = sp.Corpus(["aaaabbbb", "abababab"], weights=[60, 40])
        >>> fitted = sp.MarkovMixture(clusters=2, steps=10, draws=20).fit(data)
        >>> fitted.shares.mean(axis=0).round(1).tolist()
        [0.6, 0.4]
    """

    clusters: int = 3
    concentration: float | None = None
    by_position: bool = False
    restarts: int = 20

    remedies: ClassVar[Mapping[str, str]] = {"overfit": "lower clusters", "too simple": "raise clusters"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("clusters", self.clusters)
        check_concentration("concentration", self.concentration)
        check_flag("by_position", self.by_position)
        check_int("restarts", self.restarts)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return variants(
            self, {"too simple": {"clusters": self.clusters + 1}, "overfit": {"clusters": self.clusters - 1}}
        )

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> ClusterPosterior:
        fitted = super().estimate(train, valid, seed)
        assert isinstance(fitted, ClusterPosterior)
        if self.clusters > 1:
            _warn_if_unreliable(fitted, self._search(train), seed)
        return fitted

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors
        from seqprob.models.bayes.problem import Problem

        search, size = self._search(train), len(train.vocabulary)
        shape = (int(self.clusters), search.blocks * (size + 1), size)
        self.require_room(math.prod(shape), "Lower clusters or draws, or use fewer symbols.")
        solutions, pairs = search.run(shape[0], int(self.restarts), rng), pair_counts(train, search.blocks)
        likelihood = partial(expected_counts, pairs, train.weights)
        if self.by_position:
            best = solutions[0]
            prior = partial(priors.centred_clusters, best.smoothing.prior(best.counts).reshape(shape))
            starts = itertools.cycle([best])  # the prior is centred on these clusters
        else:
            prior = partial(priors.clusters, shape, self.concentration)
            starts = itertools.cycle(solutions)  # one for each chain

        def guess(_iterations: int) -> dict[str, Floats]:
            start = next(starts)
            values = {"shares": start.shares, "_tables": start.steps.reshape(shape)}
            if self.concentration is None and not self.by_position:
                values["_log_excess"] = np.log(start.smoothing.pseudocount - priors.MIN_PSEUDOCOUNT)
            return values

        def assemble(tables: list[Floats], latents: dict[str, Floats]) -> ClusterPosterior:
            counts = np.stack([likelihood(*draw).counts for draw in zip(*tables, strict=True)])
            orders = matching_orders(counts)
            shares, steps = (reordered(table, orders) for table in tables)
            fitted = ClusterPosterior(
                vocabulary=train.vocabulary, latents=latents, shares=shares, steps=steps
            )
            return replace(fitted, stability=stability(fitted, solutions, pairs, train))

        return Problem(prior, likelihood, assemble, guess)

    def _search(self, train: Encoded) -> ClusterSearch:
        blocks = int(train.lengths.max()) + 1 if self.by_position else 1
        pseudocount = None if self.concentration is None else self.concentration / len(train.vocabulary)
        return ClusterSearch(train, blocks, pseudocount, self.effort.steps)


def _warn_if_unreliable(fitted: ClusterPosterior, search: ClusterSearch, seed: int) -> None:
    """Restarts can agree on clusters that are only noise, so held-out prediction is checked as well."""
    findings, gain = [], _held_out_gain(search, fitted.clusters, seed)
    if fitted.stability is not None and fitted.stability < _MIN_STABILITY:
        findings.append(
            f"The {fitted.clusters} clusters are unstable: the best restarts group the sequences differently "
            f"(adjusted Rand index down to {np.floor(100 * fitted.stability) / 100:.2f}, where 1 is the same "
            "grouping), and so may another seed."
        )
    advice = "Lower clusters or raise restarts before you interpret them."
    labels = fitted._membership(pair_counts(search.data, search.blocks)).argmax(axis=1)
    if (used := len(np.unique(labels))) < fitted.clusters:
        findings.append(f"The training sequences fall into only {used} of the {fitted.clusters} clusters.")
        advice = "Lower clusters."
    if gain is None or np.isnan(gain.margin):
        findings.append("There is too little data to test the clusters on held-out sequences.")
        advice = "Do not rely on them."
    elif not gain.is_clear_gain:
        findings.append(
            f"There may be fewer than {fitted.clusters} clusters, or none: fitted to half of the data, they "
            f"predict the other half {'not clearly better' if gain.tied else 'worse'} than one chain does "
            f"({'ahead' if gain.mean > 0 else 'behind'} by {gain} nats per token)."
        )
        advice = "Try fewer clusters, or one chain."
    if findings:
        warn(" ".join([*findings, advice]))


def stability(
    fitted: ClusterPosterior, solutions: Sequence[Solution], pairs: Any, data: Encoded
) -> float | None:
    """The lowest adjusted Rand index between the fitted clusters and those of any of the solutions."""
    if len(solutions) < 2:
        return None
    labels = fitted._membership(pairs).argmax(axis=1)
    restarts = (log_joint(pairs, each.shares, each.steps).argmax(axis=1) for each in solutions)
    counted = design_of(data).counted
    return min(1.0, *(adjusted_rand_index(labels, other, data.weights, counted) for other in restarts))


def adjusted_rand_index(first: Ints, second: Ints, weights: Floats, counted: bool = True) -> float:
    """Hubert and Arabie's (1985) agreement of two clusterings: 1 if they are the same, about 0 by chance.

    If `counted`, a row of weight 3 is three items. Otherwise a pair of rows has the product of their weights.
    """
    table = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(table, (first, second), weights)
    own = np.sum(weights if counted else weights**2)  # no item makes a pair with itself
    both, rows, columns, pairs = (np.sum(table.sum(axis=axes) ** 2) - own for axes in ((), 1, 0, (0, 1)))
    attainable = pairs * (rows + columns) / 2 - rows * columns
    return float((pairs * both - rows * columns) / attainable) if attainable > 1e-12 * pairs**2 else 1.0


def _held_out_gain(search: ClusterSearch, clusters: int, seed: int) -> Estimate | None:
    """The nats per token by which the clusters beat one chain, when each half of the data predicts the other.

    None if there are too few sequences to tell.
    """
    data, counted = search.data, design_of(search.data).counted
    halves, rng = data.hold_out(seed, 0.5), np.random.default_rng(seed)
    if halves[0] is halves[1] or (data.weights.sum() if counted else len(data)) < FEW_SEQUENCES:
        return None

    def scores(count: int) -> Floats:
        parts = []
        for test, train in (halves, halves[::-1]):
            best = replace(search, data=train).run(count, _HELD_OUT_RESTARTS, rng)[0]
            parts.append(log_sum_exp(log_joint(pair_counts(test, search.blocks), best.shares, best.steps), 1))
        return np.concatenate(parts)

    weights = np.concatenate([half.weights for half in halves])
    lengths = np.concatenate([half.lengths for half in halves])
    return paired_difference(scores(clusters), scores(1), weights, sizes=lengths, counted=counted)

"""A mixture of Markov chains, which clusters whole sequences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.bayes.cluster_posterior import ClusterPosterior
from seqprob.models.bayes.cluster_search import ClusterSearch
from seqprob.models.bayes.draws import matching_orders, reordered
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.models.combining.class_search import doubts
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import warn
from seqprob.utils.validation import check_flag, check_int

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

_REFIT_RESTARTS = 3  # of each fit to a fold or a resample


@inherit_arguments()
@dataclass(frozen=True)
class MarkovMixture(BayesianModel):
    """A mixture of first-order Markov chains, which clusters whole sequences.

    `fit` returns a `ClusterPosterior`. It warns if resampling changes the clusters, if one is empty, or if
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
        if self.clusters == 1:
            return fitted
        search, labels, count = self._search(train), fitted._membership(train).argmax(axis=1), fitted.clusters
        stability = search.stability(labels, count, _REFIT_RESTARTS, np.random.default_rng(seed))
        one, many = (search.held_out(each, _REFIT_RESTARTS, seed) for each in (1, count))
        if message := doubts(labels, count, stability, many and one and many.gain(one), "cluster"):
            warn(message)
        return replace(fitted, stability=stability).annotated(**vars(fitted.details))

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors
        from seqprob.models.bayes.problem import Problem

        search, size = self._search(train), len(train.vocabulary)
        shape = (int(self.clusters), search.shape[0] * (size + 1), size)
        self.require_room(math.prod(shape), "Lower clusters or draws, or use fewer symbols.")
        solutions, likelihood = search.run(shape[0], int(self.restarts), rng), search.expected_counts
        if self.by_position:
            best = solutions[0]
            centres = search.prior(likelihood(best.shares, best.fitted).counts)
            prior = partial(priors.centred_clusters, centres.reshape(shape))
            starts = itertools.cycle([best])  # the prior is centred on these clusters
        else:
            prior = partial(priors.clusters, shape, self.concentration)
            starts = itertools.cycle(solutions)  # one for each chain

        def guess(_iterations: int) -> dict[str, Floats]:
            start = next(starts)
            values = {"shares": start.shares, "_tables": start.fitted.reshape(shape)}
            if self.concentration is None and not self.by_position:
                values["_log_excess"] = np.log(search.smoothing.pseudocount - priors.MIN_PSEUDOCOUNT)
            return values

        def assemble(tables: list[Floats], latents: dict[str, Floats]) -> ClusterPosterior:
            counts = np.stack([likelihood(*draw).counts for draw in zip(*tables, strict=True)])
            orders = matching_orders(counts.reshape(*counts.shape[:2], -1))
            shares, steps = (reordered(table, orders) for table in tables)
            return ClusterPosterior(vocabulary=train.vocabulary, latents=latents, shares=shares, steps=steps)

        return Problem(prior, likelihood, assemble, guess)

    def _search(self, train: Encoded) -> ClusterSearch:
        blocks = int(train.lengths.max()) + 1 if self.by_position else 1
        pseudocount = None if self.concentration is None else self.concentration / len(train.vocabulary)
        return ClusterSearch(train, blocks, pseudocount, self.effort.steps)

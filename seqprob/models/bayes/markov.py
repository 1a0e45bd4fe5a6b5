"""A Markov chain whose every context is shrunk towards its shorter one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqprob.base.arrays import Floats
from seqprob.base.validation import check_int
from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.bayes.markov_posterior import MarkovPosterior, draw_dirichlet
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.markov import Markov

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

# A low concentration gives draws that all but rule out whatever was not seen, and a few hundred of them
# would miss the rare draw that does not. So each is moved this far towards the mean, which keeps the mean.
MEAN_SHARE = 0.01


@dataclass(frozen=True)
class BayesianMarkov(BayesianModel):
    """`order` symbols of history, under a hierarchical Dirichlet prior.

    `concentration` is the prior's total over the outcomes. If unset, one is learned for each length of
    context from 0 to `order`.
    """

    order: int = 1
    concentration: float | None = None

    remedies: ClassVar[Mapping[str, str]] = {"overfit": "lower order", "too simple": "raise order"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("order", self.order, 0)
        check_concentration("concentration", self.concentration)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return variants(self, {"too simple": {"order": self.order + 1}, "overfit": {"order": self.order - 1}})

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors
        from seqprob.models.bayes.hierarchy import Hierarchy
        from seqprob.models.bayes.problem import Problem

        tree, counts = count_ngrams(train, self.order + 1)
        self.require_room(len(tree) + tree.context_count, "Lower order or draws.")
        hierarchy, likeliest = Hierarchy.settled(tree, counts, self.concentration)

        def assemble(tables: list[Floats], latents: dict[str, Floats]) -> MarkovPosterior:
            (concentration,), size = tables, len(train.vocabulary)
            kept, backoffs = hierarchy.draw(concentration, rng)
            base = draw_dirichlet(np.repeat(concentration[:, :1] / size, size, axis=1), rng).T
            totals = np.bincount(tree.parents, hierarchy.counts, tree.context_count)
            prior = concentration.mean(axis=0)[hierarchy.tree_lengths[: tree.context_count]]
            return MarkovPosterior(
                vocabulary=train.vocabulary,
                tree=tree,
                concentration=concentration,
                kept=_towards(kept, hierarchy.counts / (totals + prior)[tree.parents]),
                backoffs=_towards(backoffs, prior / (totals + prior)),
                base=_towards(base, np.full(size, 1 / size)),
            )

        guess = {"_log_concentration": np.log(likeliest)} if self.concentration is None else {}
        prior = partial(priors.markov, tree.depth, self.concentration)
        return Problem(prior, hierarchy.evidence, assemble, lambda _: guess)

    def unregularised(self) -> Model:
        return Markov(order=self.order, pseudocount=0)


def _towards(draws: Floats, mean: Floats) -> Floats:
    return (1 - MEAN_SHARE) * draws + MEAN_SHARE * mean[:, None]

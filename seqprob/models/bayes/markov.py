"""A Markov chain whose every context is shrunk towards its shorter one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.bayes.markov_posterior import MarkovPosterior, draw_dirichlet
from seqprob.models.bayes.model import BayesianModel, check_concentration
from seqprob.models.bayes.pooling import pooled_problem
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.markov import Markov
from seqprob.utils.arrays import Floats
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.validation import check_choice, check_int

if TYPE_CHECKING:
    from seqprob.models.bayes.problem import Problem

# Under a low concentration, most draws give an unseen outcome almost no probability, and a few hundred draws
# would underestimate it. So each draw is moved this far towards the posterior mean, which keeps that mean.
MEAN_SHARE = 0.01


@inherit_arguments()
@dataclass(frozen=True)
class BayesianMarkov(BayesianModel):
    """A Markov chain with a hierarchical Dirichlet prior.

    The probabilities after each context are shrunk towards those after the next shorter context. `fit`
    returns a `MarkovPosterior`, or with partial pooling a `PooledPosterior`.

    Args:
        order: How many previous symbols the next one depends on.
        concentration: The prior's total pseudocount over the outcomes: the higher, the more shrinkage. None
            learns one for each length of context, from 0 to `order`.
        pooling: `"complete"` fits one chain to all the data. `"partial"` gives each group, or else each
            sequence, a chain of its own, drawn around a common one. That one's rows are then shrunk towards
            equal probabilities, with one `concentration`, and not towards shorter contexts.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.BayesianMarkov(order=2, steps=5).fit(["aabaab", "aab"] * 5)
        >>> fitted.predict_next("aa").idxmax()
        'b'
    """

    order: int = 1
    concentration: float | None = None
    pooling: str = "complete"

    remedies: ClassVar[Mapping[str, str]] = {"overfit": "lower order", "too simple": "raise order"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("order", self.order, 0)
        check_concentration("concentration", self.concentration)
        check_choice("pooling", self.pooling, ("complete", "partial"))

    @property
    def takes_open_ends(self) -> bool:
        return self.pooling == "partial"

    def remedied(self, train: Encoded) -> dict[str, Model]:
        return variants(self, {"too simple": {"order": self.order + 1}, "overfit": {"order": self.order - 1}})

    def problem(self, train: Encoded, rng: np.random.Generator) -> Problem:
        from seqprob.models.bayes import priors
        from seqprob.models.bayes.hierarchy import Hierarchy
        from seqprob.models.bayes.problem import Problem

        if self.pooling == "partial":
            return pooled_problem(self, int(self.order), self.concentration, train, rng)
        tree, counts = count_ngrams(train, self.order + 1)
        self.require_room(len(tree) + tree.context_count, "Lower order or draws.")
        hierarchy, mode = Hierarchy.fit(tree, counts, self.concentration)

        def assemble(tables: list[Floats], latents: dict[str, Floats]) -> MarkovPosterior:
            (concentration,), size = tables, len(train.vocabulary)
            kept, backoffs = hierarchy.draw(concentration, rng)
            base = draw_dirichlet(np.repeat(concentration[:, :1] / size, size, axis=1), rng).T
            totals = np.bincount(tree.parents, hierarchy.counts, tree.context_count)
            prior = concentration.mean(axis=0)[hierarchy.node_lengths[: tree.context_count]]
            return MarkovPosterior(
                vocabulary=train.vocabulary,
                tree=tree,
                concentration=concentration,
                kept=_shrunk(kept, hierarchy.counts / (totals + prior)[tree.parents]),
                backoffs=_shrunk(backoffs, prior / (totals + prior)),
                base=_shrunk(base, np.full(size, 1 / size)),
            )

        guess = {"_log_concentration": np.log(mode)} if self.concentration is None else {}
        prior = partial(priors.markov, tree.depth, self.concentration)
        return Problem(prior, hierarchy.evidence, assemble, lambda _: guess)

    def unregularised(self) -> Model:
        return self if self.pooling == "partial" else Markov(order=self.order, pseudocount=0)


def _shrunk(draws: Floats, mean: Floats) -> Floats:
    return (1 - MEAN_SHARE) * draws + MEAN_SHARE * mean[:, None]

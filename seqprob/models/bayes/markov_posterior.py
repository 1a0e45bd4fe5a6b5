"""Draws of a hierarchical Markov chain, held only for the n-grams that were seen."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference.draws import Draws
from seqprob.models.bayes.draws import check_rows, reweighted
from seqprob.models.bayes.posterior import Label, Posterior, Variable, outcome_labels
from seqprob.models.counts.markov_distribution import MOST_DRAWN, DrawnChain
from seqprob.models.counts.tree import ABSENT, ROOT, NGramTree
from seqprob.utils.arrays import Floats, Ints, log_sum_exp, rows_by_key, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

TINY = 1e-30  # a sparse Dirichlet draw underflows, and would make a prefix impossible


class Beliefs(NamedTuple):
    draws: Floats  # (rows, draws): the log-probability of each draw, given the prefix
    contexts: Ints  # (rows,): nodes of the tree


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarkovPosterior(Posterior):
    """Posterior draws of a Markov chain: what `BayesianMarkov` fits.

    In each draw, `p(o | h) = kept[h, o] + backoffs[h] * p(o | shorter h)`, where the shorter context drops
    the oldest symbol, and the empty context backs off to `base`. The variables of `summary` are
    `"concentration"` and `"probability"`.

    Attributes:
        tree: The n-grams that were seen in training.
        concentration: Shape (draws, order + 1): the concentration for each length of context.
        kept: Shape (n-grams, draws): the part of each n-gram's probability that comes from its own counts.
        backoffs: Shape (contexts, draws): the probability that each context leaves to the shorter one.
        base: Shape (outcomes, draws): the distribution below the empty context.
    """

    tree: NGramTree
    concentration: Floats
    kept: Floats
    backoffs: Floats
    base: Floats

    variable_names = ("concentration", "probability")
    needs_nuts = False  # its tables are drawn exactly, given the concentrations
    draw_axes: ClassVar[Mapping[str, int]] = {"concentration": 0, "kept": 1, "backoffs": 1, "base": 1}

    def __post_init__(self) -> None:
        tree, draws = self.tree, self.draws
        check_rows("base", self.base.T, [(draws, len(self.vocabulary))])
        arrays = self.concentration, self.kept, self.backoffs
        shapes = [(draws, tree.depth), (len(tree), draws), (tree.context_count, draws)]
        if not (
            [array.shape for array in arrays] == shapes
            and all(np.isfinite(array).all() and array.min() >= 0 for array in arrays)
            and not self.kept[[ROOT, tree.start]].any()
            and np.allclose(context_totals(tree, self.kept) + self.backoffs, 1)
        ):
            raise SeqprobError("The draws do not give probabilities over the n-grams. Fit the model again.")
        super().__post_init__()

    @property
    def draws(self) -> int:
        """The number of posterior draws."""
        return len(self.concentration)

    @property
    def parameters(self) -> int:
        """One for each n-gram that was seen."""
        return int(np.count_nonzero(self.kept[:, 0]))

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        return Beliefs(np.full((n, self.draws), -np.log(self.draws)), np.full(n, self.tree.initial))

    def next_log_probs(self, state: Beliefs) -> Floats:
        tree, weights, contexts = self.tree, np.exp(state.draws), state.contexts
        probabilities = np.zeros((len(contexts), len(self.vocabulary)))
        while (longer := np.flatnonzero(contexts != ROOT)).size:
            firsts, stops = np.searchsorted(tree.parents, np.array([contexts, contexts + 1], dtype=np.int32))
            for _, group in rows_by_key(contexts[longer]):
                rows = longer[group]
                ngrams = slice(firsts[rows[0]], stops[rows[0]])
                probabilities[rows[:, None], tree.outcomes[ngrams]] += weights[rows] @ self.kept[ngrams].T
            weights[longer] *= self.backoffs[contexts[longer]]
            contexts = tree.suffixes[contexts]
        unigrams = self.kept[1 : tree.start] + self.backoffs[ROOT] * self.base
        return safe_log(probabilities + weights @ unigrams.T)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        contexts = state.contexts[rows]
        probabilities = self._probabilities(contexts, outcomes)
        return Beliefs(reweighted(state.draws[rows], probabilities), self.tree.advance(contexts, outcomes))

    def _probabilities(self, contexts: Ints, outcomes: Ints, draws: slice = slice(None)) -> Floats:
        """(pairs, draws): each outcome's probability after its context."""
        kept, backoffs, base = self.kept[:, draws], self.backoffs[:, draws], self.base[outcomes, draws]
        probabilities, left = np.zeros_like(base), np.ones_like(base)
        pending = np.arange(len(contexts))
        while len(pending):
            ngrams = self.tree.child(contexts, outcomes[pending])
            probabilities[pending] += left[pending] * kept[np.where(ngrams == ABSENT, ROOT, ngrams)]
            left[pending] *= backoffs[contexts]
            pending, contexts = pending[contexts != ROOT], self.tree.suffixes[contexts[contexts != ROOT]]
        return probabilities + left * base

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        longest, size = np.full(len(data.tokens), ROOT), len(self.vocabulary)
        for contexts, _ in self.tree.matches(data):
            longest = np.where(contexts == ABSENT, longest, contexts)
        pairs, inverse = np.unique(longest * size + data.tokens, return_inverse=True)
        block = max(1, 2**22 // len(pairs))  # draws scored at once, to bound the memory
        for first in range(0, self.draws, block):
            scores = safe_log(self._probabilities(pairs // size, pairs % size, slice(first, first + block)))
            yield from (each[inverse] for each in np.ascontiguousarray(scores.T))

    def invariants(self) -> dict[str, Floats]:
        return {f"concentration[{length}]": values for length, values in enumerate(self.concentration.T)}

    def variable(self, name: str) -> Variable:
        if name == "concentration":
            return Variable(self.concentration, {"context_length": range(self.tree.depth)})
        contexts = np.unique(self.tree.parents[self.tree.maximal])
        outcomes = outcome_labels(self.vocabulary)
        axes = {"context": [self._label(context, outcomes) for context in contexts], "outcome": outcomes}
        return Variable(self._full_draws(np.random.default_rng(0))[contexts].swapaxes(0, 1), axes)

    def parameter_draws(self) -> Draws | None:
        """Whole tables, as in `summary`, so that a step that never occurred has its doubt too."""
        tree, draws = self.tree, super().parameter_draws()
        if draws is None or tree.context_count * tree.outcome_count > MOST_DRAWN:
            return None
        rng, unused = np.random.default_rng(0), (np.zeros(len(tree)), np.zeros(tree.context_count))
        tables = (np.log(each._full_draws(rng)[:, 0] + TINY) for each in draws.members)
        return Draws([DrawnChain(self.vocabulary, tree, *unused, table) for table in tables])

    def _full_draws(self, rng: np.random.Generator) -> Floats:
        """(contexts, draws, outcomes): every probability, with the backed-off part of each row drawn too.

        Scoring puts the mean of that part in its place, which would make these intervals too narrow.
        """
        tree, size = self.tree, len(self.vocabulary)
        shape = (tree.context_count, self.draws, size)
        what = f"Listing {size:,} probabilities for each of {tree.context_count:,} contexts"
        require_memory(40 * np.prod(shape, dtype=float), what, "Ask for 'concentration' alone.")
        rows = np.full(shape, 1 / size)
        for length in range(tree.depth):
            contexts = tree.level(length)
            prior = rows[tree.suffixes[contexts]] * self.concentration[:, length, None]
            rows[contexts] = self.backoffs[contexts, :, None] * draw_dirichlet(prior, rng)
            ngrams = np.setdiff1d(np.r_[tree.level(length + 1)], tree.start)
            rows[tree.parents[ngrams], :, tree.outcomes[ngrams]] += self.kept[ngrams]
        return rows

    def _label(self, node: int, outcomes: Sequence[Label]) -> Label:
        symbols = []
        while node != ROOT:
            symbols.append("START" if node == self.tree.start else outcomes[self.tree.outcomes[node]])
            node = self.tree.parents[node]
        return Label.joined(symbols[::-1])

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | {"tree": self.tree.to_arrays()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        tree = NGramTree.from_arrays(arrays["tree"], len(vocabulary))
        return super().from_arrays({**arrays, "tree": tree}, vocabulary)


def context_totals(tree: NGramTree, values: Floats) -> Floats:
    """Sum (n-grams, draws) within each context, giving (contexts, draws)."""
    contexts, firsts = np.unique(tree.parents, return_index=True)
    totals = np.zeros((tree.context_count, values.shape[1]))
    totals[contexts] = np.add.reduceat(values, firsts)
    return totals


def draw_dirichlet(concentrations: Floats, rng: np.random.Generator) -> Floats:
    """A Dirichlet draw for each row of (..., outcomes). numpy's own takes only one row at a time.

    It works in logs, by Gamma(a) = Gamma(a + 1) · U^(1/a), so that a tiny concentration does not underflow.
    """
    gammas = rng.standard_gamma(concentrations + 1)
    exponentials = rng.standard_exponential(concentrations.shape)  # −log U
    logs = np.log(gammas) - exponentials / np.maximum(concentrations, 1e-300)
    return np.exp(logs - log_sum_exp(logs, axis=-1)[..., None])

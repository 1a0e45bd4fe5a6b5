"""Bayesian context trees (Kontoyiannis and others, 2022), on the trie of n-grams.

A context's children in such a tree are the contexts that are one symbol older: those whose suffix it is.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held_rows
from seqprob.model import Model, variants
from seqprob.models.counts.counting import count_ngrams
from seqprob.models.counts.first_order import outcome_shares
from seqprob.models.counts.lattice import gap_scores
from seqprob.models.counts.likeliest_trees import Leaves, Splits
from seqprob.models.counts.tree import ABSENT, ROOT, NGramTree, require_sound, stored_array
from seqprob.utils.arrays import Floats, Ints, read_only, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import visible
from seqprob.utils.validation import check_int, check_number, require_memory

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

TABLED_CONTEXTS = 100


@dataclass(frozen=True)
class ContextTree(Model):
    """A Markov chain whose order differs from one context to another, found by exact Bayesian inference.

    A tree says how far back to look after each history. The fit predicts with the average over all trees,
    each weighted by its posterior probability, and names the likeliest. In running text, the first `depth`
    symbols serve only as context.

    A context says what predicts in the pooled data. That is memory only if all sequences follow the same
    probabilities, since a longer context also tells whose sequence it is. `explain` tells the two apart.

    Args:
        depth: The most symbols that a context may have.
        pseudocount: The Dirichlet prior of every outcome in every context.
        beta: The prior probability that a context is not split any further, from 0.5 to below 1. None is
            1 − 2^(1 − symbols).

    Examples:
        After b the symbol before matters, and after a or c it does not.

        >>> import seqprob as sp
        >>> sp.ContextTree(depth=4).fit(["abcb" * 50]).contexts()["context"].tolist()
        ['a', 'c', 'ab', 'cb', 'bb']
    """

    depth: int = 10
    pseudocount: float = 0.5
    beta: float | None = None

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise depth",
        "undersmoothed": "raise pseudocount",
        "oversmoothed": "lower pseudocount",
    }

    def __post_init__(self) -> None:
        check_int("depth", self.depth, 0)
        check_number("pseudocount", self.pseudocount, at_least=1e-9, at_most=1e6)
        check_number("beta", self.beta, at_least=0.5, below=1, optional=True)

    def expected_seconds(self, train: Encoded) -> float:
        return 3e-7 * len(train.tokens) * (self.depth + 1)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> ContextTreeDistribution:
        vocabulary, depth = train.vocabulary, int(self.depth)
        is_text = design_of(train).is_text
        train = train.until_absorbed() if vocabulary.absorbing else train
        is_text &= bool(np.max(train.lengths - train.has_ended) > depth)
        tree, counts = count_ngrams(train, depth + 1)
        # Where a text stops is no fact about its source, and an outcome that never came should cost no leaf.
        totals, ids = counts[1 : tree.start].copy(), np.arange(len(vocabulary))
        is_apart = ((ids == vocabulary.end_id) & is_text) | ((ids == vocabulary.unknown_id) & (totals == 0))
        apart = is_apart * (totals + 0.5) / (totals.sum() + 0.5 * len(totals))
        if is_text:
            counts *= tree.maximal & ~tree.from_start & ~is_apart.take(tree.outcomes, mode="clip")
            for length in range(tree.depth, 1, -1):
                np.add.at(counts, tree.suffixes[tree.level(length)], counts[tree.level(length)])
        return ContextTreeDistribution(
            vocabulary, tree, counts, apart, depth, float(self.pseudocount), self.beta
        )

    def remedied(self, train: Encoded) -> dict[str, Model]:
        changes = {
            "too simple": {"depth": 2 * self.depth + 1},
            "undersmoothed": {"pseudocount": 5 * self.pseudocount},
            "oversmoothed": {"pseudocount": self.pseudocount / 10},
        }
        return variants(self, changes)

    def unregularised(self) -> ContextTree:
        return replace(self, beta=0.5)


class Weighted(NamedTuple):
    """The average over all trees: p(o | h) = floors[longest context of h] + gains[longest n-gram of h, o]."""

    floors: Floats  # (contexts,)
    gains: Floats  # (nodes,)
    log_evidence: float


@dataclass(frozen=True, eq=False, repr=False)
class ContextTreeDistribution(SequenceDistribution):
    """What `ContextTree.fit` returns: the posterior over all context trees, with which it predicts."""

    vocabulary: Vocabulary
    tree: NGramTree
    counts: Floats  # (nodes,)
    apart: Floats  # (outcomes,): the probability of each that the trees leave out, and 0 for the others
    depth: int
    pseudocount: float
    beta: float | None

    def __post_init__(self) -> None:
        read_only(self.counts)

    def start(self, n: int, given: Sequence[Any] | None = None) -> Ints:
        return np.full(n, self.tree.initial, dtype=np.int32)

    def next_log_probs(self, state: Ints) -> Floats:
        contexts, places = np.unique(state, return_inverse=True)
        floors, gains, _ = self._weighted
        table, rows, shorter = (
            np.zeros((len(contexts), len(self.vocabulary))),
            np.arange(len(contexts)),
            contexts,
        )
        while len(rows := rows[shorter != ROOT]):  # gains only grow with an n-gram's length
            shorter = shorter[shorter != ROOT]
            owners, ngrams = self.tree.children(shorter)
            cells = rows[owners], self.tree.outcomes[ngrams]
            table[cells] = np.maximum(table[cells], gains[ngrams])
            shorter = self.tree.suffixes[shorter]
        table = np.maximum(table, gains[1 : self.tree.start]) + floors[contexts, None]
        return self._log_probs(table, self.apart)[places]

    def advance(self, state: Ints, rows: Ints, outcomes: Ints) -> Ints:
        return self.tree.advance(state[rows], np.asarray(outcomes))

    def state_keys(self, state: Ints) -> Ints:
        return state

    def score_tokens(self, data: Encoded) -> Floats:
        longest = np.zeros((2, len(data.tokens)), dtype=np.int32)
        for matches in self.tree.matches(data):
            np.maximum(longest, matches, out=longest)
        floors, gains, _ = self._weighted
        return self._log_probs(floors[longest[0]] + gains[longest[1]], self.apart[data.tokens])

    def score_gaps(self, data: Encoded) -> Floats | None:
        return gap_scores(data, self.tree.depth - 1, lambda each: self.score_tokens(each.ngrams)[each.lasts])

    def _log_probs(self, probs: Floats, apart: Floats) -> Floats:
        return safe_log(np.where(apart > 0, apart, np.minimum(probs, 1) * (1 - self.apart.sum())))

    # The posterior.

    @cached_property
    def _totals(self) -> Floats:
        return np.bincount(self.tree.parents, self.counts, self.tree.context_count).astype(np.float64)

    @cached_property
    def _prior_total(self) -> float:
        return self.pseudocount * np.count_nonzero(self.apart == 0)

    @cached_property
    def _splits(self) -> Splits:
        """With each context's marginal likelihood as a leaf, which is a Dirichlet-multinomial's."""
        from scipy.special import gammaln

        each = gammaln(self.counts + self.pseudocount) - gammaln(self.pseudocount)
        leaves = np.bincount(self.tree.parents, each, self.tree.context_count).astype(np.float64)
        leaves += gammaln(self._prior_total) - gammaln(self._totals + self._prior_total)
        symbols = np.flatnonzero((self.apart == 0) & (np.arange(len(self.apart)) != self.vocabulary.end_id))
        log_split = (1 - max(len(symbols), 2)) * np.log(2) if self.beta is None else np.log1p(-self.beta)
        return Splits(self.tree, leaves, self._totals > 0, symbols, self.depth, float(log_split))

    @cached_property
    def _weighted(self) -> Weighted:
        tree, (stops, splits) = self.tree, self._splits.weigh(np.logaddexp)
        evidence = np.logaddexp(stops, splits)
        stops, splits = np.exp(stops - evidence), np.exp(splits - evidence)  # given that a tree gets this far
        floors, gains, onward = np.zeros(len(stops)), np.zeros(len(tree)), np.ones(len(stops))
        shares = np.empty(len(stops))  # the chance that each is a leaf, for each of its counts
        for length in range(tree.depth):
            contexts, ngrams = tree.level(length), tree.level(length + 1)
            shorter = tree.suffixes[contexts]
            shares[contexts] = (
                onward[shorter] * stops[contexts] / (self._totals[contexts] + self._prior_total)
            )
            onward[contexts] = onward[shorter] * splits[contexts]
            floors[contexts] = floors[shorter] + self.pseudocount * shares[contexts]
            gains[ngrams] = gains[tree.suffixes[ngrams]] + shares[tree.parents[ngrams]] * self.counts[ngrams]
        # A longer context was never seen, and so predicts as the prior does.
        return Weighted(floors + onward * self.pseudocount / self._prior_total, gains, float(evidence[ROOT]))

    @property
    def log_evidence(self) -> float:
        """The log-probability of the training data, averaged over all trees and their probabilities."""
        return self._weighted.log_evidence

    @property
    def posterior(self) -> float:
        """The posterior probability of the likeliest tree."""
        return float(np.exp(min(self._splits.best - self.log_evidence, 0)))

    @property
    def parameters(self) -> int:
        """The number of n-grams that are listed. The average over trees uses them all."""
        return len(self.tree) - 2

    def trees(self, top: int = 5) -> pd.DataFrame:
        """The likeliest tree and its runners-up.

        Args:
            top: How many trees to list. There are fewer if the depth allows fewer.

        Returns:
            A DataFrame indexed by `rank`, from 1, with the columns `leaves`, `depth`, `posterior` and
            `log_posterior`.
        """
        import pandas as pd

        check_int("top", top)
        found = [(len(each.nodes), each.depth, each.log_joint) for each in self._splits.likeliest(top)]
        table = pd.DataFrame(
            found, pd.RangeIndex(1, len(found) + 1, name="rank"), ["leaves", "depth", "joint"]
        )
        logs = np.minimum(table.pop("joint") - self.log_evidence, 0)
        return table.assign(posterior=np.exp(logs), log_posterior=logs)

    def contexts(self, rank: int = 1) -> pd.DataFrame:
        """The leaves of one tree: the contexts that it tells apart, commonest first.

        Args:
            rank: Which tree. 1 is the likeliest, and 2 its runner-up.

        Returns:
            A DataFrame with the columns `context`, written oldest symbol first, and `count`. Then comes the
            posterior mean probability of each outcome, which is the prior's if the count is 0.
        """
        return self._table(self._leaves(rank))

    def plot_tree(self, rank: int = 1, *, top: int = 40, ax: Axes | None = None) -> Axes:
        """Draw one tree, with what follows each of its contexts that occurred.

        Args:
            rank: Which tree. 1 is the likeliest, and 2 its runner-up.
            top: The most contexts to draw. The commonest are kept.
            ax: The matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes.
        """
        from seqprob.models.counts.tree_plot import draw_tree

        check_int("top", top)
        leaves = self._leaves(rank)
        table = self._table(leaves, min(top, int(np.count_nonzero(leaves.nodes != ABSENT))))
        paths = [self._words(leaves.symbols[row])[::-1] for row in self._commonest(leaves, len(table))]
        chance = np.exp(min(leaves.log_joint - self.log_evidence, 0))
        return draw_tree(paths, table, len(leaves.nodes), chance, ax)

    def stationary_distribution(self) -> pd.Series:
        """The share of each symbol in a long run, if the model has no end."""
        return outcome_shares(self, self.apart == 0)[0]

    def tables(self) -> dict[str, pd.DataFrame]:
        """`contexts`: what follows the 100 commonest leaves of the likeliest tree. `trees`: the top five."""
        leaves = self._leaves(1)
        table = self._table(leaves, min(TABLED_CONTEXTS, int(np.count_nonzero(leaves.nodes != ABSENT))))
        labels = table.iloc[:, 0].replace("", "(any)")
        return {
            "contexts": table.iloc[:, 2:].set_axis(labels).rename_axis(columns="outcome"),
            "trees": self.trees(),
        }

    def _leaves(self, rank: int) -> Leaves:
        check_int("rank", rank)
        if (leaves := next(islice(self._splits.likeliest(rank), rank - 1, None), None)) is None:
            raise SeqprobError(f"There are fewer than {rank:,} trees of depth {self.depth}.")
        return leaves

    def _commonest(self, leaves: Leaves, top: int | None) -> Ints:
        return np.argsort(-self._totals[leaves.nodes] * (leaves.nodes != ABSENT), kind="stable")[:top]

    def _words(self, symbols: Ints) -> list[str]:
        outcomes = (*self.vocabulary.outcomes, "(start)")
        return [visible(str(outcomes[i])) for i in symbols[symbols != ABSENT].tolist()]

    def _table(self, leaves: Leaves, top: int | None = None) -> pd.DataFrame:
        import pandas as pd

        rows, width = self._commonest(leaves, top), len(self.vocabulary)
        require_memory(40 * len(rows) * width, f"A table of {len(rows):,} contexts", "Lower the depth.")
        seen, counts = np.flatnonzero(leaves.nodes[rows] != ABSENT), np.zeros((len(rows), width + 1))
        owners, ngrams = self.tree.children(leaves.nodes[rows[seen]])
        counts[seen[owners], self.tree.outcomes[ngrams]] = self.counts[ngrams]
        totals = counts.sum(axis=1)
        logs = np.log((counts[:, :width] + self.pseudocount) / (totals[:, None] + self._prior_total))
        probs = np.exp(held_rows(logs, leaves.symbols[rows, -1], self.vocabulary))
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object)
        table = pd.DataFrame(probs, columns=outcomes).loc[:, self.apart == 0]
        joint = "" if self.vocabulary.unit == "char" else " › "
        table.insert(0, "count", totals, allow_duplicates=True)
        table.insert(0, "context", [joint.join(self._words(ids)) for ids in leaves.symbols[rows]], True)
        return table

    def to_arrays(self) -> dict[str, Any]:
        own = ("counts", "apart", "depth", "pseudocount", "beta")
        return self.tree.to_arrays() | {name: getattr(self, name) for name in own}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        tree = NGramTree.from_arrays(arrays, len(vocabulary))
        counts, apart = (stored_array(arrays, name, np.float64) for name in ("counts", "apart"))
        model = ContextTree(arrays["depth"], arrays["pseudocount"], arrays["beta"])
        require_sound(len(counts) == len(tree) and np.all(np.isfinite(counts) & (counts >= 0)), "counts")
        require_sound(len(apart) == len(vocabulary) and np.all(apart >= 0) and apart.sum() < 1, "shares")
        return cls(vocabulary, tree, counts, apart, model.depth, model.pseudocount, model.beta)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} to depth {self.depth}, {len(self.vocabulary):,} outcomes>"

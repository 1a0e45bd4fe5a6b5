"""The fitted form of `Markov`: its probabilities, and the counts that they came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference.absorbing import held_rows
from seqprob.inference.draws import Draws, LazyErrors, Strays
from seqprob.models.counts.backoff import BackoffDistribution, stored_tables
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.transitions import CountedChain, stored_totals, with_stored_errors
from seqprob.models.counts.tree import ABSENT, Matches, NGramTree, pair_keys, require_sound, stored_array
from seqprob.utils.arrays import Bools, Floats, Ints, read_only, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import visible
from seqprob.utils.validation import check_number

if TYPE_CHECKING:
    import pandas as pd

TABLED_CONTEXTS = 100
MOST_DRAWN = 2**18  # contexts × outcomes; a larger chain gives no draws


@dataclass(frozen=True, eq=False, repr=False)
class MarkovDistribution(BackoffDistribution, CountedChain):
    """What `Markov.fit` returns: a chain that keeps its counts, for `transition_table`, `aic` and `bic`."""

    ngram_counts: Floats  # (nodes,): zero unless the n-gram is `tree.maximal`
    effective_totals: Floats | None  # (contexts,)
    pseudocount: float = 0.0
    errors: LazyErrors = field(default_factory=LazyErrors)

    def __post_init__(self) -> None:
        super().__post_init__()
        read_only(self.ngram_counts)

    @cached_property
    def table(self) -> CountTable:  # type: ignore[override]
        """The counts, with a row for each context of the tree."""
        tree, nodes = self.tree, np.flatnonzero(self.ngram_counts)
        keys = pair_keys(tree.parents[nodes], tree.outcomes[nodes], tree.outcome_count)
        return CountTable(tree.outcome_count, keys, self.ngram_counts[nodes])

    def parameter_draws(self) -> Draws | None:
        """The counts come from a Bayesian bootstrap of the units, and the pseudocounts from their prior."""
        tree, rng = self.tree, np.random.default_rng(0)
        if tree.context_count * tree.outcome_count > MOST_DRAWN or not (tables := self._drawn_tables()):
            return None
        errors, contexts = self._errors or {}, np.arange(tree.context_count)
        usual, totals = self._usual_variances(errors["variances"]), self.table.total(contexts)
        once = np.maximum(np.pad(usual, (0, len(contexts) - len(usual))) * totals, totals > 0)
        slight = 0.1 * np.minimum(once, 1)[:, None]  # gaps leave small expected counts
        strays = Strays.of(self.table.dense(contexts) < slight, once / np.maximum(totals, 1e-300), rng)

        def drawn(number: int, table: CountTable) -> DrawnChain:
            counts = table.dense(contexts) + strays.in_draw(number) * totals[:, None]
            # From a tiny pseudocount alone, a row would be all on one outcome, and a walk might never end.
            counts[~counts.any(axis=1)] = 0.1
            counts += rng.gamma(self.pseudocount, size=counts.shape)
            log_table = safe_log(counts / counts.sum(axis=1, keepdims=True))
            return DrawnChain(self.vocabulary, tree, self.log_probs, self.backoffs, log_table)

        return Draws([drawn(*each) for each in enumerate(tables)], errors["freedom"])

    def tables(self) -> dict[str, pd.DataFrame]:
        """`transition`: the probability of each outcome after the 100 commonest contexts, commonest first.

        A chain of order 0 has no transitions, and so no table.
        """
        import pandas as pd

        if self.tree.depth < 2:
            return {}
        rows = np.unique(self.table.keys // self.table.outcome_count)
        rows = rows[np.argsort(-self.table.total(rows), kind="stable")[:TABLED_CONTEXTS]]
        outcomes, labels = self.vocabulary.outcomes, []
        for ids in self.tree.symbols(rows):
            words = [visible(str(outcomes[i])) for i in ids[ids >= 0]]
            if len(words) < self.tree.depth - 1:
                words.insert(0, "(start)")
            labels.append(("" if self.vocabulary.unit == "char" else " › ").join(words))
        columns = pd.Index(outcomes, dtype=object, name="outcome")
        probabilities = np.exp(
            held_rows(self.next_log_probs(rows), self.tree.symbols(rows)[:, -1], self.vocabulary)
        )
        return {"transition": pd.DataFrame(probabilities, pd.Index(labels, name="context"), columns)}

    def to_arrays(self) -> dict[str, Any]:
        own = {"ngram_counts": self.ngram_counts, "effective_totals": self.effective_totals}
        return super().to_arrays() | own | {"pseudocount": self.pseudocount, "draws": self._errors}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        tree, log_probs, backoffs = stored_tables(arrays, vocabulary)
        counts = stored_array(arrays, "ngram_counts", np.float64)
        require_sound(
            len(counts) == len(tree)
            and np.all(np.isfinite(counts) & (counts >= 0))
            and counts.any()
            and not counts[~tree.maximal].any(),
            "counts",
        )
        totals = stored_totals(arrays, "effective_totals", tree.context_count)
        check_number("pseudocount", pseudocount := arrays.get("pseudocount", 0.0), at_least=0)
        chain = cls(vocabulary, tree, log_probs, backoffs, counts, totals, pseudocount)
        return with_stored_errors(chain, arrays.get("draws"))

    @property
    def _pooled_counts(self) -> CountTable:
        return self.table

    @property
    def _tree(self) -> NGramTree:
        return self.tree

    def _token_rows(self, data: Encoded) -> Ints:
        return longest_matches(self.tree, data).contexts

    def _contexts(self, rows: Ints) -> Ints:
        return rows

    def _entry_log_probs(self, rows: Ints, outcomes: Ints) -> Floats:
        nodes = self.tree.child(rows, outcomes)
        unseen = self.backoffs[rows] - np.log(len(self.vocabulary))  # shorter contexts are uniform
        return np.where(nodes == ABSENT, unseen, self.log_probs[nodes])

    def _occurred(self) -> Bools:
        return np.isin(np.arange(len(self.vocabulary)), self.tree.outcomes[self.ngram_counts > 0])


@dataclass(frozen=True, eq=False, repr=False)
class DrawnChain(BackoffDistribution):
    """A draw of a chain. It walks the chain's tree, but has its own probability for every transition."""

    log_table: Floats  # (contexts, outcomes)

    def next_log_probs(self, state: Ints) -> Floats:
        return self.log_table[state]

    def score_tokens(self, data: Encoded) -> Floats:
        return self.log_table[longest_matches(self.tree, data).contexts, data.tokens]

    def to_arrays(self) -> dict[str, Any]:
        raise SeqprobError("A draw of a chain cannot be saved. Save the chain, which keeps its draws.")


def longest_matches(tree: NGramTree, data: Encoded) -> Matches:
    """Each token's longest known context, and the longest known n-gram that it ends."""
    longest = np.zeros((2, len(data.tokens)), dtype=np.int32)
    for nodes in tree.matches(data):
        np.maximum(longest, nodes, out=longest)  # a longer n-gram has a higher node
    return Matches(*longest)

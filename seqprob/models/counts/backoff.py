"""The fitted form of `NGram` and of a model read from an ARPA file, and the base of `Markov`'s."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.absorbing import held_rows
from seqprob.io.writing import PathLike
from seqprob.models.counts import first_order
from seqprob.models.counts.arpa_format import write_arpa
from seqprob.models.counts.first_order import FirstOrderChain, Outcomes, warn_of_empty_rows
from seqprob.models.counts.lattice import Lattice, gap_scores
from seqprob.models.counts.tree import (
    ABSENT,
    LOOKUPS_WORTH_COMPILING,
    ROOT,
    NGramTree,
    require_sound,
    stored_array,
)
from seqprob.utils.arrays import Bools, Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.runtime import in_threads, spans
from seqprob.utils.validation import check_flag, require_memory

if TYPE_CHECKING:
    import pandas as pd

_TOKENS_AT_ONCE = 2**17  # so that the working arrays stay in the processor's cache


class BackoffTables(NamedTuple):
    """The fields of a `BackoffDistribution` after its vocabulary."""

    tree: NGramTree
    log_probs: Floats
    backoffs: Floats


@dataclass(frozen=True, eq=False, repr=False)
class BackoffDistribution(SequenceDistribution):
    """A fitted n-gram model in back-off form: what `NGram.fit` and `read_arpa` return.

    An n-gram that the model lists has its own probability. Any other has the probability of its outcome
    after the next shorter context, times the back-off weight of its own context.
    """

    vocabulary: Vocabulary
    tree: NGramTree
    log_probs: Floats  # (nodes,): of each node's outcome after its parent
    backoffs: Floats  # (contexts,): log back-off weights; 0 for the root

    def __post_init__(self) -> None:
        read_only(self.log_probs)
        read_only(self.backoffs)

    def start(self, n: int, given: Sequence[Any] | None = None) -> Ints:
        return np.full(n, self.tree.initial, dtype=np.int32)

    def next_log_probs(self, state: Ints) -> Floats:
        # Rows share contexts, and contexts share suffixes: work up from the root, each distinct one once.
        steps = []
        while state.any():
            contexts, rows = np.unique(state, return_inverse=True)
            steps.append((contexts, rows))
            state = self.tree.suffixes[contexts]
        table = np.tile(self.log_probs[1 : self.tree.start], (len(state), 1))
        for contexts, rows in reversed(steps):
            table += self.backoffs[contexts, None]
            skipped = 1 if contexts[0] == ROOT else 0  # the root's row holds its unigrams already
            owners, children = self.tree.children(contexts[skipped:])
            table[owners + skipped, self.tree.outcomes[children]] = self.log_probs[children]
            table = table[rows]
        return table

    def advance(self, state: Ints, rows: Ints, outcomes: Ints) -> Ints:
        return self.tree.advance(state[rows], np.asarray(outcomes))

    def score_tokens(self, data: Encoded) -> Floats:
        if len(data.tokens) < LOOKUPS_WORTH_COMPILING:
            return self._score(data, compiled=False)

        def score(span: slice) -> Floats:
            context = min(span.start, self.tree.depth - 1)
            return self._score(_tokens(data, span.start - context, span.stop), compiled=True)[context:]

        return np.concatenate(
            in_threads(score, spans(len(data.tokens), len(data.tokens) // _TOKENS_AT_ONCE + 1))
        )

    def score_gaps(self, data: Encoded) -> Floats | None:
        return gap_scores(data, self.tree.depth - 1, self.ngram_scores)

    def ngram_scores(self, lattice: Lattice) -> Floats:
        """The log-probability of the last token of each of the lattice's n-grams."""
        return self.score_tokens(lattice.ngrams)[lattice.lasts]

    def state_keys(self, state: Ints) -> Ints:
        return state

    def _score(self, data: Encoded, *, compiled: bool) -> Floats:
        """Each token's longest listed n-gram, plus the log back-off weights of its longer contexts."""
        weights, longest = np.zeros(len(data.tokens)), np.zeros(len(data.tokens), dtype=np.int32)
        for contexts, ngrams in self.tree.matches(data, compiled=compiled):
            # Multiplying by the mask avoids np.where's branches, which the processor cannot predict.
            missed = ngrams == ABSENT
            weights += self.backoffs.take(contexts * missed, mode="clip")  # the root's weight is 0
            weights.view(np.int64)[:] *= missed  # a match resets it; as integers, since -inf * 0 is NaN
            np.maximum(longest, ngrams, out=longest)
        return weights + self.log_probs.take(longest)

    @property
    def parameters(self) -> int:
        """The number of n-grams that are listed, each with a probability."""
        return len(self.tree) - 2

    def to_arpa(self, path: PathLike) -> None:
        """Write the model as an ARPA file, for KenLM, SRILM and other tools.

        A stock KenLM loads models up to `n=6` only, which is `order=5` for `Markov`. For longer n-grams,
        build it with a larger `KENLM_MAX_ORDER`. `read_arpa` has no such limit.

        Args:
            path: The file to write. If its name ends in `.gz`, it is compressed.
        """
        write_arpa(path, self.vocabulary, self.tree, self.log_probs, self.backoffs)

    def transition_matrix(self) -> pd.DataFrame:
        """The probability of each outcome (columns) after each history (rows).

        A first-order chain has a row for each symbol, and for `UNKNOWN` only if training had it. A higher
        order has one for each full-length history that something followed in training, with an index level
        for each of its symbols, oldest first.

        Examples:
            >>> import seqprob as sp
            >>> chain = sp.Markov(pseudocount=0).fit(["aab", "ab"])
            >>> chain.transition_matrix().loc["a", ["a", "b"]].round(3).tolist()
            [0.333, 0.667]
        """
        contexts, labels = self._histories()
        if self.tree.depth == 2:
            symbols = np.arange(len(self.vocabulary.symbols))
            empty = np.setdiff1d(symbols, self.tree.parents[self.tree.level(2)] - 1)
            empty = empty[self.vocabulary.forced[empty] < 0]
            warn_of_empty_rows([labels[row] for row in empty], "Such a row is the model's guess.")
        return labelled_matrix(self.next_log_probs(contexts), labels, self.vocabulary)

    def _histories(self) -> tuple[Ints, pd.Index]:
        """The context and the label of each row of `transition_matrix`."""
        import pandas as pd

        tree, outcomes = self.tree, pd.Index(self.vocabulary.outcomes, dtype=object)
        if tree.depth <= 2:
            is_symbol = np.arange(len(outcomes)) < len(self.vocabulary.symbols)
            is_unknown = np.arange(len(outcomes)) == self.vocabulary.unknown_id
            states = np.flatnonzero(is_symbol | (is_unknown & self._occurred()))
            contexts = tree.advance(np.full_like(states, ROOT), states)
            labels = outcomes[states].rename("from")
        else:
            contexts = np.unique(tree.parents[tree.level(tree.depth)])
            contexts = contexts[tree.symbols(contexts)[:, 0] != ABSENT]
            names = [f"from_{back}" for back in range(tree.depth - 1, 0, -1)]
            labels = pd.MultiIndex([outcomes] * len(names), list(tree.symbols(contexts).T), names=names)
        request = f"A transition matrix of {len(contexts):,} rows and {len(outcomes):,} outcomes"
        require_memory(32 * len(contexts) * len(outcomes), request, "Use predict_next.")
        return contexts, labels

    def expected_length(self) -> float:
        """The mean number of symbols in a first-order chain's sequences. `END` is not counted."""
        if not self.vocabulary.end:
            raise SeqprobError("With end=False a chain never stops; see stationary_distribution().")
        initial, probs = self._first_order_tables()
        states = np.arange(len(initial)) != self.vocabulary.end_id
        moves = probs[np.ix_(states, states)]
        return first_order.expected_visits(initial[states], moves, probs[states, self.vocabulary.end_id])

    def stationary_distribution(self) -> pd.Series:
        """The share of each symbol in a long run of a chain that has no end.

        If the chain has several stationary distributions, this is the one that its start leads to. `UNKNOWN`
        has no share unless it occurred in training.
        """
        first_order.require_no_end(self.vocabulary)
        if self.tree.depth <= 2:
            return self._first_order().stationary_distribution()
        shares, run = first_order.outcome_shares(self, self._occurred())
        seen = self.tree.parents[self.tree.level(self.tree.depth)]
        if not self.vocabulary.absorbing and (guessed := run.shares @ ~np.isin(run.keys, seen)) > 0.05:
            warn(
                f"In the long run, {guessed:.0%} of the steps follow a history that training never saw, so "
                "these shares rest on the model's guesses. Lower the order."
            )
        return shares

    def absorption_probabilities(self, absorbing: Outcomes = ()) -> pd.DataFrame:
        """The probability that a first-order chain stops at each absorbing state, from each symbol.

        `END` and the symbols that the training data never leaves are always absorbing.

        Args:
            absorbing: A symbol, or a list of symbols, at which to stop as well.

        Returns:
            A row for each symbol and a column for each absorbing state. If a row sums to less than one, the
            rest is the probability of never stopping.
        """
        return self._first_order().absorption_probabilities(absorbing)

    def mean_first_passage_times(
        self, targets: Outcomes | None = None, *, if_reached: bool = False
    ) -> pd.DataFrame:
        """The mean number of steps that a first-order chain takes to reach each target, from each symbol.

        Args:
            targets: A symbol or `END`, or a list of them. None means all the states. Each target costs one
                linear solve.
            if_reached: Average over only the runs that arrive, so that a time is infinite only if none can.
                Otherwise it is infinite whenever the chain may end or be trapped before it arrives.

        Returns:
            A row for each symbol and a column for each target. From a state to itself the time is 0.
        """
        check_flag("if_reached", if_reached)
        return self._first_order().mean_first_passage_times(targets, if_reached)

    def to_arrays(self) -> dict[str, Any]:
        return self.tree.to_arrays() | {"log_probs": self.log_probs, "backoffs": self.backoffs}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary, *stored_tables(arrays, vocabulary))

    def __repr__(self) -> str:
        sizes = f"{self.parameters:,} n-grams to n={self.tree.depth}, {len(self.vocabulary):,} outcomes"
        return f"<{type(self).__name__} of {sizes}>"

    def _first_order_tables(self) -> tuple[Floats, Floats]:
        """The probabilities of the first outcome, and those after each outcome."""
        if self.tree.depth > 2:
            raise SeqprobError(
                f"This needs a first-order chain, and the model remembers {self.tree.depth - 1} symbols. "
                "Fit Markov(order=1), or use predict_next."
            )
        size = len(self.vocabulary)
        require_memory(48 * size**2, f"A transition matrix over {size:,} outcomes", "Use predict_next.")
        contexts = np.append(self.tree.initial, self.tree.advance(np.full(size, ROOT), np.arange(size)))
        probs = np.exp(held_rows(self.next_log_probs(contexts), np.arange(-1, size), self.vocabulary))
        return probs[0], probs[1:]

    def _first_order(self) -> FirstOrderChain:
        initial, probs = self._first_order_tables()
        seen = np.full(probs.shape, self.tree.depth == 1)  # with no memory, all rows share all the data
        if self.tree.depth == 2:
            symbols, bigrams = self.tree.children(1 + np.arange(len(probs)))
            seen[symbols, self.tree.outcomes[bigrams]] = True
        absorbing = self.vocabulary.forced[:-1] >= 0
        seen[absorbing] = probs[absorbing] > 0
        return FirstOrderChain.over(self.vocabulary, self._occurred(), initial, probs, seen)

    def _occurred(self) -> Bools:
        """Which outcomes were in the training data, as far as the list of n-grams can tell."""
        occurred, unknown = np.ones(len(self.vocabulary), dtype=bool), self.vocabulary.unknown_id
        if unknown is not None and self.tree.depth > 1:
            occurred[unknown] = unknown in self.tree.outcomes[self.tree.level(2)]
        elif unknown is not None and unknown > 0:
            # Every unigram is listed, and one that was never counted is the least likely.
            occurred[unknown] = self.log_probs[1 + unknown] > self.log_probs[1 : 1 + unknown].min()
        return occurred


def stored_tables(arrays: Mapping[str, Any], vocabulary: Vocabulary) -> BackoffTables:
    """The tree, log-probabilities and back-off weights of a model file."""
    tree = NGramTree.from_arrays(arrays, len(vocabulary))
    log_probs, backoffs = (stored_array(arrays, name, np.float64) for name in ("log_probs", "backoffs"))
    require_sound(len(log_probs) == len(tree) and np.all(log_probs <= 0), "probabilities")
    require_sound(
        len(backoffs) == tree.context_count and backoffs[ROOT] == 0 and np.all(backoffs < np.inf),
        "back-off weights",
    )
    return BackoffTables(tree, log_probs, backoffs)


def labelled_matrix(log_probs: Floats, histories: pd.Index, vocabulary: Vocabulary) -> pd.DataFrame:
    import pandas as pd

    log_probs = held_rows(log_probs, vocabulary.lookup(histories.get_level_values(-1)), vocabulary)
    return pd.DataFrame(np.exp(log_probs), histories, pd.Index(vocabulary.outcomes, dtype=object, name="to"))


def _tokens(data: Encoded, start: int, stop: int) -> Encoded:
    """A stretch of tokens, whose first row may begin in the middle of a sequence."""
    first, last = np.searchsorted(data.offsets, [start, stop - 1], side="right")
    offsets = np.concatenate([[start], data.offsets[first:last], [stop]]) - start
    return Encoded(data.tokens[start:stop], offsets, data.weights[first - 1 : last], data.vocabulary)

"""The fitted form of `Markov` and `NGram`, and of a model read from an ARPA file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.base.arrays import Floats, Ints, read_only
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import require_memory
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.files.writing import PathLike
from seqprob.models.counts import chain
from seqprob.models.counts.arpa_writer import write_arpa
from seqprob.models.counts.tree import ABSENT, ROOT, NGramTree, require_sound, stored_array

if TYPE_CHECKING:
    import pandas as pd

_TOKENS_AT_ONCE = 2**19  # so that the working arrays stay in the processor's cache


@dataclass(frozen=True, eq=False, repr=False)
class BackoffDistribution(SequenceDistribution):
    """A listed n-gram has its own probability. Any other has its suffix's, times its context's weight."""

    vocabulary: Vocabulary
    tree: NGramTree
    log_probs: Floats  # for each node, of its outcome after its parent
    backoffs: Floats  # the log weight of each node that can be a context; 0 for the root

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
            skipped = int(contexts[0] == ROOT)
            owners, children = self.tree.children(contexts[skipped:])
            table[owners + skipped, self.tree.outcomes[children]] = self.log_probs[children]
            table = table[rows]
        return table

    def advance(self, state: Ints, rows: Ints, outcomes: Ints) -> Ints:
        return self.tree.advance(state[rows], np.asarray(outcomes))

    def score_tokens(self, data: Encoded) -> Floats:
        count = min(len(data), len(data.tokens) // _TOKENS_AT_ONCE)
        if count < 2:
            return self._score(data)
        cuts = np.unique(np.linspace(0, len(data), count + 1).astype(np.int64))
        return np.concatenate([self._score(_rows(data, *pair)) for pair in pairwise(cuts.tolist())])

    def _score(self, data: Encoded) -> Floats:
        weights, longest = np.zeros(len(data.tokens)), np.zeros(len(data.tokens), dtype=np.int32)
        for contexts, ngrams in self.tree.matches(data):
            missed = ngrams == ABSENT
            weights += self.backoffs.take(contexts * missed, mode="clip")  # the root's weight is 0
            weights.view(np.int64)[:] *= missed  # a match starts afresh; as integers, even -inf times 0 is 0
            np.maximum(longest, ngrams, out=longest)
        return weights + self.log_probs.take(longest)

    @property
    def parameters(self) -> int:
        """The number of n-grams that are listed, each with a probability."""
        return len(self.tree) - 2

    def to_arpa(self, path: PathLike) -> None:
        """Write the model for KenLM, SRILM and other tools. A name that ends in `.gz` is compressed."""
        write_arpa(path, self.vocabulary, self.tree, self.log_probs, self.backoffs)

    def transition_matrix(self) -> pd.DataFrame:
        """A first-order chain's probability of each outcome (columns) after each symbol (rows)."""
        import pandas as pd

        states, _, probs = self._chain()
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object)
        return pd.DataFrame(probs, index=outcomes[states].rename("from"), columns=outcomes.rename("to"))

    def expected_length(self) -> float:
        """The mean number of symbols in a first-order chain's sequences. The end is not one."""
        if not self.vocabulary.end:
            raise SeqprobError("With end=False a chain never stops; see stationary_distribution().")
        states, initial, probs = self._chain()
        return chain.expected_visits(initial[states], probs[:, states], probs[:, self.vocabulary.end_id])

    def stationary_distribution(self) -> pd.Series:
        """The share of each symbol in a long run of a first-order chain that has no end."""
        import pandas as pd

        if self.vocabulary.end:
            raise SeqprobError(
                "A chain that ends has no long run; fit it with end=False, or see expected_length()."
            )
        _, initial, probs = self._chain()
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return pd.Series(chain.long_run_shares(initial, probs), index=outcomes, name="probability")

    def to_arrays(self) -> dict[str, Any]:
        return self.tree.to_arrays() | {"log_probs": self.log_probs, "backoffs": self.backoffs}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        tree = NGramTree.from_arrays(arrays, len(vocabulary))
        log_probs, backoffs = (stored_array(arrays, name, np.float64) for name in ("log_probs", "backoffs"))
        require_sound(len(log_probs) == len(tree) and np.all(log_probs <= 0), "probabilities")
        require_sound(
            len(backoffs) == tree.context_count and backoffs[ROOT] == 0 and np.all(backoffs < np.inf),
            "back-off weights",
        )
        return cls(vocabulary, tree, log_probs, backoffs)

    def __repr__(self) -> str:
        sizes = f"{self.parameters:,} n-grams to n={self.tree.depth}, {len(self.vocabulary):,} outcomes"
        return f"<{type(self).__name__} of {sizes}>"

    def _chain(self) -> tuple[Ints, Floats, Floats]:
        """The outcomes that do not end a sequence, the first probabilities, and those after each of them."""
        if self.tree.depth > 2:
            raise SeqprobError(
                f"This needs a first-order chain, and the model remembers {self.tree.depth - 1} symbols. "
                "Fit Markov(order=1), or use predict_next."
            )
        size = len(self.vocabulary)
        require_memory(32 * size**2, f"A transition matrix over {size:,} outcomes", "Use predict_next.")
        states = np.flatnonzero(np.arange(size) != self.vocabulary.end_id)
        contexts = np.append(self.tree.initial, self.tree.advance(np.full_like(states, ROOT), states))
        probs = np.exp(self.next_log_probs(contexts))
        return states, probs[0], probs[1:]


def _rows(data: Encoded, start: int, stop: int) -> Encoded:
    offsets = data.offsets[start : stop + 1]
    tokens = data.tokens[offsets[0] : offsets[-1]]
    return Encoded(tokens, offsets - offsets[0], data.weights[start:stop], data.vocabulary)

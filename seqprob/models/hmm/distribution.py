"""A hidden Markov model with known tables, and the questions that can be asked of it."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.base.arrays import Floats, Ints, read_only, safe_log, weighted_total
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, require_memory
from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import AnySequence
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from seqprob.models.hmm.trellis import Trellis


@dataclass(frozen=True, eq=False, repr=False)
class HMMDistribution(SequenceDistribution):
    """The first state is drawn from `initial`. Each state emits an outcome, and then draws the next state.

    `transition` is states × states and `emission` is states × outcomes, so any state may emit `END`.
    `converged` says whether EM met its tolerance, and is None for tables given by hand.

    >>> coin = HMMDistribution(
    ...     initial=[1, 0],
    ...     transition=[[0.25, 0.75], [0.5, 0.5]],
    ...     emission=[[0.9, 0.1], [0.2, 0.8]],
    ...     vocabulary=Vocabulary("xy", end=False, unknown=False),
    ... )
    >>> coin.viterbi("xyy").tolist()
    [0, 1, 1]
    """

    initial: Floats
    transition: Floats
    emission: Floats
    vocabulary: Vocabulary
    converged: bool | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.vocabulary, Vocabulary):
            raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {self.vocabulary!r:.40}.")
        check_choice("converged", self.converged, (True, False, None))
        initial = _checked_table("initial", self.initial, None, "one entry for each state")
        states, outcomes = len(initial), len(self.vocabulary)
        columns = f"a row for each state, and a column for each outcome of {self.vocabulary}"
        vars(self).update(
            initial=initial,
            transition=_checked_table("transition", self.transition, (states, states), "states × states"),
            emission=_checked_table("emission", self.emission, (states, outcomes), columns),
        )

    @property
    def states(self) -> int:
        return len(self.initial)

    @property
    def parameters(self) -> int:
        """The free parameters: entries that are not zero, less one for each row."""
        return int(sum(map(np.count_nonzero, self._tables))) - (1 + 2 * self.states)

    # The state of a prefix is the log-probability of each hidden state at the next token.

    def start(self, n: int, given: Sequence[Any] | None = None) -> Floats:
        return np.tile(safe_log(self.initial), (n, 1))

    def next_log_probs(self, state: Floats) -> Floats:
        from seqprob.models.hmm import logspace

        return logspace.log_vecmat(state, self.emission)

    def advance(self, state: Floats, rows: Ints, outcomes: Ints) -> Floats:
        from seqprob.models.hmm import logspace

        return logspace.advance(state[rows], safe_log(self.emission.T[outcomes]), self.transition)

    def score_tokens(self, data: Encoded) -> Floats:
        return self._trellis(data).token_log_probs(*self._tables)

    # Hidden states. Each method gives an array per sequence, with a row per token, `END` included.

    def filter(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the tokens so far. One `str` gives one array."""
        data, trellis = self._explainable(sequences)
        return _per_sequence(np.exp(trellis.log_filtered(*self._tables)), data, sequences)

    def posterior(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the whole sequence. One `str` gives one array."""
        data, trellis = self._explainable(sequences)
        return _per_sequence(trellis.posterior(*self._tables), data, sequences)

    def viterbi(self, sequences: Sequences) -> Any:
        """The likeliest path of states through each sequence. One `str` gives one array."""
        data, trellis = self._explainable(sequences)
        return _per_sequence(trellis.best_path(*self._tables), data, sequences)

    def sample_with_states(
        self, n: int = 1, *, seed: int | None = None, **options: Any
    ) -> tuple[list[Any], list[Ints]]:
        """What `sample` gives for the same arguments, and the hidden path behind each sequence."""
        sequences = self.sample(n, seed=seed, **options)
        data, trellis = self._explainable(sequences)
        # Drawing the path given the sequence is exact, and leaves every option of `sample` working.
        uniforms = np.random.default_rng(seed).spawn(1)[0].random(len(data.tokens))
        return sequences, _per_sequence(trellis.drawn_path(*self._tables, uniforms), data, sequences)

    def _explainable(self, sequences: Sequences) -> tuple[Encoded, Trellis]:
        corpus, data = self._encode(sequences)
        require_memory(
            16 * len(data.tokens) * self.states,
            f"Following {self.states:,} states through {len(data.tokens):,} tokens",
            "Pass fewer or shorter sequences at a time.",
        )
        trellis = self._trellis(data)
        for row in np.flatnonzero(data.totals(trellis.token_log_probs(*self._tables)) == -np.inf)[:1]:
            raise SeqprobError(
                f"No path of states can emit sequence {row} ({corpus[row]!r:.60}): `token_log_probs` shows "
                "where it fails. Leave it out, or use an HMM with fewer zeros, such as one with a "
                "pseudocount."
            )
        return data, trellis

    # Size against fit.

    def aic(self, sequences: Sequences) -> float:
        """2 · parameters − 2 · log-likelihood of the training data. Lower is better."""
        return 2 * self.parameters + self._deviance(self._encode(sequences)[1])

    def bic(self, sequences: Sequences) -> float:
        """log(tokens) · parameters − 2 · log-likelihood of the training data. Lower is better."""
        _, data = self._encode(sequences)
        if not data.token_count:
            raise SeqprobError("The BIC needs at least one token: pass the training data.")
        return math.log(data.token_count) * self.parameters + self._deviance(data)

    def _deviance(self, data: Encoded) -> float:
        return -2 * weighted_total(self.score_tokens(data), data.token_weights)

    # Tables and figures.

    def tables(self) -> dict[str, pd.DataFrame]:
        """`initial`, `transition` and `emission` as labelled tables, each with a row for each state."""
        import pandas as pd

        states = pd.RangeIndex(self.states, name="state")
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return {
            "initial": pd.DataFrame({"probability": self.initial}, states),
            "transition": pd.DataFrame(self.transition, states, states.rename("next state"), copy=True),
            "emission": pd.DataFrame(self.emission, states, outcomes, copy=True),
        }

    def plot_transitions(self, *, ax: Axes | None = None) -> Axes:
        """A heat map of `transition`, under a row for `initial`."""
        from seqprob.models.hmm import plots

        return plots.transitions(self.initial, self.transition, ax)

    def plot_emissions(self, *, top: int = 40, ax: Axes | None = None) -> Axes:
        """A heat map of `emission`, for the `top` outcomes to which some state gives most probability."""
        from seqprob.models.hmm import plots

        return plots.emissions(self.emission, self.vocabulary.outcomes, top, ax)

    def plot_posterior(self, sequence: AnySequence, *, ax: Axes | None = None) -> Axes:
        """A heat map of the states' probabilities along one sequence, with its likeliest path."""
        from seqprob.models.hmm import plots

        data, trellis = self._explainable([sequence])
        outcomes = [self.vocabulary.outcomes[token] for token in data.tokens]
        return plots.posterior(
            trellis.posterior(*self._tables), trellis.best_path(*self._tables), outcomes, ax
        )

    def to_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("initial", "transition", "emission", "converged")}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(**arrays, vocabulary=vocabulary)

    @property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        return self.initial, self.transition, self.emission

    def _trellis(self, data: Encoded) -> Trellis:
        from seqprob.models.hmm.trellis import Trellis

        return Trellis.of(data, self.states)

    def __repr__(self) -> str:
        return f"<HMMDistribution of {self.states:,} states and {len(self.vocabulary):,} outcomes>"


def _per_sequence(rows: Any, data: Encoded, sequences: Sequences) -> Any:
    parts = [rows[start:stop] for start, stop in pairwise(data.offsets.tolist())]
    return parts[0] if isinstance(sequences, str) else parts


def _checked_table(name: str, values: Any, shape: tuple[int, int] | None, layout: str) -> Floats:
    """A read-only copy. Rows may miss a total of one by rounding alone, which is then put right."""
    try:
        table = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise SeqprobError(f"{name} must be an array of probabilities: {layout}.") from None
    if table.shape != (shape := shape or (table.size,)):  # type: ignore[assignment]
        raise SeqprobError(f"{name} has the shape {table.shape}, and needs {shape}: {layout}.")
    for place in np.argwhere(~(table >= 0))[:1].tolist():
        raise SeqprobError(f"{name}{place} is {table[*place]}; a probability lies between 0 and 1.")
    totals = table.sum(axis=-1, keepdims=True)
    for row in np.flatnonzero(abs(totals - 1) > 1e-6)[:1]:
        where = name if table.ndim == 1 else f"Row {row} of {name}"
        raise SeqprobError(f"{where} sums to {totals.flat[row]:.7g}; scale it so that it sums to 1.")
    return read_only(table / np.where(abs(totals - 1) > 1e-12, totals, 1))

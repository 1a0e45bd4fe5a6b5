"""What an HMM and an automaton with known tables share: scoring, and inference of the hidden states."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import GAP, AnySequence
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.criteria import Parametric
from seqprob.utils.arrays import Floats, Ints, read_only, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, require_memory

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from seqprob.models.hmm.trellis import Trellis


@dataclass(frozen=True, eq=False, repr=False)
class HiddenStates(Parametric):
    """The first state is drawn from `initial`. Each state emits an outcome, and then draws the next state.

    Args:
        initial: The probability of each state at the first token.
        emission: States × outcomes, in the order of `vocabulary.outcomes`. Each row is a state's
            probabilities of emitting each outcome, `END` included if the vocabulary has it.
        vocabulary: The outcomes that the columns of `emission` stand for.
        converged: Whether EM met its tolerance. None for tables that were given by hand.
    """

    initial: Floats
    transition: Floats
    emission: Floats
    vocabulary: Vocabulary
    converged: bool | None = None

    # Whether the next state depends on the outcome just emitted, so that `transition` has a matrix for each.
    by_symbol: ClassVar[bool]

    def __post_init__(self) -> None:
        if not isinstance(self.vocabulary, Vocabulary):
            raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {self.vocabulary!r:.40}.")
        check_choice("converged", self.converged, (True, False, None))
        initial = _checked_table("initial", self.initial, None, "one entry for each state")
        states, outcomes = len(initial), len(self.vocabulary)
        columns = f"a row for each state, and a column for each outcome of {self.vocabulary}"
        shape = self._transition_shape(states, outcomes)
        axes = "outcomes × states × states" if self.by_symbol else "states × states"
        vars(self).update(
            initial=initial,
            transition=_checked_table("transition", self.transition, shape, axes),
            emission=_checked_table("emission", self.emission, (states, outcomes), columns),
        )

    @classmethod
    def _transition_shape(cls, states: int, outcomes: int) -> tuple[int, ...]:
        return (outcomes, states, states) if cls.by_symbol else (states, states)

    @property
    def states(self) -> int:
        """The number of hidden states."""
        return len(self.initial)

    @property
    def parameters(self) -> int:
        """The same as `free_parameters`."""
        return self.free_parameters

    @property
    def free_parameters(self) -> int:
        """The tables' entries that are not zero, less one for each row. Unusable transitions do not count."""
        tables = self.initial[None], self._usable_transitions, self.emission
        return sum(int(np.count_nonzero(table)) - len(table) for table in tables)

    @property
    @abstractmethod
    def _usable_transitions(self) -> Floats:
        """(rows, states): the rows of `transition` that a sequence can use."""

    # The state of a prefix is the log-probability of each hidden state at the next token.

    def start(self, n: int, given: Sequence[Any] | None = None) -> Floats:
        return np.tile(safe_log(self.initial), (n, 1))

    def next_log_probs(self, state: Floats) -> Floats:
        from seqprob.models.hmm import logspace

        return logspace.log_vecmat(state, self.emission)

    def advance(self, state: Floats, rows: Ints, outcomes: Ints) -> Floats:
        from seqprob.models.hmm import logspace

        transitions = self.transition.reshape(-1, self.states, self.states)
        matrices = np.array(outcomes, np.int64) if self.by_symbol else np.zeros(len(outcomes), np.int64)
        return logspace.advance(state[rows], safe_log(self.emission.T[outcomes]), transitions, matrices)

    def score_tokens(self, data: Encoded) -> Floats:
        return self._trellis(data).token_log_probs(*self._tables)

    def score_gaps(self, data: Encoded) -> Floats:
        return self.score_tokens(data)

    # Hidden states.

    def filter(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the tokens up to and including that one.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.

        Returns:
            For each sequence an array of tokens × states, with a row for `END` if the model has one.
            One string gives one array.
        """
        data, trellis = self._checked_trellis(sequences)
        return _per_sequence(np.exp(trellis.log_filtered(*self._tables)), data, sequences)

    def posterior(self, sequences: Sequences) -> Any:
        """Each state's probability at each token, given the whole sequence.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.

        Returns:
            For each sequence an array of tokens × states, with a row for `END` if the model has one.
            One string gives one array.
        """
        data, trellis = self._checked_trellis(sequences)
        return _per_sequence(trellis.posterior(*self._tables), data, sequences)

    def viterbi(self, sequences: Sequences) -> Any:
        """The likeliest path of states through each sequence.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.

        Returns:
            For each sequence an array with a state for each token, and for `END` if the model has one.
            One string gives one array.

        Examples:
            >>> import seqprob as sp
            >>> xy = sp.Vocabulary("xy", end=False, unknown=False)
            >>> hmm = sp.HMMDistribution([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]], xy)
            >>> hmm.viterbi("xxyxxyyyy").tolist()
            [0, 0, 0, 0, 0, 1, 1, 1, 1]
        """
        data, trellis = self._checked_trellis(sequences)
        return _per_sequence(trellis.best_path(*self._tables), data, sequences)

    def segments(self, sequences: Sequences) -> pd.DataFrame:
        """The runs of one state on the likeliest path through each sequence.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.

        Returns:
            A row for each run, with its `sequence`, `start`, `end`, `state`, and that state's mean posterior
            `probability`. Positions count from 0, and a run stops just before its `end`.
        """
        steps = self._decoded(sequences)
        is_first = (steps["position"] == 0) | (steps["state"].diff() != 0)
        runs = steps.assign(end=steps["position"] + 1).groupby(is_first.cumsum())
        return runs.agg(
            sequence=("sequence", "first"),
            start=("position", "first"),
            end=("end", "last"),
            state=("state", "first"),
            probability=("probability", "mean"),
        ).reset_index(drop=True)

    def _decoded(self, sequences: Sequences) -> pd.DataFrame:
        """As `segments`, with a row for each symbol: its `sequence`, `position`, `state` and `probability`.

        Args:
            sequences: A list of sequences, a `Corpus`, or one string.
        """
        import pandas as pd

        data, trellis = self._checked_trellis(sequences)
        path = trellis.best_path(*self._tables)
        columns = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "position": data.positions,
            "state": path,
            "probability": trellis.posterior(*self._tables)[np.arange(len(path)), path],
        }
        return pd.DataFrame(columns)[data.tokens != self.vocabulary.end_id].reset_index(drop=True)

    def sample_with_states(
        self, n: int = 1, *, seed: int | None = None, **options: Any
    ) -> tuple[list[Any], list[Ints]]:
        """Draw sequences, and the hidden path behind each.

        Args:
            n: How many sequences to draw.
            seed: The same seed gives the same draws. None gives new ones each time.
            **options: Any other arguments of `sample`.

        Returns:
            The list that `sample` gives for the same arguments, and a list of arrays with each token's state.
        """
        sequences = self.sample(n, seed=seed, **options)
        data, trellis = self._checked_trellis(sequences)
        # Drawing the path given the sequence is exact, and leaves every option of `sample` working.
        uniforms = np.random.default_rng(seed).spawn(1)[0].random(len(data.tokens))
        return sequences, _per_sequence(trellis.drawn_path(*self._tables, uniforms), data, sequences)

    def _checked_trellis(self, sequences: Sequences) -> tuple[Encoded, Trellis]:
        """The sequences, encoded and as a trellis, if they fit in memory and none is impossible."""
        corpus, data = self._encode(sequences)
        require_memory(
            16 * len(data.tokens) * self.states,
            f"Following {self.states:,} states through {len(data.tokens):,} tokens",
            "Pass fewer or shorter sequences at a time.",
        )
        trellis = self._trellis(data)
        impossible = data.totals(trellis.token_log_probs(*self._tables)) == -np.inf
        if impossible.any():
            row = int(impossible.argmax())
            raise SeqprobError(
                f"No path of states can emit sequence {row} ({corpus[row]!r:.60}): `token_log_probs` shows "
                "where it fails. Leave it out, or use a model with fewer zeros, such as one with a "
                "pseudocount."
            )
        return data, trellis

    # Tables and figures.

    def tables(self) -> dict[str, pd.DataFrame]:
        """`initial`, `transition` and `emission` as labelled DataFrames, by name, with a row for each state.

        An automaton's `transition` has a row for each state and each symbol that the state can emit.
        """
        import pandas as pd

        states = pd.RangeIndex(self.states, name="state")
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return {
            "initial": pd.DataFrame({"probability": self.initial}, states),
            "transition": pd.DataFrame(
                self._usable_transitions,
                self._transition_labels(states, outcomes),
                states.rename("next state"),
                copy=True,
            ),
            "emission": pd.DataFrame(self.emission, states, outcomes, copy=True),
        }

    @abstractmethod
    def _transition_labels(self, states: pd.Index, outcomes: pd.Index) -> pd.Index:
        """A label for each row of `_usable_transitions`."""

    def plot_emissions(self, *, top: int = 40, ax: Axes | None = None) -> Axes:
        """Draw a heat map of `emission`.

        Args:
            top: The most outcomes to show. Those with the highest probability in any state are chosen.
            ax: The matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes.
        """
        from seqprob.models.hmm import plots

        return plots.emissions(self.emission, self.vocabulary.outcomes, top, ax)

    def plot_posterior(self, sequence: AnySequence, *, ax: Axes | None = None) -> Axes:
        """Draw a heat map of the states' probabilities along one sequence.

        Up to 60 tokens, dots mark the likeliest path. Above 2,000, neighbouring tokens are averaged.

        Args:
            sequence: One sequence.
            ax: The matplotlib axes to draw on. None makes a new figure.

        Returns:
            The axes.
        """
        from seqprob.models.hmm import plots

        data, trellis = self._checked_trellis([sequence])
        outcomes = [(*self.vocabulary.outcomes, GAP)[token] for token in data.tokens]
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

        return Trellis.of(data, self.states, by_symbol=self.by_symbol)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.states:,} states and {len(self.vocabulary):,} outcomes>"


def _per_sequence(rows: Any, data: Encoded, sequences: Sequences) -> Any:
    parts = [rows[start:stop] for start, stop in pairwise(data.offsets.tolist())]
    return parts[0] if isinstance(sequences, str) else parts


def _checked_table(name: str, values: Any, shape: tuple[int, ...] | None, layout: str) -> Floats:
    """A read-only copy. A row that misses a total of one only by rounding is rescaled."""
    try:
        table = np.array(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise SeqprobError(f"{name} must be an array of probabilities: {layout}.") from None
    shape = shape or (table.size,)
    if table.shape != shape:
        raise SeqprobError(f"{name} has the shape {table.shape}, and needs {shape}: {layout}.")
    if not np.all(table >= 0):
        place = np.argwhere(~(table >= 0))[0].tolist()
        raise SeqprobError(f"{name}{place} is {table[*place]}; a probability lies between 0 and 1.")
    totals = table.sum(axis=-1, keepdims=True)
    if np.any(wrong := abs(totals - 1) > 1e-6):
        place = np.argwhere(wrong)[0].tolist()
        matrix = f"{name}[{place[0]}]" if table.ndim == 3 else name
        where = name if table.ndim == 1 else f"Row {place[-2]} of {matrix}"
        raise SeqprobError(f"{where} sums to {totals[*place]:.7g}; scale it so that it sums to 1.")
    return read_only(table / np.where(abs(totals - 1) > 1e-12, totals, 1))

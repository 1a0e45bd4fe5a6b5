"""Entries that only score: they give each whole sequence a probability, and cannot be stepped."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.encoded import Encoded, are_finished
from seqprob.data.symbols import SEPARATORS
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution, warn_if_interrupted
from seqprob.inference.stepping import State
from seqprob.model import Model, spelled, stopping_early
from seqprob.utils.arrays import Floats, Ints, offsets_of, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int

ROUNDING = 1e-6  # a log-probability may exceed zero by this much


class ScoringDistribution(SequenceDistribution):
    """Scores sequences as they were written. A subclass sets `vocabulary` and writes `score_sequences`.

    The vocabulary only says how strings become symbols, and whether sequences end.
    """

    #: What a study says of it, after "NAME only scores whole sequences."
    caveat = (
        "seqprob cannot vouch that its probabilities sum to one, or that it never saw the test data. "
        "If they sum to more, or it did, its scores are too good."
    )
    #: Whether it is known to sum to at most one, and to have seen nothing but its training data.
    is_vouched_for = False
    is_portable: ClassVar[bool] = True  # see `ScoringModel`

    @abstractmethod
    def score_sequences(self, corpus: Corpus, finished: bool) -> Floats:
        """Each sequence's log-probability: with its end if `finished`, or else of beginning that way."""

    def score_symbols(self, corpus: Corpus) -> Floats | None:
        """For running text, a share of its sequence's unfinished score for each of `corpus.codes`.

        A token of several symbols may put its whole score on any of them. Without this, a study has each
        block of the text scored on its own, with no context from the block before.
        """
        return None

    def log_prob(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> Any:
        """The natural log of each sequence's probability, unweighted.

        Args:
            sequences: A corpus, a list of sequences, or one string.
            given: Ignored, since an entry that only scores takes no inputs.
            finished: Whether to include the probability of ending. False scores each sequence as a prefix.

        Returns:
            An array with a number for each sequence, or a float for one string.
        """
        corpus = as_corpus([sequences] if isinstance(sequences, str) else sequences, self.vocabulary.unit)
        if corpus.gap_count:
            raise SeqprobError(f"{spelled(self)} only scores whole sequences, so it cannot sum over gaps.")
        if not len(corpus):
            return np.empty(0)
        totals, has_ended = np.zeros(len(corpus)), are_finished(corpus) & finished & self.vocabulary.end
        for is_whole in np.unique(has_ended).tolist():
            part = corpus.take(has_ended == is_whole).replaced(finished=None)
            totals[has_ended == is_whole] = self.checked(self.score_sequences(part, is_whole), len(part))
        if finished and self.vocabulary.end and len(going := corpus.take(corpus.finished == 0)):
            ended = self.log_prob(going.replaced(finished=None))
            totals[corpus.finished == 0] += safe_log(
                -np.expm1(np.minimum(ended - totals[corpus.finished == 0], 0))
            )
        if totals[row := int(totals.argmax())] > ROUNDING:
            raise SeqprobError(
                f"{spelled(self)} gave {totals[row]:.3g} for {corpus[row]!r:.60}, but a log-probability is "
                "at most zero. Return natural logs, not losses or probabilities."
            )
        return float(totals[0]) if isinstance(sequences, str) else totals

    def checked(self, scores: Any, count: int) -> Floats:
        """The scores as an array, if they are `count` numbers."""
        try:
            array = np.array(scores, dtype=np.float64)
        except (TypeError, ValueError, RuntimeError) as error:
            raise SeqprobError(f"{spelled(self)} must return a list of numbers: {error}") from error
        if array.shape != (count,):
            raise SeqprobError(
                f"{spelled(self)} must return one log-probability for each of the {count:,} sequences in the "
                f"list that it is given, but returned {scores!r:.60}, of shape {array.shape}."
            )
        if np.isnan(array).any():
            raise SeqprobError(f"{spelled(self)} returned NaN. For what is impossible, return -inf.")
        return array

    def _refuse(self) -> NoReturn:
        raise SeqprobError(
            f"{spelled(self)} only scores whole sequences, with log_prob. This needs a model that predicts "
            "each next symbol."
        )

    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        self._refuse()

    def next_log_probs(self, state: State) -> Floats:
        self._refuse()

    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        self._refuse()


class ScoringModel(Model):
    """Settings that give a `ScoringDistribution`. A subclass is a frozen dataclass that writes `prepare`."""

    #: Whether it can be sent to a worker, and its fit stored. If not, it runs in the user's own process.
    is_portable: ClassVar[bool] = True

    @abstractmethod
    def prepare(
        self, train: Corpus, valid: Corpus | None, vocabulary: Vocabulary, seed: int
    ) -> ScoringDistribution:
        """Learn from the sequences as they were written, if there is anything to learn."""

    def fit(
        self,
        train: Sequences,
        *,
        valid: Sequences | None = None,
        vocabulary: Vocabulary | None = None,
        seed: int = 0,
    ) -> Any:
        """A distribution with `log_prob`, for sequences of the same kind as `train`.

        Args:
            train: The training sequences, which must have no gaps.
            valid: Sequences for early stopping and tuning, if the entry learns anything. None leaves it to
                hold some out itself.
            vocabulary: Only its unit and whether it has an end matter. None takes both from `train`.
            seed: The seed of any randomness in the fit.
        """
        check_int("seed", seed, 0)
        if not isinstance(vocabulary, Vocabulary | None):
            raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
        corpus = as_corpus(train, ... if vocabulary is None else vocabulary.unit)
        vocabulary = self.default_vocabulary(corpus) if vocabulary is None else vocabulary
        held_out = None if valid is None else as_corpus(valid, vocabulary.unit)
        if corpus.gap_count or (held_out is not None and held_out.gap_count):
            raise SeqprobError(f"{self} only scores whole sequences, so it cannot sum over gaps.")
        with stopping_early(True):
            fitted = self.prepare(corpus, held_out, vocabulary, int(seed))
        warn_if_interrupted(fitted)
        settings = fitted.details.settings or str(self)
        return fitted.annotated(settings=settings, reading=corpus.reading, training=corpus)

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        raise SeqprobError(
            f"{self} only scores whole sequences, so it cannot be part of another model. Enter it on its own."
        )


ScoringEntry = ScoringModel | ScoringDistribution


@dataclass(frozen=True)
class Scorer(ScoringModel):
    """Any model at all, entered by a function that scores sequences.

    A study ranks it, but cannot sample from it or diagnose it.

    Args:
        function: A function from a list of sequences, each a string or a list as in the data, to the natural
            log of each one's probability. That includes the probability of ending, unless the data has no
            end.

    Examples:
        >>> import math
        >>> import seqprob as sp
        >>> def uniform(sequences):  # over a, b and the end
        ...     return [(len(each) + 1) * math.log(1 / 3) for each in sequences]
        >>> results = sp.compare(["ab", "ba"] * 10, models={"mine": sp.Scorer(uniform)}, n_jobs=1)
        >>> print(f"{results.table.loc['mine', 'nats_per_token']:.3f}")
        1.099
    """

    function: Callable[[list[Any]], Any]

    is_portable = False  # a function may hold a GPU or a connection, and what it reads may change unseen

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise SeqprobError(
                "Scorer takes a function from a list of sequences to their log-probabilities, "
                f"not {self.function!r:.60}."
            )

    def prepare(
        self, train: Corpus, valid: Corpus | None, vocabulary: Vocabulary, seed: int
    ) -> ScoringDistribution:
        return ScorerDistribution(self.function, vocabulary)


class ScorerDistribution(ScoringDistribution):
    is_portable = False

    def __init__(self, function: Callable[[list[Any]], Any], vocabulary: Vocabulary) -> None:
        self.function, self.vocabulary = function, vocabulary

    def score_sequences(self, corpus: Corpus, finished: bool) -> Floats:
        if self.vocabulary.end and not finished:
            raise SeqprobError(
                "A Scorer's function scores whole sequences, so it cannot score open ones (finished=False)."
            )
        return self.function(list(corpus))

    def to_arrays(self) -> dict[str, Any]:
        raise SeqprobError("A Scorer cannot be saved, since a model file holds no code. Keep its function.")


def is_portable(entry: object) -> bool:
    return not isinstance(entry, ScoringEntry) or entry.is_portable


def strings_of(corpus: Corpus, reader: str) -> list[str]:
    """The sequences as strings. `reader` names the entry that needs them, for error messages."""
    if corpus.gap_count:
        raise SeqprobError(f"{reader} reads whole strings, so it cannot score sequences with gaps.")
    strings = list(corpus)
    if not all(isinstance(string, str) for string in strings):
        raise SeqprobError(
            f"{reader} reads strings, but these sequences are lists of symbols, such as {strings[0]!r:.60}. "
            "Join each into a string."
        )
    return strings


def onto_symbols(corpus: Corpus, offsets: Ints, stops: Ints, scores: Floats) -> Floats:
    """Each token's score, put on the symbol of `corpus` in which the token ends.

    Row `i` has the tokens `offsets[i]:offsets[i + 1]`. `stops` is where each ends in its own row's string.
    """
    gap = len(SEPARATORS[str(corpus.unit)])  # a separator counts as part of the symbol after it
    widths = np.array([len(s) if isinstance(s, str) else 1 for s in corpus.symbols], dtype=np.int64) + gap
    edges = offsets_of(widths[corpus.codes])
    rows = np.repeat(np.arange(len(corpus)), np.diff(offsets))
    places = np.searchsorted(edges, edges[corpus.offsets[rows]] + gap + np.maximum(stops, 1)) - 1
    return np.bincount(places, scores, len(corpus.codes)).astype(np.float64)

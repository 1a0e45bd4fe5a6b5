"""A user's function as an entry of a study."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.external.scoring import ScoringDistribution, ScoringModel
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError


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
                "A Scorer's function scores whole sequences, so finished=False cannot be used."
            )
        return self.function(list(corpus))

    def to_arrays(self) -> dict[str, Any]:
        raise SeqprobError("A Scorer cannot be saved, since a model file holds no code. Keep its function.")

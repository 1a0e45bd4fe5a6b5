"""Models whose fit is rounds of independent fits, which a study can spread over its workers."""

from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import token_scores
from seqprob.model import Contender, fit_entry
from seqprob.models.combining.wrapper import Wrapper
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError


class Scored(NamedTuple):
    fitted: SequenceDistribution
    valid_scores: Floats


Outcome = Scored | SeqprobError


class Attempt(NamedTuple):
    model: Contender
    seed: int

    def outcome(self, train: Encoded, valid: Encoded) -> Outcome:
        try:
            fitted = fit_entry(self.model, train, valid, self.seed)
        except SeqprobError as error:
            return error
        return Scored(fitted, token_scores(fitted, valid))


Rounds = Generator[Sequence[Attempt], Iterable[Outcome], SequenceDistribution]


class InRounds(Wrapper):
    """A wrapper that only says which fits it needs, so that `estimate` or a study can make them."""

    @abstractmethod
    def _rounds(self, valid: Encoded, seed: int) -> Rounds:
        """Yields each round's attempts, is sent their outcomes in that order, and returns the fit."""

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        if valid is None:
            train, valid = train.hold_out(seed)
        rounds = self._rounds(valid, seed)
        try:
            attempts = next(rounds)
            while True:  # each fit is made when it is asked for, so that one at a time is in memory
                attempts = rounds.send(attempt.outcome(train, valid) for attempt in attempts)
        except StopIteration as stop:
            fitted: SequenceDistribution = stop.value
            return fitted

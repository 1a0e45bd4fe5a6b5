"""Models made of other models: how they pass on hooks, ask for fits in rounds, or hide the inputs."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import token_scores
from seqprob.model import Contender, Model, fit_entry
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError


class Wrapper(Model):
    """Answers each of `Model`'s hooks from its `members`. With none, the class's other bases answer."""

    @property
    @abstractmethod
    def members(self) -> Sequence[Contender]: ...

    @abstractmethod
    def with_members(self, members: Sequence[Contender]) -> Model:
        """The same wrapper around other members, one for each of its own."""

    @property
    def _models(self) -> list[Model]:
        return [member for member in self.members if isinstance(member, Model)]

    def _changed(self, change: Callable[[Model], Model]) -> Model:
        return self.with_members([change(m) if isinstance(m, Model) else m for m in self.members])

    @property
    def conditional(self) -> bool:
        return super().conditional or any(member.conditional for member in self.members)

    @property
    def fixed_length(self) -> bool:
        return super().fixed_length or any(model.fixed_length for model in self._models)

    @property
    def libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        names = dict.fromkeys(name for model in self._models for name in model.libraries)
        return tuple(names) if self.members else super().libraries

    @property
    def remedies(self) -> Mapping[str, str]:  # type: ignore[override]
        if not self.members:
            return super().remedies
        advice: dict[str, list[str]] = {}
        for model in self._models:
            for fault, words in model.remedies.items():
                advice.setdefault(fault, []).append(words)
        return {fault: " and ".join(dict.fromkeys(words)) for fault, words in advice.items()}

    def takes_gaps(self, train: Encoded) -> bool:
        return bool(self.members) or super().takes_gaps(train)  # each member deals with them in its own way

    @property
    def takes_open_ends(self) -> bool:
        return bool(self.members) or super().takes_open_ends

    def default_vocabulary(self, train: Corpus) -> Vocabulary:
        """That of the first model that brings its own; if all members are fitted already, theirs."""
        fitted = [member for member in self.members if not isinstance(member, Model)]
        if fitted and not self._models:
            return fitted[0].vocabulary
        plain = Vocabulary.from_corpus(train)
        wanted = (model.default_vocabulary(train) for model in self._models)
        return next((own for own in wanted if own != plain), None) or super().default_vocabulary(train)

    def expected_seconds(self, train: Encoded) -> float:
        own = sum(model.expected_seconds(train) for model in self._models)
        return own if self.members else super().expected_seconds(train)

    def unregularised(self) -> Model:
        return self._changed(lambda m: m.unregularised()) if self.members else super().unregularised()

    def shortened(self, share: float) -> Model:
        return self._changed(lambda m: m.shortened(share)) if self.members else super().shortened(share)

    def remedied(self, train: Encoded) -> dict[str, Model]:
        if not self.members:
            return super().remedied(train)
        steps = [member.remedied(train) if isinstance(member, Model) else {} for member in self.members]
        return {
            fault: self.with_members([own.get(fault, m) for own, m in zip(steps, self.members, strict=True)])
            for fault in dict.fromkeys(fault for own in steps for fault in own)
        }

    def without_input(self) -> Model | None:
        if not self.conditional:
            return self._changed(lambda m: m.without_input() or m)
        blind = [m.without_input() if isinstance(m, Model) else m for m in self.members]
        kept = [member for member in blind if member is not None and not member.conditional]
        return self.with_members(kept) if len(kept) == len(blind) else None

    def parts(self) -> Iterator[Contender]:
        yield self
        for member in self.members:
            yield from member.parts() if isinstance(member, Model) else [member]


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


@dataclass(frozen=True)
class Blind(Wrapper):
    """What `without_input` gives for a family that takes covariates whenever the data has them."""

    model: Model

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> SequenceDistribution:
        return self.model.fit_encoded(
            train.without_input(), None if valid is None else valid.without_input(), seed
        )

    @property
    def members(self) -> Sequence[Contender]:
        return [self.model]

    def with_members(self, members: Sequence[Any]) -> Model:
        return Blind(*members)

    def without_input(self) -> Model:
        return self

    def __str__(self) -> str:
        return f"{self.model}.without_input()"

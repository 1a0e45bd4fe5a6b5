"""Conditions on whole sequences. A draw that fails one is discarded, so the rest keep their odds."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.symbols import AnySequence, Outcome, join_symbols, unit_argument
from seqprob.inference.matching import Matcher
from seqprob.inference.patterns import Acceptor, Lookahead, compile_conditions
from seqprob.inference.prompt import Prompt, symbols_of
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_flag

Pattern = str | re.Pattern[str]


class NoMatch(SeqprobError):
    """No sequence at all can meet the conditions."""


class Conditions:
    """The conditions that a whole sequence must meet.

    Attributes:
        described: Those that are in force, in words, apart from the prompt's lengths.
    """

    def __init__(
        self,
        prompt: Prompt,
        suffix: AnySequence | None,
        pattern: Pattern | None,
        exclude: Sequences | None = None,
        unique: bool = False,
        where: Callable[[Any], Any] | None = None,
    ) -> None:
        check_flag("unique", unique)
        if not (where is None or callable(where)):
            raise SeqprobError(f"where is a function of one sequence, not {where!r:.40}.")
        self.prompt, self._where = prompt, where
        vocabulary = prompt.source.vocabulary
        self._unit = vocabulary.unit or "word"  # a pattern sees a list's symbols with spaces between them
        self._suffix = symbols_of(suffix, vocabulary.unit)
        self._pattern = None if pattern is None else Matcher(pattern)
        self._excluded = (
            set() if exclude is None else _keys(as_corpus(exclude, vocabulary.unit), vocabulary.unit)
        )
        self._unique = unique
        self._taken: dict[int, set[tuple[Outcome, ...]]] = defaultdict(set)
        for symbol in self._suffix:
            if symbol not in vocabulary and symbol not in prompt.prefix:
                raise SeqprobError(
                    f"No sequence can end in {suffix!r:.60}: {symbol!r} is not in the vocabulary."
                )
        self.described = [
            words
            for words, in_force in (
                (f"suffix={suffix!r:.60}", self._suffix),
                (f"pattern={pattern!r:.60}, which must match the whole sequence", self._pattern),
                ("exclude", self._excluded),
                ("unique", unique),
                ("where", where is not None),
            )
            if in_force
        ]

    @cached_property
    def acceptor(self) -> Acceptor:
        return compile_conditions(self.prompt, self._pattern, self._suffix)

    def can_guide(self, problem: int) -> bool:
        """Whether the lengths or the automaton rule anything out, so that a guide could help."""
        return bool(self._length_words(problem)) or (
            bool(self._suffix or self._pattern)
            and not (self.acceptor.accepts.all() and self.acceptor.moves[:, 1:].min(initial=0) >= 0)
        )

    def check_possible(self, lookahead: Lookahead, problem: int) -> None:
        if lookahead.at(problem, 0)[0] == -np.inf:
            prompt = self.prompt
            begun = f" that begins with {prompt.prefix!r:.60}" if prompt.prefix else ""
            size = (
                f"{'' if prompt.exact_length else 'up to '}{prompt.longest[problem] + len(prompt.prefix):,}"
            )
            raise NoMatch(
                f"No sequence of {size} of this model's symbols{begun} meets the conditions "
                f"({self.in_words(problem)}). Loosen them."
            )

    def in_words(self, problem: int) -> str:
        return "; ".join([*self.described, *self._length_words(problem)])

    @property
    def unguided_note(self) -> str:
        """A sentence to add when nothing was found, if the pattern could not be compiled."""
        if self._pattern is None or self.acceptor.has_pattern:
            return ""
        return " The pattern is too large or too intricate to steer towards, so matches come only by luck."

    def _length_words(self, problem: int) -> list[str]:
        prompt = self.prompt
        if not (prompt.source.vocabulary.end and (prompt.exact_length or prompt.shortest[problem] > 0)):
            return []
        name = "length" if prompt.exact_length else "min_length"
        return [f"{name}={prompt.shortest[problem] + len(prompt.prefix)}"]

    def matches(self, symbols: list[Outcome]) -> bool:
        """Whether the sequence has the suffix and the pattern."""
        if self._suffix and symbols[-len(self._suffix) :] != self._suffix:
            return False
        return not self._pattern or self._pattern.matches(join_symbols(symbols, self._unit))

    def admit(self, problem: int, symbols: list[Outcome], sequence: Any) -> bool:
        """Whether to keep this draw. One that is kept is remembered, for `unique`."""
        if not self.matches(symbols) or not (self._where is None or self._where(sequence)):
            return False
        if self._excluded or self._unique:
            key = tuple(symbols)
            if key in self._excluded or key in self._taken[problem]:
                return False
            if self._unique:
                self._taken[problem].add(key)
        return True


def _keys(corpus: Corpus, unit: str | None) -> set[tuple[Outcome, ...]]:
    if corpus.unit and unit and corpus.unit != unit:
        raise SeqprobError(
            f"exclude has {unit_argument(corpus.unit)}; read it with the model's {unit_argument(unit)}."
        )
    symbols = [corpus.symbols[code] for code in corpus.codes.tolist()]
    return {tuple(symbols[start:stop]) for start, stop in pairwise(corpus.offsets.tolist())}

"""Conditions on whole sequences. A draw that fails one is discarded, so the rest keep their odds."""

import re
from collections import defaultdict
from itertools import pairwise

from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_flag
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.symbols import AnySequence, Outcome, join_symbols
from seqprob.inference.prompt import Prompt, symbols_of

Pattern = str | re.Pattern[str]


class Conditions:
    def __init__(
        self,
        prompt: Prompt,
        suffix: AnySequence | None,
        pattern: Pattern | None,
        exclude: Sequences | None,
        unique: bool,
    ) -> None:
        check_flag("unique", unique)
        vocabulary = prompt.source.vocabulary
        self._unit = vocabulary.unit or "word"  # a pattern sees a list's symbols with spaces between them
        self._suffix = symbols_of(suffix, vocabulary.unit)
        self._pattern = None if pattern is None else _compiled(pattern)
        self._excluded = (
            set() if exclude is None else _keys(as_corpus(exclude, vocabulary.unit), vocabulary.unit)
        )
        self._unique = unique
        self._taken: dict[int, set[tuple[Outcome, ...]]] = defaultdict(set)
        for symbol in self._suffix:
            if symbol not in vocabulary and symbol not in prompt.prefix:
                raise SeqprobError(
                    f"No draw can end in {suffix!r:.60}: {symbol!r} is not in the vocabulary. Change suffix."
                )
        #: The conditions in force, in words.
        self.described = [
            words
            for words, in_force in (
                (f"suffix={suffix!r:.60}", self._suffix),
                (f"pattern={pattern!r:.60}, which must match the whole sequence", self._pattern),
                ("exclude", self._excluded),
                ("unique", unique),
            )
            if in_force
        ]

    def admit(self, problem: int, symbols: list[Outcome]) -> bool:
        """Whether to keep this draw. One that is kept is remembered, for `unique`."""
        if self._suffix and symbols[-len(self._suffix) :] != self._suffix:
            return False
        if self._pattern and not self._pattern.fullmatch(join_symbols(symbols, self._unit)):
            return False
        if self._excluded or self._unique:
            key = tuple(symbols)
            if key in self._excluded or key in self._taken[problem]:
                return False
            if self._unique:
                self._taken[problem].add(key)
        return True


def _compiled(pattern: Pattern) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
        compiled.fullmatch("")  # a pattern of bytes fails only when it is used
    except (re.error, TypeError, OverflowError) as error:
        raise SeqprobError(f"pattern={pattern!r:.60} is not a regular expression: {error}.") from None
    return compiled


def _keys(corpus: Corpus, unit: str | None) -> set[tuple[Outcome, ...]]:
    if corpus.unit and unit and corpus.unit != unit:
        raise SeqprobError(f"exclude has unit={corpus.unit!r}; read it with the model's unit={unit!r}.")
    symbols = [corpus.symbols[code] for code in corpus.codes.tolist()]
    return {tuple(symbols[start:stop]) for start, stop in pairwise(corpus.offsets.tolist())}

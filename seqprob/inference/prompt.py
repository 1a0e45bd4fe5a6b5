"""Where generation starts and where it must stop: the inputs, the prefix and the lengths."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.data.inputs import inputs_for, required
from seqprob.data.rows import Rows
from seqprob.data.symbols import GAP, SEPARATORS, UNKNOWN, UNKNOWN_SPELLING, AnySequence, Outcome, can_spell
from seqprob.inference.absorbing import held
from seqprob.inference.stepping import Source, State, prefix_states
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_flag, check_int, check_limit


class LengthLimits(NamedTuple):
    """How long the sequences may be that one way of generating makes."""

    most: int  # that may be asked for
    patience: int  # with a greater `max_length`, a sequence that is still going at this length is an error


DRAWING, SEARCHING = LengthLimits(10**7, 50_000), LengthLimits(100_000, 10_000)


@dataclass(frozen=True)
class Prompt:
    """One generation problem for each input, or just one if there are no inputs.

    `shortest` and `longest` count, for each problem, the symbols that may follow the prefix.
    """

    source: Source
    inputs: list[Any] | None
    prefix: list[Outcome]
    prefix_ids: Ints
    shortest: Ints
    longest: Ints
    exact_length: bool  # then `longest` was asked for, and reaching it cuts nothing short
    banned: int | None  # the id of UNKNOWN, unless it may be generated
    string_unit: str | None  # None if sequences come back as lists
    exceeded: LengthLimits | None = None  # set if `max_length` was above it; `longest` is then its patience

    def __len__(self) -> int:
        return len(self.longest)

    def begin(self, problems: Ints) -> tuple[State, Floats]:
        """The state after the prefix, a row for each of `problems`, and the prefix's log-probability."""
        inputs = None if self.inputs is None else [self.inputs[problem] for problem in problems]
        scores, starts = np.zeros(len(problems)), np.zeros(len(problems), dtype=np.int64)
        states = prefix_states(self.source, inputs, self.prefix_ids, starts, starts + len(self.prefix_ids))
        for step, (_, state) in enumerate(states):
            if step < len(self.prefix_ids):
                scores += self.source.next_log_probs(state)[:, self.prefix_ids[step]]
        if np.isneginf(scores).any():
            problem = problems[np.isneginf(scores)][0]
            impossible = f"The prefix {self.prefix!r:.60} has probability zero{self.where(problem)}"
            if self.source.vocabulary.end:
                raise SeqprobError(
                    f"{impossible}, so nothing can follow it. Shorten it, or use a smoothed model."
                )
            # An unsmoothed model of running text has seen only one beginning, but can continue any passage.
            warn(f"{impossible} as a beginning. It is continued all the same.")
        return state, scores

    def refuse_if_endless(self) -> None:
        """To be called when a sequence reaches `longest` and would go on."""
        if self.exceeded:
            raise SeqprobError(
                f"A sequence was still going after {self.exceeded.patience:,} symbols, and may never end. "
                f"Set max_length within its limit of {self.exceeded.most:,}, to have such sequences cut off."
            )

    def symbols(self, tokens: Ints, offsets: Ints) -> list[list[Outcome]]:
        """The prefix followed by each row of a ragged array of outcome ids."""
        return list(_after(self.prefix, self._outcomes[tokens].tolist(), offsets))

    def sequences(self, tokens: Ints, offsets: Ints) -> list[Any]:
        """The same in the form of the training data. Several labels stay a list."""
        unit = self.string_unit
        if unit is None or (unit == "label" and np.any(np.diff(offsets) + len(self.prefix) != 1)):
            return self.symbols(tokens, offsets)
        rows = _after(_spellings(self.prefix), self._spelled_outcomes[tokens].tolist(), offsets)
        return list(map(SEPARATORS[unit].join, rows))

    @cached_property
    def _outcomes(self) -> NDArray[np.object_]:
        return np.array(self.source.vocabulary.outcomes, dtype=object)

    @cached_property
    def _spelled_outcomes(self) -> NDArray[np.object_]:
        return np.array(_spellings(self.source.vocabulary.outcomes), dtype=object)

    def answer(self, per_problem: list[Any]) -> Any:
        """An entry for each input or, with no inputs, the only entry."""
        return per_problem[0] if self.inputs is None else per_problem

    def where(self, problem: int) -> str:
        """Words that name the problem in a message."""
        return "" if self.inputs is None else f" given input {problem}"


def make_prompt(
    source: Source,
    given: Iterable[Any] | None,
    prefix: AnySequence | None,
    length: int | None,
    min_length: int,
    max_length: int,
    allow_unknown: bool,
    reach: LengthLimits = SEARCHING,
) -> Prompt:
    """Check the arguments that all ways of generating share. Every length includes the prefix."""
    check_int("length", length, 0, optional=True)
    check_int("min_length", min_length, 0)
    check_int("max_length", max_length, 0)
    check_flag("allow_unknown", allow_unknown)
    for name, least in (("length", length or 0), ("min_length", min_length)):
        check_limit(name, least, reach.most, "symbols", "Go on in parts, with prefix=.")
    vocabulary = source.vocabulary
    if isinstance(given, Corpus) and given.given is not None:
        given = given.given
    inputs = None if given is None else inputs_for(source, given)
    if source.conditional:
        required(inputs, source.covariate_names)

    symbols = symbols_of(prefix, vocabulary.unit)
    ids = encode(Corpus([symbols], unit=None), vocabulary, name="prefix sequence").tokens[: len(symbols)]
    count = 1 if inputs is None else len(inputs)
    exact = _exact_lengths(source, inputs, length)
    shortest = np.broadcast_to(min_length if exact is None else exact, count)
    if is_open := exact is None and max_length > reach.most:
        max_length = max(min_length, len(symbols)) + reach.patience
    longest = np.broadcast_to(max_length if exact is None else exact, count)
    for what, least in (("The prefix's length", len(symbols)), ("min_length", min_length)):
        if count and least > longest.min():
            limit = "max_length" if exact is None else "length"
            raise SeqprobError(
                f"{what} is {least}, but {limit} is {longest.min()}. "
                f"Lengths count the whole sequence, prefix included; raise {limit}."
            )
    if source.covariate_names:
        Rows.empty(count).with_given(inputs).warn_if_held(source.covariate_names, longest)
    spelled = vocabulary.spells_strings and can_spell(symbols, vocabulary.unit)
    return Prompt(
        source=held(source),
        inputs=inputs,
        prefix=symbols,
        prefix_ids=ids.astype(np.int64),
        shortest=shortest - len(symbols),
        longest=longest - len(symbols),
        exact_length=exact is not None,
        banned=None if allow_unknown else vocabulary.unknown_id,
        string_unit=vocabulary.unit if spelled else None,
        exceeded=reach if is_open else None,
    )


def symbols_of(sequence: AnySequence | None, unit: str | None) -> list[Outcome]:
    if sequence is None or (isinstance(sequence, str) and not sequence):
        return []
    corpus = Corpus([sequence], unit=unit)
    if GAP in corpus.symbols:
        raise SeqprobError(
            "A prefix or suffix to generate from cannot hold a gap. Complete it with fill first."
        )
    return [corpus.symbols[code] for code in corpus.codes.tolist()]


def _exact_lengths(source: Source, inputs: list[Any] | None, length: int | None) -> Ints | int | None:
    """The lengths that the inputs or the caller fix, or None if the model's end decides."""
    fixed = source.fixed_lengths(inputs) if inputs else None
    if fixed is not None:
        if length is not None and np.any(fixed != length):
            raise SeqprobError(f"The inputs fix the outputs' lengths, not all at {length}; leave length out.")
        return fixed
    if length is not None or source.vocabulary.end or inputs == []:
        return length
    if source.vocabulary.unit == "label":
        return 1
    raise SeqprobError("This model predicts no end, so say how many symbols you want: length= (--length).")


def _after(prefix: list[Any], flat: list[Any], offsets: Ints) -> Iterator[list[Any]]:
    return (prefix + flat[start:stop] for start, stop in pairwise(offsets.tolist()))


def _spellings(outcomes: Iterable[Outcome]) -> list[Any]:
    return [UNKNOWN_SPELLING if outcome is UNKNOWN else outcome for outcome in outcomes]

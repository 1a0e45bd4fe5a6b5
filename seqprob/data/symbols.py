"""How a string becomes symbols and back, and how symbols become numbers.

Where a regular expression cuts the symbols, the unit is the string `"token:"` followed by the expression or
its name. So it is passed on, compared and saved just as `"char"` and `"word"` are.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from seqprob.utils.arrays import Ints, offsets_of
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice


class Sentinel(Enum):
    """The markers `END`, `UNKNOWN` and `GAP`. They are not strings, so any string can be a symbol.

    `END` is the outcome that finishes a sequence. `UNKNOWN` is the outcome that stands for every symbol
    outside the vocabulary. `GAP` marks a step whose symbol was not observed, and is never predicted.
    """

    END = "END"
    UNKNOWN = "UNKNOWN"
    GAP = "GAP"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


END = Sentinel.END
UNKNOWN = Sentinel.UNKNOWN
GAP = Sentinel.GAP
STAND_INS = (UNKNOWN, GAP)  # these may take a symbol's place in a sequence

Symbol = str | int
Token = str | re.Pattern[str]
Outcome = Symbol | Sentinel
AnySequence = str | Sequence[Any]

UNITS = ("char", "word", "label", None)  # and those of `token_unit`
SEPARATORS = defaultdict(str, word=" ", label=" ")  # characters and tokens have nothing between them
TOKEN_PREFIX = "token:"
UNKNOWN_SPELLING = "\ufffd"
# Saved models hold the name, so a string that an expression splits today must always split that way.
NAMED_TOKENS = {
    "smiles": r"\[[^\[\]\s]+\]|Br|Cl|[BCNOPSFIbcnops*]|%[0-9]{2}|%\([0-9]+\)|[-0-9=#\$:/\\().~<>]"
}

_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_CONTEXT = re.compile(r"\(\?<?[=!]|\\[bBAZ]|(?<![\[\\])\^|(?<!\\)\$")  # lookarounds and anchors
_CHARACTERS_WORTH_ARROW = 1_500_000  # for less text, importing Arrow takes longer than it saves


class Indexed(NamedTuple):
    symbols: tuple[Outcome, ...]  # distinct
    codes: Ints  # (tokens,) indices into `symbols`, all sequences end to end
    offsets: Ints  # (sequences + 1,)


def check_unit(name: str, unit: object) -> None:
    if (token := token_of(unit)) is None:
        check_choice(name, unit, UNITS)
    else:
        token_unit(token)


def with_token(unit: Any, token: Token | None, unset: object) -> Any:
    """The arguments `unit` and `token` as one unit. `unset` is the caller's default for `unit`."""
    if token is None:
        return unit
    if unit != unset and unit is not None:
        raise SeqprobError("unit and token both say what a symbol is; use one of them.")
    return token_unit(token)


def unit_argument(unit: str | None) -> str:
    """The unit as a user writes it: `unit='word'` or `token='smiles'`."""
    token = token_of(unit)
    return f"unit={unit!r}" if token is None else f"token={token!r}"


def split_text(text: str, unit: str | None, row: int | None = None) -> Sequence[str]:
    """`row` is the text's number, for an error to name."""
    if unit is None:
        raise SeqprobError(
            f"Got the string {text[:40]!r} where a list of symbols is needed: these sequences have no unit. "
            "Write one sequence as ['a', 'b'] and a batch as [['a', 'b']], or set unit='char' or 'word'."
        )
    if unit == "char":
        return text
    if unit == "word":
        return text.split()
    if unit == "label":
        return [text]
    return split_tokens(text, unit.removeprefix(TOKEN_PREFIX), row)


def join_symbols(symbols: Iterable[Outcome], unit: str) -> str:
    return SEPARATORS[unit].join(UNKNOWN_SPELLING if s is UNKNOWN else str(s) for s in symbols)


def can_spell(symbols: Iterable[Outcome], unit: str | None) -> bool:
    """Whether each of these symbols, written in a string, is read back as that symbol."""
    if (token := token_of(unit)) is not None:
        return all(
            s in (UNKNOWN, UNKNOWN_SPELLING) or (isinstance(s, str) and can_be_token(s, token))
            for s in symbols
        )
    return unit is not None and all(
        s is UNKNOWN or (isinstance(s, str) and list(split_text(s, unit)) == [s]) for s in symbols
    )


def is_symbol_type(kind: type) -> bool:
    return issubclass(kind, str | int | np.integer) and kind is not bool


def plain_symbol(symbol: Any) -> Symbol:
    """The symbol as Python's own `str` or `int`."""
    if not is_symbol_type(type(symbol)):
        raise SeqprobError(f"A symbol is a str or an int, not {symbol!r} ({type(symbol).__name__}).")
    return str(symbol) if isinstance(symbol, str) else int(symbol)


def sort_key(symbol: Symbol) -> tuple[bool, Symbol]:
    """Orders integers before strings."""
    return isinstance(symbol, str), symbol


def index_sequences(sequences: Sequence[Any], unit: str | None) -> Indexed:
    """Number the distinct symbols: characters by code point, and others by first appearance."""
    all_text = all(issubclass(kind, str) for kind in set(map(type, sequences)))
    if all_text and unit == "char":
        return _index_characters(sequences)
    if all_text and unit == "word" and sum(map(len, sequences)) >= _CHARACTERS_WORTH_ARROW:
        from seqprob.data.words import index_words

        with suppress(UnicodeEncodeError):  # a lone surrogate
            return Indexed(*index_words(sequences))
    rows = [_symbols_of(sequence, number, unit) for number, sequence in enumerate(sequences)]
    flat = list(chain.from_iterable(rows))
    if not all_text:
        _check_symbols(rows, flat)
    table = {symbol: code for code, symbol in enumerate(dict.fromkeys(flat))}
    codes = np.fromiter(map(table.__getitem__, flat), dtype=np.int32, count=len(flat))
    symbols = tuple(table) if all_text else tuple(s if s in STAND_INS else plain_symbol(s) for s in table)
    return Indexed(symbols, codes, _offsets(rows))


def _offsets(rows: Sequence[Any]) -> Ints:
    return offsets_of(np.fromiter(map(len, rows), dtype=np.int64, count=len(rows)))


def _index_characters(texts: Sequence[str]) -> Indexed:
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), dtype=np.int32)
    present = np.bincount(points) > 0
    code_of_point = np.cumsum(present, dtype=np.int32) - 1
    return Indexed(tuple(map(chr, np.flatnonzero(present))), code_of_point[points], _offsets(texts))


def _symbols_of(sequence: Any, number: int, unit: str | None) -> Sequence[Any]:
    if isinstance(sequence, str):
        return split_text(sequence, unit, number)
    if unit == "label" and is_symbol_type(type(sequence)):
        return [sequence]
    if not isinstance(sequence, Iterable) or isinstance(sequence, bytes | Mapping | Set):
        raise SeqprobError(
            f"Sequence {number} is {sequence!r:.40}, but a sequence is a string or a list of symbols. "
            "An outer list is always a batch: write one sequence of symbols as [[...]]."
        )
    return sequence.tolist() if isinstance(sequence, np.ndarray) else tuple(sequence)


def _check_symbols(rows: Sequence[Sequence[Any]], flat: Sequence[Any]) -> None:
    if all(map(is_symbol_type, set(map(type, flat)))):
        return
    for number, row in enumerate(rows):
        for symbol in row:
            if symbol is not UNKNOWN and symbol is not GAP and not is_symbol_type(type(symbol)):
                raise SeqprobError(
                    f"Sequence {number} holds {symbol!r:.40} ({type(symbol).__name__}), "
                    "but a symbol is a str or an int. Write seqprob.GAP for one that was not observed."
                )


class UnmatchedText(SeqprobError):
    """Text that no token matches. A reader uses `row` and `problem` to name the line of its file."""

    row = 0
    problem = ""


def token_unit(token: Token) -> str:
    """The unit whose symbols are the matches of `token`."""
    if isinstance(token, re.Pattern) and isinstance(token.pattern, str):
        flags = "".join(letter for flag, letter in _INLINE_FLAGS.items() if token.flags & flag)
        token = f"(?{flags}){token.pattern}" if flags else token.pattern
    if not isinstance(token, str):
        raise SeqprobError(f"token is a regular expression for one symbol, or 'smiles', not {token!r:.60}.")
    token = token.lower() if token.lower() in NAMED_TOKENS else token
    _compiled(token)
    return TOKEN_PREFIX + token


def token_of(unit: object) -> str | None:
    """The expression or name in a unit, or None if the unit is of another kind."""
    return (
        unit.removeprefix(TOKEN_PREFIX) if isinstance(unit, str) and unit.startswith(TOKEN_PREFIX) else None
    )


def split_tokens(text: str, token: str, row: int | None = None) -> list[str]:
    """The matches from left to right. They must cover the text, so that joining them gives it back."""
    pattern = _compiled(token)
    if not pattern.groups:  # with groups, findall returns those
        found = pattern.findall(text)
        if all(found) and sum(map(len, found)) == len(text):
            return found
    found, covered = [], 0
    for match in pattern.finditer(text):
        found += _between(text, covered, match.start(), token, row)
        found += [match[0]] if match[0] else []
        covered = match.end()
    return found + _between(text, covered, len(text), token, row)


def can_be_token(symbol: str, token: str) -> bool:
    """False if no text can give this symbol. With lookarounds or anchors that is unknown, and so True."""
    pattern = _compiled(token)
    match = pattern.match(symbol)
    return bool(symbol) and bool((match and match[0] == symbol) or _CONTEXT.search(pattern.pattern))


def _between(text: str, start: int, stop: int, token: str, row: int | None) -> list[str]:
    """The symbols between two matches. Only `UNKNOWN_SPELLING`, which samples may hold, is allowed there."""
    stray = text[start:stop].lstrip(UNKNOWN_SPELLING)
    if not stray:
        return list(text[start:stop])
    place = stop - len(stray)
    line, column = text.count("\n", 0, place) + 1, place - text.rfind("\n", 0, place)
    where = f"character {column:,}" + (f" of its line {line:,}" if "\n" in text else "")
    fix = r"The expression must match all the text; end it with |[\s\S] to make any other character a symbol."
    if token in NAMED_TOKENS:
        fix = "Each string must be one molecule and nothing else. For a name beside it, read a column."
    problem = (
        f"token={token!r:.100} does not match {stray[:20]!r} at {where}, "
        f"in {text[max(0, place - 20) : place + 20]!r}. {fix}"
    )
    error = UnmatchedText(problem if row is None else f"In sequence {row}, {problem}")
    error.row, error.problem = row or 0, problem
    raise error


@lru_cache(maxsize=64)
def _compiled(token: str) -> re.Pattern[str]:
    try:
        pattern = re.compile(NAMED_TOKENS.get(token, token))
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise SeqprobError(f"token={token!r:.100} is not a regular expression: {error}.") from None
    if pattern.fullmatch(""):
        raise SeqprobError(
            f"token={token!r:.100} matches the empty string, but a symbol has at least one character. "
            "Write + in place of *."
        )
    return pattern

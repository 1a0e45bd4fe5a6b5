"""Symbols that a regular expression cuts from a string.

Such a unit is the string `"token:"` followed by the expression or its name. So it is passed on, compared
and saved just as `"char"` and `"word"` are.
"""

import re
from functools import lru_cache

from seqprob.utils.errors import SeqprobError

Token = str | re.Pattern[str]

PREFIX = "token:"
UNKNOWN_SPELLING = "\ufffd"
# Saved models hold the name, so a string that an expression splits today must always split that way.
NAMED = {"smiles": r"\[[^\[\]\s]+\]|Br|Cl|[BCNOPSFIbcnops*]|%[0-9]{2}|%\([0-9]+\)|[-0-9=#\$:/\\().~<>]"}

_INLINE_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
_CONTEXT = re.compile(r"\(\?<?[=!]|\\[bBAZ]|(?<![\[\\])\^|(?<!\\)\$")  # lookarounds and anchors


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
    token = token.lower() if token.lower() in NAMED else token
    _compiled(token)
    return PREFIX + token


def token_of(unit: object) -> str | None:
    """The expression or name in a unit, or None if the unit is of another kind."""
    return unit.removeprefix(PREFIX) if isinstance(unit, str) and unit.startswith(PREFIX) else None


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
    if token in NAMED:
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
        pattern = re.compile(NAMED.get(token, token))
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        raise SeqprobError(f"token={token!r:.100} is not a regular expression: {error}.") from None
    if pattern.fullmatch(""):
        raise SeqprobError(
            f"token={token!r:.100} matches the empty string, but a symbol has at least one character. "
            "Write + in place of *."
        )
    return pattern

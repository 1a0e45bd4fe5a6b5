"""Python's regular expressions, matched without backtracking.

All ways through the pattern, called threads, read the text together, and those that meet are merged
(Thompson, 1968). `re` checks the syntax and judges single characters, so classes and flags mean what they
mean there. It never sees a whole text, on which a pattern such as `(a+)+b` can take it years.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property, reduce
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

from seqprob.utils.errors import SeqprobError

MOST_CHARACTERS, MOST_NESTING = 500_000, 100
MOST_STEPS, STEPS_PER_CHARACTER = 2**22, 20  # of threads, between one match and the next
MOST_CACHED = 2**20  # threads, in the states that are kept from one text to the next

_TOKEN = re.compile(
    r"""
      (?P<skip>\(\?\#(?:\\.|[^)\\])*\)|\(\?[aimsux]+\))
    | (?P<reference>\\(?![0-7]{3})[1-9][0-9]?|\(\?P=[^)]+\))
    | (?P<open>\((?:\?(?:P<(?P<name>[^>]+)>|\((?P<condition>[^)]+)\)|<?[=!]|>|(?P<flags>[-a-z]*):))?)
    | (?P<repeat>(?P<times>[*+?]|\{(?:[0-9]+|[0-9]*,[0-9]*)\})(?P<manner>[?+]?))
    | (?P<close>[|)]|\Z)
    | (?P<anchor>[$^]|\\[bBAZz])
    | (?P<atom>\\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|[0-7]{1,3}|.)|\[\^?+\]?+(?:\\.|[^\]\\])*+\]|.)
    """,
    re.VERBOSE | re.DOTALL,
)
_LAYOUT = re.compile(r"(?:[ \t\n\r\v\f]|#(?:\\.|[^\n\\])*+)*+", re.DOTALL)  # of a verbose pattern
_TIMES = {"*": "0,", "+": "1,", "?": "0,1"}
_LOOKS = {"(?=": "look", "(?<=": "look", "(?!": "look not", "(?<!": "look not", "(?>": "atomic"}


class TooIntricate(SeqprobError):
    """Matching has used up its steps."""


@dataclass(eq=False, slots=True)
class _Instruction:
    """A node of the nondeterministic automaton. A "fork" leads to all of `then`, best first."""

    kind: str = "fork"
    value: Any = None
    then: list[_Instruction] = field(default_factory=list, repr=False)


class _Part(NamedTuple):
    first: _Instruction
    last: _Instruction  # whose `then` is still empty
    width: int  # in characters, if that is fixed, as it is in a look-behind


_Groups = tuple[
    tuple[int, int] | None, ...
]  # for each one that is referred to: its span, and where it reopened
# Where a thread is; the rounds of each repeat that it is in; a bit for each of those whose round is optional
# and has read nothing yet; its groups; and the position up to which it has already read.
_Thread = tuple[_Instruction, tuple[int, ...], int, _Groups, int]


class _Parser:
    """Thompson's construction, for a pattern that `re` has accepted. Repeats are counted, not written out."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self.pattern, self.position = pattern, 0
        self.compile = cache(re.compile)
        self.atoms: dict[re.Pattern[str], None] = {}
        self.groups: list[_Part] = []  # from each one's opening mark to its closing one
        self.slots: dict[int, int] = {}  # the place in `_Groups`, by a group's number
        self.is_plain = True
        self.start = _program(_either(self._alternatives(pattern.flags, 0)))
        for number, slot in self.slots.items():
            first, last, _ = self.groups[number - 1]
            first.kind, last.kind, first.value, last.value = "open", "close", slot, slot

    def _alternatives(self, flags: int, depth: int) -> list[_Part]:
        if depth > MOST_NESTING:
            raise _too_deep(self.pattern.pattern)
        branches: list[list[_Part]] = [[]]
        while True:
            parts, token = branches[-1], self._peek(flags)
            self.position, text = token.end(), token[0]
            if text == "|":
                branches.append([])
            elif token.lastgroup == "close":
                return list(map(_joined, branches))
            elif token["atom"]:
                self.atoms[atom := self.compile(text, flags & ~re.VERBOSE)] = None
                parts.append(_single("atom", atom, 1))
            elif token["repeat"]:
                parts.append(self._repeated(parts.pop(), token["times"], token["manner"]))
            elif token["open"]:
                parts.append(self._group(token, flags, depth + 1))
            elif token["reference"]:
                number = self._refer(text.removeprefix("(?P=").strip("\\)"))
                width = self.groups[number - 1].width
                parts.append(self._in_context("reference", (self.slots[number], flags), width))
            elif token["anchor"]:
                at_start = text in ("^", r"\A") and not parts
                at_end = text in ("$", r"\Z") and self._peek(flags).lastgroup == "close"
                if depth or not (at_start or at_end):  # there it always holds
                    parts.append(self._in_context("anchor", self.compile(text, flags), 0))

    def _peek(self, flags: int) -> re.Match[str]:
        layout = _LAYOUT.match(self.pattern.pattern, self.position) if flags & re.VERBOSE else None
        token = _TOKEN.match(self.pattern.pattern, layout.end() if layout else self.position)
        assert token is not None
        return token

    def _group(self, token: re.Match[str], flags: int, depth: int) -> _Part:
        on, _, off = (token["flags"] or "").partition("-")
        if "a" in on or "u" in on:
            flags &= ~(re.ASCII | re.UNICODE)
        flags = (flags | _flags(on)) & ~_flags(off)
        if token[0] == "(" or token["name"]:
            index = len(self.groups)
            self.groups.append(_single())  # groups are numbered as they open
            self.groups[index] = _joined([_single(), _either(self._alternatives(flags, depth)), _single()])
            return self.groups[index]
        branches = self._alternatives(flags, depth)
        if token["condition"]:
            part = _either([*branches, _single()][:2])
            part.first.kind, part.first.value = "if", self.slots[self._refer(token["condition"])]
            self.is_plain = False
            return part
        part = _either(branches)
        if kind := _LOOKS.get(token[0]):
            behind = part.width * ("<" in token[0])
            return self._in_context(kind, (_program(part), behind), part.width * (kind == "atomic"))
        return part

    def _repeated(self, part: _Part, times: str, manner: str) -> _Part:
        if manner == "+":  # possessive: `re` gives back nothing of a round, nor any round
            rounds = self._repeated(self._in_context("atomic", (_program(part), 0), part.width), times, "")
            return self._in_context("atomic", (_program(rounds), 0), rounds.width)
        bounds = _TIMES.get(times, times.strip("{}")).split(",")
        low, high, last = int(bounds[0] or 0), int(bounds[-1]) if bounds[-1] else None, _Instruction()
        loop = _Instruction("loop", (low, high, manner == "?"), [part.first, last])
        part.last.then.append(loop)
        return _Part(_Instruction("enter", None, [loop]), last, low * part.width)

    def _refer(self, group: str) -> int:
        number = self.pattern.groupindex.get(group) or int(group)
        self.slots.setdefault(number, len(self.slots))
        return number

    def _in_context(self, kind: str, value: Any, width: int) -> _Part:
        self.is_plain = False
        return _single(kind, value, width)


def _flags(letters: str) -> int:
    return sum(re.RegexFlag[letter] for letter in set(letters.upper()))


def _single(kind: str = "fork", value: Any = None, width: int = 0) -> _Part:
    instruction = _Instruction(kind, value)
    return _Part(instruction, instruction, width)


def _joined(parts: list[_Part]) -> _Part:
    for part, following in pairwise(parts):
        part.last.then.append(following.first)
    return _Part(parts[0].first, parts[-1].last, sum(part.width for part in parts)) if parts else _single()


def _either(parts: list[_Part]) -> _Part:
    if len(parts) == 1:
        return parts[0]
    last = _Instruction()
    for part in parts:
        part.last.then.append(last)
    return _Part(_Instruction(then=[part.first for part in parts]), last, parts[0].width)


def _program(part: _Part) -> _Instruction:
    part.last.then.append(_Instruction("accept"))
    return part.first


class DfaState(dict[str, "DfaState"]):
    """A state of a plain pattern's deterministic automaton. It finds its move for a character when asked."""

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, matcher: Matcher, threads: list[_Thread]) -> None:
        self._matcher, self._threads, self.is_dead = matcher, threads, not threads
        self.accepts = any(thread[0].kind == "accept" for thread in threads)

    def __missing__(self, character: str) -> DfaState:
        self[character] = state = self._matcher.state_after(self._threads, character)
        return state


class Matcher:
    """A user's pattern.

    Attributes:
        is_plain: Whether it has no back-reference, look-around or the like, so that `first` is its automaton.
    """

    def __init__(self, pattern: str | re.Pattern[str]) -> None:
        self._text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
        if not isinstance(self._text, str):
            raise SeqprobError(f"pattern={pattern!r:.60} is not a regular expression in a string.")
        if len(self._text) > MOST_CHARACTERS:
            raise SeqprobError(
                f"pattern has {len(self._text):,} characters: the limit is {MOST_CHARACTERS:,}. Shorten it."
            )
        try:
            self._parsed = _Parser(re.compile(pattern))
        except RecursionError:
            raise _too_deep(self._text) from None
        except (re.error, ValueError, OverflowError) as error:
            raise SeqprobError(f"pattern={pattern!r:.60} is not a regular expression: {error}.") from None
        self.is_plain = self._parsed.is_plain
        self.reset()

    def reset(self) -> None:
        """Forget the states that were found, and the steps that they took."""
        self._states: dict[frozenset[tuple[_Instruction, tuple[int, ...]]], DfaState] = {}
        self._first: DfaState | None = None
        self._cached, self._steps_left = 0, MOST_STEPS

    @property
    def first(self) -> DfaState:
        if self._first is None:
            self._first = DfaState(self, self._closure([(self._parsed.start, (), 0, (), 0)], "", 0))
        return self._first

    @cached_property
    def class_of(self) -> Callable[[str], str]:
        """For a character, one that stands for all those that the pattern cannot tell from it."""
        classes: dict[bytes, str] = {}

        @cache
        def class_of(character: str) -> str:
            self._spend(len(self._parsed.atoms))
            matched = bytes(bool(atom.match(character)) for atom in self._parsed.atoms)
            return classes.setdefault(matched, character)

        return class_of

    def matches(self, text: str) -> bool:
        """Whether the whole text matches."""
        self._steps_left = min(self._steps_left, MOST_STEPS) + STEPS_PER_CHARACTER * (len(text) + 1)
        if self._cached > MOST_CACHED:
            self._states, self._first, self._cached = {}, None, 0
        if self.is_plain:
            found = reduce(getitem, text, self.first).accepts
        else:
            groups = (None,) * 2 * len(self._parsed.slots)
            found = self._run(self._parsed.start, groups, text, 0, whole=True) is not None
        if found:
            self._steps_left = MOST_STEPS
        return found

    def state_after(self, threads: list[_Thread], character: str) -> DfaState:
        self._spend(len(threads))
        read = frozenset(
            (at, rounds) for at, rounds, *_ in threads if at.kind == "atom" and at.value.match(character)
        )
        if read not in self._states:
            threads = self._closure([(at.then[0], rounds, 0, (), 0) for at, rounds in read], "", 0)
            self._states[read] = DfaState(self, threads)
            self._cached += len(read) + len(threads) + 1
        return self._states[read]

    def _run(
        self, start: _Instruction, groups: _Groups, text: str, position: int, whole: bool = False
    ) -> tuple[int, _Groups] | None:
        """The end and the groups of the match that `re` would prefer, from this position."""
        threads: list[_Thread] = [(start, (), 0, groups, 0)]
        best = None
        while threads:
            waiting, threads = self._closure(threads, text, position), []
            for at, rounds, _, groups, until in waiting:
                if until:
                    threads.append((at, rounds, 0, groups, until if until > position + 1 else 0))
                elif at.kind == "atom":
                    if at.value.match(text, position):
                        threads.append((at.then[0], rounds, 0, groups, 0))
                elif not whole or position == len(text):
                    best = position, groups
                    break  # only the threads before this one can do better
            position += 1
        return best

    def _closure(self, threads: list[_Thread], text: str, position: int) -> list[_Thread]:
        """Take the threads as far as they go without reading on. The result is best first, as they are."""
        pending, seen, waiting = threads[::-1], set[_Thread](), []
        while pending:
            if (thread := pending.pop()) in seen:
                continue
            seen.add(thread)
            at, rounds, idle, groups, until = thread
            kind = at.kind
            self._spend(1 + (len(rounds) + len(groups) + len(at.then)) // 8)
            if until or kind == "atom" or kind == "accept":
                waiting.append(thread)
            elif kind == "fork":
                for then in reversed(at.then):
                    pending.append((then, rounds, idle, groups, 0))
            elif kind == "enter":
                pending.append((at.then[0], (*rounds, 0), idle, groups, 0))
            elif kind == "loop":
                (low, high, is_lazy), done, bit = at.value, rounds[-1], 1 << len(rounds)
                more = (*rounds[:-1], min(done + 1, high or low))  # past `low`, endless rounds are alike
                again = at.then[0], more, idle if done < low else idle | bit, groups, 0
                leave = at.then[1], rounds[:-1], idle & ~bit, groups, 0
                if done < low:
                    pending.append(again)
                elif done == high or idle & bit:
                    pending.append(leave)
                else:
                    pending += (again, leave) if is_lazy else (leave, again)
            elif kind == "if":
                pending.append((at.then[groups[2 * at.value] is None], rounds, idle, groups, 0))
            elif passed := self._passed(at, groups, text, position):
                until = passed[0] if passed[0] > position else 0
                pending.append((at.then[0], rounds, idle, passed[1], until))
        return waiting

    def _passed(
        self, at: _Instruction, groups: _Groups, text: str, position: int
    ) -> tuple[int, _Groups] | None:
        """The position and the groups after an instruction that depends on the text. None if it fails."""
        if at.kind == "anchor":
            return (position, groups) if at.value.match(text, position) else None
        if at.kind in ("open", "close"):
            slot = 2 * at.value
            span, opened = groups[slot : slot + 2]
            marks = ((opened[0], position), None) if opened else (span, (position, position))
            return position, (*groups[:slot], *marks, *groups[slot + 2 :])
        if at.kind == "reference":
            slot, flags = at.value
            if (span := groups[2 * slot]) is None:
                return None
            end = position + span[1] - span[0]
            self._spend((end - position) // 256)
            pair = text[slice(*span)], text[position:end]
            if flags & re.IGNORECASE:
                folded = {each.encode().lower() if flags & re.ASCII else each.lower() for each in pair}
                return (end, groups) if len(folded) == 1 and end <= len(text) else None
            return (end, groups) if pair[0] == pair[1] else None
        start, behind = at.value
        found = self._run(start, groups, text, position - behind) if behind <= position else None
        if at.kind == "look not":
            return None if found else (position, groups)
        return found if at.kind == "atomic" or not found else (position, found[1])

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise TooIntricate(
                f"pattern={self._text!r:.60} found no match within the limit of {MOST_STEPS:,} steps, beyond "
                f"{STEPS_PER_CHARACTER} for each character. Simplify its repeats and back-references."
            )


def _too_deep(pattern: str) -> SeqprobError:
    return SeqprobError(
        f"pattern={pattern!r:.60} nests its groups too deeply: the limit is {MOST_NESTING}. Flatten it."
    )

"""A pattern and a suffix as one automaton over outcomes, and the chance of acceptance from each node."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from seqprob.base.arrays import Bools, Floats, Ints, log_sum_exp, rows_by_key, safe_log
from seqprob.data.symbols import END, SEPARATORS, Outcome, join_symbols
from seqprob.inference.prompt import Prompt

DEAD = -1
MOST_NODES = 5000
MOST_ATOMS = 2000  # once repetitions are written out
GUESSED_END = 0.1  # the chance of an end at each step, for looking ahead

# The tokens of a regular expression. An atom matches one character. A token in no group is not supported.
_PIECE = re.compile(
    r"""
      (?P<open>\((?:\?:|\?P<\w+>|(?!\?)))
    | (?P<repeat>[*+?]|\{(?:\d+|\d*,\d*)\})\??
    | (?P<operator>[|)])
    | (?P<atom>\\(?:x..|u.{4}|U.{8}|N\{[^}]*\}|[^\dbBAZz])|\[\^?+\]?+(?:\\.|[^\]\\])*\]|[^(^$\\])
    | (?P<start>\^|\\A)
    | (?P<finish>(?:\$|\\Z)(?=\||\Z))
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_FLAGS = re.compile(r"\A(?:\(\?[aimsu]+\))*")
_FIRST_LETTER = 0xF0000  # each atom of a pattern is renamed to one private-use character

States = frozenset[int]


class Node(NamedTuple):
    """A state of the deterministic automaton."""

    states: States  # of the pattern's nondeterministic automaton
    suffix_lengths: States  # each k for which the last k symbols are the first k of the suffix
    is_empty: bool  # whether no symbol has come yet, so that the next needs no separator


class Kind(NamedTuple):
    """All that the conditions can tell of a symbol."""

    characters: tuple[frozenset[str], ...]  # for each of its characters, the atoms that match it
    suffix_positions: States  # where the suffix has this symbol


class Acceptor(NamedTuple):
    """An automaton that starts at node 0, after the prompt's prefix, and reads outcomes' kinds."""

    kinds: Ints  # (outcomes,)
    moves: Ints  # (nodes, kinds): the next node, or DEAD
    accepts: Bools  # (nodes,)
    has_pattern: bool  # False if there is none, or it could not be compiled


class _Matcher(NamedTuple):
    """A nondeterministic automaton over characters, where a character is the atoms that match it."""

    initial: States
    final: States
    atoms_of: Callable[[str], frozenset[str]]
    step: Callable[[States, frozenset[str]], States]


_ANYTHING = _Matcher(frozenset({0}), frozenset({0}), lambda _: frozenset(), lambda states, _: states)


def compile_conditions(
    prompt: Prompt, pattern: re.Pattern[str] | None, suffix: Sequence[Outcome]
) -> Acceptor:
    """The automaton for both conditions. It ignores a pattern that is too large, or not regular."""
    matcher = None if pattern is None else _matcher(pattern)
    acceptor = None if matcher is None else _determinised(prompt, matcher, suffix)
    if acceptor is None:
        acceptor = _determinised(prompt, _ANYTHING, suffix)
    assert acceptor is not None
    return acceptor


def _structure(pattern: re.Pattern[str]) -> tuple[str, dict[str, str]] | None:
    """The pattern with one letter for each atom, and the atoms' letters. None if it is not supported."""
    letters: dict[str, str] = {}
    structure: list[str] = []
    size, after_repeat = 1, False
    for piece in _PIECE.finditer(_FLAGS.sub("", pattern.pattern)):
        if piece.lastgroup is None or (piece["repeat"] and after_repeat) or pattern.flags & re.VERBOSE:
            return None  # a look-around, a back-reference or a possessive repeat
        if piece["start"] or piece["finish"]:  # redundant at the edges of a top-level alternative
            is_inside = structure.count("(") > structure.count(")")
            if is_inside or (piece["start"] and structure[-1:] not in ([], ["|"])):
                return None
            continue
        after_repeat = bool(piece["repeat"])
        if piece["atom"]:
            structure.append(letters.setdefault(piece["atom"], chr(_FIRST_LETTER + len(letters))))
        else:
            structure.append(piece["repeat"] or piece["operator"] or "(")
        times = max([1, *map(int, re.findall(r"\d+", piece["repeat"] or ""))])
        size = size * times + 1 if structure[-2:-1] == [")"] else size + times  # an upper bound
        if size > MOST_ATOMS:
            return None
    spelled = re.sub(r"(?<=[(|])(?=\|)|(?<=\|)(?=\))", "()", f"({''.join(structure)})")  # empty alternatives
    return spelled, letters


def _matcher(pattern: re.Pattern[str]) -> _Matcher | None:
    """automata-lib compiles the structure. `re` judges each character, so classes and flags mean the same."""
    from automata.base.exceptions import InvalidRegexError
    from automata.fa.nfa import NFA

    if (structure := _structure(pattern)) is None:
        return None
    spelled, letters = structure
    try:
        nfa = NFA.from_regex(spelled, input_symbols=set(letters.values()))
    except InvalidRegexError:
        return None
    atoms = {letter: re.compile(atom, pattern.flags) for atom, letter in letters.items()}

    def epsilon_closure(states: set[int]) -> States:
        pending = list(states)
        while pending:
            new = nfa.transitions.get(pending.pop(), {}).get("", frozenset()) - states
            states |= new
            pending += new
        return frozenset(states)

    @cache
    def atoms_of(character: str) -> frozenset[str]:
        return frozenset(letter for letter, atom in atoms.items() if atom.fullmatch(character))

    @cache
    def step(states: States, matched: frozenset[str]) -> States:
        rows = (nfa.transitions.get(state, {}) for state in states)
        return epsilon_closure(
            {target for row in rows for letter in matched for target in row.get(letter, ())}
        )

    return _Matcher(epsilon_closure({nfa.initial_state}), frozenset(nfa.final_states), atoms_of, step)


def _determinised(prompt: Prompt, matcher: _Matcher, suffix: Sequence[Outcome]) -> Acceptor | None:
    """The subset construction, over kinds of symbol. None if it would be too large."""
    vocabulary = prompt.source.vocabulary
    unit = vocabulary.unit or "word"
    separator = tuple(map(matcher.atoms_of, SEPARATORS[unit]))

    def kind_of(symbol: Outcome) -> Kind:
        characters = (
            () if matcher is _ANYTHING else tuple(map(matcher.atoms_of, join_symbols([symbol], unit)))
        )
        return Kind(characters, frozenset(i for i, own in enumerate(suffix) if own == symbol))

    def after(node: Node, kind: Kind) -> Node:
        states = node.states
        for matched in kind.characters if node.is_empty else separator + kind.characters:
            states = matcher.step(states, matched)
        lengths = frozenset(i + 1 for i in kind.suffix_positions if i == 0 or i in node.suffix_lengths)
        return Node(states, lengths, is_empty=False)

    first = Node(matcher.initial, frozenset(), is_empty=bool(separator) and matcher is not _ANYTHING)
    for symbol in prompt.prefix:
        first = after(first, kind_of(symbol))
    numbers: dict[Kind | None, int] = {None: 0}  # kind 0 is for END and a banned outcome
    kinds = [
        numbers.setdefault(None if outcome is END or i == prompt.banned else kind_of(outcome), len(numbers))
        for i, outcome in enumerate(vocabulary.outcomes)
    ]
    nodes, found, moves = [first], {first: 0}, []
    for node in nodes:  # grows as it is read
        moves.append([DEAD] * len(numbers))
        for kind, column in numbers.items():
            if kind is not None and (target := after(node, kind)).states:
                if target not in found:
                    found[target] = len(nodes)
                    nodes.append(target)
                moves[-1][column] = found[target]
        if len(nodes) > MOST_NODES and matcher is not _ANYTHING:
            return None
    accepts = [
        bool(node.states & matcher.final) and (not suffix or len(suffix) in node.suffix_lengths)
        for node in nodes
    ]
    return Acceptor(np.array(kinds), np.array(moves), np.array(accepts), matcher is not _ANYTHING)


class Lookahead:
    """The log chance of being accepted at an allowed length from each node, if symbols came independently.

    It is a backward recursion over steps t, where q is the share of each kind and e is `GUESSED_END`:

        h[t, node] = e accepts[node] + (1 - e) Σ_kind q[kind] h[t + 1, moves[node, kind]]

    This is only a guess at the model's own chance, but it is `-inf` exactly where acceptance is out of reach.
    """

    def __init__(self, prompt: Prompt, acceptor: Acceptor, counts: Floats | None = None) -> None:
        self.prompt, self.acceptor = prompt, acceptor
        shares = np.bincount(
            acceptor.kinds, None if counts is None else counts + 1.0, acceptor.moves.shape[1]
        )
        shares[0] = 0
        self._end = GUESSED_END * prompt.source.vocabulary.end
        self._log_shares = safe_log((1 - self._end) * shares / max(shares.sum(), 1))
        self._tables: dict[tuple[int, int], Callable[[int], Floats]] = {}

    def at(self, problem: int, step: int) -> Floats:
        """(nodes + 1,): the log chances once `step` symbols follow the prefix. The last is for DEAD."""
        lengths = max(0, int(self.prompt.shortest[problem])), int(self.prompt.longest[problem])
        if lengths not in self._tables:
            self._tables[lengths] = self._backwards(*lengths)
        return self._tables[lengths](step)

    def after(self, problems: Ints, nodes: Ints, step: int) -> tuple[Ints, Floats]:
        """(rows, outcomes): the node that each outcome at this step leads to, and its log chance."""
        targets = self.acceptor.moves[nodes][:, self.acceptor.kinds]
        log_chances = np.empty(targets.shape)
        for _, rows in rows_by_key(self.prompt.longest[problems]):
            log_chances[rows] = self.at(problems[rows[0]], step + 1)[targets[rows]]
        if (end := self.prompt.source.vocabulary.end_id) is not None:
            log_chances[:, end] = safe_log(
                self.acceptor.accepts[nodes] & (step >= self.prompt.shortest[problems])
            )
        return targets, log_chances

    def _backwards(self, shortest: int, longest: int) -> Callable[[int], Floats]:
        accepted = safe_log(np.append(self.acceptor.accepts, False))
        tables = {longest + 1: np.full_like(accepted, -np.inf), longest: accepted}
        step, later = longest - 1, accepted
        steady = accepted
        while step >= 0:
            going = np.append(log_sum_exp(self._log_shares + later[self.acceptor.moves], axis=1), -np.inf)
            may_end = bool(self._end) and step >= shortest
            tables[step] = np.logaddexp(going, accepted + np.log(self._end)) if may_end else going
            # At a fixed point, the same table serves all earlier steps down to the shortest length.
            if may_end and np.allclose(tables[step], later, rtol=0, atol=1e-3):
                steady, later, step = tables[step], tables[step], shortest - 1
            else:
                later, step = tables[step], step - 1
        return lambda step: tables.get(step, steady)

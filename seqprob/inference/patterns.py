"""A pattern and a suffix as one automaton over outcomes, and the chance of acceptance from each node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import NamedTuple

import numpy as np

from seqprob.data.symbols import END, SEPARATORS, Outcome, join_symbols
from seqprob.inference.matching import DfaState, Matcher, TooIntricate
from seqprob.inference.prompt import Prompt
from seqprob.utils.arrays import Bools, Floats, Ints, rows_by_key, safe_log
from seqprob.utils.errors import SeqprobError

DEAD = -1
MOST_NODES = 5000  # under a pattern
MOST_MOVES = 2**21  # nodes times kinds of symbol
MOST_LOOKAHEAD = 2**27  # steps times edges
GUESSED_END = 0.1  # the chance of an end at each step, for looking ahead

# A state of the deterministic automaton: the pattern's state; how many symbols of the suffix have just come;
# and the separator that the next symbol needs.
Node = tuple[DfaState, int, str]


class Kind(NamedTuple):
    """All that the conditions can tell of a symbol."""

    characters: str  # for each of its own, the one that stands for its class
    in_suffix: Outcome | None  # the symbol, if the suffix has it


class Acceptor(NamedTuple):
    """An automaton that starts at node 0, after the prompt's prefix, and reads outcomes' kinds."""

    kinds: Ints  # (outcomes,)
    moves: Ints  # (nodes, kinds): the next node, or DEAD
    accepts: Bools  # (nodes,)
    has_pattern: bool  # False if there is none, or it could not be compiled


def compile_conditions(prompt: Prompt, matcher: Matcher | None, suffix: Sequence[Outcome]) -> Acceptor:
    """The automaton for both conditions. It ignores a pattern that is too large, or not plain."""
    acceptor = None
    if matcher is not None and matcher.is_plain:
        matcher.reset()
        with suppress(TooIntricate):
            acceptor = _determinised(prompt, matcher, suffix)
        matcher.reset()
    if (acceptor := acceptor or _determinised(prompt, None, suffix)) is None:
        raise SeqprobError(
            f"The suffix's length times its distinct symbols is over the limit of {MOST_MOVES:,}. Shorten it."
        )
    return acceptor


def _suffix_moves(suffix: Sequence[Outcome]) -> list[dict[Outcome | None, int]]:
    """The automaton of Knuth, Morris and Pratt. A move that is left out leads to 0."""
    moves: list[dict[Outcome | None, int]] = [{}]
    border = 0
    for length, symbol in enumerate(suffix):
        border = moves[border].get(symbol, 0)
        moves[length][symbol] = length + 1
        moves.append(moves[border].copy())
    return moves


def _determinised(prompt: Prompt, pattern: Matcher | None, suffix: Sequence[Outcome]) -> Acceptor | None:
    """The product of the two automata, over kinds of symbol. None if it would be too large."""
    vocabulary, matcher = prompt.source.vocabulary, pattern or Matcher("")
    unit, suffix_moves, in_suffix = vocabulary.unit or "word", _suffix_moves(suffix), set(suffix)
    separator = SEPARATORS[unit] if pattern else ""

    def kind_of(symbol: Outcome) -> Kind:
        characters = "".join(map(matcher.class_of, join_symbols([symbol], unit))) if pattern else ""
        return Kind(characters, symbol if symbol in in_suffix else None)

    def after(node: Node, kind: Kind) -> Node:
        state, length, gap = node
        state = reduce(getitem, gap + kind.characters, state)
        return state, suffix_moves[length].get(kind.in_suffix, 0), separator

    first = reduce(after, map(kind_of, prompt.prefix), (matcher.first, 0, ""))
    numbers: dict[Kind | None, int] = {None: 0}  # kind 0 is for END and a banned outcome
    kinds = [
        numbers.setdefault(None if outcome is END or i == prompt.banned else kind_of(outcome), len(numbers))
        for i, outcome in enumerate(vocabulary.outcomes)
    ]
    nodes, found, moves = [first], {first: 0}, []
    for node in nodes:  # grows as it is read
        moves.append([DEAD] * len(numbers))
        for kind, column in numbers.items():
            if kind is not None and not (target := after(node, kind))[0].is_dead:
                if target not in found:
                    found[target] = len(nodes)
                    nodes.append(target)
                moves[-1][column] = found[target]
        if (pattern and len(nodes) > MOST_NODES) or len(nodes) * len(numbers) > MOST_MOVES:
            return None
    accepts = [state.accepts and length == len(suffix) for state, length, _ in nodes]
    return Acceptor(np.array(kinds), np.array(moves), np.array(accepts), pattern is not None)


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
        shares = (1 - self._end) * shares / max(shares.sum(), 1)
        # The kinds that lead from one node to the same other make one edge. Each node has one to DEAD.
        count = len(acceptor.moves)
        keys = np.arange(count)[:, None] * (count + 1) + acceptor.moves + 1
        edges, edge_of = np.unique(keys.ravel(), return_inverse=True)
        self._log_shares = safe_log(np.bincount(edge_of, np.tile(shares, count)))
        self._targets = edges % (count + 1) - 1
        self._firsts = np.flatnonzero(self._targets == DEAD)
        self._tables: dict[tuple[int, int], Callable[[int], Floats]] = {}

    def at(self, problem: int, step: int) -> Floats:
        """(nodes + 1,): the log chances once `step` symbols follow the prefix. The last is for DEAD."""
        lengths = max(0, int(self.prompt.shortest[problem])), int(self.prompt.longest[problem])
        if lengths not in self._tables:
            self._tables[lengths] = self._backwards(*lengths)
        return self._tables[lengths](step)

    def after(self, problems: Ints, nodes: Ints, step: int) -> tuple[Ints, Floats]:
        """(rows, outcomes): the node that each outcome at this step leads to, and its log chance."""
        keys = (
            np.unique(self.prompt.longest[problems], return_inverse=True)[1] * len(self.acceptor.moves)
            + nodes
        )
        _, firsts, alike = np.unique(keys, return_index=True, return_inverse=True)  # many rows share a node
        targets = self.acceptor.moves[nodes[firsts]].take(self.acceptor.kinds, axis=1)
        log_chances = np.empty(targets.shape)
        for _, rows in rows_by_key(self.prompt.longest[problems[firsts]]):
            log_chances[rows] = self.at(problems[firsts[rows[0]]], step + 1)[targets[rows]]
        targets, log_chances = targets[alike], log_chances[alike]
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
            if len(tables) * len(self._targets) > MOST_LOOKAHEAD:
                raise SeqprobError(
                    f"Steering {longest:,} steps through the {len(self._targets):,} edges of the conditions' "
                    f"automaton is above the limit of {MOST_LOOKAHEAD:,} for steps times edges. Ask for "
                    "shorter sequences, or simplify the pattern."
                )
            chances = self._log_shares + later[self._targets]
            going = np.append(np.logaddexp.reduceat(chances, self._firsts), -np.inf)
            may_end = bool(self._end) and step >= shortest
            tables[step] = np.logaddexp(going, accepted + np.log(self._end)) if may_end else going
            # At a fixed point, the same table serves all earlier steps down to the shortest length.
            if may_end and np.allclose(tables[step], later, rtol=0, atol=1e-3):
                steady, later, step = tables[step], tables[step], shortest - 1
            else:
                later, step = tables[step], step - 1
        return lambda step: tables.get(step, steady)

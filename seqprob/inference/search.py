"""Searches for likely sequences. They use the model's own probabilities, with no temperature or top-k."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from seqprob.inference.conditions import Conditions
from seqprob.inference.particles import ranks
from seqprob.inference.patterns import Lookahead
from seqprob.inference.prompt import Prompt
from seqprob.inference.stepping import MOST_CELLS, MOST_ROWS, most_kept
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int, check_limit, check_number

WIDEST_CELLS = 2**25  # of next-outcome probabilities for one problem: a quarter of a gibibyte

Tokens = tuple[int, ...]

WIDENING = 4


def greedy(conditions: Conditions) -> Any:
    prompt, beams = conditions.prompt, Beams(conditions, 1)
    _run_in_batches(beams, np.arange(len(prompt)), 1)
    results = _results(beams, 1)
    for problem, found in enumerate(results):
        if not found and conditions.described:
            raise SeqprobError(
                f"The likeliest paths{prompt.where(problem)} lead to no sequence that meets the conditions "
                f"({conditions.in_words(problem)}). Use beam_search or most_likely, or loosen them."
                f"{conditions.unguided_note}"
            )
        if not found:
            raise SeqprobError(
                f"The likeliest path{prompt.where(problem)} leads where only UNKNOWN, or an end at the wrong "
                "length, can follow. Use beam_search, or allow_unknown=True."
            )
    return prompt.answer([found[0][0] for found in results])


def beam_search(conditions: Conditions, width: int, top: int, length_penalty: float) -> Any:
    prompt = conditions.prompt
    check_int("width", width)
    check_int("top", top)
    check_number("length_penalty", length_penalty, at_least=0, at_most=10)
    # With a penalty a prefix's score can still rise, so it is dropped only once `width` sequences beat it.
    beams = Beams(conditions, max(top, width) if length_penalty else top, length_penalty)
    _run_in_batches(beams, np.arange(len(prompt)), width)
    if conditions.unguided_note and (lost := np.array([not own.log_probs for own in beams.finished])).any():
        warn(f"No match was found{_among(prompt, lost)}.{conditions.unguided_note}")
    return prompt.answer(_results(beams, top))


def most_likely(conditions: Conditions, top: int, max_nodes: int) -> Any:
    """Run ever wider beam searches, until no prefix that was dropped could beat the sequences found.

    The result is exact, since a prefix is at least as likely as any sequence that begins with it. Unlike a
    priority queue of single prefixes, a beam keeps the model's batches full and only one depth in memory.
    """
    check_int("top", top)
    check_int("max_nodes", max_nodes)
    prompt, beams = conditions.prompt, Beams(conditions, top, budget=max_nodes)
    widest = beams.widest()
    unproven, width = np.ones(len(prompt), dtype=bool), max(top, WIDENING)
    while len(problems := np.flatnonzero(unproven & (beams.expanded < max_nodes))):
        _run_in_batches(beams, problems, min(width, widest))
        unproven = beams.dropped > beams.threshold
        if width >= widest:
            break
        width *= WIDENING
    if unproven.any():
        if (beams.expanded[unproven] >= max_nodes).all():
            limit, advice = f"the node limit, max_nodes={max_nodes},", " Raise max_nodes to go on."
        else:
            limit, advice = f"its limit of {widest:,} prefixes of one length,", ""
        warn(
            f"The search{_among(prompt, unproven)} hit {limit} so the result is the best found, "
            f"and not proven the most likely.{advice}"
        )
    return prompt.answer(_results(beams, top))


@dataclass
class Finished:
    """The best complete sequences of one problem so far: what follows the prefix, and the log-probability.

    They are ranked by their score, log-probability / tokens ** length_penalty.
    """

    capacity: int
    length_penalty: float
    extra_tokens: int  # the prefix and the end, which count towards a sequence's length
    log_probs: dict[Tokens, float] = field(default_factory=dict)

    def score(self, tokens: Tokens) -> float:
        return self.log_probs[tokens] / max(1, len(tokens) + self.extra_tokens) ** self.length_penalty

    def add(self, found: dict[Tokens, float]) -> None:
        self.log_probs |= found
        if len(self.log_probs) >= self.capacity:
            self.log_probs = self.best(self.capacity)
        if len(self.log_probs) > (most := most_kept(max(map(len, found)))):
            what = "The greater of top and width" if self.length_penalty else "top"
            check_limit(what, self.capacity, most, "sequences of this length", "Lower it.")

    def best(self, top: int) -> dict[Tokens, float]:
        ranked = sorted(self.log_probs, key=self.score, reverse=True)
        return {tokens: self.log_probs[tokens] for tokens in ranked[:top]}

    @property
    def threshold(self) -> float:
        """The score that a new sequence has to beat."""
        return self.score(next(reversed(self.log_probs))) if len(self.log_probs) == self.capacity else -np.inf


class Candidates(NamedTuple):
    """Open prefixes extended by one outcome, sorted by beam and then best first. Each is (candidates,)."""

    rows: Ints  # of the model's state
    outcomes: Ints
    totals: Floats  # log-probabilities of the extended prefixes
    owners: Ints  # problems
    nodes: Ints  # of the conditions' automaton
    beams: Ints


class Beams:
    """The searches of a prompt's problems. A wider pass starts from the sequences that earlier ones found.

    Under a pattern or a suffix, each node of their automaton has a beam of its own (Anderson et al., 2017).
    Otherwise the likeliest prefixes would crowd out all those that are on their way to a match.

    Attributes:
        threshold: (problems,) The score that a new sequence has to beat.
        expanded: (problems,) How many prefixes were expanded, in all passes.
        impossible: (problems,) Whether the prompt has probability zero, and so is left out of the totals.
        dropped: (problems,) The best log-probability that the last pass dropped for lack of width or budget.
        overlong: (problems,) The best score of a prefix that would have gone on past the longest length.
        cut_short: The best prefix of the longest length, by problem, to return if no sequence ends in time.
    """

    def __init__(
        self, conditions: Conditions, capacity: int, length_penalty: float = 0, budget: float = np.inf
    ) -> None:
        prompt, self.conditions = conditions.prompt, conditions
        self.prompt, self.length_penalty, self.budget = prompt, length_penalty, budget
        self.lookahead = Lookahead(prompt, conditions.acceptor) if conditions.described else None
        if self.lookahead:
            for problem in range(len(prompt)):
                conditions.check_possible(self.lookahead, problem)
        self.extra_tokens = len(prompt.prefix) + prompt.source.vocabulary.end
        self.finished = [Finished(capacity, length_penalty, self.extra_tokens) for _ in range(len(prompt))]
        self.threshold, self.dropped, self.overlong = np.full((3, len(prompt)), -np.inf)
        self.expanded = np.zeros(len(prompt), dtype=np.int64)
        self.impossible = np.zeros(len(prompt), dtype=bool)
        self.cut_short: dict[int, Tokens] = {}

    def widest(self, step: int = 0) -> int:
        """The limit on a beam's width, at this step."""
        prompt = self.prompt
        length = int((prompt.longest if prompt.exact_length else prompt.shortest).max(initial=step))
        return max(1, min(most_kept(length), WIDEST_CELLS // len(prompt.source.vocabulary)))

    def run(self, problems: Ints, width: int) -> None:
        """Search these problems to the end, keeping `width` unfinished prefixes in each beam."""
        prompt, source, end = self.prompt, self.prompt.source, self.prompt.source.vocabulary.end_id
        self.dropped[problems] = -np.inf
        state, totals = prompt.begin(problems)
        self.impossible[problems] = np.isneginf(totals)
        totals[self.impossible[problems]] = 0
        owners, nodes = problems, np.zeros_like(problems)
        paths = np.empty((len(problems), 0), dtype=np.int32)  # (rows, steps so far)
        if end is None:
            complete = prompt.longest[owners] == 0
            self._finish(owners[complete], paths[complete], totals[complete])
            totals = np.where(complete, -np.inf, totals)
        while np.any(totals > -np.inf):
            np.add.at(self.expanded, owners, 1)
            step = paths.shape[1]
            if not (prompt.exact_length or self.lookahead) and step == prompt.longest[0]:
                cut, best_rows = np.unique(owners, return_index=True)
                self.cut_short.update(zip(cut.tolist(), map(tuple, paths[best_rows].tolist()), strict=True))
            candidates = self._candidates(source.next_log_probs(state), totals, owners, nodes, step, width)
            rows, outcomes, totals, owners, nodes, beams = candidates

            ends = outcomes == end if end is not None else np.zeros(len(rows), dtype=bool)
            fits = _ranks(beams, ends) < width
            if self.lookahead and self.budget < np.inf:  # the beams of all nodes share one limit
                fits[fits] = ranks(owners[fits], totals[fits]) < WIDEST_CELLS // len(source.vocabulary)
            np.maximum.at(self.dropped, owners[~fits], totals[~fits])

            complete = fits & (ends if end is not None else prompt.longest[owners] == step + 1)
            whole = paths[rows[complete]]
            whole = whole if end is not None else np.column_stack([whole, outcomes[complete]])
            self._finish(owners[complete], whole, totals[complete])

            going = fits & ~complete & (self._scores(totals, step + 1) > self.threshold[owners])
            going &= ~self._over_budget(owners, totals, going)
            if not going.any():
                return
            if self.budget == np.inf and going.sum() > (widest := self.widest(step)):
                check_limit("width", width, widest, "prefixes for this search", "Narrow the beam.")
            state = source.advance(state, rows[going], outcomes[going])
            paths = np.column_stack([paths[rows[going]], outcomes[going].astype(np.int32)])
            owners, nodes, totals = owners[going], nodes[going], totals[going]

    def _candidates(
        self, log_probs: Floats, totals: Floats, owners: Ints, nodes: Ints, step: int, width: int
    ) -> Candidates:
        """`log_probs` is (rows, outcomes). `totals`, `owners` and `nodes` are (rows,)."""
        if self.lookahead is None:
            rows, outcomes, totals = self._best_extensions(log_probs, totals, owners, step, width)
            return Candidates(rows, outcomes, totals, owners[rows], nodes[rows], beams=owners[rows])
        targets, log_chances = self.lookahead.after(owners, nodes, step)
        log_probs = np.where(log_chances > -np.inf, log_probs, -np.inf)
        rows, outcomes, totals = self._best_extensions(log_probs, totals, owners, step, log_probs.shape[1])
        owners, nodes = owners[rows], targets[rows, outcomes]
        # An end leads to node -1, so each problem's ends have a beam of their own too.
        beams = owners * (len(self.lookahead.acceptor.moves) + 1) + nodes + 1
        order = np.argsort(beams, kind="stable")
        return Candidates._make(each[order] for each in (rows, outcomes, totals, owners, nodes, beams))

    def _best_extensions(
        self, log_probs: Floats, totals: Floats, owners: Ints, step: int, width: int
    ) -> tuple[Ints, Ints, Floats]:
        """The row, outcome and total of each extension that may matter, by problem and then best first."""
        prompt, end = self.prompt, self.prompt.source.vocabulary.end_id
        totals = log_probs + totals[:, None]
        if prompt.banned is not None:
            totals[:, prompt.banned] = -np.inf
        if end is not None:
            totals[prompt.shortest[owners] > step, end] = -np.inf
            last = np.flatnonzero(prompt.longest[owners] == step)  # these rows can only end
            ending, totals[last, end] = totals[last, end], -np.inf
            np.maximum.at(self.overlong, owners[last], self._scores(totals[last].max(axis=1), step + 1))
            totals[last] = -np.inf
            totals[last, end] = ending
        # Room for the beam, an end, and the best of those left out.
        outcomes = _best_columns(totals, width + 2)
        totals = np.take_along_axis(totals, outcomes, axis=1)
        threshold = -np.inf if self.length_penalty else self.threshold[owners, None]
        rows, columns = np.nonzero(totals > threshold)
        outcomes, totals = outcomes[rows, columns], totals[rows, columns]
        order = np.lexsort((outcomes, rows, -totals, owners[rows]))
        return rows[order], outcomes[order], totals[order]

    def _over_budget(self, owners: Ints, totals: Floats, going: Bools) -> Bools:
        """Which open prefixes belong to a problem that cannot expand them all. They count as dropped."""
        needed = self.expanded + np.bincount(owners[going], minlength=len(self.prompt))
        over = going & (needed[owners] > self.budget)
        np.maximum.at(self.dropped, owners[over], totals[over])
        self.expanded[owners[over]] = needed[owners[over]]
        return over

    def _scores(self, totals: Floats, length: int) -> Floats:
        """The scores that prefixes would have if they ended now at no cost: with no penalty, upper bounds."""
        return totals / (length + self.extra_tokens) ** self.length_penalty

    def _finish(self, owners: Ints, paths: Ints, totals: Floats) -> None:
        if self.lookahead:  # the automaton ignores a pattern that could not be compiled
            offsets = np.arange(len(paths) + 1) * paths.shape[1]
            sequences = self.prompt.symbols(paths.ravel(), offsets)
            kept = np.array([self.conditions.matches(symbols) for symbols in sequences], dtype=bool)
            owners, paths, totals = owners[kept], paths[kept], totals[kept]
        for problem in np.unique(owners):
            own = slice(*np.searchsorted(owners, [problem, problem + 1]))
            self.finished[problem].add(
                dict(zip(map(tuple, paths[own].tolist()), totals[own].tolist(), strict=True))
            )
            self.threshold[problem] = self.finished[problem].threshold


def _ranks(beams: Ints, ends: Bools) -> Ints:
    """Each candidate's rank in its beam. An end is ranked among all, but takes no place from an open one."""
    firsts = np.searchsorted(beams, beams)
    ranks = np.arange(len(beams)) - firsts
    ends_before: Ints = np.cumsum(ends) - ends
    return np.where(ends, ranks, ranks - (ends_before - ends_before[firsts]))


def _best_columns(values: Floats, count: int) -> Ints:
    if count >= values.shape[1]:
        return np.broadcast_to(np.arange(values.shape[1]), values.shape)
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _run_in_batches(beams: Beams, problems: Ints, width: int) -> None:
    rows = min(MOST_ROWS, MOST_CELLS // len(beams.prompt.source.vocabulary))
    batch = max(1, rows // width // (len(beams.lookahead.acceptor.moves) if beams.lookahead else 1))
    for first in range(0, len(problems), batch):
        beams.run(problems[first : first + batch], width)


def _results(beams: Beams, top: int) -> list[list[tuple[Any, float]]]:
    prompt = beams.prompt
    if not prompt.exact_length and (cut := beams.overlong > beams.threshold).any():
        prompt.refuse_if_endless()
        warn(
            f"The search was cut at max_length={prompt.longest[0] + len(prompt.prefix)}{_among(prompt, cut)} "
            "with better prefixes still open; raise it to let them finish."
        )
    results = []
    for problem, finished in enumerate(beams.finished):
        best = finished.best(top)
        if not best and problem in beams.cut_short:
            best = {beams.cut_short[problem]: -np.inf}
        if beams.impossible[problem]:
            best = dict.fromkeys(best, -np.inf)
        tokens = np.fromiter(chain.from_iterable(best), dtype=np.int64)
        sequences = prompt.sequences(tokens, offsets_of(np.fromiter(map(len, best), dtype=np.int64)))
        results.append(list(zip(sequences, best.values(), strict=True)))
    return results


def _among(prompt: Prompt, affected: Bools) -> str:
    return "" if prompt.inputs is None else f" for {affected.sum()} of {len(prompt)} inputs"

"""One pass of beam search over many problems at once."""

from dataclasses import dataclass, field

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.inference.conditions import Conditions
from seqprob.inference.patterns import Outlook

Tokens = tuple[int, ...]


@dataclass
class Finished:
    """The best complete sequences of one problem so far: what follows the prefix, and the log-probability."""

    capacity: int
    length_penalty: float
    extra_tokens: int  # the prefix and the end, which count towards a sequence's length
    log_probs: dict[Tokens, float] = field(default_factory=dict)

    def merit(self, tokens: Tokens) -> float:
        return self.log_probs[tokens] / max(1, len(tokens) + self.extra_tokens) ** self.length_penalty

    def add(self, found: dict[Tokens, float]) -> None:
        self.log_probs |= found
        best = sorted(self.log_probs, key=self.merit, reverse=True)[: self.capacity]
        self.log_probs = {tokens: self.log_probs[tokens] for tokens in best}

    @property
    def floor(self) -> float:
        """The merit that a newcomer has to beat."""
        return self.merit(next(reversed(self.log_probs))) if len(self.log_probs) == self.capacity else -np.inf


class Beams:
    """The searches of a prompt's problems. What a pass has found, a wider one starts from.

    Under a pattern or a suffix, each node of their automaton has a beam of its own (Anderson et al., 2017).
    Otherwise the likeliest prefixes would crowd out all those that are on their way to a match.
    """

    def __init__(
        self, conditions: Conditions, capacity: int, length_penalty: float = 0, max_nodes: float = np.inf
    ) -> None:
        prompt, self.conditions = conditions.prompt, conditions
        self.prompt, self.length_penalty, self.max_nodes = prompt, length_penalty, max_nodes
        self.outlook = Outlook(prompt, conditions.acceptor) if conditions.described else None
        for problem in range(len(prompt)):
            if self.outlook:
                conditions.check_possible(self.outlook, problem)
        self.extra_tokens = len(prompt.prefix) + prompt.source.vocabulary.end
        self.finished = [Finished(capacity, length_penalty, self.extra_tokens) for _ in range(len(prompt))]
        self.floor = np.full(len(prompt), -np.inf)
        self.nodes = np.zeros(len(prompt), dtype=np.int64)  # prefixes expanded, in all passes
        #: Where the prompt itself has probability zero, and is left out of the scores.
        self.impossible = np.zeros(len(prompt), dtype=bool)
        #: The best log-probability of a prefix that the last pass dropped for want of width or nodes.
        self.dropped = np.full(len(prompt), -np.inf)
        #: The best merit of a prefix that would have gone on past the longest length.
        self.overlong = np.full(len(prompt), -np.inf)
        #: The best such prefix: all there is to show if nothing can end in time.
        self.cut_short: dict[int, Tokens] = {}

    def run(self, problems: Ints, width: int) -> None:
        """Search these problems to the end, keeping `width` unfinished prefixes for each."""
        prompt, source, end = self.prompt, self.prompt.source, self.prompt.source.vocabulary.end_id
        self.dropped[problems] = -np.inf
        state, scores = prompt.begin(problems)
        self.impossible[problems] = np.isneginf(scores)
        scores[self.impossible[problems]] = 0
        owners, places = (
            problems,
            np.zeros_like(problems),
        )  # each row's problem, and its node of the automaton
        paths = np.empty((len(problems), 0), dtype=np.int32)
        if end is None:
            complete = prompt.longest[owners] == 0
            self._finish(owners[complete], paths[complete], scores[complete])
            scores = np.where(complete, -np.inf, scores)
        while np.any(scores > -np.inf):
            np.add.at(self.nodes, owners, 1)
            step = paths.shape[1]
            if not (prompt.exact_length or self.outlook) and step == prompt.longest[0]:
                cut, best_rows = np.unique(owners, return_index=True)
                self.cut_short.update(zip(cut.tolist(), map(tuple, paths[best_rows].tolist()), strict=True))
            log_probs = source.next_log_probs(state)
            if self.outlook is None:
                rows, outcomes, scores = self._candidates(log_probs, scores, owners, step, width)
                owners = beams = owners[rows]
            else:
                targets, outlooks = self.outlook.after(owners, places, step)
                log_probs = np.where(outlooks > -np.inf, log_probs, -np.inf)
                rows, outcomes, scores = self._candidates(log_probs, scores, owners, step, log_probs.shape[1])
                owners, places = owners[rows], targets[rows, outcomes]
                beams = owners * (len(self.outlook.acceptor.moves) + 1) + places + 1  # ends have their own
                order = np.argsort(beams, kind="stable")
                rows, outcomes, scores = rows[order], outcomes[order], scores[order]
                owners, places, beams = owners[order], places[order], beams[order]

            # An end counts if it is among the best `width` candidates, and takes no place in the next beam.
            ends = outcomes == end if end is not None else np.zeros(len(rows), dtype=bool)
            place = np.arange(len(rows)) - np.searchsorted(beams, beams)
            ends_before = np.cumsum(ends) - ends
            place_if_open = place - (ends_before - ends_before[np.arange(len(rows)) - place])
            fits = np.where(ends, place, place_if_open) < width
            np.maximum.at(self.dropped, owners[~fits], scores[~fits])

            complete = fits & (ends if end is not None else prompt.longest[owners] == step + 1)
            whole = paths[rows[complete]]
            whole = whole if end is not None else np.column_stack([whole, outcomes[complete]])
            self._finish(owners[complete], whole, scores[complete])

            going = fits & ~complete & (self._merit(scores, step + 1) > self.floor[owners])
            nodes_next = self.nodes + np.bincount(owners[going], minlength=len(prompt))
            spent = going & (nodes_next[owners] > self.max_nodes)
            np.maximum.at(self.dropped, owners[spent], scores[spent])
            self.nodes[owners[spent]] = nodes_next[owners[spent]]
            going &= ~spent
            if not going.any():
                return
            state = source.advance(state, rows[going], outcomes[going])
            paths = np.column_stack([paths[rows[going]], outcomes[going].astype(np.int32)])
            owners, scores = owners[going], scores[going]
            places = places[going] if self.outlook else places

    def _candidates(
        self, log_probs: Floats, scores: Floats, owners: Ints, step: int, width: int
    ) -> tuple[Ints, Ints, Floats]:
        """The row, outcome and total of each extension worth a look, by problem and then best first."""
        prompt, end = self.prompt, self.prompt.source.vocabulary.end_id
        totals = log_probs + scores[:, None]
        if prompt.banned is not None:
            totals[:, prompt.banned] = -np.inf
        if end is not None:
            totals[prompt.shortest[owners] > step, end] = -np.inf
            last = np.flatnonzero(prompt.longest[owners] == step)
            ending, totals[last, end] = totals[last, end], -np.inf
            np.maximum.at(self.overlong, owners[last], self._merit(totals[last].max(axis=1), step + 1))
            totals[last] = -np.inf
            totals[last, end] = ending
        # Room for the beam, an end, and the best of those left out.
        outcomes = _best_columns(totals, width + 2)
        totals = np.take_along_axis(totals, outcomes, axis=1)
        floor = -np.inf if self.length_penalty else self.floor[owners, None]
        rows, columns = np.nonzero(totals > floor)
        outcomes, totals = outcomes[rows, columns], totals[rows, columns]
        order = np.lexsort((outcomes, rows, -totals, owners[rows]))
        return rows[order], outcomes[order], totals[order]

    def _merit(self, scores: Floats, length: int) -> Floats:
        """The merit of prefixes of this length if they ended now at no cost. Unpenalised, that is a bound."""
        return scores / (length + self.extra_tokens) ** self.length_penalty

    def _finish(self, owners: Ints, paths: Ints, scores: Floats) -> None:
        if self.outlook:  # the automaton may have left a pattern out
            offsets = np.arange(len(paths) + 1) * paths.shape[1]
            kept = np.array(
                [*map(self.conditions.matches, self.prompt.symbols(paths.ravel(), offsets))], dtype=bool
            )
            owners, paths, scores = owners[kept], paths[kept], scores[kept]
        for problem in np.unique(owners):
            own = slice(*np.searchsorted(owners, [problem, problem + 1]))
            self.finished[problem].add(
                dict(zip(map(tuple, paths[own].tolist()), scores[own].tolist(), strict=True))
            )
            self.floor[problem] = self.finished[problem].floor


def _best_columns(values: Floats, count: int) -> Ints:
    if count >= values.shape[1]:
        return np.broadcast_to(np.arange(values.shape[1]), values.shape)
    return np.argpartition(values, -count, axis=1)[:, -count:]

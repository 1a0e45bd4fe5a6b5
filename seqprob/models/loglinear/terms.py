"""The terms of a log-linear model, as blocks of weights.

A *factor* is a categorical property of the prefix, such as the position. A *block* maps one factor's levels
to *contexts*, which have the weights, and has one ridge penalty. A *term* is a named group of blocks.

Saved weights depend on the names of the blocks and on how their contexts are numbered.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from seqprob.data.covariates import spelling
from seqprob.data.vocabulary import Vocabulary
from seqprob.models.covariates import Covariate, CovariateCoding
from seqprob.models.loglinear import facts
from seqprob.models.loglinear.facts import Facts
from seqprob.models.loglinear.names import TERMS, term_of
from seqprob.utils.arrays import Ints
from seqprob.utils.text import visible

# Where each level of `duration` begins.
DURATIONS = np.array([*range(1, 14), 15, 17, 20, 24, 28, 32, 36, 42, 48, 64, 96, 128, 256])
STEPS_TOGETHER, DURATIONS_TOGETHER = 4, 3  # neighbouring levels that also share a weight

BENDS = "bends of"  # begins the name of their block

Contexts = Callable[[Ints], Ints]


class Factor(Enum):
    # These have one level at each token.
    HISTORY = auto()
    BEFORE_RUN = auto()
    NEWEST = auto()
    POSITION = auto()
    DURATION = auto()
    # These have any number of levels at once, each of which lasts to the end of the sequence.
    SEEN = auto()
    COVARIATES = auto()
    # This has a level for each outcome at each token: what is known of that outcome itself.
    OWN = auto()


@dataclass(frozen=True)
class Block:
    """Weights for the contexts that `contexts` finds from a factor's levels; -1 is no context.

    A context has a weight for each outcome or, if the factor is OWN, a single one. A `crossed` block has
    those again for each previous symbol.
    """

    term: str
    name: str
    factor: Factor
    contexts: Contexts
    label: Callable[[int], str] | None = None  # a context in words; empty if `effects` is not to list it
    crossed: bool = False
    pools: bool = False  # it is for partial pooling, and so is used only if penalties are learned


@dataclass(frozen=True)
class Terms:
    names: Sequence[str]  # those of TERMS that are used
    vocabulary: Vocabulary
    coding: CovariateCoding
    positions: Ints  # where each level of `position` begins
    step_names: Sequence[str]  # of those levels, if they are a panel's columns
    penalty: float | None  # None if it is learned

    @property
    def penalised(self) -> bool:
        return self.penalty != 0

    @property
    def is_crossed(self) -> bool:
        return "previous" in self.names

    @property
    def size(self) -> int:
        """How many things a previous symbol can be: any outcome, or the start."""
        return len(self.vocabulary) + 1

    def strata(self, known: Facts) -> Ints:
        """(tokens,): the previous symbol if that is a term, and else 0. Crossed blocks vary with it."""
        previous = known.head[:, facts.PREVIOUS]
        return previous if self.is_crossed else np.zeros_like(previous)

    def levels(self, known: Facts) -> dict[Factor, Ints]:
        """The level at each token, of the factors that have one and are used."""
        previous, second, third, before_run, newest, duration, position = known.head.T
        history = third * self.size + second if "history" in self.names else np.zeros_like(second)
        levels = {
            Factor.HISTORY: history,
            Factor.BEFORE_RUN: before_run,
            Factor.NEWEST: newest,
            Factor.POSITION: np.searchsorted(self.positions, position, side="right") - 1,
            Factor.DURATION: np.searchsorted(DURATIONS, duration, side="right") * self.size + previous,
        }
        return {factor: own for factor, own in levels.items() if factor in self.factors}

    def own_levels(self, known: Facts) -> Ints:
        """(tokens, outcomes): the levels of the factor OWN.

        If no term reads them, they are reduced to whether the outcome is the previous symbol.
        """
        own = known.own.astype(np.int64)
        if not {"seen", "recency", "repeat"} & set(self.names):
            is_previous = known.head[:, [facts.PREVIOUS]] == np.arange(len(self.vocabulary))
            own = is_previous * int(np.prod(facts.OWN_SHAPE[1:]))
        return own * len(self.vocabulary) + np.arange(len(self.vocabulary))

    @cached_property
    def factors(self) -> set[Factor]:
        return {block.factor for block in self.blocks}

    @cached_property
    def blocks(self) -> list[Block]:
        """In the order of their weights: the intercept first, and those of the factor OWN last."""
        wanted = [block for block in self._of_the_prefix() if block.term in self.names]
        for covariate, span in zip(self.coding.covariates, self.coding.spans, strict=True):
            for block in self._of_covariate(covariate, span):
                wanted += self._crossed_and_common(block)
        kept = [block for block in wanted if self.penalty is None or not block.pools]
        intercept = Block("", "intercept", Factor.HISTORY, np.zeros_like)
        return [intercept, *sorted(kept, key=lambda block: block.factor is Factor.OWN)]

    @property
    def widths(self) -> Ints:
        """How many weights a context has, in each block."""
        return np.array([1 if block.factor is Factor.OWN else len(self.vocabulary) for block in self.blocks])

    def _crossed_and_common(self, block: Block) -> list[Block]:
        """The block with weights for each previous symbol, after one that all previous symbols share."""
        common = replace(block, name=f"{block.name}, after any", label=None, pools=True)
        crossed = replace(block, crossed=True)
        return [common, crossed] if self.is_crossed else [crossed]

    def _of_the_prefix(self) -> Iterator[Block]:
        size, times = self.size, len(facts.COUNTS)
        yield Block("previous", "previous", Factor.HISTORY, np.zeros_like, crossed=True)

        def history(name: str, contexts: Contexts, label: Callable[[int], str]) -> Block:
            return Block("history", name, Factor.HISTORY, contexts, label, pools=name != "both")

        def phrase(form: str, *outcomes: int) -> str:
            """No label for a context that holds the start, since `position` reports that effect."""
            return form.format(*map(self.word, outcomes)) if size - 1 not in outcomes else ""

        crossed = [
            history("second", lambda level: level % size, lambda c: phrase("{} came two steps back", c)),
            history("third", lambda level: level // size, lambda c: phrase("{} came three steps back", c)),
            history("both", _same, lambda c: phrase("{} and then {} came before", *divmod(c, size))),
            Block(
                "history",
                "before run",
                Factor.BEFORE_RUN,
                _same,
                lambda c: phrase("{} came before this run", c),
            ),
            Block("position", "step", Factor.POSITION, _same, lambda c: self._steps(c, c + 1)),
            Block(
                "position",
                "steps",
                Factor.POSITION,
                lambda level: level // STEPS_TOGETHER,
                lambda c: self._steps(c * STEPS_TOGETHER, (c + 1) * STEPS_TOGETHER),
                pools=True,
            ),
            Block("seen", "once", Factor.SEEN, lambda level: np.where(level % times, -1, level), self._seen),
            Block("seen", "again", Factor.SEEN, lambda level: np.where(level % times, level, -1), self._seen),
            Block("seen", "newest", Factor.NEWEST, _same, lambda c: phrase("{} is the newest symbol", c)),
        ]
        for block in crossed:
            yield from self._crossed_and_common(block)

        for name, width in (("duration", 1), ("durations", DURATIONS_TOGETHER)):
            yield self._of_durations(name, width)

        yield from self._of_outcomes()

    def _of_outcomes(self) -> Iterator[Block]:
        """Each level has one weight for all outcomes. Some also have each outcome's deviation from it."""
        own, outcomes = Factor.OWN, len(self.vocabulary)

        def levels_of(part: int, lowest: int = 0, highest: float = np.inf) -> Contexts:
            stride = outcomes * int(np.prod(facts.OWN_SHAPE[part + 1 :]))

            def contexts(levels: Ints) -> Ints:
                found = levels // stride % facts.OWN_SHAPE[part] - 1
                return np.where((lowest <= found) & (found <= highest), found, -1)

            return contexts

        def of_each(shared: Block, *, crossed: bool) -> Block:
            def contexts(levels: Ints) -> Ints:
                found = shared.contexts(levels)
                return np.where(found < 0, -1, found * outcomes + levels % outcomes)

            return Block(shared.term, f"{shared.name} of each", own, contexts, None, crossed, True)

        def span_label(form: str, edges: Ints) -> Callable[[int], str]:
            return lambda context: form.format(_span(edges, context))

        # A gap of one means that the outcome is the previous symbol, so it belongs to the term `previous`.
        yield Block("previous", "stay", own, levels_of(facts.GAP, 0, 0), pools=True)
        gaps = levels_of(facts.GAP, int(self.is_crossed))
        gap = Block("recency", "gap", own, gaps, span_label("last came {} steps back", facts.GAPS))
        balance = Block("seen", "balance", own, levels_of(facts.BALANCE), lambda context: "")
        ranks = levels_of(facts.RANK, int(self.is_crossed))
        rank = Block("recency", "rank", own, ranks, lambda context: "", pools=True)
        yield from (gap, of_each(gap, crossed=False), rank, of_each(rank, crossed=False))
        yield from (balance, of_each(balance, crossed=True))
        shares, matches = levels_of(facts.SHARE), levels_of(facts.MATCH)
        yield Block(
            "seen",
            "share",
            own,
            shares,
            span_label("makes up {} per cent of the sequence so far", facts.PERCENTS),
        )
        repeat = span_label("came after the same {} symbols last time", facts.MATCHES)
        yield Block("repeat", "match", own, matches, lambda c: repeat(c).replace(" 1 symbols", " symbol"))

    def _of_durations(self, name: str, width: int) -> Block:
        size = self.size

        def contexts(levels: Ints) -> Ints:
            return np.where(levels < size, -1, (levels // size - 1) // width * size + levels % size)

        def label(context: int) -> str:
            steps = _span(DURATIONS[::width], context // size)
            unit = "step" if steps == "1" else "steps"
            return f"{self.word(context % size)} has lasted {steps} {unit}"

        return Block("duration", name, Factor.DURATION, contexts, label, True, pools=width > 1)

    def _of_covariate(self, covariate: Covariate, span: slice) -> Iterator[Block]:
        """A number's bends have a penalty of their own, so that they fade out where a line fits."""

        def block(name: str, start: int, stop: int, label: Callable[[int], str]) -> Block:
            def contexts(column: Ints) -> Ints:
                return np.where((start <= column) & (column < stop), column - start, -1)

            return Block(term_of(covariate.name), name, Factor.COVARIATES, contexts, label)

        labels = [] if covariate.mean is None else [f"{spelling(covariate.step)} more"]
        labels += [level or "(empty)" for level in covariate.levels]
        yield block(f"covariate {covariate.name}", span.start, span.start + len(labels), labels.__getitem__)
        if covariate.bends:
            yield block(f"{BENDS} {covariate.name}", span.start + len(labels), span.stop, lambda _: BENDS)

    def word(self, outcome: int) -> str:
        """An outcome within a sentence. Letters and numbers would not stand out there without quotes."""
        if outcome == len(self.vocabulary):
            return "the start"
        if outcome == self.vocabulary.unknown_id:
            return "a rare word" if self.vocabulary.unit == "word" else "a rare symbol"
        name = visible(str(self.vocabulary.outcomes[outcome]))
        return f"'{name}'" if self._needs_quotes and outcome < len(self.vocabulary.symbols) else name

    @cached_property
    def _needs_quotes(self) -> bool:
        return self.vocabulary.unit == "word" or all(
            len(name) == 1 or name.isdecimal() for name in map(str, self.vocabulary.symbols)
        )

    def _steps(self, first: int, stop: int) -> str:
        if self.step_names:
            return " to ".join(dict.fromkeys([self.step_names[first], self.step_names[:stop][-1]]))
        steps = _span(self.positions + 1, first, stop)
        return f"steps {steps}" if " to " in steps else f"step {steps}"

    def _seen(self, context: int) -> str:
        symbol, level = divmod(context, len(facts.COUNTS))
        times = f" {facts.COUNTS[level]} times or more" if level else ""
        return f"{self.word(symbol)} has occurred{times}"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "blocks"}  # they hold lambdas

    def saved(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("names", "positions", "step_names", "penalty")}
        return plain | {"coding": self.coding.saved()}

    @classmethod
    def restored(cls, saved: Mapping[str, Any], vocabulary: Vocabulary) -> Terms:
        if unknown := set(saved["names"]) - set(TERMS):
            raise ValueError(f"there is no term {min(unknown)}")
        return cls(**{**saved, "vocabulary": vocabulary, "coding": CovariateCoding.restored(saved["coding"])})


def _same(levels: Ints) -> Ints:
    return levels


def _span(edges: Ints, first: int, stop: int | None = None) -> str:
    """The whole numbers of some levels, such as "3", "5 to 8" or "9 or more"."""
    stop = first + 1 if stop is None else stop
    if stop >= len(edges):
        return f"{edges[first]} or more"
    return " to ".join(dict.fromkeys([str(edges[first]), str(edges[stop] - 1)]))

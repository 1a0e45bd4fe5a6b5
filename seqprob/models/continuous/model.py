"""`ContinuousMarkov`: its settings, and the way from visits to a fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.data.symbols import Symbol
from seqprob.model import Model
from seqprob.models.continuous.distribution import ContinuousDistribution
from seqprob.models.continuous.likelihood import VAGUE, Intervals, inverted
from seqprob.models.continuous.visits import design_matrix, typical_waits
from seqprob.models.covariates import Covariate
from seqprob.utils.arrays import Bools, Floats, Ints
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import listed
from seqprob.utils.validation import check_limit, require_memory

MOST_STATES, MOST_COEFFICIENTS = 12, 300
PSEUDOCOUNT = 0.1  # as Markov's, for what the rates do not predict
ROUGHLY = 0.03  # the gradient at which a fit that only compares sets of moves may stop
NEEDED_GAIN = 1.353  # nats: the likelihood-ratio test of a rate of zero, which is one-sided, at 5%


@dataclass(frozen=True)
class ContinuousMarkov(Model):
    """A Markov chain in continuous time, for states that are seen only at irregular visits.

    Each move between states has a constant rate, and any number of moves may happen between two visits. The
    corpus needs `event_times`. The fit predicts each state given the time since the visit before.

    Args:
        allowed: The direct moves, as pairs `(from, to)`. None takes those that the data needs: the changes
            seen between visits, less each one that a route through other states explains as well.
        exact: A state, or a list of them, whose time of entry is recorded exactly and that is never left,
            such as death.
        covariates: The covariates that multiply the rates. None takes all that the corpus has.

    Examples:
        >>> import seqprob as sp
        >>> lives = sp.Corpus(["ad", "ad", "aa"], event_times=[[0, 1], [0, 3], [0, 4]], end=False)
        >>> chain = sp.ContinuousMarkov(exact="d").fit(lives)  # two deaths in eight years
        >>> chain.intensities().round(2)
          from to  rate   low  high
        0    a  d  0.25  0.06   1.0
    """

    allowed: Sequence[tuple[Symbol, Symbol]] | None = None
    exact: Symbol | Sequence[Symbol] | None = None
    covariates: str | Sequence[str] | None = None

    libraries: ClassVar[tuple[str, ...]] = ("scipy.optimize",)

    def __post_init__(self) -> None:
        exact = list(map(str, _several(self.exact)))
        for move in _several(self.allowed):
            if not isinstance(move, list | tuple) or len(move) != 2 or str(move[0]) == str(move[1]):
                raise SeqprobError(
                    f"allowed lists pairs of different states, as in [('well', 'ill')], not {move!r:.40}."
                )
            if str(move[0]) in exact:
                raise SeqprobError(f"An exactly timed state is never left, but allowed has {move!r:.60}.")

    def takes_gaps(self, train: Encoded) -> bool:
        return True

    @property
    def takes_open_ends(self) -> bool:
        return True

    def without_input(self) -> ContinuousMarkov:
        return replace(self, covariates=())

    def expected_seconds(self, train: Encoded) -> float:
        return 2e-6 * len(train.tokens) * len(train.vocabulary) ** 3

    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> ContinuousDistribution:
        if "event_times" not in train.by_step:
            raise SeqprobError(
                "ContinuousMarkov needs the time of each visit: read the file with time= (--time), or use "
                "Corpus(..., event_times=)."
            )
        size, times = len(train.vocabulary.symbols), train.by_step["event_times"]
        check_limit("The number of states", size, MOST_STATES, "for ContinuousMarkov", "Merge some of them.")
        is_exact = np.isin(np.arange(size), _states(train, "exact", _several(self.exact)))
        befores, afters, rows = _neighbours(train, is_exact)
        sources, targets = (train.tokens[steps].astype(np.int64) for steps in (befores, afters))
        waits, weights = times[afters] - times[befores], train.weights[rows]
        if not (np.any(sources != targets) and waits.any()):
            raise SeqprobError("No sequence changes its state as time passes, so no rate can be estimated.")
        names = self._covariate_names(train)
        values = [train.covariate_at_steps(name)[befores + 1].tolist() for name in names]
        covariates = [Covariate.learn(name, own, weights) for name, own in zip(names, values, strict=True)]
        design = design_matrix(covariates, values, len(waits))
        intervals = Intervals(sources, targets, waits, design, weights / weights.mean(), is_exact)
        if self.allowed is None:
            moves = np.column_stack([sources, targets])[(sources != targets) & ~is_exact[sources]]
        else:
            moves = _states(train, "allowed", [end for move in _several(self.allowed) for end in move])
        moves = np.unique(moves.reshape(-1, 2), axis=0)
        if len(wrong := np.flatnonzero(intervals.impossible(moves))):
            raise _refusal(train, rows[wrong], befores[wrong[0]], afters[wrong[0]], is_exact)
        count = len(moves) * design.shape[1]
        fix = "Allow fewer moves, or name fewer covariates."
        check_limit("The number of rates and hazard ratios", count, MOST_COEFFICIENTS, "in one fit", fix)
        require_memory(40 * count * len(waits), f"A fit to {len(waits):,} intervals", fix)

        is_counted = design_of(train).counted or bool(np.all(weights == 1))
        intervals = replace(intervals, weights=weights) if is_counted else intervals
        if self.allowed is None:
            moves = _needed(replace(intervals, design=design[:, :1]), moves)
        best = intervals.maximise(moves, intervals.crude_coefficients(moves))
        covariance = inverted(intervals.information(best))
        if train.groups is not None or not is_counted:
            units = rows if train.groups is None else input_keys(train.groups)[rows]
            covariance = _sandwich(covariance, best.scores * intervals.weights[:, None], units)
        # Visits too far apart fit any quicker chain about as well, which the curvature need not show.
        quicker = np.outer(np.arange(design.shape[1]) == 0, np.full(len(moves), 2 * VAGUE))
        if intervals.evaluate(moves, best.coefficients + quicker).log_likelihood > best.log_likelihood - 2:
            covariance += np.outer(quicker, quicker)
        if (is_vague := (np.diag(covariance) > VAGUE**2).reshape(-1, len(moves)).any(axis=0)).any():
            symbols = train.vocabulary.symbols
            warn(
                f"The data does not fix the {'rate or the hazard ratios' if names else 'rate'} of "
                f"{listed([f'{symbols[a]!r} to {symbols[b]!r}' for a, b in moves[is_vague]]):.200}, so the "
                "intervals are nearly endless. Such a move is too rare, or too quick for these visits."
            )
        is_visit = ~is_exact[targets]
        chosen = (own if np.any(own := (sources == s) & (waits > 0)) else waits > 0 for s in range(size))
        return ContinuousDistribution(
            train.vocabulary,
            moves,
            is_exact,
            best.coefficients,
            covariance,
            best.log_likelihood * float(weights.sum() / intervals.weights.sum()),
            np.array([typical_waits(waits[own], weights[own], is_visit[own]) for own in chosen]),
            _counted_chances(train, is_exact, is_smoothed=self.allowed is None),
            covariates,
            train.is_dated,
            tuple(names),
        )

    def _covariate_names(self, train: Encoded) -> list[str]:
        present = [*train.covariate_names, *train.changing_names]
        names = present if self.covariates is None else _several(self.covariates)
        if absent := [name for name in names if name not in present]:
            raise SeqprobError(
                f"The corpus has no covariate {absent[0]!r:.40}; read it with covariates= (--covariates)."
            )
        return list(dict.fromkeys(names))


def _several(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | set) else [value]


def _states(train: Encoded, setting: str, names: Sequence[Symbol]) -> Ints:
    """Their ids. A file's 1 may have been read as a number or as text, so they go by their spelling."""
    spellings = list(map(str, train.vocabulary.symbols))
    if absent := [name for name in names if str(name) not in spellings]:
        raise SeqprobError(
            f"{setting} names {absent[0]!r:.40}, which is not among the states: {listed(spellings):.200}."
        )
    return np.array([spellings.index(str(name)) for name in names], dtype=np.int64)


def _neighbours(train: Encoded, is_exact: Bools) -> tuple[Ints, Ints, Ints]:
    """The two steps and the row of each interval. It spans gaps, and a repeated record makes none."""
    times, tokens = train.by_step["event_times"], train.tokens
    steps = np.flatnonzero((tokens < len(is_exact)) & ~np.isnan(times))
    rows, befores, afters = np.searchsorted(train.offsets, steps, "right") - 1, steps[:-1], steps[1:]
    is_repeat = tokens[befores] == tokens[afters]
    is_repeat &= is_exact[tokens[befores]] | (times[befores] == times[afters])
    kept = (rows[:-1] == rows[1:]) & ~is_repeat
    return befores[kept], afters[kept], rows[1:][kept]


def _refusal(train: Encoded, rows: Ints, before: int, after: int, is_exact: Bools) -> SeqprobError:
    row, times, ids = rows[0], train.by_step["event_times"], train.by_sequence.get("ids")
    source, target = (train.vocabulary.symbols[train.tokens[step]] for step in (before, after))
    reason = "no allowed moves lead there. Correct the data, or add to allowed"
    if is_exact[train.tokens[before]]:
        reason = "an exactly timed state is never left. Correct the data, or change exact"
    elif times[before] == times[after]:
        reason = "no time passes between the two visits. Correct their times, or keep one"
    return SeqprobError(
        f"{f'Sequence {row}' if ids is None else f'The sequence {ids.tolist()[row]!r:.40}'} goes from "
        f"{source!r:.40} to {target!r:.40} at position {after - train.offsets[row]}, but {reason}. "
        f"Impossible steps in all: {len(rows):,}."
    )


def _needed(intervals: Intervals, moves: Ints) -> Ints:
    """Drop the moves that the likelihood can do without: many at once, or else half of those at a time."""
    best = intervals.maximise(moves, intervals.crude_coefficients(moves), ROUGHLY)
    errors = np.sqrt(np.diag(inverted(intervals.squared_scores(best))))
    doubtful = np.argsort(-errors)[: np.count_nonzero(errors > 0.4)]  # the rest are clearly above zero
    is_kept, lots = np.ones(len(moves), dtype=bool), [doubtful]
    while lots and len(lot := lots.pop()):
        kept = is_kept & ~np.isin(np.arange(len(moves)), lot)
        if not intervals.impossible(moves[kept]).any():
            floor = intervals.crude_coefficients(moves[kept]) - 2  # a rate near zero would never rise
            start = np.maximum(best.coefficients[:, kept[is_kept]], floor)
            without = intervals.maximise(moves[kept], start, ROUGHLY)
            if best.log_likelihood - without.log_likelihood < NEEDED_GAIN:
                best, is_kept = without, kept
                continue
        lots += np.array_split(lot, 2)[::-1] if len(lot) > 1 else []
    return moves[is_kept]


def _sandwich(covariance: Floats, scores: Floats, units: Ints) -> Floats:
    """For groups, or weights that are no counts. No variance falls below the chain's own."""
    totals = np.zeros((units.max() + 1, scores.shape[1]))
    np.add.at(totals, units, scores)
    robust = covariance @ (totals.T @ totals) @ covariance
    np.fill_diagonal(robust, np.maximum(np.diag(robust), np.diag(covariance)))
    return np.asarray(robust)


def _counted_chances(train: Encoded, is_exact: Bools, *, is_smoothed: bool) -> Floats:
    """(outcomes + 1, outcomes): what the rates do not predict, after each outcome and, last, at the start.

    That is the first state, the end and `UNKNOWN`. Moves that were only inferred also leave a little for the
    changes that they rule out, since new data may have one.
    """
    vocabulary, size, width = train.vocabulary, len(is_exact), len(train.vocabulary)
    weights, tokens = train.token_weights, train.tokens

    def counts(among: Bools) -> Floats:
        return np.bincount(tokens[among], weights[among], width + 1)[:width].astype(float) + PSEUDOCOUNT

    overall, firsts = counts(~train.gaps), counts(train.positions == 0)
    chances: Floats = np.tile(overall / overall.sum(), (width + 1, 1))
    chances[-1] = firsts / firsts.sum()
    chances[:size, :size] = is_smoothed * ~is_exact[:, None] * PSEUDOCOUNT / (overall.sum() + size)
    if (end := vocabulary.end_id) is not None:
        symbols = train.take(train.lengths > train.has_ended).without_end()
        finished, lasts = symbols.by_sequence.get("finished", 1.0), symbols.tokens[symbols.offsets[1:] - 1]
        ends, untold = (
            np.bincount(lasts, symbols.weights * share, width + 1)[:size]
            for share in (np.nan_to_num(finished), np.isnan(finished))
        )
        chances[:size, end] = 0
        going = 1 - chances[:size].sum(axis=1)
        chances[:size, end] = going * (ends + PSEUDOCOUNT) / (overall[:size] - untold + PSEUDOCOUNT)
    return chances

"""What is still to come after a prefix: whether an outcome occurs, and how many symbols remain."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple, cast

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.data.symbols import END, Outcome, Sentinel
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference import gaps, particles
from seqprob.inference.absorbing import held
from seqprob.inference.drawing import choose
from seqprob.inference.particles import Moves, Particles
from seqprob.inference.solving import REMAINING as REMAINING
from seqprob.inference.solving import Graph
from seqprob.inference.stepping import MOST_CELLS, Source, prefix_states, state_after
from seqprob.inference.unfinished import are_all_running, next_chances
from seqprob.utils.arrays import Bools, Floats, Ints, log_sum_exp, rows_by_key
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import listed, percent
from seqprob.utils.validation import check_int, check_limit, require_memory

REPLICATES = 8
WIDTHS = (16, 512)
PARTICLES_IN_ALL = 2**14  # of one replicate, which sets the width within those limits
MOST_MOVES = 2**17  # of one prefix at a step, which narrows the walk over many outcomes
MERGED_WIDTH = 256  # a model with state keys is summed exactly if its merged prefixes stay this few
MOST_HORIZON = 100_000
MOST_STEPS = 10_000  # of a walk with no horizon, or with one above the limit
WIDE_STEPS = 300  # into the future, after which a sampled walk narrows in proportion to its length
RARE_NEXT = 0.03  # the chance under which next outcomes share their sampled futures
NEGLIGIBLE = 1e-11  # a share of the futures that is not worth following


class StillGoing(SeqprobError):
    """Most futures had not ended at the limit of steps."""


class Forecast(NamedTuple):
    values: Floats  # (prefixes, targets); NaN for a prefix that the model finds impossible
    errors: Floats  # standard errors; 0 where the value is exact


class _Run(NamedTuple):
    """What one particle filter found. All but `values` are (prefixes,)."""

    values: Floats  # (prefixes, targets)
    exact: Bools
    weights: Floats  # the log-probability of each prefix
    unfinished: Floats  # the share of each prefix's futures that were still going at `MOST_STEPS`


def outcome_ids(vocabulary: Vocabulary, outcomes: Iterable[Outcome] | Outcome | None) -> Ints:
    """One outcome, or several; unset, every symbol."""
    if outcomes is None:
        return np.arange(len(vocabulary.symbols))
    named: list[Any] = [outcomes] if isinstance(outcomes, str | int | Sentinel) else list(outcomes)
    ids = vocabulary.lookup(named)
    strays = [name for name, i in zip(named, ids, strict=True) if i < 0]
    if not vocabulary.end and (END in strays or "END" in strays):
        raise SeqprobError("This model predicts no end, so END is not one of its outcomes.")
    if strays:
        shown = listed([repr(symbol) for symbol in vocabulary.symbols[:20]])
        more = ", and more" if len(vocabulary.symbols) > 20 else ""
        raise SeqprobError(
            f"{strays[0]!r:.60} is not an outcome of this model. Its symbols are {shown}{more}."
        )
    return ids


def forecast(
    source: Source,
    data: Encoded,
    targets: Ints,
    horizon: int | None,
    seed: int = 0,
    replicates: int = REPLICATES,
) -> Forecast:
    """Each target's chance of occurring in the next `horizon` steps after each row.

    Every row is taken as a prefix, unless the data says which have ended.
    """
    check_int("horizon", horizon, 0, optional=True)
    check_int("seed", seed, 0)
    source, prefixes = held(source), data.without_end()
    if "finished" in prefixes.by_sequence and len(data) * len(targets) and horizon != 0:
        _require_room(32, prefixes, np.arange(len(source.vocabulary)))
        probs, _ = gaps.next_probs(source, prefixes)
        if not are_all_running(prefixes, probs):
            return _given_the_next(source, prefixes, probs, targets, horizon, seed, replicates)
    horizons, rng = _horizons(source, prefixes, horizon), np.random.default_rng(seed)
    if not len(data) * len(targets):
        return Forecast(*np.zeros((2, len(data), len(targets))))
    _require_room(64, prefixes, targets)
    prefixes.warn_if_held(source.covariate_names, prefixes.lengths + horizons)
    distinct, columns = np.unique(targets, return_inverse=True)
    if source.state_keys(source.start(1, data.take(np.arange(1)).given)) is None:
        values, errors, unfinished = _estimate(source, prefixes, distinct, horizons, False, rng, replicates)
    else:
        values, errors, unfinished = _by_state(source, prefixes, distinct, horizons, rng, replicates)
    values, errors = values[:, columns], errors[:, columns]
    _warn(values, unfinished, are_exact=not data.has_gaps)
    return Forecast(np.minimum(values, np.where(targets == REMAINING, np.inf, 1)), errors)


def _given_the_next(
    source: Source,
    prefixes: Encoded,
    probs: Floats,
    targets: Ints,
    horizon: int | None,
    seed: int,
    replicates: int,
) -> Forecast:
    """What is known of a row's end bears on its next outcome alone, so average the forecasts after each."""
    chances, end = next_chances(source, prefixes, probs), source.vocabulary.end_id
    going = np.where(np.arange(chances.shape[1]) == end, 0, chances)
    values = np.where(targets == REMAINING, going.sum(axis=1, keepdims=True), chances[:, targets])
    going[:, targets[:1]] *= np.any(targets != targets[0]) | (targets[0] == REMAINING)  # nothing more to meet
    lumped = np.zeros(going.shape)
    if source.state_keys(source.start(1, prefixes.take([0]).given)) is None:
        # Sampled futures are costly, so one outcome, drawn by its chance, stands for all the unlikely ones.
        rare = going * (going < RARE_NEXT)
        rows = np.flatnonzero(rare.sum(axis=1) > RARE_NEXT**2)
        lumped[rows, choose(rare, rows, np.random.default_rng(seed).random(len(rows)))] = rare[rows].sum(
            axis=1
        )
        going += lumped - rare
    rows, outcomes = np.nonzero(going > 0)
    longer = prefixes.take(rows).extended(outcomes).replaced(finished=None)
    later, errors = forecast(source, longer, targets, horizon and horizon - 1, seed, replicates)
    shares, variances = going[rows, outcomes, None] * (outcomes[:, None] != targets), np.zeros(values.shape)
    np.add.at(values, rows, shares * later)
    np.add.at(variances, rows, shares**2 * (errors**2 + (lumped[rows, outcomes, None] > 0) * later**2 / 4))
    _warn(values, np.zeros(1), are_exact=not prefixes.has_gaps)
    return Forecast(np.minimum(values, np.where(targets == REMAINING, np.inf, 1)), np.sqrt(variances))


def _require_room(bytes_each: int, prefixes: Encoded, targets: Ints) -> None:
    if (cells := len(prefixes) * len(targets)) > MOST_CELLS // bytes_each:
        what = f"A forecast of {len(targets):,} outcomes after {len(prefixes):,} prefixes"
        require_memory(bytes_each * cells, what, "Name the outcomes, or pass fewer prefixes at a time.")


def _by_state(
    source: Source,
    prefixes: Encoded,
    targets: Ints,
    horizons: Floats,
    rng: np.random.Generator,
    replicates: int,
) -> tuple[Floats, Floats, Floats]:
    """`_estimate` for a model with state keys: solve what can be solved, and walk once from other states."""
    is_plain, keys = _final_keys(source, prefixes)
    inputs = input_keys(prefixes.given) if prefixes.given else np.zeros_like(keys)
    problems, _ = particles.distinct_columns(np.array([inputs, np.unique(horizons, return_inverse=True)[1]]))
    values, errors = np.zeros((2, len(prefixes), len(targets)))
    unfinished, is_solved = np.zeros(len(prefixes)), np.zeros(len(prefixes), dtype=bool)
    for _, rows in rows_by_key(problems):
        if not len(rows := rows[is_plain[rows]]) or horizons[rows[0]] <= 1:  # one step needs no other state
            continue
        graph = Graph.of(source, prefixes.take(rows[:1]).given)
        if graph is None or (solved := graph.forecast(targets, horizons[rows[0]], MOST_HORIZON)) is None:
            break  # the other inputs are likely to fare no better
        rows = rows[np.isin(keys[rows], graph.keys)]  # a probability may underflow, and hide a state
        values[rows], is_solved[rows] = solved[np.searchsorted(graph.keys, keys[rows])], True
    if len(rows := np.flatnonzero(~is_solved)):
        alike, firsts = particles.distinct_columns(np.array([is_plain, keys, problems])[:, rows])
        found = _estimate(
            source, prefixes.take(rows[firsts]), targets, horizons[rows[firsts]], True, rng, replicates
        )
        values[rows], errors[rows], unfinished[rows] = (each[alike] for each in found)
    return values, errors, unfinished


def _final_keys(source: Source, prefixes: Encoded) -> tuple[Bools, Ints]:
    """Which prefixes are possible and have no gaps, and their state keys. The others get their own index."""
    is_plain = prefixes.observed_lengths == prefixes.lengths
    is_plain &= prefixes.totals(gaps.token_scores(source, prefixes)) > -np.inf
    rows, keys = np.flatnonzero(is_plain), np.arange(len(prefixes))
    plain = prefixes.take(rows)
    for going, state in prefix_states(source, plain.given, plain.tokens, plain.offsets[:-1], plain.lengths):
        if len(going):
            keys[rows[going]] = cast(Ints, source.state_keys(state))
    return is_plain, keys


def _estimate(
    source: Source,
    prefixes: Encoded,
    targets: Ints,
    horizons: Floats,
    merges: bool,
    rng: np.random.Generator,
    replicates: int,
) -> tuple[Floats, Floats, Floats]:
    """The values, their errors, and the share of each prefix's futures that was cut off."""
    _require_room(48 * replicates, prefixes, targets)
    width = int(np.clip(min(PARTICLES_IN_ALL / len(prefixes), MOST_MOVES / len(source.vocabulary)), *WIDTHS))
    width = max(width, gaps.width_for(prefixes)) if prefixes.has_gaps else width
    first = prefixes.take(np.arange(1))
    # The first prefix goes alone: it shows soon if a model never ends, or has few enough states to be exact.
    trial = _run(source, first, targets[:1], horizons[:1], MERGED_WIDTH if merges else WIDTHS[0], rng)
    if merges and trial.exact.all() and horizons.max() > 1:
        width = max(width, MERGED_WIDTH)
    run = _run(source, prefixes, targets, horizons, width, rng)
    values, errors = run.values, np.zeros(run.values.shape)
    if len(rows := np.flatnonzero(~run.exact)):
        repeated = np.tile(rows, replicates - 1)
        again = _run(source, prefixes.take(repeated), targets, horizons[repeated], width, rng)
        runs = np.vstack([run.values[rows], again.values]).reshape(replicates, len(rows), -1)
        weights = np.append(run.weights[rows], again.weights).reshape(replicates, -1)
        values[rows], errors[rows] = _pooled(runs, weights)
    return values, errors, run.unfinished


def _pooled(runs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean of replicates and its standard error. `runs` is (replicates, prefixes, targets).

    `weights`, (replicates, prefixes), has each run's log-probability of the prefix. After gaps these differ,
    and the mean is weighted by them. Both results are NaN if no run found the prefix possible.
    """
    with np.errstate(invalid="ignore"):
        shares = np.exp(weights - log_sum_exp(weights, axis=0))[:, :, None]
    runs = np.nan_to_num(runs)
    mean = np.sum(shares * runs, axis=0)
    # The jackknife, which stays large where one run has most of the weight.
    moved = np.divide(shares * (runs - mean), 1 - shares, out=np.full(runs.shape, 0.5), where=shares < 1)
    errors = np.sqrt((1 - 1 / len(runs)) * np.sum(moved**2, axis=0))
    return mean, np.where(np.isnan(mean), np.nan, errors)


def remaining(source: Source, data: Encoded, horizon: int | None, seed: int) -> Floats:
    """The mean number of symbols to come after each row."""
    values, errors = forecast(source, data, np.array([REMAINING]), horizon, seed)
    if errors.any():
        warn(
            "The numbers of symbols to come are estimated from sampled futures, with a standard error of "
            f"{errors.mean():.2g} on average, and at most {errors.max():.2g}."
        )
    return values[:, 0]


def after_prefix(source: Source, prefix: Encoded) -> Floats:
    """Each outcome's probability after one row, whose end is ignored."""
    prefix.warn_if_held(source.covariate_names, prefix.lengths + 1 - prefix.has_ended)
    if prefix.has_gaps:
        return np.asarray(next_outcomes(source, prefix)[0])
    source, length = held(source), len(prefix.tokens) - source.vocabulary.end
    return np.exp(source.next_log_probs(state_after(source, prefix, length, prefix.given))[0])


def next_outcomes(source: Source, data: Encoded) -> Floats:
    """(rows, outcomes): the probabilities after each row, summed over its gaps. Its end is ignored."""
    probs, is_exact = gaps.next_probs(source, data.without_end())
    if not is_exact:
        warn("There are too many ways to fill the gaps to try them all, so the probabilities are estimates.")
    _warn(probs, np.zeros(1), are_exact=is_exact)
    return probs


def _horizons(source: Source, prefixes: Encoded, horizon: int | None) -> Floats:
    limits = np.full(len(prefixes), np.inf if horizon is None else float(min(horizon, 2**62)))
    fixed = source.fixed_lengths(prefixes.given) if prefixes.given else None
    if fixed is not None:
        return np.clip(fixed - prefixes.lengths, 0, limits)
    if horizon is None and not source.vocabulary.end:
        raise SeqprobError(
            "This model predicts no end, so say how many steps to look ahead: horizon= (--horizon)."
        )
    if not source.vocabulary.end:
        check_limit("horizon", horizon or 0, MOST_HORIZON, "steps for a model with no end", "Lower it.")
    return limits


def _run(
    source: Source, prefixes: Encoded, targets: Ints, horizons: Floats, width: int, rng: np.random.Generator
) -> _Run:
    size, width = len(prefixes), particles.capped_width(width, source)
    run = _Run(np.zeros((size, len(targets))), np.ones(size, dtype=bool), np.zeros(size), np.zeros(size))
    lengths = (prefixes.lengths + np.minimum(horizons, 32)).astype(np.int64)
    for batch in particles.batches(np.full(size, float(width)), lengths, source):
        walk = particles.start(source, prefixes.given, batch, width, rng)
        part = _follow_futures(walk, prefixes.take(batch), targets, horizons[batch])
        run.values[batch], run.exact[batch], run.weights[batch], run.unfinished[batch] = part
        if run.unfinished.max() > 0.5:
            raise StillGoing(
                f"After {MOST_STEPS:,} steps, most futures of a prefix were still going: the model ends very "
                f"late, or never. Say how far to look: horizon= (--horizon), up to {MOST_HORIZON:,}."
            )
    return run


def _follow_futures(walk: Particles, prefixes: Encoded, targets: Ints, horizons: Floats) -> _Run:
    """Follow each prefix, and then every future that has yet to meet some target.

    An outcome's probability is summed over the step t at which it first occurs:

        P(o occurs) = Σ_t Σ_(futures f of t symbols, without o) P(f | prefix) P(o | prefix, f)

    For `REMAINING`, the sum is over all futures, and any symbol takes the place of o.

    All targets share one walk. Each particle carries the share of its weight that has yet to meet each one,
    so particles with one state merge whatever they have met.
    """
    vocabulary, lengths = walk.source.vocabulary, prefixes.lengths
    symbols, unmet = gaps.all_symbols(vocabulary), np.ones((len(walk), len(targets)))
    column_of = np.full(len(vocabulary), -1)
    column_of[targets[targets != REMAINING]] = np.flatnonzero(targets != REMAINING)
    values, unfinished = np.zeros((walk.count, len(targets))), np.zeros(walk.count)
    prefix_weights = np.where(lengths == 0, 0, -np.inf)
    is_open = horizons > MOST_HORIZON
    limits = lengths + np.where(is_open, MOST_STEPS, horizons)
    tokens = np.append(prefixes.tokens, vocabulary.gap_id)  # the future is a run of gaps
    width, longest = walk.width, lengths.max()
    for step in count():
        if not len(walk):
            break
        if step > longest + WIDE_STEPS and not walk.exact[walk.owners].any():  # any width is unbiased
            walk.width = max(min(width, WIDTHS[0]), int(width * WIDE_STEPS / (step - longest)))
        log_probs, owners = walk.source.next_log_probs(walk.state), walk.owners
        is_future = step >= lengths
        # Add what this step contributes to each target that the particle has not met.
        rows = np.flatnonzero((is_future & (step < limits))[owners])
        probs = np.exp(log_probs[rows] + (walk.weights[rows] - prefix_weights[owners[rows]])[:, None])
        gains = np.where(targets == REMAINING, probs[:, symbols].sum(1, keepdims=True), probs[:, targets])
        gainers, firsts = np.unique(owners[rows], return_index=True)
        values[gainers] += np.add.reduceat(gains * unmet[rows], firsts)

        # Extend the particles, but drop those that have met every target.
        places = np.where(is_future, -1, prefixes.offsets[:-1] + step)
        moves = gaps.follow(walk, log_probs, tokens[places[owners]], symbols)
        last_unmet = np.where(np.count_nonzero(unmet, axis=1) == 1, targets[unmet.argmax(axis=1)], REMAINING)
        moves = moves.where(moves.outcomes != np.where(is_future[owners], last_unmet, REMAINING)[moves.rows])
        totals = walk.totals(moves)
        prefix_weights = np.where(step + 1 == lengths, totals, prefix_weights)

        # Stop following a prefix at its limit, or once the share of its futures still going is negligible.
        going = np.exp(
            np.where(is_future & (totals > -np.inf), totals - np.nan_to_num(prefix_weights), -np.inf)
        )
        unfinished += going * (is_open & (step + 1 == limits))
        goes_on = (step + 1 < limits) & (~is_future | (going > NEGLIGIBLE))
        settled = np.where(is_future, prefix_weights + np.log1p(-np.minimum(going, 1 - 1e-9)), -np.inf)
        moves, into = walk.move(moves.where(goes_on[owners[moves.rows]]), settled=settled)
        met = np.where(is_future[owners[moves.rows]], column_of[moves.outcomes], -1)
        unmet = _still_unmet(unmet, moves, met, into, len(walk))
        # Weight that has met every target is of no more use.
        peaks = unmet.max(axis=1, initial=1e-300)
        walk.weights, unmet = walk.weights + np.log(peaks), unmet / peaks[:, None]
    values[prefix_weights == -np.inf] = np.nan
    return _Run(values, walk.exact, prefix_weights, unfinished)


def _still_unmet(unmet: Floats, moves: Moves, met: Ints, into: Ints, size: int) -> Floats:
    """The rows of `unmet` for `size` new particles. `met` has the column that each move meets, or -1."""
    if len(into) == size:  # none merged
        shares, after = np.ones(size), unmet[moves.rows[np.argsort(into)]]
    else:
        from scipy.sparse import coo_array

        shares = np.exp(moves.weights - particles.log_totals(into, moves.weights, size)[into])
        after = coo_array((shares, (into, moves.rows)), (size, len(unmet))).tocsr() @ unmet
    lost = shares * unmet[moves.rows, met] * (met >= 0)
    after -= np.bincount(into * unmet.shape[1] + np.maximum(met, 0), lost, after.size).reshape(after.shape)
    return np.maximum(after, 0)


def _warn(values: Floats, unfinished: Floats, *, are_exact: bool) -> None:
    if impossible := int(np.isnan(values).any(axis=1).sum()):
        finding = "The model gives probability zero to" if are_exact else "No possible filling was found for"
        warn(
            f"{finding} {impossible:,} of the {len(values):,} prefixes, so they "
            "have no forecast (NaN). Use a smoothed model."
        )
    if unfinished.max() > 1e-6:
        warn(
            f"After {MOST_STEPS:,} steps, up to {percent(unfinished.max())} of a prefix's futures had not "
            "ended. The figures count those steps alone, so they may be too low."
        )

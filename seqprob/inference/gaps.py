"""Sequences with gaps: their probabilities, and what the gaps may have held."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import check_lengths
from seqprob.data.symbols import GAP, can_spell, join_symbols
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference import particles
from seqprob.inference.absorbing import held
from seqprob.inference.particles import Moves, Particles
from seqprob.inference.stepping import Source, Walkable, most_kept
from seqprob.utils.arrays import Bools, Floats, Ints, log_sum_exp, offsets_of, ranges, safe_log
from seqprob.utils.errors import warn
from seqprob.utils.text import counted, percent
from seqprob.utils.validation import check_int, check_limit

NARROW = 40  # particles for each sequence in a fit or a study, which score the same data many times
WIDTHS = (64, 4096)
PARTICLE_STEPS = 2**19  # the work that sets the width within those limits
PRECISION = 3e-4  # nats per token, under a third of the least margin that a study prints
ROUGH = 0.1  # nats: if one sequence's standard error is above this, a few replicates underestimate it
REPLICATES = 4  # independent walks, whose spread gives the error

# To draw completions, a long sequence is walked in blocks, each with some tokens on either side.
BLOCK, BEFORE, AFTER = 512, 32, 8


class Scores(NamedTuple):
    tokens: Floats  # (tokens,): log-probabilities given what was observed before; a gap's is that of no end
    variances: Floats  # (sequences,): of each total; 0 if it is exact, and NaN if it was not measured

    def error(self, weights: Floats | float = 1.0) -> float:
        """The root-mean-square error of the weighted total.

        It includes a bias: the log of an unbiased estimate is too low by about half its variance.
        """
        return float(np.sqrt(np.sum(weights**2 * self.variances) + np.sum(weights * self.variances / 2) ** 2))


class Ends(NamedTuple):
    """The last moves of a batch's sequences, in the order of their owners."""

    owners: Ints
    rows: Ints
    outcomes: Ints
    weights: Floats


class Filtered(NamedTuple):
    running: Floats  # (tokens,): the log-probability of what was observed, up to and including each token
    ends: Ends


def token_scores(source: Source, data: Encoded) -> Floats:
    """`score_tokens`, for data that may have gaps."""
    return scores(source, data, NARROW, 1).tokens


def scores_or_warning(source: Source, data: Encoded) -> Floats:
    """Token scores for a user, who is told the error of any that are estimates."""
    found = scores(source, data)
    is_lost = (data.totals(found.tokens) == -np.inf) & (found.variances > 0)
    kept = Scores(found.tokens, found.variances[~is_lost])
    if estimated := int(np.count_nonzero(kept.variances)):
        largest = kept.variances.max() ** 0.5
        message = (
            f"The gaps of {counted(estimated, 'sequence')} have too many fillings to try them all, so the "
            f"log-probabilities are estimates. The standard error is about {kept.error():.2g} nats in all, "
            f"and up to {largest:.2g} for one sequence."
        )
        if largest > ROUGH:
            message += " So large an error is itself rough, and such estimates tend to be too low."
        warn(message)
    if is_lost.any():
        warn(
            f"For {counted(int(is_lost.sum()), 'sequence')} no possible filling was found, though not all "
            "could be tried. They score -inf, which may be wrong. Use a smoothed model."
        )
    return found.tokens


def held_out_scores(source: Source, data: Encoded) -> Scores:
    """Scores for comparing models: particles are added until the error per token is under `PRECISION`.

    If more of a row will surely come, its last token's score includes that.
    """
    for width in NARROW * 4 ** np.arange(3):
        found = scores(source, data, int(width))
        if found.error(data.weights) <= PRECISION * data.token_count:
            break
    rows, tokens = np.flatnonzero(data.lengths), found.tokens.copy()
    tokens[data.offsets[rows + 1] - 1] += going_on(source, data)[rows]
    return found._replace(tokens=tokens)


def going_on(source: Source, data: Encoded) -> Floats:
    """For each row of which more will surely come, the log-probability that it does not end. Else zero."""
    rows, logs = np.flatnonzero(data.by_sequence.get("finished", ()) == np.float64(0)), np.zeros(len(data))
    if len(rows) and data.vocabulary.end_id is not None:
        ended = data.take(rows).extended(np.full(len(rows), data.vocabulary.end_id))
        logs[rows] = safe_log(np.maximum(-np.expm1(token_scores(source, ended)[ended.offsets[1:] - 1]), 0))
    return logs


def scores(source: Source, data: Encoded, width: int | None = None, replicates: int = REPLICATES) -> Scores:
    """Exact where the family can, or where a sequence has at most `width` fillings; else seeded estimates."""
    source, variances = held(source), np.zeros(len(data))
    if not data.has_gaps:
        return Scores(source.score_tokens(data) if len(data.tokens) else np.empty(0), variances)
    tokens, has_gap = np.empty(len(data.tokens)), data.observed_lengths < data.lengths
    in_gapped = np.repeat(has_gap, data.lengths)
    if not in_gapped.all():
        tokens[~in_gapped] = source.score_tokens(data.take(np.flatnonzero(~has_gap)))
    gapped = data.take(np.flatnonzero(has_gap))
    if (exact := source.score_gaps(gapped)) is not None:
        tokens[in_gapped] = exact
    else:
        found = _estimate(source, gapped, width, replicates) if width else _refined(source, gapped)
        tokens[in_gapped], variances[has_gap] = found
    return Scores(tokens, variances)


def completed(
    source: Walkable, data: Encoded, fallback: Ints, fillers: Ints, rng: np.random.Generator
) -> Encoded:
    """The data with its gaps drawn from the model, given what was seen, from among `fillers`.

    Where the model finds what was seen impossible, the gaps get the tokens of `fallback`.
    """
    if not data.has_gaps:
        return data
    places = np.flatnonzero(data.gaps)
    cores = np.unique(places - data.positions[places] % BLOCK)  # where each block with a gap begins
    rows = np.searchsorted(data.offsets, cores, side="right") - 1
    starts = np.maximum(cores - BEFORE, data.offsets[rows])
    pieces = data.stretches(rows, starts, np.minimum(cores + BLOCK + AFTER, data.offsets[rows + 1]) - starts)
    drawn = fallback[ranges(starts, pieces.lengths)]
    for batch, walk in _walks(source, pieces, NARROW, rng, traced=True):
        ends = _filter(walk, pieces.take(batch), fillers).ends
        if len(alive := np.unique(ends.owners)):
            last = particles.draw_within(ends.owners, ends.weights, alive, rng)
            lengths = pieces.lengths[batch[alive]]
            paths, _ = walk.trace(lengths - 1, ends.rows[last], ends.outcomes[last])
            drawn[ranges(pieces.offsets[batch[alive]], lengths)] = paths
    piece = np.searchsorted(cores, places, side="right") - 1
    tokens = data.tokens.copy()
    tokens[places] = drawn[pieces.offsets[piece] + places - starts[piece]]
    return data.with_tokens(tokens)


def fill(source: Source, corpus: Corpus, data: Encoded, top: int) -> list[list[tuple[Any, float]]]:
    """For each sequence, up to `top` completions with their probabilities given what was seen, best first."""
    check_int("top", top)
    if data.given is not None and (lengths := source.fixed_lengths(data.given)) is not None:
        check_lengths(data.lengths, lengths, "sequence")
    found, proven = likeliest(source, data, top)
    vocabulary, sums = source.vocabulary, scores(source, data)
    seen = data.totals(sums.tokens)
    filled: list[list[tuple[Any, float]]] = []
    for row, completions in enumerate(found):
        written = [corpus.symbols[code] for code in corpus.codes[slice(*corpus.offsets[row : row + 2])]]
        # An estimate of the total may be less than the completions' own sum.
        total = max(seen[row], np.logaddexp.reduce([weight for _, weight in completions]))
        filled.append([])
        for path, weight in completions:
            symbols = [vocabulary.outcomes[i] if s is GAP else s for s, i in zip(written, path, strict=False)]
            unit = (
                vocabulary.unit if vocabulary.spells_strings and can_spell(symbols, vocabulary.unit) else None
            )
            filled[-1].append((join_symbols(symbols, unit) if unit else symbols, math.exp(weight - total)))

    def of_all(count: int) -> str:
        return "the sequence" if len(corpus) == 1 else f"{count:,} of the {len(corpus):,} sequences"

    if impossible := sum(not completions for completions in found):
        warn(f"No completion that the model allows was found for {of_all(impossible)}.")
    if not proven.all():
        warn(
            f"There are too many ways to fill {of_all(int(np.sum(~proven)))} to try them all, so the "
            "completions are the best found, and not proven the likeliest."
        )
    if (error := np.sqrt(sums.variances[seen > -np.inf].max(initial=0))) > 0:
        warn(
            f"For {of_all(int(np.count_nonzero(sums.variances)))} the probabilities are estimates, with a "
            f"standard error of up to {percent(min(error, 1))} of their size."
        )
    return filled


def likeliest(source: Source, data: Encoded, top: int) -> tuple[list[list[tuple[Ints, float]]], Bools]:
    """Each sequence's best completions without `UNKNOWN`, with log-probabilities, and if they are proven."""
    found: list[list[tuple[Ints, float]]] = [[] if n else [(data.tokens[:0], 0.0)] for n in data.lengths]
    proven, fillers = np.ones(len(data), dtype=bool), np.arange(len(source.vocabulary.symbols))
    rng = np.random.default_rng(0)  # each particle has one parent, so nothing is left to chance
    for batch, walk in _walks(source, data, max(width_for(data), top), rng, traced=True):
        dropped, last, length = np.full(len(batch), -np.inf), [], int(data.lengths[batch].max())
        for _, moves, is_last in _steps(walk, data.take(batch), fillers):
            if np.bincount(walk.owners[moves.rows]).max(initial=0) > most_kept(length):
                check_limit("top", top, most_kept(length), "completions of this length", "Ask for fewer.")
            last.append(_ends(walk, moves.where(is_last)))
            dropped = np.maximum(dropped, walk.move_best(moves.where(~is_last), top))
        ends = _joined(last)
        best = np.flatnonzero(particles.ranks(ends.owners, ends.weights) < top)
        best = best[np.argsort(-ends.weights[best], kind="stable")]
        rows = batch[ends.owners[best]]
        tokens, offsets = walk.trace(data.lengths[rows] - 1, ends.rows[best], ends.outcomes[best])
        for row, path, weight in zip(rows, np.split(tokens, offsets[1:-1]), ends.weights[best], strict=False):
            found[row].append((path, float(weight)))
        thresholds = [found[row][-1][1] if len(found[row]) == top else -np.inf for row in batch]
        proven[batch] = dropped <= thresholds  # a prefix is at least as likely as what it leads to
    return found, proven


def next_probs(source: Source, prefixes: Encoded) -> tuple[Floats, bool]:
    """(rows, outcomes): what follows each prefix, or NaN if that is impossible; and whether all is exact."""
    size, rng = len(source.vocabulary), np.random.default_rng(0)
    tokens = np.insert(prefixes.tokens, prefixes.offsets[1:], size)  # one more gap, which may be the end
    data = prefixes.with_steps(prefixes.offsets + np.arange(len(prefixes) + 1), tokens=tokens)
    probs, is_exact = np.zeros((len(data), size)), True
    for batch, walk in _walks(source, data, width_for(data), rng):
        for step, moves, is_last in _steps(walk, data.take(batch), all_symbols(source.vocabulary)):
            if len(rows := np.flatnonzero(data.lengths[batch[walk.owners]] == step + 1)):
                totals = particles.log_totals(walk.owners, walk.weights, walk.count)
                weights = walk.weights - totals[walk.owners]
                joint = np.exp(walk.source.next_log_probs(walk.state)[rows] + weights[rows, None])
                np.add.at(probs, batch[walk.owners[rows]], joint)
            walk.move(moves.where(~is_last))
        is_exact &= bool(walk.exact.all())
    return np.where(probs.any(axis=1, keepdims=True), probs, np.nan), is_exact


def follow(walk: Particles, log_probs: Floats, tokens: Ints, fillers: Ints) -> Moves:
    """Each particle's possible moves: by its token or, where that is a gap, by each of `fillers`."""
    is_gap = tokens == walk.source.vocabulary.gap_id
    rows, outcomes = np.arange(len(walk)), tokens.astype(np.int64)
    if is_gap.any():
        fan = np.where(is_gap, len(fillers), 1)
        rows, outcomes = np.repeat(rows, fan), np.repeat(outcomes, fan)
        outcomes[np.repeat(is_gap, fan)] = np.tile(fillers, is_gap.sum())
    moves = Moves(rows, outcomes, walk.nodes[rows], walk.weights[rows] + log_probs[rows, outcomes])
    return moves.where(moves.weights > -np.inf)


def all_symbols(vocabulary: Vocabulary) -> Ints:
    """What a gap may hold: any outcome but the end."""
    return np.flatnonzero(np.arange(len(vocabulary)) != vocabulary.end_id)


def seen_symbols(data: Encoded) -> Ints:
    """What a gap may hold during a fit. EM would use a symbol that was never seen as a hidden state."""
    symbols = all_symbols(data.vocabulary)
    seen = symbols[np.isin(symbols, data.tokens)]
    return seen if len(seen) else symbols


def width_for(data: Encoded) -> int:
    return int(np.clip(PARTICLE_STEPS / max(1, len(data.tokens)), *WIDTHS))


def _refined(source: Source, data: Encoded) -> Scores:
    """Estimates from a width that suits the batch, and again from a greater one where they are rough."""
    width = width_for(data)
    found = _estimate(source, data, width, REPLICATES)
    rows = np.flatnonzero(found.variances > ROUGH**2)
    if len(rows) and (wider := min(WIDTHS[1], 4 * width_for(rough := data.take(rows)))) > width:
        places = ranges(data.offsets[rows], data.lengths[rows])
        found.tokens[places], found.variances[rows] = _estimate(source, rough, wider, REPLICATES)
    return found


def _estimate(source: Source, data: Encoded, width: int, replicates: int) -> Scores:
    """Average the probabilities from independent particle filters. Their spread gives the variance."""
    rng = np.random.default_rng(0)
    running, exact = _running_totals(source, data, width, rng)
    variances = np.where(exact, 0, np.nan)
    if replicates > 1 and len(rows := np.flatnonzero(~exact)):
        again, _ = _running_totals(source, data.take(np.tile(rows, replicates - 1)), width, rng)
        places = ranges(data.offsets[rows], data.lengths[rows])
        runs = np.vstack([running[places], again.reshape(replicates - 1, -1)])
        running[places] = log_sum_exp(runs, axis=0) - np.log(replicates)
        totals = runs[:, offsets_of(data.lengths[rows])[1:] - 1]
        # If a filter lost all its particles, the logs have no finite variance, so use the relative one.
        with np.errstate(invalid="ignore"):
            relative = replicates * np.exp(totals - log_sum_exp(totals, axis=0))
            spread = np.where(np.isfinite(totals).all(axis=0), totals, relative).var(axis=0, ddof=1)
        variances[rows] = np.where(np.isnan(spread), np.inf, spread / replicates)
    before = np.where(data.positions > 0, np.roll(running, 1), 0)
    return Scores(np.minimum(running - np.where(before > -np.inf, before, 0), 0), variances)


def _running_totals(
    source: Source, data: Encoded, width: int, rng: np.random.Generator
) -> tuple[Floats, Bools]:
    """The log-probability of what was seen up to each token, and for which sequences that is exact."""
    running, exact = np.empty(len(data.tokens)), np.ones(len(data), dtype=bool)
    for batch, walk in _walks(source, data, width, rng):
        places = ranges(data.offsets[batch], data.lengths[batch])
        running[places] = _filter(walk, data.take(batch), all_symbols(source.vocabulary)).running
        exact[batch] = walk.exact
    return running, exact


def _filter(walk: Particles, data: Encoded, fillers: Ints) -> Filtered:
    running, last = np.full(len(data.tokens), -np.inf), []
    for step, moves, is_last in _steps(walk, data, fillers):
        going = data.lengths > step
        running[data.offsets[:-1][going] + step] = walk.totals(moves)[going]
        if is_last.any():
            last.append(_ends(walk, moves.where(is_last)))
            moves = moves.where(~is_last)
        walk.move(moves)
    return Filtered(running, _joined(last))


def _walks(
    source: Walkable, data: Encoded, width: int, rng: np.random.Generator, *, traced: bool = False
) -> Iterator[tuple[Ints, Particles]]:
    """Batches of the rows that are not empty, each with a walk that has yet to begin."""
    width, rows = particles.capped_width(width, source), np.flatnonzero(data.lengths)
    gaps = (data.lengths - data.observed_lengths)[rows]
    sizes = np.exp(np.minimum(gaps * np.log(len(source.vocabulary)), np.log(width)))
    for batch in particles.batches(sizes, data.lengths[rows], source):
        yield rows[batch], particles.start(held(source), data.given, rows[batch], width, rng, traced=traced)


def _steps(walk: Particles, data: Encoded, fillers: Ints) -> Iterator[tuple[int, Moves, Bools]]:
    """The moves at each position, and which of them finish their sequence. The caller advances `walk`."""
    for step in count():
        if not len(walk):
            return
        tokens = data.tokens[data.offsets[walk.owners] + step]
        moves = follow(walk, walk.source.next_log_probs(walk.state), tokens, fillers)
        yield step, moves, data.lengths[walk.owners[moves.rows]] == step + 1


def _ends(walk: Particles, moves: Moves) -> Ends:
    return Ends(walk.owners[moves.rows], moves.rows, moves.outcomes, moves.weights)


def _joined(parts: list[Ends]) -> Ends:
    none = np.empty(0, dtype=np.int64)
    ends = Ends(*map(np.concatenate, zip(Ends(none, none, none, np.empty(0)), *parts, strict=True)))
    order = np.argsort(ends.owners, kind="stable")
    return Ends(ends.owners[order], ends.rows[order], ends.outcomes[order], ends.weights[order])

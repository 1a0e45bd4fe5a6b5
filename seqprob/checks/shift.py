"""Whether the test data comes from another source than the training data: a permutation test."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seqprob.compare.plan import Fold, Plan
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded, encode
from seqprob.data.observations import Observations, in_blocks
from seqprob.data.symbols import END, GAP, UNKNOWN
from seqprob.data.vocabulary import derived_vocabulary
from seqprob.utils.arrays import Floats
from seqprob.utils.text import listed, percent

SHUFFLES = 499
LEVEL = 0.01
LEAST_SHIFT = 0.02  # nats per token; with enough data, a smaller one is always found and never matters
MOST_ROWS = 2000  # of each part
MOST_SYMBOLS = 40  # rarer ones count as one
NAMED, CLEAR = 3, 3.0  # how many changes to name, each of so many standard deviations


class TransitionCounts(NamedTuple):
    counts: Floats  # (observations, previous outcome, next outcome); the last previous is the start
    is_test: Floats  # (observations,): 1 or 0
    outcomes: list[Any]  # with UNKNOWN for the rare ones


def shift(plan: Plan) -> tuple[bool, str] | None:
    if plan.is_dealt_at_random:
        return True, "The parts were dealt at random, so they differ only by chance."
    if len(plan.folds) > 1 or plan.test.count < 2:
        return None
    tallies = _tallies(*plan.folds)
    rng = np.random.default_rng(0)
    # The first line is the real split, and the others deal the same observations out at random.
    splits = np.array([tallies.is_test, *(rng.permutation(tallies.is_test) for _ in range(SHUFFLES))])
    test = np.tensordot(splits, tallies.counts, axes=1)
    train = np.maximum(tallies.counts.sum(axis=0) - test, 0)
    extra = _extra_loss(test, train)
    losses = extra.sum(axis=(1, 2))
    excess, p_value = losses[0] - losses[1:].mean(), np.mean(losses >= losses[0] - 1e-12)
    if p_value > LEVEL:
        return True, "No change in symbols or transitions can be detected between the training and test data."
    if excess < LEAST_SHIFT:
        return True, f"The test data differs a little from the training data ({excess:.3f} nats per token)."
    changes = _changed_symbols(test, train, tallies.outcomes, excess) or _changed_transitions(
        test[0], train[0], extra, tallies.outcomes
    )
    most = f" What changed most: {listed(changes)}." if changes else ""
    recent = ", such as the most recent" if plan.design.method == "chronological" else ""
    return False, (
        f"The test data differs from the training data, which costs a first-order chain {excess:.3f} nats "
        f"per token.{most} Models are partly ranked on how well they bear that change. If that is not the "
        f"question, train on data that is more like the test data{recent}."
    )


def _tallies(fold: Fold) -> TransitionCounts:
    train, test, vocabulary = fold.train, fold.test, fold.vocabulary
    outcomes: list[Any] = list(vocabulary.outcomes)
    if vocabulary.unknown and vocabulary.unknown_id not in train.tokens:  # so that new symbols can be named
        new = [s for s in fold.test_corpus.symbols if s not in vocabulary and s is not GAP]
        wider = derived_vocabulary([*vocabulary.symbols, *new], vocabulary.unit, vocabulary.end, True)  # type: ignore[list-item]
        outcomes += new
        test = encode(fold.test_corpus, wider, quiet=True)
    if design_of(test).unit == "block":
        test = in_blocks(test)
        train = train.even_blocks(max(len(train.tokens) // test.lengths.mean(), 1))
    samples = [part.sample(0, rows=MOST_ROWS) for part in (train, test)]

    numbers = {outcome: number for number, outcome in enumerate(outcomes)}
    tokens = [np.array([*map(numbers.get, part.vocabulary.outcomes), 0])[part.tokens] for part in samples]
    seen = [own[~part.gaps] for part, own in zip(samples, tokens, strict=True)]
    shares = sum(np.bincount(own, minlength=len(outcomes)) / max(len(own), 1) for own in seen)
    commonest = np.argsort(-shares, kind="stable")[:MOST_SYMBOLS]
    ranks = np.full(len(outcomes), len(commonest))
    ranks[commonest] = np.arange(len(commonest))
    counts = [_pairs(part, ranks[own], len(commonest) + 1) for part, own in zip(samples, tokens, strict=True)]
    is_test = np.repeat([0.0, 1.0], [len(own) for own in counts])
    return TransitionCounts(np.concatenate(counts), is_test, [*(outcomes[i] for i in commonest), UNKNOWN])


def _pairs(part: Encoded, tokens: Any, size: int) -> Floats:
    """How often each outcome follows each other, in each independent observation."""
    is_grouped = design_of(part).unit == "group"
    clusters = Observations.of(part).clusters if is_grouped else np.arange(len(part))
    previous = np.where(part.positions == 0, size, np.roll(tokens, 1))
    counts = np.zeros((clusters.max() + 1, size + 1, size))
    np.add.at(
        counts, (np.repeat(clusters, part.lengths), previous, tokens), part.token_weights * part.seen_pairs
    )
    return counts


def _extra_loss(test: Floats, train: Floats) -> Floats:
    """The terms of KL(test chain ‖ training chain), in nats per test token.

    The counts and the result are (splits, previous outcome, next outcome).
    """
    from scipy.special import kl_div

    chain = (train + 0.1) / (train + 0.1).sum(axis=-1, keepdims=True)
    tokens = np.maximum(test.sum(axis=(1, 2), keepdims=True), 1e-9)
    return kl_div(test, chain * test.sum(axis=-1, keepdims=True)) / tokens


def _changed_symbols(test: Floats, train: Floats, outcomes: Sequence[Any], excess: float) -> list[str]:
    """The symbols whose share changed most, unless they account for little of the shift."""
    from scipy.special import kl_div

    own = [i for i, outcome in enumerate(outcomes) if outcome is not END]
    after, before = (_shares(counts.sum(axis=1)[:, own]) for counts in (test, train))
    sizes = kl_div(after, before + 1 / (1 + train[0].sum()))
    named = [i for i in _standing_out(sizes, after - before) if outcomes[own[i]] is not UNKNOWN][:NAMED]
    if sizes[0, named].sum() < 0.1 * excess:
        return []
    return [
        f"{outcomes[own[i]]!r:.40} (from {percent(before[0, i])} of the symbols to {percent(after[0, i])})"
        for i in named
    ]


def _changed_transitions(test: Floats, train: Floats, extra: Floats, outcomes: Sequence[Any]) -> list[str]:
    names = [*("the end" if outcome is END else f"{outcome!r:.40}" for outcome in outcomes), "the start"]
    names[-2] = "a rare symbol"
    after, before, sizes = _shares(test), _shares(train), extra.reshape(len(extra), -1)
    cells = [divmod(cell, len(outcomes)) for cell in _standing_out(sizes, sizes - sizes[1:].mean(axis=0))]
    return [
        f"{names[to]} after {names[at]} (from {percent(before[at, to])} to {percent(after[at, to])})"
        for at, to in cells[:NAMED]
    ]


def _standing_out(sizes: Floats, changes: Floats) -> list[int]:
    """The columns whose real change is far beyond those of the shuffles, the largest first."""
    clear = np.abs(changes[0]) > CLEAR * changes[1:].std(axis=0)
    return [int(column) for column in np.argsort(-sizes[0], kind="stable") if clear[column]]


def _shares(counts: Floats) -> Floats:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-9)

"""Samples from a study's models, and how novel they are."""

import warnings
from typing import Any

import numpy as np

from seqprob.compare.plan import Fold, Plan
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.metrics import novelty
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn

MOST_DRAWS, FEWEST_DRAWS = 1000, 20
DRAW_TOKENS = 30_000
DRAW_CELLS = 5 * 10**7  # tokens drawn, times outcomes
PASSAGES, PASSAGE_TOKENS = 4, 400  # of a running text


def novelty_applies(plan: Plan) -> bool:
    return plan.kind != "text" and not plan.has_gaps and novelty.copies_are_defined(plan.train)


def draw(fitted: SequenceDistribution, plan: Plan, fold: Fold, seed: int) -> list[Any]:
    """A fold's share of a model's samples. One with covariates gets those of random training sequences."""
    count, longest = _size(plan)
    limit: dict[str, Any] = {"max_length" if plan.vocabulary.end else "length": longest}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeqprobWarning)  # draws that were cut show in the length figure
            if not fitted.conditional:
                return list(fitted.sample(count, seed=seed, **limit))
            train = fold.train
            rows = np.random.default_rng(seed).choice(
                len(train), count, p=train.weights / train.weights.sum()
            )
            return [own for (own,) in fitted.sample(1, seed=seed, given=train.take(rows).given, **limit)]
    except SeqprobError as error:
        warn(f"No samples could be drawn. {error}")
        return []


def _size(plan: Plan) -> tuple[int, int]:
    """How many sequences each fold draws, and how long each may be."""
    lengths, folds = plan.train.lengths, len(plan.folds)
    if plan.kind == "text":
        return -(-PASSAGES // folds), PASSAGE_TOKENS
    tokens = min(DRAW_TOKENS, DRAW_CELLS // len(plan.vocabulary))
    count = -(-int(np.clip(tokens // lengths.mean(), FEWEST_DRAWS, MOST_DRAWS)) // folds)
    return count, longest_draw(plan) if plan.vocabulary.end else int(np.median(lengths))


def longest_draw(plan: Plan) -> int:
    """Where to cut a draw that has not ended."""
    return int(2 * np.quantile(plan.train.lengths, 0.999) + 20)


def encode_draws(draws: list[Any], vocabulary: Vocabulary) -> Encoded:
    return encode(Corpus(draws, unit=vocabulary.unit), vocabulary)


def draw_figures(draws: list[Any], plan: Plan, fold: Fold) -> dict[str, float]:
    """The table's novelty columns."""
    if not draws:
        return {}
    sample = encode_draws(draws, fold.vocabulary)
    share = {"novelty": novelty.novel_share(sample, fold.train)} if novelty_applies(plan) else {}
    return _novelty_figures(sample, plan, fold) | share


def holdout_figures(plan: Plan) -> dict[str, float]:
    """The same figures for real held-out sequences: what a perfect model would show."""
    if plan.inputs:
        return {}
    (count, steps), by_fold = _size(plan), []
    for fold in plan.folds:
        real = fold.test.openings(count * steps) if plan.kind == "text" else fold.test.sample(0, rows=count)
        by_fold.append(_novelty_figures(real, plan, fold))
    figures = {name: float(np.mean([own[name] for own in by_fold if own])) for name in max(by_fold, key=len)}
    if novelty_applies(plan):
        shares = [novelty.novel_share(fold.test, fold.train) for fold in plan.folds]
        figures["novelty"] = float(
            np.average(shares, weights=[fold.test.weights.sum() for fold in plan.folds])
        )
    return {f"holdout_{name}": value for name, value in figures.items()}


def _novelty_figures(sample: Encoded, plan: Plan, fold: Fold) -> dict[str, float]:
    if plan.kind == "text" and not plan.has_gaps:
        return {"copied_run": float(np.mean(novelty.copied_runs(sample, fold.train)))}
    if not novelty_applies(plan):
        return {}
    if not len(sample := sample.take(novelty.are_whole(sample))):
        return {}
    # Repeats grow with the size of a sample, so draws and holdout are counted at one size.
    like_sized = sample.take(np.arange(len(fold.test.sample(0, rows=len(sample)))))
    return {
        "distinct": novelty.distinct_share(like_sized),
        "distinct_novelty": novelty.distinct_novel_share(like_sized, fold.train),
        "edit_distance": novelty.mean_edit_distance(sample, fold.train),
    }

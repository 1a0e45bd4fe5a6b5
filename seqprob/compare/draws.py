"""Samples from a study's models, and how novel they are."""

import warnings
from typing import Any

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.distribution import SequenceDistribution
from seqprob.metrics import novelty
from seqprob.utils.errors import SeqprobError, SeqprobWarning, warn

MOST_DRAWS, FEWEST_DRAWS = 1000, 20
DRAW_TOKENS = 30_000
DRAW_CELLS = 5 * 10**7  # tokens drawn, times outcomes
PASSAGES, PASSAGE_TOKENS = 4, 400  # of a running text


def novelty_applies(plan: Plan) -> bool:
    return plan.kind != "text" and not plan.has_gaps and novelty.copies_are_defined(plan.first.train)


def draw(fitted: SequenceDistribution, plan: Plan, seed: int) -> list[Any]:
    """The study's samples from one model. One with covariates gets those of random training sequences."""
    count, longest = _size(plan)
    limit: dict[str, Any] = {"max_length" if plan.first.vocabulary.end else "length": longest}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeqprobWarning)  # draws that were cut show in the length figure
            if not fitted.conditional:
                return list(fitted.sample(count, seed=seed, **limit))
            train = plan.first.train
            rows = np.random.default_rng(seed).choice(
                len(train), count, p=train.weights / train.weights.sum()
            )
            return [own for (own,) in fitted.sample(1, seed=seed, given=train.take(rows).given, **limit)]
    except SeqprobError as error:
        warn(f"No samples could be drawn. {error}")
        return []


def _size(plan: Plan) -> tuple[int, int]:
    """How many sequences to draw, and how long each may be."""
    lengths = plan.first.train.lengths
    if plan.kind == "text":
        return PASSAGES, PASSAGE_TOKENS
    tokens = min(DRAW_TOKENS, DRAW_CELLS // len(plan.first.vocabulary))
    count = int(np.clip(tokens // lengths.mean(), FEWEST_DRAWS, MOST_DRAWS))
    return count, longest_draw(plan) if plan.first.vocabulary.end else int(np.median(lengths))


def longest_draw(plan: Plan) -> int:
    """Where to cut a draw that has not ended."""
    return int(2 * np.quantile(plan.first.train.lengths, 0.999) + 20)


def encode_draws(draws: list[Any], plan: Plan) -> Encoded:
    return encode(Corpus(draws, unit=plan.first.vocabulary.unit), plan.first.vocabulary)


def draw_figures(draws: list[Any], plan: Plan) -> dict[str, float]:
    """The table's novelty columns."""
    if not draws:
        return {}
    sample = encode_draws(draws, plan)
    share = {"novelty": novelty.novel_share(sample, plan.first.train)} if novelty_applies(plan) else {}
    return _novelty_figures(sample, plan) | share


def holdout_figures(plan: Plan) -> dict[str, float]:
    """The same figures for real held-out sequences: what a perfect model would show."""
    test = plan.first.test
    if plan.inputs:
        return {}
    if plan.kind == "text":
        figures = _novelty_figures(test.openings(PASSAGES * PASSAGE_TOKENS), plan)
    else:
        figures = _novelty_figures(_holdout(plan, _size(plan)[0]), plan)
    return {f"holdout_{name}": value for name, value in figures.items()}


def _holdout(plan: Plan, size: int) -> Encoded:
    return plan.first.test.sample(0, rows=size)


def _novelty_figures(sample: Encoded, plan: Plan) -> dict[str, float]:
    if plan.kind == "text" and not plan.has_gaps:
        return {"copied_run": float(np.mean(novelty.copied_runs(sample, plan.first.train)))}
    if not novelty_applies(plan):
        return {}
    # Repeats grow with the size of a sample, so draws and holdout are counted at one size.
    like_sized = sample.take(np.arange(len(_holdout(plan, len(sample)))))
    return {
        "distinct": novelty.distinct_share(like_sized),
        "distinct_novelty": novelty.distinct_novel_share(like_sized, plan.first.train),
        "edit_distance": novelty.mean_edit_distance(sample, plan.first.train),
    }

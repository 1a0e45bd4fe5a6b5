"""What a model writes when left to itself, and how new that is."""

import warnings
from typing import Any

import numpy as np

from seqprob.base.errors import SeqprobError, SeqprobWarning, warn
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.distribution import SequenceDistribution
from seqprob.metrics import novelty
from seqprob.study.parts import Parts

MOST_DRAWS, FEWEST_DRAWS = 1000, 20
DRAW_TOKENS = 30_000
DRAW_CELLS = 5 * 10**7  # tokens drawn, times outcomes
PASSAGES, PASSAGE_TOKENS = 4, 400  # of a running text


def draw(fitted: SequenceDistribution, parts: Parts, seed: int) -> list[Any]:
    count, longest = _size(parts)
    limit: dict[str, Any] = {"max_length" if parts.vocabulary.end else "length": longest}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeqprobWarning)  # draws that were cut show in the length figure
            return list(fitted.sample(count, seed=seed, **limit))
    except SeqprobError as error:
        warn(f"No samples could be drawn. {error}")
        return []


def _size(parts: Parts) -> tuple[int, int]:
    """How many sequences to draw, and how long each may be."""
    lengths = parts.train.lengths
    if parts.running_text:
        return PASSAGES, PASSAGE_TOKENS
    tokens = min(DRAW_TOKENS, DRAW_CELLS // len(parts.vocabulary))
    count = int(np.clip(tokens // lengths.mean(), FEWEST_DRAWS, MOST_DRAWS))
    return count, int(2 * np.quantile(lengths, 0.999) + 20 if parts.vocabulary.end else np.median(lengths))


def encode_draws(draws: list[Any], parts: Parts) -> Encoded:
    return encode(Corpus(draws, unit=parts.vocabulary.unit), parts.vocabulary)


def draw_figures(draws: list[Any], parts: Parts) -> dict[str, float]:
    return _newness(encode_draws(draws, parts), parts) if draws else {}


def holdout_figures(parts: Parts) -> dict[str, float]:
    """The same figures for real held-out sequences: what a perfect model would show."""
    test = parts.test
    if test.given is not None:
        return {}
    if parts.running_text:
        lengths = np.minimum(test.lengths, PASSAGES * PASSAGE_TOKENS)
        figures = _newness(test.stretches(np.arange(len(test)), test.offsets[:-1], lengths), parts)
    else:
        figures = _newness(parts.holdout_sample(_size(parts)[0], seed=0), parts)
    return {f"holdout_{name}": value for name, value in figures.items()}


def _newness(sample: Encoded, parts: Parts) -> dict[str, float]:
    if parts.running_text:
        return {"copied_run": float(np.mean(novelty.copied_runs(sample, parts.train)))}
    if not novelty.copies_are_defined(parts.train):
        return {}
    # Repeats grow with the size of a sample, so draws and holdout are counted at one size.
    like_sized = sample.take(np.arange(len(parts.holdout_sample(len(sample), seed=0))))
    return {
        "distinct": novelty.distinct_share(like_sized),
        "distinct_novelty": novelty.distinct_novel_share(like_sized, parts.train),
        "edit_distance": novelty.mean_edit_distance(sample, parts.train),
    }

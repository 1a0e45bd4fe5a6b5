"""How often a model is right: about the next symbol, or about a whole output."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from seqprob.base.arrays import Floats
from seqprob.data.encoded import Encoded
from seqprob.inference.stepping import Stepper, walk


def top_k_accuracies(stepper: Stepper, data: Encoded, ks: Sequence[int]) -> list[float]:
    """For each k, the share of tokens that were among the k likeliest outcomes. Ties share their credit."""
    credit = np.zeros((len(ks), len(data.tokens)))
    for here, log_probs in walk(stepper, data):
        actual = log_probs[np.arange(len(here)), data.tokens[here], None]
        better, equal = (log_probs > actual).sum(axis=1), (log_probs == actual).sum(axis=1)
        credit[:, here] = np.clip((np.array(ks)[:, None] - better) / equal, 0, 1) * np.isfinite(actual.T)
    return np.average(credit, axis=1, weights=data.token_weights).tolist()


def label_accuracy(
    outputs: Sequence[Sequence[Any]], truths: Sequence[Sequence[Any]], weights: Floats
) -> float:
    """The share of positions at which output and truth hold the same symbol."""
    right = [sum(a == b for a, b in zip(*pair, strict=False)) for pair in zip(outputs, truths, strict=True)]
    return float(weights @ right / (weights @ [len(truth) for truth in truths]))


def overlap_scores(
    outputs: Sequence[str], references: Sequence[Sequence[str]], unit: str | None
) -> dict[str, float]:
    """Corpus BLEU and chrF, from 0 to 100, on the data's own tokens. Each output has a list of references."""
    from sacrebleu import BLEU, CHRF

    streams: Any = list(zip_longest(*references))  # sacrebleu passes over the None that pads a short list
    bleu = BLEU(tokenize="char" if unit == "char" else "none", force=True)
    return {
        "bleu": bleu.corpus_score(outputs, streams).score,
        "chrf": CHRF().corpus_score(outputs, streams).score,
    }

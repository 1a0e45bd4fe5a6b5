"""How often a model is right: about the next symbol, or about a whole output."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.symbols import AnySequence, join_symbols, split_text
from seqprob.inference.stepping import Stepper, walk
from seqprob.utils.arrays import Floats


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
    outputs: Sequence[AnySequence], references: Sequence[Sequence[AnySequence]], unit: str | None
) -> dict[str, float]:
    """sacrebleu's corpus BLEU and chrF, from 0 to 100. Each output has a list of references.

    BLEU counts n-grams of whole symbols, and chrF n-grams of the characters that spell them.
    """
    numbers: dict[Any, int] = {}

    def spelled(sequence: AnySequence) -> str:
        return sequence if isinstance(sequence, str) else join_symbols(sequence, "word")

    def numbered(sequence: AnySequence) -> str:
        """sacrebleu splits at white space, which a symbol may hold."""
        symbols = split_text(sequence, unit) if isinstance(sequence, str) else sequence
        return " ".join(str(numbers.setdefault(symbol, len(numbers))) for symbol in symbols)

    scores = {}
    for name, write in (("bleu", spelled if unit == "char" else numbered), ("chrf", spelled)):
        metric = _overlap_metric(name, [list(map(write, own)) for own in references], unit)
        scores[name] = metric.corpus_score(list(map(write, outputs)), None).score
    return scores


def overlap_signatures(reference_counts: Sequence[int], unit: str | None) -> dict[str, str]:
    """sacrebleu's signature of each of `overlap_scores`, for outputs with these numbers of references."""
    references = [["x"] * count for count in set(reference_counts)]  # their text is no part of a signature
    return {name: str(_overlap_metric(name, references, unit).get_signature()) for name in ("bleu", "chrf")}


def _overlap_metric(name: str, references: Sequence[Sequence[str]], unit: str | None) -> Any:
    from sacrebleu import BLEU, CHRF

    streams: Any = list(zip_longest(*references))  # sacrebleu skips the None that pads a short list
    if name == "chrf":
        return CHRF(references=streams)
    # Without effective_order, BLEU is 0 whenever no output is long enough to hold a 4-gram.
    tokenize = "char" if unit == "char" else "none"
    return BLEU(tokenize=tokenize, force=True, effective_order=True, references=streams)

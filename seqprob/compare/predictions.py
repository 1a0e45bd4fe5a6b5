"""What a model makes of each test input, and how near that comes to the references."""

import warnings
from typing import Any

import numpy as np

from seqprob.compare.plan import Fold, Plan
from seqprob.data.inputs import input_keys
from seqprob.data.symbols import split_text
from seqprob.distribution import SequenceDistribution
from seqprob.metrics.accuracy import label_accuracy, overlap_scores, overlap_signatures
from seqprob.utils.arrays import Ints
from seqprob.utils.errors import SeqprobWarning

BEAM_WIDTH = 5


def _rows_by_input(fold: Fold) -> list[list[int]]:
    """The test rows of each distinct input: a picture may have five captions."""
    rows: dict[Any, list[int]] = {}
    keys = input_keys(fold.test.given or [])
    for row, (key, length) in enumerate(zip(keys, fold.test.lengths, strict=True)):
        rows.setdefault(key if fold.vocabulary.end else (key, length), []).append(row)
    return list(rows.values())


def references(plan: Plan) -> list[Ints]:
    """For each of a row's outputs, the rows of the test data that have its input."""
    places = map(plan.test.rows_of, range(len(plan.folds)))
    return [own[rows] for fold, own in zip(plan.folds, places, strict=True) for rows in _rows_by_input(fold)]


def predict(fitted: SequenceDistribution, fold: Fold) -> list[Any]:
    """The output of a beam search for each distinct input."""
    firsts = fold.test.take(np.array([rows[0] for rows in _rows_by_input(fold)]))
    inputs = list(firsts.given or [])
    limits: list[dict[str, Any]]
    if fold.vocabulary.end:
        limits = [{"max_length": 2 * int(fold.train.lengths.max()), "length_penalty": 1}] * len(inputs)
    elif fitted.fixed_lengths(inputs) is None:
        limits = [{"length": length} for length in firsts.lengths.tolist()]
    else:
        limits = [{}] * len(inputs)
    outputs: list[Any] = [None] * len(inputs)
    for limit in {str(limit): limit for limit in limits}.values():
        rows = [row for row, own in enumerate(limits) if own == limit]
        given = [
            inputs[row] for row in (rows if fitted.conditional else rows[:1])
        ]  # else the input is ignored
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SeqprobWarning)  # an output that was cut just scores lower
            beams = fitted.beam_search(given=given, width=BEAM_WIDTH, top=1, **limit)
        for row, beam in zip(rows, beams * (len(rows) // len(given)), strict=True):
            outputs[row] = beam[0][0] if beam else fold.vocabulary.decode([])
    return outputs


def prediction_figures(outputs: list[Any], plan: Plan) -> dict[str, float]:
    """The table's `accuracy`, `bleu` and `chrf`, as far as they apply, from the outputs of `predict`."""
    if not (plan.inputs and outputs) or plan.test.data.has_gaps:
        return {}
    corpus, unit = plan.test_corpus, plan.vocabulary.unit
    groups = [rows.tolist() for rows in references(plan)]
    pairs = [(output, row) for output, rows in zip(outputs, groups, strict=True) for row in rows]
    weights = corpus.weights[[row for _, row in pairs]]
    guesses = [_symbols(output, unit) for output, _ in pairs]
    truths = [_symbols(corpus[row], unit) for _, row in pairs]
    if not plan.vocabulary.end:
        return {"accuracy": label_accuracy(guesses, truths, weights)}
    if not _has_overlap_scores(plan):
        return {}
    wanted = [[corpus[row] for row in rows] for rows in groups]
    exact = label_accuracy([[guess] for guess in guesses], [[truth] for truth in truths], weights)
    return overlap_scores(outputs, wanted, unit) | {"accuracy": exact}


def signatures(plan: Plan) -> dict[str, str]:
    """sacrebleu's signatures of the columns `bleu` and `chrf`, if the study has them."""
    if plan.inputs is None or not _has_overlap_scores(plan):
        return {}
    return overlap_signatures([len(rows) for rows in references(plan)], plan.vocabulary.unit)


def _has_overlap_scores(plan: Plan) -> bool:
    """Not for labels or tags, nor for an input that is a category, which has no one right output."""
    return plan.vocabulary.end and not plan.test.data.has_gaps and plan.train.given_unit != "label"


def _symbols(sequence: Any, unit: str | None) -> list[Any]:
    return list(split_text(sequence, unit) if isinstance(sequence, str) else sequence)

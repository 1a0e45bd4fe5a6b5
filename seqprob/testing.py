"""The laws that every distribution obeys, as a check to run on your own classes."""

import math
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import as_inputs
from seqprob.data.symbols import split_text
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution, load
from seqprob.inference import gaps
from seqprob.inference.drawing import choose
from seqprob.inference.stepping import State
from seqprob.models.neural.torch_model import builds_in
from seqprob.utils.arrays import Floats, log_sum_exp, offsets_of, ranges
from seqprob.utils.errors import SeqprobError, SeqprobWarning

__all__ = ["check_distribution"]

ROWS = 12  # test sequences
DRAWS = 2_000
FILLINGS = 400  # the most that are enumerated for one sequence with gaps
FALSE_ALARM = 1e-9  # bounds the probability that a correct distribution fails the test of frequencies


def check_distribution(
    fitted: SequenceDistribution,
    *,
    given: Iterable[Any] | None = None,
    length: int = 12,
    tolerance: float = 1e-4,
    classes: Iterable[type[SequenceDistribution]] = (),
    seed: int = 0,
) -> None:
    """Test a distribution against the laws of the interface.

    - Each row of `next_log_probs` is float64, has no NaN and sums to one, even after an impossible prefix.
    - `advance` leaves its argument unchanged, and rows may be repeated, dropped and reordered.
    - `score_tokens` and `log_prob` agree with `start`, `next_log_probs` and `advance`, in any batch.
    - A sequence with gaps is as likely as all its fillings together.
    - Samples begin as often as their probabilities say. A correct distribution fails this less than once in
      a billion runs.
    - A saved copy scores and steps the same, if the class has `to_arrays`.

    Args:
        fitted: The distribution to test.
        given: A few inputs, which a conditional distribution needs. None suits any other.
        length: The number of symbols in the longest test sequence. Set it above any context window that the
            model has.
        tolerance: By how many nats two computations of one token's log-probability may differ.
        classes: Any further classes of your own that a saved copy holds.
        seed: The seed for the test sequences and the samples.

    Raises:
        AssertionError: A law is broken. The message names the first one.

    Examples:
        >>> import seqprob as sp
        >>> sp.testing.check_distribution(sp.Markov().fit(["abab", "abb"]))
    """
    _require(
        isinstance(getattr(fitted, "vocabulary", None), Vocabulary), "vocabulary must be a seqprob.Vocabulary"
    )
    if fitted.vocabulary.absorbing:  # seqprob holds every family in those, so they are no law of its own
        fitted = fitted.annotated()
        vars(fitted)["vocabulary"] = fitted.vocabulary.with_absorbing(())
    inputs = None if given is None else as_inputs(given)
    if inputs == [] or (inputs is None and fitted.conditional):
        raise SeqprobError("To check a conditional distribution, pass a few of its inputs in given.")
    rng = np.random.default_rng(seed)
    row_inputs = None if inputs is None else [inputs[row % len(inputs)] for row in range(ROWS)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SeqprobWarning)  # the check asks for cut draws and unknown symbols
        data, steps = _walk_alone(fitted, row_inputs, length, rng)
        _check_batches(fitted, data, steps, tolerance, rng)
        scores = np.array([row[token] for row, token in zip(steps, data.tokens, strict=True)])
        _check_scorers(fitted, data, scores, tolerance, rng)
        _check_gaps(fitted, data, tolerance, rng)
        _check_samples(fitted, inputs and inputs[-1:], seed, tolerance)
        if type(fitted).to_arrays is not SequenceDistribution.to_arrays:
            _check_saved_copy(fitted, data, steps, tolerance, classes, rng)


def _walk_alone(
    fitted: SequenceDistribution, inputs: list[Any] | None, length: int, rng: np.random.Generator
) -> tuple[Encoded, Floats]:
    """Make up sequences one at a time. Returns them, and the (tokens, outcomes) log-probabilities on the way.

    Even rows are drawn from the model, to reach the contexts that it knows. Odd rows are uniform, to reach
    those that it does not.
    """
    end, width = fitted.vocabulary.end_id, len(fitted.vocabulary)
    fixed = None if inputs is None else fitted.fixed_lengths(inputs)
    lengths = np.linspace(length, 0, ROWS).astype(np.int64) if fixed is None else np.asarray(fixed)
    allowed = np.arange(width) != end
    lengths = lengths * allowed.any() + (end is not None)
    tokens: list[Any] = []
    steps, only = [], np.array([0])
    for row in range(ROWS):
        state = fitted.start(1, None if inputs is None else inputs[row : row + 1])
        for position in range(lengths[row]):
            if position:
                state = fitted.advance(state, only, np.array(tokens[-1:]))
            steps.append(_next_rows(fitted, state, 1)[0])
            likely = np.exp(steps[-1]) * allowed
            weights = likely if row % 2 == 0 and likely.any() else allowed * 1.0
            is_last = end is not None and position == lengths[row] - 1
            tokens.append(end if is_last else choose(weights[None], only, rng.random(1))[0])
    data = Encoded(
        np.array(tokens, dtype=np.int32), offsets_of(lengths), np.ones(ROWS), fitted.vocabulary, inputs
    )
    return data, np.array(steps).reshape(len(tokens), width)


def _next_rows(fitted: SequenceDistribution, state: State, rows: int) -> Floats:
    log_probs, shape = fitted.next_log_probs(state), (rows, len(fitted.vocabulary))
    _require(
        isinstance(log_probs, np.ndarray) and log_probs.dtype == np.float64 and log_probs.shape == shape,
        f"next_log_probs must return a float64 array of shape {shape}, not a {type(log_probs).__name__} of "
        f"{getattr(log_probs, 'dtype', 'objects')} and shape {getattr(log_probs, 'shape', 'unknown')}",
    )
    _require(not np.isnan(log_probs).any(), "next_log_probs gave NaN; an impossible outcome is -inf")
    sums = np.exp(log_sum_exp(log_probs, axis=1))
    worst = sums[np.argmax(np.abs(sums - 1))]
    _require(
        abs(worst - 1) < 1e-6, f"each row of next_log_probs must sum to one, but one sums to {worst:.8g}"
    )
    return log_probs.copy()


def _check_batches(
    fitted: SequenceDistribution, data: Encoded, steps: Floats, tolerance: float, rng: np.random.Generator
) -> None:
    """Step the same sequences in one shuffled batch, and advance each state more than once."""
    sequences = np.flatnonzero(data.lengths)
    if not len(sequences):
        return
    state = fitted.start(len(sequences), data.take(sequences).given)
    here = data.offsets[sequences]
    while True:
        _require_close(
            _next_rows(fitted, state, len(here)),
            steps[here],
            tolerance,
            "a row must depend on its own prefix and input alone, however advance repeats and reorders rows",
        )
        going = np.flatnonzero(here + 1 < data.offsets[sequences + 1])
        if not len(going):
            return
        # One row for each sequence that goes on, and three repeats.
        _, firsts = np.unique(sequences[going], return_index=True)
        rows = rng.permutation(np.concatenate([going[firsts], rng.choice(going, 3)]))
        outcomes = data.tokens[here[rows]].astype(np.int64)
        following = fitted.advance(state, rows, outcomes)
        for stray in (rows, going[:1]):
            fitted.next_log_probs(fitted.advance(state, stray, rng.choice(outcomes, len(stray))))
        _require_close(
            _next_rows(fitted, state, len(here)),
            steps[here],
            tolerance,
            "advance must leave its state unchanged",
        )
        state, sequences, here = following, sequences[rows], here[rows] + 1


def _check_scorers(
    fitted: SequenceDistribution, data: Encoded, scores: Floats, tolerance: float, rng: np.random.Generator
) -> None:
    for rows in (np.arange(len(data)), rng.integers(len(data), size=len(data) + 3), np.array([0])):
        part, wanted = data.take(rows), scores[ranges(data.offsets[rows], data.lengths[rows])]
        if not len(part.tokens):
            continue
        fast = fitted.score_tokens(part)
        _require(
            isinstance(fast, np.ndarray) and fast.dtype == np.float64 and fast.shape == wanted.shape,
            "score_tokens must return a flat float64 array with a number for each token",
        )
        _require(not np.isnan(fast).any(), "score_tokens gave NaN; an impossible token is -inf")
        _require_close(fast, wanted, tolerance, "score_tokens must agree with the three methods")
    outcomes, end = fitted.vocabulary.outcomes, fitted.vocabulary.end_id
    rows_of_ids = np.split(data.tokens, data.offsets[1:-1])
    sequences = [[outcomes[token] for token in ids if token != end] for ids in rows_of_ids]
    _require_close(
        fitted.log_prob(sequences, given=data.given),
        data.totals(scores),
        tolerance * max(1, data.lengths.max()),
        "log_prob must be the sum of the three methods' log-probabilities",
    )


def _check_gaps(
    fitted: SequenceDistribution, data: Encoded, tolerance: float, rng: np.random.Generator
) -> None:
    """Blank a symbol or two in a few sequences. Only `score_gaps` and `state_keys` can break this law."""
    vocabulary, fillers = fitted.vocabulary, gaps.all_symbols(fitted.vocabulary)
    lengths = data.lengths - vocabulary.end
    if not lengths.any() or len(fillers) > FILLINGS:
        return
    for row in np.flatnonzero(lengths > 0)[[0, -1]]:
        count = min(lengths[row], 2 if len(fillers) ** 2 <= FILLINGS else 1)
        places, one = rng.choice(lengths[row], count, replace=False), data.take(np.array([row]))
        fillings = np.array(list(product(fillers, repeat=count)))
        filled = one.take(np.zeros(len(fillings), dtype=np.int64))
        filled.tokens.reshape(len(fillings), -1)[:, places] = fillings
        one.tokens[places] = vocabulary.gap_id
        _require_close(
            one.totals(gaps.scores(fitted, one, FILLINGS).tokens),
            log_sum_exp(filled.totals(fitted.score_tokens(filled))[None], axis=1),
            tolerance * one.lengths[0],
            "a sequence with gaps must be as likely as all its fillings together",
        )


def _check_samples(
    fitted: SequenceDistribution, given: list[Any] | None, seed: int, tolerance: float
) -> None:
    """Count how draws begin, and test each share against its probability p.

    By Chernoff's bound, a share q of n draws, or one beyond it, has probability at most exp(-n KL(q, p)).
    """
    from scipy.special import rel_entr

    vocabulary = fitted.vocabulary
    fixed = None if given is None else fitted.fixed_lengths(given)
    limit: dict[str, Any] = {"max_length": 2} if vocabulary.end else {"length": 2} if fixed is None else {}
    count = min(DRAWS, max(200, 2_000_000 // len(vocabulary)))
    draws = fitted.sample(count, seed=seed, given=given, allow_unknown=True, **limit)
    again = fitted.sample(count, seed=seed, given=given, allow_unknown=True, **limit)
    _require(draws == again, "the same seed must give the same samples")
    frequencies = Counter(
        draw if isinstance(draw, str) else tuple(draw) for draw in (draws[0] if given else draws)
    )
    seen: Counter[tuple[int, ...]] = Counter()
    for draw, frequency in frequencies.items():
        ids = _opening(draw, vocabulary)
        for stop in range(1, len(ids) + 1):
            seen[ids[:stop]] += frequency

    if fixed is not None and fixed[0] == 0:
        return
    expected = _opening_log_probs(fitted, given, pairs=fixed is None or fixed[0] > 1)
    for opening, log_prob in expected.items():
        share, probability = seen[opening] / count, min(1.0, math.exp(log_prob))
        if abs(share - probability) <= tolerance:
            continue
        divergence = rel_entr(share, probability) + rel_entr(1 - share, 1 - probability)
        _require(
            count * divergence < math.log(2 * len(expected) / FALSE_ALARM),
            f"samples must match probabilities, but {share:.3f} of them begin with "
            f"{[vocabulary.outcomes[o] for o in opening]}, whose probability is {probability:.3f}",
        )


def _opening_log_probs(
    fitted: SequenceDistribution, given: list[Any] | None, *, pairs: bool
) -> dict[tuple[int, ...], float]:
    """The log-probability of each first outcome and, with `pairs`, of two-outcome openings."""
    state, end = fitted.start(1, given), fitted.vocabulary.end_id
    first = _next_rows(fitted, state, 1)[0]
    log_probs: dict[tuple[int, ...], float] = {(outcome,): value for outcome, value in enumerate(first)}
    likeliest = np.array([o for o in np.argsort(-first)[:4] if o != end and first[o] > -np.inf])
    if pairs and len(likeliest):
        state = fitted.advance(state, np.zeros_like(likeliest), likeliest)
        for (row, outcome), second in np.ndenumerate(_next_rows(fitted, state, len(likeliest))):
            log_probs[int(likeliest[row]), outcome] = first[likeliest[row]] + second
    return log_probs


def _opening(draw: str | Sequence[Any], vocabulary: Vocabulary) -> tuple[int, ...]:
    """The first two outcomes of a draw. A symbol that the vocabulary lacks is UNKNOWN's spelling."""
    symbols = split_text(draw, vocabulary.unit) if isinstance(draw, str) else draw
    ids: list[Any] = [vocabulary.unknown_id if i < 0 else i for i in vocabulary.lookup(symbols[:2]).tolist()]
    if vocabulary.end:
        ids.append(vocabulary.end_id)
    return tuple(ids[:2])


def _check_saved_copy(
    fitted: SequenceDistribution,
    data: Encoded,
    steps: Floats,
    tolerance: float,
    classes: Iterable[type[SequenceDistribution]],
    rng: np.random.Generator,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(Path(folder, "copy.seqprob"))
        copy = load(
            Path(folder, "copy.seqprob"), classes=[type(fitted), *classes], build=list(builds_in([fitted]))
        )
    _require(copy.vocabulary == fitted.vocabulary, "a saved copy must have the same vocabulary")
    if len(data.tokens):
        _require_close(
            copy.score_tokens(data), fitted.score_tokens(data), tolerance, "a saved copy must score the same"
        )
    try:
        _check_batches(copy, data, steps, tolerance, rng)
    except AssertionError as error:
        raise AssertionError(f"A saved copy must step as the original does. {error}") from None


def _require_close(found: Floats, wanted: Floats, tolerance: float, law: str) -> None:
    # The relative part allows for single precision far out in the tail.
    apart = ~np.isclose(found, wanted, rtol=tolerance / 10, atol=tolerance)
    if apart.any():
        _require(False, f"{law}: got the log-probability {found[apart][0]:.6g} for {wanted[apart][0]:.6g}")


def _require(condition: Any, law: str) -> None:
    if not condition:
        raise AssertionError(f"Broken law: {law}.")

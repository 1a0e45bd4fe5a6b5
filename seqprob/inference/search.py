"""Searches for likely sequences. They use the model's own probabilities, with no temperature or top-k."""

from itertools import chain
from typing import Any

import numpy as np

from seqprob.inference.beam import Beams
from seqprob.inference.conditions import Conditions
from seqprob.inference.prompt import Prompt
from seqprob.inference.stepping import MOST_CELLS, MOST_ROWS
from seqprob.utils.arrays import Bools, Ints, offsets_of
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int, check_number

WIDENING = 4


def greedy(conditions: Conditions) -> Any:
    prompt, beams = conditions.prompt, Beams(conditions, 1)
    _run_in_batches(beams, np.arange(len(prompt)), 1)
    results = _results(beams, 1)
    for problem, found in enumerate(results):
        if not found and conditions.described:
            raise SeqprobError(
                f"The likeliest paths{prompt.where(problem)} lead to no sequence that meets the conditions "
                f"({conditions.in_words(problem)}). Use beam_search or most_likely, or loosen them."
                f"{conditions.unguided_note}"
            )
        if not found:
            raise SeqprobError(
                f"The likeliest path{prompt.where(problem)} leads where only UNKNOWN, or an end at the wrong "
                "length, can follow. Use beam_search, or allow_unknown=True."
            )
    return prompt.answer([found[0][0] for found in results])


def beam_search(conditions: Conditions, width: int, top: int, length_penalty: float) -> Any:
    prompt = conditions.prompt
    check_int("width", width)
    check_int("top", top)
    check_number("length_penalty", length_penalty, at_least=0, at_most=10)
    # With a penalty a prefix's score can still rise, so it is dropped only once `width` sequences beat it.
    beams = Beams(conditions, max(top, width) if length_penalty else top, length_penalty)
    _run_in_batches(beams, np.arange(len(prompt)), width)
    if conditions.unguided_note and (lost := np.array([not own.log_probs for own in beams.finished])).any():
        warn(f"No match was found{_among(prompt, lost)}.{conditions.unguided_note}")
    return prompt.answer(_results(beams, top))


def most_likely(conditions: Conditions, top: int, max_nodes: int) -> Any:
    """Run ever wider beam searches, until no prefix that was dropped could beat the sequences found.

    The result is exact, since a prefix is at least as likely as any sequence that begins with it. Unlike a
    priority queue of single prefixes, a beam keeps the model's batches full and only one depth in memory.
    """
    check_int("top", top)
    check_int("max_nodes", max_nodes)
    prompt, beams = conditions.prompt, Beams(conditions, top, budget=max_nodes)
    widest = beams.widest()
    unproven, width = np.ones(len(prompt), dtype=bool), max(top, WIDENING)
    while len(problems := np.flatnonzero(unproven & (beams.expanded < max_nodes))):
        _run_in_batches(beams, problems, min(width, widest))
        unproven = beams.dropped > beams.threshold
        if width >= widest:
            break
        width *= WIDENING
    if unproven.any():
        if (beams.expanded[unproven] >= max_nodes).all():
            limit, advice = f"the node limit, max_nodes={max_nodes},", " Raise max_nodes to go on."
        else:
            limit, advice = f"its limit of {widest:,} prefixes of one length,", ""
        warn(
            f"The search{_among(prompt, unproven)} hit {limit} so the result is the best found, "
            f"and not proven the most likely.{advice}"
        )
    return prompt.answer(_results(beams, top))


def _run_in_batches(beams: Beams, problems: Ints, width: int) -> None:
    rows = min(MOST_ROWS, MOST_CELLS // len(beams.prompt.source.vocabulary))
    batch = max(1, rows // width // (len(beams.lookahead.acceptor.moves) if beams.lookahead else 1))
    for first in range(0, len(problems), batch):
        beams.run(problems[first : first + batch], width)


def _results(beams: Beams, top: int) -> list[list[tuple[Any, float]]]:
    prompt = beams.prompt
    if not prompt.exact_length and (cut := beams.overlong > beams.threshold).any():
        prompt.refuse_if_endless()
        warn(
            f"The search was cut at max_length={prompt.longest[0] + len(prompt.prefix)}{_among(prompt, cut)} "
            "with better prefixes still open; raise it to let them finish."
        )
    results = []
    for problem, finished in enumerate(beams.finished):
        best = finished.best(top)
        if not best and problem in beams.cut_short:
            best = {beams.cut_short[problem]: -np.inf}
        if beams.impossible[problem]:
            best = dict.fromkeys(best, -np.inf)
        tokens = np.fromiter(chain.from_iterable(best), dtype=np.int64)
        sequences = prompt.sequences(tokens, offsets_of(np.fromiter(map(len, best), dtype=np.int64)))
        results.append(list(zip(sequences, best.values(), strict=True)))
    return results


def _among(prompt: Prompt, affected: Bools) -> str:
    return "" if prompt.inputs is None else f" for {affected.sum()} of {len(prompt)} inputs"

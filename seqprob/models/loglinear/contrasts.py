"""What each context is compared with, and the odds ratios that follow."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from seqprob.models.loglinear.design import Design
from seqprob.models.loglinear.names import term_of
from seqprob.models.loglinear.terms import Block, Factor
from seqprob.utils.arrays import Floats, Ints

THE_REST = "the average of the others"


class Contrast(NamedTuple):
    """A context against its reference. The logits differ by `coefficients @ table[situations]`."""

    row: int  # of the context's own weights
    label: str
    against: str
    situations: Ints
    coefficients: Floats
    inside: Ints  # the situations of the context
    counts: Floats  # of each outcome in them
    other_counts: Floats  # and in what they are compared with
    is_slope: bool = False


def contrasts_of(
    design: Design, block: Block, situations: Ints, rows: Ints, contexts: Ints, counts: Floats, totals: Floats
) -> Iterator[Contrast]:
    """The contrast of each of these contexts of the block, within one stratum.

    `situations` has the ids of the stratum's own, and a contrast refers to them by their places in it.
    `counts` is (situations, outcomes), and `totals` is the stratum's (outcomes,).
    """
    assert block.label is not None
    if not len(rows):
        return
    every, levels, _ = design.situations[block.factor]  # their ids are consecutive
    ids = np.flatnonzero((every[0] <= situations) & (situations <= every[-1]))
    found = block.contexts(levels[situations[ids] - every[0]])
    sizes = counts[ids].sum(axis=1)
    covariate = next((c for c in design.terms.coding.covariates if term_of(c.name) == block.term), None)
    for row, context in zip(rows.tolist(), contexts.tolist(), strict=True):
        is_inside = found == context
        own = counts[ids[is_inside]].sum(axis=0)
        coefficients, others, is_slope = is_inside * 1.0, totals - own, False
        if covariate and covariate.mean is not None:
            is_slope = context == 0  # a number's other context is the empty cell
            against = "as it is" if is_slope else "its mean"
            if is_slope:
                coefficients = coefficients * covariate.step / covariate.sd
        elif covariate:
            reference = int(found[found >= 0].min())
            coefficients -= found == reference
            others, against = counts[ids[found == reference]].sum(axis=0), block.label(reference)
        elif block.factor is Factor.SEEN:
            against = "fewer times" if block.name == "again" else "not yet"
        else:
            coefficients = np.where(is_inside, sizes / own.sum(), -sizes / max(others.sum(), 1e-300))
            against = THE_REST
        label = block.label(context)
        if is_slope or (label and coefficients.any() and others.sum() > 1e-9 * totals.sum()):
            used, others = coefficients != 0, np.where(others > 1e-9 * totals, others, 0)
            yield Contrast(
                row, label, against, ids[used], coefficients[used], ids[is_inside], own, others, is_slope
            )


def log_odds_ratios(change: Floats, expected: Floats, wanted: Ints) -> tuple[Floats, Floats]:
    """The log odds ratio of each `wanted` outcome against all the others together.

    `change` is the difference in the logits, and `expected` the counts expected with it, both (outcomes,).
    Also returns each log odds ratio as a linear contrast of `change`, (wanted, outcomes), for its error.
    """
    rest = wanted[:, None] != np.arange(len(change))
    after = rest * np.maximum(expected, 1e-300)
    before = after * np.exp(change.min() - change)
    logs = change[wanted] - change.min() + np.log(before.sum(axis=1) / after.sum(axis=1))
    # Weighting each other outcome by the lesser of its two shares keeps rare ones from inflating the error.
    shares = np.minimum(*(each / each.sum(axis=1, keepdims=True) for each in (before, after)))
    return logs, 1 - rest - shares / shares.sum(axis=1, keepdims=True)

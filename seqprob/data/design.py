"""How a corpus is to be split, and what counts as one observation of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np

from seqprob.data.inputs import commonest_kind, input_keys
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_choice

METHODS = ("random", "rows", "grouped", "similarity", "chronological", "contiguous")
FEW_SEQUENCES = 10
LONG_SEQUENCE = 1000
PANEL_SHARE = 0.9  # the least share of a panel's rows that are of full length

Unit = Literal["sequence", "group", "block"]


class Splittable(Protocol):
    """A `Corpus` or an `Encoded`."""

    @property
    def lengths(self) -> Ints: ...
    @property
    def weights(self) -> Floats: ...
    @property
    def groups(self) -> Sequence[Any] | None: ...
    @property
    def inputs(self) -> Sequence[Any] | None: ...
    @property
    def design(self) -> Design | None: ...
    @property
    def by_step(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Design:
    """Every part of a split carries the design of the whole, so that nothing is guessed again from a part."""

    method: str  # one of METHODS
    unit: Unit  # what is taken to be independent
    counted: bool  # whether a row of weight 3 is three observations

    @classmethod
    def of(
        cls, rows: Splittable, by: str | None = None, weight_kind: str = "frequency", *, may_cut: bool = True
    ) -> Design:
        """The design for the method `by` or, if that is unset, the one that suits the rows.

        Without `may_cut`, the rows are known to be whole sequences, however few and long.
        """
        check_choice("The split", by, (*METHODS, None))
        if by == "contiguous" and rows.inputs is not None:
            raise SeqprobError(
                "Sequences with inputs cannot be cut into contiguous parts; split them at random."
            )
        known = rows.design
        if known and known.method in ("contiguous", "rows"):
            by = by or known.method
        if by == "contiguous" or (by is None and may_cut and is_running_text(rows)):
            return cls("contiguous", "block" if len(rows.lengths) < FEW_SEQUENCES else "sequence", False)
        grouped = rows.groups is not None or _shares_inputs(rows)
        if by == "grouped" and not grouped:
            raise SeqprobError("A grouped split needs groups: pass groups=, or read with group= (--group).")
        counted = by != "rows" and weight_kind == "frequency" and _are_counts(rows.weights)
        return cls(by or ("grouped" if grouped else "random"), "group" if grouped else "sequence", counted)

    @property
    def is_text(self) -> bool:
        return self.method == "contiguous"

    @property
    def is_random(self) -> bool:
        """Whether observations are assigned to the parts at random."""
        return self.method not in ("chronological", "contiguous")


def design_of(rows: Splittable) -> Design:
    """The design that the rows carry, or else the one that suits them."""
    design = rows.design or Design.of(rows)
    reweighted = design.counted and np.any(rows.weights % 1)  # by a model that wraps another
    return replace(design, counted=False) if reweighted else design


def is_running_text(rows: Splittable) -> bool:
    """One sequence, or a few long ones: too few to split by sequence."""
    count = len(rows.lengths)
    few_and_long = 0 < count < FEW_SEQUENCES and rows.lengths.mean() >= LONG_SEQUENCE
    return rows.inputs is None and (count == 1 or bool(few_and_long))


def is_panel(lengths: Ints, weights: Floats) -> bool:
    """Whether nearly all sequences have every step."""
    return bool(np.average(lengths == lengths.max(), weights=weights) >= PANEL_SHARE)


def group_labels(rows: Splittable) -> Sequence[Any]:
    """A label for each row, shared within a group: the group's name, or else the row's input."""
    return rows.groups if rows.groups is not None else rows.inputs or []


def warn_if_not_counts(weights: Floats, weight_kind: str) -> None:
    """Smoothing is measured in counts, so the scale of frequency weights matters."""
    positive = weights[weights > 0]
    if weight_kind == "frequency" and np.any(positive % 1) and not 0.5 < positive.mean() < 2:
        effect = "swamp the data" if positive.mean() < 1 else "count for too little"
        warn(
            f"The weights are read as counts, but they are not whole numbers: {len(positive):,} sequences "
            f"have a total of {positive.sum():,.6g}, so smoothing may {effect}. For shares or survey "
            "weights, use weight_kind='sampling' (--weight-kind sampling)."
        )


def _are_counts(weights: Floats) -> bool:
    return bool(np.any(weights > 1) and not np.any(weights % 1) and weights.sum() < 2**53)


def _shares_inputs(rows: Splittable) -> bool:
    """Whether several rows share an input, as a picture's captions do. Equal texts or labels do not count."""
    if not rows.inputs or commonest_kind(rows.inputs) == "symbols":
        return False
    if rows.design:
        return rows.design.unit == "group"
    return bool(FEW_SEQUENCES <= input_keys(rows.inputs).max() + 1 < len(rows.inputs))

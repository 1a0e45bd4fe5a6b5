"""The rows of a study: each a model, what it is there for, and its fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model
from seqprob.models.combining import Mixture, Search
from seqprob.models.external.scoring import ScoringDistribution, ScoringEntry
from seqprob.utils.arrays import Floats
from seqprob.utils.digest import is_shipped

OUT_OF_TIME = "skipped: max_seconds ran out."
STOPPED = "skipped: the study was stopped."


class Role(StrEnum):
    MODEL = "model"
    BLEND = "blend"  # it only mixes other rows
    BASELINE = "baseline"  # added only to measure the others against


@dataclass(frozen=True, eq=False)
class Fit:
    """One model on one fold with one seed, and all that was measured of it. Studies store these fields."""

    fitted: SequenceDistribution | None = None
    error: str | None = None
    figures: dict[str, float] = field(default_factory=dict)  # cells of the table
    valid_scores: Floats = field(default_factory=lambda: np.empty(0))  # of each token
    test_scores: Floats = field(default_factory=lambda: np.empty(0))
    outputs: list[Any] = field(default_factory=list)  # draws, or a prediction for each distinct input
    warnings: list[str] = field(default_factory=list)
    has_zero_probabilities: bool = False  # whether it finds some sequences impossible
    share: float = 1.0  # of the training data that there was time to use
    is_cut_short: bool = False  # whether its training was shortened for lack of time
    train_scores: Floats = field(default_factory=lambda: np.empty(0))  # for the blend, and not stored


@dataclass(frozen=True, eq=False)
class Row:
    name: str
    model: Contender | None
    role: Role = Role.MODEL
    skipped: str | None = None  # why there is no model
    members: Mapping[str, float] = field(default_factory=dict)  # the rows that the blend mixes, with weights
    fits: Sequence[Sequence[Fit]] = ()  # by repeat, then by fold
    keys: Sequence[Sequence[str]] = ()  # under which those are stored

    @property
    def error(self) -> str | None:
        if self.skipped:
            return f"skipped: {self.skipped}"
        return next((fit.error for by_fold in self.fits for fit in by_fold if fit.error is not None), None)

    @property
    def by_fold(self) -> Sequence[Fit]:
        """The fits with the first seed. Further seeds only give the spread."""
        return self.fits[0]

    @property
    def fitted(self) -> SequenceDistribution:
        """The fit of the first fold and seed. No held-out score is read from it alone."""
        fitted = self.by_fold[0].fitted
        assert fitted is not None, "only a row with no error has a distribution"
        return fitted

    @property
    def outputs(self) -> list[Any]:
        return [output for fit in self.by_fold for output in fit.outputs]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for fit in self.by_fold for warning in fit.warnings))

    @property
    def has_zero_probabilities(self) -> bool:
        return any(fit.has_zero_probabilities for fit in self.by_fold)

    @property
    def parameters(self) -> int | None:
        sizes = [fit.fitted.parameters if fit.fitted else None for fit in self.by_fold]
        return None if None in sizes else round(sum(filter(None, sizes)) / len(sizes))

    def figure(self, name: str) -> float:
        """The mean over the folds that have it, or NaN."""
        values = [fit.figures[name] for fit in self.by_fold if name in fit.figures]
        return float(np.mean(values)) if values else np.nan

    @property
    def is_plain(self) -> bool:
        """Whether the study fitted it in full, and knows all its scores."""
        return not (self.error or self.is_limited or self.was_fitted_before or self.only_scores)

    @property
    def is_limited(self) -> bool:
        """Whether it had less data or training than the other rows could have, for lack of time."""
        return any(fit.share < 1 or fit.is_cut_short for by_fold in self.fits for fit in by_fold)

    @property
    def only_scores(self) -> bool:
        """Whether it only scores whole sequences: it has no draws, and no scores of single tokens."""
        return isinstance(self.model, ScoringEntry)

    @property
    def is_in_doubt(self) -> bool:
        """Whether its scores may be too good: it may have seen the test data, or not be normalised."""
        fitted = self.fitted
        return self.was_fitted_before or (
            isinstance(fitted, ScoringDistribution) and not fitted.is_vouched_for
        )

    @property
    def was_fitted_before(self) -> bool:
        """Whether the user fitted it, or a part of it, on data of which the study knows nothing."""
        parts = self.model.parts() if isinstance(self.model, Model) else [self.model]
        return not self.members and any(isinstance(part, SequenceDistribution) for part in parts)


def not_fitted(name: object, error: str) -> str:
    return f"{name} was not fitted: {error.removeprefix('skipped: ')}"


def winner(model: Contender, fitted: SequenceDistribution) -> Contender:
    """The candidate that a search chose in this fit. Any other model stays as it is."""
    candidates = model.candidates if isinstance(model, Search) else ()
    named = [each for each in candidates if str(each) == fitted.details.settings]
    return named[0] if len(named) == 1 else model


def with_chosen_settings(row: Row, rows: Sequence[Row]) -> Contender:
    """The row's model with the study's choices made: a search's winner, or the blend's members."""
    if row.members:
        return Mixture([with_chosen_settings(other, rows) for other in rows if other.name in row.members])
    assert row.model is not None
    return winner(row.model, row.fitted)


def is_foreign(model: Model) -> bool:
    """Whether the model, or a part of it, is defined outside seqprob, so that its cost is unknown."""
    return not all(is_shipped(type(part)) for part in model.parts())


# Pairs of a model that uses the input and the same model without it, the best pair first.
Ablations = Sequence[tuple[Row, Row]]

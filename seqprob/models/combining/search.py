"""Choose a model's settings on validation data."""

import copy
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import TRIAL_SHARE, Contender, Model, spelled
from seqprob.models.combining.wrapper import Attempt, InRounds, Outcome, Rounds
from seqprob.utils.errors import SeqprobError

TRIAL_SLACK = 1.03  # a trial is dropped if its validation loss is over this many times the best
LEAST_GAIN = 0.004  # the share of its loss that a size must gain for a larger one to be tried
USUAL_SIZES = 4  # that are tried before that happens


@dataclass(frozen=True, init=False)
class Search(InRounds):
    """Fit a model with every combination of the listed settings, and keep the best on validation data.

    With more than two combinations, a model that trains by steps first gets a short trial of each, and only
    the promising ones get a full fit. Given no validation data, a tenth of the training data is held out.
    The result is the winner's own distribution, with a row for every attempt in its `sweep`.

    Args:
        model: The model to tune. Settings that are not listed keep its values.
        **grid: For each setting to search, a list of the values to try.

    Examples:
        >>> import seqprob as sp
        >>> sp.Search(sp.Markov(), order=[0, 1]).fit(["abab"] * 20).sweep.chosen.tolist()
        [False, True]
    """

    model: Model
    grid: Mapping[str, tuple[Any, ...]] = dataclasses.field(hash=False)
    candidates: tuple[Model, ...] = dataclasses.field(repr=False)  # one for each combination in the grid

    def __init__(self, model: Model, **grid: Iterable[Any]) -> None:
        if not isinstance(model, Model) or not dataclasses.is_dataclass(model):
            raise SeqprobError(f"Search takes a model, as in Search(NGram(), n=[2, 3]), not {model!r:.60}.")
        names = [field.name for field in dataclasses.fields(model)]
        listed = {}
        for name, values in grid.items():
            if name not in names:
                raise SeqprobError(
                    f"{type(model).__name__} has no setting {name!r}, only {', '.join(names)}."
                )
            is_list = isinstance(values, Iterable) and not isinstance(values, str)
            listed[name] = tuple(values) if is_list else ()
            if not listed[name]:
                raise SeqprobError(f"Search needs a list of values to try for {name}, not {values!r}.")
        vars(self).update(model=model, grid=listed)
        base: Any = model  # a bad value is refused now, not after the other fits
        vars(self)["candidates"] = tuple(replace(base, **setting) for setting in self._combinations())

    def _combinations(self) -> list[dict[str, Any]]:
        return [dict(zip(self.grid, row, strict=True)) for row in itertools.product(*self.grid.values())]

    @property
    def members(self) -> Sequence[Contender]:
        return self.candidates

    def with_members(self, members: Sequence[Contender]) -> Model:
        """The grid is kept only to label the new candidates: applying it again would undo their changes."""
        changed = copy.copy(self)
        vars(changed).update(model=members[0], candidates=tuple(members))
        return changed

    def _changed(self, change: Callable[[Model], Model]) -> Model:
        changed = super()._changed(change)
        vars(changed)["model"] = change(self.model)
        return changed

    def expected_seconds(self, train: Encoded) -> float:
        each = [model.expected_seconds(train) for model in self.candidates]
        return TRIAL_SHARE * sum(each) + max(each) if len(each) > 2 and self.libraries else sum(each)

    def _rounds(self, valid: Encoded, seed: int) -> Rounds:
        sweep, settings, models = _Sweep(valid), self._combinations(), self.candidates
        kept = list(range(len(models)))
        if len(models) > 2 and any(model.shortened(TRIAL_SHARE) != model for model in models):
            outcomes = yield [Attempt(model.shortened(TRIAL_SHARE), seed) for model in models]
            losses = sweep.record("trial", settings, outcomes)
            if sweep.interrupted:
                return sweep.winner()
            leaders = sorted(kept, key=losses.__getitem__)[: max(2, len(losses) // 3)]
            kept = [i for i in sorted(leaders) if losses[i] <= min(losses) * TRIAL_SLACK]
        outcomes = yield [Attempt(models[i], seed) for i in kept]
        sweep.record("full", [settings[i] for i in kept], outcomes)
        return sweep.winner()

    def __str__(self) -> str:
        grid = "".join(f", {name}={spelled(values)}" for name, values in self.grid.items())
        return f"{type(self).__name__}({self.model}{grid})"


class GrowingSearch(Search):
    """Tries its sizes in full, from the smallest up, for as long as each gains on the one before."""

    def expected_seconds(self, train: Encoded) -> float:
        return sum(model.expected_seconds(train) for model in self.candidates[:USUAL_SIZES])

    def _rounds(self, valid: Encoded, seed: int) -> Rounds:
        sweep, before = _Sweep(valid), math.inf
        for setting, model in zip(self._combinations(), self.candidates, strict=True):
            (loss,) = sweep.record("full", [setting], (yield [Attempt(model, seed)]))
            if sweep.interrupted or loss > before * (1 - LEAST_GAIN):
                break
            before = loss
        return sweep.winner()


class _Best(NamedTuple):
    rank: tuple[bool, float]  # whether it is only a trial, and its loss; lower is better
    row: int
    fitted: SequenceDistribution


class _Sweep:
    """The attempts of one search. Only the best fit so far is held in memory."""

    def __init__(self, valid: Encoded) -> None:
        self.valid = valid
        self.rows: list[dict[str, Any]] = []
        self.best: _Best | None = None
        self.interrupted = False

    def record(
        self, stage: str, settings: Sequence[Mapping[str, Any]], outcomes: Iterable[Outcome]
    ) -> list[float]:
        """The validation losses, up to a fit that was interrupted."""
        losses = []
        # Unlike a loop variable, `map` lets go of each fit before it asks for the next.
        for loss in map(functools.partial(self._record, stage), settings, outcomes):
            losses.append(loss)
            if self.interrupted:
                break
        return losses

    def _record(self, stage: str, setting: Mapping[str, Any], outcome: Outcome) -> float:
        cells = {
            name: v if isinstance(v, int | float | str | None) else spelled(v) for name, v in setting.items()
        }
        if isinstance(outcome, SeqprobError):
            self.rows.append(cells | {"stage": stage, "valid_nats": math.nan, "error": str(outcome)})
            return math.inf
        loss = max(nats_per_token(self.valid, outcome.valid_scores), 0)
        self.interrupted = outcome.fitted.interrupted
        rank = (stage != "full", loss)
        if self.best is None or rank < self.best.rank:
            self.best = _Best(rank, len(self.rows), outcome.fitted)
        self.rows.append(cells | {"stage": stage, "valid_nats": loss, "error": None})
        return loss

    def winner(self) -> SequenceDistribution:
        if self.best is None:
            raise SeqprobError(f"Every setting of the search failed. The first: {self.rows[0]['error']}")
        _, chosen, fitted = self.best
        rows = [row | {"chosen": number == chosen} for number, row in enumerate(self.rows)]
        return fitted.annotated(sweep=rows, interrupted=self.interrupted)

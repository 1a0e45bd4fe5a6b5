"""The row store: sequences end to end, with columns for each sequence and for each step.

`Corpus` and `Encoded` are both such a store. Every split, fold, sample and block is a call of `stretches`,
which gathers all columns alike, so a new column passes through all of them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from seqprob.data.changing import Lagged, Path, laid_out, stretches_of
from seqprob.data.covariates import Covariates, Value, changes_message, column
from seqprob.data.design import Design, design_of
from seqprob.data.splitter import Selection
from seqprob.utils.arrays import Bools, Floats, Ints, as_indices, offsets_of, ranges, row_totals
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import listed

Columns = Mapping[str, Any]  # each an array, or further columns by name

SEQUENCE_COLUMNS = (
    *("weights", "ids", "groups", "times", "inputs", "covariates", "columns", "row"),
    *("finished", "until"),  # the chance that it has ended, and the time to which it was observed
    "paths",  # of the covariates that change. `by_step["covariates"]` has them laid out along the steps.
    "shares",  # of a copy of an open case: the chance of its added last token
    *("silences", "likelihoods"),  # of such a copy: its case's silence, and its chance given that token
    "units",  # by name, the codes of unused columns that may say whose a sequence is
)
WHERE_ABSENT = {"finished": 1.0, "until": np.nan}
FEWEST_SAMPLED = 20  # sequences; long ones are cut short so that a sample has this many
SAMPLED_BLOCKS = 50  # in a sample of running text


class Rows:
    """Row `i` is the steps from `offsets[i]` to `offsets[i + 1]`. Nothing here is changed in place."""

    offsets: Ints
    by_sequence: Columns
    by_step: Columns

    given_unit: str | None = None
    design: Design | None = None  # set by a split on each of its parts
    step_names: tuple[str, ...] = ()  # a panel's columns
    ends: Literal["assumed", "declared", "inferred"] = "assumed"  # how `finished` came about
    is_dated: bool = False  # whether `event_times` are days since 1970
    lag: int = 1  # how many steps old the value is that a step sees of a changing covariate

    @staticmethod
    def empty(count: int) -> Rows:
        """This many sequences of no steps."""
        rows = Rows()
        rows.offsets, rows.by_sequence, rows.by_step = np.zeros(count + 1, np.int64), {}, {}
        return rows

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def lengths(self) -> Ints:
        """The length of each sequence. Gaps count, and so does `END` in encoded data."""
        return np.diff(self.offsets)

    @property
    def positions(self) -> Ints:
        """Each step's place in its sequence, from 0."""
        return np.arange(self.offsets[-1]) - np.repeat(self.offsets[:-1], self.lengths)

    @property
    def weights(self) -> Floats:
        """Each sequence's weight."""
        return self.by_sequence["weights"]

    @cached_property
    def groups(self) -> Sequence[Any] | None:
        """Each sequence's group, or None."""
        return self._listed("groups")

    @cached_property
    def inputs(self) -> Sequence[Any] | None:
        """Each sequence's input, or None. Covariates are no input: they do not change the kind of data."""
        return self._listed("inputs")

    @property
    def covariate_names(self) -> tuple[str, ...]:
        """Those that have one value in each sequence."""
        return tuple(self.by_sequence.get("covariates", ()))

    @property
    def changing_names(self) -> tuple[str, ...]:
        return tuple(self.paths)

    @property
    def paths(self) -> Columns:
        return self.by_sequence.get("paths", {})

    def covariate(self, name: str) -> list[Value]:
        """One covariate of each sequence: from its column, or from inputs that are dicts."""
        if name in self.covariate_names:
            return self.by_sequence["covariates"][name].tolist()
        if name in self.paths:
            raise SeqprobError(changes_message(name))
        return column(self.given or [], name)

    def covariate_at_steps(self, name: str, lag: int = 0) -> NDArray[Any]:
        """What each step may see of a covariate. A fixed one is hidden from the first `lag` steps."""
        if name in self.paths:
            return self.by_step["covariates"][name]
        return laid_out(((None,) * lag + (value,) for value in self.covariate(name)), self.lengths)

    def warn_if_held(self, names: Sequence[str], steps: Floats | Ints) -> None:
        """Of the covariates that have no value for some of the first `steps` steps of each row."""
        if held := [repr(n) for n in names if n in self.paths and any(steps > [*map(len, self.paths[n])])]:
            warn(
                f"The last known value of {listed(held)} is held for the steps that follow. To say how it "
                "goes on, add its future values to its list in given=, or as further columns of a panel."
            )

    def warn_if_changing(self, user: str) -> None:
        if self.paths:
            names = listed(list(map(repr, self.paths)))
            warn(f"Covariates that change are left out of {user}: {names:.200}.")

    @cached_property
    def given(self) -> Sequence[Any] | None:
        """What a distribution is given with each sequence: its input, a dict of its covariates, or None."""
        columns: dict[str, Any] = {name: self.covariate(name) for name in self.covariate_names}
        columns |= {name: [Lagged.of(path, self.lag) for path in own] for name, own in self.paths.items()}
        if not columns:
            return self.inputs
        return [Covariates(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def _listed(self, name: str) -> list[Any] | None:
        return self.by_sequence[name].tolist() if name in self.by_sequence else None

    def totals(self, per_step: NDArray[Any]) -> Floats:
        """Each sequence's sum of one value per step."""
        return row_totals(per_step, self.offsets)

    def lasts(self, per_step: NDArray[Any], empty: float = -1) -> NDArray[Any]:
        """Each sequence's last of one value per step, or `empty` if it has no step."""
        return np.append(per_step, empty)[np.where(self.lengths, self.offsets[1:] - 1, -1)]

    # Copies with changes.

    def replaced(self, **changes: Any) -> Self:
        """A copy with these attributes or columns changed, unchecked. None removes a column."""
        kind, changed = type(self), object.__new__(type(self))
        own = {k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)}
        for name, value in changes.items():
            if name in SEQUENCE_COLUMNS or name in own["by_step"]:
                store = "by_sequence" if name in SEQUENCE_COLUMNS else "by_step"
                columns = {**own[store], name: as_column(value)}
                own[store] = {key: each for key, each in columns.items() if each is not None}
            else:
                own[name] = value
        vars(changed).update(own)
        return changed

    def with_given(self, given: Sequence[Any] | None) -> Self:
        """Records of covariates become columns. Anything else is an input."""
        given = None if given is None else list(given)
        if not (
            given and all(isinstance(each, Covariates) and each.keys() == given[0].keys() for each in given)
        ):
            return self.replaced(inputs=given, covariates=None).with_paths({}, self.lag)
        lags = {name: value.lag for name, value in given[0].items() if isinstance(value, Lagged)}
        fixed = {name: [row[name] for row in given] for name in given[0] if name not in lags}
        return self.replaced(inputs=None, covariates=fixed or None).with_paths(
            {name: [tuple(row[name]) for row in given] for name in lags}, max(lags.values(), default=self.lag)
        )

    def with_paths(self, paths: Mapping[str, Sequence[Path]], lag: int) -> Self:
        """With these as the covariates that change."""
        if not (paths or self.paths):
            return self
        by_step = {name: values for name, values in self.by_step.items() if name != "covariates"}
        if paths:
            by_step["covariates"] = {name: laid_out(own, self.lengths) for name, own in paths.items()}
        return self.replaced(by_step=by_step, paths=paths or None, lag=lag)

    def without_input(self) -> Self:
        return self.with_given(None).replaced(given_unit=None)

    def with_steps(self, offsets: Ints, **by_step: NDArray[Any]) -> Self:
        """The same sequences, made of other steps. Of the old steps' columns, only covariates stay."""
        return self.replaced(offsets=offsets, by_step=as_column(by_step)).with_paths(self.paths, self.lag)

    # The gather, and what is made from it.

    def stretches(self, rows: Ints, starts: Ints, lengths: Ints) -> Self:
        """New rows, each `lengths` steps from the step `starts` of the whole, with the columns of `rows`."""
        steps, own = ranges(starts, lengths), dict(_each(lambda values: values[rows], self.by_sequence))
        is_cut = starts + lengths < self.offsets[1:][rows]
        if "finished" in own:  # that tells of a row's last step, and not of a stretch that stops before it
            own["finished"] = np.where(is_cut, np.nan, own["finished"])
        if "paths" in own:  # what was recorded after a cut is not known at it
            bounds = starts - self.offsets[rows], np.where(is_cut, lengths + self.lag, 2**62)
            own["paths"] = _each(lambda paths: as_column(stretches_of(paths, *bounds)), own["paths"])
        by_step = _each(lambda values: values[steps], self.by_step)
        return self.replaced(offsets=offsets_of(lengths), by_sequence=own, by_step=by_step)

    def take(self, rows: Iterable[int] | Ints | Bools) -> Self:
        """Some of the sequences, with all that is known about them.

        Args:
            rows: The positions of the sequences, from 0 and in the order wanted; or a True or False for each
                sequence.
        """
        chosen = as_indices(rows, len(self))
        return self.stretches(chosen, self.offsets[:-1][chosen], self.lengths[chosen])

    def select(self, part: Selection) -> Self:
        """One part of a split."""
        cut = self.stretches(part.rows, self.offsets[part.rows] + part.starts, part.lengths)
        return cut.replaced(weights=part.weights)

    def counting(self) -> Self:
        """Without the rows of weight zero."""
        return self if self.weights.all() else Rows.take(self, self.weights > 0)

    def openings(self, steps: int | Ints) -> Self:
        """The first steps of each row."""
        return self.stretches(np.arange(len(self)), self.offsets[:-1], np.minimum(self.lengths, steps))

    def blocks(self, cuts: Ints) -> Self:
        """The same steps, with a new row begun at each of these steps of the whole, and no empty row."""
        cuts = np.union1d(cuts, self.offsets)
        return self.stretches(np.searchsorted(self.offsets, cuts[:-1], "right") - 1, cuts[:-1], np.diff(cuts))

    def even_blocks(self, count: float) -> Self:
        """About this many blocks of one length. None runs from one sequence into the next."""
        return self.blocks(np.linspace(0, self.offsets[-1], int(count) + 1).astype(np.int64))

    def blocks_of(self, width: int) -> Self:
        """Each row as blocks of this length, and a shorter one for what is left."""
        return self.blocks(np.flatnonzero(self.positions % width == 0))

    def sample(self, seed: int, *, rows: int | None = None, steps: int | None = None) -> Self:
        """A sample without replacement: of at most this many rows, or else of about this many steps.

        Rows come in random order, and a count is drawn as that many rows of weight one. Steps come in the
        data's order: in whole sequences, in the openings of very long ones, or in blocks of running text.
        """
        rng, design = np.random.default_rng(seed), design_of(self)
        if rows is not None:
            ends = np.cumsum(self.weights if design.counted else self.weights > 0)
            drawn = rng.choice(int(ends[-1]), min(rows, int(ends[-1])), replace=False)
            sample = Rows.take(self, np.searchsorted(ends, drawn, side="right"))
            return sample.replaced(weights=np.ones(len(sample))) if design.counted else sample
        if steps is None or self.offsets[-1] <= steps:
            return self
        whole, longest = self.counting(), steps
        if design.is_text:
            whole = whole.even_blocks(whole.offsets[-1] // max(steps // SAMPLED_BLOCKS, 1))
        else:
            longest //= min(len(whole), FEWEST_SAMPLED)
        order, lengths = rng.permutation(len(whole)), np.minimum(whole.lengths, longest)
        chosen = np.sort(order[np.cumsum(lengths[order]) <= steps])
        return whole.stretches(chosen, whole.offsets[chosen], lengths[chosen])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts, with the columns that they share."""
        if len(parts) == 1:
            return parts[0]
        parts = cls._coded_alike(parts)
        for name, value in WHERE_ABSENT.items():
            if any(name in part.by_sequence for part in parts):
                parts = [p.replaced(**{name: p.by_sequence.get(name, np.full(len(p), value))}) for p in parts]
        return parts[0].replaced(
            offsets=offsets_of(np.concatenate([part.lengths for part in parts])),
            by_sequence=_each(lambda *values: np.concatenate(values), *(part.by_sequence for part in parts)),
            by_step=_each(lambda *values: np.concatenate(values), *(part.by_step for part in parts)),
        )

    @classmethod
    def _coded_alike(cls, parts: Sequence[Self]) -> Sequence[Self]:
        """The parts, with the same number for the same symbol in each."""
        return parts


def as_column(values: Any) -> Any:
    """An array. The entries of a list are kept as they are, whatever their type."""
    if isinstance(values, Mapping):
        return {name: as_column(each) for name, each in values.items()}
    if values is None:
        return None
    return values if isinstance(values, np.ndarray) else np.fromiter(values, object)


def _each(change: Callable[..., NDArray[Any]], *stores: Columns) -> Columns:
    """`change` applied to each column that all the stores have."""
    shared = {name: [own[name] for own in stores] for name in stores[0] if all(name in own for own in stores)}
    return {
        name: _each(change, *values) if isinstance(values[0], Mapping) else change(*values)
        for name, values in shared.items()
    }

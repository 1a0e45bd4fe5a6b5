"""What follows from a Markov chain's counts: labelled transitions with intervals, and free parameters."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.inference.completions import with_gaps
from seqprob.inference.draws import LazyErrors
from seqprob.models.counts.resampling import unit_errors
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.tree import ABSENT, NGramTree, require_sound, stored_array
from seqprob.models.criteria import Parametric
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import warn
from seqprob.utils.intervals import student
from seqprob.utils.validation import check_number, require_memory

if TYPE_CHECKING:
    import pandas as pd

# The share of tokens whose transition occurred once estimates the chance of one that never did (Good, 1953).
# Above this, a count of zero is no sign that a transition is impossible.
_SPARSE = 0.05
_BYTES_PER_ROW = 200
LEAST_EFFECT = 0.5  # a lower design effect is an accident of a few units that agree

Chain = TypeVar("Chain", bound="CountedChain")


class CountedChain(Parametric):
    """A chain that keeps its training counts, in a table with a row for each context that it tells apart."""

    table: CountTable
    effective_totals: Floats | None  # each row's effective sample size, if that is not its total count
    errors: LazyErrors  # what `unit_errors` gives

    @abstractmethod
    def _token_rows(self, data: Encoded) -> Ints:
        """The row of the table for each token."""

    @abstractmethod
    def _contexts(self, rows: Ints) -> Ints:
        """The node of `_tree` for each row's context."""

    @property
    @abstractmethod
    def _tree(self) -> NGramTree: ...

    @property
    @abstractmethod
    def _pooled_counts(self) -> CountTable:
        """The counts after each history, over all positions."""

    @abstractmethod
    def _entry_log_probs(self, rows: Ints, outcomes: Ints) -> Floats:
        """The model's log-probability of each outcome in its row of the table."""

    def transition_table(self, *, interval: float = 0.95, min_count: float = 0) -> pd.DataFrame:
        """The training counts, with a row for each outcome after each context that occurred.

        Each interval holds for its own row. It counts independent units, which are the groups, or else the
        sequences or blocks of running text, so it stays true where they differ from each other. A context
        that only one unit showed says nothing of others, and gets 0 to 1. An absorbing state is certain.

        Args:
            interval: The confidence level of the intervals, between 0 and 1.
            min_count: Leave out the rows with a lower count. 1 drops the zeros, as a large vocabulary needs.

        Returns:
            A DataFrame with these columns.

            - `position`, only for a chain by position: the outcome's place in its sequence, from 0.
            - `context`: the symbols before it, as a string if the sequences are strings, and else as a tuple.
              One that is shorter than the order is how a sequence began, so the empty one is the start.
            - `outcome`: a symbol or `END`; `UNKNOWN` only if it occurred.
            - `count`, `total`: the weighted counts of the transition and of its context.
            - `frequency`: their ratio.
            - `low`, `high`: the Clopper-Pearson interval about the frequency, at its effective sample size.
            - `probability`: the model's own, which is smoothed and so may lie outside the interval.
        """
        import pandas as pd

        check_number("interval", interval, above=0, below=1)
        check_number("min_count", min_count, at_least=0)
        rows, outcomes = self._entries(min_count)
        counts, totals = self.table.count(rows, outcomes), self.table.total(rows)
        low, high = clopper_pearson(counts / totals, self._sample_sizes(rows, outcomes, interval), interval)
        distinct, places = np.unique(rows, return_inverse=True)
        columns = {name: labels[places] for name, labels in self._row_labels(distinct).items()}
        columns["outcome"] = np.array(self.vocabulary.outcomes, dtype=object)[outcomes]
        columns |= {"count": counts, "total": totals, "frequency": counts / totals}
        forced = self.vocabulary.forced[self._tree.outcomes[self._contexts(rows)]]
        estimates = {"low": low, "high": high, "probability": np.exp(self._entry_log_probs(rows, outcomes))}
        columns |= {name: np.where(forced < 0, own, outcomes == forced) for name, own in estimates.items()}
        return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})

    @property
    def free_parameters(self) -> float:
        """For each history that occurred, the number of outcomes that followed it, less one.

        So a transition that never occurred costs nothing. But where over 5% of the tokens are transitions
        that occurred once, zeros are an accident of the sample, and each history pays for every outcome.
        """
        table = self._pooled_counts
        rows, outcomes = (len(np.unique(ids)) for ids in np.divmod(table.keys, table.outcome_count))
        return rows * (outcomes - 1) if self._share_seen_once > _SPARSE else len(table.keys) - rows

    def _deviance(self, data: Encoded) -> float:
        if (share := self._share_seen_once) > _SPARSE:
            warn(
                f"There is too little data for AIC and BIC to judge {self.details.settings or 'this chain'}: "
                f"{share:.1%} of the training tokens are transitions that occurred once. Those that never "
                "occurred are therefore counted as parameters too, which is harsh. Compare on held-out data."
            )
        return super()._deviance(data)

    @property
    def _share_seen_once(self) -> float:
        counts = self._pooled_counts.counts
        return float(counts[counts < 1.5].sum() / counts.sum())  # weighted counts are rounded

    @property
    def _errors(self) -> Mapping[str, Any] | None:
        def make(fitted_to: Encoded) -> dict[str, Any]:
            data = with_gaps(fitted_to)
            whole = data.with_tokens(data.tokens * ~data.gaps)
            entries = self.table.find(self._token_rows(whole), whole.tokens)
            for back in range(self._tree.depth * data.has_gaps):  # a window with a gap is no observation
                entries[np.roll(data.gaps, back) & (data.positions >= back)] = ABSENT
            return unit_errors(self.table, data, entries)

        return self.errors.made(make)

    def _drawn_tables(self) -> list[CountTable]:
        changes = (self._errors or {}).get("changes", ())
        return [replace(self.table, counts=self.table.counts * np.exp(each, dtype=float)) for each in changes]

    def _sample_sizes(self, rows: Ints, outcomes: Ints, level: float) -> Floats:
        """Korn and Graubard's: never more than the tokens, and fewer still if the units are few."""
        tokens = self._token_sizes(rows)
        if (errors := self._errors) is None:
            warn(
                "This chain was saved without its independent units, so the intervals take every transition "
                "to be independent, and may be too narrow. Fit it again."
            )
            return tokens
        entries, variances = self.table.find(rows, outcomes), errors["variances"]
        own = np.where(entries == ABSENT, self._usual_variances(variances)[rows], variances[entries])
        units = np.minimum(errors["units"][rows], tokens)
        normal, few = (student(np.maximum(count - 1, 0.1), level) for count in (tokens, units))
        # Student's t allows for a design effect that is low by chance. A floor of 1 would do so twice.
        effects = np.maximum(own * (tokens - 1), LEAST_EFFECT) * (few / normal) ** 2
        return np.asarray(tokens / np.maximum(effects, 1))

    def _usual_variances(self, variances: Floats) -> Floats:
        """Each row's mean, which stands for that of what never occurred there."""
        owners = self.table.keys // self.table.outcome_count
        return np.bincount(owners, variances) / np.maximum(np.bincount(owners), 1)

    def _token_sizes(self, rows: Ints) -> Floats:
        if self.effective_totals is None:
            return self.table.total(rows)
        if not self.effective_totals.any():
            warn(
                "This chain was saved without the sample sizes behind its weights, so every interval runs "
                "from 0 to 1. Fit it again."
            )
        return self.effective_totals[rows]

    def _entries(self, min_count: float) -> tuple[Ints, Ints]:
        """The rows and outcomes to list. `UNKNOWN` is among them only if it occurred."""
        table = self.table
        rows, outcomes = np.divmod(table.keys[table.counts >= min_count], table.outcome_count)
        if min_count > 0:
            return rows, outcomes
        rows = np.unique(rows)
        known = np.flatnonzero(np.arange(table.outcome_count) != self.vocabulary.unknown_id)
        outcomes = np.union1d(outcomes, known)
        size = len(rows) * len(outcomes)
        require_memory(_BYTES_PER_ROW * size, f"A table of {size:,} transitions", "Set min_count=1.")
        return np.repeat(rows, len(outcomes)), np.tile(outcomes, len(rows))

    def _row_labels(self, rows: Ints) -> dict[str, Any]:
        """Each row's context: a string if the sequences are strings, and else a tuple."""
        decoded = (self.vocabulary.decode(ids[ids >= 0]) for ids in self._tree.symbols(self._contexts(rows)))
        labels = (each if isinstance(each, str) else tuple(each) for each in decoded)
        return {"context": np.fromiter(labels, dtype=object)}


def clopper_pearson(frequencies: Floats, sizes: Floats, level: float) -> tuple[Floats, Floats]:
    """The exact binomial interval. With effective sample sizes it is Korn and Graubard's (1998)."""
    from scipy.special import betaincinv

    hits, misses, tail = frequencies * sizes, (1 - frequencies) * sizes, (1 - level) / 2
    low = np.where(hits <= 0, 0, betaincinv(hits, misses + 1, tail))
    return low, np.where(misses <= 0, 1, betaincinv(hits + 1, misses, 1 - tail))


def effective_totals(train: Encoded, row_totals: Callable[[Floats], Floats]) -> Floats | None:
    """The effective sample size of each row, or None if the weights are counts.

    `row_totals` sums a weight for each sequence over the tokens of each row.
    """
    if np.all(train.weights == 1) or design_of(train).counted:
        return None
    weights = np.maximum(train.weights / train.weights.max(), 1e-150)  # so that squares stay in range
    return kish_size(row_totals(weights), row_totals(weights**2))


def kish_size(totals: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size (Σw)² / Σw², from those two sums; 0 where there is no weight."""
    return np.divide(totals**2, squares, out=np.zeros(len(totals)), where=squares > 0)


def stored_totals(arrays: Mapping[str, Any], name: str, rows: int) -> Floats | None:
    """What `effective_totals` gave, from a model file."""
    if arrays.get(name) is None:
        return None
    totals = stored_array(arrays, name, np.float64)
    require_sound(len(totals) == rows and np.all(np.isfinite(totals) & (totals >= 0)), "sample sizes")
    return totals


def with_stored_errors(chain: Chain, stored: Mapping[str, Any] | None) -> Chain:
    """The chain, with what `unit_errors` gave, from a model file. Older files lack it."""
    if stored is not None:
        require_sound(isinstance(stored, Mapping), "errors")
        size, rows = len(chain.table.keys), chain.table.keys[-1] // chain.table.outcome_count + 1
        shapes = {"variances": size, "units": rows} | ({"changes": size} if "changes" in stored else {})
        require_sound(
            all(stored[k].shape[-1] == n and np.isfinite(stored[k]).all() for k, n in shapes.items()),
            "errors",
        )
    chain.errors.arrays = stored
    return chain

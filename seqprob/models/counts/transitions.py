"""What follows from a Markov chain's counts: labelled transitions with intervals, and free parameters."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.models.counts.table import CountTable
from seqprob.models.counts.tree import NGramTree, require_sound, stored_array
from seqprob.models.criteria import Parametric
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import warn
from seqprob.utils.validation import check_number, require_memory

if TYPE_CHECKING:
    import pandas as pd

# The share of tokens whose transition occurred once estimates the chance of one that never did (Good, 1953).
# Above this, a count of zero is no sign that a transition is impossible.
_SPARSE = 0.05
_BYTES_PER_ROW = 200


class CountedChain(Parametric):
    """A chain that keeps its training counts, in a table with a row for each context that it tells apart."""

    table: CountTable
    effective_totals: Floats | None  # each row's effective sample size, if that is not its total count

    @property
    @abstractmethod
    def _pooled_counts(self) -> CountTable:
        """The counts after each history, over all positions."""

    @abstractmethod
    def _row_labels(self, rows: Ints) -> dict[str, Any]:
        """The columns that say which context each row of the table stands for."""

    @abstractmethod
    def _entry_log_probs(self, rows: Ints, outcomes: Ints) -> Floats:
        """The model's log-probability of each outcome in its row of the table."""

    def transition_table(self, *, interval: float = 0.95, min_count: float = 0) -> pd.DataFrame:
        """The training counts, with a row for each outcome after each context that occurred.

        Each interval holds for its own row, and assumes that the chain is right: that every sequence follows
        the same probabilities, whatever came before the context. Where sequences differ, it is too narrow.
        Weights that are not counts enter by Kish's effective sample size.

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
            - `low`, `high`: the Clopper-Pearson confidence interval about the frequency.
            - `probability`: the model's own, which is smoothed and so may lie outside the interval.
        """
        import pandas as pd

        check_number("interval", interval, above=0, below=1)
        check_number("min_count", min_count, at_least=0)
        rows, outcomes = self._entries(min_count)
        counts, totals = self.table.count(rows, outcomes), self.table.total(rows)
        low, high = clopper_pearson(counts / totals, self._sample_sizes(rows), interval)
        distinct, places = np.unique(rows, return_inverse=True)
        columns = {name: labels[places] for name, labels in self._row_labels(distinct).items()}
        columns["outcome"] = np.array(self.vocabulary.outcomes, dtype=object)[outcomes]
        columns |= {"count": counts, "total": totals, "frequency": counts / totals, "low": low, "high": high}
        columns["probability"] = np.exp(self._entry_log_probs(rows, outcomes))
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

    def _sample_sizes(self, rows: Ints) -> Floats:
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

    def _context_labels(self, tree: NGramTree, contexts: Ints) -> Any:
        """Each context as a string if the sequences are strings, and else as a tuple."""
        decoded = (self.vocabulary.decode(ids[ids >= 0]) for ids in tree.symbols(contexts))
        return np.fromiter((each if isinstance(each, str) else tuple(each) for each in decoded), dtype=object)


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

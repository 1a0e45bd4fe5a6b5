"""An RNN with each sequence's covariates as further inputs at every step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.data.encoded import Encoded
from seqprob.data.rows import Rows
from seqprob.models.covariates import CovariateCoding, Pool
from seqprob.models.neural.batches import Examples
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from seqprob.models.neural.scoring import NetworkState


class PooledState(NamedTuple):
    pool: Pool  # which of the network's rows each sequence is a mixture of
    prefixes: NetworkState


@dataclass(frozen=True, eq=False)
class CovariateRNNDistribution(NeuralDistribution):
    """What `RNN` fits to a corpus with covariates."""

    coding: CovariateCoding

    def examples(self, data: Encoded) -> Examples:
        return Examples(data, covariates=self.coding.matrix(data))

    def start(self, n: int, given: Sequence[Any] | None = None) -> Any:
        from seqprob.models.neural import scoring

        matrix, pool = self.coding.pooled(Rows.empty(n).with_given(given))
        return PooledState(pool, scoring.start(self.network, len(matrix), None, matrix))

    def next_log_probs(self, state: Any) -> Floats:
        return state.pool.mix(super().next_log_probs(state.prefixes))

    def advance(self, state: Any, rows: Ints, outcomes: Ints) -> Any:
        pool, rows, outcomes = state.pool.advance(rows, outcomes)
        return PooledState(pool, super().advance(state.prefixes, rows, outcomes))

    def score_tokens(self, data: Encoded) -> Floats:
        from seqprob.models.neural import scoring

        matrix, pool = self.coding.pooled(data)
        return pool.score(data, lambda copies: scoring.score(self.network, Examples(copies, None, matrix)))

    @property
    def conditional(self) -> bool:
        return True

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.coding.names

    def to_arrays(self) -> dict[str, Any]:
        return super().to_arrays() | {"coding": self.coding.saved()}

    @classmethod
    def saved_fields(cls, arrays: Mapping[str, Any]) -> dict[str, Any]:
        return super().saved_fields(arrays) | {"coding": CovariateCoding.restored(arrays["coding"])}

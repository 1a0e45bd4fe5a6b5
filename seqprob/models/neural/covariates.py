"""An RNN with the covariates as further inputs at every step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from seqprob.data.encoded import Encoded
from seqprob.models.covariates import Course, CovariateCoding, Pool
from seqprob.models.neural.batches import Examples
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from seqprob.models.neural.scoring import NetworkState


class PooledState(NamedTuple):
    pool: Pool  # which of the network's rows each sequence is a mixture of
    covariates: Course
    prefixes: NetworkState


@dataclass(frozen=True, eq=False)
class CovariateRNNDistribution(NeuralDistribution):
    """What `RNN` fits to a corpus with covariates."""

    coding: CovariateCoding

    def examples(self, data: Encoded) -> Examples:
        return Examples(data, covariates=self.coding.spells(data))

    def start(self, n: int, given: Sequence[Any] | None = None) -> Any:
        from seqprob.models.neural import scoring

        course, pool = self.coding.start(n, given)
        return PooledState(pool, course, scoring.start(self.network, len(course.places), None, course.now))

    def next_log_probs(self, state: Any) -> Floats:
        return state.pool.mix(super().next_log_probs(state.prefixes))

    def advance(self, state: Any, rows: Ints, outcomes: Ints) -> Any:
        from seqprob.models.neural import scoring

        pool, rows, outcomes = state.pool.advance(rows, outcomes)
        course = state.covariates.advance(rows)
        return PooledState(
            pool, course, scoring.advance(self.network, state.prefixes, rows, outcomes, course.now)
        )

    def score_tokens(self, data: Encoded) -> Floats:
        from seqprob.models.neural import scoring

        matrix, pool = self.coding.pooled(data)
        return pool.score(
            data,
            lambda own: scoring.score(self.network, Examples(own, None, self.coding.spells(own, matrix))),
        )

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

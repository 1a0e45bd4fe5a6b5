"""The fitted form of `LatentClasses`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.data.rows import Rows
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference import gaps
from seqprob.inference.stepping import State, walk_scores
from seqprob.models.combining.class_portraits import Portraits
from seqprob.models.combining.class_search import Units, e_step
from seqprob.models.combining.class_shares import Shares
from seqprob.models.combining.weights import mix_scores
from seqprob.utils.arrays import Floats, Ints, log_sum_exp
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Beliefs(NamedTuple):
    classes: Floats  # (rows, classes): the log-probability of each, given the prefix
    states: list[State]


@dataclass(frozen=True, eq=False, repr=False)
class ClassDistribution(SequenceDistribution):
    """What `LatentClasses.fit` returns: a class is drawn, and its model makes the whole sequence.

    Classes are numbered from 0, largest first.

    Attributes:
        components: The fitted model of each class.
        stability: The mean adjusted Rand index between these classes and those found in ten bootstrap samples
            of the training data: 1 if they are always the same, and about 0 by chance. None with one class.
    """

    vocabulary: Vocabulary
    components: Sequence[SequenceDistribution]
    prior: Shares
    portraits: Portraits
    stability: float | None
    grouped: bool  # whether the sequences of a group share their class
    tried: Sequence[Sequence[float]]  # the rows of `selection`

    def __post_init__(self) -> None:
        if any(each.vocabulary.outcomes != self.vocabulary.outcomes for each in self.components):
            raise SeqprobError("The models of the classes must all have one vocabulary.")
        if not len(self.components) == self.prior.coefficients.shape[1] == len(self.portraits.shares):
            raise SeqprobError("Each class needs a model, a share and a description.")

    @property
    def classes(self) -> pd.DataFrame:
        """A row for each class.

        `share` is the class's estimated share, and `count` the number of training sequences, or groups, for
        which it is the likeliest. `description` says what sets it apart. `typical` is the training sequence
        that is nearest to its mean, written as spells.
        """
        return self.portraits.table()

    @property
    def selection(self) -> pd.DataFrame:
        """A row for each number of classes that was cross-validated.

        `nats_per_token` is its held-out loss, without covariates. `agreement` is the mean adjusted Rand index
        between the classes that the folds found.
        """
        import pandas as pd

        return pd.DataFrame(self.tried, columns=["classes", "nats_per_token", "agreement"]).set_index(
            "classes"
        )

    def membership(self, sequences: Sequences) -> Any:
        """The probability that each sequence belongs to each class, given its symbols and its covariates.

        If the fit had groups, the sequences of one group pool their evidence and get the same row.

        Args:
            sequences: The sequences to assign. They may have gaps, or be unfinished. If the fit had
                covariates and these have none, the classes' overall shares stand in.

        Returns:
            An array of shape (sequences, classes), or (classes,) for a single `str`.
        """
        _, data = self.components[0]._encode(sequences)
        log_shares = np.log(self.portraits.shares) if data.given is None else self.prior.log_shares(data)
        members = membership(self.components, log_shares, data, self.grouped)
        return members[0] if isinstance(sequences, str) else members

    def effects(self) -> pd.DataFrame:
        """How each covariate changes the odds of each class against class 0, with the others held fixed.

        Returns:
            A row for each `covariate` and `class`, with the `odds_ratio` and its 95% interval from `low` to
            `high`. A level is set against the covariate's first. The intervals allow for doubt about who is
            in which class, but take the classes themselves as given. It is empty without covariates.
        """
        return self.prior.effects()

    def plot(self) -> Figure:
        """A panel for each class, with the share of each symbol at each step, as a matplotlib figure."""
        return self.portraits.plot()

    def tables(self) -> dict[str, pd.DataFrame]:
        """`classes`, and with covariates `odds of each class`, which is `effects()`."""
        tables = {"classes": self.classes, "odds of each class": self.effects()}
        return {name: table for name, table in tables.items() if len(table)}

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        log_shares = self.prior.log_shares(Rows.empty(n).with_given(given))
        return Beliefs(log_shares, [component.start(n, given) for component in self.components])

    def next_log_probs(self, state: Beliefs) -> Floats:
        return log_sum_exp(self._by_class(state) + state.classes[:, :, None], axis=1)

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        joint = state.classes[rows] + self._by_class(state)[rows, :, outcomes]
        joint = np.where(np.isfinite(joint).any(axis=1, keepdims=True), joint, state.classes[rows])
        states = [c.advance(s, rows, outcomes) for c, s in zip(self.components, state.states, strict=True)]
        return Beliefs(joint - log_sum_exp(joint, axis=1)[:, None], states)

    def score_tokens(self, data: Encoded) -> Floats:
        mixed = self._mixed([component.score_tokens(data) for component in self.components], data)
        return walk_scores(self, data) if mixed is None else mixed

    def score_gaps(self, data: Encoded) -> Floats | None:
        return self._mixed([component.score_gaps(data) for component in self.components], data)

    def _mixed(self, scores: Sequence[Any], data: Encoded) -> Floats | None:
        if any(each is None or not np.isfinite(each).all() for each in scores):
            return None
        return mix_scores(scores, np.repeat(self.prior.log_shares(data), data.lengths, axis=0).T, data)

    def _by_class(self, state: Beliefs) -> Floats:
        """(rows, classes, outcomes)."""
        return np.stack([c.next_log_probs(s) for c, s in zip(self.components, state.states, strict=True)], 1)

    @property
    def parameters(self) -> int | None:
        counts = [component.parameters for component in self.components]
        return None if None in counts else sum(filter(None, counts)) + self.prior.coefficients[:, 1:].size

    @property
    def conditional(self) -> bool:
        return bool(self.covariate_names) or self.components[0].conditional

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys(self.prior.coding.names + self.components[0].covariate_names))

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        return self.components[0].fixed_lengths(given)

    def to_arrays(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("components", "stability", "grouped", "tried")}
        return plain | {"prior": self.prior.saved(), "portraits": self.portraits._asdict()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        parts = {"prior": Shares.restored(arrays["prior"]), "portraits": Portraits(**arrays["portraits"])}
        return cls(vocabulary, **{**arrays, **parts})

    def __repr__(self) -> str:
        return f"<ClassDistribution: shares {', '.join(f'{share:.2f}' for share in self.portraits.shares)}>"


def class_scores(components: Sequence[SequenceDistribution], units: Units) -> Floats:
    """(units, classes): the log-probability of what was observed, under each class."""
    data = units.data
    by_row = (data.totals(gaps.token_scores(each, data)) + gaps.going_on(each, data) for each in components)
    return np.column_stack([units.totals(np.where(units.repeats > 0, each, 0)) for each in by_row])


def membership(
    components: Sequence[SequenceDistribution], log_shares: Floats, data: Encoded, grouped: bool = False
) -> Floats:
    """(sequences, classes), by Bayes' rule."""
    units = Units.of(data, grouped)
    return e_step(class_scores(components, units)[units.of_row], log_shares)[1]

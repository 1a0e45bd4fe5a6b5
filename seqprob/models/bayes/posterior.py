"""A finite mixture of posterior draws, and what can be asked of any such mixture."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from seqprob.base.arrays import Floats, read_only
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_choice, check_int, check_number
from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.models.bayes.draws import mix_scores

if TYPE_CHECKING:
    import pandas as pd


class Variable(NamedTuple):
    values: Floats  # the first axis runs over the draws
    axes: Mapping[str, Sequence[Any]]  # the name and labels of each other axis


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(SequenceDistribution):
    """A sequence's probability is the mean of its probabilities under the draws.

    `latents` holds the draws of the prior's other random values, such as a learned concentration.
    """

    vocabulary: Vocabulary
    latents: Mapping[str, Floats] = field(default_factory=dict)
    chains: int = 1  # of equal length, one after another
    checks: Sequence[Mapping[str, Any]] = ()

    variable_names: ClassVar[tuple[str, ...]]

    def __post_init__(self) -> None:
        check_int("chains", self.chains)
        if self.draws % self.chains or any(len(values) != self.draws for values in self.latents.values()):
            raise SeqprobError("Every variable needs the same number of draws, in chains of equal length.")
        for values in [*vars(self).values(), *self.latents.values()]:
            if isinstance(values, np.ndarray):
                read_only(values)

    @property
    @abstractmethod
    def draws(self) -> int:
        """How many draws are mixed."""

    @abstractmethod
    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        """For each draw, its log-probability of each token."""

    @abstractmethod
    def variable(self, name: str) -> Variable:
        """The draws of one of `variable_names`, labelled."""

    def invariants(self) -> dict[str, Floats]:
        """The draws of those parameters that renumbering the states leaves alone."""
        return {name: values for name, values in self.latents.items() if values.ndim == 1}

    def score_tokens(self, data: Encoded) -> Floats:
        return mix_scores(self.draw_scores(data), np.full(self.draws, -math.log(self.draws)), data)

    def summary(self, *names: str, interval: float = 0.9) -> pd.DataFrame:
        """Each parameter's `mean`, `sd`, and the `lower` and `upper` ends of its central credible interval.

        `names` picks variables, such as `"transition"`; by default all are listed.
        """
        import pandas as pd

        check_number("interval", interval, above=0, below=1)
        parts = []
        for name, (values, axes) in self._variables(names).items():
            flat = values.reshape(self.draws, -1)
            lower, upper = np.quantile(flat, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
            cells = (", ".join(map(str, labels)) for labels in product(*axes.values()))
            index = pd.Index([f"{name}[{cell}]" if axes else name for cell in cells], name="parameter")
            columns = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "lower": lower, "upper": upper}
            parts.append(pd.DataFrame(columns, index=index))
        return pd.concat(parts)

    def to_arviz(self, *names: str) -> Any:
        """The draws as ArviZ data, with the divergences after NUTS. Needs the extra `seqprob[arviz]`."""
        try:
            import arviz
        except ImportError as error:
            raise SeqprobError("to_arviz needs ArviZ: pip install 'seqprob[arviz]'.") from error

        def by_chain(values: Any) -> Any:
            return np.reshape(values, (self.chains, -1, *np.shape(values)[1:]))

        variables = self._variables(names)
        return arviz.from_dict(
            posterior={name: by_chain(values) for name, (values, _) in variables.items()},
            sample_stats={"diverging": by_chain(self.history["divergent"])} if self.checks else None,
            dims={name: list(axes) for name, (_, axes) in variables.items()},
            coords={axis: list(labels) for _, axes in variables.values() for axis, labels in axes.items()},
        )

    def _variables(self, names: Iterable[str]) -> dict[str, Variable]:
        # A program may give a site the name of a table that it only helps to make.
        latents = {
            f"{name}_site" if name in self.variable_names else name: v for name, v in self.latents.items()
        }
        variables = {}
        for name in names or [*latents, *self.variable_names]:
            check_choice("A variable's name", name, [*latents, *self.variable_names])
            if name in latents:
                axes = {f"{name}_{axis}": range(size) for axis, size in enumerate(latents[name].shape[1:])}
                variables[name] = Variable(latents[name], axes)
            else:
                variables[name] = self.variable(name)
        return variables

    @property
    def diagnostics(self) -> pd.DataFrame:
        """After NUTS, `r_hat` and `ess` of quantities that relabelling states does not change; else empty."""
        import pandas as pd

        return pd.DataFrame(list(self.checks), columns=["quantity", "r_hat", "ess"]).set_index("quantity")

    @property
    def divergences(self) -> int | None:
        """How many draws of NUTS diverged; None after SVI."""
        return sum(row["divergent"] for row in self.details.history) if self.checks else None

    def to_arrays(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "vocabulary"}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return cls(vocabulary=vocabulary, **arrays)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.draws} draws over {len(self.vocabulary)} outcomes>"


def outcome_labels(vocabulary: Vocabulary) -> list[str]:
    """Quoted, so that no symbol can be taken for another, or for END."""
    return [repr(outcome) for outcome in vocabulary]

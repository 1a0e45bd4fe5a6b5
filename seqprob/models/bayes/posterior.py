"""A finite mixture of posterior draws, and what can be asked of any such mixture."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from seqprob.data.corpus import Sequences
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded
from seqprob.data.observations import in_blocks
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference import gaps
from seqprob.inference.draws import MOST_DRAWS, Draws
from seqprob.models.combining.weights import mix_scores
from seqprob.utils.arrays import Floats, read_only
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_choice, check_int, check_number, require_memory

if TYPE_CHECKING:
    import pandas as pd


class Label(str):
    """Symbols in quotes, so that none can be mistaken for another, or for END. ArviZ gets them `plain`."""

    plain: str

    @classmethod
    def of(cls, quoted: str, plain: str) -> Label:
        label = cls(quoted)
        label.plain = plain
        return label

    @classmethod
    def joined(cls, symbols: Sequence[str]) -> Label:
        return cls.of(" ".join(symbols) or "()", " ".join(getattr(s, "plain", s) for s in symbols) or "()")


class Variable(NamedTuple):
    values: Floats  # the first axis runs over the draws
    axes: Mapping[str, Sequence[Any]]  # the name and labels of each other axis

    def labels(self, name: str) -> list[str]:
        """A label for each entry, such as `transition[0, 1]`."""
        cells = (", ".join(map(str, labels)) for labels in product(*self.axes.values()))
        return [f"{name}[{cell}]" if self.axes else name for cell in cells]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(SequenceDistribution):
    """A sequence's probability is the mean of its probabilities under the draws.

    Attributes:
        vocabulary: The outcomes.
        latents: The draws of the prior's other random values, such as a learned concentration, by name.
        chains: How many chains of NUTS made the draws, which are stored chain after chain. It is 1 after SVI.
        checks: The rows of `diagnostics`, as dicts.
        has_open_cases: Whether over 5% of the training cases were in doubt, and shared out among outcomes.
    """

    vocabulary: Vocabulary
    latents: Mapping[str, Floats] = field(default_factory=dict)
    chains: int = 1
    checks: Sequence[Mapping[str, Any]] = ()
    has_open_cases: bool = False

    train = None  # the `Encoded` training data, for `to_arviz`; no file holds it
    variable_names: ClassVar[tuple[str, ...]]
    needs_nuts: ClassVar[bool] = True  # whether its sites are correlated, which SVI takes no account of
    draw_axes: ClassVar[Mapping[str, int]] = {}  # the axis over the draws, in each array that has one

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
        """The number of posterior draws."""

    @abstractmethod
    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        """For each draw, its log-probability of each token."""

    @abstractmethod
    def variable(self, name: str) -> Variable:
        """The draws of one of `variable_names`, labelled."""

    def invariants(self) -> dict[str, Floats]:
        """The draws of the parameters that do not depend on how the states are numbered."""
        return {name: values for name, values in self.latents.items() if values.ndim == 1}

    def score_tokens(self, data: Encoded) -> Floats:
        return mix_scores(self.draw_scores(data), np.full(self.draws, -math.log(self.draws)), data)

    def one_draw(self, draw: int) -> Self:
        arrays = {name: getattr(self, name).take([draw], axis) for name, axis in self.draw_axes.items()}
        return replace(self, latents={}, chains=1, checks=(), **arrays)

    @property
    def _too_narrow(self) -> str:
        """Why the draws' spread is not the posterior's, if it is not."""
        if self.has_open_cases:
            return "the fit counted what it expects of open cases as observed. Markov and LogLinear do not."
        if self.needs_nuts and not self.checks:
            return 'SVI takes this model\'s parameters to be independent. Fit it with method="nuts".'
        return ""

    def parameter_draws(self) -> Draws | None:
        chosen = np.random.default_rng(0).permutation(self.draws)[:MOST_DRAWS]
        return Draws(list(map(self.one_draw, chosen))) if self.draws > 1 and not self._too_narrow else None

    def log_likelihoods(self, train: Encoded) -> Iterator[Floats] | None:
        """For each draw, its score of each training token, as a study would score it."""
        return (gaps.held_out_scores(self.one_draw(draw), train).tokens for draw in range(self.draws))

    def summary(self, *names: str, interval: float = 0.9) -> pd.DataFrame:
        """Summarise the posterior of each parameter.

        Args:
            *names: The variables to list, such as `"transition"`. With none, all are listed. The class's
                docstring names its variables; a learned concentration and the sites of a `PyroModel` are
                variables too.
            interval: The probability that the central credible interval holds.

        Returns:
            A row for each parameter, with its `mean`, its standard deviation `sd`, and the `lower` and
            `upper` ends of its interval. The last three are NaN, with a warning, where the draws vary too
            little: after SVI, except for a completely pooled chain, and if many cases were open.

        Examples:
            >>> import seqprob as sp
            >>> fitted = sp.BayesianMarkov(steps=5).fit(["abab", "aabb"])
            >>> table = fitted.summary("concentration")
            >>> list(table.index), list(table.columns)
            (['concentration[0]', 'concentration[1]'], ['mean', 'sd', 'lower', 'upper'])
        """
        import pandas as pd

        check_number("interval", interval, above=0, below=1)
        parts = []
        for name, variable in self._variables(names).items():
            flat = variable.values.reshape(self.draws, -1)
            lower, upper = np.quantile(flat, [(1 - interval) / 2, (1 + interval) / 2], axis=0)
            index = pd.Index(variable.labels(name), name="parameter")
            columns = {"mean": flat.mean(axis=0), "sd": flat.std(axis=0), "lower": lower, "upper": upper}
            parts.append(pd.DataFrame(columns, index=index))
        if not self._too_narrow:
            return pd.concat(parts)
        warn(f"sd, lower and upper are left empty, since {self._too_narrow}")
        return pd.concat(parts).assign(sd=np.nan, lower=np.nan, upper=np.nan)

    def to_arviz(self, *names: str, data: Sequences | None = None) -> Any:
        """Convert the draws for ArviZ, which the extra `arviz` installs.

        Args:
            *names: The variables to include, as in `summary`. With none, all are included.
            data: The training data, for the log-likelihood. Only a model loaded from a file needs it.

        Returns:
            An `xarray.DataTree` with ArviZ 1.x, or an `InferenceData` with ArviZ 0.x. It has the groups
            `posterior` and `log_likelihood` and, after NUTS, `sample_stats` with the draws that diverged.
            The log-likelihood has a value for each sequence, or for each block of running text.
        """
        try:
            import arviz
        except ImportError as error:
            raise SeqprobError("to_arviz needs ArviZ: pip install arviz.") from error

        if self._too_narrow:
            warn(f"These draws vary too little to give intervals, since {self._too_narrow}")

        def by_chain(values: Floats) -> Floats:
            return values.reshape(self.chains, -1, *values.shape[1:])

        # A site keeps its name here, and a table of the same name gives way.
        clashes = set(self.latents) & set(self.variable_names)
        renamed = {f"{name}_site": name for name in clashes} | {name: f"{name}_table" for name in clashes}
        variables = {renamed.get(name, name): each for name, each in self._variables(names).items()}
        groups = {"posterior": {name: by_chain(values) for name, (values, _) in variables.items()}}
        if self.checks:
            groups["sample_stats"] = {"diverging": by_chain(self.history["divergent"].to_numpy())}
        dims = {name: list(axes) for name, (_, axes) in variables.items()}
        coords = {
            axis: _coordinates(labels) for _, axes in variables.values() for axis, labels in axes.items()
        }
        train = self.train if data is None else self._encode(data)[1].counting()
        if train is not None and (pointwise := self._pointwise(train)) is not None:
            groups["log_likelihood"], dims["sequences"] = {"sequences": by_chain(pointwise)}, ["observation"]
        if arviz.__version__.startswith("0."):  # there each group is an argument of its own
            return arviz.from_dict(**groups, dims=dims, coords=coords)
        return arviz.from_dict(groups, sample_dims=["chain", "draw"], dims=dims, coords=coords)

    def _pointwise(self, train: Encoded) -> Floats | None:
        """(draws, observations). A sequence whose weight is a count is that many observations."""
        design = design_of(train)
        parts = in_blocks(train) if design.unit == "block" else train
        size = parts.weights.sum() if design.counted else len(parts)
        require_memory(24 * size * self.draws, "The log-likelihood of each draw", "Fit with fewer draws.")
        if (scores := self.log_likelihoods(train)) is None:
            return None
        totals = np.array([parts.totals(each) for each in scores])
        return totals.repeat(parts.weights.astype(int), axis=1) if design.counted else totals * parts.weights

    def _variables(self, names: Iterable[str]) -> dict[str, Variable]:
        # A user's site may have the name of one of the tables, and must not hide that table.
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
        """A table of `r_hat` and `ess` after NUTS; empty after SVI.

        `r_hat` is the larger of the rank-normalised split R-hat and its folded form, and `ess` is the bulk
        effective sample size (Vehtari et al. 2021). The rows are quantities that do not depend on how
        states or clusters are numbered: the log-likelihood, the log-probabilities of up to ten training
        tokens, and the concentrations and other scalar latents. A `PyroModel` adds the entry of each table
        and site that varies most.
        """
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


def outcome_labels(vocabulary: Vocabulary) -> list[Label]:
    return [Label.of(repr(outcome), str(outcome)) for outcome in vocabulary]


def _coordinates(labels: Sequence[Any]) -> list[Any]:
    """Plain labels, unless two would then be the same."""
    plain = [getattr(label, "plain", label) for label in labels]
    return plain if len(set(plain)) == len(plain) else list(map(str, labels))

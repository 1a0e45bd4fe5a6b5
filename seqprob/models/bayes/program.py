"""A user's Pyro program over the facts of each step, and the posterior that predicts by running it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.covariates import changes_message
from seqprob.data.encoded import Encoded
from seqprob.data.rows import Rows
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import spelled
from seqprob.models.bayes.draws import reweighted
from seqprob.models.bayes.groups import GroupPosterior, numbered
from seqprob.models.bayes.model import BayesianModel
from seqprob.models.bayes.posterior import Variable
from seqprob.models.bayes.steps import Layout
from seqprob.utils.arrays import Floats, Ints, safe_log
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.bayes.problem import Problem

PROBES = 8  # steps on which a program is checked, and later recognised
MOST_REMEMBERED = 2**23  # probabilities, of the steps that the program has been run on


class Beliefs(NamedTuple):
    draws: Floats  # (rows, draws): the log-probability of each draw, given the prefix
    facts: Floats  # (rows, facts), of the next step


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProgramPosterior(GroupPosterior):
    """What `PyroModel` fits to a program over steps: draws of its sites, with which it is run to predict.

    The variables of `summary` are the program's sites. The file that `save` writes holds the draws and no
    code, so open it with `load(path, build=program)`.

    Attributes:
        groups: The names of the training data's groups, as strings, in the order of `steps.group`.
    """

    layout: Layout
    sampled: Sequence[str]  # the latents that are no `pyro.deterministic`
    build: Callable[..., Any] | None = None
    about: Mapping[str, Any]  # the program's name, and its probabilities at a few steps under the first draw

    variable_names = ()

    @property
    def draws(self) -> int:
        """The number of posterior draws."""
        return len(self.latents[self.sampled[0]])

    @property
    def parameters(self) -> int:
        """The numbers in one draw of the program's random sites."""
        return sum(self.latents[name][0].size for name in self.sampled)

    @property
    def conditional(self) -> bool:
        return bool(self.covariate_names)

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.layout.levels)

    def tables(self) -> dict[str, pd.DataFrame]:
        """`sites`: the `summary` of the program's random sites, with the smallest sites first."""
        names = sorted(self.sampled, key=lambda name: self.latents[name].size)
        return {"sites": self.summary(*names).dropna(axis="columns")}

    def start(self, n: int, given: Sequence[Any] | None = None) -> Beliefs:
        rows = Rows.empty(n).with_given(given)
        facts = self.layout.at_start(rows, self._groups_of(rows), len(self.vocabulary))
        return Beliefs(np.full((n, self.draws), -np.log(self.draws)), facts)

    def next_log_probs(self, state: Beliefs) -> Floats:
        tables, which = self._tables(state.facts)
        return safe_log(np.einsum("rd,rdo->ro", np.exp(state.draws), tables[which]))

    def advance(self, state: Beliefs, rows: Ints, outcomes: Ints) -> Beliefs:
        tables, which = self._tables(state.facts)
        draws = reweighted(state.draws[rows], tables[which[rows], :, outcomes])
        return Beliefs(draws, self.layout.after(state.facts[rows], outcomes))

    def draw_scores(self, data: Encoded) -> Iterator[Floats]:
        facts, which = self.layout.distinct(self.layout.facts(data, self._groups_of(data)))
        return (safe_log(self._run(draw, facts)[which, data.tokens]) for draw in range(self.draws))

    def variable(self, name: str) -> Variable:
        return Variable(self.latents[name], {})

    def one_draw(self, draw: int) -> Self:
        latents = {name: values[[draw]] for name, values in self.latents.items()}
        return replace(self, latents=latents, chains=1, checks=())

    def _tables(self, facts: Floats) -> tuple[Floats, Ints]:
        """(distinct steps, draws, outcomes), and which each row has. A run takes long, so they are kept."""
        (facts, which), known = self.layout.distinct(facts), self._remembered
        keys = [row.tobytes() for row in facts]
        if len(known) * self.draws * len(self.vocabulary) > MOST_REMEMBERED:
            known.clear()
        if new := [place for place, key in enumerate(keys) if key not in known]:
            tables = np.stack([self._run(draw, facts[new]) for draw in range(self.draws)], axis=1)
            known.update(zip((keys[place] for place in new), tables, strict=True))
        return np.reshape([known[key] for key in keys], (-1, self.draws, len(self.vocabulary))), which

    @cached_property
    def _remembered(self) -> dict[bytes, Floats]:
        return {}

    def _run(self, draw: int, facts: Floats) -> Floats:
        from seqprob.models.bayes.running import probabilities_at

        if self.build is None:
            raise self._needs_build()
        values = {name: self.latents[name][draw] for name in self.sampled}
        return probabilities_at(self.build, self.vocabulary, self.layout, facts, values)

    def with_build(self, builds: Iterable[Callable[..., Any]]) -> Self:
        """A loaded copy, with the first of `builds` that gives the probabilities that were saved."""
        error = self._needs_build()
        for build in builds:
            fitted, cause = replace(self, build=build), "It computes other logits from the same draws."
            try:
                if np.allclose(fitted._run(0, self.about["facts"]), self.about["probabilities"], rtol=1e-5):
                    return fitted
            except SeqprobError as failure:
                cause = str(failure)
            error = SeqprobError(f"build={spelled(build)} is not the saved {self.about['name']}. {cause}")
        raise error

    def _needs_build(self) -> SeqprobError:
        return SeqprobError(
            "A Pyro program over steps is saved as draws, without its code. Open it in Python, and pass the "
            f"program: build={self.about['name']}."
        )

    def to_arrays(self) -> dict[str, Any]:
        arrays = super().to_arrays() | {"layout": self.layout._asdict()}
        return {name: value for name, value in arrays.items() if name != "build"}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        return super().from_arrays({**arrays, "layout": Layout(**arrays["layout"])}, vocabulary)


def program_problem(
    model: BayesianModel, program: Callable[..., Any], train: Encoded, rng: np.random.Generator
) -> Problem:
    from seqprob.models.bayes import running
    from seqprob.models.bayes.priors import traced
    from seqprob.models.bayes.problem import Problem

    vocabulary, size = train.vocabulary, len(train.vocabulary)
    groups, data, owners = numbered(train, train.groups or [None] * len(train), rng)
    groups = groups if train.groups else []
    names = list(train.given[0]) if train.given and isinstance(train.given[0], Mapping) else []
    names = [name for name in names if name not in train.paths]
    layout = Layout.learn(train, len(groups), names)
    facts = layout.distinct(layout.facts(data, owners))[0]
    require_memory(40 * len(facts) * size, "The program's logits", "Use less data, or fewer symbols.")

    steps = running.Steps(layout, facts)
    try:
        first, values = traced(lambda: running.probabilities(program, vocabulary, steps))
    except KeyError as error:
        if not steps.covariates.read - set(names):
            raise
        if changing := steps.covariates.read & set(train.paths):
            raise SeqprobError(changes_message(min(changing))) from None
        raise SeqprobError(
            f"The program reads the covariate {error}, but the data has {names or 'none'}."
        ) from None
    if not values:
        raise SeqprobError("The program has nothing to infer: draw its parameters with pyro.sample.")
    model.require_room(sum(value.size for value in values.values()), "Lower draws.")
    probes = np.linspace(0, len(facts) - 1, PROBES).astype(int)
    for rows in probes, probes[-1:], np.arange(len(facts)):
        if not np.allclose(
            running.probabilities_at(program, vocabulary, layout, facts[rows], values), first[rows].detach()
        ):
            raise SeqprobError(
                f"The program gives the same step other logits in other company. {running.ALONE}"
            )

    levels = {name: own for name, own in layout.levels.items() if name in steps.covariates.read}
    layout = layout._replace(levels=levels, read=sorted(steps._facts.read))
    facts, which = layout.distinct(layout.facts(data, owners))
    is_free = np.where(data.positions > 0, vocabulary.forced[np.roll(data.tokens, 1)], -1) < 0
    counts = np.bincount(which * size + data.tokens, data.token_weights * is_free, len(facts) * size)
    steps, seen = running.Steps(layout, facts), np.flatnonzero(counts)

    def likelihood(table: Floats) -> tuple[float, Any]:
        return float(counts[seen] @ safe_log(table.ravel()[seen])), counts

    def assemble(_tables: list[Floats], latents: dict[str, Floats]) -> ProgramPosterior:
        some, first = (
            facts[np.linspace(0, len(facts) - 1, PROBES).astype(int)],
            {n: latents[n][0] for n in values},
        )
        probabilities = running.probabilities_at(program, vocabulary, layout, some, first)
        return ProgramPosterior(
            vocabulary=vocabulary,
            latents=latents,
            groups=groups,
            grouped=bool(groups),
            layout=layout,
            sampled=list(values),
            build=program,
            about={"name": spelled(program), "facts": some, "probabilities": probabilities},
        )

    return Problem(
        lambda: [running.probabilities(program, vocabulary, steps)],
        likelihood,
        assemble,
        monitors_variables=True,
        is_regression=True,
    )

"""A fitted log-linear model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import warn_if_interrupted
from seqprob.inference.draws import Draws, LazyErrors, Strays
from seqprob.models.covariates import Course, Pool
from seqprob.models.criteria import Parametric
from seqprob.models.loglinear.names import SLOPE, term_of
from seqprob.utils.arrays import Floats, Ints, safe_log
from seqprob.utils.errors import SeqprobError

if TYPE_CHECKING:
    import pandas as pd

    from seqprob.models.loglinear.facts import Facts, Prefixes
    from seqprob.models.loglinear.scoring import Scorer
    from seqprob.models.loglinear.terms import Terms

MOST_CELLS = 2**22  # tokens × outcomes that are scored at once
SHORT = 100  # rows of effects


class LogLinearState(NamedTuple):
    pool: Pool
    covariates: Course
    prefixes: Prefixes


@dataclass
class LazyEffects:
    """Holds the training data until the effects are first needed, and then replaces it with them.

    So a fit does not wait for them, and a saved model holds nobody's sequence or covariates.
    """

    data: Encoded | None
    summary: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class LogLinearDistribution(Parametric):
    """A fitted `LogLinear`.

    The probability of an outcome is proportional to the exponential of the sum of its weights, over the
    contexts that apply to the prefix. A context that training never saw adds nothing.
    """

    vocabulary: Vocabulary
    terms: Terms
    keys: Sequence[Ints]  # of each block's contexts
    coefficients: Floats
    penalties: Floats  # of each block
    freedom: float  # the effective number of parameters, if there is a penalty
    training: LazyEffects
    errors: LazyErrors = field(default_factory=LazyErrors)
    strays: Floats | None = None  # of a draw, (strata, outcomes): added to the probabilities

    def start(self, n: int, given: Sequence[Any] | None = None) -> LogLinearState:
        from seqprob.models.loglinear.facts import Prefixes

        course, pool = self.terms.coding.start(n, given)
        return LogLinearState(pool, course, Prefixes.start(len(course.places), len(self.vocabulary)))

    def next_log_probs(self, state: LogLinearState) -> Floats:
        return state.pool.mix(self._log_probs(state.prefixes.facts(), state.covariates.now))

    def advance(self, state: LogLinearState, rows: Ints, outcomes: Ints) -> LogLinearState:
        pool, rows, outcomes = state.pool.advance(rows, outcomes)
        return LogLinearState(pool, state.covariates.advance(rows), state.prefixes.advance(rows, outcomes))

    def score_tokens(self, data: Encoded) -> Floats:
        from seqprob.models.loglinear.facts import Facts

        pooled, pool = self.terms.coding.pooled(data)

        def score(copies: Encoded) -> Floats:
            covariates, spells = self.terms.coding.spells(copies, pooled)
            facts, size = Facts.of(copies, spells), MOST_CELLS // len(self.vocabulary)
            scores = np.empty(len(copies.tokens))
            for start in range(0, len(scores), size):
                span = slice(start, start + size)
                log_probs = self._log_probs(facts.take(span), covariates)
                scores[span] = log_probs[np.arange(len(log_probs)), copies.tokens[span]]
            return scores

        return pool.score(data, score)

    def _log_probs(self, facts: Facts, covariates: Floats) -> Floats:
        log_probs = self._scorer.log_probs(facts, covariates)
        if self.strays is None:
            return log_probs
        chances = np.exp(log_probs) + self.strays[self.terms.strata(facts)]
        return safe_log(chances / chances.sum(axis=1, keepdims=True))

    @cached_property
    def _scorer(self) -> Scorer:
        from seqprob.models.loglinear.scoring import Scorer

        return Scorer(self.terms, self.keys, self.coefficients)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_scorer"}

    def parameter_draws(self) -> Draws | None:
        from seqprob.models.loglinear.sandwich import drawn_changes

        fit = self.terms, self.keys, self.coefficients, self.penalties
        if (drawn := self.errors.made(lambda data: drawn_changes(*fit, data))) is None:
            return None
        # Any term may rule an outcome out, so every step counts as unseen. A common one hardly notices.
        once = drawn.get("once", np.zeros(self.terms.size))
        strays = Strays.of(np.ones((len(once), len(self.vocabulary)), bool), once, np.random.default_rng(0))
        members = [
            replace(self, coefficients=self.coefficients + change, strays=strays.in_draw(number))
            for number, change in enumerate(drawn["changes"])
        ]
        return Draws(members, drawn["freedom"])

    def effects(self, *, full: bool = False) -> pd.DataFrame:
        """The odds ratios: how each context changes the odds that an outcome comes next.

        Each is adjusted for the model's other terms, and free of the pull of its penalty.

        Args:
            full: Whether to list every row. If not, a table of over 100 rows keeps that many: the same
                number for each term that has enough, and those with the smallest p-values.

        Returns:
            A row for each context and outcome that the data says enough about, with these columns.

            - `term`, `context`, `outcome`: what the row describes. An `outcome` of None is whichever symbol
              the context describes, such as the one that followed a match.
            - `odds_ratio`: the odds of that outcome against all others in `context`, divided by its odds in
              the context that the column `against` names.
            - `low`, `high`, `p_value`: a 95% interval and a two-sided p-value, from errors clustered by the
              independent unit, usually the sequence. They are not corrected for the number of rows.
            - `count`, `total`: how often the outcome was seen in the context, and how often the context was.
            - `share`: the outcome's share there, which allows for survey weights and open cases.
            - `other_count`, `other_total`, `other_share`: the same for `against`; NaN for a slope or repeat.
            - `previous`: the symbol that the outcome follows. It is None at the start, or if the effect
              holds after any symbol.
            - `level`: the context without that symbol, such as a category, or a range of a number.
            - `step`: for the slope of a number, the change in it that the odds ratio is for; otherwise NaN.

        Examples:
            The odds of x are 10 to 30 in group u, and 20 to 20 in group v.

            >>> import seqprob as sp
            >>> data = sp.Corpus(list("xyxy"), end=False, weights=[10, 30, 20, 20], given=list("uuvv"))
            >>> row = sp.LogLinear(penalty=0).fit(data).effects().query("outcome == 'x'").iloc[0]
            >>> print("{context} against {against}: {odds_ratio:.1f} ({low:.1f} to {high:.1f})".format(**row))
            v against u: 3.0 (1.2 to 7.7)
        """
        import pandas as pd

        warn_if_interrupted(self)
        table, outcomes = self._summary["effects"], np.array([*self.vocabulary.outcomes, None], dtype=object)
        symbols = {name: pd.Series(outcomes[table[name]], dtype=object) for name in ("outcome", "previous")}
        effects = pd.DataFrame({**table, **symbols})
        steps = {term_of(each.name): each.step for each in self.terms.coding.covariates}
        effects["step"] = effects["term"].map(steps).where(effects["against"] == SLOPE).astype(float)
        ranks = effects.groupby("term")["p_value"].rank(method="first", na_option="bottom")
        return effects if full else effects.loc[sorted(ranks.nsmallest(SHORT).index)].reset_index(drop=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        """One table, `effects`, which is the result of `effects(full=True)`."""
        return {"effects": self.effects(full=True)}

    def _without_effects(self) -> Self:
        """For a fit that only scores and draws. Its effects would take about as long as the fit did."""
        rank = None if self.terms.penalised else self._summary["rank"]
        bare = replace(self, training=LazyEffects(None, {"effects": {}, "rank": rank}), errors=LazyErrors())
        return bare.annotated(**vars(self.details))

    @property
    def _summary(self) -> Mapping[str, Any]:
        from seqprob.models.loglinear.effects import summarise

        if (data := self.training.data) is not None:
            self.training.summary = summarise(self.terms, self.keys, self.coefficients, self.penalties, data)
            self.training.data = None
        return self.training.summary

    @property
    def free_parameters(self) -> float:
        """The effective number of parameters, which `aic` and `bic` use.

        With a penalty, each weight counts by how far the data, and not the penalty, decides it; this is
        estimated by a seeded simulation, so it is rough. With `penalty=0` it is the rank of the design.
        """
        return self.freedom if self.terms.penalised else self._summary["rank"]

    @property
    def parameters(self) -> int:
        return round(self.free_parameters)

    @property
    def conditional(self) -> bool:
        return bool(self.terms.coding.covariates)

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.terms.coding.names

    def to_arrays(self) -> dict[str, Any]:
        names = [block.name for block in self.terms.blocks]
        return {
            "terms": self.terms.saved(),
            "keys": dict(zip(names, self.keys, strict=True)),
            "coefficients": self.coefficients,
            "penalties": self.penalties,
            "freedom": self.freedom,
            "summary": self._summary,
            "draws": self.errors.arrays,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        from seqprob.models.loglinear.terms import Terms

        terms = Terms.restored(arrays["terms"], vocabulary)
        keys, coefficients = [arrays["keys"][block.name] for block in terms.blocks], arrays["coefficients"]
        if (
            coefficients.shape != (terms.widths @ list(map(len, keys)),)
            or not np.isfinite(coefficients).all()
        ):
            raise SeqprobError("The weights do not fit the terms.")
        table = dict(arrays["summary"]["effects"])
        if table and "share" not in table:  # an earlier release stored only weighted counts
            table |= {f"{o}share": table[f"{o}count"] / table[f"{o}total"] for o in ("", "other_")}
            table["level"] = table["context"]
        summary = LazyEffects(None, {**arrays["summary"], "effects": table})
        errors = LazyErrors(None, drawn := arrays.get("draws"))
        if drawn and (
            drawn["changes"].shape[1:] != coefficients.shape or not np.isfinite(drawn["changes"]).all()
        ):
            raise SeqprobError("The draws do not fit the weights.")
        once = (drawn or {}).get("once", np.zeros(terms.size))
        if once.shape != (terms.size,) or not np.all((once >= 0) & (once <= 1)):
            raise SeqprobError("The draws do not fit the vocabulary.")
        return cls(
            vocabulary, terms, keys, coefficients, arrays["penalties"], arrays["freedom"], summary, errors
        )

    def __repr__(self) -> str:
        names = [*self.terms.names, *(covariate.name for covariate in self.terms.coding.covariates)]
        return f"<LogLinearDistribution of {len(self.vocabulary):,} outcomes and the terms {names}>"

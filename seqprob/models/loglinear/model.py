"""The settings of a log-linear model, and the stages of its fit."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from seqprob.data.design import FEW_SEQUENCES, design_of, is_panel
from seqprob.data.encoded import Encoded
from seqprob.inference.draws import LazyErrors
from seqprob.model import Model, variants
from seqprob.models.combining.wrapper import Blind
from seqprob.models.covariates import CovariateCoding, offered
from seqprob.models.loglinear.distribution import LazyEffects, LogLinearDistribution
from seqprob.models.loglinear.names import TERMS, term_of
from seqprob.models.loglinear.units import Tally, scored
from seqprob.utils.arrays import Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.runtime import one_thread
from seqprob.utils.text import listed
from seqprob.utils.validation import check_number, require_memory

if TYPE_CHECKING:
    from seqprob.models.loglinear.facts import Facts
    from seqprob.models.loglinear.fitting import RidgeFit
    from seqprob.models.loglinear.terms import Terms

MOST_OUTCOMES = 1000
LONGEST_PANEL = 1000
BYTES_PER_CELL = 64  # for each token and outcome
BYTES_PER_WEIGHT = 320  # mostly the history of L-BFGS
# With a large alphabet most contexts occur once or twice, yet each has a weight for every outcome. A model of
# more weights than MOST_WHOLE, and than tokens × outcomes, drops its rarest contexts. The rest take as much
# memory as the tokens do, or have FEWEST_KEPT weights if that is more.
MOST_WHOLE, FEWEST_KEPT = 3_000_000, 500_000
MOST_MARKS, SMALL_WORK = 64, 2e8  # of `seen` for each token; any number do if marks × outcomes is this small
# With more data the evidence is clearer, so fewer updates of the penalties suffice, with fewer steps each.
WORK = 9e7  # the budget, in tokens × outcomes × passes over them
MIN_ROUNDS, MAX_ROUNDS = 3, 5  # updates of the penalties
MIN_STEPS, MAX_STEPS = 6, 10  # of L-BFGS in each round
FIXED_PENALTY_ROUNDS, FIXED_PENALTY_STEPS = 20, 25  # at most
NOTABLE_CHANGE = 0.5  # in the log-likelihood: it moves the AIC by 1


@dataclass(frozen=True)
class LogLinear(Model):
    """A log-linear model of the next outcome, whose effects read as odds ratios.

    It is a multinomial logistic regression on named terms of the prefix, and on covariates. Each term names
    something that the next outcome may depend on:

    - `"previous"`: the last symbol. With it, the other terms may act differently after each symbol.
    - `"history"`: the two symbols before the last, and the one before the present run.
    - `"position"`: the step.
    - `"duration"`: how long the present symbol has lasted.
    - `"seen"`: which symbols have occurred so far, and how often.
    - `"recency"`: how long ago that outcome last occurred, in steps and in different symbols.
    - `"repeat"`: what followed the longest earlier match of the present ending.

    `fit` returns a `LogLinearDistribution`. It takes up to 1,000 outcomes.

    Args:
        terms: The names of the terms to use. A covariate is a term by its own name, and an input that is
            one category is the term `"given"`. None uses all of those above, and every covariate.
        penalty: The ridge penalty on the weights; 0 is maximum likelihood. None learns penalties for each
            term from the training data, which shrinks a term that adds nothing towards zero.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.LogLinear(["previous", "duration"]).fit(["aaabaaab", "aaab"] * 10)
        >>> fitted.predict_next("aaa").idxmax()
        'b'
    """

    terms: Sequence[str] | None = None
    penalty: float | None = None

    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "add terms",
        "overfit": "drop terms",
        "undersmoothed": "let it learn the penalty",
        "oversmoothed": "let it learn the penalty",
    }
    libraries = ("scipy.linalg",)

    def __post_init__(self) -> None:
        check_number("penalty", self.penalty, at_least=0, optional=True)
        if self.terms is None:
            return
        is_list = isinstance(self.terms, Iterable) and not isinstance(self.terms, str)
        terms = tuple(self.terms) if is_list else ()
        if not is_list or not all(isinstance(name, str) for name in terms):
            raise SeqprobError(
                f"terms is a list of names, such as ['previous', 'seen'], not {self.terms!r:.60}."
            )
        object.__setattr__(self, "terms", tuple(dict.fromkeys(terms)))

    def without_input(self) -> Model:
        if self.terms is None:
            return Blind(self)
        return replace(self, terms=[name for name in self.terms if name in TERMS])

    def unregularised(self) -> LogLinear:
        return replace(self, penalty=0.01 if self.penalty is None else min(self.penalty, 0.01))

    def remedied(self, train: Encoded) -> dict[str, Model]:
        learned = {fault: {"penalty": None} for fault in ("undersmoothed", "oversmoothed")}
        used = TERMS if self.terms is None else self.terms
        fewer = {"overfit": {"terms": ["previous"] if len(used) > 1 else []}}
        more = {} if self.terms is None else {"too simple": {"terms": [*used, *TERMS]}}
        return variants(self, learned | fewer | more)

    def expected_seconds(self, train: Encoded) -> float:
        return 1 + 2e-6 * len(train.tokens) * len(train.vocabulary)

    @one_thread()
    def estimate(self, train: Encoded, valid: Encoded | None, seed: int) -> LogLinearDistribution:
        from seqprob.models.loglinear.cells import Merger
        from seqprob.models.loglinear.facts import Facts
        from seqprob.models.loglinear.fitting import RidgeFit

        _check_size(train)
        terms = terms_for(self, train)
        data = train if train.paths else _merged(train, terms.coding.matrix(train))
        covariates, spells = terms.coding.spells(data)
        facts = Facts.of(data, spells)
        _check_seen(terms, facts)
        merger = Merger(terms, facts, covariates, data.tokens)
        cells = merger.cells([*terms.names, *merger.columns])
        design, size = cells.design, facts.own.size
        if design.split > max(MOST_WHOLE, size):
            most = max(FEWEST_KEPT, size * BYTES_PER_CELL // BYTES_PER_WEIGHT)
            design.keep_commonest(most, cells.sums(data.token_weights))
        require_memory(
            BYTES_PER_WEIGHT * len(design.block_of),
            f"A LogLinear model of {len(design.block_of):,} weights",
            "Use fewer terms or covariates, or a smaller vocabulary (min_count).",
        )
        fit = RidgeFit(design, data.tokens[cells.firsts], cells.sums(Tally.of(data).weights), seed)
        history: list[dict[str, float]] = []
        freedom, interrupted = 0.0, False
        try:
            for effective_parameters in self._rounds(fit):
                freedom = effective_parameters
                history.append({"step": len(history) + 1, "train_nats": fit.loss / data.token_count})
        except KeyboardInterrupt:
            interrupted = True
        fitted = LogLinearDistribution(
            train.vocabulary,
            terms,
            design.keys,
            read_only(fit.coefficients),
            fit.penalties,
            freedom,
            LazyEffects(train),
            LazyErrors(train),
        )
        return fitted.annotated(history=history, interrupted=interrupted)

    def _rounds(self, fit: RidgeFit) -> Iterator[float]:
        """Fit, and after each round yield the effective number of parameters, or 0 if it is not known."""
        passes = WORK / (fit.residuals.size + 4 * len(fit.coefficients))
        rounds = int(np.clip(passes / 30, MIN_ROUNDS, MAX_ROUNDS))
        steps = int(np.clip(passes / 7, MIN_STEPS, MAX_STEPS))
        if self.penalty is None:
            for _ in range(rounds):
                fit.minimise(steps, 1e-3)
                effective = fit.effective_parameters(steps)
                fit.update_penalties(effective)
                yield effective.total
            fit.minimise(3 * steps // 2, 1e-3)
            yield effective.total
            return
        for _ in range(FIXED_PENALTY_ROUNDS):
            before = fit.loss
            if fit.minimise(FIXED_PENALTY_STEPS, 1e-10):
                break
            yield 0.0
        else:
            if (change := abs(fit.loss - before)) > NOTABLE_CHANGE:
                warn(
                    f"LogLinear with penalty={self.penalty:g} did not converge: its last steps still changed "
                    f"the log-likelihood by {change:,.1f}, so its effects, AIC and BIC are rough. It "
                    "converges sooner with a larger penalty or fewer terms."
                )
        yield fit.effective_parameters(4 * steps).total if self.penalty else 0.0


def terms_for(model: LogLinear, train: Encoded) -> Terms:
    """The model's terms, with the levels that this data gives them."""
    from seqprob.models.loglinear.terms import Terms

    wanted = [name for name in model.terms or () if name not in TERMS]
    available = {term_of(name): name for name in [*offered(train), *train.changing_names]}
    if absent := [name for name in wanted if name not in available]:
        close = get_close_matches(absent[0], [*TERMS, *available], 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise SeqprobError(
            f"There is no term or covariate {absent[0]!r}.{hint} The terms are {listed(TERMS)}. "
            f"The data's covariates are {listed(list(available)) or 'none':.300}."
        )
    if model.terms is None and train.given is not None and not available:
        warn("LogLinear takes covariates or one category, so it ignores these inputs.")
    covariates = list(available if model.terms is None else wanted)
    coding = CovariateCoding.learn(train, [available[name] for name in covariates])
    if len(covariates) > 1:
        matrix, spells = coding.spells(train)
        later = np.unique(spells[train.positions >= train.lag])  # before that, all that change are empty
        coding.warn_if_collinear(matrix[later] if train.paths and len(later) else matrix)
    if model.penalty is None:
        coding = coding.with_splines(train)
    names = [name for name in TERMS if model.terms is None or name in model.terms]
    return Terms(names, train.vocabulary, coding, *_positions(train), model.penalty)


def _check_size(train: Encoded) -> None:
    outcomes, fix = len(train.vocabulary), "Use a smaller vocabulary (min_count), or NGram or RNN."
    if outcomes > MOST_OUTCOMES:
        raise SeqprobError(
            f"LogLinear has weights for every pair of outcomes, so it takes up to {MOST_OUTCOMES:,}, and "
            f"there are {outcomes:,}. {fix}"
        )
    what = f"LogLinear on {len(train.tokens):,} tokens of {outcomes:,} outcomes"
    require_memory(BYTES_PER_CELL * len(train.tokens) * outcomes, what, fix)


def _check_seen(terms: Terms, facts: Facts) -> None:
    """`seen` adds up all that a sequence has shown, once for each previous symbol in that sequence."""
    if "seen" not in terms.names:
        return
    groups = facts.sequences * terms.size + terms.strata(facts)
    lasts = -1 - np.unique(groups[::-1], return_index=True)[1]
    marks, (tokens, outcomes) = int(facts.counts[lasts].sum()), facts.counts.shape
    if marks > MOST_MARKS * tokens and marks * outcomes > SMALL_WORK:
        others = [name for name in terms.names if name != "seen"]
        raise SeqprobError(
            f"These sequences hold so many different symbols that the term 'seen' would add up "
            f"{math.ceil(marks / tokens):,} contexts for each token, and the limit is {MOST_MARKS}. Leave it "
            f"out, as in terms={others}, or use shorter sequences or a smaller vocabulary (min_count)."
        )


def _positions(train: Encoded) -> tuple[Ints, Sequence[str]]:
    """Where each level of `position` begins, and the levels' names if they are a panel's columns."""
    longest = int(train.lengths.max())
    if design_of(train).is_text:  # its pieces start at arbitrary places, so position means nothing
        return np.array([0]), ()
    names = train.step_names[:longest] if len(train.step_names) >= longest else ()
    is_regular = is_panel(train.lengths, train.weights) and train.weights.sum() >= FEW_SEQUENCES
    if (names or is_regular) and longest <= LONGEST_PANEL:
        return np.arange(longest), names
    # Each of the first steps, and then levels that widen by a quarter.
    edges = np.unique(np.floor(1.25 ** np.arange(1 + math.log(longest, 1.25))).astype(np.int64))
    return np.union1d(np.arange(min(longest, 8)), edges[edges < longest]), ()


def _merged(train: Encoded, covariates: Floats) -> Encoded:
    """Merge equal rows and sort them: the fit is quicker, and the same for copies as for weights."""
    if not scored(train).all():
        return train
    keys = train.row_keys()
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    copies = np.array([ranks[key] for key in keys])
    order = np.lexsort([*covariates.T[::-1], copies])
    is_new = np.diff(copies[order], prepend=-1) != 0
    is_new[1:] |= np.diff(covariates[order], axis=0).any(axis=1)
    firsts, weights = order[is_new], np.bincount(is_new.cumsum() - 1, train.weights[order]).astype(np.float64)
    return train.take(firsts).replaced(weights=weights, shares=None)

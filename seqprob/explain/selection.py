"""Which terms drive the sequences: forward selection on held-out gain, with a limit on false findings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr, stdtr

from seqprob.data.observations import Observations
from seqprob.explain.counting import Deepening
from seqprob.explain.covariates import Residuals, TransitionTests
from seqprob.explain.folds import Folding
from seqprob.explain.steps import ALPHA, DEEPEST, Selection, Step
from seqprob.explain.stepwise import Stage, Stepwise
from seqprob.explain.within import Redraws
from seqprob.metrics.paired import Estimate
from seqprob.models.loglinear.names import INDIVIDUAL, PAST
from seqprob.models.loglinear.terms import Terms
from seqprob.utils.arrays import Floats

LEAST_GAIN, LEAST_TOTAL = 5e-5, 1.0  # nats per token, and in all; less may be the optimiser's error
# Two folds that gain from a chance pattern gain together, since each is in the other's training data.
# At worst that doubles the variance.
SHARED_TRAINING = 2**0.5
CLOSE = 0.5  # a trial may understate a gain by this factor
SINGLE_SHARE = 0.8  # of ALPHA, for single transitions; the tests of gains would leave more of it unused
# Within sequences, in standard errors. A fitted term overstates its room, so it is refuted only if its score
# is far short of half of that. Where individuals differ, a term must be confirmed if it has ample room; or
# any room at all, if it gains less than they do.
SHORTFALL, ENOUGH_ROOM, ANY_ROOM = 2.0, 3.3, 0.5


def _t_test(folding: Folding, gain: Estimate, signal: Estimate, seen: Observations, tests: float) -> Step:
    """The one-sided t-test of `signal`, with Bonferroni's correction for this many `tests`.

    The p-value is never below the gain's own two-sided one, so that what is found has an interval above zero.
    """

    def tail(difference: Estimate, widening: float, among: Observations) -> float:
        ratio = difference.mean / (widening * difference.error) if difference.error else math.inf
        return float(stdtr(max(among.effective_count - 1, 1), -ratio))

    if not gain.mean > max(LEAST_GAIN, LEAST_TOTAL / seen.token_count):
        return Step(gain, 1.0)
    own = 2 * tail(gain, 1, folding.observations)
    return Step(gain, min(max(tests * tail(signal, SHARED_TRAINING, seen), own), 1.0))


def select(terms: Terms, folding: Folding, seed: int) -> Selection:
    search = _Search(terms, folding, seed)
    while search.rest and (stage := search.best_addition()):
        search.stages[-1].trials.clear()  # they are large
        search.stages.append(stage)
    return search.selection()


class _Search:
    """Every term is tried on top of `previous`, since it may act differently after each symbol."""

    def __init__(self, terms: Terms, folding: Folding, seed: int) -> None:
        self.folding, self.models = folding, Stepwise(terms, folding, seed)
        self.redraws, self.single = Redraws(self.models), TransitionTests(folding, terms.coding, seed)
        self.stages, self.ordered = [self.models.chain], [name for name in terms.names if name != "previous"]
        names = [*self.ordered, INDIVIDUAL, *self.single.columns]
        self.steps = dict.fromkeys(names, Step(Estimate(math.inf, 0, 0), 1.0))
        self.covariates = [name for name in self.single.columns if name not in self.single.naming]
        self.tests = (len(names) + 1) / (1 - SINGLE_SHARE * bool(self.covariates))
        self.single_tests = len(self.covariates) / SINGLE_SHARE
        # These would take a covariate's effect for their own, so they wait until no covariate is significant.
        self.absorbing = [name for name in names if name == INDIVIDUAL or name in self.single.naming]
        self.residuals: Residuals
        self.room = dict.fromkeys(self.ordered, 0.0)  # the most that each term has had
        self.significant = set[str]()  # in any round
        self.mimics: dict[str, Step] = {}  # gained when pooled, but only as individuals would

    @property
    def rest(self) -> list[str]:
        return [name for name in self.steps if name not in self.stages[-1].names]

    def gain_test(self, name: str, new: Floats, old: Floats) -> Step:
        """Whether one model beats another, from their held-out log-probabilities, (tokens, outcomes).

        With r(k) = log new(k) − log old(k), the score of a token x is r(x) − Σ_k old(k) r(k), which has mean
        zero if the old model is true. If the new one is, its mean is about twice the gain.
        """
        folding = self.folding
        scores, reference = folding.at_tokens(new), folding.at_tokens(old)
        expected = np.einsum("tk,tk->t", np.exp(old), new - old)
        # If groups do not differ, their sequences are independent.
        seen = folding.sequences if name == INDIVIDUAL else folding.observations
        signal = folding.gain(scores - expected, reference, seen)
        return _t_test(folding, folding.gain(scores, reference), signal, seen, self.tests)

    def adds(self, base: Stage, name: str) -> Step:
        return self.gain_test(name, self.models.trial(base, name).held_out, base.held_out)

    def tested(self, name: str, rival: float) -> Step:
        """A term on top of the last stage, by every test that applies. `rival` is the individuals' gain."""
        base = self.stages[-1]
        step = self.adds(base, name)
        if name in self.covariates:
            # The folds share a covariate's own units, so there a gain may come from knowing the unit.
            step = step._replace(p_value=1.0) if name in self.single.owners else step
            single = min(self.single_tests * self.single.p_value(name, self.residuals), 1.0)
            return step if step.found or step.p_value <= single else Step(step.gain, single, is_local=True)
        if name not in self.ordered:
            return step
        within, tests = self.redraws.test(self.models.trial(base, name)), len(self.ordered) + 2
        self.room[name] = max(self.room[name], within.room)
        step = step._replace(within=min(tests * float(ndtr(-within.score / SHARED_TRAINING)), 1.0))
        # Where individuals differ, the pool's gains mislead: those who stay long are those who seldom leave,
        # so a rising rate can vanish or pass for another term. A clearer trend within sequences comes first.
        trend = tests * float(ndtr(-abs(self.redraws.trend)))
        is_first = all(self.steps[each].is_local for each in base.names if each in self.ordered)
        is_trend = bool(rival) and trend < ALPHA and is_first
        if is_trend and name == "duration" and not (step.found and step.within < ALPHA):
            return Step(step.gain, trend, trend, is_local=True)
        is_outdone = is_trend and name not in ("duration", "position") and trend < step.within
        enough = math.inf if not rival else ENOUGH_ROOM if step.gain.mean > rival else ANY_ROOM
        has_failed = within.room / 2 - within.score > SHORTFALL or self.room[name] > enough
        if step.found and (is_outdone or (has_failed and step.within >= ALPHA)):
            self.mimics[name] = step
            return step._replace(p_value=1.0 if is_outdone else step.within)
        return step

    def best_addition(self) -> Stage | None:
        """Add the significant term with the largest gain, if any. `steps` is updated for each term tried.

        A term's gain seldom grows as others enter, so one whose last gain was below the leader's is skipped.
        One that a term of the past may have to give way to need only be close.
        """
        base, steps, rest = self.stages[-1], self.steps, self.rest
        if self.covariates and not set(self.absorbing) & set(base.names):
            found = [name for name in base.names if name in self.single.columns]
            self.residuals = self.single.residuals(np.mean(base.probabilities(), axis=0), found)
        steps |= {name: self.adds(base, name) for name in self.absorbing if name in rest}
        rival = max([steps[name].gain.mean for name in self.absorbing if steps[name].found], default=0)
        leaders, refuted = list[str](), list[Step]()
        for name in sorted(set(rest) - set(self.absorbing), key=lambda name: (-steps[name].gain.mean, name)):
            lead = max((steps[each].strength[0] for each in leaders), default=-math.inf)
            if steps[name].gain.mean > lead * (1 if name in PAST else CLOSE):
                earlier = self.mimics.get(name)
                steps[name] = self.tested(name, rival)
                leaders += [name] * steps[name].found
                refuted += [self.mimics[name]] if self.mimics.get(name) is not earlier else []
        if not any(steps[name].found for name in self.covariates if name in rest):
            leaders += [name for name in self.absorbing if name in rest and steps[name].found]
        if not leaders and refuted and INDIVIDUAL in rest:  # it is found in their place
            steps[INDIVIDUAL] = Step(steps[INDIVIDUAL].gain, min(step.p_value for step in refuted))
            leaders = [INDIVIDUAL]
        self.significant |= set(leaders)
        return self.best_of(sorted(leaders, key=lambda name: steps[name].strength, reverse=True))

    def best_of(self, names: Sequence[str]) -> Stage | None:
        """If the leader would shut a close term out, their full fits decide between them."""
        if not names:
            return None
        base, steps, (leader, *others) = self.stages[-1], self.steps, names

        def refitted(name: str) -> Stage:
            trial = self.models.trial(base, name)
            stage = trial if steps[name].is_local else self.models.refitted(trial)
            if not (step := self.gain_test(name, stage.held_out, base.held_out)).found:
                return trial
            if not steps[name].is_local:
                steps[name] = step._replace(within=steps[name].within)
            return stage

        close = [name for name in others if steps[name].strength[0] > CLOSE * steps[leader].gain.mean > 0]
        # The past gives a covariate away, and would take its effect for its own.
        if leader in PAST and (covariates := [name for name in close if name in self.covariates]):
            return self.best_of(covariates)
        if leader == "history" and "position" in self.rest:
            # The start is among the symbols of a history, so that knows the first steps' positions.
            placed = refitted("position") if "position" in others else self.models.trial(base, "position")
            if not (step := self.adds(placed, leader)).found:
                steps[leader] = step._replace(within=steps[leader].within)
                return placed if "position" in others else self.best_of(others)
        if leader == "position":  # nor may a history take its place by winning a tie
            close = [name for name in close if name != "history"]
        best = refitted(leader)
        for name in close:
            if not self.adds(best, name).found:
                other, at_tokens = refitted(name), self.folding.at_tokens
                lead = self.folding.gain(at_tokens(other.held_out), at_tokens(best.held_out))
                # Within a standard error, the term of the past that makes fewer distinctions is preferred.
                finer = np.sign(other.rows.max() - best.rows.max()) * ({name, best.names[-1]} <= set(PAST))
                best = other if lead.mean > finer * lead.error else best
        return best

    def selection(self) -> Selection:
        steps, known = self.steps, {frozenset(stage.names): stage.held_out for stage in self.stages}

        @cache
        def held_out(*names: str) -> Floats:
            return (
                known[frozenset(names)] if frozenset(names) in known else self.models.fitted(names).held_out
            )

        def step(name: str, above: Sequence[str]) -> Step:
            return self.gain_test(name, held_out(*above, name), held_out(*above))

        # `previous` comes first, unless it only stands in for a stronger cause.
        order, first = list(self.stages[-1].names[1:]), step("previous", [])
        place = 0
        is_weaker = bool(order) and first.gain.mean < steps[order[0]].gain.mean
        if order and (not first.found or (is_weaker and first.gain.mean < step(order[0], []).gain.mean)):
            place = 1 if step("previous", order[:1]).found else len(order)
        steps["previous"] = step("previous", order[:place])
        is_crossed = steps["previous"].found
        for number, name in enumerate(order[:place]):
            # A term that acts mainly with the previous symbol keeps the evidence on which it entered.
            own = step(name, order[:number])
            if own.found and own.gain.mean > CLOSE * steps[name].gain.mean and not steps[name].is_local:
                steps[name] = own._replace(within=steps[name].within)
            else:
                is_crossed = True
        if steps["previous"].found:
            order.insert(place, "previous")
        others = sorted(steps.keys() - set(order), key=lambda name: (-steps[name].gain.mean, name))
        differ = [name for name in self.absorbing if name in order]
        mimics = [name for name in others if name in self.mimics and differ]
        columns = {name: own.column for name, own in self.single.owners.items() if name in self.covariates}
        few = dict.fromkeys(filter(self.single.is_permuted, self.covariates), "")
        units = {name: (column, self.single.size(name)) for name, column in (few | columns).items()}
        return Selection(
            {name: steps[name] for name in order + others},
            self.folding.nats(held_out()),
            self.folding.nats(held_out(*order)),
            self.memory(first, order),
            [name for name in others if name in self.significant and name not in [*mimics, INDIVIDUAL]],
            mimics,
            units,
            self.redraws.trend,
            is_crossed,
        )

    def memory(self, first: Step, found: Sequence[str]) -> list[Step]:
        """What each further symbol of history adds to the deepest chain found so far.

        It stops after two with no clear gain. If no term of the past was found, no depth beyond the first is.
        """
        base = [stage for stage in self.stages if not set(stage.names) & set(PAST)][-1]
        for name in ("position", INDIVIDUAL):
            base = self.models.trial(base, name) if name in found and name not in base.names else base
        folding, deepest = self.folding, min(DEEPEST, int(self.folding.data.lengths.max()) - 1)
        chains, best, steps = Deepening(folding, base.probabilities()), base.held_out, [first][:deepest]
        for held_out in chains.trials(deepest):
            gain = folding.gain(folding.at_tokens(held_out), folding.at_tokens(best))
            if not set(found) & set(PAST):
                return [first, Step(gain, 1.0)]
            steps.append(_t_test(folding, gain, gain, folding.observations, DEEPEST))
            if steps[-1].found:
                best = held_out
                chains.keep()
            elif len(steps) > 2 and not any(step.strength[0] for step in steps[-2:]):
                break
        return steps

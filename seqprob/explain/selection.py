"""Which terms drive the sequences: forward selection on held-out gain, with a limit on false findings."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from seqprob.explain.folds import Folding, out_of_fold
from seqprob.metrics.paired import CONFIDENCE, Estimate
from seqprob.models.counts import Markov, NGram
from seqprob.models.loglinear.names import term_of
from seqprob.utils.arrays import Floats

if TYPE_CHECKING:
    from seqprob.models.loglinear.stepwise import Stage, Stepwise
    from seqprob.models.loglinear.terms import Terms

ALPHA = 1 - CONFIDENCE
LEAST_GAIN, LEAST_TOTAL = 5e-5, 1.0  # nats per token, and in all; less may be the optimiser's error
# Two folds that gain from a chance pattern gain together, since each is in the other's training data.
# At worst that doubles the variance.
SHARED_TRAINING = 2**0.5
CLOSE = 0.5  # a trial may understate a gain by this factor
DEEPEST = 10  # steps back


class Step(NamedTuple):
    gain: Estimate
    p_value: float

    @property
    def found(self) -> bool:
        return self.p_value < ALPHA


class Selection(NamedTuple):
    steps: dict[str, Step]  # of each term: those found, in order of entry, and then the others
    memoryless_nats: float
    nats: float  # of the terms found
    displaced: Sequence[str] = ()  # terms that were significant until another entered

    @property
    def found(self) -> list[str]:
        return [name for name, step in self.steps.items() if step.found]


def _score_test(folding: Folding, new: Floats, old: Floats, tests: int) -> Step:
    """Whether one model beats another, from their held-out log-probabilities, (tokens, outcomes).

    With r(k) = log new(k) − log old(k), the score of a token x is r(x) − Σ_k old(k) r(k), which has mean zero
    if the old model is true. If the new one is, its mean is about twice the gain, so it has more power.
    """
    scores, reference = folding.at_tokens(new), folding.at_tokens(old)
    expected = np.sum(np.exp(old) * (new - old), axis=1)
    return _t_test(
        folding, folding.gain(scores, reference), folding.gain(scores - expected, reference), tests
    )


def _t_test(folding: Folding, gain: Estimate, signal: Estimate, tests: int) -> Step:
    """The one-sided t-test of `signal`, with Bonferroni's correction for this many `tests`.

    The p-value is never below the gain's own two-sided one, so that what is found has an interval above zero.
    """
    from scipy.special import stdtr

    def tail(difference: Estimate, widening: float) -> float:
        ratio = difference.mean / (widening * difference.error) if difference.error else math.inf
        return float(stdtr(max(folding.observations.effective_count - 1, 1), -ratio))

    if not gain.mean > max(LEAST_GAIN, LEAST_TOTAL / folding.data.token_count):
        return Step(gain, 1.0)
    return Step(gain, min(max(tests * tail(signal, SHARED_TRAINING), 2 * tail(gain, 1)), 1.0))


def select(terms: Terms, folding: Folding, seed: int) -> Selection:
    """Every term is tried on top of `previous`, since it may act differently after each symbol."""
    from seqprob.models.loglinear.stepwise import Stepwise

    models = Stepwise(terms, folding.data, folding.folds, seed)
    rest = [name for name in terms.names if name != "previous"]
    rest += [term_of(covariate.name) for covariate in terms.coding.covariates]
    count, stages = len(rest) + 1, [models.fitted(["previous"])]
    steps = dict.fromkeys(rest, Step(Estimate(math.inf, 0, 0), 1.0))

    significant = set[str]()
    while rest and (stage := _best_addition(models, folding, stages[-1], rest, steps, count)):
        significant |= {name for name in rest if steps[name].found}
        stages[-1].trials.clear()  # they are large
        stages.append(stage)
        rest.remove(stage.names[-1])
    known = {frozenset(stage.names): stage.held_out for stage in stages}

    @cache
    def held_out(*names: str) -> Floats:
        return known[frozenset(names)] if frozenset(names) in known else models.fitted(names).held_out

    def step(name: str, above: Sequence[str]) -> Step:
        return _score_test(folding, held_out(*above, name), held_out(*above), count)

    # `previous` comes first, unless it only stands in for a stronger cause.
    order, first = list(stages[-1].names[1:]), step("previous", [])
    place = 0
    if order and (
        not first.found or first.gain.mean < min(steps[order[0]].gain.mean, step(order[0], []).gain.mean)
    ):
        place = 1 if step("previous", order[:1]).found else len(order)
    if (own := step("previous", order[:place])).found:
        order.insert(place, "previous")
    else:
        steps["previous"] = own
    found = {name: step(name, order[:number]) for number, name in enumerate(order)}
    # A term that acts only together with the previous symbol keeps the evidence on which it entered.
    found = {name: own if own.found else steps[name] for name, own in found.items()}
    others = sorted(steps.keys() - found.keys(), key=lambda name: (-steps[name].gain.mean, name))
    ranked = found | {name: steps[name] for name in others}
    displaced = [name for name in others if name in significant]
    return Selection(ranked, folding.nats(held_out()), folding.nats(held_out(*order)), displaced)


def _best_addition(
    models: Stepwise, folding: Folding, base: Stage, names: Sequence[str], steps: dict[str, Step], tests: int
) -> Stage | None:
    """Add the significant term with the largest gain, if any. `steps` is updated for each term tried.

    A term's gain seldom grows as others enter, so one whose last gain was below the leader's is skipped.
    """

    def test(new: Stage, old: Stage = base) -> Step:
        return _score_test(folding, new.held_out, old.held_out, tests)

    def refitted(name: str) -> Stage:
        trial = models.trial(base, name)
        stage = models.refitted(trial)
        if not (step := test(stage)).found:
            return trial
        steps[name] = step
        return stage

    gains: dict[str, float] = {}  # of the significant trials
    for name in sorted(names, key=lambda name: -steps[name].gain.mean):
        if not gains or steps[name].gain.mean > max(gains.values()):
            steps[name] = test(models.trial(base, name))
            if steps[name].found:
                gains[name] = steps[name].gain.mean
    if not gains:
        return None
    leader, *others = sorted(gains, key=lambda name: -gains[name])
    best = refitted(leader)
    # If the leader would shut a close term out, their full fits decide between them.
    for name in others:
        if gains[name] > CLOSE * gains[leader] and not test(models.trial(best, name), best).found:
            best = max(best, refitted(name), key=lambda stage: steps[stage.names[-1]].gain.mean)
    return best


def memory(folding: Folding, seed: int) -> list[Step]:
    """What each further symbol of history adds to the deepest chain found so far, by smoothed n-grams.

    It stops after two that add nothing.
    """

    def scores(depth: int) -> Floats:
        model = NGram(n=depth + 1, discount="tuned") if depth else Markov(order=0)
        return out_of_fold(model, folding.pairs, folding.observations, seed)

    steps, best = list[Step](), scores(0)
    deepest = min(DEEPEST, int(folding.data.lengths.max()) - 1)
    while len(steps) < deepest and (len(steps) < 3 or steps[-1].found or steps[-2].found):
        own = scores(len(steps) + 1)
        gain = folding.gain(own, best)
        steps.append(_t_test(folding, gain, gain, DEEPEST))
        best = own if steps[-1].found else best
    return steps

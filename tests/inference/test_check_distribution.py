import numpy as np
import pytest
from toy_distributions import Arbitrary, Chain, Listed, Tags, independent

import seqprob as sp
from seqprob.testing import check_distribution

ABC = sp.Vocabulary("abc")
TABLE = np.random.default_rng(0).dirichlet(np.ones(5), size=6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (Chain(ABC, TABLE), None),
        (Listed(ax=0.3, ay=0.3, b=0.4), None),
        (Listed(_=1.0), None),
        (independent(sp.Vocabulary([], unknown=False), [1.0]), None),
        (Arbitrary(sp.Vocabulary(["the", "cat"], unit="word")), None),
        (Arbitrary(sp.Vocabulary([1, "1"], unit=None, end=False, unknown=False)), None),
        (Arbitrary(sp.Vocabulary(["yes", "no"], unit="label", end=False)), None),
        (Arbitrary(ABC), ["x", "y"]),
        (Tags(sp.Vocabulary("abc", end=False)), ["", "x", "xyz"]),
        (Tags(sp.Vocabulary(["yes", "no way", ""], unit="label", end=False)), ["x", "y"]),
    ],
)
def test_lawful_distributions_pass(fitted, given, seed):
    check_distribution(fitted, given=given, seed=seed)


class Leaky(Chain):
    def next_log_probs(self, state):
        return super().next_log_probs(state) - 0.001 * (state == ABC.unknown_id)[:, None]


class SinglePrecision(Chain):
    def next_log_probs(self, state):
        return super().next_log_probs(state).astype(np.float32)


class NotANumber(Chain):
    def next_log_probs(self, state):
        return np.where(state[:, None] == 1, np.nan, super().next_log_probs(state))


class Overwriting(Chain):
    def advance(self, state, rows, outcomes):
        state[rows] = outcomes
        return np.array(outcomes)


class IgnoresRows(Arbitrary):
    def advance(self, state, rows, outcomes):
        return super().advance(state, np.sort(rows), outcomes)


class SharedBuffer(Chain):
    """Like a cache that is appended to in place: two branches of one state collide."""

    def start(self, n, given=None):
        return {}, super().start(n)

    def next_log_probs(self, state):
        return super().next_log_probs(state[1])

    def advance(self, state, rows, outcomes):
        buffer = state[0].setdefault(len(rows), np.empty(len(rows), dtype=int))
        buffer[:] = outcomes
        return {}, buffer


class FirstInputOnly(Arbitrary):
    def start(self, n, given=None):
        return super().start(n, given[:1] * n)


class ForgetsTheEnd(Chain):
    def score_tokens(self, data):
        return np.where(data.tokens == ABC.end_id, 0, super().score_tokens(data))


class CarriesStateOver(Chain):
    def score_tokens(self, data):
        return np.log(self.table[np.r_[-1, data.tokens[:-1]], data.tokens])


class Sharpened(Chain):
    def sample(self, n=1, **options):
        return super().sample(n, temperature=0.5, **options)


class Unseeded(Chain):
    def sample(self, n=1, *, seed, **options):
        return super().sample(n, **options)


class SavesCarelessly(Chain):
    def to_arrays(self):
        return {"table": self.table[::-1]}


@pytest.mark.parametrize(
    ("broken", "law"),
    [
        (Leaky(ABC, TABLE), "sum to one"),
        (SinglePrecision(ABC, TABLE), "float64"),
        (Chain(sp.Vocabulary("ab"), TABLE), "shape"),
        (Chain("abc", TABLE), "Vocabulary"),
        (NotANumber(ABC, TABLE), "NaN"),
        (Overwriting(ABC, TABLE), "unchanged"),
        (IgnoresRows(ABC), "reorders"),
        (SharedBuffer(ABC, TABLE), "own prefix"),
        (FirstInputOnly(ABC), "input alone"),
        (ForgetsTheEnd(ABC, TABLE), "score_tokens must agree"),
        (CarriesStateOver(ABC, TABLE), "score_tokens must agree"),
        (Sharpened(ABC, TABLE), "samples must match"),
        (Unseeded(ABC, TABLE), "same seed"),
        (SavesCarelessly(ABC, TABLE), "saved copy"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_broken_distributions_fail_the_law_that_they_break(broken, law):
    with pytest.raises(AssertionError, match=law):
        check_distribution(broken, given=["x", "y"])


def test_a_conditional_distribution_needs_inputs():
    with pytest.raises(sp.SeqprobError, match="given"):
        check_distribution(Tags(sp.Vocabulary("ab", end=False)))

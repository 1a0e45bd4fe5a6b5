"""The part of a cross-validated gap's error that comes from the folds' training on each other."""

from dataclasses import dataclass

import numpy as np
import pytest

import seqprob as sp
from seqprob.compare.fit_noise import FitNoise
from seqprob.compare.plan import make_plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner
from seqprob.metrics.paired import gain

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")


def words(count, length, seed=0):
    return ["".join(row) for row in np.random.default_rng(seed).choice(list("abcd"), (count, length))]


def fitted(data, models, **options):
    plan = make_plan(data, **options)
    return plan, Runner(plan, only_losses=True).fit([Row(str(n), model) for n, model in enumerate(models)])


@dataclass(frozen=True)
class Stubborn(sp.Model):
    """It learns nothing, so every fold gives a token the same score."""

    text: str = "abcd"

    def estimate(self, train, valid, seed):
        return sp.Markov(0).fit([self.text], vocabulary=train.vocabulary)


@pytest.mark.parametrize("folds", [2, 5, 12])
@pytest.mark.parametrize(
    "data",
    [
        sp.Corpus(words(60, 5)),
        sp.Corpus(words(60, 5), weights=np.arange(60) % 7),
        sp.Corpus(words(60, 5), groups=[0] * 5 + [1] * 35 + [2] * 5 + [3] * 5 + [4] * 10),
        sp.Corpus(words(1, 900)),
        sp.Corpus(words(3, 1200), end=False),
    ],
    ids=["rows", "counts", "uneven groups", "text", "three texts"],
)
def test_fits_that_ignore_their_training_data_add_nothing(data, folds):
    plan, rows = fitted(data, [Stubborn("aaabcd"), Stubborn("abbcdd")], folds=folds)
    assert FitNoise(plan, rows).error(*rows) == pytest.approx(0, abs=1e-12)


def test_the_variance_nearly_doubles_if_two_models_differ_only_by_the_noise_of_their_fits():
    """A fold trains on 72% of the data, and 90% of that is in folds that train on it in turn."""
    plan, rows = fitted(sp.Corpus(words(4000, 8), end=False), [sp.Markov(0), sp.Markov(4, pseudocount=1)])
    ranking = Ranking(rows, plan)
    plain = gain(*(ranking.test[row] for row in rows), plan.test)
    assert (ranking.test_gain(*rows).margin / plain.margin) ** 2 == pytest.approx(1.9, abs=0.15)


def test_the_variance_hardly_grows_if_they_truly_differ():
    data = sp.Corpus([word.replace("ab", "aa") for word in words(2000, 8)], end=False)
    plan, rows = fitted(data, [sp.Markov(0), sp.Markov(1)])
    ranking = Ranking(rows, plan)
    plain = gain(*(ranking.test[row] for row in rows), plan.test)
    assert 1 < (ranking.test_gain(*rows).margin / plain.margin) ** 2 < 1.05

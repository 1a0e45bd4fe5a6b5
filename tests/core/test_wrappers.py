"""Every model made of models passes on the hooks of its members."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.combining.weights import cross_fitted_scores, mixing_weights

OWN = sp.Vocabulary("abcxyz")
DATA = encode(sp.Corpus(["ab"]), OWN)


@dataclass(frozen=True)
class Hooked(sp.Model):
    size: int = 1
    work: float = 1
    smoothing: int = 1

    libraries = ("json",)
    remedies: ClassVar = {"too simple": "grow it"}

    def estimate(self, train, valid, seed):
        return sp.Markov(order=self.size).estimate(train, valid, seed)

    def default_vocabulary(self, train):
        return OWN

    def shortened(self, share):
        return replace(self, work=self.work * share)

    def unregularised(self):
        return replace(self, smoothing=0)

    def remedied(self, train):
        return {"too simple": replace(self, size=self.size + 1)}


def members(model):
    return {part for part in model.parts() if isinstance(part, Hooked)}


WRAPPERS = {
    "search": lambda model: sp.Search(model, smoothing=[1], work=[1]),
    "mixture": lambda model: sp.Mixture([model]),
    "stratified": sp.Stratified,
    "generative": lambda model: sp.Classifier(generative=model),
    "nested": lambda model: sp.Mixture([sp.Stratified(sp.Search(model, size=[1]))]),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_hooks_pass_through(name):
    model = WRAPPERS[name](Hooked())
    assert (model.libraries, model.remedies) == (Hooked.libraries, Hooked.remedies)
    assert members(model.shortened(0.5)) == {Hooked(work=0.5)}
    assert members(model.unregularised()) == {Hooked(smoothing=0)}
    assert members(model.remedied(DATA)["too simple"]) == {Hooked(size=2)}
    assert (model.default_vocabulary(sp.Corpus(["ab"])) == OWN) == (name != "generative")
    assert not model.without_input().conditional


def test_the_same_family_without_its_input():
    chain, aware = sp.Markov(by_position=True), sp.Stratified(sp.Markov(by_position=True))
    assert aware.without_input() == chain
    assert sp.Mixture([aware, sp.NGram()]).without_input() == sp.Mixture([chain, sp.NGram()])
    fitted = aware.fit(sp.Corpus(["a", "b"], given=["x", "y"]))
    assert sp.Mixture([fitted, sp.NGram()]).without_input() is None


@pytest.mark.parametrize("model", [sp.EncoderDecoder(width=8, epochs=1), sp.Tagger(width=8, epochs=1)])
def test_a_network_without_its_input_is_its_own_decoder(model):
    data = sp.Corpus(["ab", "ba"] * 10, given=["xy", "yx"] * 10, end=not model.fixed_length)
    aware, blind = model.fit(data), model.without_input().fit(data)
    assert (blind.conditional, blind.architecture.width) == (False, aware.architecture.width)
    sp.testing.check_distribution(blind)


SEEDS = []


@dataclass(frozen=True)
class Seeded(sp.Model):
    def estimate(self, train, valid, seed):
        SEEDS.append(seed)
        return sp.Markov().estimate(train, valid, seed)


@pytest.mark.parametrize(
    ("model", "folds", "count"),
    [(sp.Mixture([Seeded()] * 4), 1, 12), (sp.Mixture([sp.Mixture([Seeded()] * 2), Seeded()]), 2, 18 + 3)],
)
def test_no_two_members_folds_or_repeats_share_a_seed(model, folds, count):
    SEEDS.clear()
    sp.compare(["ab", "ba"] * 20, models=[model], repeats=3, folds=folds)
    assert len(SEEDS) == len(set(SEEDS)) == count


def test_a_mixture_keeps_a_real_chance_for_what_validation_data_did_not_show():
    words = ["anna", "bob", "eve"] * 33
    mixed = sp.Mixture([sp.Empirical(), sp.Markov(order=0)]).fit(words, valid=words)
    assert mixed.weights[1] == pytest.approx(1 / (33 * 13 + 1), rel=0.01)


def test_cross_fitted_weights_never_see_the_sequence_that_they_score():
    valid = encode(sp.Corpus(["a", "b"], end=False), sp.Vocabulary("ab", end=False))
    scores = np.log([[0.9, 0.1], [0.1, 0.9]])
    assert mixing_weights(scores, valid.token_weights) == pytest.approx([0.5, 0.5])
    assert np.exp(cross_fitted_scores(scores, valid, [False, False])) == pytest.approx([0.1, 0.1], abs=1e-3)

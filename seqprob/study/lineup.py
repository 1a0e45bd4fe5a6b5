"""The models that a study tries when it is given none, sized to the data and to the effort."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from seqprob.data.inputs import input_keys, input_kind
from seqprob.model import Model
from seqprob.models.bayes import BayesianHMM, BayesianMarkov
from seqprob.models.combining.mixture import Mixture
from seqprob.models.combining.search import Search
from seqprob.models.conditional import Captioner, Classifier, EncoderDecoder, Stratified, Tagger
from seqprob.models.counts import Empirical, Markov, NGram
from seqprob.models.hmm import HMM
from seqprob.models.neural import RNN, Transformer
from seqprob.models.neural.architecture import LARGE_VOCABULARY
from seqprob.study.entry import Contender
from seqprob.study.parts import Parts

EFFORTS = ("quick", "standard", "thorough")
BLIND = "input-blind"

MOST_CATEGORIES = 100
HMM_STATES = {"quick": [4, 32], "standard": [4, 8, 16, 48, 128], "thorough": [2, 4, 8, 16, 32, 64, 128, 256]}
HMM_WORK = {"quick": 3e8, "standard": 4e9, "thorough": 2e10}  # tokens × states² of one pass
BAYESIAN_TOKENS = {"standard": 500_000, "thorough": 2_000_000}


@dataclass(frozen=True)
class Skipped:
    reason: str


Lineup = dict[str, Contender | Skipped]


def default_lineup(parts: Parts, effort: str) -> Lineup:
    """From the cheapest to the dearest."""
    if parts.train.given is not None:
        return {BLIND: _blind(parts, effort)} | _conditional(parts, effort)
    return _counts(parts, effort) | _hidden(parts, effort) | _neural(effort)


def missing_baseline(models: Mapping[str, Contender], parts: Parts, effort: str) -> dict[str, Contender]:
    """A study with inputs needs a model that ignores them, to tell what they are worth."""
    if parts.train.given is None or BLIND in models or not all(m.conditional for m in models.values()):
        return {}
    return {BLIND: _blind(parts, effort)}


def _ngram(parts: Parts, effort: str) -> Model:
    orders = [2, 3, 4, 5] if len(parts.vocabulary) > LARGE_VOCABULARY else [2, 3, 4, 5, 6, 8, 12]
    longest = max(int(parts.train.lengths.max()) + 1, 2)
    return Search(
        NGram(discount=None if effort == "quick" else "tuned"), n=[n for n in orders if n <= longest]
    )


def _counts(parts: Parts, effort: str) -> Lineup:
    wordy = len(parts.vocabulary) > LARGE_VOCABULARY
    pseudocounts = [0.001, 0.01, 0.1] if wordy else [0.01, 0.1, 1]
    models: Lineup = {
        "empirical": Skipped("one long text never repeats itself whole.")
        if parts.running_text
        else Empirical(),
        "frequencies": Markov(order=0),
        "markov-1": Search(Markov(order=1), pseudocount=pseudocounts),
        "markov": Search(Markov(), order=[2] if wordy else [2, 3, 4], pseudocount=pseudocounts),
        "ngram": _ngram(parts, effort),
    }
    is_panel = not parts.vocabulary.end and not parts.running_text and np.ptp(parts.train.lengths) == 0
    if is_panel:
        models["markov-by-position"] = Search(Markov(by_position=True), order=[1, 2])
    return models


def _hidden(parts: Parts, effort: str) -> Lineup:
    tokens, outcomes, sizes = len(parts.train.tokens), len(parts.vocabulary), HMM_STATES[effort]
    states = [k for k in sizes if k * k <= min(HMM_WORK[effort] / tokens, 4 * tokens)] or sizes[:1]
    if effort == "quick":
        return {"hmm": Search(HMM(restarts=1, iterations=50), states=states)}
    bayesian: Lineup = {
        "bayesian-markov": BayesianMarkov(order=2 if outcomes > LARGE_VOCABULARY else 4, draws=50, steps=50),
        "bayesian-hmm": BayesianHMM(states=min(states[-1], 32), chains=2, draws=40),
    }
    if outcomes > LARGE_VOCABULARY:
        bayesian["bayesian-hmm"] = Skipped(f"with {outcomes:,} outcomes, draws of its tables cost too much.")
    if tokens > BAYESIAN_TOKENS[effort]:
        reason = f"with {tokens:,} tokens, posterior draws cost much and add little."
        bayesian = dict.fromkeys(bayesian, Skipped(reason))
    return bayesian | {"hmm": Search(HMM(), states=states)}


def _neural(effort: str) -> Lineup:
    if effort == "quick":
        return {"lstm": RNN(hidden=128, layers=1).shortened(0.25)}
    if effort == "standard":
        return {"lstm": RNN(), "transformer": Transformer()}
    return {
        "lstm": RNN(),
        "gru": RNN(cell="gru"),
        "transformer": Transformer(),
        "lstm-ensemble": Mixture([RNN()] * 4),
    }


def _blind(parts: Parts, effort: str) -> Model:
    if parts.train.lengths.max() == 1:
        return Markov(order=0)
    return RNN() if parts.vocabulary.end and effort != "quick" else _ngram(parts, effort)


def _conditional(parts: Parts, effort: str) -> Lineup:
    train, share = parts.train, {"quick": 0.3, "standard": 1, "thorough": 2}[effort]
    inputs = train.given or []
    kind = input_kind(inputs[0])
    models: dict[str, Model]
    if kind == "symbols" and train.given_unit == "label" and input_keys(inputs).max() < MOST_CATEGORIES:
        models = {"stratified-ngram": Stratified(_ngram(parts, effort))}
    elif kind == "image" or (kind == "numbers" and np.ndim(inputs[0]) == 1):
        models = {f"captioner-{inject}": Captioner(inject=inject) for inject in ("input", "state")}
    elif train.vocabulary.end:
        architectures = ["attention"] if effort == "quick" else ["context", "attention", "transformer"]
        models = {name: EncoderDecoder(architecture=name) for name in architectures}
    elif np.all(train.lengths == 1):
        generative = Classifier(generative=Search(NGram(), n=[1, 2, 3, 5]))
        models = {"generative-ngram": generative} if kind == "symbols" else {}
        models["classifier"] = Classifier()
    else:
        models = {"tagger": Tagger()}
    return {name: model.shortened(share) for name, model in models.items()}

"""A study's rows: the user's models or, sized to the data and the effort, the default ones."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from seqprob.compare.plan import Plan
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model, spelled
from seqprob.models.bayes import BayesianHMM, BayesianMarkov
from seqprob.models.combining.mixture import Mixture
from seqprob.models.combining.search import GrowingSearch, Search
from seqprob.models.conditional import Captioner, Classifier, EncoderDecoder, Stratified, Tagger
from seqprob.models.counts import ContextTree, Empirical, Markov, NGram
from seqprob.models.hmm import HMM, Automaton
from seqprob.models.loglinear import LogLinear
from seqprob.models.neural import RNN, Transformer
from seqprob.models.neural.architecture import LARGE_VOCABULARY
from seqprob.utils.errors import SeqprobError

EFFORTS = ("quick", "standard", "thorough")
BLIND = "input-blind"

HMM_STATES = {"quick": [4, 32], "standard": [4, 8, 16, 48, 128], "thorough": [2, 4, 8, 16, 32, 64, 128, 256]}
AUTOMATON_STATES = {
    "quick": [4, 16],
    "standard": [4, 12, 32, 64, 128],
    "thorough": [2, 4, 8, 16, 32, 64, 128, 256],
}
HMM_WORK = {"quick": 3e8, "standard": 4e9, "thorough": 2e10}  # tokens × states² of one pass
EM_SETTINGS: dict[str, dict[str, Any]] = {
    "quick": {"restarts": 1, "iterations": 50},
    "standard": {"restarts": 1, "iterations": 100, "tolerance": 5e-5},  # the table shows thousandths
    "thorough": {},
}
HUGE_VOCABULARY = 10_000  # a network then spends most of its time on the weights of rare symbols
LEAN_TOKENS = 300_000  # up to so many, small networks on a short schedule give up little
LOGLINEAR_OUTCOMES = 150
LOGLINEAR_WORK = {"quick": 6e6, "standard": 2e7, "thorough": 1e8}  # tokens × outcomes
BAYESIAN_TOKENS = {"standard": 500_000, "thorough": 2_000_000}


def default_lineup(plan: Plan, effort: str) -> list[Row]:
    """From the cheapest to the costliest."""
    if plan.inputs:
        rows = [_loglinear(plan, effort)] if plan.inputs == "category" else []
        rows += _rows(_conditional(plan, effort))
        return [Row(BLIND, _blind(plan, effort), Role.BASELINE), *rows]
    readable, neural = _loglinear(plan, effort), _rows(_neural(plan, effort))
    rows = [*_counts(plan, effort), readable, *_hidden(plan, effort), _automaton(plan, effort), *neural]
    if not plan.covariates:
        return rows
    aware = [replace(row, name=f"{row.name}-covariates") for row in (readable, neural[0])]
    return [*(replace(row, model=_without_input(row)) for row in rows), *aware]


def own_lineup(models: Any) -> list[Row]:
    """The user's models, by name or in a list."""
    if is_from_another_library(models):
        raise SeqprobError(f"models is a list of models, and {refusal(None, models)}")
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise SeqprobError(f"models is a dict of names and models, or a list of models, not {models!r:.60}.")
    pairs = list(models.items() if isinstance(models, Mapping) else ((None, m) for m in models))
    if not pairs:
        raise SeqprobError("models is empty; leave it out to compare the default line-up.")
    named: dict[str, Contender] = {}
    for name, model in pairs:
        if not isinstance(model, Model | SequenceDistribution):
            raise SeqprobError(refusal(name, model))
        named[_unused(spelled(model) if name is None else str(name), named)] = model
    return _rows(named)


def input_baselines(ranking: Ranking, effort: str) -> tuple[list[tuple[Row, Row]], list[Row]]:
    """Rows that use the input, best first, each with the same model without it.

    With covariates that is every such row, and with other inputs, whose fits are slow, the best alone. Also
    gives the rows that the study lacks for this, still to be fitted.
    """
    plan, taken = ranking.plan, [row.name for row in ranking.rows]
    if not (plan.inputs or plan.covariates):
        return [], []
    blind = [row for row in ranking.finished if not (row.fitted.conditional or row.only_scores)]
    ablations, new = [], list[Row]()
    for row in sorted(ranking.finished, key=ranking.held_out_nats):
        if row.fitted.conditional and (model := _without_input(row)):
            same = (each for each in (*blind, *new) if _are_equal(_without_input(each), model))
            if (twin := next(same, None)) is None:
                name = _unused(f"{row.name} without input" if blind or plan.covariates else BLIND, taken)
                new.append(twin := Row(name, model, Role.BASELINE))
            ablations.append((row, twin))
            if plan.inputs:
                break
    if plan.inputs and not (ablations or blind):
        new.append(Row(_unused(BLIND, taken), _blind(plan, effort), Role.BASELINE))
    return ablations, new


def _without_input(row: Row) -> Model | None:
    return row.model.without_input() if isinstance(row.model, Model) else None


def _rows(models: Mapping[str, Contender]) -> list[Row]:
    rows = [Row(name, model) for name, model in models.items()]
    return [replace(row, role=Role.BLEND) if _mixes_only(row.model, rows) else row for row in rows]


def _mixes_only(model: Contender | None, rows: Sequence[Row]) -> bool:
    return isinstance(model, Mixture) and all(_row_of(member, rows) for member in model.members)


def _row_of(model: Contender, rows: Sequence[Row]) -> Row | None:
    return next((row for row in rows if _are_equal(row.model, model)), None)


def _are_equal(first: object, second: object) -> bool:
    try:
        return first is second or bool(first == second)
    except (ValueError, RuntimeError):  # settings that hold arrays or tensors
        return False


def _unused(name: str, taken: Collection[str]) -> str:
    return next(each for n in count(1) if (each := f"{name} #{n}" if n > 1 else name) not in taken)


def _ngram(plan: Plan, effort: str) -> Model:
    orders = [2, 3, 4, 5] if len(plan.vocabulary) > LARGE_VOCABULARY else [2, 3, 4, 5, 6, 8, 12]
    longest = max(int(plan.train.lengths.max()) + 1, 2)
    return Search(
        NGram(discount=None if effort == "quick" else "tuned"), n=[n for n in orders if n <= longest]
    )


def _counts(plan: Plan, effort: str) -> list[Row]:
    is_large = len(plan.vocabulary) > LARGE_VOCABULARY
    pseudocounts = [0.001, 0.01, 0.1] if is_large else [0.01, 0.1, 1]
    reason = None
    if plan.kind == "text":
        reason = "one long text never repeats itself whole."
    elif plan.has_gaps:
        reason = "sequences with gaps cannot be memorised."
    rows = [
        Row("empirical", None if reason else Empirical(), Role.BASELINE, skipped=reason),
        Row("frequencies", Markov(order=0), Role.BASELINE),
        Row("markov-1", Search(Markov(order=1), pseudocount=pseudocounts)),
        Row("markov", Search(Markov(), order=[2] if is_large else [2, 3, 4], pseudocount=pseudocounts)),
        Row("ngram", _ngram(plan, effort)),
    ]
    if not is_large:  # its leaves share nothing, which does not suit words
        rows.append(Row("context-tree", Search(ContextTree(), pseudocount=[0.05, 0.5])))
    if plan.kind == "panel":
        rows.append(Row("markov-by-position", Search(Markov(by_position=True), order=[1, 2])))
    return rows


def _hidden(plan: Plan, effort: str) -> list[Row]:
    tokens, outcomes, sizes = plan.tokens, len(plan.vocabulary), HMM_STATES[effort]
    states = [k for k in sizes if k * k <= min(HMM_WORK[effort] / tokens, 4 * tokens)] or sizes[:1]
    hmm = Row("hmm", _by_states(HMM(**EM_SETTINGS[effort]), states, effort))
    if effort == "quick":
        return [hmm]
    is_large = outcomes > LARGE_VOCABULARY
    chains, draws, steps = (1, 20, 25) if effort == "standard" else (2, 50, 50)
    chain = Row("bayesian-markov", BayesianMarkov(order=2 if is_large else 4, draws=draws, steps=steps))
    hidden = Row("bayesian-hmm", BayesianHMM(min(states[-1], 32), chains=chains, draws=draws, steps=steps))
    if is_large:
        hidden = Row(
            hidden.name, None, skipped=f"with {outcomes:,} outcomes, draws of its tables cost too much."
        )
    if tokens > BAYESIAN_TOKENS[effort]:
        reason = f"with {tokens:,} tokens, posterior draws cost much and add little."
        chain, hidden = (Row(row.name, None, skipped=reason) for row in (chain, hidden))
    return [chain, hidden, hmm]


def _by_states(model: Model, states: Sequence[int], effort: str) -> Model:
    """A thorough search goes on past a size that gains nothing, since a larger one still may."""
    return (Search if effort == "thorough" else GrowingSearch)(model, states=states)


def _loglinear(plan: Plan, effort: str) -> Row:
    tokens, outcomes = plan.tokens, len(plan.vocabulary)
    if outcomes > LOGLINEAR_OUTCOMES:
        reason = (
            f"with {outcomes:,} outcomes, its weights for every pair of them are too many to fit or read."
        )
    elif tokens * outcomes > LOGLINEAR_WORK[effort]:
        reason = f"{tokens:,} tokens of {outcomes:,} outcomes are too many for the effort {effort!r}."
    else:
        return Row("loglinear", LogLinear())
    return Row("loglinear", None, skipped=reason)


def _automaton(plan: Plan, effort: str) -> Row:
    tokens, outcomes = plan.tokens, len(plan.vocabulary)
    sizes = AUTOMATON_STATES[effort]
    if outcomes > LARGE_VOCABULARY:
        return Row(
            "automaton", None, skipped=f"it would need a table of moves for each of {outcomes:,} outcomes."
        )
    states = [k for k in sizes if k * k <= min(HMM_WORK[effort] / tokens, 4 * tokens / outcomes)] or sizes[:1]
    model = Automaton(**EM_SETTINGS[effort])
    return Row("automaton", _by_states(replace(model, restarts=model.restarts or 2), states, effort))


def _neural(plan: Plan, effort: str) -> dict[str, Model]:
    if effort != "thorough" and plan.tokens <= LEAN_TOKENS and len(plan.vocabulary) < LARGE_VOCABULARY:
        return _lean_networks(plan, effort)
    if effort == "quick":
        is_huge = len(plan.vocabulary) > HUGE_VOCABULARY
        return {"lstm": RNN(hidden=48 if is_huge else 128, layers=1).shortened(0.15 if is_huge else 0.25)}
    if effort == "standard":
        return {"lstm": RNN(), "transformer": Transformer().shortened(0.5)}
    return {
        "lstm": RNN(),
        "gru": RNN(cell="gru"),
        "transformer": Transformer(),
        "lstm-ensemble": Mixture([RNN()] * 4),
    }


def _lean_networks(plan: Plan, effort: str) -> dict[str, Model]:
    """The knee of loss against seconds. On very little data the whole schedule is short already."""
    tokens = plan.tokens
    hidden = 32 * int(np.clip(round(tokens / 27_000), 2, 8))
    if effort == "quick":
        return {"lstm": RNN(hidden=min(hidden, 96), layers=1, learning_rate=0.025).shortened(0.15)}
    share = round(float(np.interp(tokens, [3000, 10_000, 40_000, 80_000], [1, 0.3, 0.3, 0.5])), 2)
    if tokens < 50_000 and (plan.kind == "panel" or "event_times" in plan.train.by_step):
        # In panels and logs the terms hold most of what it would take long to learn. In writing they do not.
        told = Transformer(width=32, layers=2, heads=2, window=32, terms=None, learning_rate=0.02)
        transformer = told.shortened(round(min(share / 1.5, 0.5), 2))
    elif tokens < 50_000:
        narrow = Transformer(width=32 if tokens < 10_000 else 48, layers=2, heads=2, learning_rate=0.01)
        transformer = narrow.shortened(min(max(share, 0.35), 0.5))
    else:
        transformer = Transformer(width=64, layers=2).shortened(0.45)
    if tokens < 120_000:
        lstm = RNN(hidden=hidden, layers=1, learning_rate=0.02).shortened(share)
    else:
        lstm = RNN(hidden=hidden, layers=2, learning_rate=0.015).shortened(0.45)
    return {"lstm": lstm, "transformer": transformer}


def _blind(plan: Plan, effort: str) -> Model:
    if plan.train.lengths.max() == 1:
        return Markov(order=0)
    return RNN() if plan.vocabulary.end and effort != "quick" else _ngram(plan, effort)


def _conditional(plan: Plan, effort: str) -> dict[str, Model]:
    train, share = plan.train, {"quick": 0.3, "standard": 1, "thorough": 2}[effort]
    models: dict[str, Model]
    if plan.inputs == "category":
        models = {"stratified-ngram": Stratified(_ngram(plan, effort))}
    elif plan.inputs in ("image", "vector"):
        models = {f"captioner-{inject}": Captioner(inject=inject) for inject in ("input", "state")}
    elif train.vocabulary.end:
        architectures = ["attention"] if effort == "quick" else ["context", "attention", "transformer"]
        models = {name: EncoderDecoder(architecture=name) for name in architectures}
    elif np.all(train.lengths == 1):
        generative = Classifier(generative=Search(NGram(), n=[1, 2, 3, 5]))
        models = {"generative-ngram": generative} if plan.inputs == "symbols" else {}
        models["classifier"] = Classifier()
    else:
        models = {"tagger": Tagger()}
    return {name: model.shortened(share) for name, model in models.items()}


# By the library of one of the object's classes. The first that applies is used.
RECIPES = {
    "transformers": "is a model of transformers. Enter it by its name or its folder: sp.Pretrained(name).",
    "torch": "is a torch module. To train and rank it, enter sp.TorchModel(build), where build(outcomes) "
    "makes a new module that takes (rows, steps) ids to (rows, steps, outcomes) logits. If it is trained "
    "already, enter sp.Scorer(function), with a function from a list of sequences to their "
    "log-probabilities.",
    "hmmlearn": "is a model of hmmlearn. Fit it, and enter "
    "sp.Scorer(lambda rows: [model.score(np.reshape(row, (-1, 1))) for row in rows]). It predicts no end, so "
    "give the study its lists of integers as sp.Corpus(rows, end=False). Or let the study fit one: "
    "sp.HMM(states=n).",
}


def refusal(name: object, entry: Any) -> str:
    kind = entry if isinstance(entry, type) else type(entry)
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    called = kind.__name__ if name is None else name
    if recipe := next((words for library, words in RECIPES.items() if library in libraries), None):
        return f"{called} {recipe}"
    if callable(entry) and not isinstance(entry, type):
        return (
            f"{getattr(entry, '__name__', called) if name is None else name} is a function. If it takes a "
            "list of sequences to their log-probabilities, enter sp.Scorer(function). If it builds a torch "
            "module, enter sp.TorchModel(build)."
        )
    shown = name if name is not None else getattr(entry, "__name__", None) or f"{entry!r:.60}"
    return f"{shown} is no model or fitted distribution. Write one as a call: NGram(n=3)."


def is_from_another_library(entry: Any) -> bool:
    return any(base.__module__.partition(".")[0] in RECIPES for base in type(entry).__mro__)

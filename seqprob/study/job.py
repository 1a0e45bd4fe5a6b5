"""One model on one fold: fit it, and measure all that the study will say about it."""

import importlib
import threading
import time
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from seqprob.analysis.draws import draw, draw_figures, novelty_applies
from seqprob.analysis.predictions import predict, prediction_figures
from seqprob.analysis.rows import Fit
from seqprob.base.arrays import Floats
from seqprob.base.errors import SeqprobError, SeqprobWarning
from seqprob.base.memory import explaining_memory_errors
from seqprob.base.runtime import limit_threads
from seqprob.data.encoded import Encoded
from seqprob.data.plan import Plan
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import held_out_scores, token_scores
from seqprob.metrics import novelty
from seqprob.metrics.accuracy import top_k_accuracies
from seqprob.metrics.likelihood import largest_total, log_likelihood, rules_out_some
from seqprob.model import Contender, Model, fit_entry
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.models.combining.weights import cross_fitted_scores
from seqprob.models.external.scoring import ScoringEntry
from seqprob.study.scoring_job import measure_scorer

# Ranking outcomes needs a whole row of probabilities for each token, so a large test part is sampled.
ACCURACY_TOKENS = 50_000
ACCURACY_CELLS = 10**8
ACCURACY_STEPS = 2000

# Thread limits and torch's generator belong to the process, and a cluster's worker may have many threads.
_ONE_FIT_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class Job:
    model: Contender
    plan: Plan  # of one fold
    seed: int
    threads: int
    in_depth: bool  # whether to draw samples too: a study shows those of its first fold and seed alone
    is_refit: bool = False  # then only the validation scores are kept

    @property
    def libraries(self) -> set[str]:
        return libraries_of(self.model)


def libraries_of(model: Contender) -> set[str]:
    parts = model.parts() if isinstance(model, Model) else ()
    return {library for part in parts if isinstance(part, Model) for library in part.libraries}


def run_job(job: Job) -> Fit:
    """A failure becomes the fit's `error`, so that the other models finish."""
    with _ONE_FIT_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        try:
            for library in job.libraries:
                importlib.import_module(library)
            with limit_threads(job.threads), explaining_memory_errors("The fit"):
                fit = _measure(job)
        except Exception as error:
            kind = "" if isinstance(error, SeqprobError) else f"{type(error).__name__}: "
            fit = Fit(error=f"{kind}{error}")
    messages = (str(warning.message) for warning in caught if warning.category is SeqprobWarning)
    return replace(fit, warnings=list(dict.fromkeys(messages)))


def _measure(job: Job) -> Fit:
    if isinstance(job.model, ScoringEntry):
        return measure_scorer(job.model, job.plan.first, job.seed)
    plan, fold, is_new = job.plan, job.plan.first, isinstance(job.model, Model)
    started = time.perf_counter()
    fitted = fit_entry(job.model, fold.train, fold.valid, job.seed)
    seconds = time.perf_counter() - started
    if fitted.interrupted and is_new:
        raise KeyboardInterrupt  # Ctrl-C stops the study: half a fit must not enter the ranking
    valid = _fair_scores(fitted, fold.valid) if is_new else held_out_scores(fitted, fold.valid).tokens
    if job.is_refit:
        return Fit(valid_scores=valid)
    train, tested = token_scores(fitted, fold.train), held_out_scores(fitted, fold.test)
    test = tested.tokens
    if not all(np.all(scores < 1e-6) for scores in (train, valid, test)):
        raise SeqprobError("Some scores are NaN or above zero; run seqprob.testing.check_distribution on it.")
    if (total := largest_total(fitted, fold.valid)) > 1.01:
        raise SeqprobError(
            f"Its next-symbol probabilities sum to {total:.3g}, which would flatter it; run "
            "seqprob.testing.check_distribution on it."
        )
    figures = {"train_ll": log_likelihood(fold.train, train), "fit_seconds": seconds if is_new else np.nan}
    if fold.test.has_gaps:
        figures["estimate_se"] = tested.error(fold.test.weights) / fold.test.token_count
    outputs: list[Any] = []
    if job.in_depth:
        figures |= {} if fold.test.has_gaps else _next_symbol_figures(fitted, fold.test)
        if plan.inputs is None:
            outputs = draw(fitted, plan, job.seed)
            figures |= draw_figures(outputs, plan)
        else:
            outputs = predict(fitted, fold)
            figures |= {} if fold.test.has_gaps else prediction_figures(outputs, fold)
    if novelty_applies(plan) and not fitted.conditional:  # then it is exact, and replaces that of the draws
        figures["novelty"] = novelty.novelty(fold.train, fold.train.totals(train))
    return Fit(fitted, None, figures, valid, test, outputs, risky=rules_out_some(fitted, fold.valid))


def _fair_scores(fitted: SequenceDistribution, valid: Encoded) -> Floats:
    """A mixture's weights were set on the validation data, where it could never lose to its components."""
    if not isinstance(fitted, MixtureDistribution):
        return held_out_scores(fitted, valid).tokens
    scores = [held_out_scores(component, valid).tokens for component in fitted.components]
    return cross_fitted_scores(scores, valid, [rules_out_some(each, valid) for each in fitted.components])


def _next_symbol_figures(fitted: SequenceDistribution, test: Encoded) -> dict[str, float]:
    rows = np.random.default_rng(0).permutation(np.flatnonzero(test.weights * test.lengths))
    lengths = np.minimum(test.lengths[rows], ACCURACY_STEPS)
    wanted = np.cumsum(lengths) - lengths < min(ACCURACY_TOKENS, ACCURACY_CELLS // len(test.vocabulary))
    sample = test.stretches(rows[wanted], test.offsets[rows[wanted]], lengths[wanted])
    return dict(zip(("top1", "top3"), top_k_accuracies(fitted, sample, (1, 3)), strict=True))

"""One model on one split: fit it, and measure all that the study will say about it."""

import importlib
import threading
import time
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqprob.base.arrays import Floats
from seqprob.base.errors import SeqprobError, SeqprobWarning
from seqprob.base.runtime import limit_threads
from seqprob.distribution import SequenceDistribution
from seqprob.metrics import novelty
from seqprob.metrics.accuracy import top_k_accuracies
from seqprob.metrics.likelihood import log_likelihood
from seqprob.model import Model, fit_entry
from seqprob.study.draws import draw, draw_figures
from seqprob.study.parts import Parts
from seqprob.study.predictions import predict, prediction_figures

Contender = Model | SequenceDistribution

# Ranking outcomes needs a whole row of probabilities for each token, so a large test part is sampled.
ACCURACY_TOKENS = 50_000
ACCURACY_CELLS = 10**8
ACCURACY_STEPS = 2000

# Thread limits and torch's generator belong to the process, and a cluster's worker may have many threads.
_ONE_FIT_AT_A_TIME = threading.RLock()


@dataclass(frozen=True, eq=False)
class Job:
    model: Contender
    parts: Parts
    seed: int
    threads: int
    in_depth: bool  # whether to draw samples too: a study shows those of its first fold and seed alone

    @property
    def libraries(self) -> set[str]:
        models = self.model.parts() if isinstance(self.model, Model) else [self.model]
        return {library for model in models for library in getattr(model, "libraries", ())}


@dataclass(frozen=True, eq=False)
class Entry:
    fitted: SequenceDistribution | None = None
    error: str | None = None
    figures: dict[str, float] = field(default_factory=dict)  # cells of the table
    valid_scores: Floats = field(default_factory=lambda: np.empty(0))  # of each token
    test_scores: Floats = field(default_factory=lambda: np.empty(0))
    outputs: list[Any] = field(default_factory=list)  # draws, or a prediction for each distinct input
    warnings: list[str] = field(default_factory=list)


def run_job(job: Job) -> Entry:
    """A failure becomes the entry's `error`, so that the other models finish."""
    with _ONE_FIT_AT_A_TIME, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        try:
            for library in job.libraries:
                importlib.import_module(library)
            with limit_threads(job.threads):
                entry = _measure(job)
        except Exception as error:
            kind = "" if isinstance(error, SeqprobError) else f"{type(error).__name__}: "
            entry = Entry(error=f"{kind}{error}")
    messages = (str(warning.message) for warning in caught if warning.category is SeqprobWarning)
    return replace(entry, warnings=list(dict.fromkeys(messages)))


def _measure(job: Job) -> Entry:
    parts = job.parts
    started = time.perf_counter()
    fitted = fit_entry(job.model, parts.train, parts.valid, job.seed)
    seconds = time.perf_counter() - started
    if fitted.interrupted and isinstance(job.model, Model):
        raise KeyboardInterrupt  # Ctrl-C stops the study: half a fit must not enter the ranking
    train, valid, test = (fitted.score_tokens(data) for data in (parts.train, parts.valid, parts.test))
    if not all(np.all(scores < 1e-6) for scores in (train, valid, test)):
        raise SeqprobError("Some scores are NaN or above zero; run seqprob.testing.check_distribution on it.")
    figures = {
        "train_ll": log_likelihood(parts.train, train),
        "valid_ll": log_likelihood(parts.valid, valid),
        "fit_seconds": seconds if isinstance(job.model, Model) else np.nan,
    }
    if novelty.copies_are_defined(parts.train) and not parts.running_text:
        figures["novelty"] = novelty.novelty(parts.train, parts.train.totals(train))
    outputs: list[Any] = []
    if job.in_depth:
        figures |= _next_symbol_figures(fitted, parts)
        if parts.test.given is None:
            outputs = draw(fitted, parts, job.seed)
            figures |= draw_figures(outputs, parts)
        else:
            outputs = predict(fitted, parts)
            figures |= prediction_figures(outputs, parts)
    return Entry(fitted, None, figures, valid, test, outputs)


def _next_symbol_figures(fitted: SequenceDistribution, parts: Parts) -> dict[str, float]:
    test = parts.test
    rows = np.random.default_rng(0).permutation(np.flatnonzero(test.weights * test.lengths))
    lengths = np.minimum(test.lengths[rows], ACCURACY_STEPS)
    wanted = np.cumsum(lengths) - lengths < min(ACCURACY_TOKENS, ACCURACY_CELLS // len(parts.vocabulary))
    sample = test.stretches(rows[wanted], test.offsets[rows[wanted]], lengths[wanted])
    return dict(zip(("top1", "top3"), top_k_accuracies(fitted, sample, (1, 3)), strict=True))

"""Fit a model in the seconds that its job has: on a sample or a shorter schedule, if need be."""

import time
import warnings
from dataclasses import replace
from typing import NamedTuple

from seqprob.compare.devices import trains_a_network
from seqprob.compare.job import Job
from seqprob.compare.rows import is_foreign
from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model, fit_entry
from seqprob.models.combining.wrapper import Blind
from seqprob.models.loglinear.distribution import LogLinearDistribution
from seqprob.models.neural.families import LanguageModel
from seqprob.models.neural.settings import TrainingSettings
from seqprob.utils.errors import SeqprobError, SeqprobWarning

FITTING_SHARE = 0.7  # of a job's seconds; measuring the fit takes the rest
FEWEST_TOKENS = 2000
MIN_GROWTH, MAX_GROWTH = 1.5, 8  # factors by which a sample is larger than the one before
FEWEST_EPOCHS = 2  # a network sized to less data does better than a large one that has hardly begun
MOST_VALID_TOKENS = 20_000  # to tune a fit to a sample on
SCORING_COST = 0.4  # the cost of scoring a token, against that of training on it


class TimedFit(NamedTuple):
    fitted: SequenceDistribution
    seconds: float
    sample: Encoded | None = None  # what it was fitted to, unless that is all the training data
    is_cut_short: bool = False


def fit_within_budget(job: Job) -> TimedFit:
    model, fold = job.model, job.fold
    assert model is not None
    if job.seconds is None or job.halvings is not None or not isinstance(model, Model):
        return _timed_fit(job, model, fold.train)
    seconds = FITTING_SHARE * job.seconds
    network = model.model if isinstance(model, Blind) else model
    if trains_a_network(network):
        return _with_max_seconds(job, network, seconds)
    if 0 < model.expected_seconds(fold.train) < seconds / 2 and not is_foreign(model):
        return _timed_fit(job, model, fold.train)
    return _on_growing_samples(job, model, seconds)


def _timed_fit(job: Job, model: Contender, train: Encoded) -> TimedFit:
    fold, started = job.fold, time.perf_counter()
    valid = fold.valid
    if train is not fold.train:
        tokens = min(max(len(train.tokens) // 8, FEWEST_TOKENS), MOST_VALID_TOKENS)
        valid = valid.sample(job.seed, steps=tokens)
    fitted = fit_entry(model, train, valid, job.seed)
    seconds = time.perf_counter() - started
    return TimedFit(ready_to_store(fitted, job), seconds, None if train is fold.train else train)


def ready_to_store(fitted: SequenceDistribution, job: Job) -> SequenceDistribution:
    """A log-linear model is stored with its effects, which the study's process would otherwise work out."""
    if not isinstance(fitted, LogLinearDistribution) or fitted is job.model:
        return fitted
    if job.only_losses or not job.is_handed_back:
        return fitted._without_effects()
    fitted.effects()
    return fitted


def _with_max_seconds(job: Job, network: TrainingSettings, seconds: float) -> TimedFit:
    fold, budget = job.fold, seconds
    train = whole = fold.train
    while isinstance(network, LanguageModel):
        epoch, tokens = network.blueprint(train).epoch_seconds(train), int(len(train.tokens) / MIN_GROWTH)
        scoring = SCORING_COST * epoch * (len(fold.valid.tokens) + len(fold.test.tokens)) / len(train.tokens)
        seconds = max(budget - scoring, budget / 4)
        if FEWEST_EPOCHS * epoch <= seconds or tokens < FEWEST_TOKENS:
            break
        train = whole.sample(job.seed, steps=tokens)
    # If the user's own limit is the tighter one, the row is not marked as limited by the study.
    if network.max_seconds is not None and network.max_seconds <= seconds:
        return _timed_fit(job, job.model or network, train)
    limited = replace(network, max_seconds=seconds, checkpoint=None)
    timed_fit = _timed_fit(job, Blind(limited) if isinstance(job.model, Blind) else limited, train)
    fitted = timed_fit.fitted.annotated(settings=str(network))
    return timed_fit._replace(fitted=fitted, is_cut_short=fitted.details.ran_out_of_time)


def _on_growing_samples(job: Job, model: Model, seconds: float) -> TimedFit:
    """Each fit's time tells how large a sample the next can afford."""
    whole, end = job.fold.train, time.monotonic() + seconds
    tokens = max(FEWEST_TOKENS, len(whole.tokens) // MAX_GROWTH**3)
    while True:
        train, started = whole.sample(job.seed, steps=tokens), time.monotonic()
        with warnings.catch_warnings(record=True) as caught:
            try:
                timed_fit: TimedFit | None = _timed_fit(job, model, train)
            except SeqprobError:
                if train is whole:
                    raise
                timed_fit = None  # it may need more data
        now = time.monotonic()
        affordable = tokens * min((end - now) / (now - started + 1e-6), MAX_GROWTH)
        is_last = train is whole or affordable < min(MIN_GROWTH * tokens, len(whole.tokens))
        if timed_fit and is_last:
            for warning in caught:
                if warning.category is SeqprobWarning:
                    warnings.warn(warning.message, stacklevel=1)
            return timed_fit
        tokens = int(affordable) if timed_fit else MAX_GROWTH * tokens

"""Fit a model in the seconds that its job has: on a sample or a shorter schedule, if need be."""

import time
import warnings
from dataclasses import replace
from typing import NamedTuple

from seqprob.analysis.folding import sampled
from seqprob.base.errors import SeqprobError, SeqprobWarning
from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model, fit_entry
from seqprob.models.combining.blind import Blind
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.loglinear.distribution import LogLinearDistribution
from seqprob.models.neural.families import LanguageModel
from seqprob.models.neural.settings import TrainingSettings
from seqprob.study.costs import cost, epoch_cost
from seqprob.study.job import Job

FITTING = 0.7  # of a job's seconds; measuring the fit takes the rest
FEWEST_TOKENS = 2000
GROWTH = 1.5, 8  # the least and the most by which a sample is larger than the one before
FEWEST_EPOCHS = 2  # a network sized to less data does better than a large one that has hardly begun
MOST_VALID_TOKENS = 20_000  # to tune a fit to a sample on
SCORING = 0.4  # the cost of scoring a token, against that of training on it


class Made(NamedTuple):
    fitted: SequenceDistribution
    seconds: float
    sample: Encoded | None = None  # what it was fitted to, unless that is all the training data
    is_cut_short: bool = False


def made_in_time(job: Job) -> Made:
    model, fold = job.model, job.plan.first
    assert model is not None
    if job.seconds is None or job.is_refit or not isinstance(model, Model):
        return _made(job, model, fold.train)
    seconds = FITTING * job.seconds
    network = model.model if isinstance(model, Blind) else model
    if isinstance(network, TrainingSettings) and not (isinstance(network, Wrapper) and network.members):
        return _against_the_clock(job, network, seconds)
    if 0 < cost(model, fold.train) < seconds / 2 and not _is_foreign(model):
        return _made(job, model, fold.train)
    return _on_growing_samples(job, model, seconds)


def _made(job: Job, model: Contender, train: Encoded) -> Made:
    fold, started = job.plan.first, time.perf_counter()
    valid = fold.valid
    if train is not fold.train:
        tokens = min(max(len(train.tokens) // 8, FEWEST_TOKENS), MOST_VALID_TOKENS)
        valid = sampled(valid, tokens, job.seed)
    fitted = fit_entry(model, train, valid, job.seed)
    seconds = time.perf_counter() - started
    if job.in_depth and isinstance(fitted, LogLinearDistribution) and not fitted.interrupted:
        fitted.effects()  # now, or the study's own process would work them out while the workers wait
    return Made(fitted, seconds, None if train is fold.train else train)


def _against_the_clock(job: Job, network: TrainingSettings, seconds: float) -> Made:
    fold, budget = job.plan.first, seconds
    train = whole = fold.train
    while isinstance(network, LanguageModel):
        epoch, tokens = epoch_cost(network, train), int(len(train.tokens) / GROWTH[0])
        scoring = SCORING * epoch * (len(fold.valid.tokens) + len(fold.test.tokens)) / len(train.tokens)
        seconds = max(budget - scoring, budget / 4)
        if FEWEST_EPOCHS * epoch <= seconds or tokens < FEWEST_TOKENS:
            break
        train = sampled(whole, tokens, job.seed)
    if (
        network.max_seconds is not None and network.max_seconds <= seconds
    ):  # the user's own is no limit of ours
        return _made(job, job.model or network, train)
    hurried = replace(network, max_seconds=seconds, checkpoint=None)
    made = _made(job, Blind(hurried) if isinstance(job.model, Blind) else hurried, train)
    fitted = made.fitted.annotated(settings=str(network))
    return made._replace(fitted=fitted, is_cut_short=fitted.details.ran_out_of_time)


def _on_growing_samples(job: Job, model: Model, seconds: float) -> Made:
    """Each fit's time tells how large a sample the next can afford."""
    whole, end = job.plan.first.train, time.monotonic() + seconds
    tokens = max(FEWEST_TOKENS, len(whole.tokens) // GROWTH[1] ** 3)
    while True:
        train, started = sampled(whole, tokens, job.seed), time.monotonic()
        with warnings.catch_warnings(record=True) as caught:
            try:
                made: Made | None = _made(job, model, train)
            except SeqprobError:
                if train is whole:
                    raise
                made = None  # it may need more data
        now = time.monotonic()
        affordable = tokens * min((end - now) / (now - started + 1e-6), GROWTH[1])
        is_last = train is whole or affordable < min(GROWTH[0] * tokens, len(whole.tokens))
        if made and (is_last or made.fitted.interrupted):
            for warning in caught:
                if warning.category is SeqprobWarning:
                    warnings.warn(warning.message, stacklevel=1)
            return made
        tokens = int(affordable) if made else GROWTH[1] * tokens


def _is_foreign(model: Model) -> bool:
    return not all(part.__module__.startswith("seqprob.") for part in model.parts())

"""A row's fit as rounds of jobs, so that a search's settings or a mixture's members can be fitted at once."""

import time
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import partial

from seqprob.compare.budget import TimedFit
from seqprob.compare.costs import cost
from seqprob.compare.evaluate import KnownScores, evaluate
from seqprob.compare.job import Job
from seqprob.compare.rows import Fit
from seqprob.model import Model, check_inputs
from seqprob.models.combining import Mixture, Search
from seqprob.models.combining.rounds import Attempt, InRounds
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import limit_threads

Steps = Generator[Sequence[Job], Sequence[Fit], Fit]  # yields jobs, and is sent their fits


def whole(job: Job) -> Steps:
    (fit,) = yield [job]
    return fit


def can_spread(job: Job) -> bool:
    model = job.model
    is_ours = type(model) in (Search, Mixture)  # a subclass may fit in another way
    return is_ours and isinstance(model, InRounds) and sum(isinstance(m, Model) for m in model.members) > 1


def spread(job: Job) -> Steps:
    """The job as a job for each attempt, and one to evaluate the result. The fit is the same."""
    model, fold = job.model, job.plan.first
    assert isinstance(model, InRounds)
    rounds, fits = model._rounds(fold.valid, job.seed), list[Fit]()
    try:
        check_inputs(model, fold.train, fold.valid)
        attempts = next(rounds)
        while True:
            new = yield [_job_of(attempt, job) for attempt in attempts]
            if failed := next((fit for fit in new if fit.error is not None), None):
                return failed
            fits += new
            with limit_threads(job.threads):
                attempts = rounds.send([fit.outputs[0] for fit in new])
    except SeqprobError as error:
        return Fit(error=str(error))
    except StopIteration as stop:
        fitted = stop.value.annotated(settings=stop.value.details.settings or str(model))
    timed_fit = TimedFit(fitted, sum(fit.figures["fit_seconds"] for fit in fits))
    warnings = [warning for fit in fits for warning in fit.warnings]
    (fit,) = yield [replace(job, work=partial(evaluate, timed_fit=timed_fit, known=KnownScores()), cost=0.0)]
    return replace(fit, warnings=list(dict.fromkeys([*warnings, *fit.warnings])))


def _job_of(attempt: Attempt, job: Job) -> Job:
    own = cost(attempt.model, job.plan.first.train)
    return replace(job, work=_attempt, model=attempt.model, seed=attempt.seed, cost=own)


def _attempt(job: Job) -> Fit:
    assert job.model is not None
    started = time.perf_counter()
    outcome = Attempt(job.model, job.seed).outcome(job.plan.first.train, job.plan.first.valid)
    return Fit(figures={"fit_seconds": time.perf_counter() - started}, outputs=[outcome])

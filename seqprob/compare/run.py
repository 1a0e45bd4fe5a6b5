"""Cross-validation: fit a study's rows on every fold and seed of its plan. One split is the simplest case."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from seqprob.compare.budget import TimedFit, ready_to_store
from seqprob.compare.devices import default_gpu, devices_of, gpus_of, placed
from seqprob.compare.evaluate import KnownScores, evaluate, evaluate_blend, fit_and_evaluate
from seqprob.compare.executors import most_workers
from seqprob.compare.job import Job, Result
from seqprob.compare.plan import Plan
from seqprob.compare.progress import Progress
from seqprob.compare.rows import OUT_OF_TIME, STOPPED, Fit, Role, Row, winner, with_chosen_settings
from seqprob.compare.schedule import Scheduler, Steps
from seqprob.compare.store import Store
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model, check_inputs
from seqprob.models.combining import Mixture, Search
from seqprob.models.combining.mixture import MixtureDistribution
from seqprob.models.combining.weights import cross_fitted_scores, mixing_weights
from seqprob.models.combining.wrapper import Attempt, InRounds, Outcome
from seqprob.models.external.scoring import is_portable
from seqprob.utils.arrays import Floats, read_only
from seqprob.utils.deadline import Stage, allowed_seconds
from seqprob.utils.digest import NoDigest, digest
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import limit_threads
from seqprob.utils.version import versions

LEAST_BLEND_WEIGHT = 0.01  # a lighter member slows the blend and adds nothing
REASONS = {OUT_OF_TIME: "There was no time for it within max_seconds.", STOPPED: "The study was stopped."}

Jobs = Mapping[str, Job]  # by the key of the fit; by repeat, then by fold


class Refit(NamedTuple):
    fitted: SequenceDistribution
    key: str  # under which it is stored


class Runner:
    """It keeps what its jobs gave, so that after `stop` the same calls return all that was finished."""

    def __init__(
        self,
        plan: Plan,
        threads: int = 1,
        store: Store | None = None,
        n_jobs: int | None = 1,
        address: str | None = None,
        device: str = "auto",
        only_losses: bool = False,
    ) -> None:
        self.only_losses = only_losses
        self.plan, self.threads, self.store, self.n_jobs = plan, threads, store, n_jobs
        self.has_cluster, self.device = address is not None, device
        self._scheduler, self._progress = Scheduler(n_jobs, threads, address), Progress(plan)
        self._runs = list(product(range(len(plan.seeds)), range(len(plan.folds))))
        self._salt = os.urandom(16).hex()
        self._fits: dict[str, Fit] = {}  # by key
        self._pending: dict[str, Job] = {}
        self._results: dict[str, Result] = {}  # of work other than fits, by name
        self._begun: dict[str, Callable[[Any], None] | None] = {}  # what to call with each one's value
        self._blend = Row("blend", None, Role.BLEND, fits=[[Fit(error=STOPPED)]])  # until it is made
        self.is_stopped = False

    def close(self) -> None:
        self._scheduler.close()

    def stop(self) -> None:
        """Drop all the work that is not finished, and take no more."""
        self.is_stopped = True
        self._scheduler.stop()
        self._pending, self._begun = {}, {}

    @property
    def has_findings(self) -> bool:
        return self._scheduler.has_a_fit or bool(self._results)

    @property
    def idle_workers(self) -> Executor | None:
        return self._scheduler.idle_workers

    def dispatch(self) -> None:
        """Let the workers go on with what was begun, while this process does something else."""
        self._scheduler.dispatch()

    def fit(self, rows: Sequence[Row]) -> list[Row]:
        """The rows with their fits. Each is shown as soon as it has them all."""
        named = {row.name: row for row in self._placed(rows)}
        wanted = {name: partial(self._jobs, row) for name, row in named.items() if row.model is not None}
        for name, jobs in self._as_completed(wanted, Stage.FITS):
            named[name] = self._with_fits(named[name], jobs)
            if not self.is_stopped:
                self._progress.finished(named[name])
        return list(named.values())

    def _jobs(self, row: Row) -> Jobs:
        """Those that are known so far. A search is tuned first, and the other folds fit only its winner."""
        identity, plan = self._identity(row.name, row.model), self.plan
        jobs = [self._job(row.model, identity, *run) for run in self._runs]
        # Under a deadline, a second round would find the time spent.
        if not isinstance(row.model, Search) or allowed_seconds() is not None:
            return dict(jobs)
        known = {}
        for (repeat, fold), (key, job) in zip(self._runs, jobs, strict=True):
            first = self._fits.get(jobs[repeat * len(plan.folds)][0])
            if fold not in plan.searching_folds:
                if first is None:
                    continue
                if first.fitted is None:
                    self._fits[key] = first
                else:
                    chosen = winner(row.model, first.fitted)
                    key, job = self._job(chosen, digest([identity, str(chosen)]), repeat, fold)
            known[key] = job
        return known

    def refit(self, row: Row, rows: Sequence[Row]) -> Callable[[], Refit]:
        """Begin to fit the row's chosen settings to all the folds' data. Call what this returns for the fit.

        The blend's members are refitted each on its own, and keep their mean weights over the folds.
        """
        members = [other for other in rows if other.name in row.members] or [row]
        weights = np.array([row.members.get(each.name, 1.0) for each in members])
        kept = _worth_mixing(weights.tolist(), [each.has_zero_probabilities for each in members])
        jobs = {}
        for each in (members[i] for i in kept):
            key, job = self._job(with_chosen_settings(each, rows), digest([each.keys[0][0], "refit"]), 0, 0)
            work = partial(_on_all_the_data, sweep=each.fitted.details.sweep)
            jobs[f"{each.name} on all the data"] = {key: replace(job, work=work, seed=self.plan.seeds[0])}
            self._queue(jobs[f"{each.name} on all the data"])
        return partial(self._refitted, row, jobs, read_only(weights[kept] / weights[kept].sum()))

    def _refitted(self, row: Row, jobs: Mapping[str, Jobs], shares: Floats) -> Refit:
        fits = self._fitted(jobs, Stage.CHECKS)
        if error := next((fit.error for fit in fits.values() if fit.error), None):
            raise SeqprobError(_reason(error))
        keys, components = list(fits), tuple(fit.fitted for fit in fits.values() if fit.fitted)
        if not row.members:
            return Refit(components[0], keys[0])
        blend = MixtureDistribution(self.plan.vocabulary, components, shares)
        refit = Refit(blend.annotated(settings=str(Mixture(components))), digest([keys, shares])[:32])
        if self.store:
            self.store.put(refit.key, Fit(refit.fitted))
        return refit

    def blend(self, rows: Sequence[Row]) -> list[Row]:
        """A row that mixes the fits of these, if there are two. Each fold's validation data weighs them."""
        rows = [row for row in rows if row.error is None]
        if len(rows) < 2:
            return []
        if self.is_stopped:
            return [self._blend]
        jobs, members, fair_scores = {}, {}, {}
        for repeat, fold in self._runs:
            fits, valid = [row.fits[repeat][fold] for row in rows], self.plan.folds[fold].valid
            scores, has_zeros = (
                [fit.valid_scores for fit in fits],
                [fit.has_zero_probabilities for fit in fits],
            )
            kept = _worth_mixing(mixing_weights(scores, valid.token_weights, has_zeros).tolist(), has_zeros)
            mixed = {rows[i].name: fitted for i in kept if (fitted := fits[i].fitted)}
            identity = digest([rows[i].keys[repeat][fold] for i in kept])
            key, job = self._job(Mixture(list(mixed.values())), identity, repeat, fold)
            members[key] = mixed
            jobs[key] = replace(
                job, work=partial(evaluate_blend, members=[replace(fits[i], outputs=[]) for i in kept])
            )
            self._queue({key: jobs[key]})
            self.dispatch()
            # Over all the rows, since the validation data also chose which of them to keep.
            fair_scores[repeat, fold] = cross_fitted_scores(scores, valid, has_zeros)
        row = Row("blend", next(iter(jobs.values())).model, Role.BLEND)
        for key, fit in self._fitted({row.name: jobs}, Stage.CHECKS).items():
            if isinstance(fit.fitted, MixtureDistribution):  # a worker sends back copies of the members
                shared = replace(fit.fitted, components=tuple(members[key].values()))
                self._fits[key] = replace(fit, fitted=shared.annotated(**vars(fit.fitted.details)))
        row = self._with_fits(row, jobs)
        weights = Counter[str]()
        for key, fit in zip(row.keys[0], row.by_fold, strict=True):
            own = getattr(fit.fitted, "weights", [0] * len(members[key]))
            weights.update({name: w / len(row.by_fold) for name, w in zip(members[key], own, strict=True)})
        judged = [
            [replace(fit, valid_scores=fair_scores[repeat, fold]) for fold, fit in enumerate(by_fold)]
            for repeat, by_fold in enumerate(row.fits)
        ]
        self._blend = replace(row, fits=judged, members=dict(weights))
        return [self._blend]

    def on_less_data(self, name: str, model: Model, halvings: Sequence[int]) -> list[Floats | None]:
        """The first fold's validation scores after each number of halvings. None where a fit failed."""
        identity = self._identity(name, model)
        jobs = dict(self._job(model, identity, 0, 0, count) for count in halvings)
        fits = self._fitted({f"{name} on less data": jobs}, Stage.CHECKS)
        if error := next((fit.error for fit in fits.values() if fit.error in REASONS), None):
            raise SeqprobError(_reason(error))
        return [None if fits[key].error else fits[key].valid_scores for key in jobs]

    def begin(
        self,
        name: str,
        work: Callable[[Job], Any],
        seconds: float,
        model: Contender | None = None,
        show: Callable[[Any], None] | None = None,
    ) -> Callable[[], Any]:
        """Have a worker do some work other than a fit. Call what this returns for the result.

        Work whose result is given to `show` is awaited by the user, and so goes before the fits.
        """
        is_local = bool(self.has_cluster or gpus_of([model])) or not is_portable(model)
        job = Job(work, model, self.plan, self.plan.seeds[0], self.threads, cost=seconds, is_local=is_local)
        if not self.is_stopped:
            self._scheduler.add(name, replace(job, is_awaited=show is not None))
            self._begun[name] = show

        def value() -> Any:
            while name in self._begun:
                self._wait(Stage.CHECKS)
            result = self._results.get(name, Result(error=STOPPED))
            if result.error is not None:
                raise SeqprobError(_reason(result.error))
            return result.value

        return value

    def _placed(self, rows: Sequence[Row]) -> Sequence[Row]:
        """A GPU becomes part of a model's settings, and so of its fit's key and of `results.refit`."""
        device: str | None = self.device
        if device == "auto":  # each of a cluster's workers chooses for itself
            must_choose = not self.has_cluster and "auto" in devices_of(row.model for row in rows)
            device = default_gpu() if must_choose else None
        return rows if device is None else [replace(row, model=placed(row.model, device)) for row in rows]

    def device_record(self, rows: Sequence[Row]) -> str:
        """Where the networks of these fitted rows ran."""
        names = devices_of(row.model for row in rows)
        return (
            ", ".join(sorted({"cpu" if n == "auto" and not self.has_cluster else n for n in names})) or "cpu"
        )

    def _identity(self, name: str, model: Contender | None) -> str:
        self._scheduler.needs_fresh_workers |= (known := _digest_of(model)) is None
        return known or digest([self._salt, name])  # one that no other study sees

    def _job(
        self, model: Contender | None, identity: str, repeat: int, fold: int, halvings: int | None = None
    ) -> tuple[str, Job]:
        # Unless a number of jobs was asked for, the fits on a GPU take turns, in this process.
        takes_turns = not self.has_cluster and self.n_jobs in (None, -1) and bool(gpus_of([model]))
        seed, is_local = self.plan.fit_seed(repeat, fold), takes_turns or not is_portable(model)
        work = [seed, self.threads, fold, repeat == 0, halvings, allowed_seconds()]
        job = Job(
            fit_and_evaluate, model, self.plan, seed, self.threads, fold, repeat, halvings, is_local=is_local
        )
        key = digest([identity, self.plan.digest, work, versions()])[:32]
        return key, replace(job, only_losses=self.only_losses)

    def _fitted(self, jobs: Mapping[str, Jobs], stage: Stage) -> dict[str, Fit]:
        """By key, the fits of each name's jobs."""
        list(self._as_completed({name: partial(dict, own) for name, own in jobs.items()}, stage))
        return {key: self._fits[key] for own in jobs.values() for key in own}

    def _as_completed(
        self, wanted: Mapping[str, Callable[[], Jobs]], stage: Stage
    ) -> Iterator[tuple[str, Jobs]]:
        """Each name with its jobs, once all have fits. They are asked for again then, and may have grown."""
        left = {name: self._queue(jobs()) for name, jobs in wanted.items()}
        if not (self.has_cluster or allowed_seconds() or gpus_of(j.model for j in self._pending.values())):
            costs = [job.cost for job in self._pending.values()]
            self._progress.announce_estimate(costs, max(most_workers(self.n_jobs, self.threads), 1))
        with self._progress.round(left):
            while left:
                name = next((name for name, own in left.items() if own.keys() <= self._fits.keys()), None)
                if name is None:
                    self._wait(stage)
                elif len(jobs := wanted[name]()) > len(left[name]):
                    left[name] = self._queue(jobs)
                else:
                    yield name, left.pop(name)

    def _queue(self, jobs: Jobs) -> Jobs:
        """Start those that are neither done, nor begun, nor stored."""
        for key, job in jobs.items():
            if key in self._fits or key in self._pending:
                continue
            if fit := self.store and self.store.get(key):
                self._fits[key], self._scheduler.has_a_fit = fit, True
            elif self.is_stopped:
                self._fits[key] = Fit(error=STOPPED)
            else:
                job = self._pending[key] = _costed(job)
                self._scheduler.add(key, job, _in_rounds(job) if self._is_worth_spreading(job) else None)
        return jobs

    def _wait(self, stage: Stage) -> None:
        """Until some work ends. A fit is stored at once."""
        key, result = self._scheduler.next_ended(stage)
        if key in self._begun:
            self._results[key] = result
            if (show := self._begun.pop(key)) and result.error is None:
                with self._progress.paused():
                    show(result.value)
            return
        fit = replace(result.value or Fit(error=result.error), warnings=list(dict.fromkeys(result.warnings)))
        self._fits[key], job = fit, self._pending.pop(key)
        self._scheduler.has_a_fit |= fit.error is None
        if self.store and is_portable(job.model):
            self.store.put(key, fit)

    def _with_fits(self, row: Row, jobs: Jobs) -> Row:
        folds = len(self.plan.folds)
        keys = [list(jobs)[i : i + folds] for i in range(0, len(jobs), folds)]
        return replace(row, keys=keys, fits=[[self._fits[key] for key in own] for own in keys])

    def _is_worth_spreading(self, job: Job) -> bool:
        """A count model's fit takes longer to send than to make, so only a cluster spreads its search."""
        members = getattr(job.model, "members", ()) if type(job.model) in (Search, Mixture) else ()
        has_fits = sum(isinstance(member, Model) for member in members) > 1
        is_free = job.work is fit_and_evaluate and allowed_seconds() is None
        return has_fits and is_free and bool(job.libraries or self.has_cluster)


def _on_all_the_data(job: Job, sweep: Sequence[Mapping[str, Any]]) -> Fit:
    assert isinstance(job.model, Model) and job.plan.whole is not None
    fitted = job.model.fit(job.plan.whole, vocabulary=job.plan.vocabulary, seed=job.seed)
    fitted.parameter_draws()  # made now, so that they are stored with the model that will forecast
    return Fit(ready_to_store(fitted, job).annotated(sweep=sweep))


def _in_rounds(job: Job) -> Steps:
    """A search or a mixture as a job for each attempt, and one to evaluate the result, which is the same."""
    model, fold, results = job.model, job.fold, list[Result]()
    assert isinstance(model, InRounds)
    rounds = model._rounds(fold.valid, job.seed)
    try:
        check_inputs(model, fold.train, fold.valid)
        attempts = next(rounds)
        while True:
            new = yield [
                _costed(replace(job, work=_attempt, model=each.model, seed=each.seed)) for each in attempts
            ]
            if failed := next((result for result in new if result.error is not None), None):
                return failed
            with limit_threads(job.threads):
                results += [result._replace(value=None) for result in new]
                attempts = rounds.send([result.value for result in new])
    except SeqprobError as error:
        return Result(error=str(error))
    except StopIteration as stop:
        fitted = stop.value.annotated(settings=stop.value.details.settings or str(model))
    timed_fit = TimedFit(fitted, sum(result.seconds for result in results))
    (last,) = yield [replace(job, work=partial(evaluate, timed_fit=timed_fit, known=KnownScores()), cost=0.0)]
    return last._replace(warnings=[warning for result in (*results, last) for warning in result.warnings])


def _attempt(job: Job) -> Outcome:
    assert job.model is not None
    return Attempt(job.model, job.seed).outcome(job.fold.train, job.fold.valid)


def _costed(job: Job) -> Job:
    return replace(
        job, cost=job.model.expected_seconds(job.fold.train) if isinstance(job.model, Model) else 0.0
    )


def _reason(error: str) -> str:
    return REASONS.get(error, error)


def _digest_of(model: Contender | None) -> str | None:
    """None unless an earlier fit is sure to be the same: not with a user's code, or outside weights."""
    parts = model.parts() if isinstance(model, Model) else [model]
    if not any(isinstance(p, SequenceDistribution) or getattr(p, "encoder", "cnn") != "cnn" for p in parts):
        with suppress(NoDigest):
            return digest(model)
    return None


def _worth_mixing(weights: Sequence[float], has_zeros: Sequence[bool]) -> list[int]:
    """The heavy members, and always one that gives every sequence a probability."""
    heaviest = max(
        (i for i in range(len(weights)) if not has_zeros[i]), key=weights.__getitem__, default=None
    )
    return [i for i, weight in enumerate(weights) if weight >= LEAST_BLEND_WEIGHT or i == heaviest]

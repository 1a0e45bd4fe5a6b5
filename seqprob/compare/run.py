"""Cross-validation: fit a study's rows on every fold and seed of its plan. One split is the simplest case."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from seqprob.compare.budget import TimedFit
from seqprob.compare.devices import default_gpu, devices_of, gpus_of, placed
from seqprob.compare.evaluate import KnownScores, evaluate, evaluate_blend, fit_and_evaluate
from seqprob.compare.executors import most_workers
from seqprob.compare.job import Job, Result
from seqprob.compare.plan import Plan
from seqprob.compare.progress import Progress
from seqprob.compare.rows import OUT_OF_TIME, Fit, Role, Row
from seqprob.compare.schedule import Scheduler, Steps
from seqprob.compare.store import Store
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model, check_inputs
from seqprob.models.combining import Mixture, Search
from seqprob.models.combining.weights import cross_fitted_scores, mixing_weights
from seqprob.models.combining.wrapper import Attempt, InRounds, Outcome
from seqprob.models.external.scoring import is_portable
from seqprob.utils.arrays import Floats
from seqprob.utils.deadline import Stage, allowed_seconds
from seqprob.utils.digest import NoDigest, digest
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import limit_threads
from seqprob.utils.version import versions

LEAST_BLEND_WEIGHT = 0.01  # a lighter member slows the blend and adds nothing

Jobs = Mapping[str, Job]  # by the key of the fit; by repeat, then by fold


class Runner:
    def __init__(
        self,
        plan: Plan,
        threads: int = 1,
        store: Store | None = None,
        n_jobs: int | None = 1,
        address: str | None = None,
        device: str = "auto",
    ) -> None:
        self.plan, self.threads, self.store, self.n_jobs = plan, threads, store, n_jobs
        self.has_cluster, self.device = address is not None, device
        self._scheduler, self._progress = Scheduler(n_jobs, threads, address), Progress()
        self._runs = list(product(range(len(plan.seeds)), range(len(plan.folds))))

    def close(self) -> None:
        self._scheduler.close()

    def fit(self, rows: Sequence[Row]) -> list[Row]:
        """The rows with their fits."""
        rows, jobs = self._placed(rows), {}
        for row in (row for row in rows if row.model is not None):
            self._scheduler.needs_fresh_workers |= (known := _digest_of(row.model)) is None
            identity = known or os.urandom(16).hex()  # one that is never seen again
            jobs[row] = dict(self._job(row.model, identity, *run) for run in self._runs)
        done = self._fitted(jobs, Stage.FITS)
        return [done.get(row, row) for row in rows]

    def blend(self, rows: Sequence[Row]) -> list[Row]:
        """A row that mixes the fits of these, if there are two. Each fold's validation data weighs them."""
        rows = [row for row in rows if row.error is None]
        if len(rows) < 2:
            return []
        jobs, members, fair_scores = {}, {}, {}
        for repeat, fold in self._runs:
            fits, valid = [row.fits[repeat][fold] for row in rows], self.plan.folds[fold].valid
            scores, has_zeros = (
                [fit.valid_scores for fit in fits],
                [fit.has_zero_probabilities for fit in fits],
            )
            kept = _worth_mixing(mixing_weights(scores, valid.token_weights, has_zeros).tolist(), has_zeros)
            blend = Mixture([fitted for i in kept if (fitted := fits[i].fitted)])
            key, job = self._job(blend, digest([rows[i].keys[repeat][fold] for i in kept]), repeat, fold)
            jobs[key] = replace(
                job, work=partial(evaluate_blend, members=[replace(fits[i], outputs=[]) for i in kept])
            )
            members[repeat, fold] = [rows[i].name for i in kept]
            # Over all the rows, since the validation data also chose which of them to keep.
            fair_scores[repeat, fold] = cross_fitted_scores(scores, valid, has_zeros)
        row = Row("blend", next(iter(jobs.values())).model, Role.BLEND)
        row = self._fitted({row: jobs}, Stage.CHECKS)[row]
        weights = Counter[str]()
        for fold, fit in enumerate(row.by_fold):
            own = getattr(fit.fitted, "weights", [0] * len(members[0, fold]))
            weights.update(
                {name: w / len(row.by_fold) for name, w in zip(members[0, fold], own, strict=True)}
            )
        judged = [
            [replace(fit, valid_scores=fair_scores[repeat, fold]) for fold, fit in enumerate(by_fold)]
            for repeat, by_fold in enumerate(row.fits)
        ]
        return [replace(row, fits=judged, members=dict(weights))]

    def on_less_data(self, name: str, model: Model, halvings: Sequence[int]) -> list[Floats | None]:
        """The out-of-fold validation scores after each number of halvings. None where a fit failed."""
        identity, folds = _digest_of(model) or os.urandom(16).hex(), range(len(self.plan.folds))
        jobs = {
            Row(f"{name} on less data", model): dict(
                self._job(model, identity, 0, fold, count) for fold in folds
            )
            for count in halvings
        }
        rows = self._fitted(jobs, Stage.CHECKS).values()
        if any(row.error == OUT_OF_TIME for row in rows):
            raise SeqprobError(_reason(OUT_OF_TIME))
        return [
            None if row.error else self.plan.valid.aligned([fit.valid_scores for fit in row.by_fold])
            for row in rows
        ]

    def begin(
        self, name: str, work: Callable[[Job], Any], seconds: float, model: Contender | None = None
    ) -> Callable[[], Any]:
        """Have a worker do some work other than a fit. Call what this returns for the result."""
        is_local = bool(self.has_cluster or gpus_of([model])) or not is_portable(model)
        self._scheduler.add(
            name,
            Job(work, model, self.plan, self.plan.seeds[0], self.threads, cost=seconds, is_local=is_local),
        )

        def value() -> Any:
            result = dict(self._scheduler.finished([name], Stage.CHECKS))[name]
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
        return digest([identity, self.plan.digest, work, versions()])[:32], job

    def _fitted(self, jobs: Mapping[Row, Jobs], stage: Stage) -> dict[Row, Row]:
        """Each fit is taken from the store, or stored as soon as it is finished."""
        store, scheduler, folds = self.store, self._scheduler, len(self.plan.folds)
        names = {key: row.name for row, own in jobs.items() for key in own}
        fits = {key: fit for key in names if store and (fit := store.get(key))}
        pending = {key: _costed(job) for own in jobs.values() for key, job in own.items() if key not in fits}
        scheduler.has_a_fit |= bool(fits)
        for key, job in pending.items():
            scheduler.add(key, job, _in_rounds(job) if self._is_worth_spreading(job) else None)
        if pending and not (
            self.has_cluster or allowed_seconds() or gpus_of(j.model for j in pending.values())
        ):
            workers = max(most_workers(self.n_jobs, self.threads), 1)
            self._progress.announce_estimate([job.cost for job in pending.values()], workers)
        with self._progress.round(names, fits) as show:
            for key, result in scheduler.finished(pending, stage):
                fit = result.value or Fit(error=result.error)
                fits[key] = replace(fit, warnings=list(dict.fromkeys(result.warnings)))
                if store and is_portable(pending[key].model):
                    store.put(key, fits[key])
                show(fits)
        keys = {
            row: [list(own)[i : i + folds] for i in range(0, len(own), folds)] for row, own in jobs.items()
        }
        return {
            row: replace(row, keys=own, fits=[[fits[key] for key in each] for each in own])
            for row, own in keys.items()
        }

    def _is_worth_spreading(self, job: Job) -> bool:
        """A count model's fit takes longer to send than to make, so only a cluster spreads its search."""
        members = getattr(job.model, "members", ()) if type(job.model) in (Search, Mixture) else ()
        has_fits = sum(isinstance(member, Model) for member in members) > 1
        return has_fits and allowed_seconds() is None and bool(job.libraries or self.has_cluster)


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
    return "There was no time for it within max_seconds." if error == OUT_OF_TIME else error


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

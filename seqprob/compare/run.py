"""Fit a study's rows on every fold and seed of its plan."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from seqprob.compare.costs import cost
from seqprob.compare.devices import default_gpu, devices_of, gpus_of, placed
from seqprob.compare.evaluate import evaluate_blend, fit_and_evaluate
from seqprob.compare.executors import Cluster
from seqprob.compare.job import Job
from seqprob.compare.plan import Plan
from seqprob.compare.progress import Progress
from seqprob.compare.rows import OUT_OF_TIME, Fit, Role, Row
from seqprob.compare.schedule import Workers
from seqprob.compare.store import Store
from seqprob.compare.versions import versions
from seqprob.distribution import SequenceDistribution
from seqprob.model import Contender, Model
from seqprob.models.combining import Mixture
from seqprob.models.combining.weights import cross_fitted_scores, mixing_weights
from seqprob.models.external.scoring import ScoringEntry, is_portable
from seqprob.models.neural.torch_model import builds_in
from seqprob.utils.deadline import Stage, allowed_seconds
from seqprob.utils.digest import NoDigest, digest
from seqprob.utils.errors import SeqprobError

LEAST_BLEND_WEIGHT = 0.01  # a lighter member slows the blend and adds nothing

Run = tuple[int, int]  # (repeat, fold)


class Request(NamedTuple):
    """A model to fit, before it is given a fold and a seed."""

    model: Contender
    identity: str  # the digest that stands for it in the key of its fit
    work: Callable[[Job], Fit] = fit_and_evaluate


class Runner:
    def __init__(
        self,
        plan: Plan,
        threads: int,
        store: Store | None,
        n_jobs: int | None,
        cluster: Cluster | None,
        device: str = "auto",
    ) -> None:
        self.plan, self.threads, self.store, self.n_jobs = plan, threads, store, n_jobs
        self.cluster, self.device = cluster, device
        self._workers, self._progress = Workers(n_jobs, threads, cluster), Progress()

    def close(self) -> None:
        self._workers.close()

    def begin(
        self, name: str, work: Callable[[Job], Any], seconds: float, model: Contender | None = None
    ) -> Callable[[], Any]:
        """Have a worker do some work other than a fit. Call what this returns for the result."""
        job = Job(partial(_as_output, work), model, self.plan, self.plan.seeds[0], self.threads, cost=seconds)
        is_local = bool(self.cluster or gpus_of([model])) or not is_portable(model)
        self._workers.add(name, replace(job, is_local=is_local), is_fit=False)

        def result() -> Any:
            fit = dict(self._workers.finished([name], Stage.CHECKS))[name]
            if fit.error is not None:
                raise SeqprobError(_reason(fit.error))
            return fit.outputs[0]

        return result

    def fit(self, rows: Sequence[Row]) -> list[Row]:
        """The rows with their fits."""
        rows = self._placed(rows)
        self._workers.must_be_fresh |= not all(_digest_of(row.model) for row in rows)
        requests = {
            row: dict.fromkeys(self._runs, Request(row.model, _identity(row.model)))
            for row in rows
            if row.model is not None
        }
        done = self._run(requests, Stage.FITS)
        return [done.get(row, row) for row in rows]

    def blend(self, rows: Sequence[Row]) -> list[Row]:
        """A row that mixes the fits of these, if there are two, with weights from validation data."""
        rows = [row for row in rows if row.error is None]
        if len(rows) < 2:
            return []
        requests, members, fair_scores = {}, {}, {}
        for repeat, fold in self._runs:
            fits, valid = [row.fits[repeat][fold] for row in rows], self.plan.folds[fold].valid
            scores, has_zero_probabilities = (
                [fit.valid_scores for fit in fits],
                [fit.has_zero_probabilities for fit in fits],
            )
            kept = _worth_mixing(
                mixing_weights(scores, valid.token_weights, has_zero_probabilities).tolist(),
                has_zero_probabilities,
            )
            blend = Mixture([fitted for i in kept if (fitted := fits[i].fitted)])
            identity = digest([rows[i].keys[repeat][fold] for i in kept])
            work = partial(evaluate_blend, members=[replace(fits[i], outputs=[]) for i in kept])
            requests[repeat, fold] = Request(blend, identity, work)
            members[repeat, fold] = [rows[i].name for i in kept]
            # Over all the rows, since the validation data also chose which of them to keep.
            fair_scores[repeat, fold] = cross_fitted_scores(scores, valid, has_zero_probabilities)
        row = Row("blend", requests[0, 0].model, Role.BLEND, members=members[0, 0])
        row = self._run({row: requests}, Stage.CHECKS)[row]
        judged = [
            [replace(fit, valid_scores=fair_scores[repeat, fold]) for fold, fit in enumerate(by_fold)]
            for repeat, by_fold in enumerate(row.fits)
        ]
        return [replace(row, fits=judged)]

    def refit(self, name: str, model: Model, plans: Sequence[Plan]) -> list[list[Fit]]:
        """The model's validation scores on each fold of plans that have less training data."""
        jobs, keys, identity = {}, list[list[str]](), _identity(model)
        for plan in plans:
            keys.append([])
            for fold in range(len(plan.folds)):
                job = replace(
                    self._job(Request(model, identity), plan, 0, fold), is_shown=False, is_refit=True
                )
                keys[-1].append(key := _key(identity, job))
                jobs[key] = f"{name} on less data", job
        fits = self._fits(jobs, Stage.CHECKS)
        if any(fit.error == OUT_OF_TIME for fit in fits.values()):
            raise SeqprobError(_reason(OUT_OF_TIME))
        return [[fits[key] for key in by_fold] for by_fold in keys]

    def _placed(self, rows: Sequence[Row]) -> Sequence[Row]:
        """A GPU becomes part of a model's settings, and so of its fit's key and of `results.refit`."""
        device: str | None = self.device
        if device == "auto":  # each of a cluster's workers chooses for itself
            must_choose = not self.cluster and "auto" in devices_of(row.model for row in rows)
            device = default_gpu() if must_choose else None
        return rows if device is None else [replace(row, model=placed(row.model, device)) for row in rows]

    def device_record(self, rows: Sequence[Row]) -> str:
        """Where the networks of these fitted rows ran."""
        used = {
            "cpu" if name == "auto" and not self.cluster else name
            for name in devices_of(row.model for row in rows)
        }
        return ", ".join(sorted(used)) or "cpu"

    @property
    def _runs(self) -> list[Run]:
        return list(product(range(len(self.plan.seeds)), range(len(self.plan.folds))))

    def _run(self, requests: Mapping[Row, Mapping[Run, Request]], stage: Stage) -> dict[Row, Row]:
        plan, jobs = self.plan, {}
        keys: dict[Row, list[list[str]]] = {row: [[] for _ in plan.seeds] for row in requests}
        for row, (repeat, fold) in product(requests, self._runs):
            job = self._job(request := requests[row][repeat, fold], plan, repeat, fold)
            keys[row][repeat].append(key := _key(request.identity, job))
            jobs[key] = row.name, job
        fits = self._fits(jobs, stage)
        return {
            row: replace(row, keys=own, fits=[[fits[key] for key in by_fold] for by_fold in own])
            for row, own in keys.items()
        }

    def _job(self, request: Request, plan: Plan, repeat: int, fold: int) -> Job:
        # Unless a number of jobs was asked for, the fits on a GPU take turns, in this process.
        takes_turns = not self.cluster and self.n_jobs in (None, -1) and bool(gpus_of([request.model]))
        return Job(
            request.work,
            request.model,
            plan.only(fold),
            plan.fit_seed(repeat, fold),
            self.threads,
            is_shown=repeat == fold == 0,
            is_local=takes_turns or not is_portable(request.model),
        )

    def _fits(self, jobs: Mapping[str, tuple[str, Job]], stage: Stage) -> dict[str, Fit]:
        """The fit of each (name, job), by key: from the store, or stored as soon as it is finished."""
        store, workers = self.store, self._workers
        fits = {
            key: fit
            for key, (_, job) in jobs.items()
            if store and (fit := store.get(key, list(builds_in([job.model]))))
        }
        pending = {
            key: replace(job, cost=cost(job.model, job.plan.first.train))
            for key, (_, job) in jobs.items()
            if key not in fits
        }
        workers.has_a_fit |= bool(fits)
        for key, job in pending.items():
            workers.add(key, job)
        if pending and not (self.cluster or allowed_seconds() or gpus_of(j.model for j in pending.values())):
            self._progress.announce_estimate([job.cost for job in pending.values()], self._workers.count)
        with self._progress.round({key: name for key, (name, _) in jobs.items()}, fits) as show:
            for key, fit in workers.finished(pending, stage):
                if store and is_portable(pending[key].model):
                    store.put(key, fit)
                fits[key] = fit
                show(fits)
        return fits


def _as_output(work: Callable[[Job], Any], job: Job) -> Fit:
    return Fit(outputs=[work(job)])


def _reason(error: str) -> str:
    return "There was no time for it within max_seconds." if error == OUT_OF_TIME else error


def _identity(model: Contender) -> str:
    """One that is never seen again, unless an earlier fit of the model is certain to be the same."""
    return _digest_of(model) or os.urandom(16).hex()


def _digest_of(model: Contender | None) -> str | None:
    """None if it depends on a user's own code, or on a fit or on weights that were made elsewhere."""
    parts = model.parts() if isinstance(model, Model) else [model]
    if not any(isinstance(p, SequenceDistribution) or getattr(p, "encoder", "cnn") != "cnn" for p in parts):
        with suppress(NoDigest):
            return digest(model)
    return None


def _key(identity: str, job: Job) -> str:
    work: list[object] = [job.seed, job.threads, job.is_shown, job.is_refit, allowed_seconds()]
    if isinstance(job.model, ScoringEntry):  # it sees the symbols that are UNKNOWN to the others
        parts = job.plan.first.train_corpus, job.plan.first.valid_corpus
        work += [(ascii(part.symbols), part.codes) for part in parts]
    return digest([identity, job.plan.first.digest, *work, versions()])[:32]


def _worth_mixing(weights: Sequence[float], has_zero_probabilities: Sequence[bool]) -> list[int]:
    """The heavy members, and always one that gives every sequence a probability."""
    safe = [i for i in range(len(weights)) if not has_zero_probabilities[i]]
    heaviest = max(safe, key=weights.__getitem__, default=None)
    return [i for i, weight in enumerate(weights) if weight >= LEAST_BLEND_WEIGHT or i == heaviest]

"""Fit a study's rows on every fold and seed of its plan."""

import functools
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib import metadata
from itertools import product

from seqprob.analysis.rows import Fit, Role, Row
from seqprob.base.code import PACKAGE
from seqprob.base.digest import digest
from seqprob.base.runtime import choose_device
from seqprob.base.version import VERSION
from seqprob.data.plan import Plan
from seqprob.model import Contender, Model
from seqprob.models.combining import Mixture
from seqprob.models.combining.weights import cross_fitted_scores, mixing_weights
from seqprob.models.external.scoring import ScoringEntry, is_portable
from seqprob.study.cluster import Cluster
from seqprob.study.devices import devices_of, placed
from seqprob.study.job import Job
from seqprob.study.progress import Progress
from seqprob.study.store import Store
from seqprob.study.workers import run_jobs

LIBRARIES = ("numpy", "scipy", "numba", "torch", "pyro-ppl", "sacrebleu")
LEAST_BLEND_WEIGHT = 0.01  # a lighter member slows the blend and adds nothing

Run = tuple[int, int]  # (repeat, fold)
Task = tuple[Contender, str]  # a model, and the digest that stands for it in the key of its fit


@dataclass(frozen=True)
class Runner:
    plan: Plan
    threads: int
    store: Store | None
    n_jobs: int | None
    cluster: Cluster | None
    device: str = "auto"
    progress: Progress = field(default_factory=Progress)

    def close(self) -> None:
        if self.cluster:
            self.cluster.close()

    def fit(self, rows: Sequence[Row]) -> list[Row]:
        """The rows with their fits."""
        rows = self._placed(rows)
        tasks = {
            row: dict.fromkeys(self._runs, (row.model, _identity(row.model)))
            for row in rows
            if row.model is not None
        }
        done = self._run(tasks)
        return [done.get(row, row) for row in rows]

    def blend(self, rows: Sequence[Row]) -> list[Row]:
        """A row that mixes the fits of these, if there are two, with weights from validation data."""
        rows = [row for row in rows if row.error is None]
        if len(rows) < 2:
            return []
        tasks, members, fair_scores = {}, {}, {}
        for repeat, fold in self._runs:
            fits, valid = [row.fits[repeat][fold] for row in rows], self.plan.folds[fold].valid
            scores, risky = [fit.valid_scores for fit in fits], [fit.risky for fit in fits]
            kept = _worth_mixing(mixing_weights(scores, valid.token_weights, risky).tolist(), risky)
            blend = Mixture([fitted for i in kept if (fitted := fits[i].fitted)])
            tasks[repeat, fold] = blend, digest([rows[i].keys[repeat][fold] for i in kept])
            members[repeat, fold] = [rows[i].name for i in kept]
            # Over all the rows, since the validation data also chose which of them to keep.
            fair_scores[repeat, fold] = cross_fitted_scores(scores, valid, risky)
        row = Row("blend", tasks[0, 0][0], Role.BLEND, members=members[0, 0])
        row = self._run({row: tasks})[row]
        judged = [
            [replace(fit, valid_scores=fair_scores[repeat, fold]) for fold, fit in enumerate(by_fold)]
            for repeat, by_fold in enumerate(row.fits)
        ]
        return [replace(row, fits=judged)]

    def refit(self, name: str, model: Model, plans: Sequence[Plan]) -> list[list[Fit]]:
        """The model's validation scores on each fold of plans that have less training data."""
        jobs, keys, identity = {}, list[list[str]](), digest(model)
        for plan in plans:
            keys.append([])
            for fold in range(len(plan.folds)):
                job = Job(model, plan.only(fold), plan.fit_seed(0, fold), self.threads, False, is_refit=True)
                keys[-1].append(key := _key(identity, job))
                jobs[key] = f"{name} on less data", job
        n_jobs = self.n_jobs or 1  # not worth starting workers for
        fits = run_jobs(jobs, self.store, n_jobs, self.cluster, self.progress)
        return [[fits[key] for key in by_fold] for by_fold in keys]

    def _placed(self, rows: Sequence[Row]) -> Sequence[Row]:
        """A GPU becomes part of a model's settings, and so of its fit's key and of `results.refit`."""
        device = self.device
        if device == "auto":
            if self.cluster or "auto" not in devices_of(row.model for row in rows):
                return rows  # each of a cluster's workers chooses for itself
            if (device := str(choose_device(device))) == "cpu":
                return rows
        return [replace(row, model=placed(row.model, device)) for row in rows]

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

    def _run(self, tasks: Mapping[Row, Mapping[Run, Task]]) -> dict[Row, Row]:
        plan, jobs = self.plan, {}
        keys: dict[Row, list[list[str]]] = {row: [[] for _ in plan.seeds] for row in tasks}
        for row, (repeat, fold) in product(tasks, self._runs):
            model, identity = tasks[row][repeat, fold]
            job = Job(model, plan.only(fold), plan.fit_seed(repeat, fold), self.threads, repeat == fold == 0)
            keys[row][repeat].append(key := _key(identity, job))
            jobs[key] = row.name, job
        fits: Mapping[str, Fit] = run_jobs(jobs, self.store, self.n_jobs, self.cluster, self.progress)
        return {
            row: replace(row, keys=own, fits=[[fits[key] for key in by_fold] for by_fold in own])
            for row, own in keys.items()
        }


def _identity(model: Contender) -> str:
    """What is not stored is not read through either: a user's function may hold gigabytes."""
    return digest(model if is_portable(model) else id(model))


def _key(identity: str, job: Job) -> str:
    work: list[object] = [job.seed, job.threads, job.in_depth, job.is_refit]
    if isinstance(job.model, ScoringEntry):  # it sees the symbols that are UNKNOWN to the others
        parts = job.plan.first.train_corpus, job.plan.first.valid_corpus
        work += [(ascii(part.symbols), part.codes) for part in parts]
    return digest([identity, job.plan.first.digest, *work, versions()])[:32]


def _worth_mixing(weights: Sequence[float], risky: Sequence[bool]) -> list[int]:
    """The heavy members, and always one that gives every sequence a probability."""
    safe = [i for i in range(len(weights)) if not risky[i]]
    heaviest = max(safe, key=weights.__getitem__, default=None)
    return [i for i, weight in enumerate(weights) if weight >= LEAST_BLEND_WEIGHT or i == heaviest]


@functools.cache
def versions() -> dict[str, str]:
    """Of all that shapes a fit. seqprob's source may change while its version number does not."""
    source = digest([path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))])
    found = {"seqprob": VERSION, "seqprob_source": source, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found

"""Run a study's jobs: from the store if they are there, else here, in worker processes or on a cluster."""

import os
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor
from itertools import chain, starmap

from seqprob.analysis.rows import Fit
from seqprob.base.errors import SeqprobError
from seqprob.base.memory import Crowded, bounds, sharing_memory
from seqprob.base.runtime import end_with_parent
from seqprob.models.external.scoring import is_portable
from seqprob.models.neural.torch_model import builds_in
from seqprob.study.cluster import KEPT, Cluster
from seqprob.study.devices import gpus_of
from seqprob.study.job import Job, run_job
from seqprob.study.progress import Progress
from seqprob.study.store import Store


def run_jobs(
    jobs: Mapping[str, tuple[str, Job]],
    store: Store | None,
    n_jobs: int | None,
    cluster: Cluster | None,
    progress: Progress,
) -> dict[str, Fit]:
    """The fit of each (name, job), by key. Each is stored as soon as it is finished."""
    fits = {
        key: fit
        for key, (_, job) in jobs.items()
        if store and (fit := store.get(key, list(builds_in([job.model]))))
    }
    pending = {key: job for key, (_, job) in jobs.items() if key not in fits}
    with progress.round({key: name for key, (name, _) in jobs.items()}, fits) as show:
        local = {key: job for key, job in pending.items() if not is_portable(job.model)}
        others = {key: job for key, job in pending.items() if key not in local}
        for key, fit in chain(starmap(_keyed, local.items()), _finished(others, n_jobs, cluster)):
            if store and key not in local:
                store.put(key, fit)
            fits[key] = fit
            show(fits)
    return fits


def _finished(
    jobs: Mapping[str, Job], n_jobs: int | None, cluster: Cluster | None
) -> Iterator[tuple[str, Fit]]:
    if not jobs:
        return
    heavy = [key for key, job in jobs.items() if job.libraries]
    # Line-ups run from the cheapest to the dearest, and the dearest must start first to finish together.
    dearest_first = {key: jobs[key] for key in (*reversed(heavy), *jobs)}
    if cluster:
        yield from cluster.finished(dearest_first)
        return
    import joblib

    # Unless a number of jobs was asked for, the fits on a GPU take turns, in this process.
    on_gpu = {key: job for key, job in jobs.items() if n_jobs in (None, -1) and gpus_of([job.model])}
    others = {key: job for key, job in dearest_first.items() if key not in on_gpu}
    threads = max(job.threads for job in jobs.values())
    # A worker takes seconds to start, which is longer than count models take to fit.
    wanted = joblib.effective_n_jobs(n_jobs or (-1 if len(others.keys() & heavy) > 1 else 1))
    workers = min(wanted, joblib.cpu_count() // threads, len(others))
    if workers > 1:
        yield from _in_processes(others, workers)
    yield from starmap(_keyed, (on_gpu if workers > 1 else jobs).items())


def _in_processes(jobs: Mapping[str, Job], workers: int) -> Iterator[tuple[str, Fit]]:
    import joblib

    parallel = joblib.Parallel(
        workers,
        backend="loky",
        return_as="generator_unordered",
        batch_size=1,
        pre_dispatch="all",
        max_nbytes=None,
        initializer=end_with_parent,
        initargs=(os.getpid(),),
    )
    crowded = []
    try:
        with warnings.catch_warnings():
            # loky replaces a worker whose memory grew after its first fit, and no work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            for key, fit in parallel(joblib.delayed(_among)(workers, key, job) for key, job in jobs.items()):
                if fit is None:
                    crowded.append(key)
                else:
                    yield key, fit
    except BrokenExecutor as error:
        raise SeqprobError(
            f"A worker process died, most likely for lack of memory: {workers} fits ran at once, and "
            f"{min(bounds())}. Try n_jobs=1 (--n-jobs 1). {KEPT}"
        ) from error
    yield from (_keyed(key, jobs[key]) for key in crowded)


def _among(workers: int, key: str, job: Job) -> tuple[str, Fit | None]:
    """No fit, if it needs more than its share of the memory."""
    try:
        with sharing_memory(workers):
            return _keyed(key, job)
    except Crowded:
        return key, None


def _keyed(key: str, job: Job) -> tuple[str, Fit]:
    return key, run_job(job)

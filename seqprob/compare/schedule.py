"""Where a study's jobs run: here, in worker processes or on a cluster."""

from collections.abc import Collection, Iterator

from seqprob.compare.executors import Cluster
from seqprob.compare.job import Job, run_job
from seqprob.compare.job_queue import JobQueue
from seqprob.compare.processes import Processes, most_workers
from seqprob.compare.rows import OUT_OF_TIME, Fit
from seqprob.compare.spreading import can_spread, spread, whole
from seqprob.utils.deadline import Stage, allowed_seconds, seconds_left

START_SECONDS = 4  # workers are started only if they would save more than this


class Workers:
    def __init__(self, n_jobs: int | None, threads: int, cluster: Cluster | None) -> None:
        self.n_jobs, self.threads, self.cluster = n_jobs, threads, cluster
        self._queue = JobQueue()
        self._processes: Processes | None = None
        self.has_a_fit = False
        self.must_be_fresh = False  # an old worker may hold an old version of a user's code

    @property
    def count(self) -> int:
        """How many jobs can run at once on this machine."""
        return max(most_workers(self.n_jobs, self.threads), 1)

    def add(self, key: str, job: Job, *, is_fit: bool = True) -> None:
        """A count model's fit takes longer to send than to make, so only a cluster spreads its search."""
        is_whole = not is_fit or allowed_seconds() is not None or not (job.libraries or self.cluster)
        steps = whole(job) if is_whole or not can_spread(job) else spread(job)
        self._queue.add(key, steps, job.cost, job.model)

    def finished(self, keys: Collection[str], stage: Stage) -> Iterator[tuple[str, Fit]]:
        """These jobs' fits, as they end. When time is up the rest are dropped, once any row has a fit."""
        queue, left = self._queue, dict.fromkeys(keys)
        self._processes = self._processes or self._worth_starting()
        while True:
            for key in [key for key in left if key in queue.fits]:
                del left[key]
                self.has_a_fit |= queue.fits[key].error is None
                yield key, queue.fits.pop(key)
            if not left:
                return
            if self.has_a_fit and seconds_left(stage) <= 0:
                self._stop()
                queue.abandon(Fit(error=OUT_OF_TIME))
            else:
                self._step([job for job in queue.waiting if queue.key_of(job) in left])

    def close(self) -> None:
        self._stop()
        if self.cluster:
            self.cluster.close()

    def _worth_starting(self) -> Processes | None:
        """Only a worker can be stopped, so under a deadline there is always one."""
        costs = [job.cost for job in self._queue.sendable]
        if self.cluster or not costs:
            return None
        is_timed, is_asked = allowed_seconds() is not None, self.n_jobs not in (None, 1)
        if not (is_timed or is_asked or (self.n_jobs is None and sum(costs) - max(costs) > START_SECONDS)):
            return None
        count = min(most_workers(self.n_jobs, self.threads), len(costs))
        return Processes(count, self.threads, self.must_be_fresh) if count >= (1 if is_timed else 2) else None

    def _step(self, wanted: list[Job]) -> None:
        queue, pool = self._queue, self.cluster or self._processes
        here = [job for job in wanted if job.is_local or pool is None]
        is_busy = pool and (pool.running or len(here) < len(wanted))
        if here and not (is_busy and allowed_seconds() is None):
            self._run_here(queue.take(here, 1))
        elif self._processes and self._processes.deferred and not is_busy:
            self._run_here(self._processes.deferred.pop(0))
        elif pool:
            pool.step(queue)

    def _run_here(self, job: Job) -> None:
        self._queue.done(job, run_job(job))

    def _stop(self) -> None:
        if pool := self.cluster or self._processes:
            pool.stop()

"""How much memory the work may have, and what to say when it runs out."""

import functools
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from seqprob.utils.errors import SeqprobError

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


class Bound(NamedTuple):
    size: float  # in bytes
    source: str  # the words that go before the size
    is_shared: bool  # by all the processes of a study, rather than each one's own

    def __str__(self) -> str:
        return f"{self.source} {gibibytes(self.size)}"


class NeedsMoreMemory(BaseException):
    """A fit has room only if it runs alone.

    It is not an `Exception`: a search would catch it and skip the candidate, and its result would then
    depend on the number of workers.
    """


class OutOfMemory(SeqprobError, MemoryError):
    """An allocation failed."""


class _Sharing(NamedTuple):
    fits: int
    worker_limit: float | None


_ALONE = _Sharing(fits=1, worker_limit=None)
_SHARING = ContextVar("sharing", default=_ALONE)


@contextmanager
def sharing_memory(fits: int = 1, worker_limit: float | None = None) -> Iterator[None]:
    """Declare for the block that `fits` run at once, in a Dask worker of `worker_limit` bytes if set."""
    token = _SHARING.set(_Sharing(fits, worker_limit))
    try:
        yield
    finally:
        _SHARING.reset(token)


def bounds() -> list[Bound]:
    """Every limit on this process's memory."""
    import psutil

    found = [Bound(psutil.virtual_memory().total, "this machine has", True)]
    found += [Bound(size, "this container or job (its cgroup) is limited to", True) for size in _cgroups()]
    if sys.platform != "win32":
        import resource

        for flag, kind in (("v", resource.RLIMIT_AS), ("d", resource.RLIMIT_DATA)):
            if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                found.append(Bound(size, f"ulimit -{flag} limits this process to", False))
    if limit := _SHARING.get().worker_limit:
        found.append(Bound(limit, "this Dask worker's --memory-limit is", False))
    return found


def exceeded_bound(size: float) -> Bound | None:
    """The tightest bound, if `size` bytes are above it. Above a fit's share, it raises `NeedsMoreMemory`."""
    found = bounds()
    if size > (tightest := min(found)).size:
        return tightest
    if any(bound.is_shared and size * _SHARING.get().fits > bound.size for bound in found):
        raise NeedsMoreMemory
    return None


@functools.cache
def _cgroups() -> list[int]:
    """The limits of this process's control group and of those above it, in either version of cgroups."""
    lines, limits = list[str](), []
    with suppress(OSError):  # only Linux has them
        lines = OWN_CGROUPS.read_text(errors="surrogateescape").splitlines()
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers and "memory" not in controllers.split(","):
            continue
        own, name = Path(group.lstrip("/")), "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (own, *own.parents):  # a container sees its own group as the root
            with suppress(OSError, ValueError):  # with no limit, the file is absent or says "max"
                limits.append(int((CGROUP_ROOT / controllers / folder / name).read_text()))
    return limits


@contextmanager
def explaining_memory_errors(what: str, fix: str = "Try a smaller model, or less data.") -> Iterator[None]:
    """Turn an allocation that fails, in Python, numpy or torch, into an error that says what to do."""
    try:
        yield
    except OutOfMemory:
        raise
    except (MemoryError, RuntimeError) as error:
        # On the CPU, torch raises a plain RuntimeError.
        if isinstance(error, MemoryError) or "DefaultCPUAllocator" in str(error):
            raise OutOfMemory(f"{what} ran out of memory; {min(bounds())}. {fix}") from error
        if (torch := sys.modules.get("torch")) and isinstance(error, torch.OutOfMemoryError):
            raise OutOfMemory(
                f"{what} ran out of the GPU's memory. Lower batch_size, make the model smaller, or use "
                "device='cpu'."
            ) from error
        raise


def gibibytes(size: float) -> str:
    return f"{min(size, 1e300) / 2**30:.3g} GiB"  # an exact integer estimate may not fit in a float

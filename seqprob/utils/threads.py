"""Spread the pieces of a large array over the cores. numpy and the kernels let go of Python's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import pairwise
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only wait for memory

_LIMIT: ContextVar[int | None] = ContextVar("threads", default=None)


@contextmanager
def limit_own_threads(threads: int) -> Iterator[None]:
    token = _LIMIT.set(threads)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def thread_count() -> int:
    """The limit of a study's fit, else OMP_NUM_THREADS as for the other libraries, else the cores."""
    import loky

    asked = os.environ.get("OMP_NUM_THREADS", "")
    return _LIMIT.get() or min(int(asked if asked.isdecimal() else 0) or loky.cpu_count(), MOST_THREADS)


def in_threads(work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> list[Result]:
    """The results in order. No piece may write what another reads."""
    pieces = list(pieces)
    if len(pieces) < 2 or (threads := thread_count()) < 2:
        return list(map(work, pieces))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, pieces))


def spans(size: int, count: int) -> list[slice]:
    """`count` slices of about one length that cover `size`."""
    return [slice(*pair) for pair in pairwise(size * number // count for number in range(count + 1))]

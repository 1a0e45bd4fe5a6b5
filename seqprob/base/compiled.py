"""Compiled loops. Importing numba is slow, so only modules that are imported on demand use this."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled_with(**options: Any) -> Callable[[Function], Function]:
    """A `kernel` decorator with more of numba's options, such as `fastmath`."""

    def decorate(function: Function) -> Function:
        # Serial, because numba's parallel layer resets torch's thread count.
        try:
            return cast(Function, numba.njit(nogil=True, cache=True, **options)(function))
        except RuntimeError:  # no folder is writable, so every process compiles for itself
            return cast(Function, numba.njit(nogil=True, **options)(function))

    return decorate


def kernel(function: Function) -> Function:
    return compiled_with()(function)

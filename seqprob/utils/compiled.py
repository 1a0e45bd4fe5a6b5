"""Compiled loops. Importing numba is slow, so only modules that are imported on demand use this."""

import os
from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _OptionalCache(FunctionCache):
    """Numba's own cache fails the call if its folder is full or its files are damaged."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except (OSError, EOFError, UnpicklingError):
            with suppress(OSError):  # the index is written first, and may now point to an older source's code
                os.unlink(self._cache_file._index_path)


def compiled_with(**options: Any) -> Callable[[Function], Function]:
    """A `kernel` decorator with more of numba's options, such as `fastmath`."""

    def decorate(function: Function) -> Function:
        # Serial, because numba's parallel layer resets torch's thread count.
        compiled = numba.njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # no folder is writable, so every process compiles for itself
            compiled._cache = _OptionalCache(function)  # as cache=True does
        return cast(Function, compiled)

    return decorate


def kernel(function: Function) -> Function:
    return compiled_with()(function)

"""A digest of data, settings and code that is the same in every process: the key of a fit or a checkpoint."""

import dataclasses
import functools
import hashlib
import os
import pickle
from collections.abc import Mapping
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from seqprob.base import code

_PLAIN = {str, int, float, bool, type(None)}


def digest(value: Any) -> str:
    try:
        return _digest(value, {}).hex()
    except Exception:  # a user's objects may raise anything, or nest too deeply
        return os.urandom(32).hex()  # so a value that cannot be hashed always counts as changed


def _digest(value: Any, known: dict[int, tuple[Any, bytes]]) -> bytes:
    """`known` has each object that was met, so that shared and circular references cost nothing more."""
    if id(value) in known:
        return known[id(value)][1]
    known[id(value)] = value, b""  # holding the object keeps its id from being used again
    hashed = hashlib.sha256(type(value).__qualname__.encode() + b"\0")
    if isinstance(value, bytes):
        hashed.update(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        hashed.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, str | int | float | np.generic | os.PathLike | Enum | None):
        hashed.update(ascii(value).encode())
    elif set(map(type, items := contents(value))) <= _PLAIN:
        hashed.update(ascii(items).encode())
    else:
        hashed.update(b"".join([_digest(item, known) for item in items]))
    known[id(value)] = value, hashed.digest()
    return hashed.digest()


@functools.singledispatch
def contents(value: Any) -> list[Any]:
    """The parts that determine the value's behaviour. A class may register its own rule."""
    match value:
        case list() | tuple() | np.ndarray():
            return list(value)
        case Mapping():
            return [list(value), list(value.values())]
        case set() | frozenset():
            return sorted(value, key=ascii)
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            return code.of_function(value)
        case type():
            return code.of_class(value)
        case ModuleType():
            return code.of_module(value)
        case MethodType():
            return [value.__func__, value.__self__]
        case classmethod() | staticmethod():
            return [value.__func__]
        case property():
            return [value.fget]
        case functools.cached_property():
            return [value.func]
        case functools.partial():
            return [value.func, value.args, value.keywords]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    state = getattr(value, "__dict__", None)
    if state is not None and code.is_own(type(value).__module__):
        return [type(value), state]
    if state and "__wrapped__" in state:  # a cached or compiled function, whose caches say nothing
        return [state["__wrapped__"], {name: each for name, each in state.items() if type(each) in _PLAIN}]
    return [type(value), pickle.dumps(value)]

"""A digest of data, settings and code that is the same in every process: the key of a fit or a checkpoint."""

import dataclasses
import functools
import hashlib
import os
import pickle
from collections.abc import Iterator, Mapping
from enum import Enum
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from seqprob.base import code

_CODE = (FunctionType, type, ModuleType)


def digest(value: Any) -> str:
    hashed = hashlib.sha256()
    for piece in _pieces(value, (), {}):
        hashed.update(len(piece).to_bytes(8) + piece)
    return hashed.hexdigest()


def _pieces(value: Any, enclosing: tuple[int, ...], met: dict[Any, int]) -> Iterator[bytes]:
    """`met` numbers the functions and classes so far, which may refer to each other."""
    yield type(value).__qualname__.encode()
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, str | int | float | np.generic | os.PathLike | Enum | None):
        yield ascii(value).encode()
    elif isinstance(value, _CODE) and value in met:
        yield str(met[value]).encode()
    elif id(value) not in enclosing:
        if isinstance(value, _CODE):
            met[value] = len(met)
        items, enclosing = contents(value), (*enclosing, id(value))
        yield str(len(items)).encode()
        for item in items:
            yield from _pieces(item, enclosing, met)


@functools.singledispatch
def contents(value: Any) -> list[Any]:
    """All that decides how the value behaves. A class whose fields do not say that registers its own."""
    match value:
        case list() | tuple() | np.ndarray():
            return list(value)
        case Mapping():
            return list(value.items())
        case set() | frozenset():
            return sorted(map(digest, value))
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
        case property():
            return [value.fget]
        case functools.cached_property():
            return [value.func]
        case functools.partial():
            return [value.func, value.args, value.keywords]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    if callable(value) and (wrapped := getattr(value, "__wrapped__", None)):  # cached, compiled or static
        return [wrapped]
    if code.is_own(type(value).__module__) and (state := getattr(value, "__dict__", None)) is not None:
        return [type(value), state]
    try:
        return [type(value), pickle.dumps(value)]
    except Exception:  # pickle raises whatever the object's own methods do
        return [os.urandom(16)]  # what cannot be compared is never taken for unchanged

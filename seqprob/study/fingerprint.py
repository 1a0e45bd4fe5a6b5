"""Hashes of data, settings and code that are the same in every process."""

import dataclasses
import functools
import hashlib
import os
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_key, input_kind
from seqprob.distribution import SequenceDistribution
from seqprob.model import Model


def fingerprint(value: Any) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, ()):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()


def data_hash(data: Encoded) -> str:
    inputs = None if data.given is None else repr([_input_content(value) for value in data.given])
    vocabulary = repr(dataclasses.astuple(data.vocabulary)).encode(errors="backslashreplace")
    return fingerprint([data.tokens, data.offsets, data.weights, vocabulary, inputs, data.given_unit])


@functools.cache
def code_hash() -> str:
    """Of seqprob's own source, which may change while its version number does not."""
    return fingerprint([path.read_bytes() for path in sorted(Path(__file__).parent.parent.rglob("*.py"))])


def _input_content(value: Any) -> Any:
    """A picture that is given by its path counts by what the file holds."""
    kind = input_kind(value)
    if kind == "video" and isinstance(value, list | tuple):
        return [_input_content(frame) for frame in value]
    if kind == "image" and isinstance(value, str | os.PathLike) and Path(value).is_file():
        return fingerprint(Path(value).read_bytes())
    return input_key(value)


def _pieces(value: Any, enclosing: tuple[int, ...]) -> Iterator[bytes]:
    if id(value) in enclosing:  # a method that uses `super` refers to its own class
        return
    yield type(value).__qualname__.encode()
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, str | int | float | np.generic | os.PathLike | None):
        yield ascii(value).encode()
    else:
        contents = _contents(value)
        yield str(len(contents)).encode()
        for item in contents:
            yield from _pieces(item, (*enclosing, id(value)))


def _contents(value: Any) -> list[Any]:
    match value:
        case list() | tuple() | np.ndarray():
            return list(value)
        case Mapping():
            return list(value.items())
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case FunctionType():
            captured = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, captured]
        case type():  # a user's own family changes when its methods do
            own = [kind for kind in value.__mro__ if not kind.__module__.startswith("seqprob.")]
            methods = [item for kind in own for item in vars(kind).values() if isinstance(item, FunctionType)]
            return [value.__qualname__, *(method.__code__ for method in methods)]
        case SequenceDistribution() if type(value).to_arrays is not SequenceDistribution.to_arrays:
            return [type(value), value.vocabulary, value.to_arrays()]
    if dataclasses.is_dataclass(value):
        return [type(value), *(getattr(value, field.name) for field in dataclasses.fields(value))]
    if isinstance(value, Model | SequenceDistribution):
        return [type(value), vars(value)]
    try:
        return [pickle.dumps(value)]
    except (pickle.PicklingError, TypeError, AttributeError):
        return [os.urandom(16)]  # what cannot be compared is never taken for unchanged

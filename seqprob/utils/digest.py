"""A digest of data and settings that is the same in every process: the key of a fit or a checkpoint."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

_PLAIN = {str, int, float, bool, type(None)}


class NoDigest(Exception):
    """The value depends on something that can change unseen, such as a user's own code."""


def digest(value: Any) -> str:
    return _digest(value).hex()


def is_shipped(kind: type) -> bool:
    return kind.__module__.startswith("seqprob.")


def folder_stamp(name: str | os.PathLike[str]) -> tuple[tuple[str, int, int], ...]:
    """What changes when a folder's files are written again. Any other name has none."""
    files = sorted(Path(name).resolve().iterdir()) if os.path.isdir(name) else []
    return tuple(
        (str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()
    )


def _digest(value: Any) -> bytes:
    hashed = hashlib.sha256(type(value).__qualname__.encode() + b"\0")
    if isinstance(value, bytes):
        hashed.update(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        hashed.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
    elif isinstance(value, str | int | float | np.generic | os.PathLike | Enum | None):
        hashed.update(ascii(value).encode())
    elif not (is_shipped(type(value)) or isinstance(value, list | tuple | np.ndarray | Mapping)):
        raise NoDigest(type(value).__name__)
    elif set(map(type, items := contents(value))) <= _PLAIN:
        hashed.update(ascii(items).encode())
    else:
        hashed.update(b"".join(map(_digest, items)))
    return hashed.digest()


@functools.singledispatch
def contents(value: Any) -> list[Any]:
    """The parts that determine the value's behaviour. A class may register its own rule."""
    if isinstance(value, Mapping):
        return [list(value), list(value.values())]
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value)]
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [vars(value)]

"""The inputs that conditional sequences are given: what kind they are, and which of them are the same."""

import hashlib
import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from seqprob.arrays import Ints
from seqprob.errors import SeqprobError

InputKind = Literal["symbols", "numbers", "image", "video"]
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def as_inputs(given: Any, count: int | None = None) -> list[Any]:
    """`given` as a list, of `count` inputs if that is set."""
    if isinstance(given, str | bytes | os.PathLike) or not isinstance(given, Iterable):
        raise SeqprobError(f"given is a list of inputs; write one input as [{given!r:.40}].")
    inputs = list(given)
    if count is not None and len(inputs) != count:
        raise SeqprobError(f"There are {count} sequences but {len(inputs)} inputs in given; each needs one.")
    return inputs


def input_kind(value: Any) -> InputKind:
    """Symbols (a string, a label or a list), numbers (a vector or frames), an image, or a list of images."""
    if isinstance(value, str):
        return "image" if value.lower().endswith(IMAGE_SUFFIXES) else "symbols"
    if isinstance(value, os.PathLike) or hasattr(value, "getpixel"):
        return "image"
    if isinstance(value, np.ndarray):
        if value.ndim >= 3:
            return "image" if value.ndim == 3 else "video"
        return "numbers" if value.ndim == 2 or value.dtype.kind == "f" else "symbols"
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], str | int | np.integer) and input_kind(value[0]) == "symbols":
            return "symbols"
        return "video" if input_kind(value[0]) == "image" else "numbers"
    return "symbols"


def input_keys(inputs: Sequence[Any]) -> Ints:
    """A number for each input, the same for equal inputs."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(input_key(v), len(numbers)) for v in inputs], dtype=np.int64)


def input_key(value: Any) -> Hashable:
    """A small stand-in for the input's content, whose `repr` is the same in every process."""
    if isinstance(value, list | tuple):
        return tuple(map(input_key, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | np.generic):
        return value
    array = np.asarray(value)
    return array.shape, hashlib.sha256(array.tobytes()).hexdigest()

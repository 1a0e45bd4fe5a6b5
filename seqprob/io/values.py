"""Turn distributions, and the values that they hold, into a file's settings and arrays, and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.vocabulary import Vocabulary, derived_vocabulary
from seqprob.io.archive import ARRAY_KINDS, read_archive, write_archive
from seqprob.io.writing import PathLike
from seqprob.utils.arrays import read_only
from seqprob.utils.errors import SeqprobError

Arrays = dict[str, NDArray[Any]]
Builds = Sequence[Callable[[int], Any]] | None

DETAILS = {"settings": str, "reading": dict, "history": list, "sweep": list, "interrupted": bool}


def save(value: Any, path: PathLike) -> None:
    arrays: Arrays = {}
    write_archive(path, _pack(value, arrays), arrays)


def restore(path: PathLike, classes: Mapping[str, Any], builds: Builds = None) -> Any:
    """What `save` wrote. A distribution is rebuilt by the class of its name in `classes`.

    A `TorchModel` needs its `build` function among `builds`. With None it loads, but cannot be used.
    """
    settings, arrays = read_archive(path)
    try:
        return _unpack(settings, arrays, classes, builds)
    except SeqprobError as error:
        raise SeqprobError(f"Cannot load {path}: {error}") from error
    except Exception as error:  # a family's `from_arrays`, given what its `to_arrays` never wrote
        raise SeqprobError(
            f"Cannot load {path}: its content is malformed ({error!r:.200}). Save the model again."
        ) from error


def as_builds(build: Any) -> Builds:
    """A user's `build=`, which is one function, several or none."""
    return build if build is None or isinstance(build, list | tuple) else [build]


def _pack(value: Any, arrays: Arrays) -> Any:
    """JSON, in which an object with one key that starts with `$` stands for something that JSON lacks."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in ARRAY_KINDS:
        arrays[name := f"arrays/{len(arrays)}"] = value
        return {"$array": name}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _pack(item, arrays) for key, item in value.items()}
        if all(isinstance(key, str | int | float | np.generic | None) for key in value):
            return {"$pairs": _pack(list(value.items()), arrays)}
        raise SeqprobError(
            "Cannot save a dict whose keys are not strings or numbers; list its items instead."
        )
    if isinstance(value, Vocabulary):
        return {"$vocabulary": {name: getattr(value, name) for name in ("symbols", "unit", "end", "unknown")}}
    if hasattr(value, "to_arrays"):
        content = {
            "class": type(value).__name__,
            "vocabulary": value.vocabulary,
            "arrays": value.to_arrays(),
            "details": {name: getattr(value.details, name) for name in DETAILS},
        }
        return {"$distribution": _pack(content, arrays)}
    raise SeqprobError(
        f"Cannot save a {type(value).__name__}: to_arrays may return numeric arrays, numbers, strings, "
        "lists, dicts, vocabularies and distributions."
    )


def _unpack(value: Any, arrays: Arrays, classes: Mapping[str, Any], builds: Builds) -> Any:
    match value:
        case list():
            return [_unpack(item, arrays, classes, builds) for item in value]
        case {"$float": text}:
            return float(text)
        case {"$array": name}:
            return read_only(arrays[name])
        case {"$pairs": pairs}:
            return dict(_unpack(pairs, arrays, classes, builds))
        case {"$vocabulary": settings}:
            return derived_vocabulary(**settings)
        case {"$distribution": {"class": name} as content}:
            if name not in classes:
                raise SeqprobError(
                    f"it holds a {name}, which this seqprob does not ship. "
                    f"If the class is your own, use load(path, classes=[{name}])."
                )
            parts = _unpack(content, arrays, classes, builds)
            if not isinstance(parts["vocabulary"], Vocabulary):
                raise TypeError("vocabulary is malformed")
            fitted = classes[name].from_arrays(parts["arrays"], parts["vocabulary"])
            if builds is not None and hasattr(fitted, "with_build"):
                fitted = fitted.with_build(builds)
            return fitted.annotated(**_checked_details(parts["details"]))
        case dict():
            return {key: _unpack(item, arrays, classes, builds) for key, item in value.items()}
    return value


def _checked_details(saved: Mapping[str, Any]) -> dict[str, Any]:
    for name, kind in DETAILS.items():
        if not isinstance(saved[name], kind) or (kind is list and set(map(type, saved[name])) - {dict}):
            raise TypeError(f"{name} is malformed")
    return {name: saved[name] for name in DETAILS}

"""Turn distributions, and the values that they hold, into a file's settings and arrays, and back."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.vocabulary import Vocabulary, derived_vocabulary
from seqprob.io.writing import PathLike, checked_path, replacing
from seqprob.utils.arrays import read_only
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

FORMAT = "seqprob"
FORMAT_VERSION = 1
HEADER = "model.json"
CHECKSUMS = "checksums.json"
ARRAY_KINDS = "biufcSU"  # numbers and text; never objects, which only pickle can store

_JSON_GROWTH = 25  # bytes of Python objects for a byte of JSON, at worst
_TOO_LARGE = "If seqprob saved it, load it on a larger machine; otherwise it is damaged."

Arrays = dict[str, NDArray[Any]]
Builds = Sequence[Callable[[int], Any]] | None

DETAILS = {"settings": str, "reading": dict, "history": list, "sweep": list, "interrupted": bool, "lag": int}


def write_archive(path: PathLike, settings: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    header = {"format": FORMAT, "version": FORMAT_VERSION, "content": settings}
    checksums = {}
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:

        def add(name: str, data: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), data)  # a fixed date, so equal models give equal files
            checksums[name] = hashlib.sha256(data).hexdigest()

        add(HEADER, json.dumps(header, allow_nan=False).encode())
        for name, array in arrays.items():
            np.save(stream := io.BytesIO(), array, allow_pickle=False)
            add(f"{name}.npy", stream.getvalue())
        add(CHECKSUMS, json.dumps(checksums).encode())


def read_archive(path: PathLike) -> tuple[Any, dict[str, NDArray[Any]]]:
    """What `write_archive` wrote, with read-only arrays."""
    try:
        file = checked_path(path).open("rb")
    except OSError as error:
        raise SeqprobError(f"Cannot read {path}: {error.strerror}.") from None
    with file:
        if file.read(2) != b"PK":
            raise SeqprobError(f"{path} is not a seqprob model file. Name one that `save` or `fit` wrote.")
        try:
            with zipfile.ZipFile(file) as archive:
                return _read_members(archive, path)
        except SeqprobError:
            raise
        except Exception as error:  # zipfile, zlib, json and numpy raise a dozen kinds for damaged bytes
            raise SeqprobError(
                f"{path} is cut off, damaged or altered ({error}). Copy or save the model again."
            ) from error


def _read_members(archive: zipfile.ZipFile, path: PathLike) -> tuple[Any, dict[str, NDArray[Any]]]:
    declared = sum(
        m.file_size * (1 if m.filename.endswith(".npy") else _JSON_GROWTH) for m in archive.infolist()
    )
    require_memory(declared, f"Loading {path}", _TOO_LARGE)

    members = {HEADER: _member(archive, HEADER)} if HEADER in archive.namelist() else {}
    header = json.loads(members[HEADER]) if members else None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise SeqprobError(
            f"{path} is a zip, but not a seqprob model file. Name one that `save` or `fit` wrote."
        )
    if header["version"] > FORMAT_VERSION:  # before anything else, which a later version may have changed
        raise SeqprobError(
            f"{path} was written by a newer seqprob, in format version {header['version']}; "
            f"this one reads version {FORMAT_VERSION}. Upgrade seqprob to open it."
        )

    checksums = json.loads(_member(archive, CHECKSUMS))
    members |= {name: _member(archive, name) for name in checksums if name != HEADER}
    arrays = {name[:-4]: _array(data, path) for name, data in members.items() if name.endswith(".npy")}
    for name, data in members.items():
        if hashlib.sha256(data).hexdigest() != checksums.get(name):
            raise ValueError(f"{name} does not match its checksum")
    return header["content"], arrays


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others expand without limit
        raise ValueError(f"{name} is compressed in an unknown way")
    with archive.open(entry) as member:
        return member.read(entry.file_size)


def _array(data: bytes, path: PathLike) -> NDArray[Any]:
    """A view of an `.npy` member. `np.load` would first allocate whatever size the member claims."""
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError(f"it holds an array of type {dtype}")
    extent = math.prod(max(length, 1) for length in shape)  # an axis of length 0 must not hide a vast one
    require_memory(extent * dtype.itemsize, f"An array of shape {shape} in {path}", _TOO_LARGE)
    array = np.frombuffer(data, dtype, offset=stream.tell()).reshape(shape, order="F" if is_fortran else "C")
    return array.astype(dtype.newbyteorder("="), copy=False)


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
        names = ["symbols", "unit", "end", "unknown"] + ["absorbing"] * bool(value.absorbing)
        return {"$vocabulary": {name: getattr(value, name) for name in names}}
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
            return fitted.annotated(**_checked_details({"lag": 1, **parts["details"]}))
        case dict():
            return {key: _unpack(item, arrays, classes, builds) for key, item in value.items()}
    return value


def _checked_details(saved: Mapping[str, Any]) -> dict[str, Any]:
    for name, kind in DETAILS.items():
        if not isinstance(saved[name], kind) or (kind is list and set(map(type, saved[name])) - {dict}):
            raise TypeError(f"{name} is malformed")
    return {name: saved[name] for name in DETAILS}

"""The model file: one zip of JSON and `.npy` arrays. Settings and arrays in, settings and arrays out."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.io.writing import PathLike, checked_path, replacing
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

FORMAT = "seqprob"
FORMAT_VERSION = 1
HEADER = "model.json"
CHECKSUMS = "checksums.json"
ARRAY_KINDS = "biufcSU"  # numbers and text; never objects, which only pickle can store

_JSON_GROWTH = 25  # bytes of Python objects for a byte of JSON, at worst
_TOO_LARGE = "If seqprob saved it, load it on a larger machine; otherwise it is damaged."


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

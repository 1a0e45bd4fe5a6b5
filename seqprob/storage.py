"""The model file: one zip of JSON and `.npy` arrays. Settings and arrays in, settings and arrays out."""

import json
import os
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.errors import SeqprobError

FORMAT = "seqprob"
FORMAT_VERSION = 1
HEADER = "model.json"

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that becomes `path` if the block ends well, so that an old file is never half lost."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield scratch
        with scratch.open("r+b") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise SeqprobError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if scratch.exists():
            scratch.unlink()


def write_archive(path: PathLike, settings: Any, arrays: Mapping[str, NDArray[Any]]) -> None:
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        header = {"format": FORMAT, "version": FORMAT_VERSION, "content": settings}
        archive.writestr(zipfile.ZipInfo(HEADER), json.dumps(header, allow_nan=False))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_archive(path: PathLike) -> tuple[Any, dict[str, NDArray[Any]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read(HEADER))
            if header["format"] != FORMAT:
                raise ValueError("its header names another format")
            if header["version"] > FORMAT_VERSION:
                raise SeqprobError(f"{path} was written by a newer seqprob; upgrade to open it.")
            names = [name for name in archive.namelist() if name.endswith(".npy")]
            arrays = {name[:-4]: np.lib.format.read_array(archive.open(name)) for name in names}
            return header["content"], arrays
    except SeqprobError:
        raise
    except OSError as error:
        raise SeqprobError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise SeqprobError(f"{path} is not a whole seqprob model file: {error}.") from error

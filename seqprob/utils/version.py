"""The release number, which the build reads from here, and the versions of all else that shapes a fit."""

import functools
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from seqprob.utils.digest import digest

VERSION = "0.1.0"


PACKAGE = Path(__file__).resolve().parents[1]
LIBRARIES = ("numpy", "scipy", "numba", "torch", "pyro-ppl", "sacrebleu", "transformers")


@functools.cache
def versions() -> dict[str, str]:
    """seqprob's source may change while its version number does not."""
    source = digest([path.read_bytes() for path in sorted(PACKAGE.rglob("*.py"))])
    found = {"seqprob": VERSION, "seqprob_source": source, "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found

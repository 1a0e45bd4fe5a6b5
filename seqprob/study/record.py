"""What `run.json` says: enough to tell whether two studies are the same, and to make one again."""

import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any

from seqprob.base.version import VERSION
from seqprob.data.encoded import Encoded
from seqprob.study.fingerprint import code_hash, data_hash
from seqprob.study.parts import Parts

LIBRARIES = ("numpy", "scipy", "numba", "torch", "pyro-ppl", "sacrebleu")


def describe_folds(folds: Sequence[Parts]) -> list[dict[str, Any]]:
    def describe(data: Encoded) -> dict[str, Any]:
        sizes = {"sequences": len(data), "weight": float(data.weights.sum()), "tokens": data.token_count}
        return sizes | {"sha256": data_hash(data)}

    return [{name: describe(getattr(parts, name)) for name in ("train", "valid", "test")} for parts in folds]


def versions() -> dict[str, str]:
    found = {"seqprob": VERSION, "seqprob_source": code_hash(), "python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found


def run_record(
    parts: Parts, options: Mapping[str, Any], folds: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    vocabulary = parts.vocabulary
    return {
        **options,
        "vocabulary": {
            "symbols": len(vocabulary.symbols),
            "unit": vocabulary.unit,
            "end": vocabulary.end,
            "unknown": vocabulary.unknown,
        },
        "data": list(folds),
        "versions": versions(),
    }

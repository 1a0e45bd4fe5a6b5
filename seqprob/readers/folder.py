"""A folder of files, each named after the label of its sequences."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.readers.source import Source, nfc, places


def read_folder(source: Source, read_file: Callable[[Source], Corpus]) -> Corpus:
    """Sequences given their file's name or, with `unit="label"`, the name given each sequence."""
    options, paths = source.options, _files(source)
    if named := options.among(("given", "covariates")):
        raise source.error(f"a folder's inputs are its file names, so --{named[0]} does not apply.")
    if source.inputs_only and (images := [path for path in paths if is_image(path)]):
        return read_images(source, images)
    classify = options.unit == "label" or source.inputs_only
    unit = options.given_unit if classify else options.unit
    parts, labels = [], []
    for path in paths:
        # Survey weights are rescaled once, over all files.
        file = Source.at(path, replace(options, unit=unit, weight_kind=None))
        parts.append(read_file(file))
        labels += [nfc(file.bare_path.stem)] * len(parts[-1])
        source.notes += [f"{path.name}: {note}" for note in file.notes]
    if len({(part.unit, part.end, part.given is None) for part in parts}) > 1 or parts[0].given is not None:
        raise source.error("its files must all hold sequences of one kind, without inputs. Move the others.")

    sequences = [sequence for part in parts for sequence in part]
    details = {name: _joined([getattr(part, name) for part in parts]) for name in ("ids", "groups", "times")}
    details["weights"] = np.concatenate([part.weights for part in parts])
    if classify:
        corpus = source.corpus(
            labels, unit="label", given=sequences, given_unit=parts[0].unit or "word", **details
        )
    else:
        details |= {"unit": parts[0].unit, "end": parts[0].end}
        corpus = source.corpus(sequences, given=labels, given_unit="label", **details)
    kept = {name: _joined([part.columns.get(name) for part in parts]) for name in parts[0].columns}
    return corpus.replaced(columns={name: values for name, values in kept.items() if values is not None})


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and os.path.isfile(path)


def read_images(source: Source, paths: list[Path]) -> Corpus:
    """Pictures to be captioned or classified."""
    return source.corpus([[]] * len(paths), given=paths, ids=[path.name for path in paths])


def _files(source: Source) -> list[Path]:
    try:
        entries = sorted(path for path in source.path.iterdir() if not _is_clutter(path.name))
    except OSError as error:
        raise source.error(f"cannot list the folder: {error.strerror}.") from None
    if folders := [path.name for path in entries if os.path.isdir(path)]:
        source.warn(f"Skipped the {places('subfolder', folders)}.")
    if len(folders) == len(entries):
        raise source.error("the folder has no files; it is empty.")
    return [path for path in entries if path.name not in folders]


def _is_clutter(name: str) -> bool:
    """What operating systems and editors leave in folders."""
    return name.startswith((".", "~$")) or name.endswith("~") or name.lower() in ("thumbs.db", "desktop.ini")


def _joined(parts: list[Any]) -> Any:
    return None if any(part is None for part in parts) else [value for part in parts for value in part]

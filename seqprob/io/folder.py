"""A folder of files, each named after the label of its sequences."""

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.covariates import CovariateNote
from seqprob.data.inputs import IMAGE_SUFFIXES
from seqprob.io.options import TIER_FORMATS, conditions
from seqprob.io.source import NoSequences, Source, nfc, places

_CLUTTER = ("thumbs.db", "desktop.ini", "_success")


def read_folder(source: Source, read_file: Callable[[Source], Corpus]) -> Corpus:
    """Every file's sequences, with the file's name as input. With `unit="label"`, the two swap roles.

    A table of events without an id column is one sequence, whose id is the file's name.
    """
    options, paths = source.options, _files(source)
    if named := options.among(("given", "covariates")):
        raise source.error(f"a folder's inputs are its file names, so --{named[0]} does not apply.")
    if source.inputs_only and (images := [path for path in paths if is_image(path)]):
        return read_images(source, images)
    classify = options.unit == "label" or source.inputs_only
    has_tiers = all((options.format or source.sibling(path).implied_format) in TIER_FORMATS for path in paths)
    is_one_each = bool(options.symbol or (has_tiers and not options.column)) and not options.id
    # Survey weights are rescaled once, over all files.
    own = replace(options, unit=options.given_unit if classify else options.unit, weight_kind=None)
    files = [replace(Source.at(path, own), folder=source, id_optional=is_one_each) for path in paths]
    parts, labels, empty = [], [], []
    for file in files:
        name = nfc(file.bare_path.stem)
        try:
            parts.append(read_file(file))
        except NoSequences as error:
            empty.append((file.path.name, error))
            if not is_one_each:
                continue
            parts.append(source.corpus([()], unit=own.unit, end=False if own.spells else None, ids=[name]))
        labels += [name] * len(parts[-1])
    if len(empty) == len(files):
        raise empty[0][1]
    _report_notes(source, files)
    if empty:
        result = "read as the empty sequence" if is_one_each else "skipped"
        source.warn(
            f"There is nothing to read in the {places('file', [name for name, _ in empty])}: {result}."
        )
    if len({(part.unit, part.end, part.given is None) for part in parts}) > 1 or parts[0].given is not None:
        raise source.error("its files must all hold sequences of one kind, without inputs. Move the others.")

    sequences = [sequence for part in parts for sequence in part]
    details = {name: _joined([getattr(part, name) for part in parts]) for name in ("ids", "groups", "times")}
    if is_one_each:  # each file has a clock of its own, so they cannot be put in order
        details["times"] = None
    details["weights"] = np.concatenate([part.weights for part in parts])
    cut = [name for name, count in Counter(details["ids"]).items() if count > 1] if options.symbol else []
    if cut and not (is_one_each or has_tiers or options.verbatim):
        raise source.error(
            f"several files have the {places('case', cut)}. If a case goes on from file to file, join the "
            "files; if each file has cases of its own, use --verbatim."
        )
    if classify:
        corpus = source.corpus(
            labels, unit="label", given=sequences, given_unit=parts[0].unit or "word", **details
        )
    else:
        details |= {"unit": parts[0].unit, "end": parts[0].end}
        if not is_one_each:
            details |= {"given": labels, "given_unit": "label"}
        corpus = source.corpus(sequences, **details)
    if not classify and all("event_times" in part.by_step or not len(part.codes) for part in parts):
        timed = [part for part in parts if len(part.codes)]
        if len(dated := {part.is_dated for part in timed}) == 1:
            times = np.concatenate([part.by_step["event_times"] for part in timed])
            corpus = corpus.with_event_times(times, dated.pop()).replaced(times=corpus.times)
    if conditions(options.finished, "finished"):
        corpus = corpus.with_finished(np.concatenate([part.finished for part in parts]))
    kept = {name: _joined([part.columns.get(name) for part in parts]) for name in parts[0].columns}
    return corpus.replaced(columns={name: values for name, values in kept.items() if values is not None})


def _report_notes(source: Source, files: list[Source]) -> None:
    """Pass the files' notes on to the folder, once for all that differ only in names and numbers."""
    kinds: dict[str, list[tuple[Source, str]]] = {}
    for file in files:
        for note in file.notes:
            kinds.setdefault(re.sub(r"[\d'\"].*", "", note) + note[-12:], []).append((file, note))
    for (file, note), *others in kinds.values():
        remark = f"{file.path.name}: {note}"
        if others:
            remark += f" The same goes for {len(others):,} more of the files."
        if isinstance(note, CovariateNote):
            remark = CovariateNote.on(note.covariate, remark)
        if file.levels.get(note) == "warn":
            source.warn(remark)
        else:
            source.note(remark, aloud=note in file.levels)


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
    return name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _CLUTTER


def _joined(parts: list[Any]) -> Any:
    return None if any(part is None for part in parts) else [value for part in parts for value in part]

"""Clips of frames in an `.npz` file, with a label for each clip or for each frame."""

import io
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.corpus import Corpus
from seqprob.io.source import Source, nfc
from seqprob.utils.arrays import offsets_of

_LAYOUT = (
    "It needs `values` (all frames end to end) with `lengths` (frames in each clip), or `values` alone as "
    "clips x frames x features; and `labels`, one for each clip or each frame."
)


def read_frames(source: Source) -> Corpus:
    clips, labels = read_clips(source)
    if source.inputs_only:
        return source.corpus([[]] * len(clips), given=clips)
    if labels is None:
        raise source.error(f"there is no array `labels`. {_LAYOUT}")
    symbols, bounds = _symbols(source, labels), offsets_of(np.array([len(clip) for clip in clips], int))
    if len(symbols) == len(clips):
        return source.corpus([[symbol] for symbol in symbols], unit="label", given=clips)
    if len(symbols) != bounds[-1]:
        raise source.error(
            f"there are {len(symbols)} labels for {len(clips)} clips of {bounds[-1]} frames in all."
        )
    tags = [symbols[start:stop] for start, stop in pairwise(bounds)]
    return source.corpus(tags, unit=None, end=False, given=clips)


def read_clips(source: Source) -> tuple[list[NDArray[Any]], NDArray[Any] | None]:
    """Each clip's frames, and the file's labels if it has any."""
    stream = io.BytesIO(source.data)
    with source.blamed(".npz file of plain arrays", _LAYOUT):
        source.require_room_to_unzip(stream)
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            names = archive.files
            values, lengths, labels = (
                np.asarray(archive[name]) if name in names else None
                for name in ("values", "lengths", "labels")
            )
    if values is None or values.ndim < (3 if lengths is None else 1) or values.dtype.kind not in "biuf":
        raise source.error(f"its arrays ({', '.join(names)}) are not clips of numbers. {_LAYOUT}")
    if not values.size:
        raise source.error("`values` is empty.")
    if lengths is None:
        clips = list(values)
    elif lengths.ndim != 1 or lengths.dtype.kind not in "iu" or (lengths < 0).any():
        raise source.error("`lengths` must list whole numbers of frames, one for each clip.")
    elif (total := sum(lengths.tolist())) != len(values):
        raise source.error(f"`lengths` adds up to {total} frames, but `values` has {len(values)}.")
    else:
        frames = values[:, None] if values.ndim == 1 else values
        clips = [frames[start:stop] for start, stop in pairwise(offsets_of(lengths.astype(np.int64)))]
    if not np.isfinite(values).all():
        number = next(number for number, clip in enumerate(clips) if not np.isfinite(clip).all())
        raise source.error("a value is NaN or infinite. Fill it in, or drop the frame.", f"clip {number}")
    return clips, labels


def _symbols(source: Source, labels: NDArray[Any]) -> list[Any]:
    flat = labels.ravel().tolist()
    if labels.dtype.kind in "biuf" and all(float(label).is_integer() for label in flat):
        return [int(label) for label in flat]
    if labels.dtype.kind == "U":
        return [nfc(label) for label in flat]
    raise source.error(f"`labels` must be whole numbers or text (str), not these {labels.dtype} values.")

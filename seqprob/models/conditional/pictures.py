"""Gather the pictures of many inputs, each once, and bring them to one size."""

import os
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.inputs import input_keys, open_image
from seqprob.models.conditional.steps import picture_steps
from seqprob.utils.arrays import offsets_of
from seqprob.utils.errors import SeqprobError


def distinct_pictures(given: Sequence[Any]) -> tuple[list[Any], list[slice]]:
    """The pictures of the distinct inputs, end to end and unopened, and where each input's lie among them."""
    keys = input_keys(given)
    videos = [_checked(given[row], row) for row in np.unique(keys, return_index=True)[1]]
    offsets = offsets_of(np.array([len(video) for video in videos], dtype=np.int64))
    places = [slice(start, stop) for start, stop in pairwise(offsets.tolist())]
    return list(chain.from_iterable(videos)), [places[key] for key in keys]


def _checked(value: Any, row: int) -> Sequence[Any]:
    """An input's pictures. Those in memory are checked now, while their row can be named in an error."""
    pictures = picture_steps(value)
    for picture in pictures:
        if not isinstance(picture, str | os.PathLike):
            try:
                open_image(picture)
            except SeqprobError as error:
                raise SeqprobError(f"Input {row}: {error}") from error
    return pictures


def some_pictures(given: Sequence[Any], most: int) -> list[Any]:
    pictures, _ = distinct_pictures(given)
    if not pictures:
        raise SeqprobError("The training inputs hold no pictures; give each at least one frame.")
    return pictures[:: -(-len(pictures) // most)]


def typical_side(pictures: Sequence[Any]) -> int:
    return int(np.median([max(open_image(picture).size) for picture in pictures]))


def square(picture: Any, size: int) -> NDArray[np.uint8]:
    """(size, size, 3) bytes. The picture is resized without cropping, so nothing at the edges is lost."""
    return np.asarray(open_image(picture).resize((size, size)))

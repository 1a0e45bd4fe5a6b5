"""The inputs that conditional sequences are given: their kinds, their identity, and opening pictures."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from seqprob.data.changing import with_lags
from seqprob.data.covariates import Covariates, missing_covariates_message, records_of
from seqprob.utils.arrays import Ints
from seqprob.utils.digest import digest
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import listed

if TYPE_CHECKING:
    from PIL.Image import Image

InputKind = Literal["symbols", "numbers", "image", "video", "covariates"]
IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
KIND_SAMPLE = 1000  # about this many inputs decide the kind of all
CHANNELS = (1, 3, 4)  # grey, RGB, RGBA


def as_inputs(given: Any, count: int | None = None) -> list[Any]:
    """`given` as a list, of `count` inputs if that is set."""
    if isinstance(given, str | bytes | os.PathLike | dict) or not isinstance(given, Iterable):
        raise SeqprobError(f"given is a list of inputs; write one input as [{given!r:.40}].")
    inputs: list[Any] = records_of(given) if hasattr(given, "iterrows") else list(given)
    if count is not None and len(inputs) != count:
        raise SeqprobError(f"There are {count} sequences but {len(inputs)} inputs in given; each needs one.")
    return inputs


def inputs_for(fitted: Any, given: Any, count: int | None = None) -> list[Any]:
    """As `as_inputs`, with a warning of each covariate that a user wrote out and the distribution ignores.

    The records of a corpus pass, since they hold all of its covariates.
    """
    inputs, used = as_inputs(given, count), fitted.covariate_names
    records = inputs[:1] if hasattr(given, "iterrows") else [each for each in inputs if type(each) is dict]
    unused = dict.fromkeys(repr(name) for record in records for name in record if name not in used)
    if unused and (used or not fitted.conditional):
        uses = f"only {listed(list(map(repr, used)))}" if used else "no covariates"
        warn(f"The model ignores {listed(list(unused)):.200} in given: it uses {uses:.200}.")
    return with_lags(inputs, used, fitted.details.lag) if used else inputs


def input_kind(value: Any) -> InputKind:
    """Symbols (a string, a label or a list), numbers (a vector or frames), pictures, or covariates."""
    if isinstance(value, Covariates):
        return "covariates"
    if isinstance(value, str):
        # "open logo.png" is a sentence, unless a file has that name.
        is_path = value.lower().endswith(IMAGE_SUFFIXES) and (" " not in value or os.path.isfile(value))
        return "image" if is_path else "symbols"
    if isinstance(value, os.PathLike) or hasattr(value, "getpixel"):
        return "image"
    if isinstance(value, np.ndarray):
        if value.ndim >= 3:
            return "image" if value.ndim == 3 and value.shape[2] in CHANNELS else "video"
        return "numbers" if value.ndim == 2 or value.dtype.kind == "f" else "symbols"
    if isinstance(value, list | tuple) and value:
        if isinstance(value[0], str | int | np.integer) and input_kind(value[0]) == "symbols":
            return "symbols"
        return "video" if input_kind(value[0]) == "image" else "numbers"
    return "symbols"


def commonest_kind(given: Sequence[Any]) -> InputKind:
    """The kind of a corpus's inputs: the commonest, so that one odd input cannot decide it."""
    sample = given[:: max(1, len(given) // KIND_SAMPLE)]
    return Counter(map(input_kind, sample)).most_common(1)[0][0]


def input_keys(inputs: Sequence[Any]) -> Ints:
    """A number for each input, the same for equal inputs."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(input_key(v), len(numbers)) for v in inputs], dtype=np.int64)


def input_key(value: Any) -> Hashable:
    """A small stand-in for the input's content, whose `repr` is the same in every process."""
    if isinstance(value, list | tuple):
        return tuple(map(input_key, value))
    if isinstance(value, Covariates):
        return tuple(value.items())
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, str | int | float | np.generic):
        return value
    array = np.asarray(open_image(value) if hasattr(value, "getpixel") else value)
    if array.dtype.hasobject:  # such as dates, of which the array holds only the addresses
        return input_key(array.tolist()) if array.ndim else repr(value)
    return digest(array)


def input_content(value: Any) -> Any:
    """As `input_key`, but a picture that is given by its path counts by what the file holds."""
    kind = input_kind(value)
    if kind == "video" and isinstance(value, list | tuple):
        return [input_content(frame) for frame in value]
    if kind == "image" and isinstance(value, str | os.PathLike) and os.path.isfile(os.path.expanduser(value)):
        return digest(Path(value).expanduser().read_bytes())
    return input_key(value)


def open_image(source: Any) -> Image:
    """A file, a PIL image or an array as an upright RGB picture, with any transparency laid on white."""
    from PIL import Image, ImageOps

    try:
        if isinstance(source, str | os.PathLike):
            with Image.open(os.path.expanduser(source)) as opened:
                picture = ImageOps.exif_transpose(opened)
        elif isinstance(source, Image.Image):
            picture = ImageOps.exif_transpose(source)
        else:
            picture = Image.fromarray(_as_bytes(np.asarray(source)))
        if picture.mode.startswith(("I", "F")):  # converting deep grey to RGB would clip it to white
            picture = Image.fromarray(_as_bytes(np.asarray(picture)))
        if not picture.has_transparency_data:
            return picture.convert("RGB")
        white = Image.new("RGBA", picture.size, "white")
        return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    except (OSError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        name = source if isinstance(source, str | os.PathLike) else getattr(source, "filename", "")
        reason = getattr(error, "strerror", None) or error
        raise SeqprobError(
            f"Cannot read the image {name or 'in memory'}: {reason}. Repair it or leave it out."
        ) from error


def _as_bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Pixels that run from 0 to 1 (floats), to 255 or to 65,535, as 0 to 255."""
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in CHANNELS)):
        raise ValueError(f"its shape is {pixels.shape}, not (height, width) or (height, width, 1, 3 or 4)")
    if not 0 <= pixels.min() <= pixels.max() <= 65_535:
        raise ValueError(f"its pixels run from {pixels.min()} to {pixels.max()}, not from 0 to 1 or to 255")
    if pixels.dtype.kind in "bf" and pixels.max() <= 1:
        pixels = pixels * 255.0
    elif (pixels.dtype.kind, pixels.dtype.itemsize) == ("u", 2) or pixels.max() > 255:
        pixels = pixels / 257
    if pixels.shape[2:] == (1,):
        pixels = pixels[:, :, 0]
    return pixels.round().astype(np.uint8)


def check_lengths(lengths: Ints, fixed: Ints, name: str = "sequence") -> None:
    """Refuse outputs whose length is not the one that their input fixes: one label, or a tag a step."""
    if len(bad := np.flatnonzero(lengths != fixed)):
        row = bad[0]
        raise SeqprobError(
            f"The input of {name} {row} calls for {fixed[row]} symbols, but it has {lengths[row]}. "
            "A class label is one symbol (unit='label'), and tags are as many as their input's steps "
            "(see unit and given_unit)."
        )


def required(given: Sequence[Any] | None, covariates: Sequence[str] = ()) -> Sequence[Any]:
    """The inputs, or an error that asks for them."""
    if given is None and covariates:
        raise SeqprobError(missing_covariates_message(covariates))
    if given is None:
        raise SeqprobError("This distribution is conditional: pass given=, an input for each sequence.")
    return given

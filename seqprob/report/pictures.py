"""The input of a conditional sequence, as something that a page can show."""

import base64
import io
import os
from typing import Any

import numpy as np

from seqprob.data.inputs import input_kind, open_image
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import as_text

HEIGHT = 96
MOST_FRAMES = 6


def describe_input(value: Any) -> tuple[str, str | None]:
    """A caption, and a small PNG in base64 if the input is a picture or a video."""
    kind = input_kind(value)
    if kind == "symbols":
        return as_text(value if np.iterable(value) else [value]), None
    if kind == "numbers":
        return f"{' × '.join(map(str, np.shape(value)))} numbers", None
    caption = os.path.basename(value) if isinstance(value, str | os.PathLike) else ""
    try:
        if kind == "image":
            return caption, _strip([value])
        chosen = np.unique(np.linspace(0, len(value) - 1, MOST_FRAMES).astype(int))
        return f"{len(value)} frames", _strip([value[frame] for frame in chosen])
    except SeqprobError:  # text may end in ".png" without naming a picture
        return str(value), None


def _strip(pictures: list[Any]) -> str:
    from PIL import Image, ImageOps

    strip = Image.new("RGB", (len(pictures) * (HEIGHT + 4) - 4, HEIGHT), "white")
    for number, picture in enumerate(pictures):
        framed = ImageOps.pad(open_image(picture), (HEIGHT, HEIGHT), color="white")
        strip.paste(framed, (number * (HEIGHT + 4), 0))
    strip.save(buffer := io.BytesIO(), "PNG", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()

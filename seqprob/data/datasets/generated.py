"""Seeded toy problems, one for each shape of conditional model, that are learned in seconds."""

from __future__ import annotations

import datetime
from typing import TYPE_CHECKING

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.utils.validation import check_choice, check_int

if TYPE_CHECKING:
    from PIL.Image import Image

# Spelled out here, because `strftime` would follow the locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
DATE_STYLES = (
    "{day} {month} {year}",
    "{month} {day}, {year}",
    "{day} {month:.3} {year}",
    "{day:02}.{number:02}.{year}",
    "{number}/{day}/{year}",
)
COLOURS = {"red": (220, 50, 47), "green": (40, 160, 70), "blue": (38, 100, 220), "yellow": (235, 185, 20)}
SHAPES = ("circle", "square", "triangle")
RADII = {"small": 4, "large": 6}
MOVES = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
PICTURE_SIDE = 32
FRAME_SIDE = 16
STRIDE = 2  # pixels that a shape moves between frames


def dates(n: int = 2000, *, seed: int = 0) -> Corpus:
    """Dates in ISO form, each given the same date in one of five everyday styles: for `EncoderDecoder`.

    Args:
        n: The number of dates, which lie between 1950 and 2049.
        seed: Fixes the data.

    Examples:
        >>> import seqprob as sp
        >>> corpus = sp.datasets.dates(3)
        >>> corpus.given[0], corpus[0]
        ('January 24, 2035', '2035-01-24')
    """
    rng = _generator(n, seed)
    days = [datetime.date(1950, 1, 1) + datetime.timedelta(int(d)) for d in rng.integers(36_525, size=n)]
    written = [
        DATE_STYLES[style].format(day=d.day, month=MONTHS[d.month - 1], number=d.month, year=d.year)
        for d, style in zip(days, rng.integers(len(DATE_STYLES), size=n), strict=True)
    ]
    return Corpus([day.isoformat() for day in days], given=written)


def shapes(n: int = 600, *, seed: int = 0) -> Corpus:
    """Captions such as "a small red circle at the top left", each given its picture: for `Captioner`.

    Args:
        n: The number of pictures, each of 32 by 32 pixels.
        seed: Fixes the data.
    """
    rng = _generator(n, seed)
    captions, pictures = [], []
    for _ in range(n):
        size, colour, shape = (str(rng.choice(list(options))) for options in (RADII, COLOURS, SHAPES))
        corner = rng.integers(2, size=2)
        x, y = PICTURE_SIDE // 4 + corner * PICTURE_SIDE // 2 + rng.integers(-1, 2, size=2)
        place = f"{('top', 'bottom')[corner[1]]} {('left', 'right')[corner[0]]}"
        captions.append(f"a {size} {colour} {shape} at the {place}")
        pictures.append(_draw(PICTURE_SIDE, shape, colour, x, y, RADII[size]))
    return Corpus(captions, unit="word", given=pictures)


def clips(n: int = 400, *, labels: str = "clip", seed: int = 0) -> Corpus:
    """Clips of a moving shape, as (frames, 16, 16, 3) arrays, with labels that depend on the frames' order.

    Args:
        n: The number of clips, each of three to six frames.
        labels: With `"clip"`, for `Classifier`, the shape keeps one direction, which is the label: "left",
            "right", "up" or "down". With `"frame"`, for `Tagger`, it wanders, and each frame is labelled
            with the move that led to it; the first is "start".
        seed: Fixes the data.
    """
    check_choice("labels", labels, ("clip", "frame"))
    rng = _generator(n, seed)
    moves, videos = [], []
    for _ in range(n):
        count = rng.integers(2, 6)
        directions = rng.choice(list(MOVES), size=count if labels == "frame" else 1)
        moves.append(np.resize(directions, count).tolist())
        videos.append(_film(moves[-1], rng))
    if labels == "clip":
        return Corpus([move for move, *_ in moves], unit="label", given=videos)
    return Corpus([["start", *path] for path in moves], end=False, given=videos)


def _generator(n: int, seed: int) -> np.random.Generator:
    check_int("n", n)
    check_int("seed", seed, 0)
    return np.random.default_rng(seed)


def _film(moves: list[str], rng: np.random.Generator) -> np.ndarray:
    """A shape that makes these moves, starting anywhere that keeps it in view."""
    radius = 2
    path = STRIDE * np.cumsum([(0, 0), *(MOVES[move] for move in moves)], axis=0)
    path += rng.integers(radius - path.min(axis=0), FRAME_SIDE - radius - path.max(axis=0))
    shape, colour = str(rng.choice(SHAPES)), str(rng.choice(list(COLOURS)))
    return np.stack([np.asarray(_draw(FRAME_SIDE, shape, colour, x, y, radius)) for x, y in path])


def _draw(side: int, shape: str, colour: str, x: int, y: int, radius: int) -> Image:
    from PIL import Image, ImageDraw

    picture = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(picture)
    left, top, right, bottom = x - radius, y - radius, x + radius, y + radius
    if shape == "triangle":
        pen.polygon([(x, top), (right, bottom), (left, bottom)], fill=COLOURS[colour])
    else:
        (pen.ellipse if shape == "circle" else pen.rectangle)((left, top, right, bottom), COLOURS[colour])
    return picture

"""How inputs become arrays with a row for each step. A coding is learned in training, and saved."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.inputs import input_keys, open_image
from seqprob.data.symbols import Symbol, check_unit
from seqprob.models.conditional.pretrained import accepted_size, pretrained_features
from seqprob.models.conditional.steps import number_steps, picture_steps, symbol_steps
from seqprob.utils.arrays import Floats, offsets_of, read_only
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int, require_memory

Steps = NDArray[Any]

WHOLE_TRAITS = 2  # a symbol's first traits identify it; the others describe its spelling
FEW_SYMBOLS = 1000  # with no more than these, even a symbol seen once is worth a vector
SHARED_BY = 3  # symbols that must have an affix in common for it to be kept
LARGEST_CNN_SIZE = 64
LARGEST_PRETRAINED_SIZE = 224


class Coding(ABC):
    @abstractmethod
    def steps(self, value: Any, row: int) -> Sequence[Any] | Steps:
        """One input's steps before encoding. `row` is its number, for error messages."""

    @abstractmethod
    def encode(self, given: Sequence[Any]) -> list[Steps]:
        """An array for each input, with a row for each of its steps."""

    def saved(self) -> dict[str, Any]:
        settings = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {"kind": type(self).__name__, "settings": settings}

    @staticmethod
    def restored(saved: Mapping[str, Any]) -> Coding:
        kinds = {kind.__name__: kind for kind in Coding.__subclasses__()}
        return kinds[saved["kind"]](**saved["settings"])


@dataclass(frozen=True, eq=False)
class SymbolCoding(Coding):
    """A symbol as the ids of its traits (case, shape and affixes), so that an unseen word has features too.

    Ids count from 1; 0 is a trait that the symbol lacks or that training did not keep.
    """

    unit: str | None
    traits: Sequence[str]

    def __post_init__(self) -> None:
        check_unit("given_unit", self.unit)

    @classmethod
    def learn(cls, given: Sequence[Any], unit: str | None) -> SymbolCoding:
        symbols = Counter(chain.from_iterable(symbol_steps(v, unit, row) for row, v in enumerate(given)))
        occurrences: Counter[str] = Counter()
        symbols_with: Counter[str] = Counter()
        for symbol, count in symbols.items():
            traits = _symbol_traits(symbol)
            occurrences.update(dict.fromkeys(traits[:WHOLE_TRAITS], count))
            symbols_with.update(traits[WHOLE_TRAITS:])
        kept = {trait for trait, count in occurrences.items() if count > 1 or len(symbols) <= FEW_SYMBOLS}
        kept |= {trait for trait, count in symbols_with.items() if count >= SHARED_BY}
        return cls(unit, tuple(sorted(kept - {""})))

    @cached_property
    def spelled(self) -> bool:
        """Whether the symbols are words with affixes in common, rather than characters or numbers."""
        return any(trait[0] in "<>" for trait in self.traits)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {trait: number for number, trait in enumerate(self.traits, 1)}

    def steps(self, value: Any, row: int) -> Sequence[Symbol]:
        return symbol_steps(value, self.unit, row)

    def encode(self, given: Sequence[Any]) -> list[Steps]:
        rows = [self.steps(value, row) for row, value in enumerate(given)]
        numbers = {symbol: number for number, symbol in enumerate(dict.fromkeys(chain.from_iterable(rows)))}
        table = np.zeros((len(numbers), len(_symbol_traits(""))), dtype=np.int32)
        for symbol, number in numbers.items():
            table[number] = [self._ids.get(trait, 0) for trait in _symbol_traits(symbol)]
        unseen = [symbol for symbol, number in numbers.items() if not table[number, :WHOLE_TRAITS].any()]
        if unseen and not self.spelled:
            shown = ", ".join(f"{symbol!r:.40}" for symbol in unseen[:10])
            warn(f"Input symbols absent or rare in training are unknown: {shown} ({len(unseen):,} in all).")
        return [table[[numbers[symbol] for symbol in row]] for row in rows]


def _symbol_traits(symbol: Symbol) -> list[str]:
    """The symbol as written and in lower case; its shape, such as "Aa-9"; its beginnings and endings."""
    text = symbol if isinstance(symbol, str) else ""
    lower = text.lower()
    classes = "".join("A" if c.isupper() else "a" if c.isalpha() else "9" if c.isdigit() else c for c in text)
    return [
        f"={text}" if text != lower else "",
        f"={lower}" if isinstance(symbol, str) else f"#{symbol}",
        "?" + re.sub(r"(.)\1+", r"\1", classes) if text else "",
        *(f"<{lower[:size]}" if size < len(lower) else "" for size in (2, 4)),
        *(f">{lower[-size:]}" if size < len(lower) else "" for size in (1, 2, 3, 4, 6)),
    ]


@dataclass(frozen=True, eq=False)
class NumberCoding(Coding):
    """Frames or feature vectors, standardised, so that their units do not matter."""

    mean: Floats
    scale: Floats

    def __post_init__(self) -> None:
        _check_standardisation(self.mean, self.scale)

    @classmethod
    def learn(cls, given: Sequence[Any], *, series: bool) -> NumberCoding:
        rows = [number_steps(value, row, series=series) for row, value in enumerate(given)]
        width = max(rows, key=len).shape[1]
        return cls(
            *_moments(np.concatenate([_of_width(steps, width, row) for row, steps in enumerate(rows)]))
        )

    def steps(self, value: Any, row: int) -> Floats:
        return _of_width(number_steps(value, row, series=len(self.mean) == 1), len(self.mean), row)

    def encode(self, given: Sequence[Any]) -> list[Steps]:
        return [_standardised(self.steps(v, row), self.mean, self.scale) for row, v in enumerate(given)]


def _of_width(steps: Floats, width: int, row: int) -> Floats:
    if steps.size and steps.shape[1] != width:
        raise SeqprobError(
            f"Input {row} has {steps.shape[1]} features a step, but the model reads {width}. "
            "Every input needs the same features, and frames are steps x features."
        )
    return steps.reshape(-1, max(width, 1))


def _moments(steps: Steps) -> tuple[Floats, Floats]:
    """Each feature's mean and standard deviation, which is set to 1 for a constant feature."""
    if not steps.size:
        raise SeqprobError("The training inputs hold no numbers; give each at least one step.")
    spread = np.where(np.ptp(steps, axis=0) > 0, steps.std(axis=0, dtype=np.float64), 1)
    return read_only(steps.mean(axis=0, dtype=np.float64)), read_only(spread)


def _standardised(steps: Steps, mean: Floats, scale: Floats) -> Steps:
    # arcsinh leaves ordinary values nearly alone, and tames outliers without clipping them.
    return np.arcsinh((steps - mean) / scale).astype(np.float32)


def _check_standardisation(mean: Floats, scale: Floats) -> None:
    if not (mean.ndim == 1 and mean.shape == scale.shape and np.isfinite(mean).all() and (scale > 0).all()):
        raise SeqprobError("Each input feature needs a finite mean and a positive scale.")


@dataclass(frozen=True, eq=False)
class PixelCoding(Coding):
    """Pictures resized to a square for the CNN. They are held as bytes, which the CNN standardises."""

    size: int
    mean: Floats
    scale: Floats

    def __post_init__(self) -> None:
        check_int("image_size", self.size)
        _check_standardisation(self.mean, self.scale)

    @classmethod
    def learn(cls, given: Sequence[Any], size: int | None) -> PixelCoding:
        sample = _some_pictures(given, 100)
        size = size or min(_typical_side(sample), LARGEST_CNN_SIZE)
        return cls(
            size, *_moments(np.reshape([square(picture, min(size, 32)) for picture in sample], (-1, 3)))
        )

    def steps(self, value: Any, row: int) -> Sequence[Any]:
        return picture_steps(value)

    def encode(self, given: Sequence[Any]) -> list[Steps]:
        pictures, places = _distinct_pictures(given)
        require_memory(3 * self.size**2 * len(pictures), "Holding the pictures", "Lower image_size.")
        pixels = np.empty((len(pictures), self.size, self.size, 3), dtype=np.uint8)
        for number, picture in enumerate(pictures):
            pixels[number] = square(picture, self.size)
        return [pixels[place] for place in places]


@dataclass(frozen=True, eq=False)
class PretrainedCoding(Coding):
    """Pictures as the standardised features of a frozen network, which is saved by name alone."""

    encoder: str
    size: int
    mean: Floats
    scale: Floats

    def __post_init__(self) -> None:
        check_int("image_size", self.size)
        _check_standardisation(self.mean, self.scale)

    @classmethod
    def learn(cls, given: Sequence[Any], encoder: str, size: int | None) -> PretrainedCoding:
        sample = _some_pictures(given, 500)
        if size is None:
            # Doubling a small picture brings its objects near the scale that the encoder was trained on.
            doubled = 32 * round(_typical_side(sample[::5]) / 16)
            size = accepted_size(encoder, int(np.clip(doubled, 64, LARGEST_PRETRAINED_SIZE)))
        squares = (square(picture, size) for picture in sample)
        return cls(encoder, size, *_moments(np.array(pretrained_features(encoder, squares))))

    def steps(self, value: Any, row: int) -> Sequence[Any]:
        return picture_steps(value)

    def encode(self, given: Sequence[Any]) -> list[Steps]:
        pictures, places = _distinct_pictures(given)
        found = pretrained_features(self.encoder, (square(picture, self.size) for picture in pictures))
        features = _standardised(np.reshape(found, (len(pictures), len(self.mean))), self.mean, self.scale)
        return [features[place] for place in places]


def _distinct_pictures(given: Sequence[Any]) -> tuple[list[Any], list[slice]]:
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


def _some_pictures(given: Sequence[Any], most: int) -> list[Any]:
    pictures, _ = _distinct_pictures(given)
    if not pictures:
        raise SeqprobError("The training inputs hold no pictures; give each at least one frame.")
    return pictures[:: -(-len(pictures) // most)]


def _typical_side(pictures: Sequence[Any]) -> int:
    return int(np.median([max(open_image(picture).size) for picture in pictures]))


def square(picture: Any, size: int) -> NDArray[np.uint8]:
    """(size, size, 3) bytes. The picture is resized without cropping, so nothing at the edges is lost."""
    return np.asarray(open_image(picture).resize((size, size)))

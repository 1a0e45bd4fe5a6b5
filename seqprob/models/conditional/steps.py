"""Split inputs into steps (symbols, rows of numbers or pictures). An error names the input's row."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from seqprob.data.inputs import input_kind
from seqprob.data.symbols import Symbol, is_symbol_type, plain_symbol, split_text
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError, warn


def symbol_steps(value: Any, unit: str | None, row: int) -> Sequence[Symbol]:
    if isinstance(value, str):
        if unit is None:
            raise SeqprobError(
                f"Input {row} is the string {value[:40]!r}, but these inputs have no unit. "
                "Write it as a list of symbols, or fit with given_unit='char' or 'word'."
            )
        return split_text(value, unit)
    steps = value if isinstance(value, list | tuple) or np.ndim(value) else [value]
    if not all(is_symbol_type(type(step)) for step in steps):
        raise SeqprobError(f"Input {row} is {value!r:.40}, but this model reads symbols: strings or ints.")
    return [plain_symbol(step) for step in steps]


def warn_if_unsplit(given: Sequence[Any], unit: str | None) -> None:
    """Inputs take their unit from the outputs, so beside class labels a whole text is one symbol."""
    texts = [value for value in given if isinstance(value, str)]
    if unit == "label" and len(set(texts)) > len(given) / 2:
        warn(
            f"With given_unit='label' each input, such as {texts[0]!r:.40}, is a single symbol. "
            "Set given_unit='char' or 'word' (--given-unit) to read inputs as sequences."
        )


def number_steps(value: Any, row: int, *, series: bool) -> Floats:
    """(steps, features). A flat array is a `series` of single numbers, or else one vector."""
    try:
        numbers = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise SeqprobError(f"Input {row} is {value!r:.40}, but this model reads arrays of numbers.") from None
    if numbers.ndim > 2:
        raise SeqprobError(f"Input {row} has the shape {numbers.shape}; frames are steps x features.")
    if not np.isfinite(numbers).all():
        raise SeqprobError(f"Input {row} holds NaN or infinity. Fill in those values, or leave it out.")
    return numbers if numbers.ndim == 2 else numbers.reshape((-1, 1) if series else (1, -1))


def picture_steps(value: Any) -> Sequence[Any]:
    """A video's frames, or one picture, not yet opened."""
    is_list = isinstance(value, list | tuple)
    return value if input_kind(value) == "video" or (is_list and np.ndim(value[:1]) != 2) else [value]


def is_vector(value: Any) -> bool:
    """Whether one input is a flat list or array of numbers."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Real)
    return getattr(value, "ndim", None) == 1

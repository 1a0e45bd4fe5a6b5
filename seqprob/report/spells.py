"""Sequences of states as text, with each run of one symbol written once."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any

SEPARATOR = " › "


def spell(symbol: str, length: int) -> str:
    return f"{symbol} ×{length:,}" if length > 1 else symbol


def as_spells(symbols: Iterable[Any], separator: str = SEPARATOR) -> str:
    """
    >>> as_spells(["school", "school", "work"])
    'school ×2 › work'
    """
    return separator.join(spell(str(symbol), len(list(run))) for symbol, run in groupby(symbols))

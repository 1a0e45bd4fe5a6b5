"""Which columns of a header the options name."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import get_close_matches

from seqprob.readers.options import COLUMN_OPTIONS, LIST_OPTIONS, ReadOptions
from seqprob.readers.source import NotThisFormat, Source


class Header:
    """Column names, found in any letter case and spacing, or by position as `#3`."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [name.strip() for name in names]
        self._folded: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._folded.setdefault(_fold(name), []).append(index)

    def find(self, name: str) -> list[int]:
        """Every column of this name; only those spelled exactly so, if there are any."""
        alike = self._folded.get(_fold(name), []) if name.strip() else []
        if not alike and re.fullmatch(r"#[1-9][0-9]{0,8}", name) and int(name[1:]) <= len(self.names):
            return [int(name[1:]) - 1]
        return [index for index in alike if self.names[index] == name.strip()] or alike

    def expand(self, wanted: str | Sequence[str]) -> list[str]:
        """The names in a list or in `a,b,c`, with each range `a:c` spelled out by position."""
        if isinstance(wanted, str):
            wanted = [wanted] if self.find(wanted) else wanted.split(",")
        return [name for part in wanted for name in self._range(part) or [part]]

    def _range(self, text: str) -> list[str]:
        # Names may hold colons themselves, as in case:concept:name.
        for colon in () if self.find(text) else re.finditer(":", text):
            first, last = self.find(text[: colon.start()]), self.find(text[colon.end() :])
            if first and last:
                step = 1 if first[0] <= last[-1] else -1
                return [f"#{index + 1}" for index in range(first[0], last[-1] + step, step)]
        return []

    def named(self, options: ReadOptions) -> list[tuple[str, str]]:
        """Each option that names columns, with each name."""
        return [
            (option, name)
            for option in options.among((*COLUMN_OPTIONS, "given"))
            for value in [getattr(options, option)]
            for name in (self.expand(value) if option in LIST_OPTIONS else [value])
        ]

    def lacking(self, source: Source) -> list[tuple[str, str]]:
        return [
            (option, name)
            for option, name in self.named(source.options)
            if not self.find(name) and not (option == "id" and source.id_optional)
        ]

    def check(self, source: Source) -> None:
        for option, name in self.lacking(source):
            close = get_close_matches(name, self.names, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            problem = f"there is no column {name!r} (--{option}).{hint} The columns are {self}."
            raise source.error(problem, kind=NotThisFormat)

    def __str__(self) -> str:
        shown = [repr(name[:60]) for name in self.names]
        return ", ".join(shown if len(shown) <= 100 else [*shown[:90], "...", *shown[-5:]])


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())

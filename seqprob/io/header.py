"""Which columns of a header the options name."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase

from seqprob.io.options import COLUMN_OPTIONS, LIST_OPTIONS, ReadOptions, conditions
from seqprob.io.source import FRAME, NotThisFormat, Source
from seqprob.utils.errors import SeqprobError

_NUMBER = re.compile(r"[0-9]{1,18}")
MONTHS = 12  # with this many stems, the names are taken for months and not for channels

_POSITION = re.compile(r"#[1-9][0-9]{0,8}")


def stem(name: str) -> str:
    return _NUMBER.sub("#", name.casefold())


def _numbers(name: str) -> list[int]:
    return list(map(int, _NUMBER.findall(name)))


def waves(names: Sequence[str]) -> list[int]:
    """The number that tells these names apart, if only one does. After a two-digit 99, 00 is 100."""
    if len(set(map(stem, names))) > 1:
        return []
    varying = [each for each in zip(*map(_numbers, names), strict=True) if len(set(each)) > 1]
    if len(varying) != 1:
        return []
    numbers = list(varying[0])
    is_years = len(set(map(len, names))) == 1 and max(numbers) < 100 and numbers[0] - numbers[-1] > 50
    wrapped = [number + 100 * (number < numbers[0]) for number in numbers]
    return wrapped if is_years and wrapped == sorted(wrapped) and wrapped[-1] - wrapped[0] < 50 else numbers


def in_natural_order(names: Sequence[str], chosen: list[int]) -> list[int]:
    """`t9` before `t10`. Names whose numbers do not settle the order keep that of the file."""
    own = [names[index] for index in chosen]
    if numbers := waves(own):
        return [index for _, index in sorted(zip(numbers, chosen, strict=True))]
    is_alphabetical = len(set(map(stem, own))) == 1 and own == sorted(own)
    return sorted(chosen, key=lambda index: _numbers(names[index])) if is_alphabetical else chosen


def numbered_between(names: Sequence[str], first: int, last: int) -> list[int]:
    """The columns of `t1..t11`: those of that stem, from the one number to the other."""
    alike = in_natural_order(names, [i for i, name in enumerate(names) if stem(name) == stem(names[first])])
    return alike[alike.index(first) : alike.index(last) + 1] if last in alike else []


def range_doubt(names: Sequence[str], chosen: list[int]) -> str:
    """Why a range of columns may not be the steps that were meant, or nothing."""
    own = [names[index] for index in chosen]
    examples = {stem(name): name for name in reversed(own)}
    if 1 < len(examples) < min(MONTHS, len(own)):
        return f"mixes columns such as {' and '.join(map(repr, list(examples.values())[:2]))}"
    natural = in_natural_order(names, chosen)
    meant = numbered_between(names, natural[0], natural[-1]) if waves(own) else natural
    if not meant or chosen in (meant, meant[::-1]):
        return ""
    return "leaves out columns numbered in between" if len(meant) > len(own) else "is out of order"


class Header:
    """Column names, found in any letter case and spacing, or by position as `#3`."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str] = {}) -> None:
        self.names = [name.strip() for name in names]
        self._folded: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            self._folded.setdefault(_fold(name), []).append(index)
        for alias, name in aliases.items():
            if found := self.find(name):
                self._folded.setdefault(_fold(alias), found)

    def find(self, name: str) -> list[int]:
        """Every column of this name; only those spelled exactly so, if there are any."""
        alike = self._folded.get(_fold(name), []) if name.strip() else []
        if not alike and _POSITION.fullmatch(name) and int(name[1:]) <= len(self.names):
            return [int(name[1:]) - 1]
        return [index for index in alike if self.names[index] == name.strip()] or alike

    def places(self, wanted: str | Sequence[str] | None) -> list[int]:
        return [index for name in self.expand(wanted or []) for index in self.find(name)[:1]]

    def expand(self, wanted: str | Sequence[str]) -> list[str]:
        """The names in a list or in `a,b,c`, with each range and pattern spelled out by position."""
        return [name for channel in self.channels(wanted) for name in self._listed(channel)]

    def channels(self, wanted: str | Sequence[str]) -> list[str | Sequence[str]]:
        """The parts of `job*+home*`, unless the sign belongs to a name."""
        is_joined = isinstance(wanted, str) and not all(map(self.find, self._listed(wanted)))
        parts = wanted.split("+") if isinstance(wanted, str) and is_joined else []
        return [*parts] if parts and all(self.find(self._listed(part)[0]) for part in parts) else [wanted]

    def _listed(self, wanted: str | Sequence[str]) -> list[str]:
        if isinstance(wanted, str):
            wanted = [wanted] if self.find(wanted) else wanted.split(",")
        return [name for part in wanted for name in [f"#{i + 1}" for i in self._several(part)] or [part]]

    def rest(self, wanted: str | Sequence[str] | None) -> int | None:
        """Where a range without an end, such as `#2:`, starts."""
        is_open = isinstance(wanted, str) and wanted.endswith(":") and not self.find(wanted)
        return next(iter(self.find(str(wanted)[:-1])), None) if is_open else None

    def _several(self, text: str) -> Sequence[int]:
        """The columns of a range or a pattern; none if the text is neither."""
        if self.find(text):
            return []
        if (start := self.rest(text)) is not None:
            return range(start, len(self.names))
        # Names may hold colons themselves, as in case:concept:name.
        for mark in re.finditer(r":|\.\.", text):
            first, last = self.find(text[: mark.start()]), self.find(text[mark.end() :])
            if first and last and mark[0] == "..":
                return numbered_between(self.names, first[0], last[0])
            if first and last:
                step = 1 if first[0] <= last[-1] else -1
                return range(first[0], last[-1] + step, step)
        if not re.search(r"[*?[]", text):
            return []
        pattern = _fold(text)
        return in_natural_order(
            self.names, [i for i, n in enumerate(self.names) if fnmatchcase(_fold(n), pattern)]
        )

    def named(self, options: ReadOptions) -> list[tuple[str, str]]:
        """Each option that names columns, with each name."""
        named = []
        for option in options.among((*COLUMN_OPTIONS, "given")):
            if option != "where":
                value = getattr(options, option)
                names = self.expand(value) if option in LIST_OPTIONS else [value]
                named += [(option, name) for name in names]
        tests = [(option, getattr(options, option)) for option in ("where", "finished")]
        return named + [(option, each.column) for option, test in tests for each in conditions(test, option)]

    def used(self, options: ReadOptions, only: Sequence[str] = ()) -> set[int]:
        """The columns that all the options name, or only these."""
        named = [name for option, name in self.named(options) if option in only or not only]
        return {index for name in named for index in self.find(name)}

    def lacking(self, source: Source) -> list[tuple[str, str]]:
        """Each option and name for which there is no column."""
        return [
            (option, name)
            for option, name in self.named(source.options)
            if not self.find(name) and not (option == "id" and source.id_optional)
        ]

    def check(self, source: Source) -> None:
        if not source.names_columns or self.lacking(source):
            raise self.problem(source)

    def problem(self, source: Source) -> SeqprobError:
        """The first column that is lacking, or else how to say where a table's sequences are."""
        if source.names_columns and (lacking := self.lacking(source)):
            option, name = lacking[0]
            close = get_close_matches(name, self.names, 1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            if len(self.names) == 1 and " " in self.names[0]:
                hint = " If spaces separate the cells, use --delimiter ' '."
            problem = f"there is no column {name!r} (--{option}).{hint} The columns are {self}."
            return source.error(problem, kind=NotThisFormat)
        opening = f"this is a table, with the columns {self}."
        if source.inputs_only:
            return source.error(f"{opening} Name the column of inputs with --given.")
        layouts = (
            f"{opening} Say where its sequences are: --column NAME for a sequence in each cell, --columns "
            "FIRST:LAST for a step in each column, or --symbol with --id and --time (or --spells) for an "
            "event in each row."
        )
        if source.options.format in (None, "csv", "tsv") and source.name != FRAME:
            layouts += (
                " For a table without column names, add --no-header. For plain lines, use --format lines."
            )
        return source.error(layouts)

    def __str__(self) -> str:
        shown = [repr(name[:60]) for name in self.names]
        return ", ".join(shown if len(shown) <= 100 else [*shown[:90], "...", *shown[-5:]])


def _fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())

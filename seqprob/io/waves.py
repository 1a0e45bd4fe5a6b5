"""What the names of a panel's columns say of their order. `t9` has the stem `t#` and the number 9."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

_NUMBER = re.compile(r"[0-9]{1,18}")
MONTHS = 12  # with this many stems, the names are taken for months and not for channels


class Doubt(NamedTuple):
    problem: str  # why a range of columns may not be the steps that were meant
    suggestion: str  # a better value for `columns`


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


def range_doubt(names: Sequence[str], chosen: list[int]) -> Doubt | None:
    """A doubt if the chosen columns mix stems, skip numbers or are out of order."""
    own = [names[index] for index in chosen]
    stems = Counter(map(stem, own))
    if 1 < len(stems) < min(MONTHS, len(own)):
        channels = []
        for kind, count in stems.items():
            if count == max(stems.values()):
                run = in_natural_order(names, [index for index in chosen if stem(names[index]) == kind])
                channels.append(f"{names[run[0]]}..{names[run[-1]]}")
        examples = " and ".join(repr(next(n for n in own if stem(n) == kind)) for kind in list(stems)[:2])
        return Doubt(f"mixes columns such as {examples}", "+".join(channels))
    natural = in_natural_order(names, chosen)
    meant = numbered_between(names, natural[0], natural[-1]) if waves(own) else natural
    if meant and chosen not in (meant, meant[::-1]):
        problem = "leaves out columns numbered in between" if len(meant) > len(own) else "is out of order"
        shown = ", ".join(own if len(own) <= 4 else [*own[:4], "..."])
        return Doubt(f"{problem} ({shown})", f"{names[meant[0]]}..{names[meant[-1]]}")
    return None


def uneven(names: Sequence[str]) -> str:
    """Three neighbours whose numbers are not evenly spaced, or nothing."""
    steps = [after - before for before, after in pairwise(waves(names))]
    at = next((at for at, (one, other) in enumerate(pairwise(steps)) if one != other), None)
    return "" if at is None else ", ".join(names[at : at + 3])

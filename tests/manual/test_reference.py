"""Every promised function, class and method explains its arguments. pytest runs the examples as doctests."""

import inspect
import re
from configparser import ConfigParser
from dataclasses import dataclass
from pathlib import Path

import seqprob as sp
from seqprob.distribution import known_classes
from seqprob.utils.docstrings import explained_arguments, inherit_arguments

SURFACE = ConfigParser()
SURFACE.optionxform = str
SURFACE.read(Path(__file__).parents[1] / "promises/surface.txt", encoding="utf-8")
CALLS = [
    f"{owner}.{member}" if member else owner
    for owner, entry in SURFACE["library"].items()
    for member in re.findall(r"(\w*)\(", entry)
]


def find(name):
    first, _, member = name.partition(".")
    owner = getattr(sp, first) if first in sp.__all__ else known_classes()[first]
    return getattr(owner, member) if member else owner


def test_every_argument_is_explained():
    faults = {}
    for name in CALLS:
        parameters = inspect.signature(find(name)).parameters
        taken = {each for each in parameters if each != "self" and not each.startswith("_")}
        explained = set(explained_arguments(find(name)))
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
        if wrong := taken - explained if takes_any else taken ^ explained:
            faults[name] = sorted(wrong)
    assert faults == {}


def test_every_family_and_entry_point_has_an_example():
    public = {name: getattr(sp, name) for name in sp.__all__}
    families = [
        name for name, value in public.items() if inspect.isclass(value) and issubclass(value, sp.Model)
    ]
    functions = [name for name, value in public.items() if inspect.isfunction(value)]
    assert {"HMM", "RNN"} <= set(families) and {"read", "compare", "explain"} <= set(functions)
    wanted = [*families, *functions, "Corpus", "SequenceDistribution", "testing.check_distribution"]
    assert [name for name in wanted if ">>> " not in find(name).__doc__] == []


def test_arguments_are_inherited_in_the_order_of_use():
    @dataclass(kw_only=True)
    class Base:
        """Base.

        Args:
            seed: The seed,
                on two lines.
            size: Any size.
        """

        seed: int = 0
        size: int = 0

    @inherit_arguments()
    @dataclass
    class Child(Base):
        r"""Child.

        Args:
            size: Its own \1 size.

        More.
        """

        size: int = 1

    expected = (
        "Child.\n\nArgs:\n    size: Its own \\1 size.\n    seed: The seed,\n        on two lines.\n\nMore."
    )
    assert Child.__doc__ == expected

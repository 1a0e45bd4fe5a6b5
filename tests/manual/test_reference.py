"""Every promised function, class and method explains its arguments. pytest runs the examples as doctests."""

import inspect
from dataclasses import dataclass
from pathlib import Path

import seqprob as sp
from seqprob.distribution import known_classes
from seqprob.utils.docstrings import explained_arguments, inherit_arguments

LINES = (Path(__file__).parents[1] / "promises/surface.txt").read_text(encoding="utf-8").splitlines()
CALLS = sorted(
    {line.partition("(")[0] for line in LINES if "(" in line and " " not in line.partition("(")[0]}
)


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


def test_every_function_and_model_has_an_example():
    top = [name for name in CALLS if "." not in name or inspect.ismodule(find(name.partition(".")[0]))]
    assert len(top) > 50
    assert [name for name in top if ">>> " not in (find(name).__doc__ or "")] == []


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

"""Explain an argument once, and show it in the `help()` of everything that takes it."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_SECTION = re.compile(r"^Args:\n((?: {4}.*(?:\n|\Z))*)", re.MULTILINE)
_ENTRY = re.compile(r"^ {4}\*{0,2}(\w+):.*(?:\n {5}.*)*", re.MULTILINE)


def explained_arguments(documented: object) -> dict[str, str]:
    """The entries of a docstring's `Args:` section, by name."""
    section = _SECTION.search(inspect.cleandoc(documented.__doc__ or ""))
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(section[1])} if section else {}


def inherit_arguments(*sources: object) -> Callable[[Documented], Documented]:
    """A decorator that completes an `Args:` section from those of `sources` and of the base classes."""

    def decorate(target: Documented) -> Documented:
        entries: dict[str, str] = {}
        for source in (target, *sources, *getattr(target, "__mro__", ())):
            entries = explained_arguments(source) | entries
        parameters = inspect.signature(target).parameters.values()
        # Positional arguments keep their order. Of the others, the target's own come before inherited ones.
        names = [each.name for each in parameters if each.kind < each.KEYWORD_ONLY]
        names += [*explained_arguments(target), *(each.name for each in parameters)]
        section = "".join(f"{entries[name]}\n" for name in dict.fromkeys(names) if name in entries)
        target.__doc__ = _SECTION.sub(lambda _: f"Args:\n{section}", inspect.cleandoc(target.__doc__ or ""))
        return target

    return decorate

"""What a function or class depends on, for `digest`.

A user's own code is followed name by name, so that editing anything it uses makes a new key, and editing
the rest of their script does not. Installed code counts by its source file.
"""

import dis
import functools
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]


def is_own(module: str | None) -> bool:
    """Whether the module is the user's: a script, a notebook or a file that is not installed."""
    if str(module).partition(".")[0] in sys.stdlib_module_names:
        return False
    file = _file_of(module)
    return file is None or not _is_installed(file)


def of_function(function: FunctionType) -> list[Any]:
    captured = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            captured.append(cell.cell_contents)
    own = [function.__code__, function.__defaults__, function.__kwdefaults__]
    home = function.__globals__.get("__name__")  # a decorator's wrapper takes on the wrapped `__module__`
    if not is_own(home):
        return [*own, captured, _source(home)]
    codes = list(_nested(function.__code__))
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    used = [*captured, *_globals(function, codes)]
    reached = [item for value in used for item in _through_modules(value, names, ())]
    return [*own, reached, list(_imported(codes, function.__globals__.get("__package__"), set()))]


def of_class(kind: type) -> list[Any]:
    if not is_own(kind.__module__):
        return [kind.__qualname__, _source(kind.__module__), kind.__bases__]
    # Python keeps its own records under such names, and adds some as the class is used.
    members = {
        name: value
        for name, value in vars(kind).items()
        if isinstance(value, FunctionType) or not name.startswith(("__", "_abc_"))
        if not isinstance(value, MemberDescriptorType)  # a slot
    }
    return [kind.__qualname__, members, kind.__bases__]


def of_module(module: ModuleType) -> list[Any]:
    return [module.__name__, None if is_own(module.__name__) else vars(module).get("__version__")]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _globals(function: FunctionType, codes: list[CodeType]) -> Iterator[Any]:
    """The globals that the code reads. A list that it only appends to, such as a log, is left out."""
    for code in codes:
        for step, after in pairwise(dis.get_instructions(code)):
            is_read = step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and after.argval != "append"
            if is_read and step.argval in function.__globals__:
                yield function.__globals__[step.argval]


def _imported(codes: list[CodeType], package: str | None, seen: set[str]) -> Iterator[bytes]:
    """The source of the user's modules that the code imports as it runs. Importing them could do harm."""
    names = [s.argval for code in codes for s in dis.get_instructions(code) if s.opname == "IMPORT_NAME"]
    if names and package:  # for relative imports
        names.append(package)
    for top in (name.partition(".")[0] for name in names):
        if top not in seen and top not in ("", "__main__") and top not in sys.stdlib_module_names:
            seen.add(top)
            for path in _own_files(top):
                yield (source := path.read_bytes())
                yield from _imported(list(_nested(compile(source, path, "exec"))), None, seen)


def _own_files(top: str) -> list[Path]:
    spec = importlib.util.find_spec(top)
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    own = [Path(place) for place in places if place and not _is_installed(place)]
    return [file for path in own for file in sorted(path.rglob("*.py")) or [path] if file.suffix == ".py"]


def _through_modules(value: Any, names: dict[str, None], above: tuple[ModuleType, ...]) -> Iterator[Any]:
    """The value and, if it is a module of the user's, those of its attributes that the code names."""
    yield value
    if isinstance(value, ModuleType) and is_own(value.__name__) and value not in above:
        for name in names:
            if name in vars(value):
                yield from _through_modules(vars(value)[name], names, (*above, value))


def _file_of(module: str | None) -> str | None:
    return getattr(sys.modules.get(str(module)), "__file__", None)


@functools.cache
def _is_installed(file: str) -> bool:
    homes = [str(PACKAGE), sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(file).resolve().is_relative_to(Path(home).resolve()) for home in homes)


def _source(module: str | None) -> bytes | None:
    file = _file_of(module)
    return _read(file) if file and file.endswith(".py") else None


@functools.cache
def _read(file: str) -> bytes | None:
    """Read once, so that it stays the source that is running."""
    return Path(file).read_bytes() if Path(file).is_file() else None

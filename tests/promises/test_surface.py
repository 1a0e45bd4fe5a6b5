"""Every line of `surface.txt` still holds. The product may have more: new names, and new optional arguments.

To promise something new, add its line. `python test_surface.py compare Results.best` prints such lines.
"""

import dataclasses
import inspect
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import seqprob as sp
from seqprob.cli.app import app
from seqprob.distribution import known_classes

LINES = Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()
FLAGS = {
    f"seqprob {name} {' '.join(flag.opts + flag.secondary_opts)} = {flag.default}"
    for name, command in get_command(app).commands.items()
    for flag in command.params
}


def lines(prefix):
    return [line.removeprefix(prefix) for line in LINES if line.startswith(prefix)]


def find(name):
    """What a name such as `compare`, `figures.ranking` or `Corpus.split` stands for; None for a field."""
    first, _, member = name.partition(".")
    owner = getattr(sp, first) if first in sp.__all__ else known_classes()[first]
    if member and dataclasses.is_dataclass(owner) and member in {f.name for f in dataclasses.fields(owner)}:
        return None
    return getattr(owner, member) if member else owner


def accepts(function, promised):
    """Whether every call that the promised signature allows still means the same."""
    old = inspect.signature(eval(f"lambda {promised}: None")).parameters
    new = inspect.signature(function).parameters

    def positional(parameters):
        return [name for name, each in parameters.items() if each.kind < each.KEYWORD_ONLY]

    kept = all(name in new and each.default in (each.empty, new[name].default) for name, each in old.items())
    added = [each for name, each in new.items() if name not in old]
    optional = all(p.default is not p.empty or p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in added)
    return kept and optional and positional(new)[: len(positional(old))] == positional(old)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda a, b=1, *, c=2: 0, True),
        (lambda a, b=1, d=0, *, e=0, c=2: 0, True),
        (lambda a, d=0, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
        (lambda a, b=1, *, c=3: 0, False),
        (lambda a, *, b=1, c=2: 0, False),
        (lambda a, b=1: 0, False),
    ],
)
def test_only_additions_are_allowed(function, expected):
    assert accepts(function, "a, b=1, *, c=2") == expected


def test_names_and_signatures():
    library = [line.partition("(") for line in LINES if " " not in line.partition("(")[0]]
    found = [(name, find(name), signature[:-1], is_call) for name, is_call, signature in library]
    assert [name for name, value, old, is_call in found if is_call and not accepts(value, old)] == []
    assert set(sp.__all__) <= {name.partition(".")[0] for name, *_ in found}


def test_flags():
    assert {f"seqprob {line}" for line in lines("seqprob ")} - FLAGS == set()


def test_the_classes_that_files_name():
    assert set(lines("saved as ")) <= set(known_classes())


def test_the_rows_and_columns_of_a_study():
    panel = sp.Corpus([name[:3] for name in sp.datasets.names()[::40] if len(name) > 2], end=False)
    results = sp.compare(panel, effort="quick", n_jobs=1)
    assert set(lines("table row ")) <= set(results.table.index)
    assert set(lines("table column ")) <= set(results.table.columns)
    assert set(lines("checks row ")) <= set(results.checks.index)
    assert set(lines("checks column ")) <= set(results.checks.columns)
    assert set(lines("run key ")) <= set(results.run)
    assert set(lines("explanation column ")) <= set(results.explanation.table.columns)
    assert set(lines("explanation row ")) <= set(results.explanation.table.index)
    assert set(lines("effects column ")) <= set(results.fitted["loglinear"].effects().columns)
    assert set(lines("transition_table column ")) <= set(
        results.fitted["markov-by-position"].transition_table()
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        own = inspect.signature(find(name)).parameters.values() if callable(find(name)) else None
        print(name, inspect.Signature([p.replace(annotation=p.empty) for p in own]) if own else "", sep="")

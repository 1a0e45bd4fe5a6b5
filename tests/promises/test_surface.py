"""Public signatures and flags. Run this file to print the list, after adding to them."""

import dataclasses
import inspect
import re
from pathlib import Path

from typer.main import get_command

import seqprob as sp
from seqprob.cli.app import app
from seqprob.distribution import shipped_subclasses

MANUAL = "".join(page.read_text("utf-8") for page in (Path(__file__).parents[2] / "docs").rglob("*.md"))


def signature(function):
    own = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=inspect.Parameter.empty) for each in own]))


def members(kind, inherited=()):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in {*dir(kind), *fields} - {*inherited}:
        if not name.startswith("_") and re.search(rf"[`.]{name}\b", MANUAL):
            value = getattr(kind, name, None)
            is_method = inspect.isfunction(value) or inspect.ismethod(value)
            yield f"{kind.__name__}.{name}{signature(value) if is_method else ''}"


def library():
    for name in sp.__all__:
        value = getattr(sp, name)
        if inspect.ismodule(value):
            yield from (f"{name}.{each}{signature(getattr(value, each))}" for each in value.__all__)
        elif inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
            yield name + signature(value)
        else:
            yield name
    for kind in (
        sp.Corpus,
        sp.Vocabulary,
        sp.Encoded,
        sp.Model,
        sp.SequenceDistribution,
        sp.Results,
        sp.Diagnosis,
    ):
        yield from members(kind)
    for kind in shipped_subclasses(sp.SequenceDistribution):
        if not inspect.isabstract(kind):
            yield f"saved as {kind.__name__}"
            yield from members(kind, [*dir(sp.SequenceDistribution), "vocabulary"])


def command():
    for name, each in get_command(app).commands.items():
        for parameter in each.params:
            spellings = " ".join(parameter.opts + parameter.secondary_opts)
            yield f"seqprob {name} {spellings} = {parameter.default}"


def surface():
    return sorted({*library(), *command()})


def test_every_promised_line_still_holds():
    promised = Path(__file__).with_name("surface.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(set(promised) - set(surface())) == []
    assert set(sp.__all__) <= {line.partition("(")[0].partition(".")[0] for line in promised}


if __name__ == "__main__":
    print(*surface(), sep="\n")

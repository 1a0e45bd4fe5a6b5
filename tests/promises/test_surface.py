"""Everything in `surface.txt` is there. The product may have more: new names, and new optional arguments."""

import inspect
import re
from configparser import ConfigParser
from pathlib import Path

from typer.main import get_command

import seqprob as sp
from seqprob.cli.app import app
from seqprob.distribution import known_classes

SURFACE = ConfigParser()
SURFACE.optionxform = str
SURFACE.read(Path(__file__).with_name("surface.txt"), encoding="utf-8")


def find(name):
    """What a name such as `compare`, `figures.ranking` or `Corpus.split` stands for; None for a field."""
    first, _, member = name.partition(".")
    owner = getattr(sp, first) if first in sp.__all__ else known_classes()[first]
    if any(member in inspect.get_annotations(base) for base in getattr(owner, "__mro__", ())):
        return None
    return getattr(owner, member) if member else owner


def missing(section, key, present):
    return set(SURFACE[section][key].split()) - set(present)


def test_names_and_arguments():
    lost = {}
    for owner, entry in SURFACE["library"].items():
        for member, arguments in re.findall(r"(\w*)(?:\(([^)]*)\))?", entry):
            name = f"{owner}.{member}" if member else owner
            found, shown = find(name), set(re.findall(r"\w+", arguments))
            if shown and (absent := shown - set(inspect.signature(found).parameters)):
                lost[name] = absent
    assert lost == {}
    assert set(sp.__all__) <= set(SURFACE["library"])


def test_commands_and_flags():
    commands = get_command(app).commands
    assert set(commands) == set(SURFACE["commands"]) - {"reading"}
    for name, command in commands.items():
        flags = [flag for each in command.params for flag in each.opts + each.secondary_opts]
        assert missing("commands", name, flags) | missing("commands", "reading", flags) == set(), name


def test_the_classes_that_files_name():
    assert missing("files", "classes", known_classes()) == set()


def test_the_rows_and_columns_of_a_study():
    panel = sp.Corpus([name[:3] for name in sp.datasets.names()[::40] if len(name) > 2], end=False)
    results = sp.compare(panel, effort="quick", n_jobs=1, folds=1)
    present = {
        "table rows": results.table.index,
        "table columns": results.table.columns,
        "checks rows": results.checks.index,
        "checks columns": results.checks.columns,
        "findings columns": results.findings.columns,
        "run keys": results.run,
        "explanation rows": results.explanation.table.index,
        "explanation columns": results.explanation.table.columns,
        "effects columns": results.fitted["loglinear"].effects().columns,
        "transition_table columns": results.fitted["markov-by-position"].transition_table().columns,
    }
    assert {key: lost for key in SURFACE["study"] if (lost := missing("study", key, present[key]))} == {}

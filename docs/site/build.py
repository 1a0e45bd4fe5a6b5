"""Build the manual as a site in build/site, from the pages, the docstrings and the command's help.

Any warning, such as a broken link, fails the build.
"""

import inspect
import re
import shutil
import sys
import textwrap
from configparser import ConfigParser
from pathlib import Path
from tempfile import TemporaryDirectory

import typer
from sphinx.cmd.build import build_main

import seqprob as sp
from seqprob.cli.app import app
from seqprob.distribution import known_classes

ROOT = Path(__file__).parents[2]
SITE = ROOT / "build" / "site"
ESCAPED = r"\\\1"


def toctree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", ":glob:", f":caption: {caption}" if caption else ""]
    return "\n".join(["", "```{toctree}", *options, *pages, "```", ""])


def home_page() -> str:
    """The README. Each row of its table of pages becomes a part of the menu."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ([^|]+) \| (\[.*)\|$", readme.partition("## Manual")[2], re.MULTILINE)
    return readme + "".join(toctree(re.findall(r"\((\S+)\.md\)", links), part) for part, links in rows)


def public_members() -> dict[str, list[str]]:
    """Each promised function, class and module, with its promised members."""
    surface = ConfigParser()
    surface.optionxform = str
    surface.read(ROOT / "tests/promises/surface.txt", encoding="utf-8")
    return {owner: re.sub(r"\([^)]*\)", "", entry).split() for owner, entry in surface["library"].items()}


def reference_page(name: str, members: list[str]) -> str:
    value = getattr(sp, name)
    lines = [name, "=" * len(name), "", ".. currentmodule:: seqprob", ""]
    if inspect.ismodule(value):
        return "\n".join(lines + [f".. autofunction:: seqprob::{name}.{member}\n" for member in members])
    if not inspect.isclass(value):
        return "\n".join([*lines, f".. autofunction:: {name}"])
    if name in sp.__all__:
        lines += [f".. autoclass:: {name}", ""]
    else:
        lines += ["A model's `fit` returns this. It also has every method of `SequenceDistribution`.", ""]
        lines += [f".. autoclass:: {name}()", ""]
    for member in members:  # fields are in the class's own docstring
        found = getattr(value, member, None)
        if inspect.isfunction(found) or inspect.ismethod(found):
            lines += [f"   .. automethod:: {member}", ""]
        elif inspect.isdatadescriptor(found) or hasattr(found, "attrname"):
            lines += [f"   .. autoproperty:: {member}", ""]
    return "\n".join(lines)


def write_reference(docs: Path) -> None:
    """A page for each name, in the order of api.md, whose names become links."""
    for name, kind in known_classes().items():  # autodoc must be able to import them from one place
        setattr(sp, name, kind)
    members = {name: own for name, own in public_members().items() if callable(getattr(sp, name)) or own}
    (docs / "reference").mkdir()
    for name, own in members.items():
        (docs / "reference" / f"{name}.rst").write_text(reference_page(name, own), encoding="utf-8")
    index = (docs / "api.md").read_text(encoding="utf-8")
    named = [name for name in dict.fromkeys(re.findall(r"`(\w+)`", index)) if name in members]
    index = re.sub(rf"`({'|'.join(named)})`", r"[`\1`](reference/\1.rst)", index)
    (docs / "api.md").write_text(index + toctree([f"reference/{name}" for name in named]), encoding="utf-8")


def flag_list(flags: list, context: typer.Context) -> list[str]:
    records = filter(None, (flag.get_help_record(context) for flag in flags))
    return [f"`{name}`\n: {re.sub(r'([][<>*$_])', ESCAPED, text)}" for name, text in records]


def command_page() -> str:
    """What `--help` says of each command. The flags that read a file are listed once, at the end."""
    blocks, reading = ["# Every command and flag"], {}
    for name, command in typer.main.get_command(app).commands.items():
        context = typer.Context(command, info_name=f"seqprob {name}")
        shared = [flag for flag in command.params if flag.rich_help_panel]
        reading |= {flag.name: flag for flag in shared}
        blocks += [f"## seqprob {name}", command.help]
        blocks += [f"```sh\n{textwrap.dedent(command.epilog.partition('Examples:')[2]).strip()}\n```"]
        blocks += flag_list([flag for flag in command.params if flag not in shared], context)
        if shared:
            blocks += ["It also takes the [reading options](#reading-options)."]
    return "\n\n".join([*blocks, "## Reading options", *flag_list(list(reading.values()), context)])


def append(page: Path, text: str) -> None:
    with page.open("a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    shutil.rmtree(SITE, ignore_errors=True)
    with TemporaryDirectory() as folder:
        source = Path(folder)
        docs = shutil.copytree(ROOT / "docs", source / "docs")
        shutil.copytree(
            ROOT / "reports", source / "reports", ignore=shutil.ignore_patterns("table.md", "fits")
        )
        for name in ("LICENSE", "CHANGELOG.md"):
            shutil.copy(ROOT / name, source)
        (source / "index.md").write_text(home_page(), encoding="utf-8")
        write_reference(docs)
        (docs / "flags.md").write_text(command_page(), encoding="utf-8")
        append(
            docs / "command.md",
            "\nThe reference lists [every command and flag](flags.md).\n" + toctree(["flags"]),
        )
        append(docs / "benchmarks/README.md", toctree(["*", "/reports/*/report"]))
        settings = ["--conf-dir", str(Path(__file__).parent), "--doctree-dir", str(source / ".doctrees")]
        status = build_main([str(source), str(SITE), *settings, "--fail-on-warning", "--quiet"])
    if status == 0:
        print(f"Wrote {SITE / 'index.html'}")
    return status


if __name__ == "__main__":
    sys.exit(main())

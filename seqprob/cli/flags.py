"""The arguments and flags that several commands share."""

import dataclasses
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from seqprob.cli.output import showing_notes
from seqprob.io.options import LIST_OPTIONS, ReadOptions
from seqprob.utils.errors import warn

READING_FLAGS = "Reading options"  # their heading in the help

Reading = dict[str, Any]  # the reading options that the user typed

DataFile = Annotated[
    Path,
    Argument(metavar="FILE", help="The sequences, in a file or a folder of files. - reads standard input."),
]
ModelFile = Annotated[
    Path,
    Argument(
        metavar="MODEL",
        help="A saved model, an ARPA file, or a study's folder for its recommended model. "
        "FOLDER/NAME picks another model of the study.",
    ),
]
Valid = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="Validation data for tuning and early stopping, read with the same flags. "
        "Default: part of the training file, if any is needed.",
    ),
]
ValidGiven = Annotated[
    str | None, Option(metavar="FILE", help="The inputs for --valid, if --given names a file of its own.")
]
Seed = Annotated[int, Option(help="The seed for all that is random. The same seed gives the same result.")]
MinCount = Annotated[
    int, Option(help="Treat symbols that occur fewer times than this in the training data as UNKNOWN.")
]
Length = Annotated[
    int | None,
    Option(
        help="Make each sequence exactly this many symbols long, prefix included. "
        "A model with no end needs it, unless its inputs fix the length."
    ),
]
Top = Annotated[int, Option(help="How many of the likeliest results to list for each sequence or input.")]
Width = Annotated[
    int, Option(help="How many prefixes the beam search keeps at each step. 1 is greedy search.")
]
Suffix = Annotated[str, Option(help="Keep only sequences that end in this text.")]
Pattern = Annotated[
    str | None, Option(help="Keep only sequences that match this regular expression as a whole.")
]
MaxLength = Annotated[int, Option(help="Cut sequences off at this many symbols, with a warning.")]

# What to add to the warning about a flag that was typed twice.
REPEAT_ADVICE = {
    "given": " For several columns at once, use --covariates a,b.",
    "where": " List the conditions with commas.",
    "gaps": " List the marks with commas.",
    **dict.fromkeys(LIST_OPTIONS, " List the columns with commas."),
}


class Command(TyperCommand):
    """A command that lists its reading flags apart, and warns of a flag that is typed twice."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or usual, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser would silently drop the earlier value.
        values, _, typed = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(typed).items():
            name = str(flag.name)
            if times > 1 and not flag.multiple and isinstance(values[name], str):
                warn(
                    f"{flag.opts[-1]} takes one value and was typed {times} times, so only the last, "
                    f"{values[name]!r:.60}, is used.{REPEAT_ADVICE.get(name, '')}"
                )
        return super().parse_args(ctx, args)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a flag for each reading option, and hand it those that were typed as `reading`."""
    flags = [_flag(option) for option in dataclasses.fields(ReadOptions)]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = {flag.name: arguments.pop(flag.name) for flag in flags}
        with showing_notes():
            command(
                **arguments, reading={name: value for name, value in options.items() if value is not None}
            )

    own = [
        parameter for name, parameter in inspect.signature(command).parameters.items() if name != "reading"
    ]
    vars(run)["__signature__"] = inspect.Signature(own + flags)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in own + flags}
    return run


def _flag(option: dataclasses.Field[Any]) -> inspect.Parameter:
    name = f"--{option.name.replace('_', '-')}"
    described = {"help": option.metadata["help"], "rich_help_panel": READING_FLAGS}
    annotation: Any
    if str(option.type).startswith("bool"):  # the negative form overrides what a saved model remembers
        annotation = Annotated[bool | None, Option(f"{name}/--no-{name[2:]}", **described)]
    else:
        metavar = "|".join(option.metadata["choices"]) or "TEXT"
        annotation = Annotated[str | None, Option(name, metavar=metavar, **described)]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

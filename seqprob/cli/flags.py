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

from seqprob.base.errors import warn
from seqprob.cli.output import quiet_on_closed_pipe, showing_notes
from seqprob.readers.options import LIST_OPTIONS, ReadOptions

Reading = dict[str, Any]  # the reading options that the user typed

DataFile = Annotated[
    Path, Argument(metavar="FILE", help="A file, a folder of files, or - for standard input.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote, or an ARPA file.")]
Valid = Annotated[Path | None, Option(metavar="FILE", help="Validation data, for tuning and stopping.")]
ValidGiven = Annotated[str | None, Option(metavar="FILE", help="The inputs aligned with --valid.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
MinCount = Annotated[int, Option(help="Symbols seen less often than this count as UNKNOWN.")]
Length = Annotated[int | None, Option(help="Exactly this many symbols in all. A model with no end needs it.")]
MaxLength = Annotated[int, Option(help="Cut sequences off at this many symbols.")]

SEVERAL = {
    "given": " For several columns at once, use --covariates a,b.",
    "where": " List the conditions with commas.",
    "gaps": " List the marks with commas.",
    **dict.fromkeys(LIST_OPTIONS, " List the columns with commas."),
}


class Command(TyperCommand):
    """Warns of a flag that is typed twice, whose earlier value the parser would drop in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, typed = self.make_parser(ctx).parse_args(list(args))
        for flag, times in Counter(typed).items():
            name = str(flag.name)
            if times > 1 and not flag.multiple and isinstance(values[name], str):
                warn(
                    f"{flag.opts[-1]} takes one value and was typed {times} times, so only the last, "
                    f"{values[name]!r:.60}, is used.{SEVERAL.get(name, '')}"
                )
        return super().parse_args(ctx, args)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command a flag for each reading option, and hand it those that were typed as `reading`."""
    flags = [_flag(option) for option in dataclasses.fields(ReadOptions)]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = {flag.name: arguments.pop(flag.name) for flag in flags}
        with quiet_on_closed_pipe(), showing_notes():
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
    name, help = f"--{option.name.replace('_', '-')}", option.metadata["help"]
    annotation: Any
    if str(option.type).startswith("bool"):  # the negative form overrides what a saved model remembers
        annotation = Annotated[bool | None, Option(f"{name}/--no-{name[2:]}", help=help)]
    else:
        metavar = "|".join(option.metadata["choices"]) or "TEXT"
        annotation = Annotated[str | None, Option(name, help=help, metavar=metavar)]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

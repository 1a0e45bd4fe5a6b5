"""The list of commands, and how errors and warnings reach the user: as plain lines on standard error."""

import inspect
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

import seqprob
from seqprob.cli import (
    compare,
    contrast,
    describe,
    explain,
    fill,
    fit,
    forecast,
    next,
    predict,
    sample,
    score,
    states,
)
from seqprob.cli.flags import Command, with_reading_flags
from seqprob.cli.output import printable, quiet_on_closed_pipe
from seqprob.utils.errors import SeqprobError, SeqprobWarning
from seqprob.utils.runtime import exit_quickly

# Plain help, because importing rich's would take as long as all the rest of `seqprob --help`.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
COMMANDS: dict[str, Callable[..., None]] = {
    "compare": compare.compare,
    "explain": explain.explain,
    "contrast": contrast.contrast,
    "fit": fit.fit,
    "score": score.score,
    "sample": sample.sample,
    "next": next.continuations,
    "forecast": forecast.forecast,
    "fill": fill.fill,
    "states": states.states,
    "predict": predict.predict,
    "describe": describe.describe,
}
for name, command in COMMANDS.items():
    # A docstring's examples go below the flags. A line that holds only \b keeps them from being rewrapped.
    text, _, examples = (inspect.getdoc(command) or "").partition("\n\nExamples:\n")
    epilog = f"\b\nExamples:\n{examples}"
    app.command(name, cls=Command, help=text, epilog=epilog)(with_reading_flags(command))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"seqprob {seqprob.__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find out which probability model explains your sequences.

    Start with `seqprob compare FILE`, or leave out the file to use the first names that come with seqprob.
    `seqprob COMMAND --help` explains a command's flags, with examples.
    """


def main(args: Sequence[str] | None = None) -> None:
    """Run a command and exit: with 0, with 1 for bad data or settings, or with 2 for bad usage."""
    exit_quickly()
    if isinstance(sys.stdout, io.TextIOWrapper):  # what is written must read back the same in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("default", SeqprobWarning)
        warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
        try:
            with quiet_on_closed_pipe():
                # On Windows, a pattern such as --columns "job*" would be expanded to names of files.
                app(args, prog_name="seqprob", windows_expand_args=False)
        except KeyboardInterrupt:
            sys.exit(130)
        except (SeqprobError, OSError, MemoryError) as error:
            _say("Error", str(error) or "Out of memory. Try a smaller model, or less data.")
            sys.exit(1)


def _say(kind: str, message: object) -> None:
    print(*map(printable, f"{kind}: {message}".split("\n")), sep="\n", file=sys.stderr)

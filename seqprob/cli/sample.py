"""The command that draws random sequences from a saved model."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from seqprob.cli.flags import Length, MaxLength, ModelFile, Pattern, Reading, Suffix
from seqprob.cli.output import working, write_lines
from seqprob.cli.saved import SavedModel
from seqprob.utils.errors import SeqprobError


def sample(
    model: ModelFile,
    n: Annotated[
        int, Option("-n", "--n", help="How many sequences to draw, for each input if there are inputs.")
    ] = 10,
    seed: Annotated[
        int | None, Option(help="The same seed gives the same draws. Default: new draws each time.")
    ] = None,
    prefix: Annotated[str, Option(help="Begin each sequence with this text.")] = "",
    suffix: Suffix = "",
    pattern: Pattern = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="Keep only sequences that are not in this file.")
    ] = None,
    unique: Annotated[bool, Option("--unique", help="Draw no sequence twice for one input.")] = False,
    length: Length = None,
    min_length: Annotated[int, Option(help="Keep only sequences with at least this many symbols.")] = 0,
    max_length: MaxLength = 10_000,
    temperature: Annotated[
        float, Option(help="Values below 1 give more typical sequences, and above 1 more varied ones.")
    ] = 1.0,
    top_k: Annotated[
        int | None, Option(help="At each step, draw only from this many of the likeliest outcomes.")
    ] = None,
    top_p: Annotated[
        float | None,
        Option(help="At each step, draw only from the likeliest outcomes that make up this share."),
    ] = None,
    allow_unknown: Annotated[
        bool,
        Option("--allow-unknown", help="Allow UNKNOWN, which stands for any unseen symbol, to be drawn."),
    ] = False,
    max_tries: Annotated[
        int | None,
        Option(
            help="Give up after this many draws in a row fail the conditions. "
            "Default: about a million tokens' worth."
        ),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Draw random sequences, one on each line.

    For a conditional model, --given is a file of inputs or, if there is no such file, one input itself.
    Covariates are typed as NAME=VALUE pairs in --covariates, or come from a table in --given.

    Examples:
        seqprob sample names.seqprob -n 20 --seed 0 --prefix an --exclude names.txt --unique
        seqprob sample book.seqprob -n 1 --prefix 'ROMEO:' --length 500 --temperature 0.8
        seqprob sample panel.seqprob --length 9 --covariates sex=woman,born=1950
    """
    given = reading.pop("given", None)
    if given is None and "=" in reading.get("covariates", ""):
        given = reading.pop("covariates")
    saved = SavedModel(model, reading)
    if given is None and (needed := saved.fitted.covariate_names):
        raise SeqprobError(
            f"{model} needs covariates: add --covariates {','.join(f'{name}=VALUE' for name in needed)}, "
            "or --given with a table of them."
        )
    if given is None and saved.fitted.conditional:
        raise SeqprobError(f"{model} is conditional: add --given with an input, or with a file of them.")
    inputs = None
    if given is not None:
        is_file = given == "-" or os.path.exists(os.path.expanduser(given))
        inputs = saved.read_inputs(Path(given)).given if is_file else [saved.typed_input(given)]
    excluded = None if exclude is None else saved.read(exclude)
    with working("Drawing"):
        draws = saved.fitted.sample(
            n,
            seed=seed,
            prefix=saved.sequence(prefix),
            given=inputs,
            length=length,
            min_length=min_length,
            max_length=max_length,
            allow_unknown=allow_unknown,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            suffix=saved.sequence(suffix),
            pattern=pattern,
            exclude=excluded,
            unique=unique,
            max_tries=max_tries,
        )
    write_lines(draws if inputs is None else [draw for each in draws for draw in each], saved.separator)

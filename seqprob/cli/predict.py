"""The command that finds the likeliest output for each input."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from seqprob.cli.flags import Length, MaxLength, ModelFile, Reading, Top, Width
from seqprob.cli.output import working, write_lines, write_ranked
from seqprob.cli.saved import SavedModel
from seqprob.utils.errors import SeqprobError


def predict(
    model: ModelFile,
    inputs: Annotated[
        Path,
        Argument(
            metavar="INPUTS", help="The inputs, in a file or a folder of files. - reads standard input."
        ),
    ],
    top: Top = 1,
    width: Width = 5,
    length_penalty: Annotated[
        float,
        Option(
            help="Rank outputs by their log-probability divided by their number of tokens to this "
            "power. 0 favours short outputs."
        ),
    ] = 1.0,
    length: Length = None,
    max_length: MaxLength = 1_000,
    csv: Annotated[
        bool, Option("--csv", help="Write CSV, with each input and the log-probability of its output.")
    ] = False,
    *,
    reading: Reading,
) -> None:
    """Translate, caption, classify or tag each input.

    Writes a line for each input. With --csv, --keep or a --top above 1, it writes CSV with the columns
    given, rank, prediction and log_prob.

    Examples:
        seqprob predict translator.seqprob test.de > test.en
        seqprob predict captioner.seqprob photos/ --top 3
    """
    saved = SavedModel(model, reading)
    if not saved.fitted.conditional:
        raise SeqprobError(f"{model} takes no inputs. To continue sequences, use `seqprob next`.")
    corpus = saved.read_inputs(inputs)
    with working("Searching"):
        ranked = saved.fitted.beam_search(
            width, top=top, length_penalty=length_penalty, given=corpus, length=length, max_length=max_length
        )
    if csv or top > 1 or corpus.columns:
        write_ranked(corpus, ranked, saved.separator, "given", "prediction", "log_prob")
    else:
        write_lines((found[0][0] if found else "" for found in ranked), saved.separator)

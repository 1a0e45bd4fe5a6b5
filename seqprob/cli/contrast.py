"""The command that compares the sequences of some groups."""

from pathlib import Path
from typing import Annotated

from typer import Option

import seqprob as sp
from seqprob.cli.describe import echo
from seqprob.cli.flags import DataFile, Reading, Seed
from seqprob.cli.output import console, printable, working
from seqprob.io.writing import replacing
from seqprob.report.drawing import rendered


def contrast(
    file: DataFile,
    by: Annotated[str, Option(metavar="COLUMN", help="The column whose levels are compared.")],
    outcome: Annotated[
        str | None,
        Option(help="A symbol, or END: compare the chances of reaching it. Default: any difference."),
    ] = None,
    horizon: Annotated[int | None, Option(help="Count this many steps from the start. Default: all.")] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw the groups, as PNG, SVG or PDF.")
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
) -> None:
    """Say how groups differ: in what they reach, where they stay and how they move.

    The figures are adjusted for the columns in --covariates.

    Examples:
        seqprob contrast panel.csv --columns y1:y9 --by sex
        seqprob contrast panel.csv --columns y1:y9 --by grades --outcome university --covariates sex,born
    """
    if plot and plot.suffix not in (".png", ".svg", ".pdf"):
        raise sp.SeqprobError(f"--plot takes a name that ends in .png, .svg or .pdf, not {plot.name!r}.")
    named = [name for name in (reading.get("covariates") or "").split(",") if name.strip() not in ("", by)]
    corpus = sp.read(file, **{**reading, "covariates": ",".join([by, *named])})
    echo(file, corpus)
    print()
    known = {"END": sp.END} | {str(symbol): symbol for symbol in corpus.symbols}
    with working("Comparing"):
        gap = sp.contrast(
            corpus, by, outcome=outcome and known.get(outcome, outcome), horizon=horizon, seed=seed
        )
    for paragraph in gap.summary.split("\n\n"):
        console().print(printable(paragraph), end="\n\n")
    print(*map(printable, gap.paper_table().to_string().split("\n")), sep="\n")
    if plot:
        with replacing(plot) as scratch:
            scratch.write_bytes(rendered(gap.plot(), plot.suffix[1:]))

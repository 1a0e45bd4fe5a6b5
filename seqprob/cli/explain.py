"""The command that says what drives the sequences of a file."""

from pathlib import Path
from typing import Annotated

from typer import Option

import seqprob as sp
from seqprob.cli.describe import echo
from seqprob.cli.flags import DataFile, Reading, Seed
from seqprob.cli.output import console, printable, working
from seqprob.cli.ranking import show_findings
from seqprob.io.writing import checked_path
from seqprob.report.folder import claim_for_explanation


def explain(
    file: DataFile,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also write a page of the results into this folder.")
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
) -> None:
    """Say what drives the sequences, and how sure that is.

    Tests whether the next symbol depends on the previous one, on earlier ones, on the position, on how long
    the present state has lasted, on which symbols have occurred and how recently, on repeats, on lasting
    differences between individuals, and on each of --covariates.

    Examples:
        seqprob explain names.txt
        seqprob explain panel.csv --columns y1:y9 --covariates sex,born --out why
    """
    from rich import box
    from rich.table import Table

    corpus = sp.read(file, **reading)
    echo(file, corpus)
    print()
    if out:
        claim_for_explanation(checked_path(out))
    with working("Explaining"):
        why = sp.explain(corpus, seed=seed)

    screen = console()
    show_findings(why)
    table = Table("Term", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("Gain (nats/token)", "± (95%)", "p-value", "Within", "Found"):
        table.add_column(heading, justify="right", no_wrap=True)
    for term, row in why.table.iterrows():
        figures = [f"{row['gain']:z.4f}", f"{row['gain_margin']:.4f}"]
        figures += ["< 0.001" if p < 0.001 else f"{p:.3f}" for p in row[["p_value", "within"]]]
        figures = [figure.replace("nan", "") for figure in figures]
        table.add_row(printable(str(term)), *figures, "yes" if row["found"] else "no")
    screen.print(table)
    for paragraph in why.summary.split("\n\n"):
        screen.print(printable(paragraph), end="\n\n")
    if out:
        with working("Drawing"):
            page = why.report(out)
        print(printable(f"Report: {page}"))

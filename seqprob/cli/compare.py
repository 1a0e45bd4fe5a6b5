"""The command that fits several models to a file, and ranks them."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import seqprob as sp
from seqprob.cli.describe import echo
from seqprob.cli.fit import check_destination, read_part, save_model, with_folder_labels
from seqprob.cli.flags import MinCount, Reading, Seed, Valid, ValidGiven
from seqprob.cli.output import console, printable, separator_for, working
from seqprob.cli.ranking import show_findings, show_ranking
from seqprob.cli.spec import parse_named_specs
from seqprob.compare.executors import start_workers
from seqprob.compare.progress import Watcher, watching
from seqprob.data.corpus import Corpus
from seqprob.data.design import METHODS
from seqprob.io.writing import checked_path
from seqprob.report.folder import FILES, has_finished_report
from seqprob.utils.deadline import timed
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import listed


@timed
def compare(
    file: Annotated[
        Path | None,
        Argument(
            metavar="FILE",
            help="The sequences, in a file or a folder of files. - reads standard input. "
            "Default: the first names that come with seqprob.",
        ),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]SPEC",
            help="A model to compare, such as 'ngram(n=5)'. Repeat the flag for each one. "
            "NAME= names its row. Default: every family that suits the data.",
        ),
    ] = None,
    effort: Annotated[
        str,
        Option(
            metavar="quick|standard|thorough", help="How much tuning and training the default models get."
        ),
    ] = "standard",
    max_seconds: Annotated[
        float | None,
        Option(
            help="Finish within about this many seconds, with less data or training if need be. "
            "Default: no limit."
        ),
    ] = None,
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The folder for the report and the fits. The same command resumes a stopped study from it.",
        ),
    ] = Path("seqprob-report"),
    seed: Seed = 0,
    valid: Valid = None,
    valid_given: ValidGiven = None,
    test: Annotated[
        Path | None,
        Option(metavar="FILE", help="Test data, read with the same flags. Default: held out from FILE."),
    ] = None,
    test_given: Annotated[
        str | None, Option(metavar="FILE", help="The inputs for --test, if --given names a file of its own.")
    ] = None,
    split: Annotated[
        str | None,
        Option(
            metavar="METHOD",
            help=f"How to split the data: {listed(METHODS, 'or')}. Default: whichever suits the data.",
        ),
    ] = None,
    similarity: Annotated[
        float | None,
        Option(
            help="The similarity, between 0 and 1, from which two sequences are near-copies. "
            "Default: higher than chance would give."
        ),
    ] = None,
    distinct: Annotated[
        bool, Option("--distinct", help="Keep each sequence only once, before splitting.")
    ] = False,
    folds: Annotated[
        int | None,
        Option(help="The folds of cross-validation; 1 is one split. Default: 5 for small data, else 1."),
    ] = None,
    repeats: Annotated[int, Option(help="Fit each model with this many seeds, and show the spread.")] = 1,
    min_count: MinCount = 1,
    n_jobs: Annotated[
        int | None, Option(help="How many fits run at once. Default: as many as the cores allow.")
    ] = None,
    threads: Annotated[int, Option(help="How many threads each fit may use.")] = 1,
    scheduler: Annotated[
        str | None,
        Option(
            metavar="tcp://HOST:PORT",
            help="Run the fits on the Dask cluster at this address. Default: on this machine.",
        ),
    ] = None,
    device: Annotated[
        str,
        Option(
            metavar="auto|cpu|cuda[:N]",
            help="Where to train networks. auto uses a GPU if there is one that works.",
        ),
    ] = "auto",
    refit: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Also fit the recommended model to all the data, and save it in this file."
        ),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Rank models on held-out data, and write a report.

    Prints what drives the sequences, the ranking, the verdict and a few samples. Unless --model is given,
    it tunes every family that suits the data, and blends the results.

    Examples:
        seqprob compare
        seqprob compare names.txt --effort quick --distinct
        seqprob compare log.csv --id case --symbol activity --time timestamp
        seqprob compare train.txt --test test.txt --model 'trigram=ngram(n=3)' --model rnn
    """
    out = checked_path(out)
    models = parse_named_specs(model) if model else None
    if file is None and reading:
        raise SeqprobError(
            f"--{next(iter(reading)).replace('_', '-')} says how to read a file; name the FILE."
        )
    reading = with_folder_labels(reading, file, list((models or {}).values()))
    if refit is not None:
        refit = checked_path(refit)
        _check_refit(refit, out, [file, valid, valid_given, test, test_given, reading.get("given")])
    if not (models or scheduler) and threads > 0:
        start_workers(n_jobs, threads)
    corpus = sp.datasets.names() if file is None else sp.read(file, **reading)
    valid_part = read_part("valid", valid, valid_given, corpus, reading)
    test_part = read_part("test", test, test_given, corpus, reading)
    for path, part in ((file or "the shipped names", corpus), (valid, valid_part), (test, test_part)):
        if part is not None:
            echo(path, part)
    print(flush=True)
    with watching(_printer(corpus, out)):
        results = sp.compare(
            corpus,
            valid=valid_part,
            test=test_part,
            models=models,
            effort=effort,
            out=out,
            seed=seed,
            split=split,
            similarity=similarity,
            distinct=distinct,
            folds=folds,
            repeats=repeats,
            min_count=min_count,
            n_jobs=n_jobs,
            threads=threads,
            scheduler=scheduler,
            device=device,
            max_seconds=max_seconds,
        )
    print(printable(f"Report: {out / 'index.html'}"), flush=True)
    if refit is not None:
        with working(f"Fitting {results.recommended_name} to all the data"):
            fitted = results.refit()
        print(printable(f"Fitted {results.recommended_name} to all the data. {save_model(fitted, refit)}"))


def _printer(corpus: Corpus, out: Path) -> Watcher:
    def explanation(why: sp.Explanation) -> None:
        print()
        show_findings(why)
        print(flush=True)

    def results(study: sp.Results) -> None:
        show_ranking(study, separator_for(corpus.reading, corpus.symbols))
        if study.run["stopped"] and has_finished_report(out):
            print(printable(f"The finished report in {out} is kept, and none is written of this study."))
        elif study.run["stopped"]:
            print(printable(f"Writing {out / 'index.html'}. Press Ctrl-C again to go without it."))
        sys.stdout.flush()

    return Watcher(explanation, console().print, results)


def _check_refit(refit: Path, folder: Path, sources: list[Path | str | None]) -> None:
    if refit.resolve() in [folder.resolve(), *((folder / name).resolve() for name in FILES)]:
        raise SeqprobError(
            f"{refit} belongs to the study, and the model would replace it. Choose another --refit."
        )
    if folder.exists() or refit.resolve().parent != folder.resolve():  # else the study will make its folder
        check_destination(refit, "--refit", sources)

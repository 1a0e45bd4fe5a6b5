"""The commands that fit models: compare and fit."""

import itertools
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import seqprob as sp
from seqprob.cli.describing import summary
from seqprob.cli.flags import DataFile, MinCount, Reading, Seed, Valid, ValidGiven
from seqprob.cli.output import printable, separator_for, working
from seqprob.cli.ranking import show_results
from seqprob.cli.saved import is_arpa
from seqprob.cli.spec import parse_named_specs, parse_spec
from seqprob.data.corpus import Corpus
from seqprob.data.design import METHODS
from seqprob.data.encoded import encode_part
from seqprob.inference.gaps import scores_or_warning
from seqprob.io.writing import checked_path
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import Model
from seqprob.models.counts.backoff import BackoffDistribution
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.report.folder import FILES
from seqprob.utils.arrays import weighted_total
from seqprob.utils.deadline import timed
from seqprob.utils.errors import SeqprobError, warn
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
        Option(
            metavar="FILE", help="Test data, read with the same flags. Default: a tenth of the sequences."
        ),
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
        Option(help="Cross-validate with this many folds, which suits small data. Default: one split."),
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
    reading = _with_folder_labels(reading, file, list((models or {}).values()))
    if refit is not None:
        refit = checked_path(refit)
        _check_refit(refit, out, [file, valid, valid_given, test, test_given, reading.get("given")])
    corpus = sp.datasets.names() if file is None else sp.read(file, **reading)
    valid_part = _read_part("valid", valid, valid_given, corpus, reading)
    test_part = _read_part("test", test, test_given, corpus, reading)
    for path, part in ((file or "the shipped names", corpus), (valid, valid_part), (test, test_part)):
        if part is not None:
            print(printable(f"Read {path}: {summary(part)}."), flush=True)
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
    lines = [f"Report: {out / 'index.html'}"]
    try:
        if refit is not None:
            with working(f"Fitting {results.recommended_name} to all the data"):
                fitted = results.refit()
            lines.append(f"Fitted {results.recommended_name} to all the data. {_save(fitted, refit)}")
    finally:  # the study stands, even if the refit fails
        print()
        show_results(results, separator_for(corpus.reading, corpus.symbols))
        print(*map(printable, lines), sep="\n")


def fit(
    file: DataFile,
    model: Annotated[
        str, Option(metavar="SPEC", help="The model to fit, such as 'ngram(n=5)' or 'rnn(cell=gru)'.")
    ],
    out: Annotated[
        Path,
        Option(
            metavar="FILE",
            help="The file to save it in. If this ends in .arpa or .arpa.gz, an n-gram model is "
            "written in the ARPA format.",
        ),
    ],
    seed: Seed = 0,
    valid: Valid = None,
    valid_given: ValidGiven = None,
    min_count: MinCount = 1,
    *,
    reading: Reading,
) -> None:
    """Fit one model, and save it.

    The saved model remembers the reading flags. Ctrl-C during a neural fit saves the best model so far.

    Examples:
        seqprob fit names.txt --model 'ngram(n=5)' --out names.seqprob
        seqprob fit surnames/ --model classifier --out languages.seqprob
    """
    family = parse_spec(model)
    reading = _with_folder_labels(reading, file, [family])
    out = checked_path(out)
    _check_destination(out, "--out", [file, valid, valid_given, reading.get("given")])
    corpus = sp.read(file, **reading)
    valid_part = _read_part("valid", valid, valid_given, corpus, reading)
    end = False if family.fixed_length else None
    vocabulary = None if min_count == 1 else sp.Vocabulary.from_corpus(corpus, min_count=min_count, end=end)
    with working(f"Fitting {family} to {summary(corpus)}"):
        fitted = family.fit(corpus, valid=valid_part, vocabulary=vocabulary, seed=seed)
    saved = _save(fitted, out)
    if corpus.covariates is not None and not fitted.conditional:
        warn(f"{family} does not use the covariates. The models loglinear and rnn do.")

    print(printable(f"Read {file}: {summary(corpus)}."))
    print(printable(saved))
    if valid_part is not None:
        data = encode_part(valid_part, fitted.vocabulary, "validation", quiet=True)
        if isinstance(fitted, ScoringDistribution):
            nats = -weighted_total(fitted.log_prob(valid_part), valid_part.weights) / data.token_count
        else:
            nats = nats_per_token(data, scores_or_warning(fitted, data))
        print(f"Validation: {nats:.4f} nats per token.")


def _save(fitted: Any, out: Path) -> str:
    """Save the model, and return a sentence that says so."""
    if is_arpa(out) and not isinstance(fitted, BackoffDistribution):
        # An error here would lose a fit that may have taken long. Nobody named this file, so it is a new one.
        names = (f"{out}{f'.{number}' if number > 1 else ''}.seqprob" for number in itertools.count(1))
        out = Path(next(itertools.filterfalse(os.path.lexists, names)))
        warn(f"Only back-off n-gram models can be written as ARPA, so this one goes to {out}.")
    if is_arpa(out):
        fitted.to_arpa(out)
    else:
        fitted.save(out)
    stopped = ", as far as it had come when it was interrupted" if fitted.interrupted else ""
    return f"Saved {fitted.details.settings}{stopped} to {out}."


def _with_folder_labels(reading: Reading, file: Path | None, models: list[Model]) -> Reading:
    """In a folder, each file's name labels its lines. A model that fixes the length predicts that label."""
    if file and checked_path(file).is_dir() and any(model.fixed_length for model in models):
        typed = {"given_unit": reading["unit"]} if reading.get("unit", "label") != "label" else {}
        return typed | reading | {"unit": "label"}
    return reading


def _read_part(
    name: str, path: Path | None, given: str | None, train: Corpus, reading: Reading
) -> Corpus | None:
    """Validation or test data, read as the training data was, but beside its own file of inputs."""
    if path is None:
        if given is not None:
            raise SeqprobError(f"--{name}-given names the inputs of --{name}; add that file too.")
        return None
    if given is None and "given" in reading and "given" not in train.reading:
        raise SeqprobError(
            f"The training inputs are in a file of their own, so add --{name}-given for {path}."
        )
    if categories := train.reading.get("categories"):  # a part may happen to hold only numerals
        reading = reading | {"categories": categories}
    return sp.read(path, **(reading if given is None else reading | {"given": given}))


def _check_refit(refit: Path, folder: Path, sources: list[Path | str | None]) -> None:
    if refit.resolve() in [folder.resolve(), *((folder / name).resolve() for name in FILES)]:
        raise SeqprobError(
            f"{refit} belongs to the study, and the model would replace it. Choose another --refit."
        )
    if folder.exists() or refit.resolve().parent != folder.resolve():  # else the study will make its folder
        _check_destination(refit, "--refit", sources)


def _check_destination(out: Path, flag: str, sources: list[Path | str | None]) -> None:
    """Find out before a long fit that it could not be saved, or would replace its own data."""
    folder = Path(os.path.realpath(out)).parent
    if (out.exists() and not out.is_file()) or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise SeqprobError(
            f"Cannot write {out}: {flag} must name a file in a folder that exists and is writable."
        )
    read = [checked_path(path) for path in sources if path]
    places = [out] if out.suffix == ".seqprob" or is_arpa(out) else [out, folder]  # data may be a folder
    if out.exists() and any(os.path.exists(path) and own.samefile(path) for path in read for own in places):
        raise SeqprobError(f"{out} is the data, and the model would replace it. Choose another {flag}.")

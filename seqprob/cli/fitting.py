"""The commands that fit models: compare and fit."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import seqprob as sp
from seqprob.base.arrays import weighted_total
from seqprob.base.deadline import timed
from seqprob.base.errors import SeqprobError, warn
from seqprob.cli.describing import summary
from seqprob.cli.flags import DataFile, MinCount, Reading, Seed, Valid, ValidGiven
from seqprob.cli.output import printable, separator_for, working
from seqprob.cli.ranking import show_results
from seqprob.cli.saved import is_arpa
from seqprob.cli.spec import parse_named_specs, parse_spec
from seqprob.data.corpus import Corpus
from seqprob.data.design import METHODS
from seqprob.data.encoded import encode_part
from seqprob.files.writing import checked_path
from seqprob.inference.gaps import scores_or_warning
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import Model
from seqprob.models.counts.backoff import BackoffDistribution
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.report.folder import FILES


@timed
def compare(
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="The sequences. Default: the shipped first names.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]SPEC", help="A model, such as 'ngram(n=5)'; repeat it. Default: every family."
        ),
    ] = None,
    effort: Annotated[
        str, Option(metavar="quick|standard|thorough", help="How much work the default models get.")
    ] = "standard",
    max_seconds: Annotated[
        float | None, Option(help="End within about this time, with samples or less training if need be.")
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="Folder for the report. A stopped study continues from it.")
    ] = Path("seqprob-report"),
    seed: Seed = 0,
    valid: Valid = None,
    valid_given: ValidGiven = None,
    test: Annotated[Path | None, Option(metavar="FILE", help="Test data. Default: a tenth of FILE.")] = None,
    test_given: Annotated[str | None, Option(metavar="FILE", help="The inputs aligned with --test.")] = None,
    split: Annotated[
        str | None,
        Option(metavar="METHOD", help=f"How to split: {', '.join(METHODS)}. Default: to suit the data."),
    ] = None,
    similarity: Annotated[
        float | None,
        Option(help="Sequences this alike, from 0 to 1, are near-copies. Default: above what chance gives."),
    ] = None,
    distinct: Annotated[bool, Option("--distinct", help="Drop duplicates before splitting.")] = False,
    folds: Annotated[int | None, Option(help="Cross-validate with this many folds, for small data.")] = None,
    repeats: Annotated[int, Option(help="Fit with this many seeds, and show the spread.")] = 1,
    min_count: MinCount = 1,
    n_jobs: Annotated[int | None, Option(help="Fits at once. Default: as the cores allow.")] = None,
    threads: Annotated[int, Option(help="Threads for each fit.")] = 1,
    scheduler: Annotated[
        str | None, Option(metavar="tcp://HOST:PORT", help="Fit on this Dask cluster.")
    ] = None,
    device: Annotated[
        str, Option(metavar="auto|cpu|cuda[:N]", help="Where networks train. Default: a GPU if one works.")
    ] = "auto",
    refit: Annotated[
        Path | None,
        Option(metavar="FILE", help="Fit the recommended model to all the data, and save it here."),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Rank models on held-out data, and write a report."""
    out = checked_path(out)
    models = parse_named_specs(model) if model else None
    if file is None and reading:
        raise SeqprobError(
            f"--{next(iter(reading)).replace('_', '-')} says how to read a file; name the FILE."
        )
    reading = _suited(reading, file, list((models or {}).values()))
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
    show_results(results, separator_for(corpus.reading, corpus.symbols))
    print(printable(f"Report: {out / 'index.html'}"), flush=True)
    if refit is not None:
        with working(f"Fitting {results.recommended_name} to all the data"):
            fitted = results.refit()
        print(printable(f"Fitted {results.recommended_name} to all the data. {_saved(fitted, refit)}"))


def fit(
    file: DataFile,
    model: Annotated[str, Option(metavar="SPEC", help="The model, such as 'ngram(n=5)' or 'rnn(cell=gru)'.")],
    out: Annotated[Path, Option(metavar="FILE", help="Where to save it. An n-gram can end in .arpa.")],
    seed: Seed = 0,
    valid: Valid = None,
    valid_given: ValidGiven = None,
    min_count: MinCount = 1,
    *,
    reading: Reading,
) -> None:
    """Fit one model, and save it."""
    family = parse_spec(model)
    reading = _suited(reading, file, [family])
    out = checked_path(out)
    _check_destination(out, "--out", [file, valid, valid_given, reading.get("given")])
    corpus = sp.read(file, **reading)
    valid_part = _read_part("valid", valid, valid_given, corpus, reading)
    end = False if family.fixed_length else None
    vocabulary = None if min_count == 1 else sp.Vocabulary.from_corpus(corpus, min_count=min_count, end=end)
    with working(f"Fitting {family} to {summary(corpus)}"):
        fitted = family.fit(corpus, valid=valid_part, vocabulary=vocabulary, seed=seed)
    if corpus.covariates is not None and not fitted.conditional:
        warn(f"{family} does not use the covariates. The models loglinear and rnn do.")
    saved = _saved(fitted, out)

    print(printable(f"Read {file}: {summary(corpus)}."))
    print(printable(saved))
    if valid_part is not None:
        data = encode_part(valid_part, fitted.vocabulary, "validation", quiet=True)
        if isinstance(fitted, ScoringDistribution):
            nats = -weighted_total(fitted.log_prob(valid_part), valid_part.weights) / data.token_count
        else:
            nats = nats_per_token(data, scores_or_warning(fitted, data))
        print(f"Validation: {nats:.4f} nats per token.")


def _saved(fitted: Any, out: Path) -> str:
    """Save the model, and say so."""
    if is_arpa(out) and not isinstance(fitted, BackoffDistribution):
        out = Path(f"{out}.seqprob")  # keep what may have taken long to fit
        warn(f"Only back-off n-gram models can be written as ARPA, so this one goes to {out}.")
    (fitted.to_arpa if is_arpa(out) else fitted.save)(out)
    stopped = ", as far as it had come when it was interrupted" if fitted.interrupted else ""
    return f"Saved {fitted.details.settings}{stopped} to {out}."


def _suited(reading: Reading, file: Path | None, models: list[Model]) -> Reading:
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
            f"{refit} is the study's own, and the model would replace it. Choose another --refit."
        )
    if folder.exists() or refit.resolve().parent != folder.resolve():  # else the study will make its folder
        _check_destination(refit, "--refit", sources)


def _check_destination(out: Path, flag: str, sources: list[Path | str | None]) -> None:
    """Find out before a long fit that it could not be saved, or would replace its own data."""
    if out.is_dir() or not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise SeqprobError(
            f"Cannot write {out}: {flag} must name a file in a folder that exists and is writable."
        )
    read = [checked_path(path) for path in sources if path]
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in read):
        raise SeqprobError(f"{out} is the data, and the model would replace it. Choose another {flag}.")

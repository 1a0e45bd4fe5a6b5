"""The command that fits one model, and the reading and saving that `compare` shares with it."""

import itertools
import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import seqprob as sp
from seqprob.cli.describe import echo, summary
from seqprob.cli.flags import DataFile, MinCount, Reading, Seed, Valid, ValidGiven
from seqprob.cli.output import printable, working
from seqprob.cli.saved import is_arpa
from seqprob.cli.spec import parse_spec
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode_part
from seqprob.inference.gaps import scores_or_warning
from seqprob.io.writing import checked_path
from seqprob.metrics.likelihood import nats_per_token
from seqprob.model import Model
from seqprob.models.counts.backoff import BackoffDistribution
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.utils.arrays import weighted_total
from seqprob.utils.errors import SeqprobError, warn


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
    reading = with_folder_labels(reading, file, [family])
    out = checked_path(out)
    check_destination(out, "--out", [file, valid, valid_given, reading.get("given")])
    corpus = sp.read(file, **reading)
    valid_part = read_part("valid", valid, valid_given, corpus, reading)
    end = False if family.fixed_length else None
    vocabulary = None if min_count == 1 else sp.Vocabulary.from_corpus(corpus, min_count=min_count, end=end)
    echo(file, corpus)
    with working(f"Fitting {family} to {summary(corpus)}"):
        fitted = family.fit(corpus, valid=valid_part, vocabulary=vocabulary, seed=seed)
    saved = save_model(fitted, out)

    print(printable(saved))
    if valid_part is not None:
        data = encode_part(valid_part, fitted.vocabulary, "validation", quiet=True)
        if isinstance(fitted, ScoringDistribution):
            nats = -weighted_total(fitted.log_prob(valid_part), valid_part.weights) / data.token_count
        else:
            nats = nats_per_token(data, scores_or_warning(fitted, data))
        print(f"Validation: {nats:.4f} nats per token.")


def save_model(fitted: Any, out: Path) -> str:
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


def with_folder_labels(reading: Reading, file: Path | None, models: list[Model]) -> Reading:
    """In a folder, each file's name labels its lines. A model that fixes the length predicts that label."""
    if file and checked_path(file).is_dir() and any(model.fixed_length for model in models):
        typed = {"given_unit": reading["unit"]} if reading.get("unit", "label") != "label" else {}
        return typed | reading | {"unit": "label"}
    return reading


def read_part(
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


def check_destination(out: Path, flag: str, sources: list[Path | str | None]) -> None:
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

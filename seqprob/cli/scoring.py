"""The command that scores a file with a saved model."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seqprob.base.errors import SeqprobError
from seqprob.cli.flags import DataFile, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, working, write_table
from seqprob.cli.saved import SavedModel, open_model
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode, observed_lengths
from seqprob.distribution import SequenceDistribution
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.readers import read_like
from seqprob.readers.options import LAYOUTS


def score(
    model: ModelFile,
    file: DataFile,
    tokens: Annotated[bool, Option("--tokens", help="A row for each symbol, with its surprise.")] = False,
    unfinished: Annotated[bool, Option("--open", help="The sequences are unfinished: score no end.")] = False,
    calibrate: Annotated[
        Path | None,
        Option(metavar="HELD_OUT", help="Add a p_value: how unusual each is beside these normal sequences."),
    ] = None,
    per_token: Annotated[bool, Option(help="The p_value compares losses per token, or whole ones.")] = True,
    against: Annotated[
        Path | None, Option(metavar="MODEL", help="Add the log_odds of MODEL over this other one.")
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Write each sequence's log-probability as CSV.

    Logs are natural. The end counts as a token. The file is read as the model's own was, unless
    flags say otherwise. Of normal sequences, at most 5% get a p_value of 0.05 or less, provided that the
    model was not fitted to those in --calibrate.
    """
    saved = SavedModel(model, reading)
    corpus = saved.read_with_inputs(file)
    fitted, finished = saved.fitted, not unfinished
    if tokens:
        if calibrate or against:
            raise SeqprobError("--calibrate and --against judge whole sequences; leave out --tokens.")
        return _score_tokens(fitted, corpus, finished)
    held_out = None if calibrate is None else _held_out(saved, calibrate)
    other = None if against is None else open_model(against)
    with working("Scoring"):
        columns = _sequence_scores(fitted, corpus, finished, saved.separator)
        if held_out is not None:
            columns["p_value"] = fitted.p_values(
                corpus, held_out, per_token=per_token, finished=finished
            ).tolist()
        if other is not None:
            odds = fitted.log_odds(corpus, other, finished=finished).tolist()
            columns["log_odds"] = ["" if math.isnan(each) else each for each in odds]
    return write_table(corpus, range(len(corpus)), columns)


def _held_out(saved: SavedModel, path: Path) -> Corpus:
    """A table of held-out sequences has weights if the model's own had, since they say what is usual."""
    corpus = saved.read_with_inputs(path)
    weighting = {
        name: saved.remembered[name] for name in ("weight", "weight_kind") if name in saved.remembered
    }
    if "weight" in saved.typed or not weighting or not corpus.reading.keys() & {*LAYOUTS}:
        return corpus
    try:
        return corpus.replaced(weights=read_like(saved.remembered, path, **weighting | saved.typed).weights)
    except SeqprobError as error:
        raise SeqprobError(f"{error} To calibrate without the model's weights, add --weight ''.") from None


def _sequence_scores(
    fitted: SequenceDistribution, corpus: Corpus, finished: bool, separator: str
) -> dict[str, Any]:
    log_probs, unknown = fitted.log_prob(corpus, finished=finished).tolist(), [0] * len(corpus)
    if not isinstance(fitted, ScoringDistribution):  # which takes sequences as they were written
        data = encode(corpus, fitted.vocabulary, quiet=True)
        unknown = data.totals(data.tokens == fitted.vocabulary.unknown_id).astype(int).tolist()
    counts = (observed_lengths(corpus) + (finished and fitted.vocabulary.end)).tolist()
    return {
        "sequence": (as_line(sequence, separator) for sequence in corpus),
        "log_prob": log_probs,
        "tokens": counts,
        "nats_per_token": (
            0.0 - p / count if count else "" for p, count in zip(log_probs, counts, strict=True)
        ),
        "unknown": unknown,
    }


def _score_tokens(fitted: SequenceDistribution, corpus: Corpus, finished: bool) -> None:
    with working("Scoring"):
        table = fitted.token_log_probs(corpus, finished=finished)
    table["surprise"] = 0.0 - table["log_prob"]
    columns = {name: table[name].tolist() for name in table}
    columns["symbol"] = outcome_names(columns["symbol"], set(corpus.symbols))
    write_table(corpus, columns["sequence"], columns)

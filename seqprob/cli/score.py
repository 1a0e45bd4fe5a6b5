"""The command that scores a file with a saved model."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from seqprob.cli.flags import DataFile, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, working, write_table
from seqprob.cli.saved import SavedModel, open_model
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import are_finished, encode, observed_lengths
from seqprob.distribution import SequenceDistribution
from seqprob.io import read_like
from seqprob.io.options import LAYOUTS
from seqprob.models.external.scoring import ScoringDistribution
from seqprob.utils.errors import SeqprobError


def score(
    model: ModelFile,
    file: DataFile,
    tokens: Annotated[
        bool,
        Option("--tokens", help="Write a row for each token, with its log-probability and its surprise."),
    ] = False,
    unfinished: Annotated[
        bool, Option("--open", help="Treat the sequences as unfinished, and do not score their end.")
    ] = False,
    calibrate: Annotated[
        Path | None,
        Option(
            metavar="HELD_OUT",
            help="Add the column p_value, which says how unusual each sequence is among the normal "
            "ones in this file. The model must not have been fitted to those.",
        ),
    ] = None,
    per_token: Annotated[
        bool, Option(help="Whether p_value compares losses per token. Whole losses also flag long sequences.")
    ] = True,
    against: Annotated[
        Path | None,
        Option(
            metavar="MODEL",
            help="Add the column log_odds, which is log_prob minus that under this other model.",
        ),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Write each sequence's log-probability, as CSV.

    The columns are sequence, log_prob, tokens, nats_per_token and unknown, the number of symbols that the
    model does not know. Logs are natural, and the end counts as a token. The file is read as the training
    file was, unless flags say otherwise.

    Examples:
        seqprob score names.seqprob new.txt
        seqprob score log.seqprob new.csv --calibrate normal.csv --keep owner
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
    """A held-out table is weighted by the same column as the training file was."""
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
    if not isinstance(fitted, ScoringDistribution):  # those have no unknown symbols: they score the raw text
        data = encode(corpus, fitted.vocabulary, quiet=True)
        unknown = data.totals(data.tokens == fitted.vocabulary.unknown_id).astype(int).tolist()
    counts = (observed_lengths(corpus) + (finished and fitted.vocabulary.end) * are_finished(corpus)).tolist()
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

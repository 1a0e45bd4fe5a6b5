"""The command that scores a file with a saved model."""

from typing import Annotated

from typer import Option

from seqprob.cli.flags import DataFile, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, working, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.distribution import SequenceDistribution


def score(
    model: ModelFile,
    file: DataFile,
    tokens: Annotated[bool, Option("--tokens", help="A row for each symbol, with its surprise.")] = False,
    unfinished: Annotated[bool, Option("--open", help="The sequences are unfinished: score no end.")] = False,
    *,
    reading: Reading,
) -> None:
    """Write each sequence's log-probability as CSV.

    Logs are natural. The end counts as a token. The file is read as the model's own was, unless
    flags say otherwise.
    """
    saved = SavedModel(model, reading)
    corpus = saved.read_with_inputs(file)
    if tokens:
        _score_tokens(saved.fitted, corpus, not unfinished)
    else:
        _score_sequences(saved.fitted, corpus, not unfinished, saved.separator)


def _score_sequences(fitted: SequenceDistribution, corpus: Corpus, finished: bool, separator: str) -> None:
    with working("Scoring"):
        log_probs = fitted.log_prob(corpus, finished=finished).tolist()
    data = encode(corpus, fitted.vocabulary, quiet=True)
    counts = (data.lengths if finished else corpus.lengths).tolist()
    columns = {
        "sequence": (as_line(sequence, separator) for sequence in corpus),
        "log_prob": log_probs,
        "tokens": counts,
        "nats_per_token": (
            0.0 - p / count if count else "" for p, count in zip(log_probs, counts, strict=True)
        ),
        "unknown": data.totals(data.tokens == fitted.vocabulary.unknown_id).astype(int).tolist(),
    }
    write_table(corpus, range(len(corpus)), columns)


def _score_tokens(fitted: SequenceDistribution, corpus: Corpus, finished: bool) -> None:
    with working("Scoring"):
        table = fitted.token_log_probs(corpus, finished=finished)
    table["surprise"] = 0.0 - table["log_prob"]
    columns = {name: table[name].tolist() for name in table}
    columns["symbol"] = outcome_names(columns["symbol"], set(corpus.symbols))
    write_table(corpus, columns["sequence"], columns)

"""The commands that generate with a saved model: sample, next and predict."""

import math
import os
import warnings
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from seqprob.cli.flags import DataFile, Length, MaxLength, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, working, write_lines, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.distribution import SequenceDistribution
from seqprob.inference.conditions import NoMatch
from seqprob.inference.forecasting import next_outcomes
from seqprob.inference.stepping import walk
from seqprob.utils.arrays import Floats
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.validation import check_int

Top = Annotated[int, Option(help="How many of the likeliest results to list for each sequence or input.")]
Width = Annotated[
    int, Option(help="How many prefixes the beam search keeps at each step. 1 is greedy search.")
]
Suffix = Annotated[str, Option(help="Keep only sequences that end in this text.")]
Pattern = Annotated[
    str | None, Option(help="Keep only sequences that match this regular expression as a whole.")
]
Ranked = list[list[tuple[Any, float]]]  # for each row of a corpus, results and their scores, best first


def sample(
    model: ModelFile,
    n: Annotated[
        int, Option("-n", "--n", help="How many sequences to draw, for each input if there are inputs.")
    ] = 10,
    seed: Annotated[
        int | None, Option(help="The same seed gives the same draws. Default: new draws each time.")
    ] = None,
    prefix: Annotated[str, Option(help="Begin each sequence with this text.")] = "",
    suffix: Suffix = "",
    pattern: Pattern = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE", help="Keep only sequences that are not in this file.")
    ] = None,
    unique: Annotated[bool, Option("--unique", help="Draw no sequence twice for one input.")] = False,
    length: Length = None,
    min_length: Annotated[int, Option(help="Keep only sequences with at least this many symbols.")] = 0,
    max_length: MaxLength = 10_000,
    temperature: Annotated[
        float, Option(help="Values below 1 give more typical sequences, and above 1 more varied ones.")
    ] = 1.0,
    top_k: Annotated[
        int | None, Option(help="At each step, draw only from this many of the likeliest outcomes.")
    ] = None,
    top_p: Annotated[
        float | None,
        Option(help="At each step, draw only from the likeliest outcomes that make up this share."),
    ] = None,
    allow_unknown: Annotated[
        bool,
        Option("--allow-unknown", help="Allow UNKNOWN, which stands for any unseen symbol, to be drawn."),
    ] = False,
    max_tries: Annotated[
        int | None,
        Option(
            help="Give up after this many draws in a row fail the conditions. "
            "Default: about a million tokens' worth."
        ),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Draw random sequences, one on each line.

    For a conditional model, --given is a file of inputs or, if there is no such file, one input itself.
    Covariates are typed as NAME=VALUE pairs in --covariates, or come from a table in --given.

    Examples:
        seqprob sample names.seqprob -n 20 --seed 0 --prefix an --exclude names.txt --unique
        seqprob sample book.seqprob -n 1 --prefix 'ROMEO:' --length 500 --temperature 0.8
        seqprob sample panel.seqprob --length 9 --covariates sex=woman,born=1950
    """
    given = reading.pop("given", None)
    if given is None and "=" in reading.get("covariates", ""):
        given = reading.pop("covariates")
    saved = SavedModel(model, reading)
    if given is None and (needed := saved.fitted.covariate_names):
        raise SeqprobError(
            f"{model} needs covariates: add --covariates {','.join(f'{name}=VALUE' for name in needed)}, "
            "or --given with a table of them."
        )
    if given is None and saved.fitted.conditional:
        raise SeqprobError(f"{model} is conditional: add --given with an input, or with a file of them.")
    inputs = None
    if given is not None:
        is_file = given == "-" or os.path.exists(os.path.expanduser(given))
        inputs = saved.read_inputs(Path(given)).given if is_file else [saved.typed_input(given)]
    excluded = None if exclude is None else saved.read(exclude)
    with working("Drawing"):
        draws = saved.fitted.sample(
            n,
            seed=seed,
            prefix=saved.sequence(prefix),
            given=inputs,
            length=length,
            min_length=min_length,
            max_length=max_length,
            allow_unknown=allow_unknown,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            suffix=saved.sequence(suffix),
            pattern=pattern,
            exclude=excluded,
            unique=unique,
            max_tries=max_tries,
        )
    write_lines(draws if inputs is None else [draw for each in draws for draw in each], saved.separator)


def continuations(
    model: ModelFile,
    file: DataFile,
    top: Top = 3,
    complete: Annotated[
        bool,
        Option("--complete", help="List whole sequences, found by beam search, in place of next symbols."),
    ] = False,
    width: Width = 10,
    length: Length = None,
    max_length: MaxLength = 1_000,
    suffix: Suffix = "",
    pattern: Pattern = None,
    *,
    reading: Reading,
) -> None:
    """Write how unfinished sequences may go on, as CSV.

    Lists each one's likeliest next symbols, or END, in the columns sequence, rank, next and probability.
    With --complete, the column completion replaces next, and its probability is conditional on the
    beginning. --width, --length, --max-length, --suffix and --pattern apply only then.

    Examples:
        seqprob next log.seqprob running.csv
        seqprob next names.seqprob beginnings.txt --complete --suffix a
    """
    check_int("top", top)
    if (suffix or pattern is not None) and not complete:
        raise SeqprobError("--suffix and --pattern are conditions on whole sequences; add --complete.")
    saved = SavedModel(model, reading)
    corpus = saved.read_with_inputs(file)
    with working("Searching"):
        if complete:
            options: dict[str, Any] = {"width": width, "top": top, "length": length, "max_length": max_length}
            options |= {"suffix": saved.sequence(suffix), "pattern": pattern}
            ranked = _completions(saved.fitted, corpus, options)
        else:
            ranked = _next_outcomes(saved.fitted, corpus, top)
    write_ranked(
        corpus, ranked, saved.separator, "sequence", "completion" if complete else "next", "probability"
    )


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


def _next_outcomes(fitted: SequenceDistribution, corpus: Corpus, top: int) -> Ranked:
    vocabulary = fitted.vocabulary
    fixed = None if corpus.given is None else fitted.fixed_lengths(corpus.given)
    if fixed is not None and np.any(corpus.lengths >= fixed):
        raise SeqprobError(
            "A sequence is as long as its input allows, so nothing follows. Use `seqprob predict`."
        )
    data = encode(corpus, vocabulary)
    names = outcome_names(vocabulary.outcomes, vocabulary)

    def likeliest(probs: Floats) -> Ranked:
        probs = probs[:, : vocabulary.unknown_id]
        best = np.argsort(-probs, axis=1, kind="stable")[:, :top]
        pairs = zip(best.tolist(), np.take_along_axis(probs, best, axis=1).tolist(), strict=True)
        return [[(names[i], p) for i, p in zip(ids, shares, strict=True) if p > 0] for ids, shares in pairs]

    if data.has_gaps:
        return likeliest(next_outcomes(fitted, data))
    if not vocabulary.end:  # append a dummy token, so that the walk gives the step after each sequence
        tokens = np.insert(data.tokens, data.offsets[1:], 0)
        data = data.with_steps(data.offsets + np.arange(len(data) + 1), tokens=tokens)
    ranked: Ranked = [[] for _ in range(len(data))]
    for here, log_probs in walk(fitted, data):
        rows = np.searchsorted(data.offsets, here, side="right") - 1
        last = here + 1 == data.offsets[rows + 1]
        for row, found in zip(rows[last], likeliest(np.exp(log_probs[last])), strict=True):
            ranked[row] = found
    return ranked


def _completions(fitted: SequenceDistribution, corpus: Corpus, options: dict[str, Any]) -> Ranked:
    """Whole sequences, with their probabilities given the beginning."""
    beginnings = fitted.log_prob(corpus, finished=False)
    if impossible := np.isneginf(beginnings).sum():
        warn(f"The model gives {impossible} of the sequences probability zero, so they have no completion.")
    ranked: Ranked = [[] for _ in range(len(corpus))]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Symbols that are not in")  # log_prob has warned of them
        for row in np.flatnonzero(np.isfinite(beginnings)).tolist():
            given = None if corpus.given is None else [corpus.given[row]]
            prefix = [corpus.symbols[code] for code in corpus.codes[slice(*corpus.offsets[row : row + 2])]]
            try:
                found = fitted.beam_search(prefix=prefix, given=given, **options)
            except NoMatch:
                continue
            ranked[row] = [
                (whole, math.exp(p - beginnings[row])) for whole, p in (found[0] if given else found)
            ]
    return ranked


def write_ranked(corpus: Corpus, ranked: Ranked, separator: str, about: str, result: str, score: str) -> None:
    """A line for each result. A row that has none keeps one line, with empty cells."""
    lines: list[tuple[Any, ...]] = [
        (row, rank if found else "", *pair)
        for row, found in enumerate(ranked)
        for rank, pair in enumerate(found or [("", "")], 1)
    ]
    rows, ranks, results, scores = ([line[cell] for line in lines] for cell in range(4))
    subjects = [as_line(value, separator) for value in (corpus.given or [] if about == "given" else corpus)]
    columns: dict[str, Any] = {about: map(subjects.__getitem__, rows), "rank": ranks}
    write_table(
        corpus, rows, columns | {result: (as_line(value, separator) for value in results), score: scores}
    )

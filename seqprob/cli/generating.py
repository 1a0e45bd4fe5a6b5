"""The commands that generate with a saved model: sample, next and predict."""

import math
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from seqprob.base.arrays import Floats
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.validation import check_int
from seqprob.cli.flags import DataFile, Length, MaxLength, ModelFile, Reading
from seqprob.cli.output import as_line, outcome_names, working, write_lines, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode
from seqprob.distribution import SequenceDistribution
from seqprob.inference.conditions import NoMatch
from seqprob.inference.forecasting import next_outcomes
from seqprob.inference.stepping import walk

Top = Annotated[int, Option(help="How many to list for each.")]
Width = Annotated[int, Option(help="Width of the beam; 1 is greedy.")]
Suffix = Annotated[str, Option(help="Only sequences that end in this.")]
Pattern = Annotated[str | None, Option(help="Only whole matches of this regular expression.")]
Ranked = list[list[tuple[Any, float]]]  # for each row of a corpus, results and their scores, best first


def sample(
    model: ModelFile,
    n: Annotated[int, Option("-n", "--n", help="How many sequences.")] = 10,
    seed: Annotated[int | None, Option(help="Makes the draws repeatable.")] = None,
    prefix: Annotated[str, Option(help="Begin each sequence with this.")] = "",
    suffix: Suffix = "",
    pattern: Pattern = None,
    exclude: Annotated[Path | None, Option(metavar="FILE", help="Only sequences not in this file.")] = None,
    unique: Annotated[bool, Option("--unique", help="No sequence twice.")] = False,
    length: Length = None,
    min_length: Annotated[int, Option(help="At least this many symbols.")] = 0,
    max_length: MaxLength = 10_000,
    temperature: Annotated[float, Option(help="Below 1 is more typical, above 1 more varied.")] = 1.0,
    top_k: Annotated[int | None, Option(help="Draw from the k likeliest at each step.")] = None,
    top_p: Annotated[float | None, Option(help="Draw from the likeliest that make up this share.")] = None,
    allow_unknown: Annotated[bool, Option("--allow-unknown", help="Let UNKNOWN be drawn.")] = False,
    max_tries: Annotated[int | None, Option(help="Give up after this many failed draws in a row.")] = None,
    *,
    reading: Reading,
) -> None:
    """Draw random sequences, one a line.

    For a conditional model, --given is a file of inputs or else one input itself; each gets n draws.
    Covariates are typed as --covariates sex=woman,born=1950.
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
    complete: Annotated[bool, Option("--complete", help="List whole sequences, by beam search.")] = False,
    width: Width = 10,
    length: Length = None,
    max_length: MaxLength = 1_000,
    suffix: Suffix = "",
    pattern: Pattern = None,
    *,
    reading: Reading,
) -> None:
    """Write how unfinished sequences may go on, as CSV.

    Lists each one's likeliest next symbols, or END, with their probabilities.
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
    inputs: Annotated[Path, Argument(metavar="INPUTS", help="A file or folder of inputs, or - .")],
    top: Top = 1,
    width: Width = 5,
    length_penalty: Annotated[float, Option(help="Rank by log-probability / tokens to this power.")] = 1.0,
    length: Length = None,
    max_length: MaxLength = 1_000,
    csv: Annotated[bool, Option("--csv", help="Write CSV, with ids, inputs and log-probabilities.")] = False,
    *,
    reading: Reading,
) -> None:
    """Translate, caption, classify or tag each input.

    Writes a line for each input or, with --csv, --top or --keep, a table.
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

    def likeliest(chances: Floats) -> Ranked:
        chances = chances[:, : vocabulary.unknown_id]
        best = np.argsort(-chances, axis=1, kind="stable")[:, :top]
        pairs = zip(best.tolist(), np.take_along_axis(chances, best, axis=1).tolist(), strict=True)
        return [[(names[i], p) for i, p in zip(ids, shares, strict=True) if p > 0] for ids, shares in pairs]

    if data.has_gaps:
        return likeliest(next_outcomes(fitted, data))
    if not vocabulary.end:  # each sequence needs a last token, whichever, for the walk to predict
        tokens = np.insert(data.tokens, data.offsets[1:], 0)
        data = replace(data, tokens=tokens, offsets=data.offsets + np.arange(len(data) + 1))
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
        warnings.filterwarnings("ignore", "Symbols that are not in")  # scoring has named them all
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

"""`compare`: split once, fit every model, and gather the findings."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqprob.base.errors import SeqprobError, SeqprobWarning, warn
from seqprob.base.validation import check_choice, check_flag, check_int
from seqprob.data import splits
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.files.archive import PathLike
from seqprob.model import Model, check_same_vocabulary, spelled
from seqprob.report.folder import claim_folder
from seqprob.study import lineup
from seqprob.study.contest import Contest
from seqprob.study.entry import Contender
from seqprob.study.parts import Parts, make_splits, without_duplicates
from seqprob.study.results import Results, save_results
from seqprob.study.store import Store


def compare(
    data: Sequences,
    *,
    valid: Sequences | None = None,
    test: Sequences | None = None,
    models: Mapping[str, Contender] | Iterable[Contender] | None = None,
    effort: str = "standard",
    out: PathLike | None = None,
    seed: int = 0,
    split: str | None = None,
    distinct: bool = False,
    folds: int | None = None,
    repeats: int = 1,
    min_count: float = 1,
    vocabulary: Vocabulary | None = None,
    n_jobs: int | None = None,
    threads: int = 1,
    scheduler: str | None = None,
) -> Results:
    """Fit models on the same training data, and rank them on the same held-out data.

    - `valid`, `test`: the parts that are not given are split off `data`, 80/10/10.
    - `models`: models or fitted distributions, by name or in a list. Unset, every family is tuned with
      the given `effort` (`"quick"`, `"standard"` or `"thorough"`), and the results are blended.
    - `out`: a folder for the report and for each finished fit, from which a stopped study continues.
    - `split`: `"random"`, `"grouped"`, `"chronological"` or `"contiguous"`, as in `Corpus.split`.
    - `distinct` drops duplicates first. `folds` tests every sequence once, for small data. `repeats`
      fits each model with that many seeds, and adds their spread.
    - `min_count` leaves rarer symbols to `UNKNOWN`; `vocabulary` sets the outcomes outright.
    - `n_jobs` fits run at once (unset: as many as the cores allow), or all go to the Dask `scheduler`.
      Each has `threads` threads, so results do not depend on where it ran.

    >>> import seqprob as sp
    >>> results = sp.compare(["abab", "ababab"] * 10, models=[sp.Markov(order=0), sp.Markov(order=1)])
    >>> results.best_name
    'Markov()'
    """
    check_choice("effort", effort, lineup.EFFORTS)
    check_flag("distinct", distinct)
    for name, value, minimum in (("seed", seed, 0), ("repeats", repeats, 1), ("threads", threads, 1)):
        check_int(name, value, minimum)
    check_int("n_jobs", None if n_jobs == -1 else n_jobs, optional=True)
    if not isinstance(vocabulary, Vocabulary | None):
        raise SeqprobError(f"vocabulary must be a seqprob.Vocabulary, not {vocabulary!r:.40}.")
    named = None if models is None else _named(models)

    corpus = as_corpus(data, ... if vocabulary is None else vocabulary.unit)
    others = [None if part is None else as_corpus(part, corpus.unit) for part in (valid, test)]
    _check_inputs(corpus, others)
    with _noted() as notes:
        if distinct:
            before = len(corpus)
            kept, *others = without_duplicates([corpus, *others])
            corpus = corpus if kept is None else kept
            notes.append(f"{before - len(corpus):,} duplicate sequences were dropped before the split.")
        made = make_splits(corpus, *others, by=split, folds=folds, seed=seed)
        parts = [Parts.encoded(s, vocabulary or _vocabulary(s[0], named or {}, min_count)) for s in made]
    _check_fitted(named or {}, parts)

    folder = None if out is None else claim_folder(Path(out))
    contest = Contest(parts, seed, repeats, threads, Store(folder) if folder else None, n_jobs, scheduler)
    if named is None:
        contest.enter(lineup.default_lineup(parts[0], effort))
        contest.enter_blend()
    else:
        contest.enter(named | lineup.missing_baseline(named, parts[0], effort))
    options = {
        "seed": int(seed),
        "seeds": list(range(seed, seed + repeats)),
        "effort": effort,
        "split": "given" if valid is not None and test is not None else splits.choose_method(corpus, split),
        "distinct": distinct,
        "min_count": float(min_count),
        "threads": int(threads),
        "reading": dict(corpus.reading),
    }
    results = contest.results(options, [*corpus.notes, *notes])
    if folder:
        save_results(results, folder)
        results.report(folder)
    return results


def _named(models: Any) -> dict[str, Contender]:
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise SeqprobError(f"models is a dict of names and models, or a list of models, not {models!r:.60}.")
    pairs = list(models.items() if isinstance(models, Mapping) else ((spelled(m), m) for m in models))
    if not pairs:
        raise SeqprobError("models is empty; leave it out to compare the default line-up.")
    named: dict[str, Contender] = {}
    for name, model in pairs:
        if not isinstance(model, Model | SequenceDistribution):
            raise SeqprobError(f"{name} is no model or fitted distribution. Write one as a call: NGram(n=3).")
        unique = next(
            n for k in range(len(pairs)) if (n := f"{name} #{k + 1}" if k else str(name)) not in named
        )
        named[unique] = model
    return named


def _vocabulary(train: Corpus, models: Mapping[str, Contender], min_count: float) -> Vocabulary:
    fixed = any(
        model.fixed_length if isinstance(model, Model) else model.conditional and not model.vocabulary.end
        for model in models.values()
    )
    return Vocabulary.from_corpus(train, min_count=min_count, end=False if fixed else None)


def _check_inputs(corpus: Corpus, others: list[Corpus | None]) -> None:
    for name, part in zip(("valid", "test"), others, strict=True):
        if part is not None and (part.given is None) != (corpus.given is None):
            raise SeqprobError(
                f"Either the training and the {name} data both have inputs, or neither has. "
                f"Give each its given= (--given, --{name}-given)."
            )


def _check_fitted(models: Mapping[str, Contender], folds: list[Parts]) -> None:
    for name, model in models.items():
        if isinstance(model, SequenceDistribution):
            if len(folds) > 1:
                raise SeqprobError(f"{name} is fitted already, so it cannot be refitted for each fold.")
            check_same_vocabulary(model, folds[0].vocabulary)


@contextmanager
def _noted() -> Iterator[list[str]]:
    """Keep the block's warnings for the report, and still raise them."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SeqprobWarning)
        yield notes
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        notes.append(message)
        warn(message)

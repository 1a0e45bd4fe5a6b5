"""The training, validation and test parts of a study."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from seqprob.base.arrays import Ints
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import check_int
from seqprob.data import splits
from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded, encode
from seqprob.data.inputs import input_key
from seqprob.data.vocabulary import Vocabulary
from seqprob.model import encode_part

FEWEST_SEQUENCES = 10
FEWEST_SYMBOLS = 100  # of a running text
BLOCK_TOKENS = 500  # long enough that neighbouring blocks are nearly independent
FEWEST_BLOCKS, MOST_BLOCKS = 10, 200

Split = tuple[Corpus, Corpus, Corpus]


@dataclass(frozen=True, eq=False)
class Parts:
    train: Encoded
    valid: Encoded
    test: Encoded
    test_corpus: Corpus  # as the user wrote it, unseen symbols included

    @classmethod
    def encoded(cls, split: Split, vocabulary: Vocabulary) -> "Parts":
        train, valid, test = split
        parts = cls(
            encode_part(train, vocabulary, "training"),
            encode_part(valid, vocabulary, "validation", quiet=True),
            encode(test, vocabulary, name="test sequence"),
            test,
        )
        if not parts.test.token_count:
            raise SeqprobError("The test data is empty: it needs a token in a sequence of positive weight.")
        return parts

    @property
    def vocabulary(self) -> Vocabulary:
        return self.train.vocabulary

    @property
    def running_text(self) -> bool:
        return is_long_text(self.train)

    @cached_property
    def test_rows(self) -> Encoded:
        """The test tokens in the rows that error bars run over: sequences, or blocks of a running text."""
        test = self.test
        if not self.running_text:
            return test
        count = np.clip(len(test.tokens) // BLOCK_TOKENS, FEWEST_BLOCKS, MOST_BLOCKS)
        cuts = np.union1d(np.linspace(0, len(test.tokens), count + 1).astype(np.int64), test.offsets)
        return test.stretches(np.searchsorted(test.offsets, cuts[:-1], "right") - 1, cuts[:-1], np.diff(cuts))

    @property
    def clusters(self) -> Ints:
        found = None if self.running_text else splits.clusters(self.test)
        return np.arange(len(self.test_rows)) if found is None else found

    def holdout_sample(self, size: int, seed: int) -> Encoded:
        """Test occurrences, drawn without replacement: what a model's draws are set beside."""
        weights = self.test.weights
        counted = self.test_corpus.weight_kind == "frequency"
        occurrences = np.cumsum((weights > 0) * (np.maximum(np.rint(weights), 1) if counted else 1))
        total = int(occurrences[-1])
        drawn = np.random.default_rng(seed).choice(total, min(size, total), replace=False)
        sample = self.test.take(np.searchsorted(occurrences, drawn, side="right"))
        return Encoded(sample.tokens, sample.offsets, np.ones(len(sample)), sample.vocabulary)


def is_long_text(train: Encoded) -> bool:
    return splits.is_running_text(train) and len(train.tokens) >= FEWEST_SYMBOLS // 2


def make_splits(
    data: Corpus, valid: Corpus | None, test: Corpus | None, *, by: str | None, folds: int | None, seed: int
) -> list[Split]:
    """One split, in which the parts that were not given come out of `data`; or one for each fold."""
    if data.ids is None:
        data = data.replaced(ids=list(range(len(data))))  # so that a test score can be traced to its row
    if folds is not None:
        if valid is not None or test is not None:
            raise SeqprobError("folds makes its own validation and test parts; leave out valid and test.")
        return _folds(data, by, folds, seed)
    if valid is not None and test is not None:
        return [(data, valid, test)]
    if valid is None and test is None:
        _check_size(data)
        train, valid, test = data.split(seed=seed, by=by)
        return [(train, valid, test)]
    train, rest = data.split((8 / 9, 1 / 9), seed=seed, by=by)
    return [(train, rest if valid is None else valid, rest if test is None else test)]


def _folds(data: Corpus, by: str | None, folds: int, seed: int) -> list[Split]:
    check_int("folds", folds, 2)
    _check_size(data)
    by = splits.choose_method(data, by)
    if by not in ("random", "grouped"):
        raise SeqprobError(f"Folds need a random or grouped split, and this one is {by}; leave out folds.")
    made = []
    for rows in splits.row_parts(data, [1 / folds] * folds, by, seed):
        rest = data.take(np.setdiff1d(np.arange(len(data)), rows))
        train, valid = rest.split((8 / 9, 1 / 9), seed=seed, by=by)
        made.append((train, valid, data.take(rows)))
    return made


def _check_size(data: Corpus) -> None:
    long_enough = splits.is_running_text(data) and len(data.codes) >= FEWEST_SYMBOLS
    if np.count_nonzero(data.weights) < FEWEST_SEQUENCES and not long_enough:
        raise SeqprobError(
            f"Too little data to compare models on: {np.count_nonzero(data.weights)} sequence(s) with "
            f"{len(data.codes)} symbols. A study needs {FEWEST_SEQUENCES} sequences, "
            f"or one of {FEWEST_SYMBOLS} symbols."
        )


def without_duplicates(corpora: Sequence[Corpus | None]) -> list[Corpus | None]:
    """Keep each sequence once, in the first of the corpora that holds it."""
    seen: set[Hashable] = set()
    kept: list[Corpus | None] = []
    for corpus in corpora:
        if corpus is not None:
            corpus = corpus.distinct()
            inputs = map(input_key, corpus.given) if corpus.given else [None] * len(corpus)
            keys = list(zip(inputs, map(input_key, corpus), strict=True))
            corpus = corpus.take([row for row, key in enumerate(keys) if key not in seen])
            seen.update(keys)
        kept.append(corpus)
    return kept

"""The plan of a study: what its data is, how that was split, and the seed of each fit.

`make_plan` decides all of this once. The line-up, the error bars, the checks and the report only read it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data import splitter
from seqprob.data.changing import check_lag
from seqprob.data.corpus import Corpus
from seqprob.data.design import (
    FEW_SEQUENCES,
    Design,
    design_of,
    is_running_text,
    warn_if_not_counts,
)
from seqprob.data.encoded import Encoded, are_finished, encode, encode_part, warn_of_unknown
from seqprob.data.inputs import commonest_kind, input_key, input_keys
from seqprob.data.kind import Kind, kind_of
from seqprob.data.observations import Observations
from seqprob.data.observed import absorbing_in
from seqprob.data.symbols import END
from seqprob.data.vocabulary import Vocabulary
from seqprob.utils.digest import digest
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.seeds import Branch, child_seed, root_seeds
from seqprob.utils.text import counted

FEWEST_SYMBOLS = 100  # of a running text
FEWEST_TOKENS = 20  # of a half to train on
MOST_CATEGORIES = 100
SMALL_DATA, FOLDS = 75_000, 5  # data of up to so many symbols is cross-validated, in so many folds

Split = tuple[Corpus, Corpus, Corpus]


@dataclass(frozen=True, eq=False)
class Fold:
    """One split, encoded. A study without cross-validation has a single fold."""

    train: Encoded
    valid: Encoded
    test: Encoded
    test_corpus: Corpus  # as the user wrote it, unseen symbols included
    train_corpus: Corpus  # likewise, for entries that only score
    valid_corpus: Corpus

    @classmethod
    def of(cls, split: Split, vocabulary: Vocabulary, *, quiet: bool) -> Fold:
        train, valid, test = split
        fold = cls(
            encode_part(train, vocabulary, "training", quiet=quiet),
            encode_part(valid, vocabulary, "validation", quiet=True),
            encode(test, vocabulary, name="test sequence", quiet=quiet),
            test,
            train,
            valid,
        )
        if fold.test.has_gaps and not fold.test.token_count:
            raise SeqprobError("The test data holds nothing but gaps, so nothing can be scored.")
        if not fold.test.token_count:
            raise SeqprobError("The test data is empty: it needs a token in a sequence of positive weight.")
        return fold

    @property
    def vocabulary(self) -> Vocabulary:
        return self.train.vocabulary

    @cached_property
    def summary(self) -> dict[str, dict[str, Any]]:
        """The size and the digest of each part."""
        return {
            name: {
                "sequences": len(part),
                "weight": float(part.weights.sum()),
                "tokens": part.token_count,
                "sha256": digest(part),
            }
            for name, part in (("train", self.train), ("valid", self.valid), ("test", self.test))
        }

    def halved(self, seed: int) -> Fold | None:
        """With half of the training data, if it has such a half. Of running text, that is the later half."""
        if splitter.inner_design(self.train).is_text and not design_of(self.train).is_text:
            return None
        _, half = self.train.hold_out(seed, 0.5)
        return (
            replace(self, train=half)
            if half is not self.train and half.token_count >= FEWEST_TOKENS
            else None
        )


@dataclass(frozen=True, eq=False)
class Plan:
    folds: tuple[Fold, ...]
    train: Encoded  # all that any fold trains on: the training part or, with several folds, the whole corpus
    kind: Kind
    inputs: str | None  # "category", "symbols", "vector", "numbers", "image" or "video"
    covariates: tuple[str, ...]  # their names. They leave `inputs` None, and the study otherwise as it is.
    design: Design  # of the data that was split; a given part may have its own groups and counts
    given: tuple[str, ...]  # which of "valid" and "test" the user supplied
    weights: str | None  # "counts", "rows", "sampling" or "fractions"; None if every weight is one
    seeds: tuple[int, ...]  # of each repeat
    shares: tuple[float, ...] = (1.0, 1.0, 1.0)  # of the three parts, kept under a deadline
    whole: Corpus | None = None  # with several folds, `train` as it was written

    @property
    def is_cross_validated(self) -> bool:
        return len(self.folds) > 1

    @property
    def is_dealt_at_random(self) -> bool:
        """Whether the test data can differ from the training data only by chance."""
        return self.design.is_random and "test" not in self.given

    @cached_property
    def searching_folds(self) -> set[int]:
        """The folds that tune a search: the first, and the one that tests on the first's validation data.

        The others take the first's choice. So no sequence is scored under settings that its score chose.
        """
        if not self.is_cross_validated:
            return {0}
        rows = self.folds[0].valid.by_sequence["row"]
        holds = [np.isin(fold.test.by_sequence["row"], rows).any() for fold in self.folds[1:]]
        return {0, 1 + int(np.argmax(holds))}

    @property
    def vocabulary(self) -> Vocabulary:
        """The outcomes of all the folds."""
        return self.train.vocabulary

    @property
    def tokens(self) -> int:
        """How many tokens a model is fitted to."""
        return sum(len(fold.train.tokens) for fold in self.folds) // len(self.folds)

    @cached_property
    def train_tokens(self) -> float:
        """The weighted number of tokens in a fold's training part, on average."""
        return sum(fold.train.token_count for fold in self.folds) / len(self.folds)

    @cached_property
    def valid(self) -> Observations:
        return self._pooled([fold.valid for fold in self.folds])

    @cached_property
    def test(self) -> Observations:
        return self._pooled([fold.test for fold in self.folds])

    def _pooled(self, parts: Sequence[Encoded]) -> Observations:
        return Observations.of(*(part.in_vocabulary(self.vocabulary) for part in parts), in_corpus_order=True)

    @cached_property
    def test_corpus(self) -> Corpus:
        """The test data as it was written. Unless it is cut into blocks, its rows are those of `test`."""
        corpus = Corpus.join([fold.test_corpus for fold in self.folds])
        return corpus if self.test.unit == "block" else corpus.take(self.test.order)

    @cached_property
    def test_symbols(self) -> NDArray[Any]:
        """Each token of `test` as it was written."""
        corpora = [fold.test_corpus for fold in self.folds]
        symbols = [np.array([*own.symbols, END], dtype=object) for own in corpora]
        codes = [
            np.insert(c.codes, c.offsets[1:][are_finished(c) & self.vocabulary.end], -1) for c in corpora
        ]
        return self.test.aligned([own[each] for own, each in zip(symbols, codes, strict=True)])

    @cached_property
    def digest(self) -> str:
        """Of the data as it was encoded, and as it was written, which is how a scorer and BLEU see it."""
        parts = [part for f in self.folds for part in (f.train_corpus, f.valid_corpus, f.test_corpus)]
        symbols = {id(part.symbols): part.symbols for part in parts}  # the parts of a split share them
        written = [*map(ascii, symbols.values()), *(part.codes for part in parts)]
        return digest([[fold.summary for fold in self.folds], written])

    @property
    def _parts(self) -> list[Encoded]:
        """All the data, once."""
        tests = [fold.test for fold in self.folds]
        return tests if self.is_cross_validated else [*tests, self.train, self.folds[0].valid]

    @cached_property
    def gaps(self) -> tuple[int, int]:
        """The number of gaps, and the number of symbols including them."""
        symbols = sum(np.count_nonzero(part.tokens != self.vocabulary.end_id) for part in self._parts)
        return sum(int(part.gaps.sum()) for part in self._parts), int(symbols)

    @property
    def sequences(self) -> float:
        return sum(self._counts(part).sum() for part in self._parts)

    @cached_property
    def open_cases(self) -> float:
        """How many of the sequences have probably not ended. One of which nothing tells counts as open."""
        chances = ((part, 1 - np.nan_to_num(part.by_sequence.get("finished", 1))) for part in self._parts)
        return float(sum(np.sum(self._counts(part) * is_open) for part, is_open in chances))

    def _counts(self, part: Encoded) -> NDArray[Any]:
        return part.weights if self.design.counted else np.ones(len(part))

    @property
    def has_gaps(self) -> bool:
        return self.gaps[0] > 0

    @property
    def observation(self) -> str:
        """What error bars count, as a noun."""
        return "family" if self.test.design.method == "similarity" else self.test.unit

    def fit_seed(self, repeat: int, fold: int) -> int:
        seed = self.seeds[repeat]
        return seed if len(self.folds) == 1 else child_seed(seed, Branch.FOLD, fold)

    def record(self) -> dict[str, Any]:
        """The plan as `run.json` records it."""
        vocabulary = self.vocabulary
        return {
            "seed": self.seeds[0],
            "seeds": list(self.seeds),
            "split": "given" if len(self.given) == 2 else self.design.method,
            "given": list(self.given),
            "kind": self.kind,
            "inputs": self.inputs,
            "covariates": list(self.covariates),
            "observation": self.observation,
            "weights": self.weights,
            "gaps": self.gaps[0],
            "shares_used": list(self.shares),
            "vocabulary": {
                "symbols": len(vocabulary.symbols),
                "unit": vocabulary.unit,
                "end": vocabulary.end,
                "unknown": vocabulary.unknown,
            },
            "data": [fold.summary for fold in self.folds],
        }


def make_plan(
    data: Corpus,
    valid: Corpus | None = None,
    test: Corpus | None = None,
    *,
    vocabulary_of: Callable[[Corpus], Vocabulary] = Vocabulary.from_corpus,
    by: str | None = None,
    similarity: float | None = None,
    folds: int | None = None,
    seed: int = 0,
    repeats: int = 1,
    most_tokens: tuple[int, int] | None = None,
) -> Plan:
    """The parts that are not given are split off `data`. `vocabulary_of` gets each fold's training part.

    With `folds` unset, small data is cross-validated, unless a part is given or the split is by time.
    With `most_tokens`, the training part is sampled down to the first, and each other part to the second.
    """
    given = {name: part for name, part in (("valid", valid), ("test", test)) if part is not None}
    for name, part in given.items():
        if odd := min(
            {*part.paths} & {*data.covariate_names} | {*data.paths} & {*part.covariate_names}, default=""
        ):
            raise SeqprobError(
                f"The covariate {odd!r} changes within sequences in the training or {name} data alone. "
                "Read them as one corpus, and split that."
            )
        if (own := {*part.covariate_names, *part.paths}) != (wanted := {*data.covariate_names, *data.paths}):
            odd = min(own ^ wanted)
            raise SeqprobError(
                f"The covariate {odd!r} is absent from the {'training' if odd in own else name} data. "
                "Read every part with the same covariates."
            )
        for each in data.paths:
            check_lag(each, part.lag, data.lag)
        if (part.inputs is None) != (data.inputs is None):
            raise SeqprobError(
                f"Either the training and the {name} data both have inputs, or neither has. "
                f"Give each its given= (--given, --{name}-given)."
            )
    if folds not in (None, 1) and given:
        raise SeqprobError("folds makes its own validation and test parts; leave out valid and test.")
    warn_if_not_counts(data.weights, data.weight_kind)
    if data.ids is None:
        data = data.replaced(ids=np.arange(len(data)))  # so that a test score can be traced to its row

    if valid is not None and test is not None:
        if by is not None or similarity is not None:
            warn("Both the validation and the test data are given, so nothing is split, and split is unused.")
        data, valid, test = _designed_alike(data, valid, test)
        splits = [(data, valid, test)]
    else:
        data, design = data.designed(by, similarity)
        folds = folds or (1 if given else _default_folds(data, design))
        if folds > 1:
            data = data.replaced(row=np.arange(len(data)))  # to put the folds' scores in its order
        splits = _splits(data, design, valid, test, folds, seed)

    sizes = _sizes(splits)
    if most_tokens:
        splits = [_subsampled_split(split, *most_tokens, seed) for split in splits]
    absorbing = absorbing_in(data, valid, test)
    has_folds = len(splits) > 1
    made = tuple(Fold.of(s, vocabulary_of(s[0]).with_absorbing(absorbing), quiet=has_folds) for s in splits)
    train, whole = made[0].train, None
    if has_folds:
        whole = _subsampled(data, most_tokens[0], seed) if most_tokens else data
        train = encode_part(whole, vocabulary_of(whole).with_absorbing(absorbing), "training")
        warn_of_unknown([(fold.test_corpus, fold.test) for fold in made], "test sequence")
    return Plan(
        folds=made,
        train=train,
        kind=kind_of(data, train.vocabulary),
        inputs=_kind_of_inputs(data),
        covariates=data.covariate_names + data.changing_names,
        design=design_of(data),
        given=tuple(given),
        weights=_use_of_weights([data, *given.values()]),
        seeds=tuple(root_seeds(seed, repeats)),
        shares=tuple(kept / size if size else 1.0 for kept, size in zip(_sizes(splits), sizes, strict=True)),
        whole=whole,
    )


def _default_folds(data: Corpus, design: Design) -> int:
    symbols = data.weights @ data.lengths if design.counted else len(data.codes)
    if symbols > SMALL_DATA or design.method == "chronological":
        return 1
    count = min(FOLDS, splitter.divisible_into(data, design))
    return count if count >= 3 else 1  # too few for any split, as the splitter will say


def _sizes(splits: Sequence[Split]) -> list[float]:
    """The tokens in each of the three parts, over all folds."""
    return np.sum(
        [[part.weights @ (part.lengths + part.end) for part in split] for split in splits], axis=0
    ).tolist()


def _subsampled_split(split: Split, train_tokens: int, held_out_tokens: int, seed: int) -> Split:
    train, valid, test = split
    return (
        _subsampled(train, train_tokens, seed, latest=True),
        _subsampled(valid, held_out_tokens, seed),
        _subsampled(test, held_out_tokens, seed),
    )


def _subsampled(part: Corpus, tokens: int, seed: int, *, latest: bool = False) -> Corpus:
    """About `tokens` tokens: random rows, or the start of each running text (with `latest`, its end)."""
    if (share := tokens / max(len(part.codes), 1)) >= 1:
        return part
    if design_of(part).is_text:
        lengths = np.ceil(share * part.lengths).astype(np.int64)
        return part.stretches(
            np.arange(len(part)), part.offsets[:-1] + latest * (part.lengths - lengths), lengths
        )
    whole = part.replaced(design=replace(design_of(part), counted=False))  # a row keeps its count
    return whole.sample(seed, rows=max(round(share * len(part)), FEW_SEQUENCES)).replaced(design=part.design)


def _splits(
    data: Corpus, design: Design, valid: Corpus | None, test: Corpus | None, folds: int, seed: int
) -> list[Split]:
    if valid is None and test is None:
        check_size(data, design, "compare models on")
        if folds == 1:
            chosen: Sequence[Any] = [splitter.split(data, design, (0.8, 0.1, 0.1), seed, data.times)]
        else:
            chosen = splitter.folds(data, design, folds, seed)
        return [(data.select(a), data.select(b), data.select(c)) for a, b, c in chosen]
    shares = 1 - splitter.VALID_SHARE, splitter.VALID_SHARE
    train, rest = map(data.select, splitter.split(data, design, shares, seed, data.times))
    valid, test = (rest if part is None else _designed_like(part, design) for part in (valid, test))
    return [(train, valid, test)]


def _designed_alike(train: Corpus, *held_out: Corpus) -> list[Corpus]:
    """Parts that the user made, each with its design."""
    # A few long sequences are not running text if the parts have ten or more in all, or came from a split.
    are_whole = train.end and len(train) > 1 and sum(map(len, (train, *held_out))) >= FEW_SEQUENCES
    may_cut = train.design is None and not are_whole and len(train.codes) >= FEWEST_SYMBOLS // 2
    train, design = train.designed(None, may_cut=may_cut)
    return [train, *(_designed_like(part, design) for part in held_out)]


def _designed_like(part: Corpus, design: Design) -> Corpus:
    """A user's held-out part with a design of the training data's kind, but its own groups and counts."""
    if design.is_text:
        return part.replaced(design=part.design if part.design and part.design.is_text else design)
    whole_rows = "rows" in (design.method, part.design and part.design.method)
    return part.replaced(design=design).designed("rows" if whole_rows else None, may_cut=False)[0]


def check_size(data: Corpus, design: Design, purpose: str) -> None:
    count = int(data.weights.sum() if design.counted else np.count_nonzero(data.weights))
    symbols = int(data.lengths[data.weights > 0].sum())
    can_be_cut = symbols >= FEWEST_SYMBOLS and (design.is_text or is_running_text(data))
    if count < FEW_SEQUENCES and not can_be_cut:
        raise SeqprobError(
            f"Too little data to {purpose}: {counted(count, 'sequence')} with "
            f"{counted(symbols, 'symbol')}. A study needs {FEW_SEQUENCES} sequences, or {FEWEST_SYMBOLS} "
            "symbols that it may cut into stretches, with split='contiguous' (--split contiguous)."
        )


def _kind_of_inputs(data: Corpus) -> str | None:
    if not data.inputs:
        return None
    kind = commonest_kind(data.inputs)
    if kind == "symbols" and data.given_unit == "label" and input_keys(data.inputs).max() < MOST_CATEGORIES:
        return "category"
    return "vector" if kind == "numbers" and np.ndim(data.inputs[0]) == 1 else kind


def _use_of_weights(parts: Sequence[Corpus]) -> str | None:
    part = next((part for part in parts if np.any(part.weights != 1)), None)
    if part is None:
        return None
    if part.weight_kind == "sampling":
        return "sampling"
    if np.any(part.weights % 1):
        return "fractions"
    return "rows" if design_of(parts[0]).method == "rows" else "counts"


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

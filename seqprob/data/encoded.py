"""A corpus as outcome ids: what every family fits and scores."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqprob.data import splitter
from seqprob.data.corpus import Corpus
from seqprob.data.design import Design
from seqprob.data.endings import Waits
from seqprob.data.inputs import input_content, input_key, input_keys
from seqprob.data.prefix_tree import PrefixTree, build_prefix_tree
from seqprob.data.rows import Rows
from seqprob.data.symbols import GAP, UNKNOWN, unit_argument
from seqprob.data.vocabulary import Vocabulary, derived_vocabulary
from seqprob.utils.arrays import Bools, Floats, Ints, offsets_of, row_totals
from seqprob.utils.digest import contents
from seqprob.utils.errors import SeqprobError, warn


class Encoded(Rows):
    """A corpus as arrays of outcome ids: the form in which a model family receives its data.

    You need it only to write a family of your own. Sequence `i` is `tokens[offsets[i]:offsets[i + 1]]`, and
    its last token is `END` if the vocabulary has one and the sequence has ended. Each argument is also an
    attribute.

    Args:
        tokens: The outcome ids of all sequences, end to end. A gap has the id `vocabulary.gap_id`. Only a
            family that declares that it takes gaps receives any.
        offsets: Where each sequence starts in `tokens`, and then where the last one stops.
        weights: The weight of each sequence.
        vocabulary: The outcomes that the ids stand for.
        given: The input of each sequence, or a dict of its covariates. None if there are neither.
        given_unit: How an input string is split into symbols.
        groups: The group of each sequence, or None if there are no groups.
        design: How the whole corpus is split, which `hold_out` follows. None infers it from these sequences.
        step_names: The names of a panel's columns, one for each step.

    Examples:
        >>> import seqprob as sp
        >>> import numpy as np
        >>> vocabulary = sp.Vocabulary("ab")  # a is 0, b is 1 and END is 2
        >>> data = sp.Encoded(np.array([0, 1, 2, 1, 2]), np.array([0, 3, 5]), np.ones(2), vocabulary)
        >>> data.lengths.tolist(), data.positions.tolist()
        ([3, 2], [0, 1, 2, 0, 1])
        >>> vocabulary.decode(data.take([1]).tokens)
        'b'
    """

    vocabulary: Vocabulary

    waits: Waits | None = None  # as in its corpus

    def __init__(
        self,
        tokens: Ints,
        offsets: Ints,
        weights: Floats,
        vocabulary: Vocabulary,
        given: Sequence[Any] | None = None,
        given_unit: str | None = None,
        groups: Sequence[Any] | None = None,
        design: Design | None = None,
        step_names: tuple[str, ...] = (),
    ) -> None:
        self.offsets, self.by_step, self.by_sequence = offsets, {"tokens": tokens}, {"weights": weights}
        self.vocabulary, self.given_unit = vocabulary, given_unit
        self.design, self.step_names = design, step_names
        if given is not None or groups is not None:
            vars(self).update(vars(self.replaced(groups=groups).with_given(given)))

    @property
    def tokens(self) -> Ints:
        """The outcome ids of all sequences, end to end."""
        return self.by_step["tokens"]

    @property
    def token_weights(self) -> Floats:
        """For each token, the weight of its sequence."""
        return np.repeat(self.weights, self.lengths)

    @property
    def token_count(self) -> float:
        """The weighted number of observed tokens: what per-token figures divide by."""
        return float(np.sum(self.weights * self.observed_lengths))

    @cached_property
    def has_ended(self) -> Bools:
        """Which sequences have `END` as their last token."""
        lasts = self.lasts(self.tokens)
        return lasts == (-2 if self.vocabulary.end_id is None else self.vocabulary.end_id)

    @property
    def are_open(self) -> Bools:
        """Which sequences have no `END`, although something is known of what comes next."""
        return ~self.has_ended & (self.by_sequence.get("finished", 1) < 1) & (self.lengths > 0)

    def without_end(self) -> Encoded:
        """The symbols alone, with what is known of each row's end."""
        cut = self.openings(self.lengths - self.has_ended)
        return cut.replaced(finished=self.by_sequence.get("finished"), paths=self.paths or None)

    def extended(self, outcomes: Ints) -> Encoded:
        """Each row with one more token, unless its entry of `outcomes` is -1."""
        places = self.offsets[1:][outcomes >= 0]
        others = self.by_step.keys() - {"tokens", "covariates"}
        by_step = {name: _with_blanks(self.by_step[name], places) for name in others}
        tokens = np.insert(self.tokens, places, outcomes[outcomes >= 0])
        offsets = self.offsets + offsets_of((outcomes >= 0).astype(np.int64))
        return self.with_steps(offsets, tokens=tokens, **by_step)

    def until_absorbed(self) -> Encoded:
        """Each row up to its first absorbing state. What follows is certain, and says nothing."""
        stops = np.append(np.flatnonzero(self.vocabulary.forced[self.tokens] >= 0), len(self.tokens))
        return self.openings(stops[np.searchsorted(stops, self.offsets[:-1])] + 1 - self.offsets[:-1])

    @property
    def gaps(self) -> Bools:
        """Which tokens were not observed."""
        return self.tokens == self.vocabulary.gap_id

    @property
    def seen_pairs(self) -> Bools:
        """Which tokens are no gap and do not directly follow one."""
        return ~self.gaps & ((self.positions == 0) | ~np.roll(self.gaps, 1))

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any token was not observed."""
        return bool(self.gaps.any())

    @cached_property
    def observed_lengths(self) -> Ints:
        """The number of tokens in each sequence that are no gap."""
        return self.lengths - self.totals(self.gaps).astype(np.int64) if self.has_gaps else self.lengths

    @cached_property
    def prefix_tree(self) -> PrefixTree:
        """The distinct prefixes of the sequences."""
        return build_prefix_tree(self.tokens, self.offsets, self.weights)

    def row_keys(self) -> list[bytes]:
        """One value for each row, equal for equal rows."""
        raw = self.tokens.astype(np.int32).tobytes()
        return [raw[start:stop] for start, stop in pairwise((4 * self.offsets).tolist())]

    def pair_keys(self) -> list[tuple[Hashable, bytes]]:
        """As `row_keys`, but equal only if the inputs are equal too."""
        return list(zip(map(input_key, self.given or [0] * len(self)), self.row_keys(), strict=True))

    def with_tokens(self, tokens: Ints) -> Encoded:
        return self.replaced(tokens=tokens.astype(self.tokens.dtype))

    def in_vocabulary(self, vocabulary: Vocabulary) -> Self:
        """The same sequences, in which outcomes that this vocabulary lacks are `UNKNOWN`."""
        if vocabulary == self.vocabulary:
            return self
        ids = np.append(vocabulary.lookup(self.vocabulary.outcomes), vocabulary.gap_id)
        ids = np.where(ids < 0, len(vocabulary) - 1, ids).astype(self.tokens.dtype)
        return self.replaced(tokens=ids[self.tokens], vocabulary=vocabulary)

    @classmethod
    def _coded_alike(cls, parts: Sequence[Self]) -> Sequence[Self]:
        one = parts[0].vocabulary
        symbols = dict.fromkeys(symbol for part in parts for symbol in part.vocabulary.symbols)
        shared = (
            one
            if len(symbols) == len(one.symbols)
            else derived_vocabulary([*symbols], one.unit, one.end, one.unknown, one.absorbing)
        )
        return [part.in_vocabulary(shared) for part in parts]

    def before_gaps(self) -> Encoded:
        """Each row up to its first gap. One that was cut has no end."""
        stops = np.append(np.flatnonzero(self.gaps), len(self.tokens))
        return self.openings(stops[np.searchsorted(stops, self.offsets[:-1])] - self.offsets[:-1])

    def hold_out(self, seed: int, share: float = 0.1) -> tuple[Encoded, Encoded]:
        """Split off validation data, for a fit that was given none.

        Sequences are assigned at random, and groups stay whole. Running text gives up its last stretch.

        Args:
            seed: The seed of the random assignment.
            share: The share of the data to hold out, between 0 and 1.

        Returns:
            The training part and the validation part. If the data is too small to split, both are all of it.
        """
        design = splitter.inner_design(self)
        if splitter.divisible_into(self, design) < (1 / share if design.is_text else 2):
            return self, self
        train, valid = map(self.select, splitter.split(self, design, (1 - share, share), seed))
        return (train, valid) if len(train.tokens) and len(valid.tokens) else (self, self)


@contents.register
def _contents(data: Encoded) -> list[Any]:
    """Every column but those that only label a row."""

    def content(name: str, values: Any) -> Any:
        if isinstance(values, dict):
            return {key: content(name, each) for key, each in values.items()}
        if name == "groups":
            return input_keys(values)
        return ascii([input_content(value) for value in values]) if values.dtype.hasobject else values

    columns = {name: values for name, values in data.by_sequence.items() if name not in ("ids", "columns")}
    columns |= {name: values for name, values in data.by_step.items() if name != "covariates"}  # as in paths
    known = [[name, content(name, values)] for name, values in sorted(columns.items())]
    return [known, data.offsets, data.vocabulary, data.given_unit, data.design, data.step_names, data.ends]


def encode(corpus: Corpus, vocabulary: Vocabulary, *, name: str = "sequence", quiet: bool = False) -> Encoded:
    """Unseen symbols become `UNKNOWN`, with a warning unless `quiet`; `name` is what messages call a row."""
    if corpus.unit and vocabulary.unit and corpus.unit != vocabulary.unit and len(corpus):
        raise SeqprobError(
            f"The sequences were split with {unit_argument(corpus.unit)}, but the vocabulary has "
            f"{unit_argument(vocabulary.unit)}. Read both with the same unit."
        )
    ids = vocabulary.lookup(corpus.symbols)
    for code in np.flatnonzero(ids < 0).tolist():
        if (symbol := corpus.symbols[code]) is GAP:
            ids[code] = vocabulary.gap_id
        elif isinstance(symbol, str) and not symbol.isascii():  # the readers put text in NFC
            ids[code] = vocabulary.lookup([unicodedata.normalize("NFC", symbol)])[0]
    tokens, offsets = ids[corpus.codes], corpus.offsets
    if np.any(ids < 0) and len(unseen := np.flatnonzero(tokens < 0)):
        if vocabulary.unknown_id is None:
            row = int(np.searchsorted(offsets, unseen[0], side="right")) - 1
            raise SeqprobError(
                f"The symbol {corpus.symbols[corpus.codes[unseen[0]]]!r} in {name} {row} "
                f"({corpus[row]!r:.60}) is not in the vocabulary. Add it, or use unknown=True."
            )
        tokens[unseen] = vocabulary.unknown_id
    by_step = {name: values for name, values in corpus.by_step.items() if name != "codes"}
    shared = ("by_sequence", "given_unit", "design", "step_names", "ends", "is_dated", "waits", "lag")
    data = Encoded(tokens, offsets, corpus.weights, vocabulary).replaced(
        by_step=by_step | {"tokens": tokens}, **{name: getattr(corpus, name) for name in shared}
    )
    if not quiet and np.any(ids < 0):
        warn_of_unknown([(corpus, data)], name)
    if vocabulary.end_id is None:
        return data.replaced(finished=None)
    return data.extended(np.where(are_finished(corpus), vocabulary.end_id, -1))


def are_finished(corpus: Corpus) -> Bools:
    """Which sequences a model that predicts an end scores with it."""
    return corpus.by_sequence.get("finished", np.ones(len(corpus))) == 1


def _with_blanks(values: NDArray[Any], places: Ints) -> NDArray[Any]:
    """A step's other columns have no value at an added token: NaN among numbers, and otherwise None."""
    is_number = values.dtype.kind in "fiu"
    return np.insert(
        values.astype(float if is_number else object), places, np.array(np.nan if is_number else None)
    )


def encode_part(corpus: Corpus, vocabulary: Vocabulary, part: str, *, quiet: bool = False) -> Encoded:
    """Training or validation data, without the rows of weight zero."""
    corpus = corpus.counting()
    if corpus.design is None:
        corpus, _ = corpus.designed(None)
    data = encode(corpus, vocabulary, name=f"{part} sequence", quiet=quiet)
    if not len(data.tokens):
        raise SeqprobError(f"The {part} data is empty: it needs a token in a sequence of positive weight.")
    if data.has_gaps and not np.any(~data.gaps & (data.tokens != vocabulary.end_id)):
        raise SeqprobError(f"The {part} data holds nothing but gaps, so nothing can be learned from it.")
    return data


def unknown_share(parts: list[Encoded]) -> float:
    """The weighted share of the observed symbols that are outside the vocabulary."""
    unknown = sum(part.token_weights @ (part.tokens == part.vocabulary.unknown_id) for part in parts)
    symbols = sum(part.weights @ (part.observed_lengths - part.has_ended) for part in parts)
    return float(unknown / symbols) if symbols else 0.0


def observed_lengths(corpus: Corpus) -> Ints:
    """The number of symbols in each sequence that are no gap."""
    is_seen = np.array([symbol is not GAP for symbol in corpus.symbols], dtype=bool)[corpus.codes]
    return row_totals(is_seen, corpus.offsets).astype(np.int64)


def warn_of_unknown(parts: Sequence[tuple[Corpus, Encoded]], name: str) -> None:
    """One warning for these corpora, each with its encoded form."""
    counts = Counter[Any]()
    for corpus, data in parts:
        is_unknown = data.tokens[data.tokens != data.vocabulary.end_id] == data.vocabulary.unknown_id
        codes, times = np.unique(corpus.codes[is_unknown], return_counts=True)
        counts.update({corpus.symbols[code]: own for code, own in zip(codes, times.tolist(), strict=True)})
    del counts[UNKNOWN]
    if counts:
        shown = ", ".join(f"{symbol!r:.40}" for symbol, _ in counts.most_common(10))
        more = f" and {len(counts) - 10:,} more" if len(counts) > 10 else ""
        warn(
            f"Symbols that are not in the vocabulary count as UNKNOWN: {shown}{more} ({counts.total():,} of "
            f"the {sum(len(corpus.codes) for corpus, _ in parts):,} symbols in the {name}s)."
        )

"""A model of words or other tokens as a distribution over the strings that they were cut from."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import encode, encode_part
from seqprob.data.symbols import Token, split_text, token_of, token_unit, unit_argument, with_token
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.metrics.likelihood import largest_total
from seqprob.model import Contender, Model, spelled
from seqprob.models.counts import NGram
from seqprob.models.external.scoring import ScoringDistribution, ScoringModel, onto_symbols, strings_of
from seqprob.utils.arrays import Floats, Ints, row_totals
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice, check_flag, check_number

# Words and white space are tokens, except that a single space between two words is implied.
WORDS = re.compile(r"\S+|\s{2,}|[^\S ]|\A | \Z")
SPELLER = NGram(n=6)
NEW_CHARACTER = -math.log(sys.maxunicode + 1)  # a character unseen in training is uniform over Unicode


@dataclass(frozen=True)
class Tokenised(ScoringModel):
    """A model of words or other tokens, scored so that it can be compared with models of characters.

    A token outside the vocabulary also pays for its spelling, under a character 6-gram. Any white space but
    one space between two words is a token. So no two strings share a probability, and the sum over all
    strings is at most one.

    Args:
        model: The model that predicts the tokens, such as `NGram(n=3)`. It must need no inputs. One that is
            fitted already keeps its own vocabulary.
        unit: What a token is: `"word"` or `"char"`.
        token: A regular expression for one token, or `"smiles"`, to use instead of `unit`. None uses `unit`.
        min_count: Tokens that occur less often than this in training are unknown, and are spelled out. At 1,
            the model never learns how often a new token comes.

    Examples:
        >>> import seqprob as sp
        >>> words = sp.Tokenised(sp.NGram(n=2)).fit(["the cat sat", "the dog sat"])
        >>> words.log_prob("the cow sat") > words.log_prob("the aardvark sat")
        True
    """

    model: Contender
    _: KW_ONLY
    unit: str = "word"
    token: Token | None = None
    min_count: float = 2

    def __post_init__(self) -> None:
        model = self.model
        if not isinstance(model, Contender) or isinstance(model, ScoringModel | ScoringDistribution):
            raise SeqprobError(
                f"Tokenised takes a model that predicts each next token, such as NGram(), not {model!r:.60}."
            )
        if model.conditional:
            raise SeqprobError(f"Tokenised scores strings alone, but {spelled(model)} needs inputs.")
        check_choice("unit", self.unit, ("word", "char"))
        check_number("min_count", self.min_count, at_least=0)
        unit = self._unit
        if not isinstance(model, Model) and model.vocabulary.unit not in (None, unit):
            own = unit_argument(model.vocabulary.unit)
            raise SeqprobError(f"{spelled(model)} was fitted with {own}; give Tokenised the same.")

    @property
    def _unit(self) -> str:
        return with_token(self.unit, self.token, "word")

    @property
    def libraries(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.model.libraries if isinstance(self.model, Model) else ()

    def shortened(self, share: float) -> Model:
        return replace(self, model=self.model.shortened(share)) if isinstance(self.model, Model) else self

    def prepare(
        self, train: Corpus, valid: Corpus | None, vocabulary: Vocabulary, seed: int
    ) -> TokenisedDistribution:
        tokens, inner = cut(train, self._unit).tokens, self.model
        if not vocabulary.end and vocabulary.unit != "char":
            raise SeqprobError(
                "Sequences with no end must be read by character for Tokenised, which could not tell whether "
                "their last symbol is whole."
            )
        if isinstance(inner, Model):
            known = Vocabulary.from_corpus(tokens, min_count=self.min_count, end=vocabulary.end)
            data, held_out = encode_part(tokens, known, "training", quiet=True), None
            if valid is not None:
                held_out = encode_part(cut(valid, self._unit).tokens, known, "validation", quiet=True)
            inner = inner.fit_encoded(data, held_out, seed)
            if (total := largest_total(inner, data)) > 1.01:
                raise SeqprobError(f"The next-token probabilities of {self.model} sum to {total:.3g}, not 1.")
        elif inner.vocabulary.end != vocabulary.end or not inner.vocabulary.unknown:
            raise SeqprobError(
                f"To score these strings, the fitted {spelled(inner)} needs a vocabulary with "
                f"end={vocabulary.end} and unknown=True."
            )
        # A new token is spelled like the distinct ones, rather than like the common ones.
        seen = [str(tokens.symbols[code]) for code in np.flatnonzero(tokens.symbol_counts())]
        speller = SPELLER.fit(sorted(seen) or [""])
        was_fitted_here = not any(isinstance(part, SequenceDistribution) for part in self.parts())
        fitted = TokenisedDistribution(vocabulary, self._unit, inner, speller, was_fitted_here)
        return fitted.annotated(interrupted=inner.interrupted and isinstance(self.model, Model))


class Cut(NamedTuple):
    tokens: Corpus  # of lists, with the weights, groups and design of the strings
    stops: Ints  # where each token ends in its string


def cut(corpus: Corpus, unit: str) -> Cut:
    rows: list[Sequence[str]] = []
    stops: list[int] = []
    for row, text in enumerate(strings_of(corpus, "Tokenised")):
        if unit == "word":
            matches = list(WORDS.finditer(text))
            rows.append([match[0] for match in matches])
            stops += [match.end() for match in matches]
        else:
            rows.append(list(split_text(text, unit, row)))
            stops += np.cumsum([len(token) for token in rows[-1]]).tolist()
    lists = Corpus(rows, unit=None)
    tokens = corpus.without_input().with_steps(lists.offsets, codes=lists.codes)
    return Cut(
        tokens.replaced(unit=None, symbols=lists.symbols, step_names=()), np.array(stops, dtype=np.int64)
    )


@dataclass(frozen=True, eq=False)
class TokenisedDistribution(ScoringDistribution):
    """P(string) = P(its tokens, with `UNKNOWN` for new ones) × P(spelling) for each new one."""

    vocabulary: Vocabulary
    unit: str
    inner: SequenceDistribution
    speller: SequenceDistribution
    is_vouched_for: bool = True

    @property
    def caveat(self) -> str:  # type: ignore[override]
        noun = {"word": "words", "char": "characters"}.get(self.unit, "tokens")
        caveat = (
            f"It predicts {noun}, and pays for the spelling of those that it does not know. Each string has "
            "one tokenisation, so its probabilities sum to at most one."
        )
        if not self.is_vouched_for:
            caveat += " It was fitted beforehand, so it may have seen the test data."
        return caveat

    def score_sequences(self, corpus: Corpus, finished: bool) -> Floats:
        tokens = cut(corpus, self.unit).tokens
        scores, ends = self._scores(tokens)
        return row_totals(scores, tokens.offsets) + (ends if finished else 0)

    def score_symbols(self, corpus: Corpus) -> Floats:
        tokens, stops = cut(corpus, self.unit)
        return onto_symbols(corpus, tokens.offsets, stops, self._scores(tokens)[0])

    def _scores(self, tokens: Corpus) -> tuple[Floats, Floats]:
        """The log-probability of each token with its spelling, and of each row's end if there is one."""
        known = self.inner.vocabulary
        data = encode(tokens.replaced(finished=None), known, quiet=True)
        scores = self.inner.score_tokens(data) if len(data.tokens) else np.empty(0)
        is_end = data.tokens == known.end_id
        spellings, new = np.zeros(len(tokens.symbols)), np.flatnonzero(known.lookup(tokens.symbols) < 0)
        spellings[new] = self._spellings([tokens.symbols[code] for code in new]) - self._log_unknown_mass
        return scores[~is_end] + spellings[tokens.codes], scores[is_end]

    def _spellings(self, tokens: Sequence[Any]) -> Floats:
        if not tokens:
            return np.empty(0)
        data = encode(Corpus(tokens), self.speller.vocabulary, quiet=True)
        is_new = data.tokens == self.speller.vocabulary.unknown_id
        return data.totals(self.speller.score_tokens(data) + NEW_CHARACTER * is_new)

    @cached_property
    def _log_unknown_mass(self) -> float:
        """The speller's total for unknown tokens. Known ones and the empty string are never spelled."""
        known = {"", *(symbol for symbol in self.inner.vocabulary.symbols if isinstance(symbol, str))}
        mass = max(1 - np.exp(self._spellings(sorted(known))).sum(), 0)
        return math.log(mass + 1e-6)  # allows for rounding

    @property
    def parameters(self) -> int | None:
        count = self.inner.parameters
        return None if count is None else count + (self.speller.parameters or 0)

    def to_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("unit", "inner", "speller", "is_vouched_for")}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        unit, inner, speller = arrays["unit"], arrays["inner"], arrays["speller"]
        token = token_of(unit)
        check_choice("unit", unit, ("word", "char") if token is None else [token_unit(token)])
        check_flag("is_vouched_for", arrays["is_vouched_for"])
        if inner.vocabulary.end != vocabulary.end or not (
            speller.vocabulary.end and speller.vocabulary.unknown
        ):
            raise SeqprobError(
                "The vocabularies of the tokens and of their spelling do not fit the strings'."
            )
        return cls(vocabulary, unit, inner, speller, arrays["is_vouched_for"])

"""The interface that every model implements, and all that follows from its three methods."""

from __future__ import annotations

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from seqprob.base.arrays import Floats, Ints
from seqprob.base.digest import contents
from seqprob.base.errors import SeqprobError, warn
from seqprob.base.validation import check_flag
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.encoded import Encoded, encode, observed_lengths
from seqprob.data.inputs import as_inputs, check_lengths, required
from seqprob.data.symbols import END, AnySequence, Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.files import values
from seqprob.files.writing import PathLike
from seqprob.inference import filling, forecasting, gaps, sampling, search
from seqprob.inference.conditions import Conditions, Pattern
from seqprob.inference.prompt import make_prompt
from seqprob.inference.rules import StepRules
from seqprob.inference.stepping import State, walk_scores
from seqprob.metrics.anomaly import conformal_p_values

if TYPE_CHECKING:
    import pandas as pd

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Details:
    """How a distribution came to be. Saved with it, and no part of its probabilities."""

    settings: str = ""  # the model that was fitted, as a Python call
    reading: Mapping[str, Any] = field(default_factory=dict)  # the options that read the training file
    history: Sequence[Mapping[str, Any]] = ()
    sweep: Sequence[Mapping[str, Any]] = ()
    interrupted: bool = False
    ran_out_of_time: bool = False  # whether max_seconds ended its training; not saved


def _unless_a_field(method: Method) -> Method:
    """Hide a method from a subclass that has a field of its name: a dataclass would take it for a default."""

    class Hidden:
        __doc__ = method.__doc__

        def __get__(self, instance: Any, owner: type) -> Any:
            if instance is None and method.__name__ in inspect.get_annotations(owner):
                raise AttributeError(method.__name__)
            return method.__get__(instance, owner)

    return cast(Method, Hidden())


class SequenceDistribution(ABC):
    """A probability distribution over sequences, defined by its next outcome after any prefix.

    A subclass sets `vocabulary` and writes `start`, `next_log_probs` and `advance`; scoring and
    generation follow from those. It may add a faster `score_tokens`, and `to_arrays` with
    `from_arrays` to be saved.
    """

    vocabulary: Vocabulary
    details = Details()
    #: The covariates that it needs in each input, if any.
    covariate_names: tuple[str, ...] = ()

    @abstractmethod
    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        """The state of `n` empty prefixes. `given` holds `n` inputs, or is None."""

    @abstractmethod
    def next_log_probs(self, state: State) -> Floats:
        """(rows, outcomes) float64 log-probabilities; each row's probabilities sum to one."""

    @abstractmethod
    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        """A new state whose row `i` is old row `rows[i]` followed by `outcomes[i]`.

        `rows` may repeat, drop or reorder rows. `state` is left unchanged.
        """

    # What a family may add.

    def score_tokens(self, data: Encoded) -> Floats:
        """The log-probability of each of `data.tokens`. An override must agree with the three methods."""
        return walk_scores(self, data)

    def score_gaps(self, data: Encoded) -> Floats | None:
        """As `score_tokens` for sequences with gaps, if the family can sum over them exactly; else None.

        Each token's score is given what was seen before it. A gap's is that of not ending there.
        """
        return None

    def state_keys(self, state: State) -> Ints | None:
        """If states are few, a number for each row. Prefixes of one input that share it have one future."""
        return None

    @property
    def parameters(self) -> int | None:
        """How many numbers were fitted, if that is known."""
        return None

    @property
    def conditional(self) -> bool:
        """Whether inputs are needed. A distribution that needs none ignores any that it is given."""
        return False

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        """Each output's length where the input fixes it: one for a label, a step each for tags."""
        return None

    @_unless_a_field
    def tables(self) -> dict[str, pd.DataFrame]:
        """What was learned, as labelled tables by name, for a study's report to draw. Most have none.

        A table with the columns term, context, outcome, odds_ratio, low and high is drawn as intervals,
        one whose rows each sum to one as a heat map, and any other is printed. Put the main rows first.
        """
        return {}

    def to_arrays(self) -> dict[str, Any]:
        """What to save: arrays, JSON values, vocabularies and distributions, in lists and dicts at will."""
        raise SeqprobError(f"To be saved, {type(self).__name__} needs to_arrays and from_arrays.")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        """Rebuild the distribution from what `to_arrays` returned."""
        raise SeqprobError(f"To be loaded, {cls.__name__} needs from_arrays.")

    # Scoring.

    def log_prob(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> Any:
        """The natural log of each sequence's probability, unweighted; one `str` gives a float.

        With `finished=False` the end is left out, which gives the probability of beginning that way.
        A `GAP` is summed over all that it may hold. Where that sum is estimated, a warning gives its error.
        """
        _, data = self._encode(sequences, given)
        if data.given is not None and (lengths := self.fixed_lengths(data.given)) is not None:
            check_lengths(
                data.lengths, lengths if finished else np.minimum(data.lengths, lengths), "sequence"
            )
        scores = gaps.scores_or_warning(self, data)
        if not finished:
            scores = np.where(data.tokens == self.vocabulary.end_id, 0, scores)
        totals = data.totals(scores)
        return float(totals[0]) if isinstance(sequences, str) else totals

    def token_log_probs(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> pd.DataFrame:
        """A row for each token, `END` included: `sequence`, `position`, `symbol` and `log_prob`."""
        import pandas as pd

        corpus, data = self._encode(sequences, given)
        is_symbol = data.tokens != self.vocabulary.end_id
        symbols = np.full(len(data.tokens), END, dtype=object)
        symbols[is_symbol] = np.array(corpus.symbols, dtype=object)[corpus.codes]
        columns = {
            "sequence": np.repeat(np.arange(len(data)), data.lengths),
            "position": data.positions,
            "symbol": pd.Series(symbols, dtype=object),
            "log_prob": gaps.scores_or_warning(self, data),
        }
        table = pd.DataFrame(columns)
        return table if finished else table[is_symbol].reset_index(drop=True)

    def predict_next(
        self, prefix: AnySequence | None = None, *, given: Iterable[Any] | None = None
    ) -> pd.Series:
        """The probability of each outcome after one prefix, indexed by outcome. `given` is a list of one."""
        import pandas as pd

        _, data = self._encode([[] if prefix is None else prefix], given)
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        if data.has_gaps:
            return pd.Series(forecasting.next_outcomes(self, data)[0], index=outcomes, name="probability")
        state = self.start(1, data.given)
        for token in data.tokens[: len(data.tokens) - self.vocabulary.end]:
            state = self.advance(state, np.array([0]), np.array([token], dtype=np.int64))
        return pd.Series(np.exp(self.next_log_probs(state)[0]), index=outcomes, name="probability")

    @_unless_a_field
    def p_values(
        self, sequences: Sequences, held_out: Sequences, *, per_token: bool = True, finished: bool = True
    ) -> Any:
        """How unusual each sequence is beside `held_out`, normal ones that the model was not fitted to.

        Of sequences like those, at most a share α get a value of α or less. Sequences are compared by their
        loss `per_token`, or else by their whole loss, which is higher for long ones. `finished` is as in
        `log_prob`. A conditional model needs corpora with their inputs. One `str` gives a float.
        """
        check_flag("per_token", per_token)
        corpora = [_as_batch(each, self.vocabulary) for each in (sequences, held_out)]
        losses = [0.0 - self.log_prob(corpus, finished=finished) for corpus in corpora]
        for own, corpus in zip(losses, corpora, strict=True) if per_token else ():
            own /= np.maximum(observed_lengths(corpus) + (finished and self.vocabulary.end), 1)
        weights = corpora[1].weights
        if weights.sum() < 19:
            warn(
                f"With {weights.sum():g} held-out sequences no p-value can be as low as 0.05; that takes 19."
            )
        values = conformal_p_values(losses[0], losses[1], weights)
        return float(values[0]) if isinstance(sequences, str) else values

    @_unless_a_field
    def log_odds(self, sequences: Sequences, against: SequenceDistribution, *, finished: bool = True) -> Any:
        """The log of how many times likelier each sequence is under this model than under `against`.

        It is NaN where both find the sequence impossible. `finished` is as in `log_prob`.
        """
        if not isinstance(against, SequenceDistribution):
            raise SeqprobError(f"against must be a fitted model, not {against!r:.60}.")
        if finished and self.vocabulary.end != against.vocabulary.end:
            raise SeqprobError(
                "One of the models predicts an end and the other does not, so their scores differ in kind. "
                "Leave the end out of both: finished=False (--open)."
            )
        corpus = _as_batch(sequences, self.vocabulary)
        with np.errstate(invalid="ignore"):
            odds = self.log_prob(corpus, finished=finished) - against.log_prob(corpus, finished=finished)
        return float(odds[0]) if isinstance(sequences, str) else odds

    def _encode(self, sequences: Sequences, given: Iterable[Any] | None = None) -> tuple[Corpus, Encoded]:
        corpus = _as_batch(sequences, self.vocabulary)
        if given is not None:
            corpus = corpus.replaced(given=as_inputs(given, len(corpus)))
        if self.conditional:
            required(corpus.given, self.covariate_names)
        return corpus, encode(corpus, self.vocabulary)

    # What was not seen.

    @_unless_a_field
    def fill(
        self, sequence: AnySequence, top: int = 1, *, given: Iterable[Any] | None = None
    ) -> list[tuple[Any, float]]:
        """The `top` likeliest completions of one sequence with gaps, best first.

        Each comes with its probability given what was seen. `given` is a list of one input.

        >>> import seqprob as sp
        >>> sp.Markov(pseudocount=0).fit(["mia", "mia", "mea"]).fill(["m", sp.GAP, "a"], top=2)[0][0]
        'mia'
        """
        return filling.fill(self, *self._encode([sequence], given), top)[0]

    @_unless_a_field
    def forecast(
        self,
        prefixes: Sequences,
        outcomes: Iterable[Outcome] | Outcome | None = None,
        horizon: int | None = None,
        *,
        given: Iterable[Any] | None = None,
        seed: int = 0,
    ) -> pd.DataFrame:
        """The chance that each of `outcomes` (unset: every symbol) is still to come after each prefix.

        It looks to the end, or at most `horizon` steps ahead. The columns are `sequence`, `outcome`,
        `probability` and `se`, the standard error, which is 0 unless futures had to be sampled with `seed`.
        `given` has an input for each prefix.

        >>> import seqprob as sp
        >>> visits = sp.Markov(pseudocount=0).fit([["ad", "buy"], ["ad", "ad", "quit"]])
        >>> visits.forecast([["ad"]], ["buy"]).round(6).probability.tolist()
        [0.5]
        """
        import pandas as pd

        data, ids = self._encode(prefixes, given)[1], forecasting.outcome_ids(self.vocabulary, outcomes)
        values, errors = forecasting.forecast(self, data, ids, horizon, seed)
        names = np.array(self.vocabulary.outcomes, dtype=object)[ids]
        columns = {
            "sequence": np.repeat(np.arange(len(data)), len(ids)),
            "outcome": pd.Series(np.tile(names, len(data)), dtype=object),
        }
        return pd.DataFrame(columns | {"probability": values.ravel(), "se": errors.ravel()})

    @_unless_a_field
    def expected_remaining(
        self,
        prefixes: Sequences,
        horizon: int | None = None,
        *,
        given: Iterable[Any] | None = None,
        seed: int = 0,
    ) -> Any:
        """The mean number of symbols still to come after each prefix; one `str` gives a float.

        The other arguments are those of `forecast`. Where futures are sampled, a warning gives the error.
        """
        data = self._encode(prefixes, given)[1]
        values, errors = forecasting.forecast(self, data, np.array([forecasting.REMAINING]), horizon, seed)
        if errors.any():
            warn(
                "The numbers of symbols to come are estimated from sampled futures, with a standard error of "
                f"{errors.mean():.2g} on average, and at most {errors.max():.2g}."
            )
        return float(values[0, 0]) if isinstance(prefixes, str) else values[:, 0]

    # Generation. A sequence includes its prefix, and so does every length. With `given`, a list of
    # inputs, each method returns a list with an entry for each input. In each, a sequence must end in
    # `suffix` and match `pattern` as a whole.

    def sample(
        self,
        n: int = 1,
        *,
        seed: int | None = None,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 10_000,
        allow_unknown: bool = False,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        suffix: AnySequence | None = None,
        pattern: Pattern | None = None,
        exclude: Sequences | None = None,
        unique: bool = False,
        max_tries: int | None = None,
        where: Callable[[Any], Any] | None = None,
    ) -> list[Any]:
        """`n` random sequences, in the form of the training data.

        Each step drops `UNKNOWN`, applies `temperature`, `top_k` and `top_p`, and renormalises. Draws are
        then restricted to those of the right length that end in `suffix`, match `pattern` as a whole,
        satisfy the function `where`, and are not in `exclude` or, with `unique`, drawn already. A rare
        length, suffix or pattern is steered towards. Else `max_tries` failures in a row are an error.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        conditions = Conditions(prompt, suffix, pattern, exclude, unique, where)
        return sampling.sample(prompt, StepRules(temperature, top_k, top_p), conditions, n, seed, max_tries)

    def greedy(
        self,
        *,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
        suffix: AnySequence | None = None,
        pattern: Pattern | None = None,
    ) -> Any:
        """The sequence made by taking the likeliest outcome at each step.

        With a `suffix` or a `pattern`, one such path is kept for each stage of a match, and the best wins.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.greedy(Conditions(prompt, suffix, pattern))

    def beam_search(
        self,
        width: int = 5,
        *,
        top: int = 1,
        length_penalty: float = 0.0,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
        suffix: AnySequence | None = None,
        pattern: Pattern | None = None,
    ) -> list[Any]:
        """Up to `top` pairs of sequence and log-probability, best first, from a beam of `width` prefixes.

        The ranking divides log-probability by the number of tokens to the power `length_penalty`.
        With a `suffix` or a `pattern`, each stage of a match has a beam of its own.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.beam_search(Conditions(prompt, suffix, pattern), width, top, length_penalty)

    def most_likely(
        self,
        top: int = 1,
        *,
        max_nodes: int = 100_000,
        prefix: AnySequence | None = None,
        given: Iterable[Any] | None = None,
        length: int | None = None,
        min_length: int = 0,
        max_length: int = 1_000,
        allow_unknown: bool = False,
        suffix: AnySequence | None = None,
        pattern: Pattern | None = None,
    ) -> list[Any]:
        """Exactly the `top` likeliest sequences, each with its log-probability, best first.

        Only those count that end in `suffix` and match `pattern`. If the proof takes more than `max_nodes`
        prefixes, the best so far come back with a warning.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.most_likely(Conditions(prompt, suffix, pattern), top, max_nodes)

    # The record of the fit.

    @property
    def history(self) -> pd.DataFrame:
        """A row for each iteration or evaluation of the fit; empty if it had none."""
        import pandas as pd

        return pd.DataFrame(list(self.details.history))

    @property
    def sweep(self) -> pd.DataFrame:
        """A row for each fit that a `Search` tried; empty if this distribution came from none."""
        import pandas as pd

        return pd.DataFrame(list(self.details.sweep))

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the fit, which then returned its best model so far."""
        return self.details.interrupted

    def annotated(self, **details: Any) -> Self:
        """A copy with these `details` changed."""
        changed = copy.copy(self)
        vars(changed)["details"] = replace(self.details, **details)
        return changed

    def save(self, path: PathLike) -> None:
        """Write one file that `load` reads. If that fails, an older file there stays whole."""
        values.save(self, path)


def _as_batch(sequences: Sequences, vocabulary: Vocabulary) -> Corpus:
    return as_corpus([sequences] if isinstance(sequences, str) else sequences, vocabulary.unit)


@contents.register
def _contents(fitted: SequenceDistribution) -> list[Any]:
    """What it saves if it can be saved, which leaves out caches and the record of the fit."""
    can_save = type(fitted).to_arrays is not SequenceDistribution.to_arrays
    return [type(fitted), fitted.vocabulary, fitted.to_arrays() if can_save else vars(fitted)]


def load(
    path: PathLike,
    *,
    classes: Iterable[type[SequenceDistribution]] = (),
    build: Callable[[int], Any] | Sequence[Callable[[int], Any]] | None = None,
) -> SequenceDistribution:
    """Open a saved distribution. No code comes from the file; list classes of your own in `classes`.

    `build` is the function that a `TorchModel` was made with, or a list of those in a mixture.
    """
    fitted = values.restore(path, known_classes(classes), values.as_builds(build) or [])
    if not isinstance(fitted, SequenceDistribution):
        raise SeqprobError(f"{path} holds no distribution; load a file that `save` wrote.")
    return fitted


def known_classes(own: Iterable[type] = ()) -> dict[str, type]:
    return {kind.__name__: kind for kind in [*shipped_subclasses(SequenceDistribution), *own]}


def shipped_subclasses(base: type[Any]) -> Iterator[type[Any]]:
    """The descendants of `base` that seqprob itself defines, so that no table has to list them."""
    return (kind for kind in descendants(base) if kind.__module__.startswith("seqprob."))


def descendants(base: type[Any]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__():
        yield kind
        yield from descendants(kind)

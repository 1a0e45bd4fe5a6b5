"""The interface that every model implements, and all that follows from its three methods."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from seqprob.data.changing import check_lag
from seqprob.data.corpus import Corpus, Sequences, as_corpus
from seqprob.data.encoded import Encoded, are_finished, encode, observed_lengths
from seqprob.data.inputs import check_lengths, inputs_for, required
from seqprob.data.symbols import END, AnySequence, Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.inference import forecasting, gaps, long_run, sampling, search
from seqprob.inference.conditions import Conditions, Pattern
from seqprob.inference.drawing import StepRules
from seqprob.inference.draws import Draws
from seqprob.inference.forecast_table import as_table, figures
from seqprob.inference.prompt import DRAWING, make_prompt
from seqprob.inference.stepping import State, walk_scores
from seqprob.io import model_file
from seqprob.io.writing import PathLike
from seqprob.metrics.evaluation import evaluation
from seqprob.metrics.likelihood import conformal_p_values
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.digest import contents, is_shipped
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.habits import checking_calls, refuse_name
from seqprob.utils.validation import check_flag

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Details:
    """The record of a fit. It is saved with the distribution, and does not affect its probabilities."""

    settings: str = ""  # the model that was fitted, as a Python call
    reading: Mapping[str, Any] = field(default_factory=dict)  # the options that read the training file
    history: Sequence[Mapping[str, Any]] = ()
    sweep: Sequence[Mapping[str, Any]] = ()
    interrupted: bool = False
    lag: int = 1  # of the training data's changing covariates, which lists in `given` get too
    ran_out_of_time: bool = False  # whether max_seconds ended its training; not saved
    training: Corpus | None = field(default=None, compare=False, repr=False)  # neither saved nor pickled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"training": None}


class SequenceDistribution(ABC):
    """A probability distribution over sequences, defined by the next outcome after any prefix.

    `Model.fit` returns one, and it never changes afterwards. Whatever its family, it can score sequences,
    generate them, fill their gaps and forecast how they go on.

    Logs are natural, and an impossible event has the log-probability `-inf`. The end of a sequence is
    predicted like any symbol, and counts as a token. If the vocabulary has no end, a probability is that of
    a prefix. A string is split into symbols by the vocabulary's `unit`, and is an error if the training data
    came as lists. A symbol outside the vocabulary scores as `UNKNOWN` with a warning, or is an error if the
    vocabulary has no `UNKNOWN`.

    A subclass sets `vocabulary` and writes three methods, `start`, `next_log_probs` and `advance`, from
    which all the others follow. It may add a faster `score_tokens`, and `to_arrays` with `from_arrays` so
    that it can be saved. `testing.check_distribution` tests such a class.

    Attributes:
        vocabulary: The outcomes that it predicts, and their ids.
        details: The record of the fit. Its `settings` is the model that was fitted, written as a Python call,
            and its `reading` holds the options that read the training file. `history`, `sweep` and
            `interrupted` give the rest.
        covariate_names: The covariates that each input must hold, if any.

    Examples:
        A fair coin that is tossed for ever. Its state needs only the number of rows.

        >>> import seqprob as sp
        >>> import numpy as np
        >>> class Coin(sp.SequenceDistribution):
        ...     vocabulary = sp.Vocabulary("HT", end=False, unknown=False)
        ...     def start(self, n, given=None):
        ...         return n
        ...     def next_log_probs(self, state):
        ...         return np.log(np.full((state, 2), 0.5))
        ...     def advance(self, state, rows, outcomes):
        ...         return len(rows)
        >>> np.exp(Coin().log_prob(["H", "HTH"])).round(3).tolist()
        [0.5, 0.125]
        >>> Coin().sample(length=4, pattern="H*")
        ['HHHH']
    """

    vocabulary: Vocabulary
    details = Details()
    covariate_names: tuple[str, ...] = ()
    sees_times = False  # whether a symbol's score is given the time at which it came
    holds_absorbing = False  # whether `score_gaps` leaves out the fillings that leave an absorbing state
    _plot: ClassVar[Callable[[SequenceDistribution], Figure]]  # set by the report, which is a higher layer

    @abstractmethod
    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        """The state of `n` empty prefixes.

        A state is any object that stands for a batch of prefixes, its rows. Only the class's own methods
        look inside it.

        Args:
            n: The number of rows.
            given: An input for each row, or None if there are no inputs.
        """

    @abstractmethod
    def next_log_probs(self, state: State) -> Floats:
        """The log-probability of each outcome after each prefix of a state.

        Args:
            state: A state from `start` or `advance`.

        Returns:
            A float64 array of shape (rows, outcomes), in the order of `vocabulary.outcomes`. Each row's
            probabilities sum to one, even after a prefix that is impossible.
        """

    @abstractmethod
    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        """A new state, whose row `i` is the old row `rows[i]` followed by `outcomes[i]`.

        Args:
            state: A state from `start` or `advance`. It must be left unchanged.
            rows: For each new row, the old row that it extends. Rows may be repeated, dropped or reordered.
            outcomes: For each new row, the id of the outcome that is appended.
        """

    # What a family may add.

    def score_tokens(self, data: Encoded) -> Floats:
        """The log-probability of each token, given the tokens before it.

        By default it steps through `start`, `next_log_probs` and `advance`. A family may override it for
        speed, and must then agree with those, even after an impossible token.

        Args:
            data: Encoded sequences with no gaps.

        Returns:
            A flat float64 array, aligned with `data.tokens`.
        """
        return walk_scores(self, data)

    def score_gaps(self, data: Encoded) -> Floats | None:
        """The same as `score_tokens` for sequences with gaps, in a family that can sum over them exactly.

        Each token is scored given the observed tokens before it. A gap's own score is the log-probability
        that the sequence does not end there.

        Args:
            data: Encoded sequences, in which a gap has the id `vocabulary.gap_id`.

        Returns:
            A flat float64 array, aligned with `data.tokens`. None, the default, leaves the sum to seqprob,
            which enumerates the fillings or estimates their sum.
        """
        return None

    def state_keys(self, state: State) -> Ints | None:
        """An integer for each row of a state, shared only by prefixes that have the same future.

        In a family with few states, such as a Markov chain, this lets sums over gaps, patterns and futures
        merge prefixes, which keeps them exact and quick. Keys are compared only among rows of one input.

        Args:
            state: A state from `start` or `advance`.

        Returns:
            An array of shape (rows,). None, the default, means that prefixes are never merged.
        """
        return None

    def parameter_draws(self) -> Draws | None:
        """Copies of this distribution whose parameters vary as the error of its fit does.

        A figure's spread over the copies is its standard error, which is how `forecast` gets intervals.

        Returns:
            A named pair: `members`, the copies, and `freedom`, the number of independent units less one. Each
            call gives the same draws. None, the default, means that the error is not known.
        """
        return None

    @property
    def parameters(self) -> int | None:
        """How many numbers were fitted, or None if that is not known."""
        return None

    @property
    def conditional(self) -> bool:
        """Whether each sequence needs an input. If not, any inputs that are given are ignored."""
        return False

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        """The length of each output, if the input fixes it, as it does for a label or for tags.

        Args:
            given: A list of inputs.

        Returns:
            An integer for each input. None, the default, means that inputs do not fix the length.
        """
        return None

    def tables(self) -> dict[str, pd.DataFrame]:
        """What the model learned, as labelled tables, if its family can be read that way.

        A study's report draws them. A table with the columns `term`, `context`, `outcome`, `odds_ratio`,
        `low` and `high` is drawn as intervals, one whose rows each sum to one as a heat map, and any other
        is printed. The report shows only the first rows, so a family puts its main rows first.

        Returns:
            A dict of DataFrames by name, which is empty by default.
        """
        return {}

    def to_arrays(self) -> dict[str, Any]:
        """What `save` stores, apart from the vocabulary and `details`.

        Returns:
            A dict of arrays, JSON values, vocabularies and distributions, which may be nested in lists and
            dicts.
        """
        raise SeqprobError(f"To be saved, {type(self).__name__} needs to_arrays and from_arrays.")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        """Rebuild a distribution that was saved.

        Args:
            arrays: What `to_arrays` returned.
            vocabulary: The saved distribution's vocabulary.
        """
        raise SeqprobError(f"To be loaded, {cls.__name__} needs from_arrays.")

    # Scoring.

    def log_prob(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> Any:
        """The natural log of each sequence's probability.

        A `GAP` is summed over all that it may hold. If that sum has to be estimated, a warning gives its
        standard error.

        Args:
            sequences: A corpus, a list of sequences, or one string. A list is always a batch, so one
                sequence of symbols is written `[["log in", "pay"]]`.
            given: An input for each sequence. None uses the corpus's own inputs, if it has any.
            finished: Whether the sequences end here, unless the corpus says otherwise. False leaves out the
                end, which gives the probability that a sequence begins this way. A sequence whose end is in
                doubt is scored so too, and one of which more will come also pays for not ending.

        Returns:
            A float64 array with a number for each sequence, or a float for one string. A corpus's weights
            are not applied.

        Examples:
            >>> import seqprob as sp
            >>> import numpy as np
            >>> fitted = sp.Empirical().fit(["an", "ann", "ann", "bo"])
            >>> np.exp(fitted.log_prob(["an", "ann", "nan"])).round(3).tolist()
            [0.25, 0.5, 0.0]
            >>> np.exp(fitted.log_prob(["an"], finished=False)).round(3).tolist()
            [0.75]
        """
        _, data = self._encode(sequences, given)
        if data.given is not None and (lengths := self.fixed_lengths(data.given)) is not None:
            check_lengths(
                data.lengths, lengths if finished else np.minimum(data.lengths, lengths), "sequence"
            )
        scores = gaps.scores_or_warning(self, data)
        if not finished:
            scores = np.where(data.tokens == self.vocabulary.end_id, 0, scores)
        totals = data.totals(scores) + (gaps.going_on(self, data) if finished else 0)
        return float(totals[0]) if isinstance(sequences, str) else totals

    @inherit_arguments(log_prob)
    def token_log_probs(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> pd.DataFrame:
        """The log-probability of each token, given the observed tokens before it.

        Args:
            finished: Whether the sequences end here. False leaves out the rows for `END`.

        Returns:
            A DataFrame with a row for each token. Its columns are `sequence` and `position`, which count
            from 0, `symbol`, as it was written, and `log_prob`.
        """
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
        """The probability of each outcome after one prefix.

        Args:
            prefix: One sequence, which may have gaps. None is the empty prefix.
            given: A list that holds the prefix's one input, or None if there is no input.

        Returns:
            A Series of probabilities that sum to one, indexed by outcome.
        """
        import pandas as pd

        _, data = self._encode([[] if prefix is None else prefix], given)
        outcomes = pd.Index(self.vocabulary.outcomes, dtype=object, name="outcome")
        return pd.Series(forecasting.after_prefix(self, data), index=outcomes, name="probability")

    @inherit_arguments(log_prob)
    def p_values(
        self, sequences: Sequences, held_out: Sequences, *, per_token: bool = True, finished: bool = True
    ) -> Any:
        """How unusual each sequence is among normal ones, as a conformal p-value.

        The p-value is (1 + k) / (1 + n), where k of the n held-out sequences have at least as high a loss.
        Of new sequences from the same source, on average at most a share α get a value of α or less, however
        poor the model is.

        Args:
            sequences: A corpus, a list of sequences, or one string. A conditional model needs a corpus with
                inputs, here and in `held_out`.
            held_out: Normal sequences that the model was not fitted to. A corpus's weights count. It takes
                19 for a p-value to be as low as 0.05.
            per_token: Whether to compare losses per token. False compares whole losses, which also flags
                long sequences.

        Returns:
            An array with a p-value for each sequence, or a float for one string.
        """
        check_flag("per_token", per_token)
        corpus, normal = _as_batch(sequences, self.vocabulary), _as_batch(held_out, self.vocabulary)

        def losses(part: Corpus) -> Floats:
            totals = 0.0 - self.log_prob(part, finished=finished)
            tokens = observed_lengths(part) + (finished and self.vocabulary.end) * are_finished(part)
            return totals / np.maximum(tokens, 1) if per_token else totals

        values = conformal_p_values(losses(corpus), losses(normal), normal.weights)
        if (count := normal.weights.sum()) < 19:
            warn(f"With {count:g} held-out sequences no p-value can be as low as 0.05; that takes 19.")
        return float(values[0]) if isinstance(sequences, str) else values

    def log_odds(self, sequences: Sequences, against: SequenceDistribution, *, finished: bool = True) -> Any:
        """The log of how many times likelier each sequence is under this distribution than under another.

        Args:
            sequences: A corpus, a list of sequences, or one string. A conditional model needs a corpus with
                inputs.
            against: The other fitted distribution.
            finished: Whether the sequences end here. False leaves out the end, which is needed if only one
                of the two distributions predicts an end.

        Returns:
            An array with a number for each sequence, or a float for one string. It is NaN where both
            distributions find the sequence impossible.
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

    def evaluate(self, test: Sequences, *, train: Sequences | None = None) -> pd.Series:
        """The fit's main figures, as in a study's table.

        Args:
            test: The sequences to score. A corpus's weights count.
            train: The training data. None uses what `fit` was given, which a saved model no longer has.

        Returns:
            A Series with the `log_likelihood`, `nats_per_token` and `perplexity` of `test`; `bound_nats`, the
            lowest loss that any model can reach on the training data; and `novelty`, the chance that a draw
            is no training sequence. A figure that does not apply is NaN.
        """
        known = self.details.training if train is None else _as_batch(train, self.vocabulary)
        return evaluation(self, _as_batch(test, self.vocabulary), known)

    def _encode(self, sequences: Sequences, given: Iterable[Any] | None = None) -> tuple[Corpus, Encoded]:
        corpus = _as_batch(sequences, self.vocabulary)
        if given is not None:
            corpus = corpus.with_given(inputs_for(self, given, len(corpus)))
        if self.conditional:
            required(corpus.given, self.covariate_names)
        for name in sorted({*corpus.paths} & {*self.covariate_names}):
            check_lag(name, corpus.lag, self.details.lag)
        corpus.warn_if_held(self.covariate_names, corpus.lengths + (corpus.lag > 0))
        return corpus, encode(corpus, self.vocabulary)

    # Gaps and forecasts.

    def fill(
        self, sequence: AnySequence, top: int = 1, *, given: Iterable[Any] | None = None
    ) -> list[tuple[Any, float]]:
        """The likeliest completions of one sequence with gaps.

        A gap is never filled with `UNKNOWN`. If there are too many completions to prove which are the
        likeliest, the best that were found come back with a warning.

        Args:
            sequence: A list of symbols, with `GAP` for each one that was not observed.
            top: The most completions to return.
            given: A list that holds the sequence's one input, or None if there is no input.

        Returns:
            A list of (completion, probability) pairs, best first. Each probability is conditional on the
            observed symbols.

        Examples:
            >>> import seqprob as sp
            >>> fitted = sp.Empirical().fit(["mia", "mia", "mia", "mea", "max"])
            >>> [(name, round(p, 3)) for name, p in fitted.fill(["m", sp.GAP, "a"], top=2)]
            [('mia', 0.75), ('mea', 0.25)]
        """
        if not (corpus := _as_batch([sequence], self.vocabulary)).gap_count:
            warn("The sequence has no gap to fill. Mark each with GAP, as in ['m', sp.GAP, sp.GAP, 'a'].")
        return gaps.fill(self, *self._encode(corpus, given), top)[0]

    def forecast(
        self,
        prefixes: Sequences,
        outcomes: Iterable[Outcome] | Outcome | None = None,
        horizon: int | None = None,
        *,
        given: Iterable[Any] | None = None,
        seed: int = 0,
        interval: float | None = 0.95,
    ) -> pd.DataFrame:
        """The probability that an outcome is still to come after each prefix.

        Occurrences inside the prefix do not count. The result is exact if the possible futures are few, or
        pass through few states as a chain's do. Otherwise it is estimated from sampled futures. All outcomes
        share that work. A prefix of probability zero gets NaN and a warning.

        Args:
            prefixes: Unfinished sequences, as a corpus, a list or one string. They may have gaps. If a corpus
                has open cases, each one's chance of having ended and its silence count too.
            outcomes: One outcome, or a list of them. `END` asks whether the sequence ends within the
                horizon. None stands for every symbol.
            horizon: How many steps to look ahead. None looks to the end, so a model with no end needs a
                horizon unless its input fixes the length.
            given: An input for each prefix. None uses the corpus's own inputs, if it has any. A covariate
                that changes has a list: its value at each symbol so far, and then any future values. After
                those, the last is held, with a warning.
            seed: The seed for sampled futures.
            interval: The confidence level of the intervals. None leaves them empty, which is quicker.

        Returns:
            A DataFrame with a row for each prefix and outcome, and these columns.

            - `sequence`, which counts from 0; `id`, the corpus's name for it, or None; and `outcome`.
            - `probability`: the forecast.
            - `se`, `low`, `high`: its standard error and interval, which include the error of the fit. They
              are NaN if that is not known, as for a family with no `parameter_draws`.
            - `monte_carlo_se`: the part of the error that is due to sampled futures; 0 if there were none.

        Examples:
            >>> import seqprob as sp
            >>> visits = sp.Markov(pseudocount=0).fit([["ad", "buy"], ["ad", "ad", "quit"]] * 50)
            >>> table = visits.forecast([["ad"]], ["buy", "ad"])
            >>> table[["outcome", "probability", "low", "high"]].round(1)
              outcome  probability  low  high
            0     buy          0.5  0.4   0.6
            1      ad          0.3  0.3   0.4
        """
        _, data = self._encode(prefixes, given)
        ids = forecasting.outcome_ids(self.vocabulary, outcomes)
        found = figures(
            self, data, lambda fit, *how: forecasting.forecast(fit, data, ids, horizon, *how), seed, interval
        )
        return as_table(data, ids, found)

    @inherit_arguments(forecast)
    def expected_remaining(
        self,
        prefixes: Sequences,
        horizon: int | None = None,
        *,
        given: Iterable[Any] | None = None,
        seed: int = 0,
    ) -> Any:
        """The mean number of symbols that are still to come after each prefix.

        It is computed as in `forecast`. If futures had to be sampled, a warning gives the standard error.

        Args:
            horizon: The most steps to count. None counts to the end, so a model with no end needs a horizon
                unless its input fixes the length.

        Returns:
            An array with a number for each prefix, or a float for one string.
        """
        values = forecasting.remaining(self, self._encode(prefixes, given)[1], horizon, seed)
        return float(values[0]) if isinstance(prefixes, str) else values

    def entropy_rate(
        self,
        *,
        given: Iterable[Any] | None = None,
        allow_unknown: bool = False,
        length: int = 2_000,
        seed: int = 0,
    ) -> float:
        """How unpredictable a model with no end is in the long run, in nats a symbol.

        It is exact if the model passes through few enough states, as chains and context trees do. Otherwise
        it is estimated from sampled runs, and a warning gives the standard error.

        Args:
            given: A list that holds one input, or None if there is no input.
            allow_unknown: Whether `UNKNOWN` counts as a symbol. If not it is dropped, as in `sample`.
            length: The number of symbols in each sampled run. Its first half is not counted.
            seed: The seed for sampled runs.
        """
        return long_run.entropy_rate(self, self._encode([[]], given)[1].given, allow_unknown, length, seed)

    # Generation.

    @checking_calls()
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
        """Draw random sequences.

        Each step drops `UNKNOWN`, applies `temperature`, `top_k` and `top_p` in that order, and renormalises.
        A draw that fails a condition on the whole sequence is discarded, so those that pass keep their exact
        odds. If a length, suffix or pattern is rare, the draws are guided towards it, with a warning if that
        makes their odds approximate.

        Args:
            n: How many sequences to draw, for each input if there are inputs.
            seed: The same seed and arguments give the same draws. None gives new ones on each call.
            prefix: One sequence to continue, with no gaps. The result includes it, and every length counts
                it. A prefix of probability zero is an error, or a warning if the model has no end. None
                starts from nothing.
            given: A list of inputs, or a corpus that has them. The result is then a list with an entry for
                each input. None means that there are no inputs.
            length: The exact number of symbols. None lets the model end the sequence, so a model with no end
                needs a length, unless its input fixes one or a sequence is a single label.
            min_length: The fewest symbols.
            max_length: The number of symbols at which a sequence is cut off, with a warning. An exact length
                overrides it.
            allow_unknown: Whether `UNKNOWN` may be generated. In a string it is written as the replacement
                character, U+FFFD.
            temperature: Raises each probability of a step to the power 1 / `temperature`. Values below 1
                give more typical sequences, and values above 1 more varied ones. It must be above 0.
            top_k: Keeps only this many of the likeliest outcomes at each step. None keeps all.
            top_p: Keeps the fewest likeliest outcomes that make up this share of the probability that
                `top_k` has left. None keeps all.
            suffix: Symbols that the sequence must end in. None allows any ending.
            pattern: A regular expression that the whole sequence must match, so write `.*ann.*` for
                "contains ann". A list is matched with spaces between its symbols. None allows any sequence.
            exclude: A corpus or list of sequences that must not be drawn. None excludes nothing.
            unique: Whether the draws for one input must all differ.
            max_tries: How many draws in a row may fail the conditions before that is an error. It is checked
                after each batch. None allows about a million tokens' worth, or less for more than 200
                outcomes, and at least 2,000 draws.
            where: A function of one sequence, which returns true for those to keep. None keeps all.

        Returns:
            A list of `n` sequences, which are strings or lists as the training data's were.

        Examples:
            >>> import seqprob as sp
            >>> names = sp.datasets.names()
            >>> fitted = sp.NGram(n=3).fit(names)
            >>> fitted.sample(3, seed=0)
            ['gwefamoko', 'offa', 'van']
            >>> fitted.sample(3, seed=0, prefix="ma", suffix="ia", exclude=names, unique=True)
            ['marecia', 'markatria', 'marisharia']
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown, DRAWING)
        conditions = Conditions(prompt, suffix, pattern, exclude, unique, where)
        return sampling.sample(prompt, StepRules(temperature, top_k, top_p), conditions, n, seed, max_tries)

    @inherit_arguments(sample)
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
        """The sequence that takes the likeliest outcome at each step.

        That need not be the likeliest sequence, which `most_likely` finds. With a `suffix` or a `pattern`,
        one greedy path is kept for each stage of a match, and the best one that matches is returned.

        Args:

        Returns:
            One sequence, which is a string or a list as the training data's were.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.greedy(Conditions(prompt, suffix, pattern))

    @inherit_arguments(sample)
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
        """Likely sequences, from a search that keeps the best `width` prefixes at each step.

        With a `suffix` or a `pattern`, each stage of a match has a beam of its own.

        Args:
            width: How many unfinished prefixes to keep. A width of 1 is greedy search.
            top: The most sequences to return.
            length_penalty: Sequences are ranked by their log-probability divided by their number of tokens
                to this power. 0 favours short ones, and 1 ranks by the mean per token.

        Returns:
            A list of (sequence, log-probability) pairs, best first. The log-probability is what `log_prob`
            gives, with the prefix and with no penalty.
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.beam_search(Conditions(prompt, suffix, pattern), width, top, length_penalty)

    @inherit_arguments(sample)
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
        """The likeliest sequences, found by an exact search.

        Args:
            top: How many sequences to return. There are fewer if fewer are possible.
            max_nodes: The most prefixes to expand for each input. If the search needs more, the best
                sequences so far come back with a warning.

        Returns:
            A list of (sequence, log-probability) pairs, best first. The log-probability is what `log_prob`
            gives, with the prefix.

        Examples:
            >>> import seqprob as sp
            >>> fitted = sp.Empirical().fit(["ada"] * 3 + ["amy"] * 2 + ["bo"] * 4)
            >>> [name for name, _ in fitted.most_likely(2)]
            ['bo', 'ada']
            >>> [name for name, _ in fitted.most_likely(2, pattern=".*y")]
            ['amy']
        """
        prompt = make_prompt(self, given, prefix, length, min_length, max_length, allow_unknown)
        return search.most_likely(Conditions(prompt, suffix, pattern), top, max_nodes)

    # The record of the fit.

    def plot(self) -> Figure:
        """A matplotlib figure of its `tables()` or, if it has none, of its draws and its `history`."""
        return self._plot()

    def __repr__(self) -> str:
        name = self.details.settings or type(self).__name__
        return f"<{name:.150}, fitted: {len(self.vocabulary):,} outcomes>"

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if is_shipped(cls):  # or `dataclass` would write one that lists every array
            cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    if not TYPE_CHECKING:  # so that mypy still finds a wrong name
        __getattr__ = refuse_name

    @property
    def history(self) -> pd.DataFrame:
        """A DataFrame with a row for each iteration or evaluation of the fit, empty if it had none."""
        import pandas as pd

        return pd.DataFrame(list(self.details.history))

    @property
    def sweep(self) -> pd.DataFrame:
        """A DataFrame with a row for each fit that a `Search` tried, empty if there was no search."""
        import pandas as pd

        return pd.DataFrame(list(self.details.sweep))

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the fit, which then returned its best model so far, with a warning."""
        return self.details.interrupted

    def annotated(self, **details: Any) -> Self:
        """A copy whose record of the fit is changed.

        Args:
            **details: New values for fields of `details`. To give the report a learning curve, a family's
                `estimate` sets `history` to a list of dicts, each with `step` and with `train_nats` or
                `valid_nats`.
        """
        changed = copy.copy(self)
        vars(changed)["details"] = replace(self.details, **details)
        return changed

    def save(self, path: PathLike) -> None:
        """Write the distribution to one file, which `load` reads.

        Args:
            path: The file to write. A file that is already there is replaced, but stays intact if the
                writing fails.
        """
        self.parameter_draws()  # where draws take long to make, `to_arrays` has them only once they are made
        model_file.save(self, path)


def _as_batch(sequences: Sequences, vocabulary: Vocabulary) -> Corpus:
    return as_corpus([sequences] if isinstance(sequences, str) else sequences, vocabulary.unit)


@contents.register
def _contents(fitted: SequenceDistribution) -> list[Any]:
    """For a digest: what would be saved, which omits caches and the record of the fit, and without draws."""
    return [fitted.vocabulary, {name: own for name, own in fitted.to_arrays().items() if name != "draws"}]


def load(
    path: PathLike,
    *,
    classes: Iterable[type[SequenceDistribution]] = (),
    build: Callable[[int], Any] | Sequence[Callable[[int], Any]] | None = None,
) -> SequenceDistribution:
    """Open a distribution that `SequenceDistribution.save` wrote.

    The file holds only arrays and JSON, so opening it runs no code from it.

    Args:
        path: The saved file.
        classes: Any subclasses of `SequenceDistribution` of your own that the file holds.
        build: The function that a `TorchModel` was made with, or a `PyroModel`'s program over steps; or a
            list of them for a mixture of several. None suits every other model.

    Examples:
        >>> import seqprob as sp
        >>> import tempfile
        >>> fitted = sp.Markov().fit(["abab", "abb"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fitted.save(f"{folder}/chain.seqprob")
        ...     loaded = sp.load(f"{folder}/chain.seqprob")
        >>> loaded.log_prob("ab") == fitted.log_prob("ab")
        True
    """
    fitted = model_file.restore(path, known_classes(classes), model_file.as_builds(build) or [])
    if not isinstance(fitted, SequenceDistribution):
        raise SeqprobError(f"{path} holds no distribution; load a file that `save` wrote.")
    warn_if_interrupted(fitted)
    return fitted


def warn_if_interrupted(fitted: SequenceDistribution) -> None:
    if fitted.interrupted:
        warn(
            f"The fit of {fitted.details.settings or type(fitted).__name__} was interrupted, so its "
            "probabilities and effects are those of a part-done fit. Fit it again before you rely on them."
        )


def known_classes(own: Iterable[type] = ()) -> dict[str, type]:
    return {kind.__name__: kind for kind in [*shipped_subclasses(SequenceDistribution), *own]}


def shipped_subclasses(base: type[Any]) -> Iterator[type[Any]]:
    """The descendants of `base` that seqprob itself defines, so that no table has to list them."""
    return (kind for kind in descendants(base) if is_shipped(kind))


def descendants(base: type[Any]) -> Iterator[type[Any]]:
    for kind in base.__subclasses__():
        yield kind
        yield from descendants(kind)

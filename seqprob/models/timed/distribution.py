"""A distribution of symbols, with one of the waits between them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from seqprob.data.corpus import Corpus, Sequences
from seqprob.data.encoded import Encoded, encode
from seqprob.data.inputs import inputs_for
from seqprob.data.symbols import Outcome
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution
from seqprob.inference import forecasting
from seqprob.inference.draws import Draws
from seqprob.inference.forecast_table import as_table, figures
from seqprob.inference.stepping import State
from seqprob.models.timed.futures import Futures
from seqprob.models.timed.past import Features, times_of, waits_of
from seqprob.models.timed.spans import LEVELS, Regression, batches
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_int, check_number

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class TimedDistribution(SequenceDistribution):
    """What `Timed.fit` returns. Spans of time are in days if the log has dates, and else in its own unit.

    Whatever does not mention time, such as `log_prob`, is about the symbols alone.

    Attributes:
        symbols: The fitted model of the symbols.
    """

    vocabulary: Vocabulary
    symbols: SequenceDistribution
    _wait: Regression
    _remaining: Regression | None  # None if sequences have no end
    _table: Mapping[str, Any]
    _starts: Floats  # of some training cases

    def waits(self) -> pd.DataFrame:
        """How long the training cases waited between two symbols, with open cases as censored waits.

        Returns:
            A DataFrame with a row for each pair, the commonest first. Its columns are `from`, `to`, the
            weighted `count` of completed waits, their `median`, and `low` and `high`, between which 80% lie.
        """
        import pandas as pd

        names = np.array(self.vocabulary.outcomes, dtype=object)
        ends = {end: pd.Series(names[self._table[end]], dtype=object) for end in ("from", "to")}
        return pd.DataFrame({**self._table, **ends})

    @inherit_arguments(SequenceDistribution.token_log_probs)
    def token_log_probs(
        self, sequences: Sequences, *, given: Iterable[Any] | None = None, finished: bool = True
    ) -> pd.DataFrame:
        """The log-probability of each token, and of the wait before it.

        Args:

        Returns:
            The table of `SequenceDistribution.token_log_probs`, with the column `wait_log_prob`. That is the
            log of a probability for a tie, and else of a density for each unit of time. It is NaN for a
            sequence's first symbol, for `END`, and for sequences without times.
        """
        corpus, data = self._encode(sequences, given)
        table = super().token_log_probs(corpus, finished=finished)
        scores = np.full(len(table), np.nan)
        if "event_times" in data.by_step:
            check_unit(data, self._wait.features.is_dated)
            events, components = data.without_end(), self._wait.components
            steps, own = np.flatnonzero(events.positions > 0), np.full(len(events.tokens), np.nan)
            past, waits = self._wait.features.past(events, steps - 1), waits_of(events)[steps]
            for batch in batches(len(steps)):
                weights = self._wait.weights(past.take(batch), events.tokens[steps[batch]])
                own[steps[batch]] = np.log(np.sum(weights * components.likelihoods(waits[batch]), axis=1))
            own[steps] -= np.log(components.tick) * (waits > components.tick / 2)
            scores[data.tokens != self.vocabulary.end_id if finished else slice(None)] = own
        return table.assign(wait_log_prob=scores)

    def remaining_time(self, running: Corpus, *, seed: int = 0) -> pd.DataFrame:
        """How long it will be until each case's last event. That is 0 if the case has ended.

        If the corpus says until when it was observed, the time counts from then, and allows for each case's
        silence. Otherwise it counts from the case's latest event.

        Args:
            running: A corpus with times.
            seed: The seed for the sampled futures of silent cases.

        Returns:
            A DataFrame with a row for each case. Its columns are `id`, or the row's number, `median`, `mean`,
            and `low` and `high`, between which the time falls with a chance of 80%. Those are the model's 10%
            and 90% quantiles of the time itself, and no error bar of the median.
        """
        import pandas as pd

        corpus, data = self._encode(running)
        found = self.remaining_figures(data, seed)
        ids = np.arange(len(corpus)) if corpus.ids is None else corpus.ids
        return pd.DataFrame({"id": ids} | {name: found[name] for name in ("median", "mean", "low", "high")})

    def remaining_figures(self, data: Encoded, seed: int) -> dict[str, Floats]:
        if self._remaining is None:
            raise SeqprobError("This model predicts no end, so it has no remaining time.")
        found = self._futures(data, seed).remaining(self._remaining)
        return dict(zip([*LEVELS, "mean"], found.T, strict=True))

    @inherit_arguments(SequenceDistribution.forecast)
    def forecast(
        self,
        prefixes: Sequences,
        outcomes: Iterable[Outcome] | Outcome | None = None,
        horizon: int | None = None,
        *,
        given: Iterable[Any] | None = None,
        seed: int = 0,
        interval: float | None = 0.95,
        within: float | None = None,
    ) -> pd.DataFrame:
        """The probability that an outcome is still to come after each prefix, or comes within some time.

        Args:
            within: A span of time, which counts from the same moment as in `remaining_time`. `END` then asks
                whether the case's last event is over by then. Futures are sampled. The error of the fit is
                not known, so `se`, `low` and `high` are NaN. None sets no limit.

        Returns:
            The table of `SequenceDistribution.forecast`.
        """
        if within is None:
            return super().forecast(prefixes, outcomes, horizon, given=given, seed=seed, interval=interval)
        _, data = self._encode(prefixes, given)
        ids = forecasting.outcome_ids(self.vocabulary, outcomes)
        return as_table(data, ids, self.figures_within(data, ids, within, horizon, seed))

    def figures_within(
        self, data: Encoded, targets: Ints, within: float, horizon: int | None, seed: int
    ) -> dict[str, Floats]:
        check_number("within", within, at_least=0)
        check_int("horizon", horizon, optional=True)
        futures = self._futures(data, seed)
        return figures(self, data, lambda *_: futures.within(targets, within, horizon), seed, None)

    @inherit_arguments(SequenceDistribution.sample)
    def simulate(
        self, n: int = 1, *, seed: int | None = None, given: Iterable[Any] | None = None, **options: Any
    ) -> Corpus:
        """Draw a log: random sequences, with the time of each event. Each begins when a training case did.

        Args:
            given: A list of inputs, or a corpus that has them. None means that there are no inputs.
            **options: The other options of `sample`, such as `length`.
        """
        given = given.given if isinstance(given, Corpus) else given
        inputs = None if given is None else inputs_for(self, given)
        drawn = self.sample(n, seed=seed, given=inputs, **options)
        rows = drawn if inputs is None else [row for own in drawn for row in own]
        log = Corpus(rows, unit=self.vocabulary.unit, end=self.vocabulary.end, finished=True)
        log = log if inputs is None else log.with_given([each for each in inputs for _ in range(n)])
        rng = np.random.default_rng(seed).spawn(1)[0]
        times = np.repeat(rng.choice(self._starts, len(log)), log.lengths)
        events = encode(log.with_event_times(times.copy(), False), self.vocabulary, quiet=True).without_end()
        steps, lefts = events.offsets[:-1][events.lengths > 0], events.lengths[events.lengths > 0]
        past = self._wait.features.past(events, steps)
        while len(going := np.flatnonzero(lefts > 1)):
            steps, lefts, past = steps[going] + 1, lefts[going] - 1, past.take(going)
            waits = self._wait.components.draw(self._wait.weights(past, events.tokens[steps]), rng)
            past = past.then(self._wait.features.ranks[events.tokens[steps]], waits)
            times[steps] += past.elapsed
        return log.with_event_times(times, self._wait.features.is_dated)

    def _futures(self, data: Encoded, seed: int) -> Futures:
        check_int("seed", seed, 0)
        check_unit(data, self._wait.features.is_dated)
        return Futures(self.symbols, self._wait, data, seed)

    # The symbols' model answers all else.

    def start(self, n: int, given: Sequence[Any] | None = None) -> State:
        return self.symbols.start(n, given)

    def next_log_probs(self, state: State) -> Floats:
        return self.symbols.next_log_probs(state)

    def advance(self, state: State, rows: Ints, outcomes: Ints) -> State:
        return self.symbols.advance(state, rows, outcomes)

    def score_tokens(self, data: Encoded) -> Floats:
        return self.symbols.score_tokens(data)

    def score_gaps(self, data: Encoded) -> Floats | None:
        return self.symbols.score_gaps(data)

    def state_keys(self, state: State) -> Ints | None:
        return self.symbols.state_keys(state)

    def parameter_draws(self) -> Draws | None:
        return self.symbols.parameter_draws()

    def fixed_lengths(self, given: Sequence[Any]) -> Ints | None:
        return self.symbols.fixed_lengths(given)

    @property
    def parameters(self) -> int | None:
        """Those of the symbols' model, since a study ranks by the symbols."""
        return self.symbols.parameters

    @property
    def conditional(self) -> bool:
        return self.symbols.conditional

    @property
    def covariate_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys([*self.symbols.covariate_names, *self._wait.features.coding.names]))

    def tables(self) -> dict[str, pd.DataFrame]:
        return self.symbols.tables() | {"waits": self.waits()}

    def to_arrays(self) -> dict[str, Any]:
        return {
            "symbols": self.symbols,
            "features": self._wait.features.saved(),
            "wait": self._wait.saved(),
            "remaining": self._remaining and self._remaining.saved(),
            "table": self._table,
            "starts": self._starts,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], vocabulary: Vocabulary) -> Self:
        features = Features.restored(arrays["features"])
        wait, left = (arrays[k] and Regression.restored(features, arrays[k]) for k in ("wait", "remaining"))
        return cls(vocabulary, arrays["symbols"], wait, left, arrays["table"], arrays["starts"])


def check_unit(data: Encoded, is_dated: bool) -> None:
    times_of(data)
    if data.is_dated != is_dated:
        own, wanted = ("numbers", "dates") if is_dated else ("dates", "numbers")
        raise SeqprobError(
            f"The times of these sequences are {own}, but those of the training data are {wanted}, so their "
            "units may differ. Give both in the same way."
        )

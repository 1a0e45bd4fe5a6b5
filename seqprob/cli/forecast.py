"""The command that forecasts how running cases will go, or tests such forecasts on past ones."""

import math
from typing import Annotated, Any

import numpy as np
from typer import Option

from seqprob.cli.flags import DataFile, ModelFile, Reading, Seed
from seqprob.cli.output import as_line, outcome_names, working, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.encoded import Encoded, encode
from seqprob.distribution import SequenceDistribution
from seqprob.inference import forecasting
from seqprob.inference.forecast_table import figures
from seqprob.models.timed import TimedDistribution
from seqprob.utils.arrays import Floats, Ints
from seqprob.utils.errors import SeqprobError, warn


def forecast(
    model: ModelFile,
    file: DataFile,
    outcomes: Annotated[
        list[str] | None,
        Option(
            "--outcomes",
            "--outcome",
            help="A symbol to forecast, or END. For several, repeat the flag or use commas. "
            "Default: every symbol.",
        ),
    ] = None,
    horizon: Annotated[int | None, Option(help="Look this many steps ahead. Default: to the end.")] = None,
    within: Annotated[
        float | None,
        Option(help="With a Timed model, look this far ahead in time; for dates, in days."),
    ] = None,
    backtest: Annotated[
        bool,
        Option(
            "--backtest",
            help="Test the forecasts instead: cut the sequences short, and compare each "
            "forecast with what happened.",
        ),
    ] = False,
    cut: Annotated[
        int | None,
        Option(
            help="With --backtest, cut each sequence after this many symbols. "
            "Default: at up to 1,000 random places in all."
        ),
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
) -> None:
    """Write the probability that an outcome is still to come, as CSV.

    There is a row for each unfinished sequence and each outcome. If the model predicts an end, the column
    remaining has the mean number of symbols to come, within the horizon if there is one. The standard errors
    se and remaining_se, and the 95% interval from low to high, include the error of the fit, and are empty if
    the model does not know it. monte_carlo_se is the part that is due to sampled futures.

    A Timed model adds remaining_time, the median time until the case's last event, with its mean and its 80%
    interval. Dates count in days, from the time to which the file was observed. With --within, there is no
    column remaining.

    Examples:
        seqprob forecast log.seqprob running.csv --outcome 'Return ER' --horizon 10
        seqprob forecast timed.seqprob running.csv --outcome 'Return ER' --within 30
        seqprob forecast log.seqprob finished.csv --outcome 'Return ER' --backtest
    """
    if cut is not None and not backtest:
        raise SeqprobError("--cut says where a back-test cuts the sequences; add --backtest.")
    saved = SavedModel(model, reading)
    timed = saved.fitted if isinstance(saved.fitted, TimedDistribution) else None
    if within is not None and (backtest or timed is None):
        raise SeqprobError("--within takes a model fitted with --model 'Timed()', and no --backtest.")
    vocabulary, corpus = saved.fitted.vocabulary, saved.read_with_inputs(file)
    names = [str(name) for name in outcome_names(vocabulary.outcomes, vocabulary)]
    typed = [part for text in outcomes or () for part in _parts(text, names, saved)]
    by_name = dict(zip(names, vocabulary.outcomes, strict=True))
    targets = forecasting.outcome_ids(vocabulary, [by_name.get(name, name) for name in typed] or None)
    if backtest:
        from seqprob.checks.backtest import backtest as run_backtest

        with working("Forecasting"):
            asked_for = [vocabulary.outcomes[target] for target in targets]
            print(run_backtest(saved.fitted, corpus, asked_for, horizon, cut=cut, seed=seed))
        return
    data = encode(corpus, vocabulary)
    left: dict[str, Floats] = {}  # what each sequence has left
    with working("Forecasting"):
        if timed and within is not None:
            found = timed.figures_within(data, targets, within, horizon, seed)
        else:
            found, left = _by_steps(saved.fitted, data, targets, horizon, seed)
        if timed and vocabulary.end and "event_times" in data.by_step and not data.has_gaps:
            times = timed.remaining_figures(data, seed)
            left |= {f"remaining_time_{name}".removesuffix("_median"): own for name, own in times.items()}
    rows = np.repeat(np.arange(len(corpus)), len(targets))
    lines = [as_line(sequence, saved.separator) for sequence in corpus]
    numbers = {name: own[:, : len(targets)].ravel() for name, own in found.items()}
    numbers |= {name: own[rows] for name, own in left.items()}
    columns: dict[str, Any] = {
        "sequence": map(lines.__getitem__, rows),
        "outcome": [names[target] for target in targets] * len(corpus),
    }
    columns |= {
        name: ["" if math.isnan(x) else float(f"{x:.9g}") for x in own] for name, own in numbers.items()
    }
    write_table(corpus, rows.tolist(), columns)


def _by_steps(
    fitted: SequenceDistribution, data: Encoded, targets: Ints, horizon: int | None, seed: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """The outcomes' figures, and those of the number of symbols to come."""

    def table(ids: Ints) -> dict[str, Floats]:
        return figures(
            fitted, data, lambda fit, *how: forecasting.forecast(fit, data, ids, horizon, *how), seed
        )

    if not fitted.vocabulary.end:
        return table(targets), {}
    try:
        found = table(np.append(targets, forecasting.REMAINING))
    except forecasting.StillGoing as error:  # the outcomes' probabilities may converge without an end
        found = {k: np.column_stack([own, np.full(len(own), np.nan)]) for k, own in table(targets).items()}
        warn(f"remaining is left empty. {error}")
    return found, {"remaining": found["probability"][:, -1], "remaining_se": found["se"][:, -1]}


def _parts(text: str, names: list[str], saved: SavedModel) -> list[str]:
    """One outcome if the text names one, and else a list with commas."""
    for whole in (text, saved.normalised(text)):
        if whole in names:
            return [whole]
    return [text] if "," not in text else [_parts(part.strip(), names, saved)[0] for part in text.split(",")]

"""The command that forecasts how running cases will go, or tests such forecasts on past ones."""

import math
from typing import Annotated, Any

import numpy as np
from typer import Option

from seqprob.cli.flags import DataFile, ModelFile, Reading, Seed
from seqprob.cli.output import as_line, outcome_names, working, write_table
from seqprob.cli.saved import SavedModel
from seqprob.data.encoded import encode
from seqprob.inference import forecasting
from seqprob.inference.forecast_table import figures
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

    Examples:
        seqprob forecast log.seqprob running.csv --outcome 'Return ER' --horizon 10
        seqprob forecast log.seqprob finished.csv --outcome 'Return ER' --backtest
    """
    if cut is not None and not backtest:
        raise SeqprobError("--cut says where a back-test cuts the sequences; add --backtest.")
    saved = SavedModel(model, reading)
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
    with working("Forecasting"):
        asked = np.append(targets, forecasting.REMAINING) if vocabulary.end else targets

        def table(ids: Ints) -> dict[str, Floats]:
            return figures(
                saved.fitted,
                data,
                lambda fit, *how: forecasting.forecast(fit, data, ids, horizon, *how),
                seed,
            )

        try:
            found = table(asked)
        except forecasting.StillGoing as error:  # the outcomes' probabilities may converge without an end
            found = {
                k: np.column_stack([own, np.full(len(own), np.nan)]) for k, own in table(targets).items()
            }
            warn(f"remaining is left empty. {error}")
    rows = np.repeat(np.arange(len(corpus)), len(targets))
    lines = [as_line(sequence, saved.separator) for sequence in corpus]
    numbers = {name: own[:, : len(targets)].ravel() for name, own in found.items()}
    if vocabulary.end:
        numbers |= {"remaining": found["probability"][rows, -1], "remaining_se": found["se"][rows, -1]}
    columns: dict[str, Any] = {
        "sequence": map(lines.__getitem__, rows),
        "outcome": [names[target] for target in targets] * len(corpus),
    }
    columns |= {
        name: ["" if math.isnan(x) else float(f"{x:.9g}") for x in own] for name, own in numbers.items()
    }
    write_table(corpus, rows.tolist(), columns)


def _parts(text: str, names: list[str], saved: SavedModel) -> list[str]:
    """One outcome if the text names one, and else a list with commas."""
    for whole in (text, saved.normalised(text)):
        if whole in names:
            return [whole]
    return [text] if "," not in text else [_parts(part.strip(), names, saved)[0] for part in text.split(",")]

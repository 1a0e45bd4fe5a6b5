"""The ranking of the models, with the user's metrics and what the covariates add."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Ablations, not_fitted
from seqprob.metrics.means import columns_of, digits_for
from seqprob.metrics.paired import DIGITS, Estimate
from seqprob.report.blocks import Block, Section, Sketch, height_for_rows
from seqprob.report.drawing import BLUE, INK, VERMILION, drawing_on, finite_rows, name_rows
from seqprob.report.record import Record, StudyRecord
from seqprob.report.tables import HELD_OUT, Cell, Cells, Lines, table_cells, text_table
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.text import listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

OFF_SCALE = 6  # times the median gap
RANKING = {
    "holdout_ll": ("Holdout log-likelihood", ",.1f"),
    "nats_per_token": ("Nats per token", ".3f"),
    "bits_per_token": ("Bits per token", ".3f"),
    "perplexity": ("Perplexity", ",.2f"),
    "gap": ("Gap to top", ",.3f"),
    "gap_margin": ("± (95%)", ",.3f"),
    "standing": ("Standing", ""),
    "seed_sd": ("Spread over seeds", ".4f"),
    "bleu": ("BLEU", ".1f"),
    "chrf": ("chrF", ".1f"),
    "accuracy": ("Accuracy", ".1%"),
    "novelty": ("Novelty", ".1%"),
    "copied_run": ("Copied run", ".1f"),
    "train_nats": ("Training loss", ".3f"),
    "bound_nats": ("Bound", ".3f"),
    "diagnosis": ("Diagnosis", ""),
    "limited": ("Limited by time", ""),
    "parameters": ("Parameters", ",.0f"),
    "fit_seconds": ("Fit seconds", ",.1f"),
}
DETAILS = ("bits_per_token", "perplexity", "fit_seconds")  # the page has them in another table
ON_THE_PAGE = {name: look for name, look in RANKING.items() if name not in DETAILS}
IN_TEXT = {  # a heading's first word stands above the rest
    "holdout_ll": ("Holdout log-lik.", ",.0f"),
    "nats_per_token": ("Test loss", ".3f"),
    "gap": ("Gap", ",.3f"),
    "gap_margin": ("± (95%)", ",.3f"),
    "seed_sd": ("Seed spread", ".4f"),
    **{name: RANKING[name] for name in ("bleu", "accuracy", "novelty", "copied_run")},
    "train_nats": ("Train loss", ".3f"),
    **{name: RANKING[name] for name in ("bound_nats", "diagnosis")},
}
WIDTH = 80  # of a terminal
ABLATIONS = {
    "without": ("Set beside", ""),
    "nats_per_token": ("With", ".3f"),
    "nats_without": ("Without", ".3f"),
    "gain": ("Gain", ".3f"),
    "gain_margin": ("± (95%)", ".3f"),
}
STANDINGS = {  # by whether a row is recommended, and whether it is tied with the top row
    (True, True): "recommended, tied",
    (True, False): "recommended",
    (False, True): "tied",
    (False, False): None,
}

# By the heading of a column of the ranking.
COLUMNS = {
    "Holdout log-likelihood": "The log of the probability of all the test data. Higher is better.",
    "Nats per token": "The test loss: minus that, over the number of tokens.",
    "Bound": "The lowest training loss that any model can reach: that of memorising the training data.",
    "Copied run": "The mean length of the stretches that a draw copies from the training text.",
    "Spread over seeds": "The standard deviation of the loss, over fits with other random numbers.",
    "BLEU": "How many runs of one to four symbols the outputs share with the references, from 0 to 100.",
    "chrF": "How many runs of one to six characters the outputs share with the references, from 0 to 100.",
    "Diagnosis": "Overfit: it learned noise. Too simple: its fit misses patterns that a better model finds, "
    "however many parameters it has. Balanced: no single model that was tried with the same inputs does "
    "clearly better. Undetermined: the evidence does not say.",
    "Limited by time": "To end within max_seconds, the model was fitted to this share of the training data, "
    "or its training was cut short. It may do better with more time.",
    "Novelty": "The probability that a sequence drawn from the model is not in the training data.",
    "Parameters": "How many numbers were fitted.",
}

# By the call that a row was fitted as.
FAMILIES = {
    "Empirical": "Repeats the training sequences, and nothing else.",
    "Markov": "A Markov chain: the next symbol depends on the last few, as many as its order. Order 0 is "
    "symbol frequencies alone.",
    "NGram": "An n-gram model: a chain that falls back on shorter histories where long ones are rare.",
    "LogLinear": "A regression of the next symbol on named facts about the past.",
    "HMM": "A hidden Markov model: a chain of unseen states, each with its own symbol probabilities.",
    "Automaton": "A hidden Markov model whose next state also depends on the symbol just seen.",
    "BayesianMarkov": "A Markov chain, averaged over the probabilities that the data allows.",
    "BayesianHMM": "A hidden Markov model, averaged over the probabilities that the data allows.",
    "MarkovMixture": "Clusters of sequences, each with its own Markov chain.",
    "LatentClasses": "Kinds of sequence, each with its own model.",
    "PyroModel": "Your own Bayesian model, written in Pyro.",
    "RNN": "A recurrent neural network, such as an LSTM, which carries a summary of the past along.",
    "Transformer": "A neural network that looks back over the past at each step.",
    "Mixture": "A weighted mix of other models.",
    "TorchModel": "Your own neural network, trained by seqprob.",
    "Scorer": "Your own function, which gives each whole sequence a score.",
    "Pretrained": "A language model that was trained elsewhere, on other text.",
    "Tokenised": "A model of other tokens, such as words, scored on the same strings as the rest.",
}


def ranking_section(results: StudyRecord) -> Section:
    noun, cells = results.run["observation"], ranking_cells(results, ON_THE_PAGE)
    yield Block("table", cells)
    yield Block("aside", " ".join([about_nats(results), *_references(results)]))
    yield Block(
        "text",
        "Models are ranked by their loss on the test data. The gap is a model's loss minus the top row's, "
        f"with a 95% interval that compares the two {noun} by {noun}. If that reaches zero, they are tied.",
    )
    yield Sketch(ranking, height_for_rows(len(results.table)))
    if meanings := _meanings(results, cells[0]):
        yield Block("folded", ("What the columns mean", Block("meanings", meanings)))
    if families := _families(results):
        yield Block("folded", ("What these models are", Block("meanings", families)))
    if failed := failures(results):
        yield Block("list", failed)


def about_nats(results: Record) -> str:
    ends = ", or the end of a sequence" if results.run["vocabulary"]["end"] else ""
    return (
        f"A token is one symbol{ends}. The loss, in nats per token, is how surprised a model is by the data: "
        "lower is better, 0 is certainty, and 0.69 is a coin toss."
    )


def _references(results: StudyRecord) -> Iterator[str]:
    """What the columns of novelty and of the bound are to be read against."""
    first = results.table.iloc[0]
    if first.get("holdout_copied_run", math.nan) >= 0:
        yield f"The test text's own copied run is {first['holdout_copied_run']:.1f} symbols."
    elif first["holdout_novelty"] >= 0:
        yield f"Novelty is the chance that a draw is new; {first['holdout_novelty']:.1%} of the test data is."
    if results.run["kind"] == "text":
        yield "In running text the bound says nothing, since memorising costs nothing."
    elif first["bound_nats"] >= 0:
        yield "No training loss can go below the bound."


def _meanings(results: StudyRecord, headings: list[str]) -> dict[str, str]:
    meanings = {heading: COLUMNS[heading] for heading in headings if heading in COLUMNS}
    for column, signature in results.run["signatures"].items():
        if (heading := RANKING[column][0]) in meanings:
            meanings[heading] += f" Its sacrebleu signature is {signature}."
    return meanings


def _families(results: StudyRecord) -> dict[str, str]:
    rows: dict[str, list[str]] = {}
    for name, settings in results.table["settings"].dropna().items():
        rows.setdefault(settings.partition("(")[0], []).append(str(name))
    return {", ".join(rows[family]): words for family, words in FAMILIES.items() if family in rows}


def metrics_section(results: StudyRecord) -> Section:
    if not (cells := metric_cells(results))[1]:
        return
    if results.run["inputs"]:
        drawn = "each model's outputs for the test inputs, from a beam search, and over the references"
    elif results.run["kind"] == "text":
        drawn = "a few passages drawn from each model, and over passages of the test text"
    else:
        drawn = "the sequences drawn from each model, and over the test data"
    yield Block(
        "text",
        f"The mean of each of your functions over {drawn}, with a 95% interval. The metrics have no say in "
        "the ranking or the recommendation.",
    )
    yield Block("table", cells)


def covariates_section(results: StudyRecord) -> Section:
    if (names := results.run["covariates"]) and "twins" in results.evidence:
        ablations = results.evidence["twins"].set_index("model")
        yield Block(
            "text",
            f"Each model that uses {listed(names)}, beside the same model fitted without. Losses are on the "
            "test data, in nats per token. A gain counts only if it is larger than its margin.",
        )
        shown = ablations.assign(gain_margin=ablations["gain_margin"].clip(lower=10**-DIGITS))
        yield Block("table", table_cells(shown, ABLATIONS))


# The tables.


def ranking_text(results: StudyRecord) -> tuple[list[str], list[str]]:
    """The tables as plain text, and paragraphs on them. The gaps are left out if they do not fit."""
    table = results.table
    marks = ["*" if chosen else "=" if tied else "" for chosen, tied in _standings(table)]
    narrow = {name: look for name, look in IN_TEXT.items() if not name.startswith("gap")}
    for columns in (IN_TEXT, narrow):
        headings, rows = ranking_cells(results, columns, metrics=False)
        rows = [
            [Cell(f"{row[0].text} {mark}".rstrip()), *row[1:]] for row, mark in zip(rows, marks, strict=True)
        ]
        text = text_table(headings, rows, WIDTH)
        if max(map(len, text.splitlines())) <= WIDTH:
            break
    legend = {"*": "* Recommended.", "=": "= Tied with the top row."}
    key = [words for mark, words in legend.items() if mark in marks]
    tables = [text]
    paragraphs = [" ".join([*key, "Losses are in nats per token; lower is better.", *_references(results)])]
    if (metrics := metric_cells(results))[1]:  # on their own, since the ranking fills the width
        tables.append(text_table(*metrics, WIDTH))
    if "limited" in table:
        limits = table["limited"].dropna()
        for limit, names in limits.groupby(limits, sort=False).groups.items():
            paragraphs.append(f"Limited by time ({limit}): {', '.join(names)}")
    return tables, paragraphs + failures(results)


def _standings(table: pd.DataFrame) -> Iterator[tuple[bool, bool]]:
    """Whether each row is recommended, and whether it is tied with the top row."""
    is_top = table.index == table.index[0]
    return zip(
        table["recommended"] & (table["nats_per_token"].min() < math.inf),
        table["tied"] & ~is_top & table["gap_margin"].notna(),
        strict=True,
    )


def ranking_cells(
    results: StudyRecord, columns: dict[str, tuple[str, str]] = RANKING, *, metrics: bool = True
) -> Cells:
    """A margin is never shown as zero, which is also how ties are judged. The top row has none."""
    table = results.table
    is_top = table.index == table.index[0]
    shown = table.assign(
        diagnosis=table["diagnosis"].where(table["error"].isna(), "not fitted"),
        bound_nats=table["bound_nats"].where(table["error"].isna()),
        gap_margin=table["gap_margin"].astype(float).clip(lower=10**-DIGITS).mask(is_top),
        standing=[STANDINGS[mark] for mark in _standings(table)],
    )
    headings, rows = table_cells(shown, columns)
    if not metrics:
        return headings, rows
    # The user's metrics go before the size and the time, which matter least.
    costs = {columns[name][0] for name in ("parameters", "fit_seconds") if name in columns}
    at, own = len(headings) - len(costs.intersection(headings)), _metric_columns(results)
    rows = [[*row[:at], *(cells[n] for cells in own.values()), *row[at:]] for n, row in enumerate(rows)]
    return [*headings[:at], *own, *headings[at:]], rows


def failures(results: StudyRecord) -> list[str]:
    """A sentence for each row that has no figures, with the reason."""
    return [not_fitted(name, error) for name, error in results.table["error"].dropna().items()]


def _metric_columns(results: StudyRecord) -> dict[str, list[Cell]]:
    """Each of the user's metrics for each row, under a heading that has the held-out data's."""
    columns = {}
    for name, (real, *drawn) in _metric_cells(results).items():
        if any(each.text for each in drawn):
            columns[f"{name} (held-out: {real.text})" if real.text else f"{name} (mean)"] = drawn
    return columns


def metric_cells(results: StudyRecord) -> Cells:
    """Each model's draws, under a first row for real held-out data."""
    columns = {name: own for name, own in _metric_cells(results).items() if any(c.text for c in own)}
    lines = zip([HELD_OUT, *results.table.index], *columns.values(), strict=True)
    return ["Source", *columns], [[Cell(name), *own] for name, *own in lines if any(c.text for c in own)]


def _metric_cells(results: StudyRecord) -> dict[str, list[Cell]]:
    columns = {}
    for name in results.run["metrics"]:
        values = results.table[columns_of(name)].to_numpy(float)
        means = [Estimate(*values[0, 3:]), *(Estimate(*row) for row in values[:, :3])]
        digits = digits_for(values[:, [0, 3]])
        columns[name] = [
            Cell("" if math.isnan(each.mean) else each.written(digits).replace("-", "−"), float(each.mean))
            for each in means
        ]
    return columns


def ablation_lines(ranking: Ranking, ablations: Ablations) -> Lines:
    """Each model that uses the inputs, beside the same model without them."""
    for aware, blind in ablations:
        if blind.error is None and not (aware.is_limited or blind.is_limited):
            gain = ranking.test_gain(aware, blind)
            yield {
                "model": aware.name,
                "without": blind.name,
                "nats_per_token": ranking.test_nats(aware),
                "nats_without": ranking.test_nats(blind),
                "gain": gain.mean,
                "gain_margin": gain.margin,
            }


# The figure.


@inherit_arguments(drawing_on)
def ranking(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """Each model's gap to the top row, with its paired 95% interval. An arrowhead is off the scale.

    Args:
        results: What `compare` returned.
    """
    table = finite_rows(results.table, "gap")
    shown = on_scale(table)
    reach = float((table["gap"] + table["gap_margin"].fillna(0))[shown].max()) or 1
    left = min(float((table["gap"] - table["gap_margin"].fillna(0))[shown].min()), 0)
    right = reach + 0.22 * (reach - left)
    with drawing_on(ax) as ax:
        for row, (_, model) in enumerate(table.iterrows()):
            colour, marker = (BLUE, "o") if model["tied"] else (VERMILION, "s")
            margin = np.nan_to_num(model["gap_margin"])
            text = f"{model['gap']:z.3f}" if row else "top"
            if row and model["tied"] and np.isfinite(model["gap_margin"]):
                text += " (tied)"
            if model["recommended"]:
                text += ", recommended"
            if shown.iloc[row]:
                ax.errorbar(model["gap"], row, xerr=margin, color=colour, marker=marker, capsize=3, ms=5)
                place, offset, side = model["gap"] + margin, 7, "left"
            else:
                ax.plot(right, row, ">", color=colour, clip_on=False)
                place, offset, side = right, -8, "right"
            ax.annotate(text, (place, row), (offset, 0), textcoords="offset points", ha=side, va="center")
        ax.axvline(0, color=INK, linewidth=0.8)
        ax.set_xlim(left - 0.03 * (right - left), right)
        ax.locator_params("x", nbins=5)
        name_rows(ax, table)
        ax.set_xlabel("Test loss minus the top row's (nats per token)")
        return ax


def on_scale(table: pd.DataFrame) -> pd.Series:
    """Which rows fit on one scale with the contenders. The runner-up and the recommended row always do."""
    reach = table["gap"] + table["gap_margin"].fillna(0)
    behind = reach.iloc[1:]
    if behind.empty:
        return reach.notna()
    limit = OFF_SCALE * max(behind.quantile(0.5, interpolation="lower"), 10**-DIGITS)
    return (table["gap"] <= max(limit, table["gap"].iloc[1])) | table["recommended"] | table["tied"]

"""What the models write: their draws or outputs, how real those look, and how new they are."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.compare.draws import encode_draws
from seqprob.compare.plan import Plan
from seqprob.compare.predictions import references
from seqprob.compare.ranking import Ranking
from seqprob.compare.rows import Role, Row
from seqprob.data.encoded import Encoded, encode
from seqprob.data.inputs import input_kind, open_image
from seqprob.data.kind import are_states, length_shares
from seqprob.metrics.novelty import are_copies
from seqprob.report.blocks import Block, Section, Sketch, height_for_rows
from seqprob.report.drawing import (
    INK,
    drawing_on,
    evidence_of,
    finite_rows,
    keep_within,
    label,
    legend_beside,
    model_styles,
)
from seqprob.report.record import StudyRecord
from seqprob.report.sequences import (
    SHOWN_CHARACTERS,
    as_many_as_fit,
    coloured_names,
    colours_of,
    legend_height,
    name_steps,
    paint_spells,
    sequence_text,
    spell_lines,
    spread,
    stride_of,
    symbol_legend,
)
from seqprob.report.tables import HELD_OUT, Cells, Lines, frames, table_cells
from seqprob.utils.docstrings import inherit_arguments
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import as_text, shortened

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SHOWN_SAMPLES, SHOWN_EXAMPLES, SHOWN_SYMBOLS, LENGTH_BINS = 12, 8, 30, 32
STRIPS, STRIP_STEPS = 20, 80
INPUT_HEIGHT, MOST_FRAMES = 96, 6  # of the picture of an input
NEWNESS = {
    "novelty": ("New", ".1%"),
    "distinct": ("Distinct", ".1%"),
    "distinct_novelty": ("New among distinct", ".1%"),
    "edit_distance": ("Edits to nearest", ".2f"),
    "copied_run": ("Copied run", ".1f"),
}


def examples_section(results: StudyRecord) -> Section:
    if "examples" not in results.evidence:
        return
    yield Block("text", "Test inputs, with the reference and each model's output from a beam search.")
    for number, (_, rows) in enumerate(results.evidence["examples"].groupby("example")):
        picture = rows["picture"].iloc[0]
        example = {
            "name": f"example_{number}",
            "input": shortened(rows["input"].iloc[0], SHOWN_CHARACTERS),
            "picture": picture if isinstance(picture, str) else None,
            "outputs": list(zip(rows["model"].fillna("(reference)"), rows["output"], strict=True)),
        }
        yield Block("example", example)


def samples_section(results: StudyRecord) -> Section:
    shown = {}
    for name, table in results.samples.items():
        texts = as_many_as_fit(
            (sequence_text(results, each) for each in table["sequence"][:SHOWN_SAMPLES]), 1
        )
        shown[name] = list(zip(texts, table["copy"], strict=False))
    if not shown:
        return
    words = "A sample, or draw, is a sequence that a model made up. From a good model, it looks real."
    has_copies = any(copy for draws in shown.values() for _, copy in draws)
    marked = " Copies of a training sequence are marked with =." * has_copies
    yield Block("text", words + marked * ("strips" not in results.evidence))
    if "strips" in results.evidence:
        sources = results.evidence["strips"]["model"].nunique(dropna=False)
        yield Sketch(strips, 0.7 + 1.3 * sources + legend_height(results))
    else:  # the recommended model, the best single ones and the worst
        singles = [name for name in shown if results.table["role"][name] != Role.BLEND.value]
        ranked = [name for name in singles if results.table["nats_per_token"][name] < np.inf]
        names = dict.fromkeys([next(iter(shown)), *ranked[:2], *ranked[-1:]])
        yield Block("samples", {name: shown.pop(name) for name in names})
    if shown:
        yield Block("folded", (f"More draws, as text.{marked}", Block("samples", shown)))


def realism_section(results: StudyRecord) -> Section:
    yield Sketch(lengths, 3.2)
    yield Sketch(symbol_frequencies)


def novelty_section(results: StudyRecord) -> Section:
    column = "copied_run" if "copied_run" in results.table else "novelty"
    if np.isfinite(results.table[[column, "nats_per_token"]].to_numpy(float)).all(axis=1).any():
        text = (
            "A perfect model would be exactly as new as the held-out data. One that is less so repeats its "
            "training data; one that is more so writes things that the real source would not."
        )
        if results.run["kind"] != "text":
            text += " (In a list without repeats, all held-out data is new, which no model can match.)"
        said = results.findings["sentence"][results.findings["claim"] == column]
        yield Block("text", " ".join([*said, text]))
        yield Sketch(novelty, max(3.2, height_for_rows(len(results.table)) - 0.5))
        meanings = Block(
            "aside",
            "A copied run is the longest stretch, from some point on, that also occurs in the training text."
            if column == "copied_run"
            else "New means not in the training data. Edits are the insertions, deletions and substitutions "
            "that turn a draw into its nearest training sequence.",
        )
        yield Block("folded", ("Novelty in numbers", meanings, Block("table", _newness_cells(results.table))))


def _newness_cells(table: pd.DataFrame) -> Cells:
    """Each model's draws, under a first row for real held-out data."""
    import pandas as pd

    holdout = {name: table[f"holdout_{name}"].iloc[0] for name in NEWNESS if f"holdout_{name}" in table}
    rows = [pd.DataFrame(holdout, index=[HELD_OUT]), table[list(holdout)].dropna(how="all")]
    return table_cells(pd.concat(rows), NEWNESS, "Source")


# The tables.


def samples(ranking: Ranking) -> dict[str, pd.DataFrame]:
    """Each model's draws, the recommended model's first."""
    import pandas as pd

    plan, tables = ranking.plan, {}
    for row in sorted(ranking.ranked, key=lambda row: row is not ranking.recommended):
        if row.outputs and plan.inputs is None:
            copies = np.concatenate(
                [
                    are_copies(encode_draws(fit.outputs, fold.vocabulary), fold.train)
                    for fit, fold in zip(row.by_fold, plan.folds, strict=True)
                ]
            )
            tables[row.name] = pd.DataFrame({"sequence": row.outputs, "copy": copies})
    return tables


def sample_tables(ranking: Ranking) -> dict[str, pd.DataFrame]:
    plan = ranking.plan
    if not (drawing := [row for row in ranking.ranked if not row.only_scores]):
        return {}
    if plan.inputs is not None:
        return frames({"examples": _examples(drawing, plan)})
    singles = [row for row in drawing if row.role != Role.BLEND and ranking.test_nats(row) < np.inf]
    sources = _sources(singles, plan)
    tables = {"symbols": _symbol_shares(sources, plan)}
    if plan.vocabulary.end and plan.kind != "text":
        tables["lengths"] = _length_shares(sources)
    if are_states(plan.train, plan.kind):
        tables["strips"] = _strips(ranking)
    return frames(tables)


def _sources(rows: Sequence[Row], plan: Plan) -> dict[str | None, Encoded]:
    """The test data, under the key None, and each model's draws."""
    drawn: dict[str | None, Encoded] = {
        row.name: encode_draws(row.outputs, plan.vocabulary) for row in rows if row.outputs
    }
    is_cut = plan.test.unit == "block"
    return {
        None: encode(plan.test_corpus, plan.vocabulary, quiet=True) if is_cut else plan.test.data,
        **drawn,
    }


def _strips(ranking: Ranking) -> Lines:
    """Spells of test data, and of draws from the recommended, the best single and the worst model."""
    plan, train = ranking.plan, ranking.plan.train
    drawn = [row for row in ranking.ranked if not row.only_scores]
    singles = [row for row in drawn if row.role == Role.MODEL and ranking.test_nats(row) < np.inf]
    shown_rows = [ranking.recommended, *singles[:1], *singles[-1:]]
    steps, stride = int(min(np.quantile(train.lengths, 0.95, method="higher"), STRIP_STEPS)), 1
    if plan.kind == "panel":
        steps, stride = int(train.lengths.max()), stride_of(train)
    names = coloured_names(train)
    for name, data in _sources(shown_rows, plan).items():
        shown = spread(data.blocks_of(steps) if plan.kind == "text" else data, STRIPS)
        yield from ({"model": name} | line for line in spell_lines(shown, names, steps, stride))


def _length_shares(sources: Mapping[str | None, Encoded]) -> Lines:
    longest = int(np.quantile(sources[None].lengths, 0.99) * 1.25) + 1
    width = -(-longest // LENGTH_BINS)
    for name, data in sources.items():
        shares = length_shares(data)
        totals = np.bincount(
            np.minimum(np.arange(len(shares)), longest) // width, shares, longest // width + 1
        )
        for number, total in enumerate(totals):
            yield {"model": name, "length": number * width, "share": total / totals.sum()}


def _symbol_shares(sources: Mapping[str | None, Encoded], plan: Plan) -> Lines:
    symbols = plan.vocabulary.symbols
    counts = {
        name: np.bincount(data.tokens, data.token_weights, len(symbols))[: len(symbols)]
        for name, data in sources.items()
    }
    for outcome in np.argsort(-counts[None], kind="stable")[:SHOWN_SYMBOLS]:
        for name, own in counts.items():
            share = own[outcome] / (own.sum() or 1)
            yield {"model": name, "id": outcome, "symbol": str(symbols[outcome]), "share": share}


def _examples(rows: Sequence[Row], plan: Plan) -> Lines:
    groups, inputs, made = references(plan), plan.test.data.inputs or [], {r.name: r.outputs for r in rows}
    for example in np.unique(np.linspace(0, len(groups) - 1, SHOWN_EXAMPLES).astype(int)):
        row = int(groups[example][0])
        text, picture = _described(inputs[row])
        outputs = {None: plan.test_corpus[row]} | {name: own[example] for name, own in made.items()}
        for name, output in outputs.items():
            yield {
                "example": example,
                "input": text,
                "picture": picture,
                "model": name,
                "output": as_text(output),
            }


def _described(value: Any) -> tuple[str, str | None]:
    """A caption, and a small PNG in base64 if the input is a picture or a video."""
    kind = input_kind(value)
    if kind == "symbols":
        return as_text(value if np.iterable(value) else [value]), None
    if kind == "numbers":
        return f"{' × '.join(map(str, np.shape(value)))} numbers", None
    caption = os.path.basename(value) if isinstance(value, str | os.PathLike) else ""
    try:
        if kind == "image":
            return caption, _thumbnails([value])
        chosen = np.unique(np.linspace(0, len(value) - 1, MOST_FRAMES).astype(int))
        return f"{len(value)} frames", _thumbnails([value[frame] for frame in chosen])
    except SeqprobError:  # text may end in ".png" without naming a picture
        return str(value), None


def _thumbnails(pictures: list[Any]) -> str:
    from PIL import Image, ImageOps

    strip = Image.new("RGB", (len(pictures) * (INPUT_HEIGHT + 4) - 4, INPUT_HEIGHT), "white")
    for number, picture in enumerate(pictures):
        framed = ImageOps.pad(open_image(picture), (INPUT_HEIGHT, INPUT_HEIGHT), color="white")
        strip.paste(framed, (number * (INPUT_HEIGHT + 4), 0))
    strip.save(buffer := io.BytesIO(), "PNG", optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()


# The figures.


@inherit_arguments(drawing_on)
def strips(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """Real and sampled sequences, a line for each, coloured by symbol.

    Test sequences stand above draws from the recommended model, and from the best and the worst single model.

    Args:
        results: A study with no inputs, of sequences whose symbols are states.
    """
    spells = evidence_of(results, "strips")
    with drawing_on(ax) as ax:
        top = 0
        for name, own in spells.groupby("model", sort=False, dropna=False):
            title = f"Drawn from {label(name, 50)}" if isinstance(name, str) else "Real: from the test data"
            ax.text(0, top + 4.4, title, va="bottom", color=INK, fontweight="bold")
            top += 5 + paint_spells(ax, results, own, top + 5)
        ax.set(xlim=(0, (spells["start"] + spells["length"]).max()), ylim=(top, 0), yticks=[])
        ax.spines["left"].set_visible(False)
        if results.run["kind"] == "panel":
            name_steps(ax, results)
        else:
            ax.locator_params("x", integer=True)
            is_text = results.run["kind"] == "text"
            ax.set_xlabel(
                "Symbols along a stretch" if is_text else "Symbols from the start; longer ones are cut"
            )
        symbol_legend(ax, colours_of(results), spells)
        return ax


@inherit_arguments(drawing_on)
def lengths(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """The lengths of real and of sampled sequences.

    The bars are the test data, and the lines are draws from the three best models and the worst.

    Args:
        results: A study with no inputs, of sequences that have an end.
    """
    shares = evidence_of(results, "lengths")
    with drawing_on(ax) as ax:
        _real_and_sampled(results, shares, shares["length"], ax, linestyle="-")
        ax.set(xlabel="Length (the last point takes all longer ones)", ylabel="Share of sequences")
        ax.locator_params("x", integer=True, min_n_ticks=1)
        ax.set_xticks([tick for tick in ax.get_xticks() if 0 <= tick <= shares["length"].max()])
        return ax


@inherit_arguments(drawing_on)
def symbol_frequencies(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """The shares of the commonest symbols, in real and in sampled sequences.

    The bars are the test data, and the markers are draws from the three best models and the worst.

    Args:
        results: A study with no inputs.
    """
    shares = evidence_of(results, "symbols")
    names = [label(symbol, 18) for symbol in shares.drop_duplicates("id")["symbol"]]
    with drawing_on(ax) as ax:
        _real_and_sampled(results, shares, shares.groupby("id", sort=False).ngroup(), ax, linestyle="")
        slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(names)), names, parse_math=False, **slant if max(map(len, names)) > 2 else {})
        ax.set(xlabel="", ylabel="Share of symbols")
        return ax


def _real_and_sampled(
    results: StudyRecord, shares: pd.DataFrame, at: pd.Series, ax: Axes, linestyle: str
) -> None:
    """The held-out data as bars, under the three best models and the worst."""
    real = shares["model"].isna()
    width = 0.85 * (np.diff(at[real]).min() if real.sum() > 1 else 1)
    ax.bar(at[real], shares["share"][real], width, color="#CDD2D9", linewidth=0)
    ax.plot([], [], color="#CDD2D9", linewidth=8, gid="held-out data")
    names, styles = list(shares["model"].dropna().unique()), model_styles(results.table.index)
    for name in dict.fromkeys(names[:3] + names[-1:]):
        own = shares["model"] == name
        ax.plot(at[own], shares["share"][own], gid=label(name), linestyle=linestyle, lw=1.2, **styles[name])
    ax.grid(False, axis="x")
    keep_within(ax, "y", 0, 1)
    legend_beside(ax)


@inherit_arguments(drawing_on)
def novelty(results: StudyRecord, ax: Axes | None = None) -> Axes:
    """How new each model's draws are, against its test loss.

    A dashed line marks the held-out data's own novelty, which a perfect model would match. For running text,
    the measure is the mean length of the runs copied from the training text.

    Args:
        results: A study with no inputs and no gaps.
    """
    column, axis = "novelty", "Probability that a draw is new"
    if "copied_run" in results.table:
        column, axis = "copied_run", "Mean run copied from the training text"
    table = finite_rows(finite_rows(results.table, column), "nats_per_token")
    styles = model_styles(results.table.index)
    with drawing_on(ax) as ax:
        for name, model in table.iterrows():
            style: dict[str, Any] = styles[str(name)] | {"markersize": 8, "linestyle": ""}
            ax.plot(model["nats_per_token"], model[column], gid=label(name), **style)
        ax.axhline(
            table[f"holdout_{column}"].iloc[0], color=INK, linestyle="--", linewidth=1, gid="held-out data"
        )
        ax.set(xlabel="Test loss (nats per token); lower is better", ylabel=axis)
        ax.locator_params("x", nbins=5)
        keep_within(ax, "x", 0)
        low, high = ax.get_ylim()  # differences in the ninth decimal must not fill the picture
        ax.set_ylim(min(low, high - 0.02), max(high, low + 0.02))
        keep_within(ax, "y", 0, 1 if column == "novelty" else np.inf)
        legend_beside(ax)
        return ax

"""What a report says, in order. The page and its Markdown twin both follow this one outline."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any, NamedTuple

from seqprob.base.text import as_text, listed, shortened, visible
from seqprob.metrics.paired import DIGITS
from seqprob.report import figures, tables
from seqprob.report.findings import Findings
from seqprob.report.style import WIDTH, house_style, rendered
from seqprob.report.tables import Cell, cell

SHOWN_SAMPLES, SHOWN_CHARACTERS = 12, 400
FULL_SHADE = 10  # nats of surprise
SPLITS = {
    "given": "The parts were given",
    "rows": "Whole rows were dealt at random",
    "similarity": "Families of near-copies were kept whole",
}


class Block(NamedTuple):
    kind: str  # names the macro that sets it, in each template
    content: Any


class Picture(NamedTuple):
    name: str
    caption: str
    svg: str  # in base64
    png: bytes


def outline(findings: Findings) -> dict[str, list[Block]]:
    sections = {
        "Ranking": _ranking,
        "What the covariates add": _covariates,
        "Checks": _checks,
        "Examples": _examples,
        "Fit against the bound": _bound,
        "Novelty": _novelty,
        "Learning curves": _curves,
        "Samples": _samples,
        "Where the models differ": _differences,
        "Least likely test data": _surprises,
        "Real against sampled": _realism,
        "Tuning": _tuning,
        "Notes": _notes,
    }
    return {title: blocks for title, section in sections.items() if (blocks := list(section(findings)))}


def data_summary(findings: Findings) -> str:
    run = findings.run
    counted = run.get("weights") == "counts"
    sizes = ", ".join(
        f"{size['weight' if counted else 'sequences']:,.0f} {name} ({size['tokens']:,.0f} tokens)"
        for name, size in zip(("training", "validation", "test"), run["data"][0].values(), strict=True)
    )
    noun = "Stretches of text" if run["kind"] == "text" else "Sequences"
    folds = f" in the first of {len(run['data'])} folds" if len(run["data"]) > 1 else ""
    split = SPLITS.get(run["split"], f"The split is {run['split']}")
    return (
        f"{noun}{folds}: {sizes}. Models learn from the first part, are chosen on the second, and get their "
        f"final score on the third. {run['vocabulary']['symbols']:,} symbols. {split}; seed {run['seed']}."
    )


def _figure(findings: Findings, name: str, height: float = 3.6) -> list[Block]:
    from matplotlib.figure import Figure

    draw = getattr(figures, name)
    with house_style():
        figure = Figure(figsize=(WIDTH, height), layout="constrained")
        try:
            draw(findings, figure.subplots())
        except figures.NothingToDraw:
            return []
    png = rendered(figure, "png")
    figure.set_layout_engine("none")  # laying out is most of the cost, and once is enough
    return [
        Block("figure", Picture(name, draw.__doc__, base64.b64encode(rendered(figure, "svg")).decode(), png))
    ]


def _row_height(findings: Findings) -> float:
    return 0.9 + 0.29 * len(findings.table)


def _ranking(findings: Findings) -> Iterator[Block]:
    noun = findings.run["observation"]
    yield Block("table", tables.ranking_cells(findings.table))
    yield Block(
        "text",
        "A token is a symbol, or the end of a sequence. Nats per token is the loss on the test data: how "
        "surprised a model was, on average. Fewer is better. The gap is a model's loss minus the top row's, "
        f"with a 95% interval that compares the two {noun} by {noun}. If that reaches zero, they are tied.",
    )
    yield from _figure(findings, "ranking", _row_height(findings))
    if failed := [f"{name}: {error}" for name, error in findings.table["error"].dropna().items()]:
        yield Block("list", failed)


def _covariates(findings: Findings) -> Iterator[Block]:
    if (names := findings.run.get("covariates")) and "twins" in findings.evidence:
        twins = findings.evidence["twins"].set_index("model")
        yield Block(
            "text",
            f"Each model that uses {listed(names)}, beside the same model fitted without. Losses are on the "
            "test data, in nats per token. A gain counts only if it is larger than its margin.",
        )
        shown = twins.assign(gain_margin=twins["gain_margin"].clip(lower=10**-DIGITS))
        yield Block("table", tables.table_cells(shown, tables.TWINS))


def _checks(findings: Findings) -> Iterator[Block]:
    rows = [
        [Cell(str(name)), Cell("passed" if passed else "FAILED"), Cell(message)]
        for name, passed, message in findings.checks.itertuples()
    ]
    if rows:
        yield Block("table", (["Check", "Result", "Finding"], rows))


def _bound(findings: Findings) -> Iterator[Block]:
    if figure := _figure(findings, "likelihood", _row_height(findings)):
        yield Block(
            "text",
            "Here the bound says nothing: in one long text every prefix occurs once, so memorising it costs "
            "nothing. Read the gap between training and test loss instead, in nats per token."
            if findings.run["kind"] == "text"
            else "The bound is the training loss of a model that memorises the training data; none can go "
            "lower. A model near it with a much higher test loss is overfit. One far from it is too simple "
            "only if a closer fit does better on held-out data, since the source may be that random. All "
            "losses here are in nats per token.",
        )
        yield from figure
        yield Block("table", tables.table_cells(findings.table.dropna(subset="train_ll"), tables.LIKELIHOODS))


def _novelty(findings: Findings) -> Iterator[Block]:
    if figure := _figure(findings, "novelty", max(3.6, _row_height(findings) - 0.5)):
        yield Block(
            "text",
            "A perfect model would be exactly as new as the held-out data. One that is less so repeats its "
            "training data; one that is more so writes things that the real source would not. (In a list "
            "that holds each sequence once, all held-out data is new, and the mark is out of reach.)",
        )
        yield from figure
        yield Block("table", tables.newness_cells(findings.table))


def _curves(findings: Findings) -> Iterator[Block]:
    yield from _figure(findings, "learning_curves")


def _samples(findings: Findings) -> Iterator[Block]:
    shown = {}
    for name, table in findings.samples.items():
        texts = [
            shortened(as_text(sequence), SHOWN_CHARACTERS) for sequence in table["sequence"][:SHOWN_SAMPLES]
        ]
        count = max(2, min(len(texts), SHOWN_CHARACTERS * len(texts) // max(sum(map(len, texts)), 1)))
        shown[name] = list(zip(texts[:count], table["copy"], strict=False))
    if shown:
        yield Block(
            "text", "The first draws from each model. Copies of a training sequence are marked with =."
        )
        yield Block("samples", shown)


def _examples(findings: Findings) -> Iterator[Block]:
    if "examples" not in findings.evidence:
        return
    yield Block("text", "Test inputs, with the reference and each model's output from a beam search.")
    for number, (_, rows) in enumerate(findings.evidence["examples"].groupby("example")):
        picture = rows["picture"].iloc[0]
        example = {
            "name": f"example_{number}",
            "input": shortened(rows["input"].iloc[0], SHOWN_CHARACTERS),
            "picture": picture if isinstance(picture, str) else None,
            "outputs": list(zip(rows["model"].fillna("(reference)"), rows["output"], strict=True)),
        }
        yield Block("example", example)


def _differences(findings: Findings) -> Iterator[Block]:
    yield from _figure(findings, "difference_by_position")
    yield from _figure(findings, "difference_by_length")
    if "disagreements" in findings.evidence:
        yield Block("text", "The test data on which the two best single models disagree most.")
        rows = [
            [Cell(shortened(sequence, 120)), Cell(favoured), Cell(other), cell(lead, ".2f")]
            for sequence, favoured, other, lead in findings.evidence["disagreements"].to_numpy()
        ]
        yield Block("table", (["Sequence", "Likelier under", "Than under", "By (nats in all)"], rows))


def _surprises(findings: Findings) -> Iterator[Block]:
    if "surprises" not in findings.evidence:
        return
    yield Block(
        "text",
        f"What {findings.table.index[0]} found least likely, in nats per token. The more surprising a "
        "symbol, the more it stands out; ∎ is the end. Errors in the data often show up here.",
    )
    shown = []
    for _, rows in findings.evidence["surprises"].groupby("rank"):
        tokens = [
            ("∎" if not isinstance(symbol, str) else visible(symbol), surprise, min(surprise / FULL_SHADE, 1))
            for symbol, surprise in zip(rows["symbol"], rows["surprise"], strict=True)
        ]
        shown.append((cell(rows["nats_per_token"].iloc[0], ".2f").text, tokens))
    yield Block(
        "surprises", {"rows": shown, "gap": "" if findings.run["vocabulary"]["unit"] == "char" else " "}
    )


def _realism(findings: Findings) -> Iterator[Block]:
    yield from _figure(findings, "lengths", 3.2)
    yield from _figure(findings, "symbol_frequencies")


def _tuning(findings: Findings) -> Iterator[Block]:
    if "sweeps" in findings.evidence:
        sweeps = findings.evidence["sweeps"].set_index("model")
        sweeps = sweeps.assign(
            outcome=sweeps["chosen"].map({True: "chosen", False: None}).fillna(sweeps["error"])
        )
        yield Block(
            "text", "Every setting that was tried. A trial is a short fit; validation data alone chose."
        )
        yield Block("table", tables.table_cells(sweeps, tables.SWEEPS))


def _notes(findings: Findings) -> Iterator[Block]:
    if findings.notes:
        yield Block("list", findings.notes)

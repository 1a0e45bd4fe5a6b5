"""The later sections of a study's report: each model's fit, draws and tuning."""

from itertools import groupby
from typing import Any

import numpy as np

from seqprob.data.symbols import SEPARATORS
from seqprob.report import tables
from seqprob.report.blocks import Block, Section, Sketch, has_states, height_for_rows
from seqprob.report.data_figures import legend_height
from seqprob.report.findings import Findings
from seqprob.report.spells import SEPARATOR, as_spells, spell
from seqprob.report.tables import Cell, cell
from seqprob.utils.text import as_text, listed, shortened, visible

SHOWN_SAMPLES, SHOWN_CHARACTERS = 12, 400
FULL_SHADE = 10  # nats of surprise


def _bound(findings: Findings) -> Section:
    if np.isfinite(findings.table["train_nats"].astype(float)).any():
        yield Block("text", _about_the_bound(findings))
        yield Sketch("likelihood", height_for_rows(len(findings.table)))
        if "top1" in findings.table:
            yield Block(
                "aside",
                "Top-1 and top-3 accuracy: how often the next token was among the likeliest one or three.",
            )
        yield Block("table", tables.table_cells(findings.table.dropna(subset="train_ll"), tables.LIKELIHOODS))


def _about_the_bound(findings: Findings) -> str:
    if findings.table["bound_nats"].isna().all():
        return (
            "There is no bound for data with gaps. Read the difference between training and test loss "
            "instead, in nats per token."
        )
    if findings.run["kind"] == "text":
        return (
            "Here the bound says nothing: in one long text every prefix occurs once, so memorising it "
            "costs nothing. Read the gap between training and test loss instead, in nats per token."
        )
    return (
        "The bound is the training loss of a model that memorises the training data; none can go "
        "lower. A model near it with a much higher test loss is overfit. One far from it is too simple "
        "only if a closer fit does better on held-out data, since the source may be that random. All "
        "losses here are in nats per token."
    )


def _has_novelty(findings: Findings) -> bool:
    column = "copied_run" if "copied_run" in findings.table else "novelty"
    return bool(np.isfinite(findings.table[[column, "nats_per_token"]].to_numpy(float)).all(axis=1).any())


def _novelty(findings: Findings) -> Section:
    if _has_novelty(findings):
        text = (
            "A perfect model would be exactly as new as the held-out data. One that is less so repeats its "
            "training data; one that is more so writes things that the real source would not."
        )
        if findings.run["kind"] != "text":
            text += " (In a list without repeats, all held-out data is new, which no model can match.)"
        yield Block("text", text)
        yield Sketch("novelty", max(3.2, height_for_rows(len(findings.table)) - 0.5))
        yield Block(
            "aside",
            "A copied run is the longest stretch, from some point on, that also occurs in the training text."
            if "copied_run" in findings.table
            else "New means not in the training data. Edits are the insertions, deletions and substitutions "
            "that turn a draw into its nearest training sequence.",
        )
        yield Block("table", tables.newness_cells(findings.table))


def _curves(findings: Findings) -> Section:
    yield Sketch("learning_curves")


def _samples(findings: Findings) -> Section:
    shown = {}
    for name, table in findings.samples.items():
        texts = [
            shortened(_written(findings, sequence), SHOWN_CHARACTERS)
            for sequence in table["sequence"][:SHOWN_SAMPLES]
        ]
        count = max(2, min(len(texts), SHOWN_CHARACTERS * len(texts) // max(sum(map(len, texts)), 1)))
        shown[name] = list(zip(texts[:count], table["copy"], strict=False))
    if not shown:
        return
    words = "The first draws from each model."
    if any(copy for draws in shown.values() for _, copy in draws):
        words += " Copies of a training sequence are marked with =."
    yield Block(
        "text", "A sample, or draw, is a sequence that a model made up. From a good model, it looks real."
    )
    if "strips" not in findings.evidence:
        yield Block("aside", words)
        yield Block("samples", shown)
        return
    sources = findings.evidence["strips"]["model"].nunique(dropna=False)
    yield Sketch("strips", 0.7 + 1.3 * sources + legend_height(findings))
    yield Block("folded", (words, Block("samples", shown)))


def _examples(findings: Findings) -> Section:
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


def _differences(findings: Findings) -> Section:
    if "by_position" in findings.evidence and (names := _only_scoring(findings)):
        yield Block("aside", f"These figures need a score for each token, so they leave out {listed(names)}.")
    yield Sketch("difference_by_position")
    yield Sketch("difference_by_length")
    if "disagreements" in findings.evidence:
        yield Block(
            "text", "The test data on which the two best single models disagree most; long ones are cut."
        )
        rows = [
            [
                Cell(shortened(_written(findings, sequence), 120)),
                Cell(favoured),
                Cell(other),
                cell(lead, ".2f"),
            ]
            for sequence, favoured, other, lead in findings.evidence["disagreements"].to_numpy()
        ]
        yield Block("table", (["Sequence", "Likelier under", "Than under", "By (nats in all)"], rows))


def _surprises(findings: Findings) -> Section:
    if "surprises" not in findings.evidence:
        return
    name = findings.evidence["surprises"].get("model", findings.table.index).tolist()[0]
    yield Block(
        "text",
        f"What {name} found least likely, in nats per token. The more surprising a "
        "symbol, the more it stands out; ∎ is the end. Long sequences are cut. "
        "Errors in the data often show up here.",
    )
    shown = []
    for _, rows in findings.evidence["surprises"].groupby("rank"):
        tokens = [
            (visible(symbol) if isinstance(symbol, str) else "∎", surprise)
            for symbol, surprise in zip(rows["symbol"], rows["surprise"], strict=True)
        ]
        if _has_spells(findings):
            runs = [list(run) for _, run in groupby(tokens, key=lambda token: token[0])]
            tokens = [(spell(run[0][0], len(run)), sum(surprise for _, surprise in run)) for run in runs]
        shaded = [(text, surprise, min(surprise / FULL_SHADE, 1)) for text, surprise in tokens]
        shown.append((cell(rows["nats_per_token"].iloc[0], ".2f").text, shaded))
    yield Block("surprises", {"rows": shown, "gap": _between_symbols(findings)})


def _realism(findings: Findings) -> Section:
    yield Sketch("lengths", 3.2)
    yield Sketch("symbol_frequencies")


def _tuning(findings: Findings) -> Section:
    if "sweeps" in findings.evidence:
        sweeps = findings.evidence["sweeps"].set_index("model")
        sweeps = sweeps.assign(
            outcome=sweeps["chosen"].map({True: "chosen", False: None}).fillna(sweeps["error"])
        )
        yield Block(
            "text", "Every setting that was tried. A trial is a short fit; validation data alone chose."
        )
        yield Block("folded", ("The settings", Block("table", tables.table_cells(sweeps, tables.SWEEPS))))


def _notes(findings: Findings) -> Section:
    if findings.notes:
        yield Block("list", findings.notes)


def _only_scoring(findings: Findings) -> list[str]:
    return [name for name, model in findings.run["models"].items() if model.get("only_scores")]


def _has_spells(findings: Findings) -> bool:
    """Whether runs are written once, as in `school ×24`. Characters and tokens are short enough already."""
    return has_states(findings) and bool(_between_symbols(findings))


def _between_symbols(findings: Findings) -> str:
    unit = findings.run["vocabulary"]["unit"]
    return " " if unit is None else SEPARATORS[unit]


def _written(findings: Findings, sequence: Any) -> str:
    if not _has_spells(findings):
        return as_text(sequence)
    if isinstance(sequence, str):
        return as_spells(sequence.split(SEPARATOR if SEPARATOR in sequence else " "))
    return as_spells(sequence)


SECTIONS = {
    "Examples": _examples,
    "Samples": _samples,
    "Real against sampled": _realism,
    "Novelty": _novelty,
    "Fit against the bound": _bound,
    "Learning curves": _curves,
    "Where the models differ": _differences,
    "Least likely test data": _surprises,
    "Tuning": _tuning,
    "Notes": _notes,
}

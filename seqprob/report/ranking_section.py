"""The sections that rank the models, and say whether the ranking can be trusted."""

from seqprob.metrics.paired import DIGITS
from seqprob.report import glossary, tables
from seqprob.report.blocks import Block, Section, Sketch, has_states, height_for_rows
from seqprob.report.findings import Findings
from seqprob.utils.text import listed


def main_cells(
    findings: Findings, columns: dict[str, tuple[str, str]] = tables.RANKING, *, metrics: bool = True
) -> tables.Cells:
    """The ranking. Novelty is a main column only for writing: real life courses and cases do repeat."""
    shown = {name: look for name, look in columns.items() if name != "novelty" or not has_states(findings)}
    return tables.ranking_cells(findings, shown, metrics=metrics)


def ranking_section(findings: Findings) -> Section:
    noun, cells = findings.run["observation"], main_cells(findings)
    yield Block(
        "text",
        "Models are ranked by their loss on the test data. The gap is a model's loss minus the top row's, "
        f"with a 95% interval that compares the two {noun} by {noun}. If that reaches zero, they are tied.",
    )
    yield Sketch("ranking", height_for_rows(len(findings.table)))
    yield Block("table", cells)
    if meanings := _meanings(findings, cells[0]):
        yield Block("meanings", meanings)
    if families := _families(findings):
        yield Block("folded", ("What these models are", Block("meanings", families)))
    if failed := tables.failures(findings):
        yield Block("list", failed)


def _meanings(findings: Findings, headings: list[str]) -> dict[str, str]:
    meanings = {heading: glossary.COLUMNS[heading] for heading in headings if heading in glossary.COLUMNS}
    for column, signature in findings.run.get("signatures", {}).items():
        if (heading := tables.RANKING[column][0]) in meanings:
            meanings[heading] += f" Its sacrebleu signature is {signature}."
    return meanings


def _families(findings: Findings) -> dict[str, str]:
    rows: dict[str, list[str]] = {}
    for name, settings in findings.table["settings"].dropna().items():
        rows.setdefault(settings.partition("(")[0], []).append(str(name))
    return {", ".join(rows[family]): words for family, words in glossary.FAMILIES.items() if family in rows}


def metrics_section(findings: Findings) -> Section:
    if not (cells := tables.metric_cells(findings))[1]:
        return
    if findings.run["inputs"]:
        drawn = "each model's outputs for the test inputs, from a beam search, and over the references"
    elif findings.run["kind"] == "text":
        drawn = "a few passages drawn from each model, and over passages of the test text"
    else:
        drawn = "the sequences drawn from each model, and over the test data"
    yield Block(
        "text",
        f"The mean of each of your functions over {drawn}, with a 95% interval. The metrics have no say in "
        "the ranking or the recommendation.",
    )
    yield Block("table", cells)


def covariates_section(findings: Findings) -> Section:
    if (names := findings.run.get("covariates")) and "twins" in findings.evidence:
        ablations = findings.evidence["twins"].set_index("model")
        yield Block(
            "text",
            f"Each model that uses {listed(names)}, beside the same model fitted without. Losses are on the "
            "test data, in nats per token. A gain counts only if it is larger than its margin.",
        )
        shown = ablations.assign(gain_margin=ablations["gain_margin"].clip(lower=10**-DIGITS))
        yield Block("table", tables.table_cells(shown, tables.ABLATIONS))


def checks_section(findings: Findings) -> Section:
    results = {
        f"{name}: {'passed' if passed else 'FAILED'}": message
        for name, passed, message in findings.checks.itertuples()
    }
    if results:
        yield Block("checks", results)
    if "fit" in findings.evidence:
        yield Block(
            "text",
            "Does the model fit? Sequences drawn from it are set against the test data, pattern by pattern. "
            "A standard error is the size of difference that chance alone tends to make.",
        )
        yield Sketch("goodness_of_fit", 4.2)
    if "calibration" in findings.evidence:
        yield Block("text", "Is it calibrated? If so, what it gives a chance of 30% happens 30% of the time.")
        yield Sketch("calibration")
    if "more_data" in findings.evidence:
        yield Block(
            "text", "Would more data help? It is likely to, if the loss is still falling at the right."
        )
        yield Sketch("more_data", 3)

"""The section that shows the data."""

from seqprob.report.blocks import Block, Section, Sketch
from seqprob.report.data_figures import legend_height
from seqprob.report.findings import Findings, Reasons
from seqprob.report.graph import graph_of
from seqprob.report.style import label
from seqprob.utils.text import counted, listed, percent, shortened

NAMED_SYMBOLS, SHOWN_CHARACTERS = 5, 400
SPLITS = {
    "given": "The parts were given",
    "rows": "Whole rows were dealt at random",
    "similarity": "Families of near-copies were kept whole",
}


def parts_summary(findings: Findings) -> str:
    run = findings.run
    measure = "weight" if run.get("weights") == "counts" else "sequences"
    sizes = ", ".join(
        f"{size[measure]:,.0f} {name} ({size['tokens']:,.0f} tokens)"
        for name, size in zip(("training", "validation", "test"), run["data"][0].values(), strict=True)
    )
    noun = "Stretches of text" if run["kind"] == "text" else "Sequences"
    folds = f" in the first of {len(run['data'])} folds" if len(run["data"]) > 1 else ""
    split = SPLITS.get(run["split"], f"The split is {run['split']}")
    return (
        f"{noun}{folds}: {sizes}. Models learn from the first part, are chosen on the second, and get their "
        f"final score on the third. The vocabulary has {counted(run['vocabulary']['symbols'], 'symbol')}. "
        f"{split}; seed {run['seed']}."
    )


def data_section(source: Findings | Reasons) -> Section:
    if isinstance(source, Findings):
        yield Block("text", parts_summary(source))
    if "overview" not in source.evidence:
        return
    kind = source.run["kind"]
    yield Block("text", _overview(source))
    if "excerpts" in source.evidence:
        texts = [shortened(text, SHOWN_CHARACTERS) for text in source.evidence["excerpts"]["text"]]
        count = max(1, SHOWN_CHARACTERS * len(texts) // max(sum(map(len, texts)), 1))
        heading = "It begins" if kind == "text" else "For example"
        yield Block("samples", {heading: [(text, False) for text in texts[:count]]})
    caption = "The share of each symbol in each stretch of the text." if kind == "text" else ""
    yield Sketch("state_distribution", 2.9 + legend_height(source), caption)
    yield Sketch("index_plot", 3.7 + legend_height(source))
    if kind != "panel" and "moves" in source.evidence:
        yield Sketch("transition_graph", 1.2 + 0.36 * len(graph_of(source)[0]))


def _overview(source: Findings | Reasons) -> str:
    (facts,) = source.evidence["overview"].to_dict("records")
    subject = "The training data, shown here," if isinstance(source, Findings) else "The data shown here"
    size = counted(facts["symbols"], "symbol")
    if source.run["kind"] != "text":
        lengths = f"{facts['shortest']:,} to {facts['longest']:,} symbols, {facts['mean']:,.1f} on average"
        if facts["shortest"] == facts["longest"]:
            lengths = counted(facts["longest"], "symbol")
        size = f"{counted(facts['sequences'], 'sequence')} of {lengths}"
    common = source.evidence["alphabet"].head(NAMED_SYMBOLS)
    shares = [
        f"“{label(s, 40)}” ({percent(share)})"
        for s, share in zip(common["symbol"], common["share"], strict=True)
    ]
    if facts["distinct"] > NAMED_SYMBOLS:
        symbols = f"Of its {facts['distinct']:,} distinct symbols, the commonest are"
    else:
        symbols = "Its symbols are" if facts["distinct"] > 1 else "Its only symbol is"
    weighted = " Counts and shares are weighted." if facts["weighted"] else ""
    gaps = ""
    if count := facts.get("gaps"):
        gaps = (
            f" It has {counted(count, 'gap')} ({percent(count / facts['symbols'])} of the symbols), "
            "assumed to be missing at random. Gaps are left out of shares, and blank in pictures."
        )
    return f"{subject} has {size}. {symbols} {listed(shares)}.{gaps}{weighted}"

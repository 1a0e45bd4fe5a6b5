"""The waits between events: where cases spend their time, and how well that can be predicted."""

from __future__ import annotations

from seqprob.models.timed.spans import span_text
from seqprob.report.blocks import Block, Section
from seqprob.report.record import StudyRecord
from seqprob.report.tables import Cell, cell

KNOWING = {"nothing": "Nothing", "pair": "The events on both sides", "past": "All that came before, too"}


def waits_section(results: StudyRecord) -> Section:
    if "waits" not in results.evidence:
        return
    pairs = results.evidence["waits"].to_dict("records")

    def span(value: float) -> Cell:
        return Cell(span_text(value, pairs[0]["is_dated"]), value)

    yield Block(
        "text",
        "Where do cases wait? These pairs of events take the largest shares of the time of all completed "
        "waits. Of a pair's waits, 80% lie between low and high; those and the median allow for open cases.",
    )
    rows = [
        [Cell(f"{row['from']} → {row['to']}"), cell(row["share"], ".1%"), cell(row["count"], ",.0f")]
        + [span(row[name]) for name in ("median", "low", "high")]
        for row in pairs
    ]
    yield Block("table", (["Wait", "Share", "Count", "Median", "Low", "High"], rows))
    about = Block(
        "text",
        "This is measured on test data, apart from the symbols' loss. Each "
        "gain is over the row above, in nats per wait. The error is the mean distance of a completed wait "
        "from its predicted median. The last row is what Timed fits.",
    )
    rows = [
        [Cell(KNOWING[name]), cell(gain, ".3f"), cell(margin, ".3f"), span(error)]
        for name, gain, margin, error in results.evidence["wait_models"].itertuples(index=False)
    ]
    table = Block("table", (["Knowing", "Gain", "±", "Error"], rows))
    yield Block("folded", ("How well can a wait be predicted?", about, table))

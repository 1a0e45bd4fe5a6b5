"""The first screen of a page, a notebook and the terminal: the data, the findings, and the model to use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from seqprob.findings.headlines import MOST, Bars, Headline, advice, brief, headlines, rows_of
from seqprob.findings.wording import PHRASES
from seqprob.models.covariates import GIVEN
from seqprob.report.blocks import Block
from seqprob.report.record import ExplanationRecord, Record, StudyRecord, explanation_of
from seqprob.utils.text import counted, listed, plural

PLAIN_MODELS = {  # by a pattern of a row's settings
    "a first-order chain": r"Markov\((?:pseudocount=[^,]*)?\)",
    "frequencies alone": r"Markov\(order=0(?:, pseudocount=[^,]*)?\)",
}


def first_screen(results: Record) -> Iterator[Block]:
    yield Block("text", f"The data is {data_in_words(results)}.")
    blocks = [] if (why := explanation_of(results)) is None else list(findings_blocks(why))
    if isinstance(results, StudyRecord):
        blocks += advice_blocks(results)
    yield from sorted(blocks, key=lambda block: block.kind != "finding")


def findings_blocks(why: ExplanationRecord) -> Iterator[Block]:
    leading, whole = headlines(why.findings)
    yield from (Block("finding", each) for each in leading)
    if whole is None:
        yield Block("finding", Headline(why.summary.split("\n\n")[0]))
    else:
        yield Block("remark" if leading else "finding", whole)
    if any(each.bars for each in leading):
        yield from (Block("aside", brief(row)) for row in rows_of(why.findings) if row["claim"] == "method")


def advice_blocks(results: StudyRecord) -> Iterator[Block]:
    """What the explanation cannot say: the longest wait, if there is room for it, and the model to use."""
    if results.explanation is None or len(headlines(results.explanation.findings)[0]) < MOST:
        part = ["These are the waits of the training data."] * (len(results.run["data"]) == 1)
        for row in rows_of(results.findings):
            if row["claim"] == "longest_wait":
                bars = [
                    (f"{row['subject']} → {row['against']}", row["share"]),
                    ("all other waits", 1 - row["share"]),
                ]
                yield Block("finding", Headline(row["sentence"], bars, part))
    yield Block("advice", advice(results.findings, _chances(results)))


def as_paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
    """The first screen's blocks as plain text."""
    for kind, content in blocks:
        if kind == "advice":
            yield from (content.sentence, *content.doubts)
        elif isinstance(content, Headline):
            yield " ".join(["•"] * (kind == "finding") + [content.sentence, *content.doubts])
        else:
            yield content


def _chances(results: StudyRecord) -> Bars:
    """The test loss as a percentage, of the recommended model and of the plain ones."""
    table = results.table.dropna(subset="perplexity")
    names = {name: name for name in table.index[table["recommended"]]}
    for words, pattern in PLAIN_MODELS.items():
        plain = [name for name, call in table["settings"].items() if re.fullmatch(pattern, str(call))]
        if plain and plain[0] not in names:
            names[words] = plain[0]
    return [(words, 1 / table["perplexity"][name]) for words, name in names.items()]


def data_in_words(results: Record) -> str:
    """Of a study, all its parts together. Its mean length and its vocabulary are of the training data."""
    run, why = results.run, explanation_of(results)
    facts = results.evidence["overview"].to_dict("records")[0] if "overview" in results.evidence else {}
    noun = next((row["noun"] for row in rows_of(why.findings) if "noun" in row), None) if why else None
    noun = noun or ("state" if run["kind"] == "panel" else "symbol")
    if isinstance(results, StudyRecord):
        measure = "weight" if run["weights"] == "counts" else "sequences"
        sequences, symbols = (
            round(sum(part[name] for part in run["data"][0].values())) for name in (measure, "tokens")
        )
        distinct, covariates = run["vocabulary"]["symbols"], run["covariates"]
    else:
        sequences, symbols, distinct = (facts.get(name, 0) for name in ("sequences", "symbols", "distinct"))
        covariates = [term for term in results.table.index if term not in (*PHRASES, GIVEN)]
    size = counted(sequences, "sequence")
    if run["kind"] == "text":
        size = f"a running sequence of {counted(symbols, noun)}"
    elif facts:
        is_even = facts["shortest"] == facts["longest"]
        length = counted(round(facts["mean"]), "step" if run["kind"] == "panel" else noun)
        size += f" of {length}" if is_even else f" of about {length} on average"
    known = f", and the {plural('covariate') if covariates[1:] else 'covariate'} {listed(covariates)}"
    return f"{size}, with a vocabulary of {counted(distinct, noun)}{known if covariates else ''}"

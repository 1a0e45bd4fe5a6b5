"""A study's results in the terminal, readable at 80 columns. The report has the rest."""

from collections.abc import Iterable

from seqprob.cli.output import as_line, console, excerpt, printable
from seqprob.report.first_screen import advice_blocks, as_paragraphs, findings_blocks
from seqprob.report.ranking import ranking_text
from seqprob.report.record import ExplanationRecord
from seqprob.report.sequences import as_spells
from seqprob.results import Results

SHOWN_SAMPLES = 8


def show_findings(why: ExplanationRecord) -> None:
    """An explanation's first screen. It needs nothing of the study, so it can come before the fits end."""
    console().print("\n\n".join(map(printable, as_paragraphs(findings_blocks(why)))))


def show_ranking(results: Results, separator: str) -> None:
    """All of a study that `show_findings` does not print."""
    screen, (tables, remarks) = console(), ranking_text(results)
    print()
    _show(as_paragraphs(advice_blocks(results)))
    print(*tables, sep="\n\n", end="\n\n")
    _show(remarks)
    if results.run["question"] or not results.fitted:
        return
    if (samples := results.samples.get(results.recommended_name)) is not None:
        shown = samples.head(SHOWN_SAMPLES)
        legend = " (* is in the training data)" if shown["copy"].any() else ""
        screen.print(printable(f"Samples from {results.recommended_name}{legend}:"))
        for sequence, is_copy in zip(shown["sequence"], shown["copy"], strict=True):
            line = as_line(sequence, separator)
            if results.run["kind"] == "panel":
                is_words = isinstance(sequence, str) and results.run["vocabulary"]["unit"] == "word"
                line = as_spells(sequence.split() if is_words else sequence)
            mark = " *" if is_copy else ""
            screen.print(f"  {excerpt(line, screen.width - 4)}{mark}")
        screen.print()


def _show(paragraphs: Iterable[str]) -> None:
    for paragraph in paragraphs:
        console().print(printable(paragraph), end="\n\n")

"""FASTA: a name after `>`, then its sequence on any number of lines."""

import re

from seqprob.data.corpus import Corpus
from seqprob.readers.pieces import folded
from seqprob.readers.source import NotThisFormat, Source, places


def read_fasta(source: Source) -> Corpus:
    text = re.sub(r"(?m)^;.*", "", source.text())  # comment lines
    before, *records = re.split(r"(?m)^[ \t]*>", text)
    if before.strip():
        problem = "FASTA begins with a line like '>name'. For one sequence a line, use --format lines."
        raise source.error(problem, kind=NotThisFormat)
    ids, sequences = [], []
    for record in records:
        title, _, body = record.partition("\n")
        ids.append((title.split() or [""])[0])
        sequences.append("".join(body.split()))
        if ">" in body:
            raise source.error("a '>' is in mid-line. Start each record on a new line.", f"record {ids[-1]}")
    if empty := [name for name, sequence in zip(ids, sequences, strict=True) if not sequence]:
        source.warn(f"There is no sequence under {places('record', empty)}; it is read as empty.")
    if not source.options.verbatim:  # lower case only marks repeats or low quality
        sequences = [sequence.upper() for sequence in sequences]
    sequences = folded(source, sequences)
    if source.inputs_only:
        return source.corpus([[]] * len(ids), given=sequences, ids=ids)
    return source.corpus(
        sequences, unit=source.options.unit or "char", ids=ids, locate=lambda rows: f"record {ids[rows[0]]}"
    )

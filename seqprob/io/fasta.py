"""FASTA: a name after `>`, then its sequence on any number of lines. FASTQ: four lines for each read."""

import re

from seqprob.data.corpus import Corpus
from seqprob.io.pieces import folded
from seqprob.io.source import NotThisFormat, Source, places
from seqprob.utils.errors import SeqprobError

_RESIDUES = re.compile(r"[A-Za-z*.?-]+|\d+ [A-Za-z ]+|[A-Za-z ]+ \d+")
_COMMENT = re.compile(r"(?m)^(?:;|[ \t]*#).*")


def is_fasta(head: list[str]) -> bool:
    lines = [line.strip() for line in head if line.strip() and not _COMMENT.match(line)]
    kinds = "".join(">" if line[0] == ">" else "s" if _RESIDUES.fullmatch(line) else "?" for line in lines)
    return bool(re.fullmatch(r">+s[>s]*", kinds))


def is_fastq(head: list[str]) -> bool:
    if len(head) < 4:
        return False
    title, sequence, plus, qualities = head[:4]
    return title.startswith("@") and plus.startswith("+") and len(sequence.strip()) == len(qualities.strip())


def read_fasta(source: Source) -> Corpus:
    text, comments = _COMMENT.subn("", source.text())
    before, *records = re.split(r"(?m)^[ \t]*>", text)
    if before.strip():
        problem = "FASTA begins with a line like '>name'. For one sequence a line, use --format lines."
        raise source.error(problem, kind=NotThisFormat)
    titles, sequences = [], []
    for record in records:
        title, _, body = record.partition("\n")
        titles.append(title)
        sequences.append("".join(body.split()))
        if ">" in body:
            raise source.error(
                "a '>' is in mid-line. Start each record on a new line.", f"record {_id(title)}"
            )
    is_numbered = any(re.search(r"\d", each) and re.search("[A-Za-z]", each) for each in sequences)
    if is_numbered and not source.options.verbatim:
        source.note("Left out the digits, which in FASTA number the positions.", aloud=True)
        sequences = [re.sub(r"\d+", "", each) for each in sequences]
    if comments:
        source.note(f"Left out the comments: {comments:,} of the lines start with ; or #.")
    return residues(source, titles, sequences)


def read_fastq(source: Source) -> Corpus:
    """The qualities are not used."""
    text = source.text().strip()
    lines = text.split("\n") if text else []
    lines += [""] * (-len(lines) % 4)
    for first in range(0, len(lines), 4):
        if not is_fastq(lines[first : first + 4]):
            raise source.error(
                "a FASTQ record is four lines: @name, the sequence, +, and a quality for each letter. Copy "
                "the file again if it is cut off, or unwrap its lines.",
                f"line {first + 1}",
                NotThisFormat if first == 0 else SeqprobError,
            )
    return residues(source, [line[1:] for line in lines[::4]], [line.strip() for line in lines[1::4]])


def _id(title: str) -> str:
    return (title.split() or [""])[0]


def residues(source: Source, titles: list[str], sequences: list[str]) -> Corpus:
    ids = list(map(_id, titles))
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

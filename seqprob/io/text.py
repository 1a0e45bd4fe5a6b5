"""Plain text: a sequence a line or a paragraph, running text, and two aligned files."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.io.delimited import refuse_table
from seqprob.io.frames import read_clips
from seqprob.io.pieces import PADDING, SAMPLE, as_given, as_sequences
from seqprob.io.source import Locate, Source, places
from seqprob.utils.errors import SeqprobError


def read_text(source: Source) -> Corpus:
    """Lines, paragraphs or running text, with the inputs of an aligned file if there is one."""
    options = source.options
    if source.inputs_only:  # blank lines stay, so that answers line up with the file
        items = _without_blank_tail(_items(source))
        return source.corpus([[]] * len(items), **as_given(source, items, _locator(source)))
    if options.given:
        return _read_aligned(source, source.sibling(options.given))
    items, locate = _filled_items(source)
    if _is_smi(source):
        return _read_molecules(source, items, locate)
    if len(options.separator or "") == 1 and not (options.verbatim or source.is_later):
        _refuse_ids(source, [item.split(options.separator) for item in items[:SAMPLE]])
    return source.corpus(
        **as_sequences(source, items, locate), end=False if options.format == "text" else None
    )


def _refuse_ids(source: Source, rows: list[list[str]]) -> None:
    """Each line's first symbol occurs nowhere else, while the others recur."""
    firsts, rest = {row[0] for row in rows}, [cell for row in rows for cell in row[1:] if cell]
    is_telling = len(rows) >= 20 or all(re.search(r"\d", first) for first in firsts)
    if len(firsts) == len(rows) > 1 and is_telling and firsts.isdisjoint(rest) and len(set(rest)) < len(rest):
        raise source.error(
            "each line seems to start with its id. If so, use `--no-header --id '#1' --columns '#2:'`, with "
            "--delimiter in place of --separator; if not, --verbatim."
        )


def _is_smi(source: Source) -> bool:
    options = source.options
    is_plain = not (options.format or options.separator or options.unit in ("word", "label"))
    return is_plain and source.bare_path.suffix.lower() in (".smi", ".smiles")


def _read_molecules(source: Source, lines: list[str], locate: Locate) -> Corpus:
    """Each line is a SMILES string, and perhaps a name after it."""
    rows = [[*line.split(None, 1), "", ""] for line in lines]
    skip = int(bool(rows) and "smiles" in rows[0][0].lower())
    if skip:
        source.note(f"Skipped {locate([0])}, the header.")
    if source.options.unit is None:
        source.note("Each character is a symbol; --token smiles keeps atoms such as Cl and [NH+] whole.")
    names = [row[1] for row in rows[skip:]]
    return source.corpus(
        **as_sequences(source, [row[0] for row in rows[skip:]], lambda at: locate([i + skip for i in at])),
        ids=names if any(names) else None,
    )


def _items(source: Source) -> list[str]:
    options, text = source.options, source.text()
    if options.format == "text":
        return [text] if text else []
    if options.format == "paragraphs":
        if not options.verbatim:
            text = "\n".join(line.rstrip(PADDING) for line in text.split("\n"))
        return [paragraph for part in re.split(r"\n[ \t\n]*\n", text) if (paragraph := part.strip("\n"))]
    lines = text.split("\n")  # not splitlines, which also breaks at form feeds and other symbols
    if not lines[-1]:
        lines.pop()
    if options.format is None and not options.separator and not options.given and not _is_smi(source):
        refuse_table(source, [line for line in lines if not line.startswith("#")])
    if options.verbatim:
        return lines
    trimmed = [line.strip(PADDING) for line in lines]
    if trimmed != lines and options.unit != "word":
        padded = [number for number, (a, b) in enumerate(zip(lines, trimmed, strict=True), 1) if a != b]
        source.note(f"Trimmed the spaces around {places('line', padded)}; --verbatim keeps them.")
    return trimmed


def _locator(source: Source, numbers: Sequence[int] | None = None) -> Locate:
    noun = "paragraph" if source.options.format == "paragraphs" else "line"
    return lambda indices: places(noun, [(numbers[i] if numbers else i) + 1 for i in indices])


def _without_blank_tail(items: list[Any]) -> list[Any]:
    count = len(items)
    while count and not len(items[count - 1]):
        count -= 1
    return items[:count]


def _filled_items(source: Source) -> tuple[list[str], Locate]:
    items = _items(source)
    if source.options.verbatim:
        return items, _locator(source)
    items = _without_blank_tail(items)
    kept = _skip_blank(source, [bool(item) for item in items]) if "" in items else None
    if comments := _comments(source, items):
        source.warn(f"Skipped the comment in {_locator(source)(comments)}; --format lines keeps such lines.")
        kept = sorted(set(kept or range(len(items))) - set(comments))
    return items if kept is None else [items[index] for index in kept], _locator(source, kept)


def _comments(source: Source, lines: list[str]) -> list[int]:
    """The lines that start with #, if the others never have that sign; or else a heading of such lines."""
    marked = [] if source.options.format else [index for index, line in enumerate(lines) if "#" in line]
    starting = [index for index in marked if lines[index][0] == "#"]
    if starting != marked:
        starting = list(takewhile(lambda index: lines[index].startswith("# "), range(len(lines))))
    return starting if len(starting) < sum(map(bool, lines)) else []


def _skip_blank(source: Source, filled: list[bool]) -> list[int]:
    """The indices of the filled lines, with a warning about the others."""
    if blank := [index for index, is_filled in enumerate(filled) if not is_filled]:
        source.warn(f"Skipped the blank {_locator(source)(blank)}; --verbatim reads them as empty sequences.")
    return [index for index, is_filled in enumerate(filled) if is_filled]


def _read_aligned(source: Source, other: Source) -> Corpus:
    if str(other.path) == str(source.path) == "-":
        raise SeqprobError("Standard input cannot be both the sequences and --given; put one in a file.")
    clips = other.implied_format == "npz"
    if other.implied_format and not clips and not source.options.format:
        raise other.error(
            "an aligned file holds lines or .npz clips. If these are lines, use --format lines."
        )
    outputs = _items(source)
    inputs: list[Any] = read_clips(other)[0] if clips else _items(other)
    counts = [
        len(items if source.options.verbatim else _without_blank_tail(items)) for items in (outputs, inputs)
    ]
    if max(counts) > min(len(outputs), len(inputs)):
        raise SeqprobError(
            f"{source.name} has {counts[0]} sequences but {other.name} has {counts[1]} inputs. "
            "Aligned files need one input for each sequence, in the same order."
        )
    sides = [(len(outputs[index]) > 0) + (len(inputs[index]) > 0) for index in range(max(counts))]
    if lopsided := [index for index, filled in enumerate(sides) if filled == 1]:
        source.warn(f"One side of the pair is empty in {_locator(source)(lopsided)}; check the alignment.")
    kept = _skip_blank(source, [filled > 0 or source.options.verbatim for filled in sides])
    outputs, inputs = [outputs[index] for index in kept], [inputs[index] for index in kept]
    locate = _locator(source, kept)
    given = {"given": inputs} if clips else as_given(other, inputs, locate)
    return source.corpus(**as_sequences(source, outputs, locate), **given)

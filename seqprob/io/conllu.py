"""CoNLL-U treebanks: one field of each word (its tag), given another (its form)."""

import re
from collections.abc import Iterator

from seqprob.data.corpus import Corpus
from seqprob.io.pieces import folded
from seqprob.io.source import NotThisFormat, Source
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import check_choice

FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
WORD_FIELDS = ("form", "lemma")


def read_conllu(source: Source) -> Corpus:
    options = source.options
    output = (options.column or "upos").lower()
    given = options.given or (None if output in WORD_FIELDS and not source.inputs_only else "form")
    text = source.text()
    declared = re.match(r"#\s*global\.columns\s*=(.*)", text)  # CoNLL-U Plus
    fields = tuple(declared[1].lower().split()) if declared else FIELDS
    parsed = list(_sentences(source, text, fields))

    def values(option: str, field: str) -> list[list[str]]:
        check_choice(f"For CoNLL-U, {option}", field, [name for name in fields if name != "id"])
        index = fields.index(field)
        rows = [[word[index] for word in words] for _, words in parsed]
        return folded(source, rows) if field in WORD_FIELDS else rows

    sequences = values("column", output)
    if parsed and not source.inputs_only and all(set(row) == {"_"} for row in sequences):
        raise source.error(f"no word has a {output}. Choose another field with --column, such as form.")
    names = [name for name, _ in parsed]
    return source.corpus(
        sequences,
        unit=options.unit,
        end=given is None,
        ids=[name or str(number) for number, name in enumerate(names, 1)] if any(names) else None,
        given=values("given", given.lower()) if given else None,
        given_unit="word",
    )


def _sentences(source: Source, text: str, names: tuple[str, ...]) -> Iterator[tuple[str, list[list[str]]]]:
    """Each sentence's name and words. Multiword tokens (1-2) and empty nodes (1.1) are no words."""
    name, started = "", False
    words: list[list[str]] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = line.strip()
        if not line:
            if words:
                yield name, words
                name, words = "", []
        elif line.startswith("#"):
            if found := re.fullmatch(r"#\s*sent_id\s*=\s*(.*)", line):
                name = found[1]
        else:
            fields = line.split("\t")
            if len(fields) != len(names):
                raise source.error(
                    f"a word has {len(names)} fields between tabs in CoNLL-U, but this has {len(fields)}.",
                    f"line {number}",
                    SeqprobError if started else NotThisFormat,
                )
            started = True
            place = fields[names.index("id")] if "id" in names else str(len(words) + 1)
            if place == str(len(words) + 1):
                words.append(fields)
            elif not re.fullmatch(r"\d+[-.]\d+", place):
                raise source.error(
                    f"expected word {len(words) + 1}, not {place!r}. Number words from 1, "
                    "and put a blank line between sentences.",
                    f"line {number}",
                )

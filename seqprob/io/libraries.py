"""Formats that their field's own library reads: Stata, SPSS, Feather, Praat, ELAN and Stockholm."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.io.fasta import residues
from seqprob.io.records import read_frame
from seqprob.io.source import Source
from seqprob.io.table import Table


def read_stata(source: Source) -> Table:
    import pandas as pd

    with source.blamed("Stata file"):
        return _labelled(source, pd.read_stata(io.BytesIO(source.data)))


def read_spss(source: Source) -> Table:
    with _as_file(source, "SPSS file", source.data) as path:
        import pyreadstat

        return _labelled(source, pyreadstat.read_sav(path, apply_value_formats=True)[0])


def _labelled(source: Source, frame: Any) -> Table:
    """Labels often cover only a number's odd codes, so they do not make a column categorical."""
    partial = [name for name, kind in frame.dtypes.items() if kind == "category"]
    partial = [name for name in partial if set(map(type, frame[name].cat.categories)) != {str}]
    return read_frame(source, frame.astype(dict.fromkeys(partial, object)), in_memory=False)


def read_feather(source: Source) -> Table:
    import pandas as pd

    with source.blamed("Feather file"):
        return read_frame(source, pd.read_feather(io.BytesIO(source.data)), in_memory=False)


def read_textgrid(source: Source) -> Table:
    # Without a final line break, praatio loses the last interval.
    with _as_file(source, "TextGrid", f"{source.text()}\n".encode()) as path:
        from praatio.textgrid import openTextgrid

        grid = openTextgrid(path, False, reportingMode="silence", duplicateNamesMode="rename")
    entries = [(tier.name, entry[0], entry[-2], entry[-1]) for tier in grid.tiers for entry in tier.entries]
    return _annotations(source, entries)


def read_elan(source: Source) -> Table:
    with _as_file(source, "ELAN file", source.data) as path:
        from pympi.Elan import Eaf

        file = Eaf(path, suppress_version_warning=True)
        entries = [
            (tier, *each[:3]) for tier in file.tiers for each in file.get_annotation_data_for_tier(tier)
        ]
    seconds = [
        (tier, start and start / 1000, end and end / 1000, label) for tier, start, end, label in entries
    ]
    return _annotations(source, seconds)


def _annotations(source: Source, entries: list[tuple[Any, ...]]) -> Table:
    """A row for each labelled interval or point. A file is one sequence, so it needs one tier."""
    import pandas as pd

    frame = pd.DataFrame(
        [each for each in entries if each[-1].strip()], columns=["tier", "start", "end", "label"]
    )
    options, tiers = source.options, list(frame.tier.unique())
    if not tiers:
        raise source.empty("no tier has a label")
    if len(tiers) > 1 and not options.among(("where", "id", "column")):
        raise source.error(
            f"it has the tiers {', '.join(map(repr, tiers))}. Choose one with --where tier=NAME, or make "
            "each a sequence with --id tier."
        )
    if not options.column:
        time = options.time or ("start" if frame.start.notna().all() else None)
        source.options = replace(options, symbol=options.symbol or "label", time=time)
        source.id_optional = source.id_optional or not options.id
    return read_frame(source, frame, in_memory=False)


def read_stockholm(source: Source) -> Corpus:
    with _as_file(source, "Stockholm alignment", source.text().encode()) as path:
        from Bio import SeqIO

        with open(path, encoding="utf-8") as file:
            records = list(SeqIO.parse(file, "stockholm"))
    return residues(source, [record.id for record in records], [str(record.seq) for record in records])


@contextmanager
def _as_file(source: Source, kind: str, content: bytes) -> Iterator[str]:
    """These libraries are optional, and take a path, which a pipe or a compressed file lacks."""
    with source.blamed(kind), tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "data")).write_bytes(content)
        try:
            yield str(path)
        except ModuleNotFoundError as error:
            fix = "in seqprob's clone, run pip install '.[formats]'"
            raise source.error(f"this format needs {error.name}: {fix}.") from None

"""A file being read: its bytes and text, the options that apply to it, and the remarks made on the way."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import logging
import lzma
import os
import re
import sys
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import webencodings

from seqprob.data.corpus import Corpus
from seqprob.data.symbols import UnmatchedText
from seqprob.io.options import LAYOUTS, ReadOptions
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import plural
from seqprob.utils.validation import require_memory

# Names the place of some items, such as "lines 3, 8", from their indices.
Locate = Callable[[Sequence[int]], str]

LOG = logging.getLogger("seqprob.readers")
FRAME = "DataFrame"  # the name of a source that is no file

_FORMAT_SUFFIXES = {
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "excel": ".xlsx .xlsm .xls",
    "parquet": ".parquet .pq",
    "jsonl": ".jsonl .ndjson .json",
    "stata": ".dta",
    "spss": ".sav .zsav",
    "feather": ".feather .arrow",
    "textgrid": ".textgrid",
    "elan": ".eaf",
    "stockholm": ".sto .stk .sth .stockholm",
    "fasta": ".fa .fasta .fna .faa .ffn .fas",
    "fastq": ".fq .fastq",
    "xes": ".xes",
    "conllu": ".conllu",
    "npz": ".npz",
}
_UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_CHUNK = 2**26
_MEMORY_PER_BYTE = 10  # the least that reading takes, for plain characters


class NotThisFormat(SeqprobError):
    """The file does not even begin as its supposed format does."""


class NoSequences(SeqprobError):
    """The file is empty, which in a folder is no reason to stop."""


@dataclass
class Source:
    path: Path
    name: str  # as messages call it
    options: ReadOptions
    notes: list[str] = field(default_factory=list)
    inputs_only: bool = False  # the outputs are to be predicted, so the file need not hold them
    id_optional: bool = False  # it may lack a saved model's id column; a log without one is one sequence
    is_later: bool = False  # it is read for a saved model, with the options of that model's own file
    folder: Source | None = None  # the folder that is being read, if this is one of its files
    levels: dict[str, str] = field(default_factory=dict)  # "aloud" or "warn" by note, for `folder` to report
    patterns: dict[str, str] = field(default_factory=dict)  # of each covariate with a column for each step

    @classmethod
    def at(cls, path: str | os.PathLike[str], options: ReadOptions) -> Source:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise SeqprobError(
                f"Expected the path of a file, not {path!r:.40}. "
                "For data in memory, use Corpus or Corpus.from_frame."
            )
        return cls(
            Path(os.path.expanduser(path)), "standard input" if str(path) == "-" else str(path), options
        )

    def sibling(self, path: str | Path) -> Source:
        """Another file of the same corpus."""
        return replace(Source.at(path, self.options), notes=self.notes)

    @property
    def bare_path(self) -> Path:
        """The path without the suffix of its compression. A zip archive goes by the name of its one file."""
        suffix = self.path.suffix.lower()
        if suffix == ".zip" and self.path.is_file():
            with self.stream() as member:
                return Path(member.name)
        return self.path.with_suffix("") if suffix in (".gz", ".bz2", ".xz") else self.path

    @property
    def implied_format(self) -> str | None:
        suffix = self.bare_path.suffix.lower()
        return next((name for name, suffixes in _FORMAT_SUFFIXES.items() if suffix in suffixes.split()), None)

    @property
    def names_columns(self) -> bool:
        """Whether the options say where in a table to look."""
        return bool(self.options.among(["given", "covariates"] if self.inputs_only else LAYOUTS))

    @contextmanager
    def stream(self) -> Iterator[BinaryIO]:
        """The content, decompressed."""
        try:
            with io.BytesIO(self._piped) if self._is_piped else self.path.open("rb") as file:
                start = file.read(10)
                file.seek(0)
                unpack = next((each for magic, each in _UNPACKERS.items() if re.match(magic, start)), None)
                if self.path.suffix.lower() == ".zip":
                    unpack = self._member
                yield unpack(file) if unpack else file
        except SeqprobError:
            raise
        except (gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, EOFError, zlib.error) as error:
            raise self.error(
                f"the compressed data is cut off or damaged ({error}). Copy the file again."
            ) from None
        except (OSError, ValueError) as error:
            raise SeqprobError(f"Cannot read {self.name}: {getattr(error, 'strerror', error)}.") from None

    def _member(self, file: BinaryIO) -> Any:
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|(^|/)\.", name)]
        if len(names) != 1:
            raise self.error(
                f"this zip archive holds {len(names):,} files. Unpack it, and name a file or folder."
            )
        with self.blamed("zip archive without a password"):
            return archive.open(names[0])

    @property
    def _is_piped(self) -> bool:
        return str(self.path) == "-" or not self.path.is_file()

    @cached_property
    def _piped(self) -> bytes:
        """The bytes of a pipe, kept because it can be read only once."""
        return sys.stdin.buffer.read() if str(self.path) == "-" else self.path.read_bytes()

    @property
    def data(self) -> bytes:
        whole = io.BytesIO()
        with self.stream() as stream:
            self.require_room(_MEMORY_PER_BYTE * (0 if self._is_piped else self.path.stat().st_size))
            while whole.write(stream.read(_CHUNK)):
                self.require_room(_MEMORY_PER_BYTE * whole.tell())
        return whole.getvalue()

    def head(self) -> list[str]:
        """The first lines, to tell the format by. The last may be cut."""
        with self.stream() as stream:
            return webencodings.decode(stream.read(2**17), "utf-8")[0].splitlines()[:200]

    def require_room(self, size: int, part: str = "") -> None:
        """Refuse the file if reading it, or this part of it, takes `size` bytes and they cannot be had."""
        if size >= _CHUNK:
            require_memory(size, f"Reading {part}{self.name}", "Read a part of the file.")

    def require_room_to_unzip(self, content: BinaryIO) -> None:
        self.require_room(sum(member.file_size for member in zipfile.ZipFile(content).infolist()))

    @contextmanager
    def blamed(self, kind: str, fix: str = "") -> Iterator[None]:
        """Take whatever a format's library raises for damage to the file: they raise dozens of kinds."""
        try:
            yield
        except (SeqprobError, MemoryError):
            raise
        except Exception as error:
            cause = " ".join(str(error).split())
            raise self.error(f"this is not a whole {kind} ({cause}). {fix}".strip()) from None

    def text(self) -> str:
        """The content in NFC, with every line ending in a line feed alone."""
        label = self.options.encoding or "utf-8"
        try:
            "".encode(label)  # refuses codecs that are no text encodings
            encoding = webencodings.Encoding(label, codecs.lookup(label))
            text, _ = webencodings.decode(self.data, encoding, errors="strict")
        except UnicodeError as error:
            raise self.error(
                f"this is not {label} text ({error}). Name its encoding, such as --encoding cp1252."
            ) from None
        except LookupError:
            raise SeqprobError(f"--encoding {label} is unknown. Try utf-8, cp1252 or utf-16-le.") from None
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise self.error(
                "text has no NUL characters. Remove them, or for UTF-16 use --encoding utf-16-le.",
                f"line {line}",
            )
        return nfc(text)

    def error(self, problem: str, where: str = "", kind: type[SeqprobError] = SeqprobError) -> SeqprobError:
        return kind(f"{self.name}, {where}: {problem}" if where else f"{self.name}: {problem}")

    def foreign(self, kind: str) -> SeqprobError:
        return self.error(
            f"seqprob does not read {kind} files. Export the data as CSV, with a row for each sequence or "
            "event, or say what the file holds with --format."
        )

    def empty(self, cause: str = "it is empty") -> SeqprobError:
        return self.error(f"there are no sequences; {cause}.", kind=NoSequences)

    def note(self, remark: str, *, aloud: bool = False) -> None:
        """Add to the corpus's notes. `aloud` also logs it, and is for what changes the data's meaning."""
        self.notes.append(remark)
        if aloud and self.folder:
            self.levels[remark] = "aloud"
        elif aloud:
            LOG.info("%s: %s", self.name, remark)

    def warn(self, remark: str) -> None:
        """Add a note and issue a warning, for something that is left out or doubtful."""
        self.note(remark)
        if self.folder:  # the folder warns once for all its files
            self.levels[remark] = "warn"
        else:
            warn(f"{self.name}: {remark}")

    def corpus(
        self,
        sequences: Sequence[Any],
        *,
        end: bool | None = None,
        locate: Locate | None = None,
        **details: Any,
    ) -> Corpus:
        """The corpus of these sequences. `end` is what the format implies; the user's choice comes first."""
        if not sequences:
            raise self.empty()
        options = self.options
        end = end if options.end is None else options.end
        try:
            return Corpus(sequences, end=end, weight_kind=options.weight_kind or "frequency", **details)
        except UnmatchedText as error:
            where = locate([error.row]) if locate else f"sequence {error.row + 1}"
            raise self.error(error.problem, where) from None


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def places(noun: str, numbers: Any) -> str:
    """Such as "row 7" or "rows 7, 9, 12 and 40 more"."""
    more = f" and {len(numbers) - 3:,} more" if len(numbers) > 3 else ""
    return f"{plural(noun) if len(numbers) > 1 else noun} {', '.join(map(str, numbers[:3]))}{more}"

"""A model from a file or a study's folder, and other files and typed text as that model reads them."""

import os
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any

import seqprob as sp
from seqprob.cli.describe import echo
from seqprob.cli.flags import Reading
from seqprob.cli.output import separator_for
from seqprob.data.corpus import Corpus
from seqprob.data.symbols import GAP
from seqprob.distribution import SequenceDistribution
from seqprob.io import read_inputs, read_like
from seqprob.io.changing import is_pattern
from seqprob.io.writing import checked_path
from seqprob.report.folder import RESULTS_FILE
from seqprob.results import load_model
from seqprob.utils.errors import SeqprobError
from seqprob.utils.text import listed


def is_arpa(path: Path) -> bool:
    return path.name.lower().endswith((".arpa", ".arpa.gz"))


def open_model(path: Path) -> SequenceDistribution:
    """A study's folder stands for its recommended model, and FOLDER/NAME for the model of that name."""
    path = checked_path(path)
    # os.path takes a name that is too long for a file as absent. A row's name may also hold slashes.
    above = () if os.path.isfile(path) else (path, *path.parents)
    if folder := next((each for each in above if os.path.isfile(each / RESULTS_FILE)), None):
        return load_model(folder, None if folder == path else path.relative_to(folder).as_posix())
    if os.path.isdir(path):
        raise SeqprobError(
            f"{path} holds no finished study. Name a model's file, or a folder that compare wrote."
        )
    return sp.read_arpa(path) if is_arpa(path) else sp.load(path)


class SavedModel:
    """A fitted model, with the options that read files for it.

    Attributes:
        typed: The reading options from the command line.
        remembered: Those of the training file, which the model saved.
        reading: Both together, where the typed ones win.
    """

    def __init__(self, path: Path, typed: Reading) -> None:
        self.path, self.typed = path, typed
        self.fitted = open_model(path)
        vocabulary = self.fitted.vocabulary
        self.remembered = dict(self.fitted.details.reading or {"unit": vocabulary.unit})
        needed = self.fitted.covariate_names  # a file need not have those that the model did not use
        read = self.remembered.pop("covariates", ())
        # One with a column for each step was read by a pattern, and not by its name.
        patterns = [] if {*needed} <= {*read} else [each for each in read if is_pattern(each)]
        if wanted := [name for name in needed if name in read or not patterns] + patterns:
            categories = [name for name in self.remembered.get("categories", ()) if name in wanted]
            self.remembered |= {"covariates": wanted, "categories": categories}
        self.separator = separator_for(self.remembered | typed, vocabulary.symbols)
        if vocabulary.unit is None and (mark := separator_for(self.remembered, vocabulary.symbols).strip()):
            self.remembered.setdefault("separator", mark)  # so that the lines we write read back
        self.reading = self.remembered | typed

    def read(self, path: Path) -> Corpus:
        corpus = read_like(self.remembered, path, **self.typed)
        if corpus.unit or "separator" in corpus.reading:
            corpus = corpus.replaced(symbols=tuple(self._symbols(corpus.symbols)))
        vocabulary, is_table = self.fitted.vocabulary, {"symbol", "columns"} & corpus.reading.keys()
        is_unsplit = vocabulary.unit is None and not is_table and corpus.lengths.max(initial=0) == 1
        if is_unsplit and not any(symbol in vocabulary or symbol is GAP for symbol in corpus.symbols):
            raise SeqprobError(
                f"Each sequence in {path} was read as one symbol that {self.path} does not know, such as "
                f"{corpus.symbols[0]!r:.60}. Say what separates the symbols with --separator or --unit."
            )
        echo(path, corpus, file=sys.stderr)  # standard output is for the results
        return corpus

    def read_with_inputs(self, path: Path) -> Corpus:
        corpus = self.read(path)
        if (needed := self.fitted.covariate_names) and corpus.given is None:
            raise SeqprobError(
                f"{self.path} needs covariates, so {path} must be a table with the columns {listed(needed)}."
            )
        if self.fitted.conditional and corpus.given is None:
            raise SeqprobError(f"{self.path} is conditional: name the inputs' file or column with --given.")
        return corpus

    def read_inputs(self, path: Path) -> Corpus:
        corpus = read_inputs(self.remembered, path, **self.typed)
        echo(path, corpus, file=sys.stderr)
        return corpus

    def typed_input(self, text: str) -> Any:
        """One input, typed in place of a file. Covariates are written as sex=woman,born=1950."""
        if not (needed := self.fitted.covariate_names):
            return self.normalised(text)
        # A value may hold commas, so split only at a comma that comes before NAME=.
        pairs = re.split(r",(?=[^,=]+=)", unicodedata.normalize("NFC", text))
        if not all("=" in pair for pair in pairs):
            raise SeqprobError(f"{text!r:.60} is no file, and not of the form {needed[0]}=VALUE,...")
        values = {name.strip(): value.strip() for name, value in (pair.split("=", 1) for pair in pairs)}
        if strays := values.keys() - set(needed):
            raise SeqprobError(f"{self.path} has no covariate {min(strays)!r}, only {listed(needed)}.")
        return values

    def normalised(self, text: str) -> str:
        """Typed text, in the Unicode form and the letter case that a file's would get."""
        return unicodedata.normalize("NFC", text.lower() if self.reading.get("lowercase") else text)

    def sequence(self, text: str) -> Any:
        """Typed text as a sequence: a string, or a list if the model's sequences are lists."""
        if self.fitted.vocabulary.unit:
            return self.normalised(text)
        parts = self.normalised(text).split(self.reading.get("separator") or None)
        return self._symbols([part.strip() for part in parts if part.strip()])

    def _symbols(self, words: Any) -> list[Any]:
        """Text cannot tell 7 from "7", so it stands for whichever the model knows."""
        vocabulary = self.fitted.vocabulary
        numbers = {str(symbol): symbol for symbol in vocabulary.symbols if isinstance(symbol, int)}
        return [word if word in vocabulary else numbers.get(word, word) for word in words]

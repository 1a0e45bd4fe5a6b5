"""Finished fits on disk, so that a study continues where it stopped."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from seqprob.compare.rows import Fit
from seqprob.distribution import SequenceDistribution, descendants, known_classes
from seqprob.io import values
from seqprob.utils.errors import SeqprobError, warn


class Store:
    """One file for each fit, named by a key of its data, settings, seed and code."""

    def __init__(self, out: Path, classes: Iterable[type] | None = None) -> None:
        """Unless `classes` are listed, any class that the running program has defined may be restored."""
        self.folder = out / "fits"
        self.classes = classes

    def get(self, key: str, builds: values.Builds = None) -> Fit | None:
        """`builds` are the functions that a `TorchModel` in the fit may have been made with."""
        if not self._path(key).exists():
            return None
        own = descendants(SequenceDistribution) if self.classes is None else self.classes
        try:
            return Fit(**values.restore(self._path(key), known_classes(own), builds))
        except SeqprobError as error:
            warn(f"A stored fit could not be reused. {error}")
            return None

    def why_absent(self, key: str | None) -> str:
        """Why `get` gave nothing. A row whose fit is never stored has no key."""
        if key is None:
            return "It is a function, and a study stores no code. Call the function itself."
        if self._path(key).exists():
            return (
                "Its file cannot be read here. If its class is your own, use "
                "load_results(out, classes=[...]) in Python; otherwise run the study again."
            )
        return (
            f"It is not in {self.folder}: it could not be stored, or was removed. A class of your own needs "
            "to_arrays and from_arrays to be stored. Run the study again, and use its results."
        )

    def put(self, key: str, fit: Fit) -> None:
        """A failure is not kept: its cause, such as too little memory, may be gone next time."""
        if fit.error is not None:
            return
        content = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
        del content["train_scores"]
        try:
            self.folder.mkdir(exist_ok=True)
            values.save(content, self._path(key))
        except (SeqprobError, OSError) as error:
            warn(f"A fit was not stored, and will be made again if the study is run again. {error}")

    def _path(self, key: str) -> Path:
        return self.folder / f"{Path(key).name}.fit"

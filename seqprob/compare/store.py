"""Finished fits on disk, so that a study continues where it stopped."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from seqprob.compare.rows import Fit
from seqprob.distribution import SequenceDistribution, known_classes
from seqprob.io import model_file
from seqprob.utils.errors import SeqprobError, warn


class Store:
    """One file for each fit, named by a key of its data, settings, seed and versions."""

    def __init__(self, out: Path) -> None:
        self.folder = out / "fits"

    def get(self, key: str) -> Fit | None:
        """A fit to reuse, which holds only classes that seqprob ships."""
        content = self._content(key, (), None)
        return content and Fit(**content)

    def fitted(
        self, key: str, classes: Iterable[type], builds: model_file.Builds
    ) -> SequenceDistribution | None:
        """Only the distribution, which every release has stored in the same way."""
        content = self._content(key, classes, builds)
        return content and content["fitted"]

    def _content(self, key: str, classes: Iterable[type], builds: model_file.Builds) -> Any:
        if not self._path(key).exists():
            return None
        try:
            return model_file.restore(self._path(key), known_classes(classes), builds)
        except SeqprobError as error:
            warn(f"A stored fit could not be reused. {error}")
            return None

    def why_absent(self, key: str | None) -> str:
        """Why `fitted` gave nothing. A row whose fit is never stored has no key."""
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
            model_file.save(content, self._path(key))
        except (SeqprobError, OSError) as error:
            warn(f"A fit was not stored, and will be made again if the study is run again. {error}")

    def _path(self, key: str) -> Path:
        return self.folder / f"{Path(key).name}.fit"

"""The file from which a killed fit goes on."""

import hashlib
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from seqprob.base.errors import SeqprobError
from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_key
from seqprob.files.archive import PathLike, replacing


class Checkpoint:
    """It belongs to one fit, known by a digest of the data and of every setting that shapes the result."""

    def __init__(self, path: PathLike, settings: object, *parts: Encoded | None) -> None:
        self.path = Path(path)
        if not self.path.resolve().parent.is_dir():
            raise SeqprobError(f"The folder of the checkpoint {path} does not exist; make it first.")
        digest = hashlib.sha256(repr(settings).encode())
        for data in parts:
            if data is not None:
                digest.update(repr((data.vocabulary.outcomes, [*map(input_key, data.given or ())])).encode())
                digest.update(data.tokens.tobytes() + data.offsets.tobytes() + data.weights.tobytes())
        self.fit = digest.hexdigest()

    def write(self, state: dict[str, Any]) -> None:
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            torch.save({"fit": self.fit, "state": state}, file)

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        fix = "Delete it to start again, or choose another path."
        try:
            saved = torch.load(self.path, map_location="cpu", weights_only=True)  # runs no code
            fit, state = saved["fit"], saved["state"]
        except (
            OSError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
            UnpicklingError,
        ) as error:
            raise SeqprobError(f"{self.path} is not a whole seqprob checkpoint. {fix}") from error
        if fit != self.fit:
            raise SeqprobError(f"{self.path} is the checkpoint of other data, settings or seed. {fix}")
        return state

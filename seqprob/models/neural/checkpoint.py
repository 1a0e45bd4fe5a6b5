"""The file from which an interrupted fit resumes."""

from pickle import UnpicklingError
from typing import Any

import torch

from seqprob.io.writing import PathLike, checked_path, replacing
from seqprob.utils.digest import digest
from seqprob.utils.errors import SeqprobError


class Checkpoint:
    """The saved state of one fit, identified by a digest of its data, settings and seed."""

    def __init__(self, path: PathLike, fit: object, probe: torch.Tensor) -> None:
        """A user's code has no digest, so `probe` holds what their untrained module computes."""
        self.path = checked_path(path)
        if not self.path.resolve().parent.is_dir():
            raise SeqprobError(f"The folder of the checkpoint {path} does not exist; make it first.")
        self.fit, self.probe = digest(fit), probe

    def write(self, state: dict[str, Any]) -> None:
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            torch.save({"fit": self.fit, "probe": self.probe, "state": state}, file)

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        fix = "Delete it to start again, or choose another path."
        try:
            # Runs no code from the file. Before torch 2.10 a crafted one could (CVE-2026-24747).
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            fit, probe, state = saved["fit"], saved["probe"], saved["state"]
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
        if fit != self.fit or not torch.allclose(probe, self.probe, atol=1e-5):
            raise SeqprobError(f"{self.path} is the checkpoint of other data, settings or seed. {fix}")
        return state

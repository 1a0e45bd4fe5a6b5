"""Where a study's networks run."""

import copy
from collections.abc import Iterable
from typing import Any

from seqprob.model import Model
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.external.pretrained import Pretrained
from seqprob.models.neural.settings import TrainingSettings


def devices_of(entries: Iterable[object]) -> set[str]:
    """The `device` of each network in these models, at any depth."""
    parts = (part for entry in entries if isinstance(entry, Model) for part in entry.parts())
    return {device for part in parts if (device := _own_device(part))}


def gpus_of(entries: Iterable[object]) -> set[str]:
    return devices_of(entries) - {"auto", "cpu"}


def placed(entry: Any, device: str) -> Any:
    """The model, with `device` for each network in it whose own is "auto"."""
    if type(entry) in (list, tuple):
        return type(entry)(placed(each, device) for each in entry)
    if "auto" not in devices_of([entry]):
        return entry
    changed = copy.copy(entry)
    vars(changed).update({name: placed(value, device) for name, value in vars(entry).items()})
    if _own_device(entry) == "auto":
        vars(changed)["device"] = device
    return changed


def _own_device(part: object) -> str | None:
    if isinstance(part, Wrapper) and part.members:  # a generative classifier trains no network itself
        return None
    return part.device if isinstance(part, TrainingSettings | Pretrained) else None

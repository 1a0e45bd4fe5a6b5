"""Where a study's networks run."""

import copy
import sys
from collections.abc import Iterable
from typing import Any, TypeGuard

from seqprob.model import Model
from seqprob.models.combining.wrapper import Wrapper
from seqprob.models.external.pretrained import Pretrained
from seqprob.models.neural.settings import TrainingSettings
from seqprob.utils.runtime import choose_device
from seqprob.utils.version import versions


def devices_of(entries: Iterable[object]) -> set[str]:
    """The `device` of each network in these models, at any depth."""
    parts = (part for entry in entries if isinstance(entry, Model) for part in entry.parts())
    return {device for part in parts if (device := _own_device(part))}


def gpus_of(entries: Iterable[object]) -> set[str]:
    return devices_of(entries) - {"auto", "cpu"}


def default_gpu() -> str | None:
    """The GPU that "auto" stands for on this machine, if any."""
    if "torch" not in sys.modules and versions().get("torch", "").endswith("+cpu"):
        return None  # loading torch only to ask would keep the workers waiting
    device = str(choose_device("auto"))
    return None if device == "cpu" else device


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


def trains_a_network(model: object) -> TypeGuard[TrainingSettings]:
    """A generative classifier has the training settings, but fits only its members."""
    return isinstance(model, TrainingSettings) and not (isinstance(model, Wrapper) and model.members)


def _own_device(part: object) -> str | None:
    return part.device if trains_a_network(part) or isinstance(part, Pretrained) else None

"""Base classes that connect a neural model's settings to the training loop."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from seqprob.data.encoded import Encoded
from seqprob.model import Model, variants
from seqprob.models.neural.architecture import Schedule
from seqprob.models.neural.distribution import Fitted, NeuralDistribution
from seqprob.models.neural.settings import TrainingSettings
from seqprob.utils.runtime import choose_device, seeded_torch
from seqprob.utils.validation import require_memory

if TYPE_CHECKING:
    import torch

Value = TypeVar("Value")

BYTES_PER_PARAMETER = 24  # float32 for its value, gradient, two moments, running average and best value


@dataclass(frozen=True, kw_only=True)
class TrainedModel(TrainingSettings):
    """A model whose network is trained by the shared loop."""

    def with_validation(
        self, train: Encoded, valid: Encoded | None, seed: int
    ) -> tuple[Encoded, Encoded | None]:
        """Training and validation data. If early stopping needs `valid` and has none, it is held out."""
        return train.hold_out(seed) if valid is None and self.early_stopping else (train, valid)

    def schedule(self, defaults: Schedule) -> Schedule:
        """`defaults`, overridden by the settings that are not None."""
        return replace(
            defaults,
            epochs=either(self.epochs, defaults.epochs) * self.epoch_scale,
            batch_size=either(self.batch_size, defaults.batch_size),
            learning_rate=either(self.learning_rate, defaults.learning_rate),
            weight_decay=either(self.weight_decay, defaults.weight_decay),
        )

    def train_network(
        self, untrained: Fitted, train: Encoded, valid: Encoded | None, schedule: Schedule, seed: int
    ) -> Fitted:
        """A trained copy of `untrained`, whose weights are empty or those of a warm start."""
        device = choose_device(self.device)  # first, since it decides how torch is loaded
        from seqprob.models.neural.training import Training

        self._check_on(device, untrained)
        with seeded_torch(seed, device):
            return Training(self, untrained, train, valid, schedule, seed, device).run()

    def _check_on(self, device: torch.device, untrained: Any) -> None:
        """Refuse a network that cannot be trained on this device."""


@dataclass(frozen=True, kw_only=True)
class NeuralModel(TrainedModel):
    """A family that builds its network from an `Architecture`."""

    width_setting: ClassVar[str] = "width"
    remedies: ClassVar[Mapping[str, str]] = {
        "too simple": "raise width",
        "overfit": "lower width",
        "undersmoothed": "raise dropout",
        "oversmoothed": "lower dropout",
    }

    @abstractmethod
    def width_and_dropout(self, train: Encoded) -> tuple[int, float]:
        """The width and dropout rate that a fit to `train` would use."""

    def remedied(self, train: Encoded) -> dict[str, Model]:
        width, dropout = self.width_and_dropout(train)
        changes = {
            "too simple": {self.width_setting: 2 * width},
            "overfit": {self.width_setting: width // 2},
            "undersmoothed": {"dropout": round(dropout + 0.2, 2)},
            "oversmoothed": {"dropout": round(dropout / 2, 2)},
        }
        return variants(replace(self, checkpoint=None, callback=None), changes)

    def train_network(
        self, untrained: Fitted, train: Encoded, valid: Encoded | None, schedule: Schedule, seed: int
    ) -> Fitted:
        assert isinstance(untrained, NeuralDistribution)
        size = BYTES_PER_PARAMETER * untrained.architecture.size(len(untrained.vocabulary))
        require_memory(size, f"Training {self}", "Make it narrower or shallower.")
        return super().train_network(untrained, train, valid, schedule, seed)


def either(setting: Value | None, default: Value) -> Value:
    return default if setting is None else setting

"""The interface that the training loop uses, and the built-in network: a decoder and an optional encoder."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.layers import Carry, Conditioning
from seqprob.models.neural.loss import Losses, full_loss, sampled_loss
from seqprob.models.neural.recurrent import RecurrentDecoder
from seqprob.models.neural.transformer import TransformerDecoder
from seqprob.utils.arrays import Floats, Ints, read_only
from seqprob.utils.errors import SeqprobError
from seqprob.utils.validation import require_memory

MIXED_PRECISION_WIDTH = 96  # in a narrower network, converting to bfloat16 costs more than it saves


class Trainable(nn.Module, ABC):
    """What the training loop asks of a network."""

    @abstractmethod
    def begin(self, rows: int, inputs: Sequence[Any] | None) -> Carry:
        """The state before any symbol."""

    @abstractmethod
    def read(self, previous: Ints, carry: Carry, covariates: Floats | None) -> tuple[Tensor, Carry]:
        """The features for (rows, steps) ids, and the state after them."""

    @abstractmethod
    def losses(self, features: Tensor, targets: Tensor, inclusion: Tensor | None) -> Losses:
        """Each token's loss. Given each outcome's `inclusion` probability, it may be a sampled softmax."""

    def init_output_bias(self, counts: Floats) -> None:
        """Start from the outcomes' frequencies, if the network has a bias to hold them."""

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights that Muon may train: not embeddings, nor the output layer."""
        return []

    def training_precision(self, device: torch.device) -> torch.dtype:
        """The type for matrix products in training. Weights, and a fitted model's scores, keep theirs."""
        return torch.float32

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """A copy of `array` on the network's device."""
        return torch.tensor(array, device=next(self.parameters()).device)

    def weights(self) -> dict[str, NDArray[Any]]:
        state = {k: v.float() if v.dtype == torch.bfloat16 else v for k, v in self.state_dict().items()}
        return {name: read_only(value.cpu().numpy().copy()) for name, value in state.items()}

    def load_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        try:
            self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise SeqprobError(f"The weights do not fit the architecture. {error}") from error


class Network(Trainable):
    """An encoder is any module that maps a list of inputs, one a row, to a `Conditioning`."""

    def __init__(self, architecture: Architecture, outcomes: int, encoder: nn.Module | None = None) -> None:
        super().__init__()
        require_memory(4 * architecture.size(outcomes), "This network", "Make it narrower or shallower.")
        kind = TransformerDecoder if architecture.kind == "transformer" else RecurrentDecoder
        self.decoder = kind(architecture, outcomes)
        self.encoder = encoder

    def begin(self, rows: int, inputs: Sequence[Any] | None) -> Carry:
        return self.decoder.begin(rows, Conditioning() if self.encoder is None else self.encoder(inputs))

    def read(self, previous: Ints, carry: Carry, covariates: Floats | None) -> tuple[Tensor, Carry]:
        shifts = None if covariates is None else self.tensor(covariates).float()
        return self.decoder(self.tensor(previous), carry, shifts)

    def losses(self, features: Tensor, targets: Tensor, inclusion: Tensor | None) -> Losses:
        if inclusion is not None:
            return sampled_loss(self.decoder, features, targets, inclusion)
        nats = full_loss(self.decoder, features, targets)
        return Losses(nats, nats)

    def init_output_bias(self, counts: Floats) -> None:
        self.decoder.bias.data = torch.tensor(np.log(counts / counts.mean()), dtype=torch.float32)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.decoder.hidden_matrices()

    def training_precision(self, device: torch.device) -> torch.dtype:
        if device.type == "cuda":
            return torch.float16  # every GPU has it, and cuDNN's RNNs want it
        is_wide = self.decoder.architecture.width >= MIXED_PRECISION_WIDTH
        return torch.bfloat16 if is_wide and _cpu_has_bfloat16() else torch.float32


def _cpu_has_bfloat16() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):
        return torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.cpu._is_avx512_bf16_supported()  # older releases have only this private call

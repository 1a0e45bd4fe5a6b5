"""A decoder, with the encoder that conditions it if there is one."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from seqprob.base.arrays import Floats, Ints, read_only
from seqprob.base.errors import SeqprobError
from seqprob.base.validation import require_memory
from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.layers import Carry, Conditioning
from seqprob.models.neural.recurrent import RecurrentDecoder
from seqprob.models.neural.transformer import TransformerDecoder


class Network(nn.Module):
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
        """The decoder's features for (rows, steps) ids, and its state after them."""
        shifts = None if covariates is None else self.tensor(covariates).float()
        return self.decoder(self.tensor(previous), carry, shifts)

    def tensor(self, array: NDArray[Any]) -> Tensor:
        """A copy of `array` on the network's device."""
        return torch.tensor(array, device=self.decoder.bias.device)

    def weights(self) -> dict[str, NDArray[Any]]:
        return {name: read_only(value.cpu().numpy().copy()) for name, value in self.state_dict().items()}

    def load_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        try:
            self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise SeqprobError(f"The weights do not fit the architecture. {error}") from error

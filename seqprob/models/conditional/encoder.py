"""The network that reads an input: embed each step, read the steps in order, and condition the decoder."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from seqprob.models.conditional.codings import Coding, Steps
from seqprob.models.conditional.embeddings import step_embedding
from seqprob.models.conditional.shape import EncoderShape
from seqprob.models.neural.architecture import CONDITIONS, Architecture
from seqprob.models.neural.layers import Conditioning, Dropout
from seqprob.models.neural.recurrent import CELLS
from seqprob.models.neural.transformer import TransformerEncoder

LONGEST_TIMESCALE = 16  # in steps, of a gated unit before training


def chrono_init(module: nn.Module) -> None:
    """Set forget-gate biases (a GRU's update gate) to log U(1, T), after Tallec and Ollivier (2018).

    With torch's own initialisation the state halves at each step, so the encoded input is gone before the
    decoder learns to keep it.
    """
    if isinstance(module, nn.LSTM | nn.GRU):
        forget_bias = module.get_parameter("bias_ih_l0").data[module.hidden_size : 2 * module.hidden_size]
        forget_bias.uniform_(1, LONGEST_TIMESCALE).log_()


class Encoder(nn.Module):
    """Supplies whichever parts of `Conditioning` the decoder's architecture has a width for."""

    def __init__(self, coding: Coding, shape: EncoderShape, decoder: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.wanted = [part for part in CONDITIONS if getattr(decoder, part)]
        self.embed = step_embedding(coding, shape)
        self.dropout = Dropout(shape.dropout)
        if shape.kind is None:
            return
        # A closing step marks where the input ends, and gives an empty one something to attend to.
        self.closing = nn.Parameter(torch.randn(shape.embedding))
        self.read = (
            TransformerEncoder(shape.width, shape.layers, shape.heads, shape.dropout)
            if shape.kind == "transformer"
            else BidirectionalRNN(shape.kind, shape.embedding, shape.width, shape.layers, shape.dropout)
        )

    def forward(self, inputs: Sequence[Steps]) -> Conditioning:
        steps = self.dropout(self.embed(inputs))
        if self.shape.kind is None:
            return Conditioning(**dict.fromkeys(self.wanted, steps))
        lengths = torch.tensor([len(each) for each in inputs], device=steps.device)[:, None]
        places = torch.arange(int(lengths.max()) + 1, device=steps.device)
        x = self.closing.to(steps.dtype).repeat(len(inputs), len(places), 1)
        x[places < lengths] = steps
        mask = places <= lengths
        states = self.read(x, mask) * mask[..., None]  # (rows, places, width)
        parts = {
            part: states if part in ("memory", "aligned") else self.summary(states, mask)
            for part in self.wanted
        }
        return Conditioning(**parts, memory_mask=mask)

    def summary(self, states: Tensor, mask: Tensor) -> Tensor:
        """(rows, places, width) to a vector a row: the mean and maximum, or each direction's last state."""
        lengths = mask.sum(1)
        if self.shape.pooled:
            peaks = states.masked_fill(~mask[..., None], -torch.inf).amax(1)
            return self.dropout(torch.cat([states.sum(1) / lengths[:, None], peaks], 1))
        forwards, backwards = states.chunk(2, -1)
        return torch.cat([forwards[torch.arange(len(states)), lengths - 1], backwards[:, 0]], 1)


class BidirectionalRNN(nn.Module):
    """A bidirectional RNN over padded rows.

    Reversing each row within its own length keeps padding out of the backward direction. torch's packed
    sequences do that too, but cannot use its fast CPU kernels.
    """

    def __init__(self, cell: str, embedding: int, width: int, layers: int, dropout: float) -> None:
        super().__init__()
        sizes = [embedding] + [width] * (layers - 1)
        self.forwards = nn.ModuleList(CELLS[cell](n, width - width // 2, batch_first=True) for n in sizes)
        self.backwards = nn.ModuleList(CELLS[cell](n, width // 2, batch_first=True) for n in sizes)
        self.dropout = Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(rows, places, embedding) to (rows, places, width); `mask` is False for padding."""
        rows, places = mask.shape
        steps = torch.arange(places, device=x.device)
        mirrored = torch.where(mask, mask.sum(1, keepdim=True) - 1 - steps, steps)
        index = (mirrored + places * torch.arange(rows, device=x.device)[:, None]).flatten()

        def reversed_rows(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, index).view(rows, places, -1)

        for depth, (forwards, backwards) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            x = self.dropout(x) if depth else x
            x = torch.cat([forwards(x)[0], reversed_rows(backwards(reversed_rows(x))[0])], -1)
        return self.dropout(self.norm(x))

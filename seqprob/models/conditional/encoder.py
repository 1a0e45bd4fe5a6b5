"""The network that reads an input: embed each step, read the steps in order, and condition the decoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.conditional.codings import (
    WHOLE_TRAITS,
    Coding,
    NumberCoding,
    PixelCoding,
    PretrainedCoding,
    Steps,
    SymbolCoding,
)
from seqprob.models.neural.architecture import CONDITIONS, Architecture, EncoderShape
from seqprob.models.neural.layers import Conditioning, Dropout
from seqprob.models.neural.recurrent import CELLS
from seqprob.models.neural.transformer import TransformerEncoder

CHANNELS = (24, 48, 96, 128)  # of the CNN's layers; further layers repeat the last
SMALLEST_GRID = 4
MOST_PIXELS = 2**21  # in one pass through the CNN

LONGEST_TIMESCALE = 16  # in steps, of a gated unit before training


class Encoder(nn.Module):
    """Supplies whichever parts of `Conditioning` the decoder's architecture has a width for."""

    def __init__(self, coding: Coding, shape: EncoderShape, decoder: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.wanted = [part for part in CONDITIONS if getattr(decoder, part)]
        self.embed = _step_embedding(coding, shape)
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


def chrono_init(module: nn.Module) -> None:
    """Set forget-gate biases (a GRU's update gate) to log U(1, T), after Tallec and Ollivier (2018).

    With torch's own initialisation the state halves at each step, so the encoded input is gone before the
    decoder learns to keep it.
    """
    if isinstance(module, nn.LSTM | nn.GRU):
        forget_bias = module.get_parameter("bias_ih_l0").data[module.hidden_size : 2 * module.hidden_size]
        forget_bias.uniform_(1, LONGEST_TIMESCALE).log_()


def _step_embedding(coding: Coding, shape: EncoderShape) -> nn.Module:
    """A module from coded inputs to (all their steps, embedding). Inputs are concatenated, not padded."""
    if isinstance(coding, SymbolCoding):
        return TraitEmbedding(len(coding.traits), shape.embedding, shape.dropout if coding.spelled else 0)
    if isinstance(coding, PixelCoding):
        return SmallCNN(coding, shape.embedding, shape.dropout, is_video=shape.kind is not None)
    assert isinstance(coding, NumberCoding | PretrainedCoding)
    return Projection(len(coding.mean), shape.embedding, shape.dropout)


def _concatenated(inputs: Sequence[Steps], module: nn.Module) -> Tensor:
    return torch.from_numpy(np.concatenate(inputs)).to(next(module.parameters()).device)


class TraitEmbedding(nn.Module):
    """The sum of a vector for each of a symbol's traits.

    In training a share `word_dropout` of the words are known by their spelling alone, as new words will be.
    """

    def __init__(self, traits: int, width: int, word_dropout: float) -> None:
        super().__init__()
        self.word_dropout = word_dropout
        # Start small and normalise later, so that a rare word's few updates outweigh its random start.
        self.table = nn.Parameter(0.02 * torch.randn(traits + 1, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Sequence[Steps]) -> Tensor:
        traits = _concatenated(inputs, self).long()
        present = traits > 0
        if self.training and self.word_dropout:
            present[:, :WHOLE_TRAITS] &= torch.rand(len(traits), 1, device=traits.device) >= self.word_dropout
        counts = present.sum(1)
        starts = counts.cumsum(0) - counts
        return self.norm(functional.embedding_bag(traits[present], self.table, starts, mode="sum"))


class Projection(nn.Module):
    def __init__(self, features: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(dropout if features > width else 0)  # with few features, each one matters
        self.linear = nn.Linear(features, width)
        self.norm = nn.LayerNorm(width) if features > width else nn.Identity()

    def forward(self, inputs: Sequence[Steps]) -> Tensor:
        return self.norm(self.linear(self.dropout(_concatenated(inputs, self))))


class SmallCNN(nn.Module):
    """Strided convolutions down to a small grid: its maxima say what is there, and its cells say where.

    In a video, each frame's difference from the one before is a further input, so motion is quick to learn.
    """

    mean: Tensor
    scale: Tensor

    def __init__(self, coding: PixelCoding, width: int, dropout: float, *, is_video: bool) -> None:
        super().__init__()
        self.is_video = is_video
        self.chunk = max(1, MOST_PIXELS // coding.size**2)
        for name in ("mean", "scale"):
            self.register_buffer(name, torch.tensor(getattr(coding, name)).float(), persistent=False)
        layers: list[nn.Module] = []
        channels, size = 6 if is_video else 3, coding.size
        while size > SMALLEST_GRID or not layers:
            more = CHANNELS[min(len(layers), len(CHANNELS) - 1)]
            convolution = nn.Conv2d(channels, more, 3, stride=2, padding=1)
            # Normed within each picture, so that no score depends on the rest of the batch.
            layers.append(nn.Sequential(convolution, nn.GroupNorm(1, more), nn.ReLU()))
            channels, size = more, (size + 1) // 2
        self.layers = nn.Sequential(*layers)
        self.dropout = Dropout(dropout)
        self.what = nn.Linear(channels, width)
        self.where = nn.Linear(channels * size**2, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, inputs: Sequence[Steps]) -> Tensor:
        if self.is_video:
            inputs = [np.concatenate([now, np.concatenate([now[:1], now[:-1]])], -1) for now in inputs]
        features = torch.cat(
            [self.embed_pictures(pixels) for pixels in _concatenated(inputs, self).split(self.chunk)]
        )
        if self.training and not self.is_video and len(features) > 1:
            # This changes no value, but drops the gradient that all the pictures share. On photographs that
            # gradient soon makes the features constant, and the decoder never learns to use them. Videos are
            # learned better with it.
            mean = features.mean(0)
            features = features - (mean - mean.detach())
        return self.norm(features)

    def embed_pictures(self, pixels: Tensor) -> Tensor:
        """(pictures, size, size, 3 or 6) bytes to (pictures, width)."""
        now = pixels[..., :3].float()
        x = (now - self.mean) / self.scale
        if self.is_video:
            x = torch.cat([x, (now - pixels[..., 3:]) / self.scale], -1)
        grid = self.layers(x.permute(0, 3, 1, 2))
        grid = self.dropout(grid - grid.mean((1, 2, 3), keepdim=True))
        return self.what(grid.amax((2, 3))) + self.where(grid.flatten(1)) / grid.shape[2]

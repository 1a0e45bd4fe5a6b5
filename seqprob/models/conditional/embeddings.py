"""Modules that turn each step of an input (a symbol, a row of numbers or a picture) into a vector."""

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
from seqprob.models.conditional.shape import EncoderShape
from seqprob.models.neural.layers import Dropout

CHANNELS = (24, 48, 96, 128)  # of the CNN's layers; further layers repeat the last
SMALLEST_GRID = 4
MOST_PIXELS = 2**21  # in one pass through the CNN


def step_embedding(coding: Coding, shape: EncoderShape) -> nn.Module:
    """A module from coded inputs to (all their steps, embedding). Inputs are concatenated, not padded."""
    if isinstance(coding, SymbolCoding):
        return TraitEmbedding(len(coding.traits), shape.embedding, shape.dropout if coding.spelled else 0)
    if isinstance(coding, PixelCoding):
        return SmallCNN(coding, shape.embedding, shape.dropout, is_video=shape.kind is not None)
    assert isinstance(coding, NumberCoding | PretrainedCoding)
    return Projection(len(coding.mean), shape.embedding, shape.dropout)


def concatenated(inputs: Sequence[Steps], module: nn.Module) -> Tensor:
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
        traits = concatenated(inputs, self).long()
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
        return self.norm(self.linear(self.dropout(concatenated(inputs, self))))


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
            [self.embed_pictures(pixels) for pixels in concatenated(inputs, self).split(self.chunk)]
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

"""What the two decoders share: their conditioning, their state, and their input and output layers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.neural.architecture import Architecture

# A decoder's state. Every tensor has a row for each sequence, and none is changed in place.
Carry = dict[str, Tensor]


@dataclass(frozen=True)
class Conditioning:
    """What an encoder makes of a batch of inputs. `Architecture` holds the width of each part."""

    context: Tensor | None = None  # (rows, width): joins the input and the output at every step
    initial: Tensor | None = None  # (rows, width): an RNN's first state
    first_input: Tensor | None = None  # (rows, width): read before any symbol
    memory: Tensor | None = None  # (rows, places, width): attended to
    memory_mask: Tensor | None = None  # (rows, places): False for padding
    aligned: Tensor | None = None  # (rows, steps, width): like `context`, but one for each step


class Dropout(nn.Module):
    """Dropout in which one random 64-bit number decides four units: faster than torch's on a CPU."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        bits = torch.empty(x.numel() // 4 + 1, dtype=torch.int64, device=x.device).random_(-(2**63), None)
        kept = bits.view(torch.int16)[: x.numel()].view(x.shape) >= int(self.rate * 2**16) - 2**15
        return x * kept.to(x.dtype).div_(1 - self.rate)


class Decoder(nn.Module, ABC):
    """Maps previous outcomes to features that predict the next, for whole sequences or a step at a time.

    The input id `outcomes`, one past the last outcome, marks the start of a sequence. A decoder with no
    conditioning resets its state there, so training can pack sequences end to end with no padding.
    """

    def __init__(self, architecture: Architecture, outcomes: int, attended: int = 0) -> None:
        super().__init__()
        a = self.architecture = architecture
        self.start_id = outcomes
        self.input_width = a.input_width or outcomes + 1
        self.side_width = a.context + a.aligned
        # Tied weights must be small to give modest logits, so inputs are scaled back up.
        self.input_scale = a.input_width**0.5 if a.tied else 1.0
        if a.input_width:
            self.embedding = nn.Parameter(torch.randn(outcomes + 1, a.input_width) * 0.5 / self.input_scale)
        if a.first_input:
            self.first_input = nn.Linear(a.first_input, self.input_width)
        self.symbol_dropout = Dropout(a.symbol_dropout)
        self.input_dropout = Dropout(a.input_dropout)
        self.dropout = Dropout(a.dropout)

        top, features = a.width + self.side_width + attended, a.input_width if a.tied else a.width
        self.readout = nn.Identity() if top == features else nn.Linear(top, features)
        if not a.tied:
            self.output = nn.Parameter(torch.randn(outcomes, features) * 0.5 * features**-0.5)
        self.bias = nn.Parameter(torch.zeros(outcomes))
        self.features = features + (outcomes if a.terms else 0)  # the terms' logits are appended
        self.terms = None
        if a.terms:
            from seqprob.models.neural.terms import TermFeatures  # it imports numba

            self.terms = TermFeatures(outcomes, self.input_width, a.steps)
        if a.covariates:  # they start with no effect, so training begins just as it would without them
            self.input_shift = nn.Parameter(torch.zeros(a.covariates, self.input_width))
            self.output_shift = nn.Parameter(torch.zeros(a.covariates, features))

    def begin(self, rows: int, conditioning: Conditioning) -> Carry:
        """The state before any input."""
        parts = {"context": conditioning.context, "aligned": conditioning.aligned}
        if conditioning.first_input is not None:
            parts["first_input"] = self.first_input(conditioning.first_input)
        carry = {name: part for name, part in parts.items() if part is not None}
        carry |= self.terms.begin(rows) if self.terms else {}
        return carry | self.begin_layers(rows, conditioning)

    def forward(
        self, previous: Tensor, carry: Carry, covariates: Tensor | None = None
    ) -> tuple[Tensor, Carry]:
        """(rows, steps) ids to (rows, steps, features), with the state after the last step.

        `covariates` is (rows, steps, columns): a row may hold several sequences, end to end.
        """
        carry, steps = dict(carry), previous.shape[1]
        x = self.embed(previous)
        if covariates is not None:
            x = x + covariates @ self.input_shift
        if self.terms:
            shifts, after = self.terms(previous, carry)
            x, carry = x + shifts.inputs, carry | after
        if "first_input" in carry:
            x = torch.cat([carry.pop("first_input")[:, None].to(x.dtype), x[:, 1:]], 1)
        sides = []
        if "context" in carry:
            sides.append(carry["context"][:, None].expand(-1, steps, -1))
        if "aligned" in carry:
            aligned = functional.pad(carry["aligned"], (0, 0, 0, max(0, steps - carry["aligned"].shape[1])))
            sides.append(aligned[:, :steps])
            carry["aligned"] = aligned[:, steps:]
        x, changed = self.run_layers(joined(self.input_dropout(x), *sides), previous == self.start_id, carry)
        x = self.readout(joined(x, *sides))
        if covariates is not None:
            x = x + covariates @ self.output_shift
        if self.terms:
            x = joined(x, shifts.logits.to(x.dtype))
        return x, carry | changed

    def embed(self, ids: Tensor) -> Tensor:
        if self.architecture.input_width:
            x = functional.embedding(ids, self.embedding)
        else:
            x = functional.one_hot(ids, self.input_width).to(self.bias.dtype)
        return x * self.symbol_dropout(x.new_full((*ids.shape, 1), self.input_scale))

    @property
    def output_weights(self) -> Tensor:
        return self.embedding[:-1] if self.architecture.tied else self.output

    def logits(self, features: Tensor) -> Tensor:
        """(..., features) to (..., outcomes)."""
        width = self.output_weights.shape[1]
        logits = functional.linear(features[..., :width], self.output_weights, self.bias)
        return logits + features[..., width:] if self.terms else logits

    def hidden_matrices(self) -> list[nn.Parameter]:
        return []

    @abstractmethod
    def begin_layers(self, rows: int, conditioning: Conditioning) -> Carry: ...

    @abstractmethod
    def run_layers(self, x: Tensor, starts: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        """(rows, steps, inputs) to the top layer's output, with the parts of the state that changed.

        `starts` is (rows, steps), and True where a sequence begins.
        """


def rows_of(carry: Carry, rows: Tensor) -> Carry:
    return {name: part.index_select(0, rows.to(part.device)) for name, part in carry.items()}


def joined(*parts: Tensor) -> Tensor:
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]


def memory_state(conditioning: Conditioning) -> tuple[Tensor, Tensor]:
    """The memory and its mask. An empty row is all zeros and left unmasked, so that softmax gives no NaN."""
    memory, mask = conditioning.memory, conditioning.memory_mask
    assert memory is not None
    if mask is None:
        return memory, memory.new_ones(memory.shape[:2], dtype=torch.bool)
    return memory * mask[..., None], mask | ~mask.any(1, keepdim=True)

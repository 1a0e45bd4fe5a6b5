"""The recurrent decoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.layers import Carry, Conditioning, Decoder, joined, memory_state

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU, "vanilla": nn.RNN}
RESET_WEIGHT = -1e4  # saturates any gate, and fits in half precision


class RecurrentDecoder(Decoder):
    """A stack of LSTM, GRU or tanh layers, with attention above it if there is a memory.

    Torch's fused kernels cannot reset a state in mid-run. So, with no conditioning, each layer has one
    more input, which is 1 at a sequence's start and has the fixed weight `RESET_WEIGHT`. That saturates every
    gate, and leaves a constant state whatever came before.
    """

    def __init__(self, architecture: Architecture, outcomes: int) -> None:
        super().__init__(architecture, outcomes, attended=architecture.memory)
        a = architecture
        self.resets = not a.conditioned
        self.parts = ("hidden", "cell") if a.kind == "lstm" else ("hidden",)
        inputs = [self.input_width + self.side_width] + [a.width] * (a.layers - 1)
        flags = 1 if self.resets else 0
        self.layers = nn.ModuleList(CELLS[a.kind](n + flags, a.width, batch_first=True) for n in inputs)
        # Torch scales input weights by the hidden size, which makes them too small for a narrow input.
        nn.init.normal_(
            self.get_parameter("layers.0.weight_ih_l0"), std=(inputs[0] if a.embedding else 2) ** -0.5
        )
        # Layer norm speeds up learning, but removes two degrees of freedom, which a tiny layer needs.
        self.norm = nn.LayerNorm(a.width) if a.width >= 16 else nn.Identity()
        if self.resets:
            self.opening = nn.Parameter(torch.zeros(a.width))  # the output at a sequence's start
        if a.initial:
            self.initial = nn.Linear(a.initial, len(self.parts) * a.layers * a.width)
        if a.memory:
            self.query = nn.Linear(a.width, a.memory)

    def begin_layers(self, rows: int, conditioning: Conditioning) -> Carry:
        a = self.architecture
        shape = (rows, len(self.parts), a.layers, a.width)
        state = (
            self.initial(conditioning.initial).tanh().view(shape) if a.initial else self.bias.new_zeros(shape)
        )
        carry = dict(zip(self.parts, state.unbind(1), strict=True))
        if a.memory:
            carry["memory"], carry["memory_mask"] = memory_state(conditioning)
        return carry

    def run_layers(self, x: Tensor, starts: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        flags = starts[..., None].to(x.dtype)
        states = []
        for depth, layer in enumerate(self.layers):
            if self.resets:
                self.get_parameter(f"layers.{depth}.weight_ih_l0").data[:, -1] = (
                    RESET_WEIGHT  # undo weight decay
                )
                x = joined(x, flags)
            state = tuple(carry[part][None, :, depth].to(x.dtype).contiguous() for part in self.parts)
            x, state = layer(x, state if len(state) > 1 else state[0])
            states.append(state if isinstance(state, tuple) else (state,))
            x = self.dropout(self.norm(x) if layer is self.layers[-1] else x)
        if self.resets:
            x = torch.where(starts[..., None], self.opening.to(x.dtype), x)
        if self.architecture.memory:
            memory, mask = carry["memory"], carry["memory_mask"][:, None]
            x = joined(
                x, self.dropout(functional.scaled_dot_product_attention(self.query(x), memory, memory, mask))
            )
        # Each part of the state is (rows, layers, width).
        stacks = (torch.cat(part).transpose(0, 1) for part in zip(*states, strict=True))
        return x, dict(zip(self.parts, stacks, strict=True))

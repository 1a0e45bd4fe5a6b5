"""The Transformer: one block, stacked as a decoder or as an encoder."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.layers import Carry, Conditioning, Decoder, Dropout, memory_state

LONGEST_WAVE = 1000.0  # of the rotary positions, in steps a radian
MOST_UNFUSED = 64  # keys; with so few, a CPU trains sooner without torch's fused attention


def rotations(first: int, steps: int, head_width: int, device: torch.device) -> Tensor:
    """(steps, pairs) unit complex numbers. Double precision keeps them exact a billion tokens in."""
    pairs = head_width // 2
    speeds = LONGEST_WAVE ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
    angles = torch.outer(torch.arange(first, first + steps, dtype=torch.float64), speeds)
    return torch.polar(torch.ones_like(angles), angles).to(device, torch.complex64)


def rotated(x: Tensor, turns: Tensor) -> Tensor:
    """Turn pairs of numbers by their position, so that a query and a key meet by their distance alone."""
    if x.shape[-1] % 2:
        return torch.cat([rotated(x[..., :-1].contiguous(), turns), x[..., -1:]], -1)
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * turns).flatten(-2).to(x.dtype)


class Block(nn.Module):
    """Self-attention, attention to a memory if there is one, and a feed-forward layer; each normed first."""

    def __init__(self, width: int, heads: int, dropout: float, memory: int = 0) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = Dropout(dropout)
        self.attention_in = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width, bias=False))
        self.attention_out = nn.Linear(width, width, bias=False)
        if memory:
            self.memory_in = nn.Linear(memory, 2 * width, bias=False)
            self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
            self.memory_out = nn.Linear(width, width, bias=False)
        self.expand = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * width))
        self.contract = nn.Linear(2 * width, width)

    def forward(
        self,
        x: Tensor,  # (rows, steps, width)
        turns: Tensor,
        mask: Tensor,  # (rows, 1, steps or 1, past + steps): who may look at whom
        past: tuple[Tensor, Tensor] | None = None,  # keys and values, (rows, heads, past, width / heads)
        memory: tuple[Tensor, Tensor, Tensor] | None = None,  # keys, values and mask
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The output, with the keys and values of the past and of these steps."""
        queries, keys, values = self.split(self.attention_in(x), 3)
        queries, keys = rotated(queries, turns), rotated(keys, turns)
        if past is not None:
            keys, values = torch.cat([past[0], keys], 2), torch.cat([past[1], values], 2)
        x = x + self.dropout(self.attention_out(attend(queries, keys, values, mask)))
        if memory is not None:
            x = x + self.dropout(self.memory_out(attend(self.split(self.query(x), 1)[0], *memory)))
        gates, signals = self.expand(x).chunk(2, -1)
        return x + self.dropout(self.contract(functional.silu(gates) * signals)), keys, values

    def split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        """(rows, steps, parts * width) as that many of (rows, heads, steps, width / heads)."""
        return tuple(part.transpose(1, 2) for part in x.unflatten(-1, (parts, self.heads, -1)).unbind(2))


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    if not queries.is_cpu:
        return _joined_heads(functional.scaled_dot_product_attention(queries, keys, values, mask))
    # These small products come in too many shapes for bfloat16, which is compiled for each.
    with torch.autocast("cpu", enabled=False):
        queries, keys, values = queries.float(), keys.float(), values.float()
        if queries.requires_grad and keys.shape[2] <= MOST_UNFUSED:
            scores = queries * queries.shape[-1] ** -0.5 @ keys.mT
            return _joined_heads((scores + torch.where(mask, 0.0, -torch.inf)).softmax(-1) @ values)
        return _joined_heads(functional.scaled_dot_product_attention(queries, keys, values, mask))


def _joined_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class TransformerDecoder(Decoder):
    """In each layer a step sees the last `window` steps of its own sequence, through a key-value cache."""

    def __init__(self, architecture: Architecture, outcomes: int) -> None:
        super().__init__(architecture, outcomes)
        a = architecture
        self.merge = nn.Linear(a.width + self.side_width, a.width) if self.side_width else nn.Identity()
        self.blocks = nn.ModuleList(Block(a.width, a.heads, a.dropout, a.memory) for _ in range(a.layers))
        self.norm = nn.LayerNorm(a.width)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.blocks.parameters() if parameter.ndim == 2]

    def begin_layers(self, rows: int, conditioning: Conditioning) -> Carry:
        zeros = torch.zeros(rows, dtype=torch.int64, device=self.bias.device)
        carry = {"position": zeros, "cached": zeros}  # steps taken, and how many of them can still be seen
        if self.architecture.memory:
            memory, mask = memory_state(conditioning)
            carry["memory_mask"] = mask[:, None, None]
            for depth, block in enumerate(self.blocks):
                assert isinstance(block, Block)
                carry[f"memory_keys{depth}"], carry[f"memory_values{depth}"] = block.split(
                    block.memory_in(memory), 2
                )
        return carry

    def run_layers(self, x: Tensor, starts: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        a, steps = self.architecture, x.shape[1]
        past = carry["keys0"].shape[2] if "keys0" in carry else 0
        places = torch.arange(-past, steps, device=x.device)
        now = places[past:]
        origins = torch.where(starts, now, -carry["cached"][:, None]).cummax(1).values  # (rows, steps)
        earliest = torch.maximum(origins, now - a.window + 1)
        mask = ((places >= earliest[..., None]) & (places <= now[:, None]))[:, None]
        turns = rotations(int(carry["position"][0]), steps, a.width // a.heads, x.device)
        changed = {
            "position": carry["position"] + steps,
            "cached": (steps - origins[:, -1]).clamp(max=a.window - 1),
        }
        forgotten = past + steps - int(changed["cached"].max())

        x = self.merge(x)
        for depth, block in enumerate(self.blocks):
            k, v = f"keys{depth}", f"values{depth}"
            memory = (carry[f"memory_{k}"], carry[f"memory_{v}"], carry["memory_mask"]) if a.memory else None
            x, keys, values = block(x, turns, mask, (carry[k], carry[v]) if past else None, memory)
            changed[k], changed[v] = keys[:, :, forgotten:], values[:, :, forgotten:]
        return self.norm(x), changed


class TransformerEncoder(nn.Module):
    """The same blocks, with every step seeing every other."""

    def __init__(self, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.head_width = width // heads
        self.blocks = nn.ModuleList(Block(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(rows, steps, width) to the same; `mask` is (rows, steps), and False for padding."""
        turns = rotations(0, x.shape[1], self.head_width, x.device)
        visible = (mask | ~mask.any(1, keepdim=True))[:, None, None]
        for block in self.blocks:
            x = block(x, turns, visible)[0]
        return self.norm(x)

"""The Transformer: one block, stacked as a decoder or as an encoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.layers import Carry, Conditioning, Decoder, Dropout, memory_state

ROTARY_BASE = 1000.0  # the slowest pair turns by about a radian in this many steps
MOST_UNFUSED = 64  # keys; with so few, torch's fused attention trains more slowly on a CPU


class KeysValues(NamedTuple):
    keys: Tensor  # (rows, heads, places, width / heads)
    values: Tensor  # the same shape


class Memory(NamedTuple):
    """An encoder's output, projected for one block's cross-attention."""

    keys: Tensor  # (rows, heads, places, width / heads)
    values: Tensor  # the same shape
    mask: Tensor  # (rows, 1, 1, places): False for padding


def rotations(first: int, steps: int, head_width: int, device: torch.device) -> Tensor:
    """(steps, pairs) rotary position embeddings (Su et al., 2021): exp(i t ROTARY_BASE ** (-j / pairs)).

    t is the position and j the pair. The angles are in float64, which is still accurate at t = 10⁹.
    """
    pairs = head_width // 2
    frequencies = ROTARY_BASE ** (-torch.arange(pairs, dtype=torch.float64) / pairs)
    angles = torch.outer(torch.arange(first, first + steps, dtype=torch.float64), frequencies)
    return torch.polar(torch.ones_like(angles), angles).to(device, torch.complex64)


def rotated(x: Tensor, rotation: Tensor) -> Tensor:
    """Rotate pairs in (..., steps, head width), so that a query-key product depends on relative position."""
    if x.shape[-1] % 2:
        return torch.cat([rotated(x[..., :-1].contiguous(), rotation), x[..., -1:]], -1)
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * rotation).flatten(-2).to(x.dtype)


class TransformerBlock(nn.Module):
    """A pre-norm block: self-attention, cross-attention if there is a memory, and a SwiGLU layer."""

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
        rotation: Tensor,  # (steps, pairs)
        mask: Tensor,  # (rows, 1, steps or 1, past + steps): True where a query may attend to a key
        past: KeysValues | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, KeysValues]:
        """The output, with the keys and values of the past and of these steps."""
        queries, keys, values = self.split(self.attention_in(x), 3)
        queries, keys = rotated(queries, rotation), rotated(keys, rotation)
        if past is not None:
            keys, values = torch.cat([past.keys, keys], 2), torch.cat([past.values, values], 2)
        x = x + self.dropout(self.attention_out(attend(queries, keys, values, mask)))
        if memory is not None:
            x = x + self.dropout(self.memory_out(attend(self.split(self.query(x), 1)[0], *memory)))
        gates, signals = self.expand(x).chunk(2, -1)
        return x + self.dropout(self.contract(functional.silu(gates) * signals)), KeysValues(keys, values)

    def split(self, x: Tensor, parts: int) -> tuple[Tensor, ...]:
        """(rows, steps, parts * width) as that many of (rows, heads, steps, width / heads)."""
        return tuple(part.transpose(1, 2) for part in x.unflatten(-1, (parts, self.heads, -1)).unbind(2))


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """softmax(Q Kᵀ / √d) V for (rows, heads, steps, d) queries, as (rows, steps, heads * d)."""
    if not queries.is_cpu:
        return _joined_heads(functional.scaled_dot_product_attention(queries, keys, values, mask))
    # torch compiles bfloat16 products for each new shape, and these small ones have too many shapes.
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
        self.blocks = nn.ModuleList(
            TransformerBlock(a.width, a.heads, a.dropout, a.memory) for _ in range(a.layers)
        )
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
                assert isinstance(block, TransformerBlock)
                carry[f"memory_keys{depth}"], carry[f"memory_values{depth}"] = block.split(
                    block.memory_in(memory), 2
                )
        return carry

    def run_layers(self, x: Tensor, starts: Tensor, carry: Carry) -> tuple[Tensor, Carry]:
        a, steps = self.architecture, x.shape[1]
        past = carry["keys0"].shape[2] if "keys0" in carry else 0
        places = torch.arange(-past, steps, device=x.device)
        now = places[past:]
        # (rows, steps): where each step's own sequence begins, or the cache if that is later.
        origins = torch.where(starts, now, -carry["cached"][:, None]).cummax(1).values
        earliest = torch.maximum(origins, now - a.window + 1)
        mask = ((places >= earliest[..., None]) & (places <= now[:, None]))[:, None]
        rotation = rotations(int(carry["position"][0]), steps, a.width // a.heads, x.device)
        changed = {
            "position": carry["position"] + steps,
            "cached": (steps - origins[:, -1]).clamp(max=a.window - 1),
        }
        evicted = past + steps - int(changed["cached"].max())

        x = self.merge(x)
        for depth, block in enumerate(self.blocks):
            k, v = f"keys{depth}", f"values{depth}"
            cache = KeysValues(carry[k], carry[v]) if past else None
            memory = None
            if a.memory:
                memory = Memory(carry[f"memory_{k}"], carry[f"memory_{v}"], carry["memory_mask"])
            x, cache = block(x, rotation, mask, cache, memory)
            changed[k], changed[v] = cache.keys[:, :, evicted:], cache.values[:, :, evicted:]
        return self.norm(x), changed


class TransformerEncoder(nn.Module):
    """The same blocks, with every step seeing every other."""

    def __init__(self, width: int, layers: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.head_width = width // heads
        self.blocks = nn.ModuleList(TransformerBlock(width, heads, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        """(rows, steps, width) to the same; `mask` is (rows, steps), and False for padding."""
        rotation = rotations(0, x.shape[1], self.head_width, x.device)
        visible = (mask | ~mask.any(1, keepdim=True))[:, None, None]
        for block in self.blocks:
            x = block(x, rotation, visible)[0]
        return self.norm(x)

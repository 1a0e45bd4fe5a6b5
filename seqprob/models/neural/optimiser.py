"""One training step: the gradient, AdamW or Muon, and a running average of the weights.

Muon (Jordan et al., 2024) is momentum whose singular values are all set near one before each step.
`torch.optim.Muon` is slower on most CPUs: it iterates in bfloat16, and on one matrix at a time.
"""

import copy
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adamw import adamw

from seqprob.models.neural.architecture import Schedule
from seqprob.models.neural.batches import Batch, Epochs
from seqprob.models.neural.layers import Carry
from seqprob.models.neural.loss import inclusion_probabilities
from seqprob.models.neural.network import Trainable

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False}
ADAM_STATE = "exp_avg", "exp_avg_sq", "step"  # torch's names, which checkpoints hold
MOMENTUM = 0.95
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
ADAM_RMS = 0.2  # the root mean square of AdamW's steps, so that one learning rate serves both

WARM_UP = 0.03  # share of the schedule
DECAY_START = 0.3  # from this share of the schedule on, the learning rate falls linearly to zero
AVERAGED_SHARE = 0.05  # the running average spans about this share of the steps so far
MAX_GRADIENT_NORM = 1.0


class Learner:
    """A network with its optimisers. `average`, the running average of its weights, is evaluated and kept."""

    def __init__(
        self,
        network: Trainable,
        weights: Mapping[str, Any],  # to start from; none for a new network
        epochs: Epochs,
        schedule: Schedule,
        device: torch.device,
    ) -> None:
        self.epochs, self.schedule, self.device = epochs, schedule, device
        counts = np.bincount(epochs.data.tokens, epochs.data.token_weights, len(epochs.data.vocabulary))
        counts = counts * len(epochs.data.tokens) / counts.sum() + 0.5
        if weights:
            network.load_weights(weights)
        else:
            network.init_output_bias(counts)
        negatives = schedule.negative_samples
        self.inclusion = (
            inclusion_probabilities(torch.tensor(counts, device=device), negatives) if negatives else None
        )
        self.average = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        self.network = network.to(device).train()
        self.learned = [parameter for parameter in network.parameters() if parameter.requires_grad]
        hidden = network.hidden_matrices() if schedule.muon else []
        decay = float(schedule.weight_decay)
        others = [p for p in self.learned if not any(p is matrix for matrix in hidden)]
        groups = [
            {"params": [p for p in others if p.ndim > 1], "weight_decay": decay},
            {"params": [p for p in others if p.ndim <= 1], "weight_decay": 0.0},
        ]
        is_real = all(parameter.is_floating_point() for parameter in self.learned)
        self.optimisers: dict[str, Uncompiled] = {"optimiser": AdamW(groups, {"lr": 0.0, "fused": is_real})}
        if hidden:
            self.optimisers["muon"] = Muon(hidden, decay)
        self.precision = network.training_precision(device)
        self.on_gpu = device.type == "cuda"
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.on_gpu)  # keeps float16 gradients in range
        self.carry: Carry = {}
        self.steps = 0
        self._pairs = list(zip(self.average.parameters(), network.parameters(), strict=True))

    def step(self, batch: Batch, rate: float) -> tuple[float, float]:
        """Train on a batch at `rate` times the peak learning rate. Returns its total nats and weight."""
        network, real = self.network, np.flatnonzero(batch.real)
        # Torch compiles bfloat16 products for each new shape, so tokens are padded to a multiple of 64.
        cells = np.resize(real, len(real) + -len(real) % 64)
        places = batch.places.ravel()[cells]
        weights = self.epochs.token_weights[places] * (np.arange(len(cells)) < len(real))
        with self.mixed_precision():
            carry = self.carry if batch.continues else network.begin(len(batch.places), batch.inputs)
            features, carry = network.read(
                batch.previous, carry, self.epochs.examples.covariates_at(batch.places)
            )
            features = features.flatten(0, 1).index_select(0, network.tensor(cells))
            targets = network.tensor(self.epochs.data.tokens[places]).long()
            losses, nats = network.losses(features, targets, self.inclusion)
        self.carry = {name: part.detach() for name, part in carry.items()} if self.epochs.packed else {}

        # Dividing by the batch's own weight would make tokens of short sequences count for more.
        loss = losses @ network.tensor(weights) / self.epochs.batch_weight
        for parameter in self.learned:
            parameter.grad = None
        self.scaler.scale(loss).backward()
        for optimiser in self.optimisers.values():
            self.scaler.unscale_(optimiser)
        self._clip()
        for optimiser in self.optimisers.values():
            for group in optimiser.param_groups:
                group["lr"] = float(rate * self.schedule.learning_rate)  # a checkpoint holds no numpy numbers
            self.scaler.step(optimiser)
        self.scaler.update()

        for mean, value in self._pairs:
            mean.lerp_(value.detach(), 1 / (1 + AVERAGED_SHARE * self.steps))
        self.steps += 1
        return float(nats.detach() @ network.tensor(weights)), float(weights.sum())

    def _clip(self) -> None:
        """The scaler skips only an optimiser whose own gradients overflowed, so they must reach no other."""
        norm = _gradient_norm(self.learned)
        if self.scaler.is_enabled() and not norm.isfinite():
            norms = [
                _gradient_norm(p for group in optimiser.param_groups for p in group["params"])
                for optimiser in self.optimisers.values()
            ]
            norm = torch.stack(norms).nan_to_num(nan=0, posinf=0).norm()
        torch.nn.utils.clip_grads_with_norm_(self.learned, MAX_GRADIENT_NORM, norm, foreach=True)

    def copy_buffers(self) -> None:
        """Buffers are not averaged: they hold counts, masks of -inf, or statistics that are means already."""
        for name, value in self.network.named_buffers():
            owner, _, leaf = name.rpartition(".")
            setattr(self.average.get_submodule(owner), leaf, value.detach().clone())

    def mixed_precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self.precision, enabled=self.precision != torch.float32)

    @property
    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "average": self.average, "scaler": self.scaler, **self.optimisers}

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts.items()}
        generators = [torch.get_rng_state()]
        if self.on_gpu:
            generators.append(torch.cuda.get_rng_state(self.device))
        return {"parts": parts, "carry": self.carry, "steps": self.steps, "generators": generators}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in state["parts"].items():
            self._parts[name].load_state_dict(part)
        self.carry = {name: part.to(self.device) for name, part in state["carry"].items()}
        self.steps = state["steps"]
        torch.set_rng_state(state["generators"][0])
        if self.on_gpu:
            torch.cuda.set_rng_state(state["generators"][1], self.device)


def rate_at(progress: float, stride: float) -> float:
    """The share of the peak learning rate, for a step from `progress` to `progress + stride` of the way."""
    return min((progress + stride) / WARM_UP, 1.0, (1 - progress) / (1 - DECAY_START))


def _gradient_norm(parameters: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None], foreach=True)


class Uncompiled(torch.optim.Optimizer):
    """torch's own optimisers import its compiler, which takes longer than a small fit and 100 MB."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        self.param_groups.append(self.defaults | param_group)


class AdamW(Uncompiled):
    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            moved = [p for p in group["params"] if p.grad is not None]
            for p in (p for p in moved if p not in self.state):
                mean, square = torch.zeros_like(p), torch.zeros_like(p)
                step = torch.zeros((), device=p.device if group["fused"] else None)
                self.state[p] = dict(zip(ADAM_STATE, (mean, square, step), strict=True))
            means, squares, steps = ([self.state[p][name] for p in moved] for name in ADAM_STATE)
            settings = {name: group[name] for name in ("lr", "weight_decay", "fused")} | ADAM
            adamw(moved, [p.grad for p in moved], means, squares, [], steps, **settings)


class Muon(Uncompiled):
    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for matrix in group["params"]:
            by_shape[matrix.shape].append(matrix)
        for shape, matrices in by_shape.items():
            gradients, state = torch.stack([matrix.grad for matrix in matrices]), self.state[matrices[0]]
            momentum = state.setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - MOMENTUM)
            steps = orthogonalised(gradients.lerp_(momentum, MOMENTUM))  # Nesterov momentum
            for matrix, step in zip(matrices, steps, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(step, alpha=group["lr"] * ADAM_RMS * max(shape) ** 0.5)


def orthogonalised(x: Tensor) -> Tensor:
    """Roughly U Vᵀ for each U S Vᵀ in (matrices, rows, columns), by x ← a x + (b G + c G²) x, G = x xᵀ."""
    if x.shape[1] > x.shape[2]:
        return orthogonalised(x.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x

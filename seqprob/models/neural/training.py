"""The training loop of every network, with its checkpoints: when to step, evaluate, save and stop."""

import math
import re
import time
from dataclasses import dataclass, field, replace
from itertools import islice
from pickle import UnpicklingError
from typing import Any, Generic

import numpy as np
import torch

from seqprob.data.encoded import Encoded
from seqprob.io.writing import PathLike, checked_path, replacing
from seqprob.models.neural.architecture import Schedule
from seqprob.models.neural.distribution import Fitted
from seqprob.models.neural.optimiser import Learner, rate_at
from seqprob.models.neural.settings import TrainingSettings
from seqprob.models.neural.user_module import ModuleNetwork, fingerprint
from seqprob.utils.arrays import ranges
from seqprob.utils.digest import digest
from seqprob.utils.errors import SeqprobError
from seqprob.utils.runtime import forked_torch

PATIENCE = 0.25  # the share of the schedule, and at least three evaluations, that may pass with no gain
STRETCH = 2048  # long validation sequences are scored in parts of this length, side by side
DIVERGED = 5  # a training loss above this many times 1 + log(outcomes) is an error


class Checkpoint:
    """The saved state of one fit, identified by a digest of its data, settings and seed."""

    def __init__(self, path: PathLike, fit: object, probe: torch.Tensor) -> None:
        """A user's code has no digest, so `probe` holds what their untrained module computes."""
        self.path = checked_path(path)
        if not self.path.resolve().parent.is_dir():
            raise SeqprobError(f"The folder of the checkpoint {path} does not exist; make it first.")
        self.fit, self.probe = digest(fit), probe

    def write(self, state: dict[str, Any]) -> None:
        with replacing(self.path) as scratch, scratch.open("wb") as file:
            torch.save({"fit": self.fit, "probe": self.probe, "state": state}, file)

    def read(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        fix = "Delete it to start again, or choose another path."
        try:
            # Runs no code from the file. Before torch 2.10 a crafted one could (CVE-2026-24747).
            saved = torch.load(self.path, map_location="cpu", weights_only=True)
            fit, probe, state = saved["fit"], saved["probe"], saved["state"]
        except (
            OSError,
            EOFError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
            UnpicklingError,
        ) as error:
            raise SeqprobError(f"{self.path} is not a whole seqprob checkpoint. {fix}") from error
        if fit != self.fit or not torch.allclose(probe, self.probe, atol=1e-5):
            raise SeqprobError(f"{self.path} is the checkpoint of other data, settings or seed. {fix}")
        return state


@dataclass
class Record:
    """The progress of a fit. Checkpoints hold these fields by name."""

    history: list[dict[str, float]] = field(default_factory=list)
    best_row: int = 0
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    seconds: float = 0.0
    finished: bool = False


class Training(Generic[Fitted]):
    def __init__(
        self,
        model: TrainingSettings,
        untrained: Fitted,
        train: Encoded,
        valid: Encoded | None,
        schedule: Schedule,
        seed: int,
        device: torch.device,
    ) -> None:
        self.model, self.untrained, self.schedule = model, untrained, schedule
        self.epochs = untrained.batches(train, schedule.batch_size, seed)
        self.valid = None
        if valid is not None:
            self.valid = untrained.examples(valid if untrained.has_encoder else _in_stretches(valid))
        network = untrained.build_network()
        self.checkpoint = _checkpoint(model, network, device, (seed, train, valid))
        self.learner = Learner(network, untrained.weights, self.epochs, schedule, device)
        self.steps = math.ceil(schedule.epochs * self.epochs.steps)
        self.evaluations = _evaluation_count(
            schedule, self.epochs.tokens, 1 if valid is None else len(valid.tokens)
        )
        self.record = Record()
        self.nats = self.weight = 0.0  # of the training batches since the last evaluation

        if self.checkpoint and (saved := self.checkpoint.read()):
            self.learner.load_state_dict(saved["learner"])
            self.record = Record(**saved["record"])
        self.began = time.monotonic() - self.record.seconds

    def run(self) -> Fitted:
        interrupted = False
        try:
            self._loop()
        except KeyboardInterrupt:
            interrupted = True
            if self.weight or not self.record.history:
                self._evaluate()
        self.learner.average.load_state_dict(self.record.best_weights)
        is_late = self.learner.steps < self.steps and self._progress() >= 1
        return self._distribution().annotated(interrupted=interrupted, ran_out_of_time=is_late)

    def _loop(self) -> None:
        model, learner, record = self.model, self.learner, self.record
        batches = islice(self.epochs, learner.steps, None)
        if self.untrained.weights and not record.history:  # a warm start may be the best that is found
            self._evaluate()
        progress = self._progress()
        while not record.finished:
            nats, weight = learner.step(next(batches), rate_at(min(progress, 1), 1 / self.steps))
            self.nats, self.weight = self.nats + nats, self.weight + weight
            self._check_divergence(nats)
            before, progress = progress, self._progress()
            if model.evaluate_every:
                due = learner.steps % model.evaluate_every == 0
            else:
                due = int(progress * self.evaluations) > int(before * self.evaluations)
            if due or progress >= 1:
                self._evaluate()
                record.finished = progress >= 1 or self._has_stalled()
                if self.checkpoint:
                    self.checkpoint.write({"learner": learner.state_dict(), "record": vars(record)})
                if model.callback:
                    with forked_torch(learner.device):  # its random draws must not change the fit
                        model.callback(learner.steps, self._distribution())

    def _progress(self) -> float:
        """The share of the schedule that is done: by steps, or by `max_seconds` if that is more."""
        seconds = time.monotonic() - self.began
        return max(self.learner.steps / self.steps, seconds / (self.model.max_seconds or math.inf))

    def _evaluate(self) -> None:
        record, average = self.record, self.learner.average
        self.learner.copy_buffers()
        row = {"step": self.learner.steps, "epoch": self.learner.steps / self.epochs.steps}
        row["train_nats"] = self.nats / self.weight if self.weight else math.nan
        if self.valid is not None:
            data = self.valid.data
            with self.learner.mixed_precision():
                scores = self.untrained.score_with(average, self.valid)
            row["valid_nats"] = -float(scores @ data.token_weights) / float(data.token_count)
            self._check_divergence(row["valid_nats"])
        if self.weight:
            self._check_divergence(
                row["train_nats"], limit=DIVERGED * (1 + math.log(len(self.untrained.vocabulary)))
            )
        keeps_latest = not self.model.early_stopping or not record.history
        if keeps_latest or row["valid_nats"] < record.history[record.best_row]["valid_nats"]:
            weights = {name: value.to("cpu", copy=True) for name, value in average.state_dict().items()}
            record.best_row, record.best_weights = len(record.history), weights
        record.history.append(row)
        record.seconds = time.monotonic() - self.began
        self.nats = self.weight = 0.0

    def _has_stalled(self) -> bool:
        since = self.record.history[self.record.best_row :]
        return len(since) > 3 and since[-1]["step"] - since[0]["step"] >= PATIENCE * self.steps

    def _check_divergence(self, nats: float, limit: float = math.inf) -> None:
        if not nats < limit:
            raise SeqprobError(
                f"Training {self.model} diverged: by step {self.learner.steps} the loss was {nats:.3g}. "
                f"Try a learning_rate well below {self.schedule.learning_rate:g}."
            )

    def _distribution(self) -> Any:
        untrained: Any = self.untrained  # each kind is a dataclass
        fitted = replace(untrained, weights=self.learner.average.weights())
        return fitted.annotated(history=list(self.record.history))


def _evaluation_count(schedule: Schedule, train_tokens: int, valid_tokens: int) -> int:
    """How many evaluations to spread over the schedule, so that they take about a twentieth of its time."""
    if schedule.negative_samples and schedule.epochs < 3:
        return 2  # an evaluation uses the full softmax, which costs far more than the sampled one
    # Token for token, evaluating costs a third of training.
    return round(np.clip(0.15 * schedule.epochs * train_tokens / valid_tokens, 5, 30))


def _in_stretches(data: Encoded) -> Encoded:
    """Long sequences cut into equal parts. Each loses its context, which adds about 0.002 nats a token."""
    parts = -(-data.lengths // STRETCH)
    rows, index = np.repeat(np.arange(len(data)), parts), ranges(np.zeros_like(parts), parts)
    return data.blocks(data.offsets[rows] + data.lengths[rows] * index // parts[rows])


def _checkpoint(
    model: TrainingSettings, network: torch.nn.Module, device: torch.device, data: object
) -> Checkpoint | None:
    if model.checkpoint is None:
        return None
    settings = vars(model) | {"checkpoint": None, "callback": None, "build": None, "device": device.type}
    probe = np.empty(0)
    if isinstance(network, ModuleNetwork):
        probe = fingerprint(network.module, network.outcomes, network.window)
    layers = re.sub(r" at 0x\w+", "", repr(network))
    return Checkpoint(model.checkpoint, (settings, layers, data), torch.tensor(probe))

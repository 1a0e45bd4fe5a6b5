"""A small network from features to a mixture's weights, in numpy, since torch is slow to load."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqprob.utils.arrays import Floats

Singles = NDArray[np.float32]

UNITS, BATCH = 64, 256
RATE, DECAY, DROPOUT = 0.005, 0.1, 0.1  # of AdamW
AVERAGED = 2  # rounds, over which the weights are averaged
SHORTEST_ROUND, LONGEST_ROUND = 25, 400  # steps between two looks at the validation data
MOST_ROUNDS, PATIENCE, LEAST_GAIN = 60, 4, 3e-4  # the last in nats
MOST_VALIDATED = 20_000  # examples


class Examples(NamedTuple):
    features: Singles  # (examples, features)
    likelihoods: Floats  # (examples, components)
    weights: Floats


class Network(NamedTuple):
    inner: Singles  # (features, units)
    inner_bias: Singles
    outer: Singles  # (units, components)
    outer_bias: Singles

    def __call__(self, features: Singles) -> Floats:
        """(rows, components): the mixture's weights."""
        hidden = np.maximum(features @ self.inner + self.inner_bias, 0)
        weights: Floats = _softmax((hidden @ self.outer + self.outer_bias).astype(np.float64))
        return weights

    def loss(self, examples: Examples) -> float:
        chances = np.sum(self(examples.features) * examples.likelihoods, axis=1)
        return -float(np.average(np.log(chances), weights=examples.weights))

    def gradients(self, features: Singles, likelihoods: Singles, rng: np.random.Generator) -> list[Singles]:
        """Of the mean loss. That of the logits is the weights less the components' posterior."""
        hidden = features @ self.inner + self.inner_bias
        is_on = (hidden > 0) & (rng.random(hidden.shape, np.float32) > DROPOUT)
        hidden *= (gate := is_on / np.float32(1 - DROPOUT))
        weights = _softmax(hidden @ self.outer + self.outer_bias)
        joint = (weights + 1e-20) * likelihoods
        outer = (weights - joint / joint.sum(axis=1, keepdims=True)) / len(features)
        inner = outer @ self.outer.T * gate
        return [features.T @ inner, inner.sum(axis=0), hidden.T @ outer, outer.sum(axis=0)]


def _softmax(logits: NDArray[Any]) -> Any:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def fit_network(train: Examples, valid: Examples, seed: int) -> Network:
    """Start from one mixture for all, and keep the running average of the weights that validates best."""
    rng, (count, width) = np.random.default_rng(seed), train.features.shape
    valid = Examples(*(each[:: len(each) // MOST_VALIDATED + 1] for each in valid))  # type: ignore[arg-type]
    scaled = train.likelihoods / train.likelihoods.max(axis=1, keepdims=True)
    likelihoods = np.where(scaled > 1e-9, scaled, 0).astype(np.float32)  # denormal numbers are slow
    shares = train.weights / train.weights.sum()
    pooled = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(3):  # a little EM, with one imagined example that keeps every component in play
        pooled = pooled * (shares / (scaled @ pooled) @ scaled) + 1 / count / len(pooled)
    inner, outer = rng.normal(0, 0.15, (width, UNITS)), np.zeros((UNITS, len(pooled)))
    start = inner, 0.1 - shares @ train.features @ inner, outer, np.log(pooled)
    network, average, best = (Network(*(each.astype(np.float32) for each in start)) for _ in range(3))
    moments = [np.zeros((2, *each.shape), np.float32) for each in network]
    steps = int(np.clip(count / BATCH, SHORTEST_ROUND, LONGEST_ROUND))
    least, stale, step = best.loss(valid), 0, 0
    for _ in range(MOST_ROUNDS):
        for batch in rng.choice(count, (steps, BATCH), p=shares):
            step += 1
            gradients = network.gradients(train.features[batch], likelihoods[batch], rng)
            rate = RATE * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
            for own, mean, slope, (first, second) in zip(network, average, gradients, moments, strict=True):
                first += 0.1 * (slope + 1e-15 - first)  # the small terms keep denormal numbers away
                second += 0.01 * (slope**2 + 1e-20 - second)
                own -= rate * first / (np.sqrt(second) + 1e-6) + RATE * DECAY * (own.ndim > 1) * own
                mean += (own - mean) / min(step, AVERAGED * steps)
        loss = average.loss(valid)
        stale = 0 if loss < least - LEAST_GAIN else stale + 1
        if loss < least:
            least, best = loss, Network(*(each.copy() for each in average))
        if stale == PATIENCE:
            break
    return best

"""Sources with one planted cause, or none, on top of a first-order chain that is drawn anew each time."""

from collections.abc import Callable

import numpy as np

import seqprob as sp

STRENGTH = 1.5  # what a cause adds to a logit

# Each gives a row of logits for each sequence, from the symbols so far, the group and the number of symbols.
Cause = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def run_lengths(past: np.ndarray) -> np.ndarray:
    return np.cumprod(past[:, ::-1] == past[:, -1:], axis=1).sum(axis=1)


def history(past, group, size):
    """The symbol two steps back makes the one after it in the alphabet likelier."""
    return np.eye(size)[(past[:, -2] + 1) % size] if past.shape[1] > 1 else 0


def position(past, group, size):
    return np.eye(size)[0] * (past.shape[1] % 4 == 0)


def duration(past, group, size):
    """A symbol is likely to last four steps, and then to end."""
    return np.eye(size)[past[:, -1]] * np.where(run_lengths(past) < 4, 1.5, -1)[:, None]


def seen(past, group, size):
    """The first two symbols seldom come again once they have occurred, and the third then comes more."""
    occurred = np.eye(size)[past].max(axis=1) * (np.arange(size) < 2)
    return occurred[:, :1] * np.eye(size)[2] - occurred


def recency(past, group, size):
    """The longer a symbol has been away, the likelier it is."""
    is_there = np.eye(size)[past[:, ::-1]]
    return np.where(is_there.any(axis=1), np.minimum(is_there.argmax(axis=1), 8), 8) / 4


def repeat(past, group, size):
    """What followed the last two symbols when they last came together is likely to follow again."""
    logits = np.zeros((len(past), size))
    for after in range(2, past.shape[1]):
        rows = np.all(past[:, after - 2 : after] == past[:, -2:], axis=1)
        rows &= after < past.shape[1] - run_lengths(past)
        logits[rows] = 1.5 * np.eye(size)[past[rows, after]]
    return logits


def covariate(past, group, size):
    return np.eye(size)[0] * group[:, None]


CAUSES: dict[str, Cause] = {
    "history": history,
    "position": position,
    "duration": duration,
    "seen": seen,
    "recency": recency,
    "repeat": repeat,
    "group": covariate,
}


def draw(rng: np.random.Generator, cause: Cause | None = None) -> sp.Corpus:
    """150 to 400 sequences over 4 to 8 symbols, with three covariates: a panel of 16 to 30 steps.

    With no cause, half of the chains tend to stay where they are, and half end by themselves.
    """
    count, size, longest = rng.integers(150, 401), rng.integers(4, 9), rng.integers(16, 31)
    chain = rng.normal(size=(size, size)) + 3 * np.eye(size) * (cause is None and rng.random() < 0.5)
    group, symbols = rng.integers(2, size=count), rng.integers(size, size=(count, 1))
    while symbols.shape[1] < longest:
        logits = chain[symbols[:, -1]] + (STRENGTH * cause(symbols, group, size) if cause else 0)
        symbols = np.c_[symbols, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    covariates = {
        "group": group == 1,
        "age": rng.normal(40, 10, count),
        "region": rng.choice(list("NESW"), count),
    }
    if cause or rng.random() < 0.5:
        return sp.Corpus(symbols.tolist(), end=False, covariates=covariates)
    # The last symbol stands for the end, so that the lengths are the chain's own.
    rows = [row[: row.index(size - 1)] for row in _until_it_ends(rng, chain, count)]
    return sp.Corpus(rows, covariates=covariates)


def _until_it_ends(rng: np.random.Generator, chain: np.ndarray, count: int) -> list[list[int]]:
    probabilities = np.exp(chain[:, :-1])
    ending = rng.uniform(0.02, 0.1, (len(chain), 1))
    steps = np.c_[(1 - ending) * probabilities / probabilities.sum(axis=1, keepdims=True), ending].cumsum(
        axis=1
    )
    symbols = rng.integers(len(chain) - 1, size=(count, 1))
    while not (symbols == len(chain) - 1).any(axis=1).all():
        symbols = np.c_[symbols, (steps[symbols[:, -1]] > rng.random((count, 1))).argmax(axis=1)]
    return symbols.tolist()

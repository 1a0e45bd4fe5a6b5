"""Log-likelihoods, the bounds that they are compared with, and probes of a model's probabilities."""

from collections.abc import Iterator

import numpy as np

from seqprob.data.encoded import Encoded
from seqprob.data.inputs import input_keys
from seqprob.data.prefix_tree import build_prefix_tree
from seqprob.inference.stepping import Stepper, walk
from seqprob.utils.arrays import Floats, offsets_of, weighted_total

PROBED_ROWS, PROBED_STEPS = 32, 32
PROBED_CELLS = 5 * 10**6  # with many outcomes, there are fewer rows

ROUNDING = 1e-6  # relative: the same sequence scores a little differently in another batch


def log_likelihood(data: Encoded, token_scores: Floats) -> float:
    return weighted_total(data.totals(token_scores), data.weights)


def nats_per_token(data: Encoded, token_scores: Floats) -> float:
    """Total loss over total tokens, never a mean of each sequence's mean."""
    return 0.0 - log_likelihood(data, token_scores) / data.token_count


def bound(data: Encoded) -> float:
    """The highest log-likelihood that any model can give these sequences, given their inputs.

    With gaps it has no closed form, and is NaN.
    """
    if data.has_gaps:
        return np.nan
    # With what it is given as a token before it, a step shares its prefix only with those given the same.
    given = data.with_paths({}, data.lag).given
    places, inputs = data.offsets[:-1], np.zeros(len(data), np.int64) if given is None else input_keys(given)
    lengths = data.lengths + 1
    if data.paths:
        seen = zip(inputs.repeat(data.lengths).tolist(), *data.by_step["covariates"].values(), strict=True)
        places, inputs, lengths = (
            np.arange(len(data.tokens)),
            input_keys(list(map(repr, seen))),
            2 * data.lengths,
        )
    tokens = np.insert(data.tokens.astype(np.int64), places, inputs + len(data.vocabulary))
    tree = build_prefix_tree(tokens, offsets_of(lengths), data.weights)
    counted = (tree.outcomes < len(data.vocabulary)) & (tree.weights > 0)
    contexts, counts = tree.parents[counted], tree.weights[counted]
    return float(np.sum(counts * np.log(counts / np.bincount(contexts, counts)[contexts])))


def memoryless_log_likelihood(data: Encoded) -> float:
    """The log-likelihood that symbol frequencies alone reach."""
    counts = np.bincount(data.tokens, data.token_weights * ~data.gaps)
    counts = counts[counts > 0]
    return float(np.sum(counts * np.log(counts / counts.sum())))


def rules_out_some(stepper: Stepper, data: Encoded) -> bool:
    """Whether any outcome is impossible after the first prefixes of the data, as without smoothing."""
    return any(np.isneginf(log_probs).any() for log_probs in _probed(stepper, data))


def largest_total(stepper: Stepper, data: Encoded) -> float:
    """The most that next-outcome probabilities sum to after those prefixes, which should be one."""
    return max(float(np.exp(log_probs).sum(axis=1).max()) for log_probs in _probed(stepper, data))


def _probed(stepper: Stepper, data: Encoded) -> Iterator[Floats]:
    """The (rows, outcomes) log-probabilities at each of the first steps of the first sequences."""
    count = np.clip(PROBED_CELLS // (PROBED_STEPS * len(data.vocabulary)), 2, PROBED_ROWS)
    rows = np.flatnonzero(data.lengths)[:count]
    probe = data.take(rows).openings(PROBED_STEPS)
    probe = probe.with_tokens(np.where(probe.gaps, 0, probe.tokens))  # any prefix will do
    return (log_probs for _, log_probs in walk(stepper, probe))


def conformal_p_values(losses: Floats, held_out: Floats, weights: Floats) -> Floats:
    """(1 + the held-out weight with at least this loss) / (1 + all held-out weight): Vovk et al., 2005."""
    order = np.argsort(held_out)
    at_least = np.append(np.cumsum(weights[order][::-1])[::-1], 0)
    places = np.searchsorted(held_out[order], losses * (1 - ROUNDING))
    return np.asarray((1 + at_least[places]) / (1 + at_least[0]))

"""Start training from a fitted network's weights, which may be for other symbols."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqprob.data.encoded import Encoded
from seqprob.data.symbols import unit_argument
from seqprob.data.vocabulary import Vocabulary, derived_vocabulary
from seqprob.models.neural.architecture import Architecture
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.utils.errors import SeqprobError, warn
from seqprob.utils.text import percent

_FIRST_LAYER = "decoder.layers.0.weight_ih_l0"


def widened(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    """The old symbols in their order, and then the new ones."""
    _check_unit(old, new)
    added = [symbol for symbol in new.symbols if symbol not in old]
    return derived_vocabulary([*old.symbols, *added], new.unit or old.unit, new.end, old.unknown)


def starting_weights(
    init: NeuralDistribution, architecture: Architecture, train: Encoded
) -> dict[str, NDArray[Any]]:
    """The weights of `init`, with those of each outcome moved to its place in the new vocabulary.

    A new outcome starts as the mean of the old ones, with a bias that follows its frequency.
    """
    old, weights = init.vocabulary, dict(init.weights)
    _check_unit(old, train.vocabulary)
    sources = old.lookup(train.vocabulary.outcomes)  # each outcome's old id, or -1 if it is new
    counts = np.bincount(train.tokens, train.token_weights, len(sources))[: len(sources)].astype(float)
    symbols = len(train.vocabulary.symbols)
    new_share = counts[:symbols] @ (sources[:symbols] < 0) / max(counts[:symbols].sum(), 1e-300)
    if new_share > 0.5:
        warn(
            f"{percent(new_share)} of the symbols in the training data are new to init, which has {old}. "
            "Check that both were read in the same way, such as in lower case."
        )

    def moved(table: NDArray[Any]) -> NDArray[Any]:
        """Rows past the outcomes, such as the start's, stay last."""
        rows = np.where(sources[:, None] < 0, table[: len(old)].mean(0), table[sources])
        return np.concatenate([rows, table[len(old) :]])

    for name in weights.keys() & {"decoder.embedding", "decoder.output", "decoder.terms.seen"}:
        weights[name] = moved(weights[name])
    if not architecture.input_width:  # one-hot input has a column for each outcome
        weights[_FIRST_LAYER] = moved(weights[_FIRST_LAYER].T).T
        for name, table in weights.items():
            if name.startswith(("decoder.terms.seen", "decoder.terms.levels")):
                weights[name] = moved(table.T).T
                weights[name][:, np.flatnonzero(sources < 0)] = 0
    counts = counts + 0.5
    bias = np.where(sources < 0, np.log(counts / counts.mean()), weights["decoder.bias"][sources])
    weights["decoder.bias"] = bias.astype(np.float32)
    if columns := architecture.covariates:  # they start with no effect
        features = architecture.input_width if architecture.tied else architecture.width
        inputs = architecture.input_width or len(sources) + 1
        weights["decoder.input_shift"] = np.zeros((columns, inputs), np.float32)
        weights["decoder.output_shift"] = np.zeros((columns, features), np.float32)
    return weights


def _check_unit(old: Vocabulary, new: Vocabulary) -> None:
    if old.unit and new.unit and old.unit != new.unit:
        raise SeqprobError(
            f"init was fitted with {unit_argument(old.unit)}, but the data has {unit_argument(new.unit)}. "
            "Read both in the same way."
        )

"""One fit's main figures, with the meanings that they have in a study's table."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from seqprob.data.corpus import Corpus
from seqprob.data.design import design_of
from seqprob.data.encoded import Encoded, encode_part
from seqprob.metrics.bound import given_its_waits
from seqprob.metrics.likelihood import bound
from seqprob.metrics.novelty import copies_are_defined, novelty
from seqprob.utils.arrays import weighted_total
from seqprob.utils.errors import SeqprobWarning, warn

if TYPE_CHECKING:
    import pandas as pd


def evaluation(fitted: Any, test: Corpus, train: Corpus | None) -> pd.Series:
    """All scores come from `log_prob`, which even an entry that only scores has."""
    import pandas as pd

    test = test.counting()
    tokens = encode_part(test, fitted.vocabulary, "test", quiet=True).token_count
    total = weighted_total(fitted.log_prob(test), test.weights)
    with np.errstate(over="ignore"):
        figures = {
            "log_likelihood": total,
            "nats_per_token": 0.0 - total / tokens,
            "perplexity": np.exp(-total / tokens),
        }
    if train is None:
        warn("bound_nats and novelty need the training data, which this model does not hold. Pass train=.")
        return pd.Series(figures | {"bound_nats": np.nan, "novelty": np.nan})
    data = encode_part(train, fitted.vocabulary, "training", quiet=True)
    return pd.Series(figures | {"bound_nats": _bound(fitted, data), "novelty": _novelty(fitted, train, data)})


def _bound(fitted: Any, train: Encoded) -> float:
    """Inputs and times lower it, but only for a model that uses them."""
    seen = train if fitted.conditional else train.without_input()
    return 0.0 - bound(given_its_waits(seen) if fitted.sees_times else seen) / train.token_count


def _novelty(fitted: Any, train: Corpus, data: Encoded) -> float:
    """It is exact, so it is left out where it would depend on an input or on times."""
    is_defined = copies_are_defined(data) and not (data.has_gaps or design_of(data).is_text)
    if not is_defined or fitted.conditional or fitted.sees_times:
        return np.nan
    with warnings.catch_warnings(action="ignore", category=SeqprobWarning):  # of rare training symbols
        return novelty(data, fitted.log_prob(train.counting()))

"""How unusual a sequence is beside others that the model has not seen."""

import numpy as np

from seqprob.utils.arrays import Floats

ROUNDING = 1e-6  # relative: the same sequence scores a little differently in another batch


def conformal_p_values(losses: Floats, held_out: Floats, weights: Floats) -> Floats:
    """(1 + the held-out weight with at least this loss) / (1 + all held-out weight): Vovk et al., 2005."""
    order = np.argsort(held_out)
    at_least = np.append(np.cumsum(weights[order][::-1])[::-1], 0)
    places = np.searchsorted(held_out[order], losses * (1 - ROUNDING))
    return np.asarray((1 + at_least[places]) / (1 + at_least[0]))

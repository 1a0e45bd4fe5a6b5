"""Hidden Markov models: exact likelihood, EM, and inference of the hidden states."""

from seqprob.models.hmm.distribution import HMMDistribution
from seqprob.models.hmm.model import HMM

__all__ = ["HMM", "HMMDistribution"]

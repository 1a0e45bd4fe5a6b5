"""Hidden Markov models and probabilistic automata: exact likelihood, EM, and inference of the states."""

from seqprob.models.hmm.distribution import AutomatonDistribution, HMMDistribution
from seqprob.models.hmm.model import HMM, Automaton

__all__ = ["HMM", "Automaton", "AutomatonDistribution", "HMMDistribution"]

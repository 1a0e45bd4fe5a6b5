"""Models fitted in Pyro, whose result is a finite mixture of posterior draws."""

from seqprob.models.bayes.clusters import MarkovMixture
from seqprob.models.bayes.hmm import BayesianHMM
from seqprob.models.bayes.markov import BayesianMarkov
from seqprob.models.bayes.pyro_model import PyroModel

__all__ = ["BayesianHMM", "BayesianMarkov", "MarkovMixture", "PyroModel"]

"""Models fitted in Pyro, whose result is a finite mixture of posterior draws."""

from seqprob.models.bayes.clusters import MarkovMixture
from seqprob.models.bayes.hmm import BayesianHMM, PyroModel
from seqprob.models.bayes.markov import BayesianMarkov

__all__ = ["BayesianHMM", "BayesianMarkov", "MarkovMixture", "PyroModel"]

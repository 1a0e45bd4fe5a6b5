"""Find out which probability model explains your sequences."""

import sys
from typing import TYPE_CHECKING

from seqprob.utils.startup import exiting_on_interrupt

with exiting_on_interrupt():
    from seqprob import testing
    from seqprob.checks.backtest import Backtest, backtest
    from seqprob.checks.diagnose import Diagnosis, diagnose
    from seqprob.data import datasets
    from seqprob.data.corpus import Corpus
    from seqprob.data.encoded import Encoded
    from seqprob.data.symbols import END, GAP, UNKNOWN
    from seqprob.data.vocabulary import Vocabulary
    from seqprob.distribution import SequenceDistribution, load
    from seqprob.explain.contrast import Contrast, contrast
    from seqprob.explain.result import Explanation, explain
    from seqprob.io import read
    from seqprob.model import Model
    from seqprob.models.bayes import BayesianHMM, BayesianMarkov, MarkovMixture, PyroModel
    from seqprob.models.combining import LatentClasses, Mixture, Search
    from seqprob.models.conditional import Captioner, Classifier, EncoderDecoder, Stratified, Tagger
    from seqprob.models.continuous import ContinuousMarkov
    from seqprob.models.counts import ContextTree, Empirical, Markov, NGram, read_arpa
    from seqprob.models.external import Pretrained, Scorer, Tokenised
    from seqprob.models.hmm import HMM, Automaton, HMMDistribution
    from seqprob.models.loglinear import LogLinear
    from seqprob.models.neural import RNN, TorchModel, Transformer
    from seqprob.models.timed import Timed
    from seqprob.report import figures
    from seqprob.results import Results, load_results
    from seqprob.study import compare
    from seqprob.utils.errors import SeqprobError, SeqprobWarning
    from seqprob.utils.habits import refuse_name
    from seqprob.utils.version import VERSION

__version__ = VERSION

if not TYPE_CHECKING:  # so that mypy still finds a wrong name

    def __getattr__(name: str) -> object:
        refuse_name(sys.modules[__name__], name)


__all__ = [
    "END",
    "GAP",
    "HMM",
    "RNN",
    "UNKNOWN",
    "Automaton",
    "Backtest",
    "BayesianHMM",
    "BayesianMarkov",
    "Captioner",
    "Classifier",
    "ContextTree",
    "ContinuousMarkov",
    "Contrast",
    "Corpus",
    "Diagnosis",
    "Empirical",
    "Encoded",
    "EncoderDecoder",
    "Explanation",
    "HMMDistribution",
    "LatentClasses",
    "LogLinear",
    "Markov",
    "MarkovMixture",
    "Mixture",
    "Model",
    "NGram",
    "Pretrained",
    "PyroModel",
    "Results",
    "Scorer",
    "Search",
    "SeqprobError",
    "SeqprobWarning",
    "SequenceDistribution",
    "Stratified",
    "Tagger",
    "Timed",
    "Tokenised",
    "TorchModel",
    "Transformer",
    "Vocabulary",
    "backtest",
    "compare",
    "contrast",
    "datasets",
    "diagnose",
    "explain",
    "figures",
    "load",
    "load_results",
    "read",
    "read_arpa",
    "testing",
]

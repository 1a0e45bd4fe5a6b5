"""Models that are fitted by counting."""

from seqprob.models.counts.arpa import read_arpa
from seqprob.models.counts.context_tree import ContextTree
from seqprob.models.counts.empirical import Empirical
from seqprob.models.counts.markov import Markov
from seqprob.models.counts.ngram import NGram

__all__ = ["ContextTree", "Empirical", "Markov", "NGram", "read_arpa"]

"""Compare models on one plan: line them up, run them, and gather the results."""

from seqprob.study.compare import compare
from seqprob.study.results import Results, load_results

__all__ = ["Results", "compare", "load_results"]

"""Compare models on one plan: line them up, run them, and gather the results."""

from seqprob.study.compare import compare
from seqprob.study.explanation import Explanation, explain
from seqprob.study.results import Results, load_results

__all__ = ["Explanation", "Results", "compare", "explain", "load_results"]

"""Compare models on one split of the data, and say what the numbers mean."""

from seqprob.study.compare import compare
from seqprob.study.diagnosis import Diagnosis, diagnose
from seqprob.study.results import Results, load_results

__all__ = ["Diagnosis", "Results", "compare", "diagnose", "load_results"]

"""Find out which probability model explains your sequences."""

import importlib
import importlib.util
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.data.encoded import Encoded
from seqprob.data.symbols import END, UNKNOWN
from seqprob.data.vocabulary import Vocabulary
from seqprob.distribution import SequenceDistribution, load
from seqprob.errors import SeqprobError, SeqprobWarning
from seqprob.model import Model
from seqprob.report import figures
from seqprob.version import VERSION

__version__ = VERSION

__all__ = [
    "END",
    "UNKNOWN",
    "Corpus",
    "Encoded",
    "Model",
    "SeqprobError",
    "SeqprobWarning",
    "SequenceDistribution",
    "Vocabulary",
    "figures",
    "load",
]

# Until every package exists, export what each of those that do lists in its `__all__`.
_PACKAGES = ["counts", "hmm", "bayes", "neural", "conditional", "mixture", "search"]
for _name in ["data.readers", *(f"models.{_package}" for _package in _PACKAGES), "study"]:
    if importlib.util.find_spec(f"seqprob.{_name}"):
        _module = importlib.import_module(f"seqprob.{_name}")
        globals().update({_key: getattr(_module, _key) for _key in getattr(_module, "__all__", [])})
if importlib.util.find_spec("seqprob.data.datasets"):
    datasets = importlib.import_module("seqprob.data.datasets")


def __getattr__(name: str) -> Any:
    raise AttributeError(name)

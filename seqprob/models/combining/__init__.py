"""Models made of models."""

from seqprob.models.combining.mixture import Mixture
from seqprob.models.combining.search import Search

__all__ = ["Mixture", "Search"]

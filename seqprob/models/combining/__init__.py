"""Models made of models."""

from seqprob.models.combining.latent_classes import LatentClasses
from seqprob.models.combining.mixture import Mixture
from seqprob.models.combining.search import Search

__all__ = ["LatentClasses", "Mixture", "Search"]

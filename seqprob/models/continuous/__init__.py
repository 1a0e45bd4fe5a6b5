"""Markov chains in continuous time, for states that are seen only at visits."""

from seqprob.models.continuous.model import ContinuousMarkov

__all__ = ["ContinuousMarkov"]

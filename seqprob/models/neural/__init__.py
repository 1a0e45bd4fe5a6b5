"""Recurrent networks and Transformers. Torch is imported only when one is fitted or used."""

from seqprob.models.neural.families import RNN, Transformer

__all__ = ["RNN", "Transformer"]

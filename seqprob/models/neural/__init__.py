"""Recurrent networks and Transformers. Torch is imported only when one is fitted or used."""

from seqprob.models.neural.families import RNN, Transformer
from seqprob.models.neural.torch_model import TorchModel

__all__ = ["RNN", "TorchModel", "Transformer"]

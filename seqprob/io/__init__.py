"""Users' files, read as they are."""

from seqprob.io.options import ReadOptions
from seqprob.io.reading import read, read_inputs, read_like

__all__ = ["ReadOptions", "read", "read_inputs", "read_like"]

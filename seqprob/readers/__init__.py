"""Users' files, read as they are."""

from seqprob.readers.options import ReadOptions
from seqprob.readers.reading import read
from seqprob.readers.saved import read_inputs, read_like

__all__ = ["ReadOptions", "read", "read_inputs", "read_like"]

"""Users' files, read as they are."""

from seqprob.data.readers.options import ReadOptions
from seqprob.data.readers.reading import corpus_from_frame, read
from seqprob.data.readers.saved import read_inputs, read_like

__all__ = ["ReadOptions", "corpus_from_frame", "read", "read_inputs", "read_like"]

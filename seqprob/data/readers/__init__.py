"""Users' files, read as they are."""

from seqprob.data.readers.options import ReadOptions as ReadOptions
from seqprob.data.readers.reading import corpus_from_frame as corpus_from_frame
from seqprob.data.readers.reading import read
from seqprob.data.readers.saved import read_inputs as read_inputs
from seqprob.data.readers.saved import read_like as read_like

__all__ = ["read"]

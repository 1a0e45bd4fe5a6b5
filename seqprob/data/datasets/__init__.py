"""Small data sets that need no download: real names, and generated data for each conditional model."""

from seqprob.data.datasets.census import names
from seqprob.data.datasets.generated import clips, dates, shapes

__all__ = ["clips", "dates", "names", "shapes"]

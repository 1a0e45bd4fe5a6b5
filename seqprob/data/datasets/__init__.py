"""Small data sets that need no download: real first names, and generated data of every other kind."""

from seqprob.data.datasets.census import names
from seqprob.data.datasets.generated import clips, dates, shapes
from seqprob.data.datasets.planted import careers, tickets

__all__ = ["careers", "clips", "dates", "names", "shapes", "tickets"]

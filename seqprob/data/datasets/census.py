"""The one real data set that ships with the package."""

from importlib.resources import files

from seqprob.data.corpus import Corpus


def names() -> Corpus:
    """The 5,163 distinct first names of the 1990 US Census, in lower case and alphabetical order.

    The lists are the US Census Bureau's `dist.female.first` and `dist.male.first`, which are in the
    public domain, as carried by Trey Hunner's `names` package.

    Examples:
        >>> import seqprob as sp
        >>> names = sp.datasets.names()
        >>> len(names), names[0]
        (5163, 'aaron')
    """
    return Corpus(files("seqprob.data.datasets").joinpath("names.txt").read_text("utf-8").split())

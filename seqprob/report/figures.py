"""A report's figures. Each takes the results and, if you like, an `ax` to draw on, and returns the axes.

A figure that does not apply to the study raises `SeqprobError`. The numbers behind most figures are in
`results.evidence`.

Examples:
    >>> import seqprob as sp
    >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
    >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
    >>> sp.figures.state_distribution(results).get_ylabel()
    'Share of sequences'
"""

from seqprob.report.checks import calibration, goodness_of_fit, more_data
from seqprob.report.data import index_plot, state_distribution, transition_graph
from seqprob.report.differences import difference_by_length, difference_by_position
from seqprob.report.drawing import NothingToDraw as NothingToDraw
from seqprob.report.drivers import effects, memory, terms
from seqprob.report.fits import learning_curves, likelihood
from seqprob.report.learned import learned
from seqprob.report.ranking import ranking
from seqprob.report.samples import lengths, novelty, strips, symbol_frequencies

__all__ = [
    "calibration",
    "difference_by_length",
    "difference_by_position",
    "effects",
    "goodness_of_fit",
    "index_plot",
    "learned",
    "learning_curves",
    "lengths",
    "likelihood",
    "memory",
    "more_data",
    "novelty",
    "ranking",
    "state_distribution",
    "strips",
    "symbol_frequencies",
    "terms",
    "transition_graph",
]

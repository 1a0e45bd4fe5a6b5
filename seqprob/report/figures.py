"""A report's figures. Each takes the results and, if you like, an `ax` to draw on, and returns the axes.

A figure that does not apply to the study raises `SeqprobError`. The numbers behind most figures are in
`results.evidence`.
"""

from seqprob.report.check_figures import calibration, goodness_of_fit, more_data
from seqprob.report.data_figures import index_plot, state_distribution, strips
from seqprob.report.drawing import NothingToDraw as NothingToDraw
from seqprob.report.graph import transition_graph
from seqprob.report.model_figures import (
    difference_by_length,
    difference_by_position,
    learning_curves,
    lengths,
    likelihood,
    novelty,
    ranking,
    symbol_frequencies,
)
from seqprob.report.reason_figures import effects, learned, memory, terms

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

"""A report's figures. Each takes the results and, if you like, an `ax` to draw on, and returns the axes.

A picture of the data also takes a corpus, and `learned` and `learning_curves` a fitted model. A figure that
does not apply raises `SeqprobError`. The numbers behind most figures are in `results.evidence`.

Examples:
    >>> import seqprob as sp
    >>> lives = [["school"] * n + ["work"] * (8 - n) for n in (2, 3, 4, 5)] * 10
    >>> results = sp.compare(sp.Corpus(lives, end=False), models=[sp.Markov()], n_jobs=1)
    >>> sp.figures.state_distribution(results).get_ylabel()
    'Share of sequences'
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from seqprob.data.corpus import Corpus
from seqprob.distribution import SequenceDistribution
from seqprob.report import notebook as _notebook  # noqa: F401 (it sets hooks)
from seqprob.report.checks import calibration, goodness_of_fit, more_data
from seqprob.report.data import corpus_record, index_plot, state_distribution, transition_graph
from seqprob.report.differences import difference_by_length, difference_by_position
from seqprob.report.drawing import NothingToDraw as NothingToDraw
from seqprob.report.drivers import effects, memory, terms
from seqprob.report.fits import learning_curves, likelihood
from seqprob.report.learned import learned
from seqprob.report.one_fit import fit_record
from seqprob.report.ranking import ranking
from seqprob.report.record import ExplanationRecord, StudyRecord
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

# The figures that need no study, and what they need instead.
_OF_A_CORPUS = {
    "index_plot": "a panel: a corpus of sequences of one length, with end=False",
    "state_distribution": "a panel (a corpus of one length, with end=False), or running text of a few states",
    "transition_graph": "a corpus whose symbols are a few states or events, and not writing",
}
_OF_A_FIT = {
    "learned": "a fitted model with a table of probabilities or odds ratios",
    "learning_curves": "a fitted model that trained by steps",
}
_OF_AN_EXPLANATION = {"effects", "memory", "terms", *_OF_A_CORPUS}


def _for_users(draw: Callable[..., Any]) -> Callable[..., Any]:
    """The figure, for whatever it can be drawn from. Of anything else it says what it needs."""
    name, needs = draw.__name__, _OF_A_CORPUS | _OF_A_FIT

    @wraps(draw)
    def figure(results: Any, *args: Any, **options: Any) -> Any:
        is_explained = name in _OF_AN_EXPLANATION
        if isinstance(results, StudyRecord) or (is_explained and isinstance(results, ExplanationRecord)):
            return draw(results, *args, **options)
        try:
            if name in _OF_A_CORPUS and isinstance(results, Corpus):
                return draw(corpus_record(results), *args, **options)
            if name in _OF_A_FIT and isinstance(results, SequenceDistribution):
                return draw(fit_record(results), *args, **options)
        except NothingToDraw:
            wanted = needs[name]
        else:
            wanted = f"what compare{' or explain' * is_explained} returned"
            wanted += f", or {needs[name]}" if name in needs else ""
        advice = " See its plot()." if isinstance(results, SequenceDistribution) else ""
        given = results if isinstance(results, Corpus | SequenceDistribution) else type(results).__name__
        raise NothingToDraw(f"{name} takes {wanted}. It was given {given}.{advice}")

    return figure


globals().update({name: _for_users(globals()[name]) for name in __all__})

"""The two families with hidden states."""

from __future__ import annotations

from dataclasses import dataclass

from seqprob.models.hmm.distribution import AutomatonDistribution, HMMDistribution
from seqprob.models.hmm.fitting import HiddenStateModel
from seqprob.utils.docstrings import inherit_arguments


@inherit_arguments()
@dataclass(frozen=True)
class HMM(HiddenStateModel):
    """A hidden Markov model, fitted by expectation-maximisation (EM).

    `fit` returns an `HMMDistribution`. Given validation data, it stops after twelve iterations with no gain
    on that data, and returns the best iteration.

    Args:
        pseudocount: Added to every expected count. 0 gives maximum likelihood.
        init: An `HMMDistribution` to use as the only start. The fit takes its vocabulary and keeps its zeros.
            None draws the starts at random.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.HMM(states=3).fit(["ab", "abab", "ababab"] * 10)
        >>> fitted.predict_next("aba").idxmax()
        'b'
    """

    _fitted_class = HMMDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return self.pseudocount, self.pseudocount, self.pseudocount


@inherit_arguments()
@dataclass(frozen=True)
class Automaton(HiddenStateModel):
    """A probabilistic finite automaton, fitted by EM: the next state depends on the state and its symbol.

    `fit` returns an `AutomatonDistribution`. Given validation data, it stops after twelve iterations with no
    gain on that data, and returns the best iteration.

    Args:
        pseudocount: Added to every expected count of an emission. The initial probabilities, and each row of
            transitions, get only twice this in all, since most transitions never happen. 0 gives maximum
            likelihood.
        init: A fitted automaton to use as the only start. The fit takes its vocabulary and keeps its zeros.
            None draws the starts at random.

    Examples:
        >>> import seqprob as sp
        >>> fitted = sp.Automaton(states=2).fit(["ab", "abab", "ababab"] * 10)
        >>> fitted.predict_next("aba").idxmax()
        'b'
    """

    _fitted_class = AutomatonDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return 2 * self.pseudocount / states, 2 * self.pseudocount / states, self.pseudocount

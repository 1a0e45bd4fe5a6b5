"""The two families with hidden states."""

from __future__ import annotations

from dataclasses import dataclass

from seqprob.models.hmm.distribution import AutomatonDistribution, HMMDistribution
from seqprob.models.hmm.fitting import HiddenStateModel


@dataclass(frozen=True)
class HMM(HiddenStateModel):
    """A hidden Markov model, fitted by EM.

    - `states`: the number of hidden states. Unset, those of `init`, or 16.
    - `restarts`: how many starts EM runs from; the worse half is dropped every ten iterations. Unset, from 8
      for a small fit down to 1 for a large one.
    - `iterations`: the most full passes of EM. The warm-up of each start grows and shrinks with it.
    - `tolerance`: EM has converged when a step gains less than this many nats per token. Unset, from
      1e-6 up to 1e-3 for a fit whose every step takes many seconds.
    - `pseudocount`: added to each expected count; 0 is maximum likelihood.
    - `init`: start from this `HMMDistribution`, with its vocabulary, and keep its zeros.

    Given validation data, the fit stops when that no longer gains, and returns its best iteration.
    """

    _fitted_class = HMMDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return self.pseudocount, self.pseudocount, self.pseudocount


@dataclass(frozen=True)
class Automaton(HiddenStateModel):
    """A probabilistic finite automaton, fitted by EM: the next state depends on the state and its symbol.

    - `states`: the number of hidden states. Unset, those of `init`, or 16.
    - `restarts`: how many starts EM runs from, as for `HMM`. Unset, from 8 for a small fit down to 1.
    - `iterations`: the most full passes of EM. The warm-up of each start grows and shrinks with it.
    - `tolerance`: the gain in nats per token below which EM has converged. Unset, as for `HMM`.
    - `pseudocount`: added to each expected emission. Each row of moves gets twice this in all, since most
      moves never happen. 0 is maximum likelihood.
    - `init`: start from this fitted automaton, with its vocabulary, and keep its zeros.

    Given validation data, the fit stops when that no longer gains, and returns its best iteration.

    >>> fitted = Automaton(states=2).fit(["ab", "abab", "ababab"] * 10)
    >>> fitted.predict_next("aba").idxmax()
    'b'
    """

    _fitted_class = AutomatonDistribution

    def _pseudocounts(self, states: int) -> tuple[float, float, float]:
        return 2 * self.pseudocount / states, 2 * self.pseudocount / states, self.pseudocount

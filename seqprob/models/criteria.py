"""Information criteria, for the families whose free parameters can be counted."""

import math
from abc import abstractmethod

from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import scores_or_warning
from seqprob.utils.arrays import weighted_total
from seqprob.utils.errors import SeqprobError


class Parametric(SequenceDistribution):
    """A distribution that has an AIC and a BIC."""

    @property
    @abstractmethod
    def free_parameters(self) -> float:
        """How many numbers the fit was free to choose."""

    def aic(self, sequences: Sequences) -> float:
        """Akaike's information criterion: 2 · `free_parameters` − 2 · log-likelihood.

        Lower is better. A Markov chain warns if it has too little data for the criterion to be trusted.

        Args:
            sequences: The data that the model was fitted to.
        """
        return 2 * self.free_parameters + self._deviance(self._encode(sequences)[1])

    def bic(self, sequences: Sequences) -> float:
        """The Bayesian information criterion: log(tokens) · `free_parameters` − 2 · log-likelihood.

        Lower is better. A Markov chain warns if it has too little data for the criterion to be trusted.

        Args:
            sequences: The data that the model was fitted to.
        """
        _, data = self._encode(sequences)
        if not data.token_count:
            raise SeqprobError("The BIC needs at least one token: pass the training data.")
        return math.log(data.token_count) * self.free_parameters + self._deviance(data)

    def _deviance(self, data: Encoded) -> float:
        return -2 * weighted_total(scores_or_warning(self, data), data.token_weights)

"""Information criteria, for the families whose free parameters can be counted."""

import math
from abc import abstractmethod

from seqprob.base.arrays import weighted_total
from seqprob.base.errors import SeqprobError
from seqprob.data.corpus import Sequences
from seqprob.data.encoded import Encoded
from seqprob.distribution import SequenceDistribution
from seqprob.inference.gaps import scores_or_warning


class Parametric(SequenceDistribution):
    """A distribution that has an AIC and a BIC."""

    @property
    @abstractmethod
    def free_parameters(self) -> float:
        """How many numbers the fit was free to choose."""

    def aic(self, sequences: Sequences) -> float:
        """2 · free parameters − 2 · log-likelihood of the training data. Lower is better."""
        return 2 * self.free_parameters + self._deviance(self._encode(sequences)[1])

    def bic(self, sequences: Sequences) -> float:
        """log(tokens) · free parameters − 2 · log-likelihood of the training data. Lower is better."""
        _, data = self._encode(sequences)
        if not data.token_count:
            raise SeqprobError("The BIC needs at least one token: pass the training data.")
        return math.log(data.token_count) * self.free_parameters + self._deviance(data)

    def _deviance(self, data: Encoded) -> float:
        return -2 * weighted_total(scores_or_warning(self, data), data.token_weights)

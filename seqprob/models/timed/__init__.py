"""Clock time for any family: the waits between symbols, and the time that a case has left."""

from seqprob.models.timed.distribution import TimedDistribution
from seqprob.models.timed.model import Timed

__all__ = ["Timed", "TimedDistribution"]

"""Entries that only score whole sequences: a user's function, a language model, a model of other tokens."""

from seqprob.models.external.pretrained import Pretrained
from seqprob.models.external.scoring import Scorer
from seqprob.models.external.tokenised import Tokenised

__all__ = ["Pretrained", "Scorer", "Tokenised"]

"""Sequences given an input: translate, caption, classify and tag."""

from seqprob.models.conditional.families import Captioner, Classifier, EncoderDecoder, Tagger
from seqprob.models.conditional.stratified import Stratified

__all__ = ["Captioner", "Classifier", "EncoderDecoder", "Stratified", "Tagger"]

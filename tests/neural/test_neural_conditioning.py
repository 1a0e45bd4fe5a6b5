"""Each way of conditioning a decoder carries the input, through the one loop and the three methods."""

import numpy as np
import pytest
import torch
from torch import nn

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.models.neural.architecture import CONDITIONS, Architecture, Schedule
from seqprob.models.neural.distribution import NeuralDistribution
from seqprob.models.neural.layers import Conditioning
from seqprob.models.neural.transformer import TransformerEncoder
from seqprob.testing import check_distribution

PAIRS = {"x": "ab", "yy": "ba", "yxx": "bbab"}


class Encoder(nn.Module):
    def __init__(self, part):
        super().__init__()
        self.part, self.embedding, self.layers = part, nn.Embedding(2, 8), TransformerEncoder(8, 1, 2, 0.0)

    def forward(self, inputs):
        ids = nn.utils.rnn.pad_sequence(inputs, batch_first=True, padding_value=-1)
        mask = ids >= 0
        steps = self.layers(self.embedding(ids.clamp(min=0)), mask)
        if self.part == "memory":
            return Conditioning(memory=steps, memory_mask=mask)
        return Conditioning(**{self.part: steps * mask[..., None] if self.part == "aligned" else steps[:, 0]})


class Conditioned(NeuralDistribution):
    def build_encoder(self):
        return Encoder(next(part for part in CONDITIONS if getattr(self.architecture, part)))

    def prepare(self, given):
        return [torch.tensor(["xy".index(symbol) for symbol in text]) for text in given]


@pytest.mark.parametrize(
    ("kind", "part"),
    [("lstm", part) for part in CONDITIONS]
    + [("gru", "initial"), ("transformer", "memory"), ("transformer", "aligned")],
)
def test_the_input_decides_the_output(kind, part):
    corpus = sp.Corpus(list(PAIRS.values()), given=list(PAIRS))
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    untrained = Conditioned(
        data.vocabulary, Architecture(kind, 16, embedding=8, heads=2, tied=True, **{part: 8}), {}
    )
    fitted = sp.RNN().train_network(untrained, data, data, Schedule(50, 3, 0.02), 0)
    assert np.exp(fitted.log_prob(corpus)).min() > 0.7
    check_distribution(fitted, given=list(PAIRS), length=6, tolerance=1e-5, classes=[Conditioned])

"""A column that the store has never heard of stays with its steps, wherever they go."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import seqprob as sp
from seqprob.data.encoded import encode

NAMES = sp.datasets.names()[::40]
TEXT = sp.Corpus([" ".join(NAMES) * 2], end=False)


def with_code_points(corpus):
    """With a column that holds each step's symbol as a number, so that any slip shows."""
    points = np.array([ord(symbol) for symbol in corpus.symbols])[corpus.codes]
    return corpus.replaced(by_step={**corpus.by_step, "point": points})


def assert_aligned(data):
    points = np.array([ord(s) if isinstance(s, str) else np.nan for s in data.vocabulary.outcomes])
    known = data.tokens != data.vocabulary.unknown_id
    assert known.any()
    np.testing.assert_array_equal(data.by_step["point"][known], points[data.tokens][known])


@dataclass(frozen=True)
class Watching(sp.Model):
    sizes: list

    def estimate(self, train, valid, seed):
        for part in (train, valid or train, *train.hold_out(seed)):
            assert_aligned(part)
        self.sizes.append(len(train.tokens))
        return sp.Markov().estimate(train, valid, seed)


@pytest.mark.parametrize("corpus", [NAMES, NAMES.replaced(weights=np.arange(len(NAMES)) % 4.0), TEXT])
@pytest.mark.parametrize("folds", [1, 3])
def test_a_new_column_reaches_a_family_through_splits_folds_and_refits(corpus, folds):
    model = Watching([])
    results = sp.compare(with_code_points(corpus), models={"it": model}, folds=folds, n_jobs=1)
    results.refit("it")
    assert results.table["error"].isna().all()
    assert len(model.sizes) == folds + 1 and model.sizes[-1] > max(model.sizes[:-1])


@pytest.mark.parametrize("corpus", [NAMES, TEXT])
def test_a_new_column_passes_through_samples_blocks_and_joins(corpus):
    corpus = with_code_points(corpus)
    data = encode(corpus, sp.Vocabulary.from_corpus(corpus))
    parts = [encode(part, sp.Vocabulary.from_corpus(part)) for part in corpus.split()]
    samples = [data.sample(0, rows=20), data.sample(0, steps=100), data.openings(2), data.blocks_of(3)]
    for made in (*samples, data.even_blocks(7), sp.Encoded.join(parts)):
        assert_aligned(made)
    assert len(samples[1].tokens) <= 100 and samples[3].lengths.max() == 3


def test_a_join_keeps_each_sequences_own_columns():
    def part(words, **more):
        table = pd.DataFrame({"size": [float(len(word)) for word in words], "word": words})
        return sp.Corpus(words, ids=words, covariates=table, **more)

    joined = sp.Corpus.join([part(["ab", "c"], groups=[1, 2]), part(["dca"])]).take([2, 0])
    assert list(joined) == joined.ids == ["dca", "ab"]
    assert joined.given == [{"size": 3, "word": "dca"}, {"size": 2, "word": "ab"}]
    assert joined.inputs is None and joined.groups is None

import numpy as np
import pytest
from nltk import edit_distance

import seqprob as sp
from seqprob.data import similarity
from seqprob.data.inputs import input_keys


def relatives(rng, letters, families, members, length, changed):
    rows = rng.choice(list(letters), (families, length)).repeat(members, axis=0)
    rows = np.where(rng.random(rows.shape) < changed, rng.choice(list(letters), rows.shape), rows)
    return ["".join(row[rng.random(length) > changed / 4]) for row in rows]


@pytest.mark.parametrize("seed", range(6))
def test_families_are_those_of_comparing_every_pair_by_hand(seed, monkeypatch):
    monkeypatch.setattr(similarity, "CHUNK_CELLS", 200)
    rng = np.random.default_rng(seed)
    strings = ["".join(rng.choice(list("abc"), rng.integers(0, 11))) for _ in range(40)]
    threshold, labels = rng.choice([0.6, 0.7, 0.75, 0.8, 1]), list(range(40))
    for i, a in enumerate(strings):
        for j, b in enumerate(strings):
            if 1 - edit_distance(a, b) / max(len(a), len(b), 1) >= threshold - 1e-9:
                labels = [labels[i] if label == labels[j] else label for label in labels]
    assert similarity.families(strings, threshold, None).tolist() == input_keys(labels).tolist()


@pytest.mark.parametrize("letters", ["ACGT", "ACDEFGHIKLMNPQRSTVWY"])
def test_the_default_threshold_suits_the_alphabet(letters):
    corpus = sp.Corpus(relatives(np.random.default_rng(0), letters, 30, 4, 200, 0.08), ids=range(120))
    found = [{name // 4 for name in part.ids} for part in corpus.split(by="similarity")]
    assert list(map(len, found)) == [24, 3, 3]


def test_short_sequences_are_joined_only_by_being_equal_or_in_one_group():
    strings = ["anna", "anne", "anna", "bob", "eve"]
    assert similarity.families(strings, None, None).tolist() == [0, 1, 0, 2, 3]
    assert similarity.families(strings, None, ["x", "y", "z", "z", "w"]).tolist() == [0, 1, 0, 0, 2]


def test_near_copies_among_the_inputs_of_a_classifier_stay_together():
    inputs = relatives(np.random.default_rng(0), "ACGT", 20, 3, 200, 0.05)
    corpus = sp.Corpus(["x", "y"] * 30, unit="label", given=inputs, given_unit="char", ids=range(60))
    assert [len({name // 3 for name in part.ids}) for part in corpus.split(by="similarity")] == [16, 2, 2]


def test_one_family_cannot_be_split():
    corpus = sp.Corpus(relatives(np.random.default_rng(0), "ACGT", 1, 20, 200, 0.05))
    with (
        pytest.warns(sp.SeqprobWarning, match="higher similarity"),
        pytest.raises(sp.SeqprobError, match="too few"),
    ):
        corpus.split(by="similarity")

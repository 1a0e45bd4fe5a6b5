"""A key changes with whatever changes a fit, and with nothing else."""

from dataclasses import replace

import numpy as np
import pytest
from torch import nn

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.utils.digest import NoDigest, digest


def test_a_key_tells_settings_and_fits_apart():
    values = [
        sp.NGram(n=2),
        sp.NGram(n=3),
        sp.Markov(order=2),
        sp.NGram().fit(["ab"]),
        sp.NGram().fit(["ba"]),
    ]
    values += [1, "1", [[], 1], [[1]]]
    assert len(set(map(digest, values))) == len(values)
    assert digest([sp.NGram(n=3), sp.NGram().fit(["ab"])]) == digest([values[1], values[3]])


def test_a_users_own_code_has_no_key():
    class Mine(sp.NGram):
        pass

    for model in (Mine(), sp.Mixture([sp.NGram(), Mine()]), sp.RNN(callback=print), sp.Pretrained("a/name")):
        with pytest.raises(NoDigest):
            digest(model)


def test_a_checkpoint_knows_what_a_users_module_computes(tmp_path):
    class Scaled(nn.Embedding):
        scale = 1

        def forward(self, ids):
            return self.scale * super().forward(ids)

    def fit():
        return sp.TorchModel(lambda n: Scaled(n + 1, n), epochs=1, checkpoint=tmp_path / "fit").fit(
            ["ab"] * 20
        )

    assert fit().history.equals(fit().history)  # with the same seconds, so it was resumed
    Scaled.scale = 2
    with pytest.raises(sp.SeqprobError, match="other data, settings or seed"):
        fit()


def test_the_key_of_data_covers_all_that_is_known_of_it(tmp_path):
    picture = tmp_path / "a.png"
    picture.write_bytes(b"one")

    def key(**details):
        return digest(encode(sp.Corpus(["a", "b"], **details), sp.Vocabulary("ab")))

    keys = [key(), key(weights=[1, 2]), key(groups=[0, 0]), key(groups=[0, 1]), key(given=["x", "y"])]
    keys += [key(given=["x", "y"], given_unit="word"), key(given=np.eye(2)), key(given=[picture] * 2)]
    picture.write_bytes(b"two")
    assert len({*keys, key(given=[picture] * 2)}) == len(keys) + 1


@pytest.mark.parametrize("change", [{"dropout": 0.5}, {"layers": 2}, {"max_seconds": 500}])
def test_a_checkpoint_knows_the_encoders_settings_too(tmp_path, change):
    data = sp.Corpus(["x", "y"] * 10, unit="label", given=["ab", "ba"] * 10, given_unit="char")
    model = sp.Classifier(width=8, epochs=1, dropout=0, checkpoint=tmp_path / "fit")
    model.fit(data)
    with pytest.raises(sp.SeqprobError, match="other data, settings or seed"):
        replace(model, **change).fit(data)

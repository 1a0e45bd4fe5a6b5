"""A key changes with whatever changes a fit, and with nothing else."""

import functools
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import seqprob as sp
from seqprob.base.digest import digest
from seqprob.data.encoded import encode

SCRIPT = """
import functools
from dataclasses import dataclass
import numpy as np
import seqprob as sp
import helpers
from seqprob.base.digest import digest

SCALE, TABLE, LOG = 1.0, {"a": [10]}, []

@functools.cache
def helper(x):
    return x + 20

class Flat(sp.SequenceDistribution):
    def __init__(self, vocabulary):
        self.vocabulary = vocabulary
    def start(self, n, given=None):
        return np.zeros(n)
    def next_log_probs(self, state):
        return state + 30
    def advance(self, state, rows, outcomes):
        return state[rows]

@dataclass(frozen=True)
class Mine(sp.Model):
    size: int = 40
    LIMIT = 50

    @property
    def strength(self):
        return 60
    @staticmethod
    def fixed():
        return 70
    @classmethod
    def made(cls):
        return 130
    @functools.cached_property
    def kept(self):
        return 80
    def smooth(self, by=90, *, names={"x", "y", "z"}):
        return [SCALE * helper(n) + helpers.amount() for n in TABLE["a"]]
    def estimate(self, train, valid, seed):
        from late import LATE
        if self.size < 0:
            import broken
        LOG.append(LATE)
        return Flat(train.vocabulary)

def unrelated():
    return 100

before = digest(sp.Search(Mine(), size=[1]))
Mine().fit(["ab"])
assert digest(sp.Search(Mine(), size=[1])) == before
KEY = digest(Mine())
"""
FILES = {
    "mine": SCRIPT,
    "helpers": "def amount():\n    return 110\n",
    "late": "from later import LATE\n",
    "later": "LATE = 120\n",
    "broken": "raise RuntimeError\n",
}


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            monkeypatch.delitem(sys.modules, name, raising=False)
        return __import__("mine").KEY

    return key


@pytest.mark.parametrize(
    "old", ["1.0", "[10", *(f" {n}" for n in (20, 30, 40, 50, 60, 70, 80, 110, 120, 130)), "=90"]
)
def test_an_edit_to_anything_that_a_users_model_uses_makes_a_new_key(key, old):
    assert key(old, old + "1") != key()


def test_other_edits_and_other_processes_keep_the_key(key, tmp_path):
    assert key("return 100", "return 101") == key("SCALE, TABLE", "# a remark\nSCALE, TABLE") == key()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-c", "import mine; print(mine.KEY)"]
    assert subprocess.check_output(command, env=environment, text=True).strip() == key()


def test_a_key_sees_into_functions_and_fitted_distributions():
    def scaled(factor):
        return lambda x: x * factor

    values = [
        scaled(1),
        scaled(2),
        lambda x: x + 1,
        sp.NGram().fit(["ab"]),
        sp.NGram().fit(["ba"]),
        1,
        "1",
        [[], 1],
        [[1]],
    ]
    assert len(set(map(digest, values))) == len(values)
    assert digest([scaled(2), sp.NGram().fit(["ab"])]) == digest([values[1], values[3]])


def test_a_key_sees_what_an_installed_function_has_captured():
    first, again, other = (functools.lru_cache(size) for size in (1, 1, 2))
    assert digest(first) == digest(again) != digest(other)


def test_tangled_objects_are_quick_and_those_that_cannot_be_read_never_match():
    class Node:
        pass

    nodes = [Node() for _ in range(30)]
    for node in nodes:
        node.others = nodes[:]
    assert digest(nodes) == digest(nodes)
    deep = functools.reduce(lambda inner, _: [inner], range(5000), [])
    for value in (deep, (n for n in "ab")):
        assert digest(value) != digest(value)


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

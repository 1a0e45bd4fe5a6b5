"""A class with only the three methods gets everything else."""

import math
import subprocess
import sys

import numpy as np
import pytest

import seqprob as sp


class Countdown(sp.SequenceDistribution):
    """After k symbols, the end has probability k / (k + 1); `a`, `b` and UNKNOWN share the rest 2:1:1."""

    vocabulary = sp.Vocabulary("ab")

    def start(self, n, given=None):
        return np.zeros(n)

    def next_log_probs(self, state):
        with np.errstate(divide="ignore"):
            return np.log(
                np.stack([0 * state + 0.5, 0 * state + 0.25, state, 0 * state + 0.25], 1)
                / (state + 1)[:, None]
            )

    def advance(self, state, rows, outcomes):
        return state[rows] + 1


def test_log_prob_of_a_batch_and_of_one_string():
    scores = Countdown().log_prob(text for text in ["ab", "", "a"])
    assert np.exp(scores) == pytest.approx([1 / 2 * 1 / 8 * 2 / 3, 0, 1 / 2 * 1 / 2])
    assert Countdown().log_prob("a") == math.log(1 / 4)
    assert Countdown().log_prob([]).shape == (0,)


def test_an_unfinished_sequence_is_scored_without_its_end():
    assert np.exp(Countdown().log_prob(["ab", ""], finished=False)) == pytest.approx([1 / 16, 1])


def test_token_table_keeps_the_symbol_as_written_and_warns_of_unseen_ones():
    with pytest.warns(sp.SeqprobWarning, match="'z'"):
        table = Countdown().token_log_probs(["a", "zb"])
    assert table[["sequence", "position", "symbol"]].to_numpy().tolist() == [
        [0, 0, "a"],
        [0, 1, sp.END],
        [1, 0, "z"],
        [1, 1, "b"],
        [1, 2, sp.END],
    ]
    assert np.exp(table.log_prob).tolist() == pytest.approx([1 / 2, 1 / 2, 1 / 4, 1 / 8, 2 / 3])


def test_predict_next_is_indexed_by_outcome():
    assert Countdown().predict_next("b").to_dict() == pytest.approx(
        {"a": 1 / 4, "b": 1 / 8, sp.END: 1 / 2, sp.UNKNOWN: 1 / 8}
    )


def test_a_closed_vocabulary_names_the_symbol_and_its_sequence():
    fitted = sp.Markov().fit(["ab"], vocabulary=sp.Vocabulary("ab", unknown=False))
    with pytest.raises(sp.SeqprobError, match=r"'z' in sequence 2 \('bz'\)"):
        fitted.log_prob(["a", "", "bz"])


def test_the_vocabulary_decides_whether_there_is_an_end():
    fitted = sp.Markov(order=0, pseudocount=0).fit(sp.Corpus(["ab"], end=False))
    assert fitted.log_prob(sp.Corpus(["aab"])) == pytest.approx([math.log(1 / 8)])


def test_a_string_is_an_error_where_the_data_came_as_lists():
    fitted = sp.Markov().fit([["login", "search"]])
    with pytest.raises(sp.SeqprobError, match="list of symbols"):
        fitted.log_prob(["login", "search"])


def test_a_model_prints_as_its_shortest_call():
    assert str(sp.Mixture([sp.NGram(n=5), sp.Search(sp.Markov(), order=[1, 2])])) == (
        "Mixture(models=[NGram(n=5), Search(Markov(), order=[1, 2])])"
    )


def test_slow_libraries_load_only_when_their_work_is_asked_for():
    program = "import sys, seqprob, seqprob.cli; seqprob.NGram().fit(['ab']).sample(1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert not {"torch", "pyro", "numba", "pandas", "seaborn", "matplotlib", "scipy"} & set(
        loaded.stdout.split()
    )


def test_a_warning_points_at_the_users_line():
    with pytest.warns(sp.SeqprobWarning) as caught:
        sp.Markov().fit(["ab"]).log_prob("z")
        sp.compare(["ab"] * 10, test=["z"], models=[sp.Markov()])
    assert [warning.filename for warning in caught] == [__file__] * 2

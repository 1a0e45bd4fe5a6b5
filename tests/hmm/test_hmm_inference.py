"""Likelihood, posteriors and paths, of HMMs and automata, against a sum over every hidden path."""

import itertools
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pytest

import seqprob as sp
from seqprob.models.hmm import AutomatonDistribution, trellis
from seqprob.testing import check_distribution

XY = sp.Vocabulary("xy", end=False, unknown=False)
COIN = sp.HMMDistribution([1, 0], [[0.25, 0.75], [0.5, 0.5]], [[0.9, 0.1], [0.2, 0.8]], XY)
both_families = pytest.mark.parametrize("by_symbol", [False, True], ids=["HMM", "automaton"])


def random_hmm(seed, by_symbol, *, zeros=False, end=True):
    rng = np.random.default_rng(seed)
    vocabulary = sp.Vocabulary("abc", end=end, unknown=False)
    transition = rng.dirichlet(np.ones(3), (len(vocabulary), 3) if by_symbol else 3)
    if zeros:
        transition = np.triu(transition) / np.triu(transition).sum(axis=-1, keepdims=True)
    emission = rng.dirichlet(np.ones(len(vocabulary)), 3)
    family = AutomatonDistribution if by_symbol else sp.HMMDistribution
    return family(rng.dirichlet(np.ones(3)), transition, emission, vocabulary)


def ids(hmm, text):
    return ["abc".index(letter) for letter in text] + [3] * hmm.vocabulary.end


def moves(hmm, tokens, path):
    """The index of each cell of `transition` that the path uses."""
    cells = tokens[:-1], path[:-1], path[1:]
    return tuple(np.array(axis, dtype=int) for axis in cells[-hmm.transition.ndim :])


def paths(hmm, tokens):
    """The joint probability of the tokens and each path."""
    return {
        path: hmm.initial[path[0]]
        * np.prod(hmm.transition[moves(hmm, tokens, path)])
        * np.prod(hmm.emission[path, tokens])
        for path in itertools.product(range(hmm.states), repeat=len(tokens))
    }


def marginals(joint, position):
    states = np.bincount([path[position] for path in joint], list(joint.values()))
    return states / states.sum()


def words(seed, count, shortest=1):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list("abc"), rng.integers(shortest, 5))) for _ in range(count)]


def test_a_case_worked_by_hand():
    assert np.exp(COIN.log_prob(["x", "xy"])) == pytest.approx([0.9, 9 / 16])
    assert COIN.predict_next("x")["y"] == pytest.approx(5 / 8)


@pytest.mark.parametrize("end", [True, False])
@pytest.mark.parametrize("zeros", [True, False])
@pytest.mark.parametrize("seed", range(3))
@both_families
def test_every_query_equals_enumeration(by_symbol, seed, zeros, end):
    hmm, texts = random_hmm(seed, by_symbol, zeros=zeros, end=end), words(seed, 12, shortest=1 - end)
    found = hmm.log_prob(texts), hmm.posterior(texts), hmm.filter(texts), hmm.viterbi(texts)
    for text, score, posterior, filtered, best in zip(texts, *found, strict=True):
        tokens = ids(hmm, text)
        joint = paths(hmm, tokens)
        assert score == pytest.approx(np.log(sum(joint.values())))
        assert joint[tuple(best)] == pytest.approx(max(joint.values()))
        for t in range(len(tokens)):
            assert posterior[t] == pytest.approx(marginals(joint, t))
            assert filtered[t] == pytest.approx(marginals(paths(hmm, tokens[: t + 1]), t))


@pytest.mark.parametrize("cells", [2**24, 40], ids=["whole", "in blocks"])
@pytest.mark.parametrize("kernel", ["trees", "loop", "logs"])
@pytest.mark.parametrize("end", [True, False])
@both_families
def test_each_kernel_gives_the_enumerated_counts(by_symbol, end, kernel, cells, monkeypatch):
    monkeypatch.setattr(trellis, "BLOCK_CELLS", cells)
    monkeypatch.setattr(trellis, "TREE_WIDTH", 1 if kernel == "trees" else 10**9)
    hmm = random_hmm(0, by_symbol, end=end)
    rows = [ids(hmm, text) for text in words(1, 30, shortest=1 - end)]
    weights = np.random.default_rng(0).uniform(0.1, 3, len(rows))
    total, counts = 0, [np.zeros_like(table) for table in (hmm.initial, hmm.transition, hmm.emission)]
    for tokens, weight in zip(rows, weights, strict=True):
        joint = paths(hmm, tokens)
        total += weight * np.log(probability := sum(joint.values()))
        for path, share in joint.items():
            for table, cells_used in zip(
                counts, [path[0], moves(hmm, tokens, path), (path, tokens)], strict=True
            ):
                if np.size(cells_used):
                    np.add.at(table, cells_used, weight * share / probability)

    made = trellis.Trellis(
        np.concatenate(rows), np.cumsum([0, *map(len, rows)]), weights, 3, by_symbol=by_symbol
    )
    tables = hmm.initial, hmm.transition, hmm.emission
    assert made.uses_trees == (kernel == "trees")
    found = made._counts_in_logs(*tables) if kernel == "logs" else made.expected_counts(*tables)
    assert found.log_likelihood == pytest.approx(total)
    assert made.token_log_probs(*tables) @ made.tokens.weights == pytest.approx(total)
    for table, expected in zip(found[1:], counts, strict=True):
        assert table == pytest.approx(expected)


def test_a_million_symbols_are_scored_without_drift():
    blind = sp.HMMDistribution([0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], [[0.25, 0.75]] * 2, XY)
    assert blind.log_prob("xy" * 500_000) == pytest.approx(500_000 * np.log(0.25 * 0.75), abs=1e-4)


def test_a_state_that_underflows_can_still_explain_the_last_symbol():
    vocabulary = sp.Vocabulary("xyz", end=False, unknown=False)
    apart = sp.HMMDistribution([0.5, 0.5], np.eye(2), [[0.9, 0.1, 0], [0.1, 0.1, 0.8]], vocabulary)
    text = "x" * 2000 + "z"
    assert apart.log_prob(text) == pytest.approx(np.log(0.5) + 2000 * np.log(0.1) + np.log(0.8))
    assert apart.posterior(text)[:, 1] == pytest.approx(1)
    stepped = sp.HMM(init=apart, iterations=1, pseudocount=0).fit(sp.Corpus([text], end=False))
    assert stepped.emission[1] == pytest.approx([2000 / 2001, 0, 1 / 2001])


def test_an_impossible_sequence_scores_minus_infinity_and_has_no_path():
    strict = sp.HMMDistribution([1, 0], [[0, 1], [1, 0]], np.eye(2), XY)
    assert strict.log_prob(["xy", "xxy"]).tolist() == [0, -np.inf]
    with pytest.raises(sp.SeqprobError, match="sequence 1"):
        strict.viterbi(["xy", "xxy"])


@pytest.mark.parametrize("zeros", [True, False])
@both_families
def test_the_laws_hold(by_symbol, zeros):
    check_distribution(random_hmm(4, by_symbol, zeros=zeros))


@both_families
def test_sampled_paths_follow_the_joint_distribution(by_symbol):
    hmm = random_hmm(2, by_symbol, end=False)
    texts, hidden = hmm.sample_with_states(20_000, seed=0, length=2)
    seen = Counter(zip(texts, map(tuple, hidden), strict=True))
    for text in map("".join, itertools.product("abc", repeat=2)):
        for path, probability in paths(hmm, ids(hmm, text)).items():
            assert abs(seen[text, path] / 20_000 - probability) < 5 * (probability / 20_000) ** 0.5 + 1e-4


def test_information_criteria_count_free_parameters():
    assert COIN.parameters == 4  # the start is certain
    assert COIN.aic(["xy"]) == pytest.approx(8 - 2 * np.log(9 / 16))
    assert COIN.bic(["xy"]) == pytest.approx(4 * np.log(2) - 2 * np.log(9 / 16))


def test_tables_and_plots_are_labelled_with_the_symbols_as_typed():
    hmm = sp.HMMDistribution(
        [1], [[1]], [[0.5, 0.25, 0.25]], sp.Vocabulary(["$x$", "a"], unit=None, unknown=False)
    )
    assert hmm.tables()["emission"].loc[0, sp.END] == 0.25
    for ax in hmm.plot_emissions(), hmm.plot_posterior(["$x$", "a"]):
        ax.figure.canvas.draw()
        assert [label.get_text() for label in ax.get_xticklabels()][:2] == ["$x$", "a"]
    assert hmm.plot_transitions(ax=(own := plt.subplots()[1])) is own
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial": [0.5, 0.6]}, "initial sums to 1.1"),
        ({"transition": [[1, 0]]}, "shape"),
        ({"emission": [[1.5, -0.5], [0.5, 0.5]]}, "between 0 and 1"),
        ({"emission": [[np.nan, 1], [0.5, 0.5]]}, "nan"),
        ({"vocabulary": "xy"}, "Vocabulary"),
    ],
)
def test_bad_tables_are_refused(change, message):
    tables = {"initial": [1, 0], "transition": np.eye(2), "emission": np.eye(2), "vocabulary": XY}
    with pytest.raises(sp.SeqprobError, match=message):
        sp.HMMDistribution(**tables | change)

import math

import numpy as np
import pytest

import seqprob as sp
from seqprob.data.encoded import encode
from seqprob.metrics import novelty
from seqprob.metrics.accuracy import label_accuracy, overlap_scores, top_k_accuracies
from seqprob.metrics.likelihood import bound, largest_total, nats_per_token, rules_out_some
from seqprob.metrics.paired import Estimate, paired_difference

LETTERS = sp.Vocabulary("abcdxy")


def encoded(sequences, vocabulary=LETTERS, **options):
    return encode(sp.Corpus(sequences, **options), vocabulary, quiet=True)


def test_perplexity_divides_total_loss_by_total_tokens():
    nats = nats_per_token(encoded(["", "a"]), np.log([1 / 2, 1 / 4, 1 / 4]))
    assert math.exp(nats) == pytest.approx(3.1748, abs=1e-4)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (encoded(["a", "a", "b", "c"]), -4.1589),
        (encoded(["a", "b", "c", "d"], weights=[2, 1, 1, 0]), -4.1589),
        (encoded(["a", "ab", "abc"]), 3 * math.log(1 / 3)),
        (encoded(["a", "ab"], sp.Vocabulary("ab", end=False)), 0),
        (encoded(["ax", "ay"], sp.Vocabulary.from_corpus(["ax", "ay"], min_count=2)), 0),
        (encoded(["a", "b", "c"], given=["one", "one", "two"]), 2 * math.log(1 / 2)),
    ],
)
def test_bound(data, expected):
    assert bound(data) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("outcomes", "rows"), [(4_800, 32), (10_000, 15), (100_000, 2)])
def test_probes_take_fewer_rows_of_a_large_vocabulary_and_still_find_faults(outcomes, rows):
    class Faulty:
        """After one symbol, outcome 0 is impossible and the others are twice too likely."""

        def start(self, n, given=None):
            batches.append(n)
            return np.zeros(n, dtype=bool)

        def next_log_probs(self, state):
            log_probs = np.full((len(state), outcomes), -math.log(outcomes))
            log_probs[state] = math.log(2 / (outcomes - 1))
            log_probs[state, 0] = -np.inf
            return log_probs

        def advance(self, state, rows, outcomes):
            return np.ones(len(rows), dtype=bool)

    batches, vocabulary = [], sp.Vocabulary(range(outcomes), unit=None, end=False, unknown=False)
    short, long = encoded([[1]] * 40, vocabulary), encoded([[], []] + [[1, 2]] * 40, vocabulary)
    assert (largest_total(Faulty(), short), rules_out_some(Faulty(), short)) == (pytest.approx(1), False)
    assert (largest_total(Faulty(), long), rules_out_some(Faulty(), long)) == (pytest.approx(2), True)
    assert batches == [rows] * 4


def test_paired_difference_by_hand():
    top, other = np.array([-10.0, -20, -30, -40]), np.array([-11, -21.5, -30.5, -41])
    for weights in (np.ones(4), np.full(4, 1000.0)):
        difference = paired_difference(other, top, weights)
        assert difference[:2] == pytest.approx((-1, 0.2041), abs=1e-4)
        assert not difference.tied


def test_the_error_per_token_is_that_of_leaving_each_sequence_out():
    rng = np.random.default_rng(0)
    lengths, gains = rng.integers(1, 50, 12), rng.normal(size=12)
    found = paired_difference(gains, np.zeros(12), np.ones(12), sizes=lengths)
    others = (gains.sum() - gains) / (lengths.sum() - lengths)
    assert found.mean == pytest.approx(gains.sum() / lengths.sum())
    assert found.error == pytest.approx(math.sqrt(11 / 12 * np.sum((others - found.mean) ** 2)))


def test_counts_give_the_error_of_the_rows_written_out():
    gains, lengths, counts = np.array([1.0, -2, 4]), np.array([3, 5, 9]), np.array([20, 7, 2])
    table = paired_difference(gains, np.zeros(3), counts.astype(float), sizes=lengths, counted=True)
    written = paired_difference(gains.repeat(counts), np.zeros(29), np.ones(29), sizes=lengths.repeat(counts))
    assert table == pytest.approx(written)


@pytest.mark.parametrize(
    ("mean", "margin", "text", "tied"),
    [
        (0.0012, 0.0001, "0.001 ± 0.001", True),
        (-0.0284, 0.0276, "0.028 ± 0.028", True),
        (0.0286, 0.0284, "0.029 ± 0.028", False),
        (2.024, 0, "2.024 ± 0.001", False),
    ],
)
def test_a_tie_agrees_with_the_digits_shown(mean, margin, text, tied):
    difference = Estimate(mean, margin / 2, margin)
    assert (str(difference), difference.tied) == (text, tied)


def test_an_impossible_row_has_no_error_unless_its_weight_is_zero():
    top, other = np.array([-1.0, -2, -3]), np.array([-np.inf, -3, -4])
    difference = paired_difference(other, top, np.ones(3))
    assert (difference.mean, math.isnan(difference.error), difference.tied) == (-np.inf, True, False)
    assert paired_difference(other, top, np.array([0.0, 1, 1])).mean == -1


@pytest.mark.parametrize("kind", ["plain", "weighted", "clustered"])
def test_intervals_cover_the_truth_95_times_in_100(kind):
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(40), 5) if kind == "clustered" else None
    covered = []
    for _ in range(2000):
        shared = 0 if clusters is None else rng.normal(size=40)[clusters]
        top = -rng.gamma(5, 4, 200)
        weights = rng.uniform(0.2, 3, 200) if kind == "weighted" else np.ones(200)
        found = paired_difference(top - rng.gamma(4, 0.25, 200) + shared, top, weights, clusters)
        covered.append(abs(found.mean + 1) < found.margin)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.015)


def test_novelty_of_draws_and_of_distinct_draws():
    train, draws = encoded(["a", "b"]), encoded(["a", "a", "c", "c", "c"])
    assert novelty.novel_share(draws, train) == 3 / 5
    assert novelty.distinct_novel_share(draws, train) == 1 / 2
    assert novelty.distinct_share(draws) == 2 / 5


def test_exact_novelty_counts_a_repeated_sequence_once():
    assert novelty.novelty(encoded(["a", "a", "b"]), np.log([0.5, 0.5, 0.2])) == pytest.approx(0.3)


def test_edit_distance_is_to_the_nearest_training_sequence():
    assert (
        novelty.mean_edit_distance(encoded(["abc", "ab", "xxxy"]), encoded(["abc", "xy"])) == (0 + 1 + 2) / 3
    )


def test_copied_runs_do_not_cross_training_sequences():
    open_ended = sp.Vocabulary("abcdx", end=False)
    assert novelty.copied_runs(encoded(["bcdxabab"], open_ended), encoded(["abc", "dab"], open_ended)) == [
        2,
        1,
        0,
        2,
        2,
    ]


def test_top_k_accuracy_shares_credit_between_ties():
    closed = sp.Vocabulary("abcd", end=False, unknown=False)
    fitted = sp.Markov(order=0, pseudocount=0).fit(["aaaabbccd"], vocabulary=closed)
    assert top_k_accuracies(fitted, encoded(["abcd"], closed), (1, 2, 3)) == [1 / 4, 2 / 4, 3 / 4]


def test_accuracy_and_overlap_by_hand():
    assert label_accuracy([["x", "y"], ["x"]], [["x", "x"], ["x"]], np.array([1.0, 2.0])) == 3 / 4
    scores = overlap_scores(["a b c d e", "p q r s"], [["a b c d x"], ["z z z z", "p q r s"]], "word")
    assert scores["bleu"] == pytest.approx(100 * (8 / 9 * 6 / 7 * 4 / 5 * 2 / 3) ** 0.25)

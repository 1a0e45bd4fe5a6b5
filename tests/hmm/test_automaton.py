"""Fitting an automaton. Its scores and states are checked against enumeration beside the HMM's."""

import itertools

import numpy as np
import pytest

import seqprob as sp
from seqprob.models.hmm import Automaton, AutomatonDistribution, em
from seqprob.testing import check_distribution

ABC = sp.Vocabulary("abc", end=False, unknown=False)
STAY, NEXT = np.eye(3), np.roll(np.eye(3), 1, axis=1)
# It counts each `a` modulo three, and `c` is a noisy reset, so no short context gives the state.
COUNTER = AutomatonDistribution(
    [1, 0, 0],
    [NEXT, STAY, [[0.8, 0.2, 0]] * 3],
    [[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.4, 0.3, 0.3]],
    ABC,
)
NAMES = sp.datasets.names()[::20]


@pytest.mark.parametrize(("count", "length"), [(2000, 20), (1, 40_000)])
def test_a_known_generator_is_recovered_up_to_relabelling(count, length, simulate):
    drawn = simulate(COUNTER, count, length)
    fitted = Automaton(states=3, restarts=4).fit(drawn, vocabulary=ABC)
    orders = map(list, itertools.permutations(range(3)))
    order = min(orders, key=lambda order: np.abs(fitted.emission[order] - COUNTER.emission).sum())
    assert fitted.emission[order] == pytest.approx(COUNTER.emission, abs=0.03)
    assert fitted.transition[:, order][:, :, order] == pytest.approx(COUNTER.transition, abs=0.1)


@pytest.mark.parametrize("end", [True, False])
def test_one_state_is_a_chain_of_order_zero(end):
    corpus = sp.Corpus(["abb", "", "ca", "b"], weights=[1, 2, 3, 4], end=end)
    ours, chain = (
        Automaton(states=1, pseudocount=0).fit(corpus),
        sp.Markov(order=0, pseudocount=0).fit(corpus),
    )
    assert ours.log_prob(corpus) == pytest.approx(chain.log_prob(corpus))
    assert ours.predict_next("ab").tolist() == pytest.approx(chain.predict_next("ab").tolist())
    assert ours.free_parameters == 2 + end


@pytest.mark.parametrize("pseudocount", [0, 0.05])
def test_the_objective_never_falls_and_the_result_obeys_the_laws(pseudocount):
    fitted = Automaton(states=4, restarts=2, iterations=20, pseudocount=pseudocount).fit(NAMES)
    assert fitted.history["objective"].is_monotonic_increasing
    assert fitted.history["log_likelihood"].iloc[-1] == pytest.approx(fitted.log_prob(NAMES).sum())
    check_distribution(fitted)


def test_a_weight_is_a_number_of_occurrences_and_a_start_keeps_its_zeros():
    model = Automaton(init=COUNTER, iterations=2)
    weighted, repeated = model.fit(sp.Corpus(["acb", "b"], weights=[2, 1])), model.fit(["acb", "b", "acb"])
    assert weighted.transition == pytest.approx(repeated.transition)
    assert weighted.emission == pytest.approx(repeated.emission)
    assert np.array_equal(weighted.transition == 0, COUNTER.transition == 0)


def test_validation_data_stops_the_fit_and_picks_the_iteration():
    train, valid = NAMES[:60], NAMES[60:]
    fitted = Automaton(states=12).fit(train, valid=valid, vocabulary=sp.Vocabulary.from_corpus(NAMES))
    nats = -fitted.log_prob(valid).sum() / (valid.lengths + 1).sum()
    assert nats == pytest.approx(fitted.history["valid_nats"].min())
    assert len(fitted.history) < 30


def test_it_is_saved_and_blended(tmp_path):
    blend = sp.Mixture([Automaton(states=3, restarts=1, iterations=5), sp.Markov(order=0)]).fit(NAMES)
    blend.save(tmp_path / "blend.seqprob")
    assert np.array_equal(sp.load(tmp_path / "blend.seqprob").log_prob(NAMES), blend.log_prob(NAMES))


def test_tables_and_parameters_leave_out_moves_that_cannot_happen():
    swap = [[0, 1], [1, 0]]
    automaton = AutomatonDistribution(
        [1, 0],
        [swap, [[0.25, 0.75], [0.5, 0.5]], np.full((2, 2), 0.5)],
        [[0.5, 0.5, 0], [0.5, 0, 0.5]],
        sp.Vocabulary("xy", unknown=False),
    )
    transition = automaton.tables()["transition"]
    assert transition.index.tolist() == [(0, "x"), (0, "y"), (1, "x")]
    assert transition.loc[0, "y"].tolist() == [0.25, 0.75]
    assert automaton.aic(["x"]) == pytest.approx(2 * 3 - 2 * np.log(0.25))


@pytest.mark.parametrize("family", [sp.HMM, Automaton])
def test_ctrl_c_returns_the_best_so_far(family, monkeypatch):
    step = em.Run._next_point

    def interrupted(run):
        if len(run.history) == 3:
            raise KeyboardInterrupt
        return step(run)

    monkeypatch.setattr(em.Run, "_next_point", interrupted)
    fitted = family(states=4, restarts=1).fit(NAMES)
    assert (fitted.interrupted, fitted.converged, len(fitted.history)) == (True, False, 3)


def test_requests_that_cannot_be_met_are_refused():
    with pytest.raises(sp.SeqprobError, match=r"An Automaton of 1,000 states .* GiB"):
        Automaton(states=1000).fit([[str(word) for word in range(50_000)]])
    with pytest.raises(sp.SeqprobError, match="init must be an HMMDistribution"):
        sp.HMM(init=COUNTER)
    with pytest.raises(sp.SeqprobError, match="outcomes × states × states"):
        AutomatonDistribution(COUNTER.initial, STAY, COUNTER.emission, ABC)
    with pytest.raises(sp.SeqprobError, match=r"Row 0 of transition\[2\] sums to 2"):
        AutomatonDistribution(COUNTER.initial, [NEXT, STAY, 2 * STAY], COUNTER.emission, ABC)

"""ContinuousMarkov against scipy's matrix exponential, a numerical Hessian and a known generator."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import expm

import seqprob as sp
from seqprob.models.continuous.likelihood import exponentials
from seqprob.testing import check_distribution

STATES, MOVES = "abcd", [("a", "b"), ("a", "d"), ("b", "a"), ("b", "c"), ("c", "d")]
RATES = np.array([0.4, 0.1, 0.3, 0.5, 0.4])


def generator(rates):
    matrix = np.zeros((4, 4))
    for (source, target), rate in zip(MOVES, rates, strict=True):
        matrix[STATES.index(source), STATES.index(target)] = rate
    return matrix - np.diag(matrix.sum(axis=1))


def patients(count, seed, *, exact=True, ratio=1.0):
    """Jump by jump. A dose, drawn anew at each visit, multiplies the rate from a to b until the next."""
    rng, rows, times, doses = np.random.default_rng(seed), [], [], []
    for _ in range(count):
        state, now, row, own = 0, 0.0, "a", [0.0]
        doses.append(np.nan)
        while len(row) < 6 and state != 3:
            doses.append(float(rng.integers(2)))
            matrix, visit = generator(RATES * [ratio ** doses[-1], 1, 1, 1, 1]), now + rng.uniform(0.1, 2)
            while state != 3 and (now := now + rng.exponential(-1 / matrix[state, state])) < visit:
                state = rng.choice(4, p=np.maximum(matrix[state], 0) / -matrix[state, state])
            now = now if state == 3 and exact else visit
            row, own = row + STATES[state], [*own, now]
        rows.append(row), times.append(own)
    return sp.Corpus(rows, event_times=times, end=False).with_absorbing(["d"]), np.array(doses)


def log_likelihood(corpus, rates, exact):
    matrix, total = generator(rates), 0.0
    for row, times in zip(corpus, corpus.event_times, strict=True):
        for (a, b), wait in zip(pairwise(map(STATES.index, row)), np.diff(times), strict=True):
            chances = expm(matrix * wait)[a]
            total += np.log(chances @ matrix[:, b] if exact and b == 3 else chances[b])
    return total


@pytest.fixture(scope="module")
def visits():
    return patients(800, 0)[0]


@pytest.fixture(scope="module")
def chain(visits):
    return sp.ContinuousMarkov(MOVES, exact="d").fit(visits)


def test_exponentials_keep_zeros_and_rare_moves_with_equal_or_far_apart_rates():
    stiff = generator([1e4, 1e-3, 2e4, 1e-2, 1]) * 50
    line = np.eye(4, k=1) - np.diag([1.0, 1, 1, 0])
    found = exponentials(np.array([stiff, line * 3, line * 1e-6, line * 0]))
    assert found[:2] == pytest.approx(expm(np.array([stiff, line * 3])), abs=1e-6)
    assert found[2, 0, 3] == pytest.approx(1e-18 / 6, rel=1e-5, abs=0) and not np.tril(found[1], -1).any()


@pytest.mark.parametrize("exact", [False, True])
def test_the_maximum_and_its_curvature_are_those_of_the_textbook_likelihood(exact):
    corpus = patients(40, 1, exact=exact)[0]
    fitted = sp.ContinuousMarkov(MOVES, exact="d" if exact else None).fit(corpus)
    table, steps = fitted.intensities(), 1e-3 * np.eye(5)

    def at(change):
        return log_likelihood(corpus, table["rate"] * np.exp(change), exact)

    top = at(0)
    assert fitted.log_likelihood == pytest.approx(top, abs=1e-8)
    ups, downs = (np.array([at(sign * step) for step in steps]) for sign in (1, -1))
    assert (ups - downs) / 2e-3 == pytest.approx(0, abs=5e-3)
    hessian = (np.array([[at(a + b) for a in steps] for b in steps]) - ups - ups[:, None] + top) / 1e-6
    margins = 1.96 * np.sqrt(np.diag(np.linalg.inv(-hessian)))
    assert np.log(table["high"] / table["rate"]).tolist() == pytest.approx(margins, rel=0.01)


def test_it_finds_the_generator_and_the_moves_that_are_needed(visits, chain):
    table, stays = chain.intensities(interval=0.99), chain.sojourn_times(interval=0.99)
    assert np.all((table["low"] < RATES) & (table["high"] > RATES) & (table["high"] < 2 * table["low"]))
    means = -1 / np.diag(generator(RATES))[:3]
    assert np.all((stays["low"] < means) & (means < stays["high"]))
    assert chain.transition_matrix(7).to_numpy() == pytest.approx(expm(7 * generator(table["rate"])))
    assert any("ac" in row for row in visits)  # seen, but explained by a route through b
    found = sp.ContinuousMarkov(exact="d").fit(visits).intensities()
    assert list(zip(found["from"], found["to"], strict=True)) == MOVES


def test_a_changing_covariate_acts_on_its_own_move_alone():
    corpus, doses = patients(600, 2, ratio=3)
    levels = np.array([None if np.isnan(dose) else ["low", "top"][int(dose)] for dose in doses], dtype=object)
    ratios = []
    for values in (doses, levels):
        lists = np.split(values, corpus.offsets[1:-1])
        dosed = sp.Corpus(corpus, event_times=corpus.event_times, covariates={"dose": lists}, lag=0)
        fitted = sp.ContinuousMarkov(MOVES, exact="d").fit(dosed)
        table, truth = fitted.effects(interval=0.99), [3, 1, 1, 1, 1]
        assert np.all((table["low"] < truth) & (truth < table["high"])) and table["low"][0] > 2
        low, top = (fitted.intensities({"dose": values[doses == dose][0]})["rate"] for dose in (0, 1))
        assert (top / low).tolist() == pytest.approx(table["hazard_ratio"].tolist())
        ratios.append(table["hazard_ratio"].tolist())
        with pytest.raises(sp.SeqprobError, match="needs the covariate 'dose'"):
            fitted.log_prob(corpus)
        check_distribution(fitted, given=dosed.given[:5])
    assert ratios[0] == pytest.approx(ratios[1], rel=1e-3)


def test_a_fixed_category_is_a_fit_for_each_level():
    parts = [patients(100, seed, exact=False)[0] for seed in (3, 4)]
    rows, times = [*parts[0], *parts[1]], [*parts[0].event_times, *(t * 2 for t in parts[1].event_times)]
    both = sp.Corpus(rows, event_times=times, covariates={"arm": ["x"] * 100 + ["y"] * 100}, end=False)
    fitted, (first, second) = sp.ContinuousMarkov(MOVES).fit(both), map(sp.ContinuousMarkov(MOVES).fit, parts)
    assert fitted.log_likelihood == pytest.approx(first.log_likelihood + second.log_likelihood, abs=1e-4)
    ratios = second.intensities()["rate"] / 2 / first.intensities()["rate"]
    assert fitted.effects()["hazard_ratio"].tolist() == pytest.approx(ratios.tolist(), rel=1e-3)
    assert fitted.log_prob(both).sum() == pytest.approx(
        first.log_prob(parts[0]).sum() + second.log_prob(parts[1]).sum(), abs=1
    )
    check_distribution(fitted, given=[{"arm": "x"}, {"arm": "y"}])


def test_scores_are_given_the_wait_and_sum_over_gaps():
    corpus = patients(100, 5, exact=False)[0]
    known = sp.Vocabulary(STATES, end=False, unknown=False)
    fitted = sp.ContinuousMarkov(MOVES).fit(corpus, vocabulary=known)
    matrix = generator(fitted.intensities()["rate"])
    new = sp.Corpus(["ab", ["a", sp.GAP, sp.GAP, "c"], "ca"], event_times=[[0, 9], [1, 2, 2.5, 4], [0, 1]])
    scores = np.exp(fitted.token_log_probs(new)["log_prob"])[[1, 3, 4, 5, 7]]
    assert scores.tolist() == pytest.approx([expm(9 * matrix)[0, 1], 1, 1, expm(3 * matrix)[0, 2], 0])
    gapped = sp.Corpus([["a", sp.GAP, "b"], ["a", "a"]], event_times=[[0, 1, 2], [0, 2]], end=False)
    assert sp.ContinuousMarkov().fit(gapped).intensities()["rate"][0] == pytest.approx(
        np.log(2) / 2, rel=1e-3
    )


def test_predictions_are_calibrated_with_exact_deaths_and_without_times(visits, chain):
    pairs = [pair for row in visits for pair in pairwise(row)]
    for state in "abc":
        shares = [pairs.count((state, each)) / sum(a == state for a, _ in pairs) for each in STATES]
        assert chain.predict_next(state)[list(STATES)].tolist() == pytest.approx(shares, abs=0.02)
    untimed = sp.Corpus(list(visits), end=False)
    assert chain.log_prob(visits).sum() > chain.log_prob(untimed).sum() + 50
    check_distribution(chain)
    risk = chain.forecast(["c"], "d", horizon=1).iloc[0]
    count = sum(a == "c" for a, _ in pairs)
    assert risk["se"] == pytest.approx(
        np.sqrt(risk["probability"] * (1 - risk["probability"]) / count), rel=0.3
    )


def test_ends_are_counted_and_leave_the_rates_alone():
    endless = patients(60, 6)[0]
    rows = list(endless)
    fitted = sp.ContinuousMarkov(MOVES, "d").fit(
        sp.Corpus(rows, event_times=endless.event_times, finished=[True] * 60)
    )
    share = sum(row.endswith("a") for row in rows) / "".join(rows).count("a")
    assert fitted.log_likelihood == sp.ContinuousMarkov(MOVES, "d").fit(endless).log_likelihood
    assert fitted.predict_next("a")[sp.END] == pytest.approx(share, abs=0.005)
    check_distribution(fitted)


def test_counts_narrow_the_intervals_but_copies_in_a_group_and_scaled_weights_do_not():
    corpus = patients(150, 7)[0]
    rows, times = list(corpus), list(corpus.event_times)

    def margins(copies, **options):
        data = sp.Corpus(rows * copies, event_times=times * copies, end=False, **options)
        table = sp.ContinuousMarkov(MOVES, "d").fit(data).intensities()
        return np.log(table["high"] / table["rate"]).to_numpy()

    plain = margins(1)
    assert margins(1, weights=[4] * 150) == pytest.approx(plain / 2, rel=1e-3)
    assert margins(4, groups=list(range(150)) * 4) == pytest.approx(plain, rel=0.2)
    assert margins(1, weights=[400.5] * 150, weight_kind="sampling") == pytest.approx(plain, rel=0.2)


def test_a_rate_that_the_data_cannot_fix_gets_a_warning():
    corpus = sp.Corpus(["aab", "abb", "aaa"], event_times=[[0, 1, 2]] * 3, end=False)
    with pytest.warns(sp.SeqprobWarning, match="does not fix the rate of 'b' to 'a'"):
        sp.ContinuousMarkov([("a", "b"), ("b", "a")]).fit(corpus)


def test_states_that_are_independent_at_the_visits_give_no_rates():
    rng = np.random.default_rng(0)
    rows, times = rng.integers(3, size=(100, 6)).tolist(), rng.exponential(size=(100, 6)).cumsum(axis=1)
    with pytest.warns(sp.SeqprobWarning, match="too quick for these visits"):
        table = sp.ContinuousMarkov().fit(sp.Corpus(rows, event_times=times, end=False)).intensities()
    assert np.all(table["high"] > 1e6 * table["rate"])


@pytest.mark.parametrize(
    ("settings", "second", "times", "message"),
    [
        (
            {"allowed": [("a", "b")]},
            "aba",
            [0, 1, 2],
            "Sequence 1 goes from 'b' to 'a' at position 2, but no al",
        ),
        ({"exact": "b"}, "aba", [0, 1, 2], "Sequence 1 .* never left"),
        ({}, "aab", [0, 1, 1], "Sequence 1 .* no time passes"),
        ({"exact": "z"}, "aab", [0, 1, 2], "exact names 'z'"),
        ({"covariates": "age"}, "aab", [0, 1, 2], "no covariate 'age'"),
        ({"allowed": ["ab"]}, "aab", [0, 1, 2], "pairs of different states"),
        ({"allowed": [("b", "a")], "exact": "b"}, "aab", [0, 1, 2], "never left"),
        ({}, "aab", None, "needs the time of each visit"),
    ],
)
def test_impossible_data_and_settings_are_refused(settings, second, times, message):
    corpus = sp.Corpus(["aab", second], event_times=times and [[0, 1, 2], times], end=False)
    with pytest.raises(sp.SeqprobError, match=message):
        sp.ContinuousMarkov(**settings).fit(corpus)


def test_a_study_ranks_it_first_and_its_checks_pass(tmp_path):
    models = {"continuous": sp.ContinuousMarkov(MOVES), "chain": sp.Markov()}
    results = sp.compare(patients(400, 8, exact=False)[0], models=models, n_jobs=1)
    assert results.recommended_name == "continuous" and results.checks.loc["fit", "passed"]
    ours, plain = (results.table.loc[name] for name in models)
    assert ours["top1"] > plain["top1"] and ours["bound_nats"] < plain["bound_nats"]
    assert "intensities" in results.report(tmp_path).read_text(encoding="utf-8").lower()

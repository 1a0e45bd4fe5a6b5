"""Small data: folds by default, a search made once, the choice and its refit, and the diagnosis."""

from dataclasses import dataclass

import numpy as np
import pytest

import seqprob as sp
from seqprob.compare.plan import make_plan
from seqprob.compare.rows import Row
from seqprob.compare.run import Runner

pytestmark = pytest.mark.filterwarnings("ignore::seqprob.SeqprobWarning")
CHAINS = {f"order{order}": sp.Markov(order) for order in (0, 1, 2, 5)}
FITS = []


def spells(count, leaving=0.3, power=0.5):
    """Three states, each less likely to be left the longer it has lasted."""
    rng = np.random.default_rng(0)
    states, lasted = [rng.integers(3, size=count)], np.ones(count)
    for _ in range(11):
        leaves = rng.random(count) < leaving / lasted**power
        states.append((states[-1] + leaves * rng.integers(1, 3, count)) % 3)
        lasted = np.where(leaves, 1, lasted + 1)
    return ["".join("abc"[state] for state in row) for row in np.transpose(states)]


ROWS = spells(100)


@pytest.mark.parametrize(
    ("data", "options", "folds"),
    [
        (sp.Corpus(ROWS), {}, 5),
        (sp.Corpus(["".join(ROWS)]), {}, 5),
        (sp.Corpus(ROWS, groups=np.arange(100) % 3), {}, 3),
        (sp.Corpus(ROWS), {"folds": 1}, 1),
        (sp.Corpus(ROWS), {"test": sp.Corpus(ROWS[:9])}, 1),
        (sp.Corpus(ROWS, times=range(100)), {"by": "chronological"}, 1),
        (sp.Corpus(ROWS * 63), {}, 1),
        (sp.Corpus(ROWS, weights=[63] * 100), {}, 1),
    ],
)
def test_only_small_data_that_is_free_to_split_gets_folds(data, options, folds):
    assert len(make_plan(data, **options).folds) == folds


def test_a_fitted_entry_means_one_split():
    results = sp.compare(ROWS, models=[sp.Markov().fit(ROWS)])
    assert len(results.run["data"]) == 1 and "refitted" not in set(results.findings["claim"])


@dataclass(frozen=True)
class Logged(sp.Model):
    order: int = 0

    def estimate(self, train, valid, seed):
        FITS.append((self.order, set(train.by_sequence["row"]), set(valid.by_sequence["row"])))
        return sp.Markov(self.order).estimate(train, valid, seed)


@pytest.mark.parametrize("groups", [None, [0] * 10 + [1] * 60 + [2] * 10 + [3] * 10 + [4] * 10])
@pytest.mark.parametrize("seed", range(3))
def test_no_fold_is_tested_on_the_data_that_chose_its_settings(groups, seed):
    FITS.clear()
    plan = make_plan(sp.Corpus(ROWS, groups=groups), seed=seed)
    Runner(plan, only_losses=True).fit([Row("it", sp.Search(Logged(), order=[0, 1]))])
    first, second = (
        valid for order, _, valid in FITS if order == 0
    )  # the loser is fitted in two folds alone
    assert len(FITS) == 2 + 5
    for fold in plan.folds:
        valid, test = (set(part.by_sequence["row"]) for part in (fold.valid, fold.test))
        assert not test & (second if valid == second else first)


def test_the_winner_is_refitted_to_all_the_data_and_reopens_so(tmp_path, monkeypatch):
    monkeypatch.setattr("seqprob.report.outline._figure", lambda *arguments: [])
    models = {"chain": sp.Search(sp.Markov(), order=[0, 1]), "none": sp.Markov(0)}
    first = sp.compare(ROWS, models=models, out=tmp_path)
    monkeypatch.setattr(sp.Markov, "estimate", None)  # a resumed study fits nothing
    studies = first, sp.load_results(tmp_path), sp.compare(ROWS, models=models, out=tmp_path)
    monkeypatch.undo()
    for results in studies:
        assert results.recommended is results.best is results.refit()
        assert results.recommended.log_prob(ROWS) == pytest.approx(sp.Markov().fit(ROWS).log_prob(ROWS))
        assert results.recommended.sweep["chosen"].tolist() == [False, True]


def test_a_blend_is_refitted_from_members_that_saw_all_the_data():
    runner = Runner(make_plan(sp.Corpus(ROWS)), only_losses=True)
    rows = runner.fit([Row(name, CHAINS[name]) for name in ("order1", "order2")])
    (blend,) = runner.blend(rows)
    tokens = [np.exp(row.model.fit(ROWS).token_log_probs(ROWS)["log_prob"]) for row in rows]
    expected = sum(blend.members[row.name] * own for row, own in zip(rows, tokens, strict=True))
    found = runner.refit(blend, rows)().fitted.token_log_probs(ROWS)["log_prob"]
    assert np.exp(found).tolist() == pytest.approx(expected.tolist())


def test_a_refit_that_fails_leaves_the_first_folds_fit_and_says_so():
    class Choosy(sp.Model):
        def estimate(self, train, valid, seed):
            return sp.Markov().estimate(train, valid, seed + 0 * len(valid))

    results = sp.compare(ROWS, models={"choosy": Choosy()})
    assert "not_refitted" in set(results.findings["claim"]) and results.recommended.log_prob("ab") < 0


def test_the_choice_and_the_diagnosis_do_not_follow_the_seed():
    data = sp.Corpus(spells(400, power=0), end=False)
    for seed in range(3):
        results = sp.compare(data, models=CHAINS, seed=seed)
        found = results.table["diagnosis"][["order0", "order1", "order5"]].tolist()
        assert results.recommended_name == "order1" and found == ["too simple", "balanced", "overfit"]
    assert [sp.diagnose(sp.Markov(order), data).verdict for order in (0, 1, 5)] == found


def test_lacking_a_covariate_is_not_being_too_simple():
    """Over all the data, each symbol is a fair coin. Given the input, it is far from one."""
    given = np.arange(300) % 2
    flips = (np.random.default_rng(0).random(300) < 0.1) ^ given
    data = sp.Corpus(["ab"[flip] for flip in flips], end=False, given=given.tolist())
    table = sp.compare(data, models={"aware": sp.Stratified(sp.Markov(0)), "blind": sp.Markov(0)}).table
    assert not table["tied"]["blind"] and table["diagnosis"]["blind"] != "too simple"


def test_a_blend_that_wins_comes_with_the_best_single_and_readable_models():
    singles = {"chain": sp.Markov(), "trigram": sp.NGram(n=3), "order3": sp.Markov(3)}
    models = singles | {"mix": sp.Mixture(list(singles.values()))}
    results = sp.compare(sp.datasets.names()[::2], models=models, folds=2)
    named = results.findings.set_index("claim").loc[["best_single", "best_readable"]]
    assert results.best_name == "mix" and named["subject"].tolist() == ["trigram", "chain"]
    assert named["estimate"].tolist() == pytest.approx(results.table["gap"][["trigram", "chain"]].tolist())


@pytest.mark.parametrize("folds", [1, None])
def test_the_verdict_counts_the_open_cases(folds):
    finished = [True] * 70 + [False] * 20 + [None] * 10
    results = sp.compare(sp.Corpus(ROWS, finished=finished), models=[sp.Markov()], folds=folds)
    assert results.findings.set_index("claim").loc["open_cases", ["count", "total"]].tolist() == [30, 100]
    assert "open_cases" not in set(sp.compare(ROWS, models=[sp.Markov()], folds=1).findings["claim"])


@pytest.mark.parametrize(("power", "expected"), [(0, "balanced"), (2, "too simple")])
def test_the_largest_row_is_judged_by_a_larger_form_of_itself_as_in_diagnose(power, expected):
    data = sp.Corpus(spells(200, 0.4, power), end=False)
    table = sp.compare(data, models={"order0": sp.Markov(0), "order1": sp.Markov()}).table
    assert table["diagnosis"].to_dict() == {"order1": expected, "order0": "too simple"}


def test_diagnose_finds_what_another_family_shows_in_a_table():
    """All sequences are of one length, which only a model that knows the position can use."""
    data = spells(30, power=0)
    models = {"chain": sp.Markov(), "terms": sp.LogLinear(["previous", "position"])}
    table = sp.compare(data, models=models).table
    found = sp.diagnose(sp.Markov(), data)
    assert found.verdict == table["diagnosis"]["chain"] == "too simple"
    assert "change the model: LogLinear() lowers" in found.explanation


def test_a_large_model_is_not_called_oversmoothed_for_its_size():
    models = {"small": sp.Markov(), "large": sp.Markov(0, by_position=True)}
    rows = [row * 12 for row in spells(40)]
    table = sp.compare(sp.Corpus(rows, end=False), models=models).table
    assert table["parameters"]["large"] > 10 * table["parameters"]["small"]
    assert table["diagnosis"]["large"] == "too simple"


def test_a_top_row_that_finds_new_sequences_impossible_is_not_offered():
    seen = ["abc", "bca", "cab", "acb"] * 20
    models = {"memory": sp.Empirical(), "chain": sp.Markov()}
    results = sp.compare(seen, valid=[*seen[:20], "ccc"], test=seen[:40], models=models)
    claims = results.findings.set_index("claim")["subject"]
    assert results.recommended_name == "chain" and claims["top_row_passed_over"] == "memory"
    assert "top_row_ahead" not in claims

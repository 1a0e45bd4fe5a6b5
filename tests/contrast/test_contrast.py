"""Contrasts between groups, against hand calculations and known generators."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import seqprob as sp

BUY, QUIT = ["ad", "buy"], ["ad", "quit"]


def corpus(rows, covariates, **known):
    return sp.Corpus(rows, covariates=pd.DataFrame(covariates), **known)


def simpson(**known):
    """The old buy at 80% and the young at 20%, whatever the offer. But it went mostly to the old."""
    covariates = {"offer": ["no"] * 4 + ["yes"] * 4, "age": ["old", "old", "young", "young"] * 2}
    return corpus([BUY, QUIT] * 4, covariates, weights=[80, 20, 60, 240, 240, 60, 20, 80], **known)


def claims(gap):
    return set(gap.findings["claim"])


def test_two_proportions_by_hand():
    data = corpus([BUY, QUIT] * 2, {"offer": ["no", "no", "yes", "yes"]}, weights=[20, 80, 50, 50])
    gap = sp.contrast(data, "offer", outcome="buy")
    row, error = gap.table.loc["yes"], (0.2 * 0.8 / 99 + 0.25 / 99) ** 0.5
    assert gap.table["sequences"].tolist() == [100, 100]
    assert (row["probability"], row["difference"]) == pytest.approx((0.5, 0.3))
    assert row["difference_high"] - 0.3 == pytest.approx(1.972 * error, rel=0.01)
    assert gap.steps.loc["buy", "steps"].tolist() == pytest.approx([0.2, 0.5])
    assert gap.states.loc[("yes", 2), "buy"] == pytest.approx(0.5) and gap.p_value < 1e-4
    move = gap.transitions.set_index("outcome").loc["buy"]
    assert move[["previous", "level", "count", "total"]].tolist() == ["ad", "yes", 50, 100]
    assert move[["share", "other_share", "difference"]].tolist() == pytest.approx([0.5, 0.2, 0.3])
    assert gap.paper_table().loc["Reach buy, observed (%)"].tolist() == ["20.0", "50.0"]
    assert not sp.contrast(data, "offer", outcome="buy", horizon=1).table["probability"].round(6).any()


def test_a_confounder_is_averaged_over():
    gap = sp.contrast(simpson(), "offer", outcome="buy")
    assert gap.table["observed"].tolist() == pytest.approx([0.35, 0.65])
    assert gap.table["probability"].tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
    assert gap.p_value > 0.9 and gap.transitions.empty and "time_in_state" not in claims(gap)
    assert sp.contrast(simpson(), "offer").p_value > 0.9 > 0.001 >= sp.contrast(simpson(), "age").p_value


def test_survey_weights_and_groups_are_no_counts():
    assert sp.contrast(simpson(weight_kind="sampling"), "age", outcome="buy").p_value > 0.05
    rows, offers = [BUY] * 200 + [QUIT] * 200 + [BUY] * 100 + [QUIT] * 300, ["yes"] * 400 + ["no"] * 400
    assert sp.contrast(corpus(rows, {"offer": offers}), "offer").p_value < 0.01
    shops = corpus(rows, {"offer": offers}, groups=np.arange(800) // 50)
    assert sp.contrast(shops, "offer").p_value > 0.05 < sp.contrast(shops, "offer", outcome="buy").p_value


def test_one_group_in_a_level_gives_no_interval():
    data = corpus([BUY, QUIT, BUY, BUY] * 5, {"shop": list("aabb") * 5}, groups=list("aabb") * 5)
    gap = sp.contrast(data, "shop", outcome="buy")
    assert gap.table["low"].isna().all() and np.isnan(gap.p_value) and "nan" not in str(gap)


def test_what_never_happened_has_an_interval():
    data = corpus([QUIT, BUY, QUIT], {"offer": ["no", "yes", "yes"]}, weights=[30, 2, 28])
    gap = sp.contrast(data, "offer", outcome="buy")
    assert 0.08 < gap.table.loc["no", "high"] < 0.15 and gap.p_value > 0.1


def test_levels_are_in_order_and_not_by_size():
    data = corpus([BUY, QUIT] * 6, {"offer": list("ccccccaabbbb")})
    assert list(sp.contrast(data, "offer").table.index) == ["a", "b", "c"]


def test_a_number_is_cut_at_its_quartiles():
    ages = [*range(1, 41), None, None]
    gap = sp.contrast(corpus([QUIT] * 30 + [BUY] * 12, {"age": ages}), "age", outcome="buy")
    assert list(gap.table.index) == ["1 to 10", "11 to 20", "21 to 30", "31 to 40", "empty"]
    assert gap.table["observed"].tolist() == [0, 0, 0, 1, 1]
    assert len(gap.plot().axes) == 6
    plt.close("all")


@pytest.mark.parametrize("unseen", ["open", "gap"])
def test_what_was_not_observed_is_imputed(unseen):
    """Half of those with the offer have yet to decide. Of the rest, 60% bought."""
    rows = [BUY, QUIT, BUY, QUIT, ["ad"] if unseen == "open" else ["ad", sp.GAP]]
    known = {"finished": [True] * 4 + [False]} if unseen == "open" else {"end": False}
    offers = np.repeat(["no", "no", "yes", "yes", "yes"], counts := [40, 160, 120, 80, 200])
    known = {name: own if name == "end" else np.repeat(own, counts).tolist() for name, own in known.items()}
    data = corpus([rows[i] for i in np.repeat(range(5), counts)], {"offer": offers}, **known)
    gaps = [sp.contrast(data, "offer", outcome="buy", seed=seed) for seed in range(4)]
    row = sum(gap.table.loc["yes"] for gap in gaps) / 4  # 16 imputations leave a width a little to chance
    assert row["probability"] == pytest.approx(0.6, abs=0.05) and "contrast_imputed" in claims(gaps[0])
    assert row["high"] - row["low"] == pytest.approx(4 * (0.24 / 200) ** 0.5, rel=0.25)


def test_intervals_cover_and_a_null_is_seldom_significant():
    """The number sways both the level and the walk, which is symmetric; so each level's chance is known."""
    rng, covered, found = np.random.default_rng(0), [], []
    for seed in range(40):
        number = rng.normal(size=150)
        buys = rng.random(150) < 1 / (1 + np.exp(-number))
        covariates = {"offer": np.where(number + rng.normal(size=150) > 0, "yes", "no"), "number": number}
        gap = sp.contrast(
            corpus([BUY if b else QUIT for b in buys], covariates), "offer", outcome="buy", seed=seed
        )
        covered += list((gap.table["low"] < 0.5) & (gap.table["high"] > 0.5))
        found.append(gap.p_value < 0.05)
    assert np.mean(covered) > 0.9 and np.mean(found) <= 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "sex"}, "no fixed covariate 'sex'.*offer"),
        ({"by": "same"}, "1 level"),
        ({"by": "twin"}, "follows from the other"),
        ({"by": "offer", "outcome": "pay"}, "'pay' is not an outcome"),
        ({"by": "offer", "outcome": sp.END}, "horizon"),
        ({"by": "offer", "horizon": 0}, "horizon"),
    ],
)
def test_bad_questions_are_named(options, message):
    data = corpus([BUY, QUIT] * 4, {"offer": list("aabb") * 2, "twin": list("xxyy") * 2, "same": ["k"] * 8})
    with pytest.raises(sp.SeqprobError, match=message):
        sp.contrast(data, **options)


def test_an_explanation_gives_the_largest_consequence():
    rows = [BUY] * 40 + [QUIT] * 160 + [BUY] * 130 + [QUIT] * 70
    why = sp.explain(corpus(rows, {"offer": ["no"] * 200 + ["yes"] * 200}))
    found = why.findings.set_index("claim").loc["consequence"]
    rates = {"buy": ("yes", 0.65, 0.2), "quit": ("no", 0.8, 0.35)}[found["details"]["outcome"]]
    assert (found["details"]["level"], found["estimate"], found["details"]["other"]) == pytest.approx(rates)

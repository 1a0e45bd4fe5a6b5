"""fill, forecast, states, and the anomaly columns of score."""

import re

import numpy as np
import pytest

import seqprob as sp

VISITS = {"visits.txt": "ad buy\nad ad quit\n", "open.txt": "ad\nad buy\n"}
CHAIN = ("--model", "markov(pseudocount=0)", "--out", "m.seqprob")


def test_gaps_from_a_file_to_their_completions(run):
    files = {
        "p.csv": "id,t1,t2,t3\n" + "".join(f"{i},a,a,b\n" for i in range(3)) + "3,a,b,b\n",
        "q.csv": "id,t1,t2,t3\nx,a,NA,b\ny,a,,\n",
    }
    run("fit", "p.csv", "--columns", "t1:t3", "--id", "id", "--gaps", "NA", *CHAIN, files=files)
    filled = run("fill", "m.seqprob", "q.csv", "--top", 2)  # a stays 3 times in 7, and b always
    assert [(row["id"], row["sequence"], row["completion"]) for row in filled.rows] == [
        ("x", "a NA b", "a b b"),
        ("x", "a NA b", "a a b"),
        ("y", "a NA NA", "a b b"),
        ("y", "a NA NA", "a a b"),
    ]
    assert filled.column("probability", float) == pytest.approx([0.7, 0.3, 4 / 7, 12 / 49])
    scored = run("score", "m.seqprob", "q.csv")
    assert scored.column("tokens", int) == [2, 1]
    assert scored.column("log_prob", float)[0] == pytest.approx(np.log(40 / 49))
    assert run("next", "m.seqprob", "q.csv").column("next") == ["b", "b", "a"]
    assert "no gaps to fill" in run("fill", "m.seqprob", "p.csv", code=1).err


def test_forecast(run):
    run("fit", "visits.txt", "--unit", "word", *CHAIN, files=VISITS)
    table = run("forecast", "m.seqprob", "open.txt", "--outcomes", "buy,END")
    assert table.column("outcome") == ["buy", "END"] * 2
    assert table.column("probability", float) == [0.5, 1, 0, 1]
    assert table.column("remaining", float) == [1.5, 1.5, 0, 0]
    assert (
        "'pay' is not an outcome" in run("forecast", "m.seqprob", "open.txt", "--outcome", "pay", code=1).err
    )
    completions = run("next", "m.seqprob", "open.txt", "--complete", "--top", 1, "--pattern", "(ad )+quit")
    assert completions.column("completion") == ["ad quit", ""]


def test_a_back_test_by_hand(run):
    run(
        "fit",
        "visits.txt",
        "--unit",
        "word",
        *CHAIN,
        files=VISITS | {"done.txt": "ad buy\n" * 30 + "ad quit\n" * 10},
    )
    said = " ".join(
        run("forecast", "m.seqprob", "done.txt", "--backtest", "--cut", 1, "--outcome", "buy").out.split()
    )
    assert "40 forecasts of what comes before the end, in 40 sequences" in said
    assert "forecast 50% on average, observed 75%, so the forecasts are too low" in said
    assert "Brier score 0.250, against 0.188 for the base rate" in said


def test_the_true_model_passes_its_back_test(run):
    source = sp.Markov(pseudocount=0).fit(["aaaaab", "aaac", "abbbbbbbc", "ab", "aaaaaaa"])
    source.save("m.seqprob")
    files = {"done.txt": "\n".join(source.sample(600, seed=0))}
    said = " ".join(
        run("forecast", "m.seqprob", "done.txt", "--backtest", "--outcome", "b", files=files).out.split()
    )
    assert "too low" not in said and "too high" not in said and "better by" in said
    for mean, observed in re.findall(r"% [\d,]{3,} ([\d.]+)% ([\d.]+)%", said) or [(0, 100)]:
        assert float(mean) == pytest.approx(float(observed), abs=8)


def test_score_adds_p_values_and_log_odds(run):
    sp.Markov(order=0, pseudocount=0).fit(["aaab"]).save("m.seqprob")
    sp.Markov(order=0, pseudocount=0).fit(["abbb"]).save("other.seqprob")
    files = {"held.txt": "aab\n" * 19, "new.txt": "bb\naaa\n"}
    table = run(
        "score", "m.seqprob", "new.txt", "--calibrate", "held.txt", "--against", "other.seqprob", files=files
    )
    assert table.column("p_value", float) == [0.05, 1]
    assert table.column("log_odds", float) == pytest.approx([-2 * np.log(3), 3 * np.log(3)])


@pytest.mark.parametrize("end", [False, True])
def test_states_by_step_and_as_segments(run, end):
    emission = np.array([[0.9, 0.01, 0.09], [0.01, 0.9, 0.09]])[:, : 2 + end]
    vocabulary = sp.Vocabulary("AC", end=end, unknown=False)
    hmm = sp.HMMDistribution(
        [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission / emission.sum(1)[:, None], vocabulary
    )
    hmm.save("m.seqprob")
    files = {"x.fa": ">chr1 first\nAANACC\n>chr2\nCC\n"}
    steps = run("states", "m.seqprob", "x.fa", "--gaps", "N", files=files)
    assert steps.column("state", int) == [0, 0, 0, 0, 1, 1, 1, 1]
    assert steps.column("symbol")[2] == "GAP" and steps.column("position", int)[5:] == [5, 0, 1]
    assert run("states", "m.seqprob", "x.fa", "--gaps", "N", "--segments").column("end", int) == [4, 6, 2]
    bed = [line.split("\t")[:4] for line in run("states", "m.seqprob", "x.fa", "--gaps", "N", "--bed").lines]
    assert bed == [
        ["chr1", "0", "4", "state_0"],
        ["chr1", "4", "6", "state_1"],
        ["chr2", "0", "2", "state_1"],
    ]


def test_states_of_clusters_and_of_a_model_with_none(run):
    data = ["aaaaaabbbbbb", "abababababab"] * 20
    sp.MarkovMixture(clusters=2, draws=10, steps=30).fit(data).save("m.seqprob")
    files = {"x.txt": "aaaabbbb\nababab\naa?abbbb\n"}
    first, second, third = run("states", "m.seqprob", "x.txt", "--gaps", "?", files=files).column("cluster")
    assert first == third != second
    sp.Markov().fit(data).save("m.seqprob")
    assert "no hidden states" in run("states", "m.seqprob", "x.txt", code=1).err


def test_held_out_rows_count_by_the_models_weight_column(run):
    files = {"n.csv": "name,n\naa,90\nab,8\nbb,1\n", "new.csv": "name\nbb\n"}
    run("fit", "n.csv", "--column", "name", "--weight", "n", *CHAIN, files=files)
    assert run("score", "m.seqprob", "new.csv", "--calibrate", "n.csv").column("p_value", float) == [0.02]
    assert "--weight ''" in run("score", "m.seqprob", "new.csv", "--calibrate", "new.csv", code=1).err
    assert (
        run("score", "m.seqprob", "new.csv", "--calibrate", "new.csv", "--weight", "").rows[0]["p_value"]
        == "1.0"
    )


def test_a_back_test_of_a_panel_leaves_out_futures_with_gaps(run):
    files = {"p.csv": "t1,t2,t3,t4\na,a,b,b\na,NA,a,b\na,a,a,a\n"}
    run("fit", "p.csv", "--columns", "t1:t4", "--gaps", "NA", *CHAIN, files=files)
    assert run("forecast", "m.seqprob", "p.csv", "--backtest", "--horizon", 2).out.startswith("5 forecasts")

import csv

import pytest

ROWS = ["a,a,off,on"] * 18 + ["a,b,off,off"] * 2 + ["a,a,on,on"] * 4 + ["a,b,on,off"] * 16
FILES = {"p.csv": "\n".join(["t1,t2,w1,w2", *ROWS]), "new.csv": "t1,w1,w2\na,on,off\na,off,on\n"}


def test_a_saved_model_reads_a_column_for_each_step(run):
    flags = "p.csv", "--columns", "t*", "--covariates", "w*"
    assert "w: changes, with a lag of 1" in run("describe", *flags, files=FILES).out
    run("fit", *flags, "--model", "loglinear(terms=[previous, w], penalty=0)", "--out", "m.seqprob")
    said = run("forecast", "m.seqprob", "new.csv", "--horizon", "1")
    chances = [float(row["probability"]) for row in csv.DictReader(said.lines) if row["outcome"] == "b"]
    assert chances == pytest.approx([0.8, 0.1], abs=0.01) and "is held" not in said.err
    assert "'w' is held" in run("forecast", "m.seqprob", "new.csv", "--horizon", "3").err
    assert "lag=0 here, but lag=1" in run("score", "m.seqprob", "p.csv", "--lag", "0", code=1).err

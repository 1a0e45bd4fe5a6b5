"""The generated log and panel hold the causes that their docstrings state, and `explain` finds them."""

import hashlib
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import seqprob as sp

tickets, careers = sp.datasets.tickets, sp.datasets.careers
PLANTED = {
    tickets: {
        ("priority", "urgent, after Triage", "Escalate"): 4,
        ("seen", "Escalate has occurred, after Resolve", "Reopen"): 8,
    },
    careers: {
        ("position", "age24, after employed", "unemployed"): 4,
        ("duration", "employed has lasted 1 to 3 steps", "unemployed"): 6,
        ("grades", "top, after education", "education"): 3,
    },
}


@pytest.mark.parametrize(("make", "useless"), [(tickets, "channel"), (careers, "region")])
def test_explain_finds_the_planted_causes_and_no_others(make, useless):
    why = sp.explain(make())
    assert set(why.table.query("found").index) == {"previous", *(term for term, _, _ in PLANTED[make])}
    assert useless in why.table.index
    effects = why.fitted.effects()
    for (term, context, outcome), ratio in PLANTED[make].items():
        is_planted = (effects.term == term) & (effects.context == context) & (effects.outcome == outcome)
        assert 1 < effects.low[is_planted].item() < ratio < effects.high[is_planted].item()


def test_logistic_regression_recovers_the_two_causes_of_losing_a_job():
    panel = careers(n=5000, seed=1)
    rows = [
        (row[step] == "unemployed", 1, step + 16 == 24, row[max(step - 4, 0) : step] != ["employed"] * 4)
        for row in panel
        if sp.GAP not in row
        for step in range(1, len(row))
        if row[step - 1] == "employed"
    ]
    table = np.array(rows, dtype=float)
    fit = sm.Logit(table[:, 0], table[:, 1:]).fit(disp=False)
    assert np.all(np.abs(fit.params - np.log([4 / 96, 4, 6])) < 3 * fit.bse)


@pytest.mark.parametrize("make", [tickets, careers])
def test_the_file_reads_back_as_the_docstring_says(make, tmp_path):
    corpus = make(path := tmp_path / "data.csv", n=100)
    options = dict(re.findall(r'(\w+)="([^"]+)"', make.__doc__))
    again = sp.read(path, **options)
    assert list(again) == list(corpus) == list(make(n=100)) != list(make(n=100, seed=1))
    for name in ("ids", "given", "end", "unit", "step_names", "gap_count"):
        assert getattr(again, name) == getattr(corpus, name)
    np.testing.assert_array_equal(again.times, corpus.times)
    assert len(pd.read_csv(path)) == (corpus.lengths.sum() if make is tickets else 100)


@pytest.mark.parametrize(("make", "digest"), [(tickets, "d29c7e458852e3fc"), (careers, "1004f5aae03a9016")])
def test_the_data_is_the_same_on_every_machine(make, digest, tmp_path):
    make(path := tmp_path / "data.csv")
    assert hashlib.sha256(path.read_bytes()).hexdigest()[:16] == digest


@pytest.mark.parametrize("make", [tickets, careers])
def test_bad_arguments_are_explained(make, tmp_path):
    with pytest.raises(sp.SeqprobError, match="For a size, use n="):
        make(500)
    with pytest.raises(sp.SeqprobError, match="n must be"):
        make(n=0)
    with pytest.raises(sp.SeqprobError, match="Cannot write"):
        make(tmp_path / "absent" / "data.csv", n=1)


@pytest.mark.parametrize("make", [tickets, careers])
def test_a_file_that_is_there_is_refused_unless_its_content_is_the_same(make, tmp_path):
    make(path := tmp_path / "data.csv", n=5)
    written = path.read_bytes()
    assert len(make(path, n=5)) == 5 and path.read_bytes() == written
    for mine in (b"", b"my,log\n", written[:-1] + b"!"):
        path.write_bytes(mine)
        with pytest.raises(sp.SeqprobError, match=r"data\.csv exists.*seqprob\.read"):
            make(path, n=5)
        assert path.read_bytes() == mine

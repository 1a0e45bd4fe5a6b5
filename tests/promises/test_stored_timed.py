"""A timed model that a release wrote gives the times that it gave then."""

import json
from pathlib import Path

import pandas as pd
import pytest

import seqprob as sp

STORED = Path(__file__).with_name("stored")


def test_a_stored_model_keeps_its_waits_and_its_remaining_time():
    case = json.loads((STORED / "scores_timed.json").read_text(encoding="utf-8"))["timed.seqprob"]
    fitted, desks = sp.load(STORED / "timed.seqprob"), pd.DataFrame(case["given"])
    log = sp.Corpus(case["sequences"], event_times=case["times"], covariates=desks, finished=False)
    assert fitted.token_log_probs(log)["wait_log_prob"].dropna().tolist() == pytest.approx(
        case["waits"], abs=1e-4
    )
    assert fitted.remaining_time(log)["mean"].tolist() == pytest.approx(case["remaining"], rel=1e-4)
    assert fitted.waits()["median"].tolist() == case["medians"]

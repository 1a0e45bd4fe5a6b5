"""Stored files that lean on something outside them: a user's `build`, or a language model's name."""

import json
from pathlib import Path

import pytest
from torch import nn

import seqprob as sp

STORED = Path(__file__).with_name("stored")
EXPECTED = json.loads((STORED / "external.json").read_text(encoding="utf-8"))


class Recurrent(nn.Module):
    def __init__(self, outcomes):
        super().__init__()
        self.embed, self.gru = nn.Embedding(outcomes + 1, 4), nn.GRU(4, 4, batch_first=True)
        self.out = nn.Linear(4, outcomes)

    def forward(self, ids):
        return self.out(self.gru(self.embed(ids))[0])


def test_a_stored_torch_model_scores_as_it_did():
    case, fitted = EXPECTED["torch_model"], sp.load(STORED / "torch_model.seqprob", build=Recurrent)
    assert fitted.log_prob(case["sequences"]) == pytest.approx(case["scores"], abs=1e-4)
    assert (fitted.details.settings, fitted.parameters) == (case["settings"], case["parameters"])


def test_a_stored_pretrained_model_opens_without_fetching_it():
    fitted = sp.load(STORED / "pretrained.seqprob")
    assert [fitted.name, fitted.window, fitted.parameters] == EXPECTED["pretrained"]

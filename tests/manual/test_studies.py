import math
import runpy
import sys
from pathlib import Path

import matplotlib as mpl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

STUDIES = Path(__file__).parents[2] / "studies"
SCRIPTS = [path for path in sorted(STUDIES.glob("*.py")) if "__main__" in path.read_text(encoding="utf-8")]


def cell(table, column, **where):
    return table.loc[(table[list(where)] == pd.Series(where)).all(axis=1), column].item()


def loss(table, model):
    return cell(table, "nats_per_token", model=model)


# Something that is known of each script's data, and that its table must show even in the quick form.
TRUTHS = {
    "behaviour": lambda t: loss(t, "first order") < loss(t, "longer memory") - 0.1,
    "calibration": lambda t: t.coverage.between(0, 1).all() and t.width.between(0.001, 0.5).all(),
    "captions": lambda t: cell(t, "chrf", model="small CNN") > cell(t, "chrf", model="input-blind") + 10,
    "data_size": lambda t: (best := t.groupby("names").nats_per_token.min())[300] < best[100] - 0.1,
    "explanations": lambda t: t.found.dropna().tolist() == [1] and not t.another.any(),
    "fine_tuning": lambda t: (t["with init"] < t["afresh"] + 0.02).all() and t.gain.max() > 0.03,
    "fit_check": lambda t: dict(zip(t.source, t.failed, strict=True)) == {"panel": 0, "steady runs": 1},
    "intervals": lambda t: len(t) == 5 and t.share.between(0.85, 1).all(),
    "known_truth": lambda t: t.ratio.between(0.999, 1.1).all(),
    "labels": lambda t: (t.groupby("task").nats_per_token.diff().dropna() > 0.2).all(),
    "memory": lambda t: (t.groupby("family").train.diff().dropna() < 0).all() and (t.train < t.holdout).all(),
    "names": lambda t: loss(t, "empirical") == math.inf and (t.train_ll <= t.bound + 1e-6).all(),
    "open_cases": lambda t: t.chain.between(0.36, 0.44).all() and t["chain, all taken as ended"].max() < 0.36,
    "small_data": lambda t: (t.gain + t.nats - t["rival's nats"]).abs().max() < 1e-4 and t.gain.max() > -0.05,
    "tokens": lambda t: (t.bits_per_token * math.log(2) - t.nats_per_token).abs().max() < 1e-4,
    "translation": lambda t: t.nats_per_token.max() < 2.5 and t.chrf.between(1, 100).all(),
    "verdicts": lambda t: t.printed.sum() > 15 and t["false"][t.sentence != "diagnosed"].sum() <= 1,
    "war_and_peace": lambda t: loss(t, "larger LSTM") < loss(t, "LSTM") < math.log(30),
}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_quick_form_writes_its_report(script, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(STUDIES)
    monkeypatch.setattr(sys, "argv", [script.name, "--quick", "--out", str(tmp_path)])
    labels, save = [], Figure.savefig

    def watched(figure, *args, **options):
        save(figure, *args, **options)
        labels.extend(text.get_text() for text in figure.findobj(Text))

    monkeypatch.setattr(Figure, "savefig", watched)
    with mpl.rc_context():
        runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "report.md").read_text(encoding="utf-8").startswith("# ")
    assert not [label for label in labels if "mathdefault" in label]
    table = pd.read_csv(tmp_path / "table.csv")
    assert len(table) > 1 and TRUTHS[script.stem](table)
    assert "error" not in table or table["error"].isna().all()

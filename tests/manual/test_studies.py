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
    assert len(table) > 1
    assert "error" not in table or table["error"].isna().all()

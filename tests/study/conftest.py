from pathlib import Path

import pytest


@pytest.fixture
def studies(monkeypatch):
    """Make the scripts in `studies/` importable."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "studies")

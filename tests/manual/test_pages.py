"""The manual's code runs and prints what the pages quote, and its links lead somewhere."""

import re
import sys
import types
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=name)
def test_the_code_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "manual_page", module := types.ModuleType("manual_page"))
    for block in blocks(page):
        exec(compile(block, name(page), "exec"), vars(module))
    plt.close("all")
    printed = " ".join(capsys.readouterr().out.split())
    quoted = [" ".join(part.split()) for block in blocks(page, "output") for part in block.split("…")]
    assert [part for part in quoted if part not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

import csv
import shutil

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import seqprob as sp
from seqprob.utils.text import latex_text, markdown_text

SYMBOLS = ["<script>document.title='run'</script>", "$x$", r"$\frac{$", "|", "名前", "имя", "=1+1"]
MODELS = {
    "<script>alert(1)</script>": sp.NGram(n=2),
    r"$x_{$ | 模型": sp.Markov(order=0),
    "=cmd()": sp.Empirical(),
    "_hmm": sp.HMM(states=2, iterations=3, restarts=1),
}
# The others need a panel or an explanation: see test_report_pictures.py.
FIGURES = sorted({*sp.figures.__all__} - {"state_distribution", "index_plot", "terms", "memory", "effects"})


@pytest.fixture(scope="module")
def results():
    rows = [[SYMBOLS[ord(letter) % 7] for letter in name] for name in list(sp.datasets.names())[::20]]
    return sp.compare(sp.Corpus(rows, ids=[f"@{row}" for row in range(len(rows))]), models=MODELS, folds=1)


@pytest.fixture(scope="module")
def folder(results, tmp_path_factory):
    before = dict(mpl.rcParams)
    page = results.report(tmp_path_factory.mktemp("report"))
    assert dict(mpl.rcParams) | {"backend": 0} == before | {"backend": 0}
    return page.parent


def test_the_page_in_a_browser(folder, results):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 375, "height": 700}, offline=True)
        events = []
        for event in ("dialog", "pageerror", "request"):
            page.on(event, lambda happened: events.append(happened))
        page.goto((folder / "index.html").as_uri())

        def names():
            return page.locator("table", has_text="Gap to top").locator("td:first-child").all_text_contents()

        assert [getattr(event, "url", event) for event in events] == [page.url]
        assert page.title() == "Which model explains these sequences?"
        assert page.locator(".advice").is_visible() and not page.locator(".verdict").is_visible()
        for folded in page.locator("summary:has(h2)").all():
            folded.click()
        assert page.locator(".verdict").inner_text() == results.verdict
        assert all(symbol in page.text_content("main") for symbol in SYMBOLS)
        loaded = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert loaded == [True] * len(list(folder.glob("figures/*.svg"))) != []
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator(".copy").count() > 0
        assert names() == results.table.index.tolist()
        by_size = results.table.parameters.sort_values().index.tolist()
        for expected in (by_size, by_size[::-1]):
            page.get_by_role("columnheader", name="Parameters").click()
            assert names() == expected


def test_markdown_keeps_text_as_text_and_links_to_its_figures(folder):
    text = (folder / "report.md").read_text()
    assert "<script" not in text
    assert r"| \$x\_{\$ \| 模型 |" in text
    assert all(
        f"(figures/{name}.png)" in text and (folder / f"figures/{name}.png").exists() for name in FIGURES
    )


def test_csv_cells_are_no_formulas_and_numbers_stay_numbers(folder, results):
    table, scores = (
        list(csv.DictReader((folder / name).read_text().splitlines())) for name in ("table.csv", "scores.csv")
    )
    assert table[-1]["model"] == "'=cmd()"
    assert [float(row["holdout_ll"]) for row in table] == results.table.holdout_ll.tolist()
    assert "'=cmd()" in scores[0]
    assert scores[0]["sequence"].startswith("'@")


def test_escapes():
    assert markdown_text("- a|b *c*\n<i>") == r"\- a\|b \*c\*↵&lt;i&gt;"
    assert latex_text(r"50% a_b \x ~") == r"50\% a\_b \textbackslash{}x \textasciitilde{}"


def test_latex_has_a_row_for_each_model(results):
    lines = results.to_latex().splitlines()
    rows = lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")]
    assert [row.split(" & ")[0] for row in rows] == [latex_text(name) for name in results.table.index]


def test_a_notebook_shows_the_verdict_and_the_table(results):
    shown = results._repr_html_()
    assert shown.count("<tr>") == 1 + len(MODELS)
    assert "&lt;script&gt;alert(1)" in shown
    assert "<script" not in shown


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_draws_on_the_axes_that_it_is_given(results, name):
    ax = Figure().subplots()
    assert getattr(sp.figures, name)(results, ax=ax) is ax
    assert ax.has_data()


def test_the_difference_at_position_zero_is_that_of_the_first_symbols(results):
    first = results.evidence["by_position"].iloc[0]
    model, leader = (results.fitted[first[column]] for column in ("model", "against"))
    starts = [[SYMBOLS[ord(sp.datasets.names()[20 * int(i[1:])][0]) % 7]] for i in results.scores.index]
    gaps = model.log_prob(starts, finished=False) - leader.log_prob(starts, finished=False)
    assert (first["at"], first["difference"]) == (0, pytest.approx(gaps.mean()))


def test_a_study_in_which_nothing_could_be_fitted_still_reports(tmp_path):
    found = sp.compare(["ab"] * 20, models=[sp.Tagger()], out=tmp_path, folds=1)
    assert "needs an input" in (tmp_path / "index.html").read_text()
    with pytest.raises(sp.SeqprobError, match="No model was fitted"):
        _ = found.best

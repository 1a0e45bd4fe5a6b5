import pandas as pd
import pytest

import seqprob as sp

PANEL = "id,sex,born,t1,t2\n1,woman,1950,a,b\n2,,1961.5,b,b\n3,man,,a,a\n"
EXPECTED = [{"sex": "woman", "born": 1950}, {"sex": None, "born": 1961.5}, {"sex": "man", "born": None}]


def read(tmp_path, text, **options):
    (tmp_path / "data.csv").write_text(text, encoding="utf-8")
    return sp.read(tmp_path / "data.csv", **options)


@pytest.mark.parametrize("names", ["sex,born", "sex:born", ["SEX", "#3"]])
@pytest.mark.parametrize(
    "text", [PANEL, PANEL.replace("man,,", "man,NA,"), PANEL.replace(",", ";").replace(".", ",")]
)
def test_a_panels_columns(tmp_path, text, names):
    corpus = read(tmp_path, text, columns="t1:t2", covariates=names)
    assert corpus.given == EXPECTED
    assert corpus.reading["covariates"] == ["sex", "born"]
    assert sum("a level of its own" in note for note in corpus.notes) == 2


def test_a_cases_attributes_may_stand_in_any_of_its_events(tmp_path):
    log = "case,event,sex,born\n1,a,woman,\n2,b,,1961.5\n1,b,woman,1950\n3,a,man,\n"
    with pytest.warns(sp.SeqprobWarning, match="'born' first appears after the first event in 1 of the 3"):
        assert read(tmp_path, log, id="case", symbol="event", covariates="sex,born").given == EXPECTED
    changed = read(tmp_path, log + "3,b,woman,\n", id="case", symbol="event", covariates="sex")
    assert changed.covariates["sex"].tolist() == [["woman", "woman"], [None], ["man", "woman"]]


def test_a_frame_reads_as_its_file_does(tmp_path):
    read(tmp_path, PANEL, columns="t1:t2")
    frame = pd.read_csv(tmp_path / "data.csv")
    assert sp.Corpus.from_frame(frame, columns="t1:t2", covariates="sex,born").given == EXPECTED
    assert sp.Corpus(["a"] * 3, covariates=frame[["sex", "born"]]).given == EXPECTED
    coded = sp.Corpus.from_frame(frame.astype({"id": "category"}), columns="t1:t2", covariates="id")
    assert coded.covariates["id"].tolist() == ["1", "2", "3"]


def test_numbers_that_may_be_codes_get_a_warning_and_a_way_out(tmp_path):
    with pytest.warns(sp.SeqprobWarning, match=r"'id' is read as a number.*--categories"):
        assert read(tmp_path, PANEL, columns="t1:t2", covariates="id").given[0] == {"id": 1}
    assert read(tmp_path, PANEL, columns="t1:t2", covariates="id", categories="id").given[0] == {"id": "1"}


def test_na_is_a_level_among_words(tmp_path):
    corpus = read(tmp_path, "s,region\nab,NA\nba,EU\n", column="s", covariates="region")
    assert corpus.covariates["region"].tolist() == ["NA", "EU"]


def test_a_slip_among_numbers_is_named(tmp_path):
    text = "s,age\n" + "".join(f"ab,{age}\n" for age in range(20, 40)) + "ab,4o\n"
    with pytest.raises(sp.SeqprobError, match=r"row 22, column 'age'.*'4o' is not a number"):
        read(tmp_path, text, column="s", covariates="age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "sex,bron"}, "no column 'bron' .--covariates.. Did you mean 'born'"),
        ({"covariates": "sex:t1"}, "'t1' is part of the sequences"),
        ({"covariates": "sex", "given": "born"}, "two kinds of input"),
        ({"covariates": "sex", "categories": "born"}, "'born' is in --categories but not"),
        ({"categories": "born"}, "list them in --covariates too"),
    ],
)
def test_bad_options_are_named(tmp_path, options, message):
    with pytest.raises(sp.SeqprobError, match=message):
        read(tmp_path, PANEL, columns="t1:t2", **options)

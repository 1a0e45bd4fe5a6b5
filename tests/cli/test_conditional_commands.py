"""The four shapes of conditional problem, each from its usual kind of file."""

import math

import numpy as np
import pytest
from PIL import Image

import seqprob as sp

LANGUAGES = {"names/north.txt": "aaa\naab\naba\n" * 5, "names/south.txt": "zzz\nzzy\n" * 5}
TINY = "width=8, epochs=1"


def test_a_folder_trains_a_classifier_of_its_lines(run):
    run("fit", "names", "--model", "classifier(generative=ngram(n=2))", "--out", "m", files=LANGUAGES)
    assert run("predict", "m", "new.txt", files={"new.txt": "zz\naa\n"}).lines == ["south", "north"]
    files = {"new.csv": "key,name,note\nk1,zy,=x\n"}
    flags = ("--given", "name", "--id", "key", "--keep", "note", "--top", 5)
    ranked = run("predict", "m", "new.csv", *flags, files=files)
    assert ranked.lines[0] == "id,given,rank,prediction,log_prob,note"
    assert ranked.lines[1].startswith("k1,zy,1,south,") and ranked.lines[1].endswith(",'=x")
    assert sum(map(math.exp, ranked.column("log_prob", float))) == pytest.approx(1)
    assert min(run("score", "m", "names").column("log_prob", float)) > math.log(0.5)
    assert "seqprob predict" in run("next", "m", "names", code=1).err


def test_samples_are_given_one_input_or_a_file_of_them(run):
    run("fit", "names", "--model", "stratified(empirical)", "--out", "m", files=LANGUAGES)
    assert set(run("sample", "m", "--given", "south").lines) <= {"zzz", "zzy"}
    drawn = run("sample", "m", "-n", 2, "--given", "in.txt", files={"in.txt": "south\nnorth\n"})
    assert [line[0] for line in drawn.lines] == ["z", "z", "a", "a"]
    assert "--given" in run("sample", "m", code=1).err
    assert "--given" in run("score", "m", "in.txt", code=1).err
    going_on = run(
        "next", "m", "a.txt", "--given", "b.txt", "--complete", files={"a.txt": "ab", "b.txt": "north"}
    )
    assert going_on.column("completion") == ["aba"]


def test_aligned_files_are_translated(run):
    files = {"t.de": "ein hund\neine katze\n" * 5, "t.en": "a dog\na cat\n" * 5}
    flags = ("--given", "t.de", "--unit", "word", "--valid", "t.en", "--valid-given", "t.de")
    run("fit", "t.en", *flags, "--model", f"encoder_decoder({TINY})", "--out", "m", files=files)
    fitted, inputs = sp.load("m"), files["t.de"].splitlines()
    found = fitted.beam_search(2, given=inputs, length=2)
    assert run("predict", "m", "t.de", "--width", 2, "--length", 2).lines == [best for ((best, _),) in found]
    scores = run("score", "m", "t.en", "--given", "t.de").column("log_prob", float)
    assert scores == pytest.approx(fitted.log_prob(files["t.en"].splitlines(), given=inputs))


def test_a_treebank_is_tagged(run):
    words = [("dogs", "NOUN"), ("bark", "VERB")]
    sentence = "".join(f"{n}\t{word}\t_\t{tag}" + "\t_" * 6 + "\n" for n, (word, tag) in enumerate(words, 1))
    run(
        "fit",
        "t.conllu",
        "--model",
        f"tagger({TINY})",
        "--out",
        "m",
        files={"t.conllu": f"{sentence}\n" * 10},
    )
    assert [len(line.split()) for line in run("predict", "m", "t.conllu").lines] == [2] * 10
    tags = run("predict", "m", "new.txt", files={"new.txt": "dogs bark bark\n"}).out.split()
    assert len(tags) == 3 and set(tags) <= {"NOUN", "VERB"}


def test_pictures_are_captioned(run):
    for colour in ("red", "blue"):
        Image.new("RGB", (9, 7), colour).save(f"{colour}.png")
    files = {"t.csv": "image,caption\n" + "red.png,a red box\nblue.png,a blue box\n" * 5}
    flags = ("--column", "caption", "--given", "image", "--unit", "word")
    run("fit", "t.csv", *flags, "--model", f"captioner({TINY})", "--out", "m", files=files)
    table = run("predict", "m", "t.csv", "--csv", "--length", 3)
    assert table.rows[0]["given"].endswith("red.png") and len(table.rows) == 10
    assert run("predict", "m", "blue.png", "--length", 3).lines == table.column("prediction")[1:2]


def test_frames_are_classified(run):
    values = np.random.default_rng(0).normal(size=(30, 2)).astype(np.float32)
    np.savez("clips.npz", values=values, lengths=np.full(10, 3), labels=np.arange(10) % 2)
    run("fit", "clips.npz", "--model", f"classifier({TINY})", "--out", "m")
    wanted = sp.load("m").greedy(given=np.split(values, 10))
    assert run("predict", "m", "clips.npz").lines == [str(label) for (label,) in wanted]


def test_a_conditional_study_takes_its_parts_from_files(run):
    files = {"t.out": "aa\nbb\n" * 10, "t.in": "x\ny\n" * 10}
    flags = [
        "--given",
        "t.in",
        "--test",
        "t.out",
        "--test-given",
        "t.in",
        "--valid",
        "t.out",
        "--valid-given",
        "t.in",
    ]
    models = ["--model", "aware=stratified(markov)", "--model", "blind=markov"]
    said = run("compare", "t.out", *flags, *models, "--n-jobs", 1, "--out", "study", files=files)
    assert said.out.count("20 sequences with inputs") == 3
    assert sp.load_results("study").best_name == "aware"


PEOPLE = {
    "people.csv": "id,place,age,t1,t2\n"
    + "".join(f'{n},"Bern, BE",{20 + n},a,a\n-{n},Sion,{20 + n},b,b\n' for n in range(1, 31))
}
PANEL = ("people.csv", "--columns", "t1:t2", "--id", "id", "--covariates", "place,age")


def test_every_command_takes_covariates(run):
    assert "place: Bern, BE (30), Sion (30)" in run("describe", *PANEL, files=PEOPLE).out
    run("fit", *PANEL, "--model", "loglinear", "--out", "m")
    new = {"new.csv": "age,t2,t1,place\n30,b,b,Sion\n30,a,a,Sion\n"}
    likely, unlikely = run("score", "m", "new.csv", files=new).column("log_prob", float)
    assert likely > -0.2 > -3 > unlikely
    assert run("next", "m", "new.csv", "--columns", "t1", "--top", 1).column("next")[0] == "b"
    assert run("predict", "m", "who.csv", "--length", 2, files={"who.csv": "place,age\nSion,9\n"}).lines == [
        "b b"
    ]
    for flags in (("--covariates", "place=Bern, BE, age=30"), ("--given", "age=30,place=Bern, BE")):
        assert run("sample", "m", *flags, "--length", 2, "--top-k", 1, "-n", 1).lines == ["a a"]
    assert run("sample", "m", "--given", "who.csv", "--length", 2, "--top-k", 1, "-n", 1).lines == ["b b"]
    printed = run("compare", *PANEL, "--model", "loglinear").out
    assert "better with the covariates" in " ".join(printed.split())


def test_a_file_needs_just_the_covariates_that_the_model_uses(run):
    run("fit", *PANEL, "--model", "loglinear(terms=[previous, place])", "--out", "m", files=PEOPLE)
    assert "pooled" in run("score", "m", "new.csv", files={"new.csv": "t1,t2,place\na,a,Chur\n"}).err
    assert "no column 'place'" in run("score", "m", "old.csv", files={"old.csv": "t1,t2\na,a\n"}, code=1).err
    assert "place" in run("score", "m", "lines.txt", files={"lines.txt": "a a\n"}, code=1).err
    assert "--covariates place=VALUE" in run("sample", "m", "--length", 2, code=1).err

    assert "does not use the covariates" in run("fit", *PANEL, "--model", "markov", "--out", "m").err
    assert len(run("score", "m", "old.csv").rows) == 1


def test_explain_names_the_covariate_and_writes_a_page(run, tmp_path):
    outcome = run("explain", *PANEL, "--out", "why", files=PEOPLE)
    assert "When place is Sion" in " ".join(outcome.out.split())
    assert "When place is Sion" in (tmp_path / "why" / "index.html").read_text(encoding="utf-8")

import math
import os
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from typer.main import get_command

import seqprob as sp
from seqprob.cli.app import app
from seqprob.io import ReadOptions

NAMES = list(sp.datasets.names())[::20]
NAMES_FILE = {"names.txt": "\n".join(NAMES)}
LOG = "case,activity,at,owner\nNA,open,9,=A1\nNA,END,10,=A1\n007,END,2,bo\n007,check,1.5,bo\n007,open,1,bo\n"
LOG_FLAGS = ("--id", "case", "--symbol", "activity", "--time", "at")
COMMANDS = get_command(app).commands


def fit(run, model, text, *flags, name="train.txt"):
    run("fit", name, "--model", model, "--out", "m.seqprob", *flags, files={name: text})
    return sp.load("m.seqprob")


def spawn(*args, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(sp.__file__).parents[1])} | environment
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, *args], env=environment, **pipes)


def test_help_imports_nothing_slow():
    out, err = spawn("-X", "importtime", "-m", "seqprob", "--help").communicate()
    assert all(command in out.decode() for command in COMMANDS)
    imported = {line.split("|")[-1].strip() for line in err.decode().splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "pyro", "numba", "pandas", "scipy", "matplotlib", "rich", "loky"}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_reading_option_is_a_flag_of_every_command(run, command):
    words = run(command, "--help").out.partition("Reading options:")[2].split()
    assert all(f"--{option.name.replace('_', '-')}" in words for option in fields(ReadOptions))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_each_of_its_flags_is_explained_in_a_sentence(name):
    command = COMMANDS[name]
    texts = {name: command.help} | {flag.name: flag.help for flag in command.params}
    assert [key for key, text in texts.items() if not (text or "").endswith(".")] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_shows_examples_that_parse(run, name):
    examples = run(name, "--help").out.partition("Examples:\n")[2].splitlines()
    assert examples
    for example in examples:
        program, command, *args = shlex.split(example.partition(" > ")[0])
        assert (program, command) == ("seqprob", name)
        COMMANDS[name].make_context(name, args)  # raises for a flag that is unknown, missing or malformed


def test_score_by_hand(run):
    fit(run, "markov(pseudocount=0)", "aa\nbb\n")
    scored = run("score", "m.seqprob", "new.txt", files={"new.txt": "aa\nab\naz\n"})
    assert scored.lines[0] == "sequence,log_prob,tokens,nats_per_token,unknown"
    assert scored.column("log_prob", float) == pytest.approx([math.log(1 / 8), -math.inf, -math.inf])
    assert scored.column("nats_per_token", float)[0] == pytest.approx(math.log(2))
    assert scored.column("unknown", int) == [0, 0, 1]
    assert scored.err.count("Warning: ") == 1 and "'z'" in scored.err.splitlines()[-1]

    first = run("score", "m.seqprob", "new.txt", "--open").rows[0]
    assert (float(first["log_prob"]), first["tokens"]) == (pytest.approx(math.log(1 / 4)), "2")
    tokens = run("score", "m.seqprob", "train.txt", "--tokens")
    assert tokens.column("symbol") == ["a", "a", "END", "b", "b", "END"]
    assert tokens.column("surprise", float) == pytest.approx([math.log(2)] * 6)
    unfinished = run("score", "m.seqprob", "train.txt", "--tokens", "--open")
    assert unfinished.column("sequence", int) == [0, 0, 1, 1]


def test_a_saved_model_reads_files_its_own_way_and_keeps_ids_and_columns(run):
    fit(run, "empirical", LOG, *LOG_FLAGS, name="log.csv")
    scored = run("score", "m.seqprob", "log.csv", "--keep", "owner")
    assert scored.column("id") == ["NA", "007"]
    assert scored.column("owner") == ["'=A1", "bo"]
    assert scored.column("log_prob", float) == pytest.approx([math.log(0.5)] * 2)
    renamed = {"new.csv": LOG.replace("activity", "step")}
    again = run("score", "m.seqprob", "new.csv", "--symbol", "step", "--keep", "owner", files=renamed)
    assert again.out == scored.out
    assert run("score", "m.seqprob", "log.csv", "--tokens").column("symbol")[:3] == ["open", "END", "<END>"]


def test_cells_stay_text_and_kept_columns_replace_none_of_ours(run):
    table = 'word,tokens,=x\n=1+1,7,@a\n"a,""b""",8,-2\n'
    fit(run, "ngram", table, "--column", "word", "--unit", "char", name="t.csv")
    scored = run("score", "m.seqprob", "t.csv", "--keep", "tokens,=x")
    assert scored.column("sequence") == ["'=1+1", 'a,"b"']
    assert (scored.column("tokens"), scored.column("tokens_kept")) == (["5", "6"], ["7", "8"])
    assert scored.column("'=x") == ["'@a", "-2"]
    assert all(value < 0 for value in scored.column("log_prob", float))


def test_flags_can_undo_what_the_model_remembers(run):
    fit(run, "ngram", "Ab\n", "--lowercase")
    assert run("score", "m.seqprob", "train.txt").column("unknown") == ["0"]
    assert run("score", "m.seqprob", "train.txt", "--no-lowercase").column("unknown") == ["1"]
    assert run("sample", "m.seqprob", "-n", 1, "--prefix", "B").out.startswith("b")


def test_sample_passes_every_option_on(run):
    fitted = fit(run, "ngram(n=3)", NAMES_FILE["names.txt"])
    options = {"seed": 4, "prefix": "m", "suffix": "a", "pattern": "[^z]*", "min_length": 4, "max_length": 50}
    options |= {"temperature": 0.9, "top_k": 12, "top_p": 0.95, "max_tries": 9999}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    drawn = run("sample", "m.seqprob", "-n", 30, "--unique", "--exclude", "train.txt", *flags)
    assert drawn.lines == fitted.sample(30, unique=True, exclude=NAMES, **options)
    assert run("sample", "m.seqprob", "-n", 0).out == ""


def test_lists_are_typed_and_printed_with_their_separator(run):
    fit(run, "empirical", "home>my cart\nsearch>home\n", "--separator", ">")
    assert run("sample", "m.seqprob", "-n", 2, "--suffix", "my cart").lines == ["home>my cart"] * 2
    sp.Empirical().fit([["log in", "pay"], ["quit"]]).save("m.seqprob")
    assert run("sample", "m.seqprob", "-n", 1, "--prefix", "log in>pay").lines == ["log in > pay"]
    sp.Empirical().fit([[1, 20], [3]]).save("m.seqprob")
    assert run("sample", "m.seqprob", "-n", 1, "--prefix", "1").lines == ["1 20"]
    assert run("score", "m.seqprob", "new.txt", files={"new.txt": "1 20"}).column("unknown") == ["0"]


def test_samples_of_an_event_log_can_be_scored(run):
    fit(run, "empirical", LOG.replace("open", "open a case"), *LOG_FLAGS, name="log.csv")
    drawn = run("sample", "m.seqprob", "-n", 2, "--unique")
    assert sorted(drawn.lines) == ["open a case > END", "open a case > check > END"]
    from_lines = run("score", "m.seqprob", "drawn.txt", files={"drawn.txt": drawn.out})
    for scored in (from_lines, run("score", "m.seqprob", "log.csv")):
        assert sorted(scored.column("sequence")) == sorted(drawn.lines)
        assert scored.column("log_prob", float) == pytest.approx([math.log(0.5)] * 2)


def test_running_text_is_continued(run):
    fit(run, "markov(pseudocount=0)", "ab\n" * 20, "--format", "text")
    assert "--length" in run("sample", "m.seqprob", code=1).err
    assert run("sample", "m.seqprob", "-n", 2, "--prefix", "b", "--length", 4).out == "b\nab\n\nb\nab\n"
    assert run("next", "m.seqprob", "new.txt", files={"new.txt": "ab\na"}).column("next") == ["b"]


def test_next_by_hand(run):
    fit(run, "empirical", "ab\nab\nab\nacd\nacd\na\nb\n")
    files = {"new.txt": "ac\na\n"}
    steps = run("next", "m.seqprob", "new.txt", files=files)
    assert [(row["sequence"], row["rank"], row["next"]) for row in steps.rows] == [
        ("ac", "1", "d"),
        ("a", "1", "b"),
        ("a", "2", "c"),
        ("a", "3", "END"),
    ]
    assert steps.column("probability", float) == pytest.approx([1, 3 / 6, 2 / 6, 1 / 6])
    whole = run("next", "m.seqprob", "new.txt", "--complete", "--top", 2, files={"new.txt": "a\nbb\n"})
    assert whole.column("completion") == ["ab", "acd", ""]
    assert [float(p) for p in whole.column("probability")[:2]] == pytest.approx([3 / 6, 2 / 6])
    assert "probability zero" in whole.err


def test_an_arpa_file_serves_as_a_model(run):
    fitted = fit(run, "ngram(n=3)", NAMES_FILE["names.txt"])
    run("fit", "train.txt", "--model", "ngram(n=3)", "--out", "m.arpa")
    assert "\\data\\" in Path("m.arpa").read_text()
    assert run("score", "m.arpa", "train.txt").column("log_prob", float) == pytest.approx(
        fitted.log_prob(NAMES)
    )
    assert run("sample", "m.arpa", "--seed", 1).lines == fitted.sample(10, seed=1)
    assert "e.arpa.seqprob" in run("fit", "train.txt", "--model", "empirical", "--out", "e.arpa").err


def test_fit_uses_validation_data_and_min_count(run):
    files = {"t.txt": "abab\nabab\nabz\n", "v.txt": "abab\n"}
    spec = "search(markov, order=[0, 1])"
    said = run(
        "fit", "t.txt", "--model", spec, "--valid", "v.txt", "--min-count", 2, "--out", "m", files=files
    )
    fitted = sp.load("m")
    assert fitted.vocabulary.symbols == ("a", "b")
    assert f"Validation: {-fitted.log_prob('abab') / 5:.4f}" in said.out


def test_describe_says_what_was_understood(run):
    said = " ".join(run("describe", "f.txt", files={"f.txt": "a\na\n\nb\nc\n"}).out.split())
    for fact in (
        "4 sequences, 4 characters (3 distinct)",
        "Duplicates 1",
        "Bound -4.1589",
        "'a' 'b' 'c'",
        "line 3",
    ):
        assert fact in said
    tied = run("describe", "log.csv", *LOG_FLAGS, files={"log.csv": LOG.replace("1.5", "1")})
    assert "007: check open END" in tied.out and "Note" in tied.out and tied.err == ""


def test_text_cannot_style_the_terminal(run):
    said = run("describe", "f.txt", files={"f.txt": "[bold]x[/i] :smile:\n\x1b[31mred\n"}).out
    assert "[bold]x[/i] :smile:" in said and "\\x1b[31mred" in said and "\x1b" not in said


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("compare missing.txt", "missing.txt"),
        ("compare empty.txt", "empty.txt"),
        ("compare one.txt", ""),
        ("compare --unit word", "name the FILE"),
        ("compare names.txt --effort huge", "effort must be"),
        ("compare names.txt --model nope", "no model 'nope'"),
        ("compare names.txt --given names.txt --test names.txt", "--test-given"),
        ("compare names.txt --valid-given names.txt", "--valid;"),
        ("describe names.txt --given one.txt", str(len(NAMES))),
        ("describe names.txt --unit letter", "unit must be"),
        ("fit names.txt --model ngram --out nowhere/m", "Cannot write"),
        ("fit names.txt --model ngram --out ./names.txt", "would replace"),
        ("score names.txt names.txt", "names.txt"),
        ("sample missing.seqprob", "missing.seqprob"),
        ("sample m.seqprob --pattern (", "regular expression"),
        ("next m.seqprob names.txt --top 0", "top must"),
        ("predict m.seqprob names.txt", "seqprob next"),
    ],
)
def test_a_mistake_gets_one_line_on_standard_error(run, args, message):
    sp.Markov().fit(NAMES).save("m.seqprob")
    failed = run(
        *args.split(), files=NAMES_FILE | {"empty.txt": "", "one.txt": "a\n", "log.csv": LOG}, code=1
    )
    assert failed.err.startswith("Error: ") and failed.err.count("\n") == 1
    assert message in failed.err


def test_a_table_with_no_flags_gets_its_columns(run):
    said = run("compare", "log.csv", files={"log.csv": LOG}, code=1).err
    assert "'case', 'activity', 'at', 'owner'" in said


def test_pipes_carry_utf8_in_any_locale_and_may_close_early(run):
    fit(run, "ngram", "zoë\n")
    process = spawn("-m", "seqprob", "score", "m.seqprob", "-", PYTHONIOENCODING="ascii")
    process.stdin.write("zoë\n".encode() * 20_000)
    process.stdin.close()
    assert [process.stdout.readline().decode()[:4] for _ in range(2)] == ["sequ", "zoë,"]
    process.stdout.close()
    assert (process.stderr.read().count(b"\n"), process.wait()) == (3, 0)  # only what was read
    process.stderr.close()


def test_compare_shows_the_study_within_eighty_columns(run):
    models = [
        "--model",
        "trigram=ngram(n=3)",
        "--model",
        "mixture([markov(order=0), ngram(n=2, discount=0.5)])",
    ]
    models += ["--model", "huge=hmm(states=10000000)"]
    said = run("compare", "names.txt", *models, "--seed", 3, "--n-jobs", 1, files=NAMES_FILE)
    results = sp.load_results("seqprob-report")
    assert said.lines[0].startswith(f"Read names.txt: {len(NAMES)} sequences")
    row = next(line for line in said.lines if line.lstrip().startswith("trigram"))
    assert f"{results.table.loc['trigram', 'nats_per_token']:.3f}" in row
    assert results.findings.query("claim == 'recommended'")["sentence"].item() in " ".join(said.out.split())
    assert "huge was not fitted" in said.out and f"Samples from {results.recommended_name}" in " ".join(
        said.out.split()
    )
    assert max(map(len, said.lines)) <= 80 and "…" not in said.out
    assert Path(said.lines[-1].removeprefix("Report: ")).is_file()
    assert results.run["seed"] == 3
    assert all(line.startswith("Warning: ") for line in said.err.splitlines())  # no progress off a terminal


def test_a_flag_that_is_typed_twice_is_not_dropped_in_silence(run):
    table = {"t.csv": "word,a,b\nanna,x,u\nbob,y,v\n"}
    said = run("describe", "t.csv", "--column", "word", "--given", "a", "--given=b", files=table)
    assert "only the last, 'b', is used" in said.err and "--covariates" in said.err
    assert "--column takes one value" in run("describe", "t.csv", "--column", "a", "--column", "word").err
    assert run("describe", "t.csv", "--column", "word", "--lowercase", "--no-lowercase").err == ""


def test_a_failed_check_reaches_the_terminal_and_its_advice_works(run):
    rng = np.random.default_rng(0)
    lines = ["".join(row) + end for row in rng.choice(list("ACGT"), (40, 150)) for end in "ACG"]
    args = "compare", "dna.txt", "--model", "ngram(n=9)", "--model", "markov"
    said = " ".join(run(*args, files={"dna.txt": "\n".join(lines)}).out.split())
    assert "The check near_copies failed" in said and "(--split similarity)" in said
    assert "near_copies" not in run(*args, "--split", "similarity", "--similarity", 0.9).out

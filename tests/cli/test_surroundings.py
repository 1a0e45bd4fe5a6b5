"""The commands amid closed pipes, Ctrl-C, full disks and the user's own files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import seqprob as sp
from seqprob.cli import app

WORDS = {"words.txt": "abab\nababab\naab\nabb\n\n" * 10}  # the blank lines draw a warning
posix = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX pipes, signals or limits.")


def python(*args, cwd, **environment):
    paths = os.pathsep.join([str(cwd), str(Path(sp.__file__).parents[1])])
    environment = os.environ | {"PYTHONPATH": paths} | environment
    return subprocess.run([sys.executable, *args], cwd=cwd, env=environment, capture_output=True, text=True)


@posix
@pytest.mark.parametrize(
    ("command", "written"),
    [
        ("compare words.txt --model markov --n-jobs 1 --refit m.seqprob", "m.seqprob"),
        ("explain words.txt --out why", "why/index.html"),
        ("fit words.txt --model markov --out m.seqprob", "m.seqprob"),
    ],
)
def test_files_are_written_though_nobody_reads_the_output(run, monkeypatch, command, written):
    pipes = [os.pipe(), os.pipe()]
    for reader, _ in pipes:
        os.close(reader)
    with open(pipes[0][1], "w") as out, open(pipes[1][1], "w", 1) as err, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", out)
        patch.setattr(sys, "stderr", err)
        run(*command.split(), files=WORDS)
    assert Path(written).is_file()


def test_explain_refuses_a_studys_folder_before_it_explains(run, monkeypatch):
    monkeypatch.setattr(sp, "explain", None)
    said = run("explain", "words.txt", "--out", "s", files=WORDS | {"s/results.study": ""}, code=1)
    assert "holds a stored study" in said.err


def test_a_model_that_cannot_be_arpa_replaces_no_file_of_another_name(run):
    files = WORDS | {"m.arpa.seqprob": "mine"}
    assert (
        "m.arpa.2.seqprob"
        in run("fit", "words.txt", "--model", "empirical", "--out", "m.arpa", files=files).out
    )
    assert Path("m.arpa.seqprob").read_text() == "mine"
    assert sp.load("m.arpa.2.seqprob").log_prob("aab") == pytest.approx(-1.386, abs=0.001)


def test_a_model_replaces_no_file_of_the_folder_that_it_reads(run):
    files = {"data/a.txt": "ab\n", "data/b.txt": "ba\n"}
    assert (
        "is the data"
        in run("fit", "data", "--model", "markov", "--out", "data/a.txt", files=files, code=1).err
    )
    assert Path("data/a.txt").read_text() == "ab\n"


def test_patterns_are_not_expanded_on_windows(monkeypatch):
    options = {}
    monkeypatch.setattr("typer.core._main", lambda *_, **given: options.update(given))
    app.main()
    assert options["windows_expand_args"] is False


@posix
@pytest.mark.parametrize("module", ["numpy", "typer"])
def test_ctrl_c_during_import_ends_the_command_quietly_but_reaches_a_program(tmp_path, module):
    (tmp_path / f"{module}.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/seqprob").write_text("from seqprob.cli import main; main()")
    for command in (["-m", "seqprob"], ["bin/seqprob"]):
        ended = python(*command, "--help", cwd=tmp_path)
        assert (ended.returncode, ended.stderr) == (130, "")
    assert "KeyboardInterrupt" in python("-c", "import seqprob.cli", cwd=tmp_path).stderr


@posix
def test_a_full_cache_of_compiled_code_neither_fails_nor_serves_old_code(tmp_path):
    def answer(source, before="pass"):
        (tmp_path / "loop.py").write_text(
            f"from seqprob.utils.compiled import kernel\n@kernel\ndef f(x): return {source}"
        )
        program = f"import resource, loop; {before}; print(loop.f(1))"
        ended = python("-B", "-c", program, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
        assert ended.stderr == ""
        return int(ended.stdout)

    assert answer("x + 1") == 2
    index, code = (next(tmp_path.rglob(pattern)).stat().st_size for pattern in ("*.nbi", "*.nbc"))
    room = (index + code) // 2  # for the index, but not for the code
    assert index < room < code
    full = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    # The second call finds what the failed attempt to store left behind.
    again = "loop.f(1); import importlib; importlib.reload(loop)"
    assert answer("x + 100", f"{full}; {again}") == 101

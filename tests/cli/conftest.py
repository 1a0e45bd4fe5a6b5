import csv
import io
from dataclasses import dataclass
from pathlib import Path

import pytest

from seqprob.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def lines(self):
        return self.out.splitlines()

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    def column(self, name, kind=str):
        return [kind(row[name]) for row in self.rows]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder, after writing `files` there, and expect the exit status `code`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*args, files=(), code=0):
        for name, text in dict(files).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text.encode())
        with pytest.raises(SystemExit) as stopped:
            main(list(map(str, args)))
        outcome = Outcome(stopped.value.code, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run

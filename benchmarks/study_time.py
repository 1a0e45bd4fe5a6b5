"""How soon do the commands answer, how long do they take and how much memory, beside another version's?

    git archive REVISION | tar -x -C FOLDER
    python benchmarks/study_time.py --data DATA --release FOLDER [ROW ...]

Each row runs the same command in both, in a new process and with a report. Without --release, only this
version runs. DATA has names/, and the files of loglinear.py. Run a row once beforehand, so that numba's
kernels are compiled.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

NAMES = "names/train.txt --valid {data}/names/valid.txt --test {data}/names/test.txt"
MVAD = "traminer/mvad.csv --columns Jul.93:Jun.99"
SEPSIS = "eventlogs/sepsis.csv --id case:concept:name --symbol concept:name --time time:timestamp"
COVARIATES = f"{MVAD} --covariates male,catholic,Grammar,gcse5eq"
TICKETS = "--id case --symbol activity --time time --covariates priority,channel"
ROWS = {
    "demo": f"compare {{tickets}} {TICKETS} --effort quick",
    "explain": f"explain {{data}}/{COVARIATES}",
    "mvad": f"compare {{data}}/{MVAD}",
    "sepsis": f"compare {{data}}/{SEPSIS}",
    "biofam": "compare {data}/traminer/biofam.csv --columns a15:a30",
    "mvad-covariates": f"compare {{data}}/{COVARIATES}",
    "names-quick": f"compare {{data}}/{NAMES} --effort quick",
    "finch": "compare {data}/song/finch.txt",
    "names": f"compare {{data}}/{NAMES}",
}


class Run(NamedTuple):
    first: float  # seconds until the explanation and a first-order chain are both printed
    seconds: float
    memory: float  # GB: the peak of all its processes together
    loss: float  # the lowest test loss, in nats per token


def run(source: Path, arguments: list[str], out: Path) -> Run:
    unset = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "OMP_NUM_THREADS")
    environment = {k: v for k, v in os.environ.items() if k not in unset} | {"PYTHONPATH": str(source)}
    command = [sys.executable, "-m", "seqprob", *arguments, "--out", str(out)]
    started, peak, lines = time.perf_counter(), 0, []
    process = psutil.Popen(command, cwd=out.parent, env=environment, stdout=subprocess.PIPE, text=True)

    def read() -> None:
        lines.extend((time.perf_counter() - started, line) for line in process.stdout)

    (reader := threading.Thread(target=read)).start()
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(recursive=True))))
        time.sleep(0.2)
    seconds = time.perf_counter() - started
    reader.join()
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed in {source}.")
    with (out / "table.csv").open(encoding="utf-8-sig") as file:
        losses = [float(loss) for row in csv.DictReader(file) if (loss := row.get("nats_per_token"))]
    return Run(first_findings(lines), seconds, peak / 1e9, min(losses, default=float("nan")))


def first_findings(lines: list[tuple[float, str]]) -> float:
    """The explanation is the first text that is neither what was read nor the line of a row."""
    explained = next(at for at, line in lines if line.strip() and not line.startswith(("Read ", " ", "[")))
    return max(explained, next((at for at, line in lines if "markov-1" in line), 0))


def cells(own: Run, other: Run | None) -> list[str]:
    shown = [f"{own.first:.1f} s", f"{own.seconds:.1f} s", f"{own.memory:.2f} GB", f"{own.loss:.4f}"]
    if other is None:
        return shown
    ratios = own.first / other.seconds, own.seconds / other.seconds, own.memory / other.memory
    theirs = [f"{other.seconds:.1f} s"] * 2 + [f"{other.memory:.2f} GB"]
    compared = [f"{a}, {ratio:.2f} of {b}" for a, ratio, b in zip(shown, ratios, theirs, strict=False)]
    return [*compared, f"{shown[-1]} against {other.loss:.4f}"]


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("rows", nargs="*", default=ROWS, metavar="ROW", help=f"of {', '.join(ROWS)}")
    flags.add_argument("--data", type=Path, required=True)
    flags.add_argument("--release", type=Path)
    flags.add_argument("--one-split", action="store_true", help="no folds here, so that the losses compare")
    args = flags.parse_args()
    if unknown := set(args.rows) - set(ROWS):
        flags.error(f"there is no row {min(unknown)}")
    print("| Work | First findings | Whole time | Peak memory | Best loss |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        import seqprob as sp

        sp.datasets.tickets(tickets := Path(folder, "tickets.csv"))
        for name in args.rows:
            words = [word.format(data=args.data.resolve(), tickets=tickets) for word in ROWS[name].split()]
            other = args.release and run(args.release.resolve(), words, Path(folder, f"{name}-release"))
            words += ["--folds", "1"] if args.one_split and words[0] == "compare" else []
            own = run(Path(__file__).resolve().parents[1], words, Path(folder, name))
            print("|", " | ".join([name, *cells(own, other)]), "|", flush=True)

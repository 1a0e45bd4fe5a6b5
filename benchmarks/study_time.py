"""How long is the default study beside an earlier release's, and how good is its best model?

    git archive RELEASE | tar -x -C FOLDER
    python benchmarks/study_time.py --data DATA --release FOLDER

Both get the same three parts, in a new process, and write a report. The release needs joblib.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import seqprob as sp

SETS = ("Names", "Sepsis", "mvad", "Finch")
STUDY = """
import json, sys
import seqprob as sp
if __name__ == "__main__":
    parts, unit, end, out, n_jobs = json.load(sys.stdin)
    train, valid, test = (sp.Corpus(part, unit=unit, end=end) for part in parts)
    sp.compare(train, valid=valid, test=test, out=out, n_jobs=n_jobs)
"""


def parts_of(data: Path, name: str) -> list[sp.Corpus]:
    if name == "Names":
        return [sp.read(data / "names" / f"{part}.txt") for part in ("train", "valid", "test")]
    from loglinear import SETS

    file, options = SETS[name]
    return sp.read(data / file, **options).split(seed=0)


def study(source: Path, parts: list[sp.Corpus], n_jobs: int | None) -> tuple[float, dict]:
    """The seconds that it takes, and each row's validation and test loss."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as out:
        given = json.dumps([[list(part) for part in parts], parts[0].unit, parts[0].end, out, n_jobs])
        environment, started = os.environ | {"PYTHONPATH": str(source)}, time.perf_counter()
        subprocess.run(
            [sys.executable, "-c", STUDY], input=given, text=True, cwd=out, env=environment, check=True
        )
        seconds, table = time.perf_counter() - started, pd.read_csv(Path(out, "table.csv"), index_col=0)
    tokens = (parts[1].lengths + parts[1].end).sum()
    return seconds, table.assign(valid=-table["valid_ll"] / tokens)[
        ["valid", "nats_per_token", "fit_seconds"]
    ]


if __name__ == "__main__":
    flags = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    flags.add_argument("sets", nargs="*", default=SETS)
    flags.add_argument("--data", type=Path, required=True, help="with names/, and the files of loglinear.py")
    flags.add_argument("--release", type=Path, required=True)
    flags.add_argument("--n-jobs", type=int)
    args = flags.parse_args()
    for name in args.sets:
        parts = parts_of(args.data, name)
        (before, old), (now, new) = (
            study(source.resolve(), parts, args.n_jobs)
            for source in (args.release, Path(__file__).parents[1])
        )
        print(new.join(old.add_suffix(" before")).round(4).to_string())
        print(f"{name}: {now:.0f} s against {before:.0f} s, {now / before:.2f} of it\n", flush=True)

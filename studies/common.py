"""What every study script shares: its flags, and the writing of its folder."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import loky
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import seqprob as sp
from seqprob.metrics.accuracy import overlap_scores

REPORTS = Path(__file__).parent.parent / "reports"
NAMES = (
    "a folder with train.txt, valid.txt and test.txt, a name a line: the distinct names of names.txt in "
    "github.com/karpathy/makemore (US Social Security Administration), sorted by SHA-256 and cut 80/10/10"
)


def parser(name: str, about: str | None, data: str | None = None) -> argparse.ArgumentParser:
    """The common flags. `data` says what `--data` holds and where it is published."""
    flags = argparse.ArgumentParser(description=about)
    flags.add_argument("--quick", action="store_true", help="a small run on shipped or generated data")
    flags.add_argument(
        "--out", type=Path, help=f"where to write (default: reports/{name}, or build/ if quick)"
    )
    flags.add_argument("--n-jobs", type=int, help="how many fits run at once (default: a fit a core)")
    flags.set_defaults(name=name)
    if data:
        flags.add_argument("--data", type=Path, metavar="DIR", help=data)
        flags.set_defaults(data_help=data)
    return flags


def arguments(flags: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the flags and make the output folder. A quick run never overwrites a committed report."""
    args = flags.parse_args()
    if "data" in args and not args.quick and args.data is None:
        flags.error(f"give --quick, or --data DIR: {args.data_help}")
    if args.out is None:
        args.out = (REPORTS.with_name("build") if args.quick else REPORTS) / args.name
    if args.quick:
        args.n_jobs = 1  # starting workers would take longer than the fits
    args.out.mkdir(parents=True, exist_ok=True)
    sns.set_theme(style="whitegrid", palette="colorblind", rc={"text.parse_math": False})
    return args


def in_parallel(function: Callable, cases: Sequence[tuple], n_jobs: int | None) -> list:
    """The function's result for each tuple of arguments, from a process a core with one thread each."""
    if n_jobs == 1:
        return [function(*case) for case in cases]
    executor = loky.get_reusable_executor(None if n_jobs == -1 else n_jobs, env={"OMP_NUM_THREADS": "1"})
    return list(executor.map(function, *zip(*cases, strict=True)))


def name_parts(args: argparse.Namespace) -> list[sp.Corpus]:
    """Training, validation and test names."""
    if args.quick:
        return sp.datasets.names()[::10].split(seed=0)
    return [sp.read(args.data / f"{part}.txt") for part in ("train", "valid", "test")]


def find(folder: Path, name: str) -> Path:
    """The file of this name, or its gzipped form."""
    return next(folder.glob(f"{name}.gz"), folder / name)


def lead_over(results: sp.Results, name: str, other: str, groups: list | None = None) -> tuple[float, float]:
    """Nats per test sequence by which one model beats another, and the paired standard error."""
    gains = results.scores[name] - results.scores[other]
    totals = (gains - gains.mean()).groupby(list(groups or range(len(gains)))).sum()
    return gains.mean(), totals.std() * len(totals) ** 0.5 / len(gains)


def bleu(outputs: list[str], references: list[list[str]], unit: str) -> float:
    """BLEU as a study computes it. Each output has a list of references."""
    return overlap_scores(outputs, references, unit)["bleu"]


def bleu_signatures(results: sp.Results) -> str:
    """A sentence that says how BLEU and chrF were computed."""
    return "sacrebleu's signatures are `{bleu}` for BLEU and `{chrf}` for chrF.".format(
        **results.run["signatures"]
    )


def save_figure(drawn: Axes | Figure, out: Path, name: str, caption: str) -> str:
    """Write `name.png`, and return the Markdown that shows it."""
    figure = drawn.figure
    assert isinstance(figure, Figure)
    for ax in figure.axes:
        if ax.get_xscale() == "log":  # its own labels are TeX, which is turned off for the data's sake
            ax.xaxis.set_major_formatter("{x:,g}")
            ax.xaxis.set_minor_formatter("")
    figure.savefig(out / f"{name}.png", dpi=80, bbox_inches="tight")
    plt.close(figure)
    return f"![{caption}]({name}.png)"


def learning_figure(results: sp.Results, out: Path) -> str:
    shown = save_figure(sp.figures.learning_curves(results), out, "learning", "Loss during training")
    return f"{shown}\n\nSolid lines are the validation loss, and dotted ones the training loss."


def write_report(out: Path, title: str, blocks: list[str], table: pd.DataFrame) -> None:
    """Write `report.md` from Markdown blocks, and `table.csv`."""
    (out / "report.md").write_text("\n\n".join([f"# {title}", *blocks]) + "\n", encoding="utf-8")
    table.to_csv(out / "table.csv", index=any(table.index.names), float_format="%.6g")
    print(f"Wrote {out / 'report.md'}")


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    """A table whose cells stay text."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return "" if pd.isna(value) else f"{value:z,.{0 if abs(value) >= 1000 else digits}f}"
        text = " ".join(str(value).split())
        return "".join(f"\\{mark}" if mark in "\\|<>*`$[]" else mark for mark in text)

    table = table.reset_index(drop=not any(table.index.names))
    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)

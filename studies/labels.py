"""A label for a sequence, or for each of its steps: speakers, the language of surnames, parts of speech."""

from pathlib import Path

import pandas as pd
from common import arguments, find, markdown, parser, write_report

import seqprob as sp

DATA = (
    "a folder with frames/ (japanese_vowels_train.npz and _test.npz: Kudo, Toyama and Shimbo 1999, in the "
    "UCI archive), surnames/ (a file a language, from github.com/spro/practical-pytorch) and ud_partut/ "
    "(train, dev and test.conllu of github.com/UniversalDependencies/UD_English-ParTUT, by Bosco and "
    "Sanguinetti)"
)
Task = tuple[list[sp.Corpus], dict[str, sp.Model]]


def real_tasks(folder: Path) -> dict[str, Task]:
    vowels, unheard = (
        sp.read(folder / "frames" / f"japanese_vowels_{part}.npz") for part in ("train", "test")
    )
    surnames = sp.read(folder / "surnames", unit="label").distinct()
    # A name that several languages list stays on one side of the split.
    surnames = sp.Corpus(surnames, given=surnames.given, given_unit="char", groups=surnames.given)
    generative = sp.Classifier(generative=sp.Search(sp.NGram(discount="tuned"), n=[2, 3, 4, 5]))
    treebank = [sp.read(find(folder / "ud_partut", f"{part}.conllu")) for part in ("train", "dev", "test")]
    return {
        "speaker of a vowel": ([*vowels.split([0.9, 0.1], seed=0), unheard], {"classifier": sp.Classifier()}),
        "language of a surname": (
            surnames.split(seed=0),
            {"classifier": sp.Classifier(), "n-grams": generative},
        ),
        "part of speech": (treebank, {"tagger": sp.Tagger()}),
    }


def generated_tasks() -> dict[str, Task]:
    models = {"clip": sp.Classifier(), "frame": sp.Tagger()}
    return {
        f"move in a {labels}": (
            sp.datasets.clips(80, labels=labels).split(seed=0),
            {"cnn": model.shortened(0.05)},
        )
        for labels, model in models.items()
    }


def main() -> None:
    args = arguments(parser("labels", __doc__, DATA))
    tables, findings = {}, []
    for task, ((train, valid, test), models) in (
        generated_tasks() if args.quick else real_tasks(args.data)
    ).items():
        results = sp.compare(train, valid=valid, test=test, models=models, n_jobs=args.n_jobs)
        table = tables[task] = results.table[["accuracy", "nats_per_token", "fit_seconds"]].copy()
        for name in models:
            pairs = zip(results.fitted[name].greedy(given=test.given), test, strict=True)
            labels = (
                pairs
                if test.unit == "label"
                else (p for pair in pairs for p in zip(*map(steps, pair), strict=True))
            )
            table.loc[name, "greedy_accuracy"] = pd.Series([guess == truth for guess, truth in labels]).mean()
        best = results.best_name
        findings.append(
            f"- **{task.capitalize()}**, {len(train):,} training sequences: the best model on validation "
            f"data ({best}) is right on {table['accuracy'][best]:.1%} of {test.lengths.sum():,} test "
            f"labels, against {table['accuracy']['input-blind']:.1%} with no input."
        )
    table = pd.concat(tables, names=["task"])
    method = "Networks have their default settings and one thread. `accuracy` is that of a beam of 5."
    write_report(args.out, "Labels", ["\n".join(findings), method, markdown(table)], table)


def steps(tags: str | list[str]) -> list[str]:
    return tags.split() if isinstance(tags, str) else tags


if __name__ == "__main__":
    main()

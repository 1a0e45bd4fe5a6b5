"""How much does a picture say about its caption, through a small CNN and through a pretrained encoder?"""

import csv
import zipfile
from pathlib import Path

import pandas as pd
from common import (
    arguments,
    bleu,
    bleu_signatures,
    find,
    lead_over,
    learning_figure,
    markdown,
    parser,
    write_report,
)
from PIL import Image

import seqprob as sp

DATA = (
    "a folder with images.zip and captions.tsv (columns image, split, caption): Flickr8k "
    "(Hodosh, Young and Hockenmaier 2013), at hockenmaier.cs.illinois.edu/8k-pictures.html"
)
BLIND = "input-blind"  # the row that `compare` adds: the best model's decoder, fitted without the pictures


def flickr(folder: Path) -> list[sp.Corpus]:
    rows = pd.read_csv(find(folder, "captions.tsv"), sep="\t", quoting=csv.QUOTE_NONE, keep_default_na=False)
    with zipfile.ZipFile(folder / "images.zip") as archive:
        names = (name for name in archive.namelist() if name.endswith(".jpg"))
        pictures = {Path(name).name: Image.open(archive.open(name)).convert("RGB") for name in names}
    # Punctuation is dropped, as is usual for this data: a closing full stop would flatter BLEU.
    rows["caption"] = rows["caption"].str.lower().str.findall(r"\w+(?:['-]\w+)*").str.join(" ")
    parts = (rows[rows["split"] == split] for split in ("train", "dev", "test"))
    return [
        sp.Corpus(
            part["caption"], unit="word", given=[pictures[i] for i in part["image"]], groups=part["image"]
        )
        for part in parts
    ]


def main() -> None:
    args = arguments(parser("captions", __doc__, DATA))
    if args.quick:
        train, valid, test = sp.datasets.shapes(100).split(seed=0)
        models = {"small CNN": sp.Captioner().shortened(0.05)}
    else:
        train, valid, test = flickr(args.data)
        models = {"small CNN": sp.Captioner()}
        for inject in "input", "state":
            models[f"ResNet-50 as {inject}"] = sp.Captioner(inject, encoder="microsoft/resnet-50")
    # In one process, so that each picture's features are computed once.
    results = sp.compare(train, valid=valid, test=test, models=models, min_count=3, n_jobs=1)

    rows = pd.Series(range(len(test))).groupby(list(test.groups or range(len(test)))).agg(list)
    pictures, references = [test.given[own[0]] for own in rows], [[test[row] for row in own] for own in rows]
    table = results.table[["nats_per_token", "fit_seconds", "chrf", "bleu"]].copy()
    findings = []
    for name in table.index.drop(BLIND):
        greedy = results.fitted[name].greedy(given=pictures, max_length=40)
        gain, error = lead_over(results, name, BLIND, test.groups)
        table.loc[name, "greedy_bleu"] = bleu(greedy, references, test.unit)
        table.loc[name, ["gain", "gain_se"]] = gain, error
        worth = "the picture is worth" if gain > 2 * error else "no gain from the picture can be detected:"
        findings.append(
            f"- **{name}**: {worth} {gain:.2f} ± {error:.2f} nats a caption. "
            f"BLEU-4 is {table['bleu'][name]:.1f} with a beam of 5, and "
            f"{table['greedy_bleu'][name]:.1f} greedily."
        )
    blocks = [
        f"{len(train):,} captions train each model on one thread, and {len(test):,} captions of "
        f"{len(pictures):,} pictures test it. Text is in lower case with no punctuation, and words seen "
        "fewer than three times are unknown. Gains are over the input-blind model, which is the same "
        "decoder without the picture, ± one standard error, clustered by picture.",
        "\n".join(findings),
        markdown(table),
        bleu_signatures(results),
        learning_figure(results, args.out),
    ]
    write_report(args.out, "Captions", blocks, table)


if __name__ == "__main__":
    main()

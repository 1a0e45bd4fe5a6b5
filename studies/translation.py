"""German to English: a context vector, attention or a Transformer? What do greedy and beam search miss?"""

import warnings

import pandas as pd
from common import arguments, bleu, bleu_signatures, find, learning_figure, markdown, parser, write_report

import seqprob as sp

DATA = (
    "a folder with train, val and test2016, each as .de and .en, tokenised and in lower case: Multi30k "
    "(Elliott, Frank, Sima'an and Specia 2016), at github.com/multi30k/dataset"
)
EXACT_INPUTS, EXACT_NODES = 200, 3000


def search_errors(fitted: sp.SequenceDistribution, test: sp.Corpus, longest: int) -> pd.DataFrame:
    """Each search's BLEU, and how often it misses an output that the model finds more probable."""
    given = {"given": test.given, "max_length": longest}
    outputs = {"greedy": fitted.greedy(**given)}
    for name, penalty in ("beam 5", 0), ("beam 5, per token", 1):
        outputs[name] = [beam[0][0] for beam in fitted.beam_search(5, length_penalty=penalty, **given)]
    scores = pd.DataFrame({name: fitted.log_prob(own, given=test.given) for name, own in outputs.items()})

    inputs = test.given[:EXACT_INPUTS]
    exact = fitted.most_likely(given=inputs, max_length=longest, max_nodes=EXACT_NODES)
    best = scores[: len(inputs)].assign(exact=[found[0][1] for found in exact]).max(axis=1)
    rows = {
        name: {
            "bleu": bleu(own, [[reference] for reference in test], test.unit),
            "mean log-probability": scores[name].mean(),
            "share beaten": (scores[name][: len(best)] < best - 1e-3).mean(),
        }
        for name, own in outputs.items()
    }
    return pd.DataFrame(rows).T.rename_axis("search")


def main() -> None:
    args = arguments(parser("translation", __doc__, DATA))
    models = {name: sp.EncoderDecoder(name) for name in ("context", "attention", "transformer")}
    if args.quick:
        train, valid, test = sp.datasets.dates(100).split(seed=0)
        models = {name: model.shortened(0.02) for name, model in models.items()} | {"input-blind": sp.NGram()}
    else:
        models["input-blind"] = sp.RNN(epochs=5)
        train, valid, test = (
            sp.read(find(args.data, f"{part}.en"), given=find(args.data, f"{part}.de"), unit="word")
            for part in ("train", "val", "test2016")
        )
    results = sp.compare(train, valid=valid, test=test, models=models, min_count=2, n_jobs=args.n_jobs)
    table = results.table[["nats_per_token", "gap", "gap_se", "bleu", "chrf", "fit_seconds"]]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sp.SeqprobWarning)
        best = results.table.loc[["context", "attention", "transformer"], "valid_ll"].idxmax()
        searches = search_errors(results.fitted[best], test, int(train.lengths.max()) + 10)
    limits = [str(warning.message) for warning in caught if "max_nodes" in str(warning.message)]
    blocks = [
        f"{len(train):,} pairs train each translator with its default settings on one thread, and "
        f"{len(test):,} test it. Symbols seen once are unknown. BLEU and chrF are those of a beam of 5, "
        "ranked per token.",
        results.verdict,
        markdown(table),
        bleu_signatures(results),
        learning_figure(results, args.out),
        "## Greedy against beam search",
        f"With the {best} model, which is the best on validation data, greedy search misses a more probable "
        f"output for {searches['share beaten']['greedy']:.0%} of the first {min(len(test), EXACT_INPUTS)} "
        f"test inputs, and a beam of 5 for {searches['share beaten']['beam 5']:.0%}. The reference is "
        "`most_likely`. " + " ".join(limits),
        markdown(searches),
    ]
    write_report(args.out, "Translation", blocks, table)


if __name__ == "__main__":
    main()

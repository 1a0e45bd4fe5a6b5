"""War and Peace by character: an n-gram against four small networks, and one that is trained for longer."""

import textwrap

from common import arguments, find, learning_figure, markdown, parser, write_report

import seqprob as sp

DATA = "a folder with input.txt: the novel in English, as at cs.stanford.edu/people/karpathy/char-rnn"
PROMPT = "The old prince looked at "
LONG = "larger LSTM"


def quoted(text: str) -> str:
    return textwrap.indent(text, "    ", lambda line: True)


def samples_in_training(train: sp.Corpus, stages: list[int], hidden: int) -> list[str]:
    blocks = []

    def watch(step: int, fitted: sp.SequenceDistribution) -> None:
        if step in stages:
            blocks.extend([f"After {step:,} steps:", quoted(fitted.sample(1, seed=0, length=240)[0])])

    epochs = 1.02 * stages[-1] * 16 * 64 / train.lengths.sum()
    settings = {"batch_size": 16, "window": 64, "epochs": epochs, "early_stopping": False}
    sp.RNN(hidden=hidden, layers=1, evaluate_every=stages[0], callback=watch, **settings).fit(train)
    return blocks


def main() -> None:
    args = arguments(parser("war_and_peace", __doc__, DATA))
    if args.quick:
        book, prompt = sp.Corpus([" ".join(sp.datasets.names()[::6])], end=False), "ann"
        hidden, epochs, longer, stages = 16, 1, 2, [2, 4]
    else:
        book, prompt = sp.read(find(args.data, "input.txt"), format="text"), PROMPT
        hidden, epochs, longer, stages = 256, 2, 7, [100, 500, 1200, 2000]
    train, valid, test = book.split([0.8, 0.1, 0.1])
    models = {
        "n-gram": sp.Search(sp.NGram(), n=[5, 7, 9, 12, 20]),
        "vanilla RNN": sp.RNN("vanilla", hidden, layers=1, epochs=epochs),
        "LSTM": sp.RNN("lstm", hidden, layers=1, epochs=epochs),
        "GRU": sp.RNN("gru", hidden, layers=1, epochs=epochs),
        "Transformer": sp.Transformer(hidden // 2, layers=2, epochs=epochs),
        LONG: sp.RNN("lstm", hidden * 11 // 8, layers=2, epochs=longer),
    }
    threads = 1 if args.quick else 2  # one fit takes most of the time
    results = sp.compare(train, valid=valid, test=test, models=models, n_jobs=args.n_jobs, threads=threads)
    table = results.table[
        ["nats_per_token", "gap", "gap_se", "copied_run", "parameters", "fit_seconds", "settings"]
    ]
    completion = {"prefix": prompt, "length": len(prompt) + 200}
    blocks = [
        f"The text has {book.lengths.sum():,} characters, cut 80/10/10 in order. Four small networks "
        f"train for {epochs} epochs each, which shows how soon each kind learns, and not how far it can go. "
        f"The {LONG} has two layers and trains for {longer} epochs. Every fit has two threads.",
        "Karpathy, Johnson and Fei-Fei (2015) are quoted, second-hand, at 1.077 nats for a GRU and 1.195 for "
        "a 20-gram; their text ends each line with two characters, where this one has one.",
        results.verdict,
        markdown(table),
        "`copied_run` is the mean length of the stretches that a model's samples share with the training "
        f"text. The test text's own is {results.table['holdout_copied_run'].iloc[0]:.1f}.",
        learning_figure(results, args.out),
        "## An LSTM's samples as it learns",
        *samples_in_training(train, stages, hidden),
        f"## A prompt, completed by the best model on validation data ({results.best_name})",
        "Greedily:",
        quoted(results.best.greedy(**completion)),
        "By sampling at temperature 0.7:",
        quoted(results.best.sample(1, seed=0, temperature=0.7, **completion)[0]),
    ]
    write_report(args.out, "War and Peace", blocks, table)


if __name__ == "__main__":
    main()

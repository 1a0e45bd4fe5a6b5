"""Characters, words and a pretrained model's subwords, side by side on one small text."""

import math
import warnings

from common import arguments, find, markdown, parser, write_report

import seqprob as sp

DATA = "a folder with input.txt: Tiny Shakespeare, from github.com/karpathy/char-rnn"
CHARACTERS = 200_000


def unspelled_bits(train: sp.Corpus, test: sp.Corpus) -> float:
    """The figure that looks comparable, and is not."""
    words = sp.Corpus(train, unit="word")
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):  # unknown words are the point
        fitted = sp.NGram(n=3).fit(words, vocabulary=sp.Vocabulary.from_corpus(words, min_count=500))
        return -fitted.log_prob(test[0]) / len(test[0]) / math.log(2)


def main() -> None:
    flags = parser("tokens", __doc__, DATA)
    flags.add_argument("--pretrained", default="distilbert/distilgpt2", help="not used with --quick")
    args = arguments(flags)
    models = {
        "char-ngram": sp.Search(sp.NGram(), n=[4, 6, 8]),
        "word-ngram": sp.Tokenised(sp.NGram(n=3)),
        "word-ngram-500": sp.Tokenised(sp.NGram(n=3), min_count=500),
        "word-and-mark-ngram": sp.Tokenised(sp.NGram(n=3), token=r" ?\w+|\W"),
    }
    if args.quick:
        text = " ".join(sp.datasets.names()[::10])
    else:
        text = sp.read(find(args.data, "input.txt"), format="text")[0][:CHARACTERS]
        models["char-lstm"] = sp.RNN(hidden=128, layers=1)
        models["pretrained"] = sp.Pretrained(args.pretrained)
    train, valid, test = sp.Corpus([text], end=False).split([0.9, 0.05, 0.05])
    results = sp.compare(train, valid=valid, test=test, models=models, n_jobs=args.n_jobs)
    table = results.table[["bits_per_token", "nats_per_token", "gap", "gap_se", "parameters", "settings"]]
    blocks = [
        f"The text has {len(text):,} characters, cut 90/5/5 in order. A token in the table is a character, "
        "whatever the model predicts, so every row gives a probability to the same string.",
        markdown(table),
        "`word-and-mark-ngram` makes each mark of punctuation a token, and joins a space to the next word.",
        "With `min_count=500` nearly every word is unknown. Dividing that word model's own loss by the "
        f"number of characters gives {unspelled_bits(train, test):.2f} bits, since it pays only for saying "
        "so. In the table it pays for the spelling too.",
        "## The study's verdict",
        results.verdict,
    ]
    write_report(args.out, "Characters, words and subwords", blocks, table)


if __name__ == "__main__":
    main()

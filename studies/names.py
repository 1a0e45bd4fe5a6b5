"""Markov chain, trigram, HMM, Bayesian variants, three networks and a blend: which explains first names?

The data is the shipped list of first names from the 1990 US Census.
"""

from common import arguments, parser

import seqprob as sp


def main() -> None:
    args = arguments(parser("names", __doc__))
    names = sp.datasets.names()
    ngram = sp.Search(sp.NGram(discount="tuned"), n=[4, 5, 6, 8])
    models = {
        "empirical": sp.Empirical(),
        "Markov chain": sp.Markov(order=1),
        "trigram": sp.NGram(n=3),
        "n-gram": ngram,
        "HMM": sp.Search(sp.HMM(), states=[4, 8] if args.quick else [32, 64, 128]),
        "Bayesian Markov": sp.BayesianMarkov(order=4),
        "Bayesian HMM": sp.BayesianHMM(states=4 if args.quick else 64),
        "textbook GRU": sp.RNN(
            cell="gru", hidden=50, layers=2, dropout=0.05, embedding="one-hot", terms=False
        ),
        "LSTM": sp.RNN(),
        "Transformer": sp.Transformer(),
    }
    if args.quick:
        names, models = names[::25], {name: model.shortened(0.02) for name, model in models.items()}
    models["blend"] = sp.Mixture([models[name] for name in ("n-gram", "LSTM", "Transformer")])
    print(sp.compare(names, models=models, out=args.out, n_jobs=args.n_jobs, folds=1))


if __name__ == "__main__":
    main()

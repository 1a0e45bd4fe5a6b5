"""Generators whose true model is known."""

import numpy as np
import pandas as pd

import seqprob as sp


def chain(rng, count, length=12, size=4, odds_ratio=1.0):
    """A first-order chain, whose odds of going from 0 to 1 are `odds_ratio` times higher in v than in u."""
    plain = rng.dirichlet(np.full(size, 3.0), size)
    changed = plain.copy()
    changed[0, 1] *= odds_ratio
    tables, group = np.stack([plain, changed / changed.sum(1, keepdims=True)]), rng.integers(2, size=count)
    states = np.tile(rng.integers(size, size=(count, 1)), length)
    for step in range(1, length):
        states[:, step] = (tables[group, states[:, step - 1]].cumsum(1) > rng.random((count, 1))).argmax(1)
    levels = pd.Categorical.from_codes(group, ["u", "v"], ordered=True)
    covariates = {"group": levels, "age": rng.normal(40, 10, count).round()}
    return sp.Corpus(states.tolist(), end=False, covariates=covariates)


def ruled(rng, count, rule, length=20, symbols="abcd"):
    """The next symbol is `rule(prefix)` four times in five, if that names one, and otherwise uniform."""
    sequences = []
    for _ in range(count):
        text = ""
        while len(text) < length:
            wanted = rule(text) if text else None
            text += wanted if wanted and rng.random() < 0.8 else symbols[rng.integers(len(symbols))]
        sequences.append(text)
    return sp.Corpus(sequences, end=False)


def run_length(text):
    return len(text) - len(text.rstrip(text[-1]))


def after_longest_match(text):
    for length in range(min(len(text) - 1, 24), 0, -1):
        if (place := text.rfind(text[-length:], 0, max(len(text) - run_length(text) - 1, 0))) >= 0:
            return length, text[place + length]
    return 0, None


RULES = {
    "previous": lambda text: "b" if text[-1] == "a" else None,
    "history": lambda text: "b" if text[-3:-2] == "a" else None,
    "position": lambda text: "c" if len(text) % 5 == 0 else None,
    "duration": lambda text: text[-1] if run_length(text) < 6 else "abcda"["abcd".index(text[-1]) + 1],
    "seen": lambda text: "d" if "a" in text and "b" in text else None,
    "recency": lambda text: min("abcd", key=text.rfind),
    "repeat": lambda text: after_longest_match(text)[1],
}


def loss(fitted, corpus):
    return -fitted.log_prob(corpus).sum() / (corpus.lengths + corpus.end).sum()

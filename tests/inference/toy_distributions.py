"""Small distributions with only the three methods, and brute force to judge generation by."""

import itertools
import zlib

import numpy as np

import seqprob as sp
from seqprob.utils.arrays import safe_log


class Prefixes(sp.SequenceDistribution):
    """The state is each row's input and whole prefix; a subclass says what follows those."""

    def start(self, n, given=None):
        return [(value, ()) for value in ([None] * n if given is None else given)]

    def next_log_probs(self, state):
        return safe_log(np.array([self.next_probs(*row) for row in state]))

    def advance(self, state, rows, outcomes):
        return [(state[r][0], (*state[r][1], int(o))) for r, o in zip(rows, outcomes, strict=True)]


class Listed(Prefixes):
    """Exactly these strings, with these probabilities."""

    def __init__(self, **probabilities):
        self.probabilities = {text.strip("_"): p for text, p in probabilities.items()}
        self.vocabulary = sp.Vocabulary(sorted(set("".join(self.probabilities))))

    def next_probs(self, given, prefix):
        mass, begun = np.zeros(len(self.vocabulary)), self.vocabulary.decode(prefix)
        for text, probability in self.probabilities.items():
            if text.startswith(begun):
                mass[self.vocabulary.index(text[len(begun) :][:1] or sp.END)] += probability
        return mass / mass.sum() if mass.any() else np.full(len(mass), 1 / len(mass))


class Arbitrary(Prefixes):
    """Unrelated probabilities after every prefix and input. With an end, no sequence passes `longest`."""

    def __init__(self, vocabulary, seed=0, longest=4):
        self.vocabulary, self.seed, self.longest, self.known = vocabulary, seed, longest, {}

    def next_probs(self, given, prefix):
        if self.vocabulary.end and len(prefix) >= self.longest:
            return np.eye(len(self.vocabulary))[self.vocabulary.end_id]
        if (key := repr((self.seed, given, prefix))) not in self.known:
            rng = np.random.default_rng(zlib.crc32(key.encode()))
            self.known[key] = rng.dirichlet(np.ones(len(self.vocabulary)))
        return self.known[key]


class Tags(Arbitrary):
    conditional = True

    def fixed_lengths(self, given):
        return np.array([len(value) for value in given])


class Chain(sp.SequenceDistribution):
    """A first-order chain whose last row is the start's. It can be saved."""

    def __init__(self, vocabulary, table):
        self.vocabulary, self.table = vocabulary, np.asarray(table, dtype=float)

    def start(self, n, given=None):
        return np.full(n, len(self.table) - 1)

    def next_log_probs(self, state):
        return safe_log(self.table[state])

    def advance(self, state, rows, outcomes):
        return np.array(outcomes)

    def to_arrays(self):
        return {"table": self.table}

    @classmethod
    def from_arrays(cls, arrays, vocabulary):
        return cls(vocabulary, arrays["table"])


def independent(vocabulary, probabilities):
    return Chain(vocabulary, [probabilities] * (len(vocabulary) + 1))


def enumerated(fitted, lengths, given=None):
    """Every possible string of these lengths with its log-probability, best first."""
    texts = ["".join(t) for n in lengths for t in itertools.product(fitted.vocabulary.symbols, repeat=n)]
    scores = fitted.log_prob(texts, given=None if given is None else [given] * len(texts))
    return sorted(((t, s) for t, s in zip(texts, scores, strict=True) if s > -np.inf), key=lambda p: -p[1])

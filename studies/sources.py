"""Generated data whose right conclusion is known, for the study of verdicts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

import seqprob as sp

LETTERS = np.array(list("ACDEFGHIKLMNPQRSTVWY"))
SYMBOLS, SEQUENCES = 4, 400
CHAINS = {f"order{order}": sp.Markov(order) for order in range(4)}


@dataclass
class Case:
    draw: Callable[[int], sp.Corpus]  # so many new sequences, from the source that the study should speak of
    data: sp.Corpus | None = None  # by default, a draw
    models: dict[str, sp.Model] = field(default_factory=lambda: CHAINS)
    options: dict = field(default_factory=dict)
    folds: int | None = 1  # None leaves it to the study, which cross-validates data as small as this
    order: int | None = None  # of the source, if it is one chain
    fails: tuple[str, ...] = ()  # of the checks near_copies and shift
    input_matters: bool | None = None


def random_chain(rng: np.random.Generator, concentration: float = 2) -> np.ndarray:
    return rng.dirichlet(np.full(SYMBOLS, concentration), SYMBOLS)


def walks(rng: np.random.Generator, chains: np.ndarray, length: int | None = None) -> list[str]:
    """A sequence from each chain. Unless `length` is set, each ends with a chance of one in 15 a step."""
    count = len(chains)
    lengths = rng.geometric(1 / 15, count) - 1 if length is None else np.full(count, length)
    states, cumulative = np.zeros((count, lengths.max() + 1), dtype=int), chains.cumsum(axis=2)[..., :-1]
    for step in range(lengths.max()):
        going = np.flatnonzero(lengths > step)
        chances = cumulative[going, states[going, step]]
        states[going, step + 1] = (rng.random((len(going), 1)) > chances).sum(axis=1)
    return words_of(np.where(np.arange(lengths.max()) < lengths[:, None], LETTERS[states[:, 1:]], ""))


def words_of(letters: np.ndarray) -> list[str]:
    """Each row joined, far quicker than by `str.join`."""
    return np.ascontiguousarray(letters).view(f"U{letters.shape[1]}").ravel().tolist()


def one_chain(rng: np.random.Generator, chain: np.ndarray, length: int | None = None) -> Callable:
    return lambda count: sp.Corpus(walks(rng, np.tile(chain, (count, 1, 1)), length))


def noise(rng: np.random.Generator) -> Case:
    return Case(one_chain(rng, np.tile(random_chain(rng)[0], (SYMBOLS, 1))), order=0)


def first_order(rng: np.random.Generator) -> Case:
    models = CHAINS | {"blend": sp.Mixture(list(CHAINS.values()))}
    return Case(one_chain(rng, random_chain(rng)), models=models, order=1)


def very_small(rng: np.random.Generator) -> Case:
    draw = one_chain(rng, random_chain(rng))
    return Case(draw, draw(100), order=1)


def spells(rng: np.random.Generator) -> Case:
    """Three states, each less likely to be left the longer it has lasted. No model here is the true one."""
    chance, power = rng.uniform(0.2, 0.35), rng.uniform(0.2, 0.7)

    def draw(count: int) -> sp.Corpus:
        states, lasted = [rng.integers(3, size=count)], np.ones(count)
        for _ in range(19):
            leaves = rng.random(count) < chance / lasted**power
            states.append((states[-1] + leaves * rng.integers(1, 3, count)) % 3)
            lasted = np.where(leaves, 1, lasted + 1)
        return sp.Corpus(words_of(LETTERS[np.transpose(states)]), end=False)

    tuned = sp.Search(sp.NGram(), n=[2, 3, 5])
    return Case(
        draw, models={name: CHAINS[name] for name in ("order1", "order2", "order3")} | {"ngram": tuned}
    )


def by_default(case: Case) -> Case:
    return replace(case, folds=None)


def survey_weights(rng: np.random.Generator) -> Case:
    draw = one_chain(rng, random_chain(rng))
    weights = rng.uniform(0.2, 3, SEQUENCES)
    return Case(draw, sp.Corpus(draw(SEQUENCES), weights=weights, weight_kind="sampling"), order=1)


def groups(rng: np.random.Generator) -> Case:
    """Four sequences from each of many people, who each have a chain of their own."""
    usual = random_chain(rng)

    def draw(count: int) -> sp.Corpus:
        own = np.stack([rng.dirichlet(1 + 10 * row, count // 4) for row in usual], axis=1)
        return sp.Corpus(walks(rng, own.repeat(4, axis=0)), groups=np.arange(count) // 4)

    return Case(draw, draw(4 * SEQUENCES))


def with_input(rng: np.random.Generator, matters: bool) -> Case:
    """The only model without the input is a weaker family, which must not flatter the input."""
    first = random_chain(rng)
    chains = np.array([first, np.roll(first, 1, axis=1) if matters else first])

    def draw(count: int) -> sp.Corpus:
        coins = rng.integers(2, size=count)
        return sp.Corpus(
            walks(rng, chains[coins]), given=[("heads", "tails")[c] for c in coins], given_unit="label"
        )

    models = {"stratified": sp.Stratified(sp.Markov()), "order0": sp.Markov(0)}
    return Case(draw, models=models, input_matters=matters)


def near_copies(rng: np.random.Generator, split: str | None) -> Case:
    """Families of random proteins. Nothing carries over to a new family."""

    def draw(count: int, members: int = 1) -> sp.Corpus:
        rows = rng.choice(LETTERS, (count // members, 80)).repeat(members, axis=0)
        rows = np.where(rng.random(rows.shape) < 0.1, rng.choice(LETTERS, rows.shape), rows)
        return sp.Corpus(words_of(rows))

    models = {"order0": sp.Markov(0), "ngram": sp.NGram(6)}
    data = draw(SEQUENCES, 4)
    return Case(
        lambda count: draw(count // 10),
        data,
        models,
        {"split": split},
        fails=() if split else ("near_copies",),
    )


def over_time(rng: np.random.Generator, drifts: bool) -> Case:
    first = random_chain(rng)
    late = one_chain(rng, np.roll(first, 1, axis=1) if drifts else first)
    rows = [*one_chain(rng, first)(SEQUENCES * 8 // 10), *late(SEQUENCES * 2 // 10)]
    data, options = sp.Corpus(rows, times=range(len(rows))), {"split": "chronological"}
    return Case(late, data, options=options, order=None if drifts else 1, fails=("shift",) * drifts)


def duplicates(rng: np.random.Generator, as_counts: bool) -> Case:
    """300 short words, the r-th with a chance that falls as 1 / r."""
    words = np.array(words_of(rng.choice(LETTERS[:8], (300, 5))))
    chances = 1 / np.arange(1, 301) / np.sum(1 / np.arange(1, 301))

    def draw(count: int) -> sp.Corpus:
        return sp.Corpus(rng.choice(words, count, p=chances).tolist())

    data = draw(4000)
    if as_counts:
        distinct, counts = np.unique(list(data), return_counts=True)
        data = sp.Corpus(distinct.tolist(), weights=counts)
    models = {"empirical": sp.Empirical(), "order1": sp.Markov(), "ngram": sp.NGram(6)}
    return Case(draw, data, models | {"blend": sp.Mixture([sp.Empirical(), sp.NGram(6)])})


def few_long(rng: np.random.Generator, count: int, length: int) -> Case:
    """Fewer than ten are cut like running text, so their test data is stretches, a tenth as long."""
    chain = random_chain(rng)
    data = one_chain(rng, chain, length)(count)
    new = one_chain(rng, chain, length // 10 if count < 10 else length)
    return Case(lambda size: new(size // 10), data, order=1)


SOURCES: dict[str, Callable[[np.random.Generator], Case]] = {
    "noise": noise,
    "first-order chain": first_order,
    "survey weights": survey_weights,
    "groups": groups,
    "irrelevant input": lambda rng: with_input(rng, False),
    "relevant input": lambda rng: with_input(rng, True),
    "near-copies": lambda rng: near_copies(rng, None),
    "near-copies kept together": lambda rng: near_copies(rng, "similarity"),
    "drift": lambda rng: over_time(rng, True),
    "no drift": lambda rng: over_time(rng, False),
    "heavy duplicates": lambda rng: duplicates(rng, False),
    "heavy duplicates as counts": lambda rng: duplicates(rng, True),
    "3 long sequences": lambda rng: few_long(rng, 3, 2000),
    "12 long sequences": lambda rng: few_long(rng, 12, 500),
    "30 long sequences": lambda rng: few_long(rng, 30, 500),
    "folds: noise": lambda rng: by_default(noise(rng)),
    "folds: 100 sequences of a chain": lambda rng: by_default(very_small(rng)),
    "folds: groups": lambda rng: by_default(replace(groups(rng), data=None)),
    "folds: relevant input": lambda rng: by_default(with_input(rng, True)),
    "folds: spells, with a search": lambda rng: by_default(spells(rng)),
}

"""Sources whose causes are known: one planted on a random first-order chain, or a trap for the unwary."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import seqprob as sp

STRENGTH = 1.5  # what a cause adds to a logit

# Each gives a row of logits for each sequence, from the symbols so far, the group and the number of symbols.
Cause = Callable[[np.ndarray, np.ndarray, int], np.ndarray]


def run_lengths(past: np.ndarray) -> np.ndarray:
    return np.cumprod(past[:, ::-1] == past[:, -1:], axis=1).sum(axis=1)


def history(past, group, size):
    """The symbol two steps back makes the one after it in the alphabet likelier."""
    return np.eye(size)[(past[:, -2] + 1) % size] if past.shape[1] > 1 else 0


def position(past, group, size):
    return np.eye(size)[0] * (past.shape[1] % 4 == 0)


def duration(past, group, size):
    """A symbol is likely to last four steps, and then to end."""
    return np.eye(size)[past[:, -1]] * np.where(run_lengths(past) < 4, 1.5, -1)[:, None]


def seen(past, group, size):
    """The first two symbols seldom come again once they have occurred, and the third then comes more."""
    occurred = np.eye(size)[past].max(axis=1) * (np.arange(size) < 2)
    return occurred[:, :1] * np.eye(size)[2] - occurred


def recency(past, group, size):
    """The longer a symbol has been away, the likelier it is."""
    is_there = np.eye(size)[past[:, ::-1]]
    return np.where(is_there.any(axis=1), np.minimum(is_there.argmax(axis=1), 8), 8) / 4


def repeat(past, group, size):
    """What followed the last two symbols when they last came together is likely to follow again."""
    logits = np.zeros((len(past), size))
    for after in range(2, past.shape[1]):
        rows = np.all(past[:, after - 2 : after] == past[:, -2:], axis=1)
        rows &= after < past.shape[1] - run_lengths(past)
        logits[rows] = 1.5 * np.eye(size)[past[rows, after]]
    return logits


def longest_repeat(past, group, size):
    """As `repeat`, but of the longest match of up to four symbols, which is the form that the term has."""
    logits, latest = np.zeros((len(past), size)), past.shape[1] - run_lengths(past)
    for length in range(2, 5):
        for after in range(length, past.shape[1]):
            rows = np.all(past[:, after - length : after] == past[:, -length:], axis=1) & (after < latest)
            logits[rows] = 1.5 * np.eye(size)[past[rows, after]]
    return logits


def covariate(past, group, size):
    return np.eye(size)[0] * group[:, None]


CAUSES: dict[str, Cause] = {
    "history": history,
    "position": position,
    "duration": duration,
    "seen": seen,
    "recency": recency,
    "repeat": repeat,
    "group": covariate,
}


def draw(rng: np.random.Generator, cause: Cause | None = None) -> sp.Corpus:
    """150 to 400 sequences over 4 to 8 symbols, with three covariates: a panel of 16 to 30 steps.

    With no cause, half of the chains tend to stay where they are, and half end by themselves.
    """
    count, size, longest = rng.integers(150, 401), rng.integers(4, 9), rng.integers(16, 31)
    chain = rng.normal(size=(size, size)) + 3 * np.eye(size) * (cause is None and rng.random() < 0.5)
    group, symbols = rng.integers(2, size=count), rng.integers(size, size=(count, 1))
    while symbols.shape[1] < longest:
        logits = chain[symbols[:, -1]] + (STRENGTH * cause(symbols, group, size) if cause else 0)
        symbols = np.c_[symbols, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    covariates = {
        "group": group == 1,
        "age": rng.normal(40, 10, count),
        "region": rng.choice(list("NESW"), count),
    }
    if cause or rng.random() < 0.5:
        return sp.Corpus(symbols.tolist(), end=False, covariates=covariates)
    # The last symbol stands for the end, so that the lengths are the chain's own.
    rows = [row[: row.index(size - 1)] for row in _until_it_ends(rng, chain, count)]
    return sp.Corpus(rows, covariates=covariates)


def _until_it_ends(rng: np.random.Generator, chain: np.ndarray, count: int) -> list[list[int]]:
    probabilities = np.exp(chain[:, :-1])
    ending = rng.uniform(0.02, 0.1, (len(chain), 1))
    steps = np.c_[(1 - ending) * probabilities / probabilities.sum(axis=1, keepdims=True), ending].cumsum(
        axis=1
    )
    symbols = rng.integers(len(chain) - 1, size=(count, 1))
    while not (symbols == len(chain) - 1).any(axis=1).all():
        symbols = np.c_[symbols, (steps[symbols[:, -1]] > rng.random((count, 1))).argmax(axis=1)]
    return symbols.tolist()


# Sources in which it is easy to find the wrong thing, or to miss the right one.


def walk(rng: np.random.Generator, count: int, steps: int, size: int, logits: Callable) -> np.ndarray:
    """(count, steps) symbols. `logits` gives (count, size) from the symbols so far."""
    symbols = rng.integers(size, size=(count, 1))
    while symbols.shape[1] < steps:
        symbols = np.c_[symbols, (logits(symbols) + rng.gumbel(size=(count, size))).argmax(axis=1)]
    return symbols


def spells(rng: np.random.Generator, count: int, steps: int, size: int, leaving: Callable) -> np.ndarray:
    """`leaving` gives the log-odds of a move to any other symbol."""

    def logits(past):
        return np.eye(size)[past[:, -1]] * np.reshape(np.log(size - 1) - leaving(past), (-1, 1))

    return walk(rng, count, steps, size, logits)


def panel(symbols: np.ndarray, **covariates) -> sp.Corpus:
    return sp.Corpus(symbols.tolist(), end=False, covariates=covariates or None)


def two_levels(is_second: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(is_second.astype(int), ["first", "second"], ordered=True)


def stayers(rng):
    own = np.where(rng.random(400) < 0.3, -3.5, -0.6)
    return panel(spells(rng, 400, 20, 3, lambda past: own))


def frail(rng, spread=1.0, slope=0.0, steps=20):
    """Each person has a rate of leaving each state, and `slope` on the log of its duration."""
    own = rng.normal(-1.2, spread, (400, 3))

    def leaving(past):
        return own[np.arange(400), past[:, -1]] + slope * np.log(run_lengths(past))

    return panel(spells(rng, 400, steps, 3, leaving))


def personal_logits(rng: np.random.Generator, count: int, concentration: float) -> np.ndarray:
    """(count, 4, 4): chains around one that tends to go round in a circle."""
    pool = np.array([np.roll([0.1, 0.5, 0.2, 0.2], shift) for shift in range(4)])
    draws = np.maximum(rng.gamma(concentration * pool, size=(count, 4, 4)), 1e-12)
    return np.log(draws / draws.sum(axis=2, keepdims=True))


def personal(rng, returning=0.0):
    own = personal_logits(rng, 400, 8)

    def logits(past):
        return own[np.arange(400), past[:, -1]] + returning * np.eye(4)[past[:, -2:][:, 0]] * (
            past.shape[1] > 1
        )

    return panel(walk(rng, 400, 20, 4, logits))


def early_switch(rng):
    return panel(spells(rng, 400, 12, 2, lambda past: 0 if past.shape[1] == 2 else -3.9))


def leaving_the_panel(rng):
    """People drop out sooner after one of the states."""
    symbols = spells(rng, 400, 12, 3, lambda past: -1.1)
    is_last = rng.random(symbols.shape) < np.where(symbols == 1, 0.25, 0.03)
    return sp.Corpus(
        [row[: np.argmax([*own, True]) + 1].tolist() for row, own in zip(symbols, is_last, strict=True)],
        end=False,
    )


def ten_birds(rng, effect=0.0, **options):
    """Fifty songs of each. The treatment belongs to the bird, whose column may be left unused."""
    birds, own = np.arange(10).repeat(50), personal_logits(rng, 10, 16)
    own[1::2, 0, 2] += effect
    symbols = walk(rng, 500, 60, 4, lambda past: own[birds, past[:, -1]])
    songs = ["".join(map(str, row[:n])) for row, n in zip(symbols, rng.geometric(0.1, 500), strict=True)]
    frame = pd.DataFrame({"song": songs, "bird": birds, "group": two_levels(birds % 2)})
    return sp.Corpus.from_frame(frame, column="song", covariates="group", **options)


def one_move(rng, ratio, staying=1.0, rarity=1.0):
    """In half of the people, the odds of going from 0 to 1 are `ratio` times as high."""
    group, own = np.arange(400) % 2, np.tile(np.log(staying) * np.eye(6), (2, 1, 1))
    own[:, 0, 1] = np.log([1 / rarity, ratio / rarity])
    return panel(walk(rng, 400, 12, 6, lambda past: own[group, past[:, -1]]), group=two_levels(group))


def employment(rng: np.random.Generator, risk: np.ndarray) -> np.ndarray:
    """`risk` is added to the log-odds of going from 0 to 1."""
    return spells(rng, len(risk), 12, 2, lambda past: np.where(past[:, -1], -0.4, risk - 1.8))


def curved(rng, lowest):
    age = rng.uniform(20, 60, 500).round(1)
    return panel(employment(rng, ((age - lowest) / 15) ** 2 - 0.7), age=age)


def with_a_proxy(rng):
    dose, noise = rng.normal(size=(2, 500))
    return panel(employment(rng, 0.8 * dose), proxy=0.9 * dose + 0.44 * noise, dose=dose)


def filled_in_later(rng, always=True):
    """Some of those in whom 1 occurs are marked afterwards; or else some in whom it never does."""
    symbols = employment(rng, np.full(500, -0.7))
    return panel(symbols, claimed=(symbols.any(axis=1) == always) & (rng.random(500) < 0.7))


def surveyed(rng):
    """The weights go with the group, and with nothing else."""
    group = rng.random(500) < 0.25
    return sp.Corpus(
        employment(rng, np.zeros(500)).tolist(),
        end=False,
        covariates={"group": two_levels(group)},
        weights=rng.lognormal(-0.5 * group, 0.6),
        weight_kind="sampling",
    )


def gapped(rng, effect=0.0):
    """A step is missed far more often after one of the states. The group matters in the second half."""
    group = np.arange(500) % 2
    symbols = spells(rng, 500, 16, 3, lambda past: effect * group * (past.shape[1] > 8) - 1.4).astype(object)
    for step in range(1, 16):
        symbols[rng.random(500) < np.where(symbols[:, step - 1] == 1, 0.2, 0.05), step] = sp.GAP
    return panel(symbols, group=two_levels(group))


def every_other_year(rng):
    frame = pd.DataFrame(
        spells(rng, 500, 13, 3, lambda past: -1.7), columns=[f"y{2001 + n}" for n in range(13)]
    )
    return sp.Corpus.from_frame(frame.drop(columns=frame.columns[5::2]), columns="y2001:y2013")


def coarse_clock(rng):
    """The events of one day are written in alphabetical order."""
    chain = 1.5 * rng.normal(size=(5, 5))
    symbols, days = walk(rng, 400, 15, 5, lambda past: chain[past[:, -1]]), rng.random((400, 15)) < 0.7
    days = days.cumsum(axis=1)
    return sp.Corpus((np.sort(5 * days + symbols) % 5).tolist(), event_times=days.tolist(), end=False)


def exported(rng, has_times, ratio=1):
    """Cases that begin within 100 days and are cut there. The group says which began in the last third.

    After "Close", three in ten are reopened, with a mean wait of 25 days. Other waits are of 2. In the
    second group, the odds of reopening are `ratio` times as high.
    """
    moves = {"Open": ["Work"], "Work": ["Wait", "Wait", "Close"], "Wait": ["Work"], "Reopen": ["Work"]}
    starts, cases, times, finished = rng.uniform(0, 100, 500), [], [], []
    for start in starts:
        case, own, factor = ["Open"], [start], ratio if start > 67 else 1
        while case[-1] != "Close" or rng.random() < 0.3 * factor / (0.7 + 0.3 * factor):
            case.append(str(rng.choice(moves.get(case[-1], ["Reopen"]))))
            own.append(own[-1] + rng.exponential(25 if case[-1] == "Reopen" and has_times else 2))
        seen = np.searchsorted(own, 100)
        cases.append(case[:seen])
        times.append(own[:seen])
        finished.append(bool(seen == len(case)))
    known = {"event_times": times, "until": 100} if has_times else {"finished": finished}
    return sp.Corpus(cases, covariates={"group": two_levels(starts > 67)}, **known)


class Source(NamedTuple):
    make: Callable[[np.random.Generator], sp.Corpus]
    causes: str = ""  # the terms to be found beside `previous`; a bar joins two that are equally true
    also: str = ""  # a term that truly matters, but too little to be asked for


SOURCES = {
    "none": Source(draw),
    **{name: Source(partial(draw, cause=cause), name) for name, cause in CAUSES.items()},
    "the longest repeat": Source(partial(draw, cause=longest_repeat), "repeat"),
    "movers and stayers": Source(stayers, "individual"),
    "own rates": Source(frail, "individual"),
    "own chains": Source(personal, "individual"),
    "own rates, rising with duration": Source(partial(frail, slope=0.3), "individual duration"),
    "one rate, falling with duration": Source(partial(frail, spread=0, slope=-0.5), "duration"),
    "own chains, and returns": Source(partial(personal, returning=0.5), "individual history|recency"),
    "a switch at the third step": Source(early_switch, "position"),
    "dropping out": Source(leaving_the_panel),
    "ten birds, not named": Source(ten_birds, "individual"),
    "ten birds, treated": Source(partial(ten_birds, effect=2, group="bird"), "group individual"),
    "one transition, doubled": Source(partial(one_move, ratio=2), "group"),
    "one transition, tripled": Source(partial(one_move, ratio=3, staying=4), "group"),
    "U-shaped": Source(partial(curved, lowest=40), "age"),
    "J-shaped": Source(partial(curved, lowest=35), "age"),
    "a line, and a proxy": Source(with_a_proxy, "dose"),
    "filled in later": Source(filled_in_later),
    "filled in later, if never": Source(partial(filled_in_later, always=False)),
    "survey weights": Source(surveyed),
    "gaps": Source(gapped),
    "gaps, and a late effect": Source(partial(gapped, effect=0.8), "group", also="position"),
    "waves left out": Source(every_other_year),
    "tied times": Source(coarse_clock),
    "open cases, marked": Source(partial(exported, has_times=False)),
    "open cases, one long wait": Source(partial(exported, has_times=True)),
}

# For intervals: a source, and the term, previous symbol, outcome and true odds ratio of one effect.
EFFECTS = {
    "one transition, doubled": (partial(one_move, ratio=2), "group", 0, 1, 2),
    "a rare transition, times 8": (partial(one_move, ratio=8, rarity=8), "group", 0, 1, 8),
    "a line, and a proxy": (with_a_proxy, "dose", 0, 1, np.exp(0.8)),
    "ten birds, not named": (ten_birds, "group", "0", "2", 1),
    "survey weights": (surveyed, "group", 0, 1, 1),
    "open cases, one long wait": (partial(exported, has_times=True), "group", "Close", "Reopen", 1),
    "open cases, and an effect": (partial(exported, has_times=True, ratio=3), "group", "Close", "Reopen", 3),
}

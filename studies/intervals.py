"""Do the 95% intervals of transition tables, forecasts and contrasts cover a known truth?"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from causes import exported
from common import arguments, in_parallel, markdown, parser, write_report
from open_cases import RETURN, export

import seqprob as sp

RUNS, POPULATION, STEPS = 100, 200_000, 10
CHAIN = np.array([[0.7, 0.2, 0.1], [0.25, 0.6, 0.15], [0.1, 0.3, 0.6]])
CHAINS = {
    "one chain": "200 sequences of one chain",
    "movers and stayers": "200 sequences, of which half seldom move",
    "ten birds": "10 groups of 30 sequences, each group with a chain of its own",
    "counts": "2,000 sequences of movers and stayers, as distinct rows with counts",
    "survey weights": "300 movers and stayers, with log-normal weights",
    "gaps": "300 movers and stayers, with a fifth of the steps unobserved",
    "running text": "one sequence of 5,000 steps",
    "open cases": "an export of 600 cases, a quarter of them open",
}
CONTRASTS = {
    "confounder": "400 sequences; a number sways both the level and the transitions",
    "confounder, survey weights": "the same, with log-normal weights",
    "confounder, schools": "the same in 20 groups, each with one level, one number and its own effect",
    "confounder, gaps": "the same, with a tenth of the steps unobserved and a fifth of the rows cut short",
    "open cases": "the export, in which one level is the cases that began late",
    "open cases, and an effect": "500 cases; the last third have three times the odds of a slow reopening",
}


def walks(rng: np.random.Generator, tables: np.ndarray, steps: int = STEPS) -> np.ndarray:
    """A sequence from each of these transition matrices."""
    rows, bounds = [rng.integers(2, size=len(tables))], tables.cumsum(axis=-1)
    for _ in range(steps - 1):
        rows.append(
            (bounds[np.arange(len(tables)), rows[-1], :-1] < rng.random((len(tables), 1))).sum(axis=1)
        )
    return np.transpose(rows)


def own_tables(rng: np.random.Generator, source: str, count: int) -> np.ndarray:
    if source == "ten birds":
        return np.stack([rng.dirichlet(15 * row, count) for row in CHAIN], axis=1)
    staying = 0.8 * (rng.random((count, 1, 1)) < 0.5) * (source not in ("one chain", "running text"))
    return staying * np.eye(3) + (1 - staying) * CHAIN


def chain_data(rng: np.random.Generator, source: str) -> sp.Corpus:
    if source == "open cases":
        return export(rng, 600, 260.0).without_input()
    if source == "running text":
        return sp.Corpus(walks(rng, CHAIN[None], 5000), end=False)
    if source == "ten birds":
        songs = walks(rng, own_tables(rng, source, 10).repeat(30, axis=0))
        return sp.Corpus(songs, groups=np.arange(300) // 30, end=False)
    size = {"counts": 2000, "survey weights": 300, "gaps": 300}.get(source, 200)
    rows = walks(rng, own_tables(rng, source, size))
    if source == "counts":
        distinct, counts = np.unique(rows, axis=0, return_counts=True)
        return sp.Corpus(distinct, weights=counts, end=False)
    weights = rng.lognormal(0, 0.7, size) if source == "survey weights" else None
    rows = holed(rng, rows, 0.2 * (source == "gaps"))
    return sp.Corpus(rows, weights=weights, weight_kind="sampling", end=False)


def holed(rng: np.random.Generator, rows: np.ndarray, share: float) -> list:
    return np.where(rng.random(rows.shape) < share, sp.GAP, rows.astype(object)).tolist()


@cache
def population_chain(source: str):
    """Where sequences differ, the truth is the chain of the whole population, with the same gaps."""
    rng = np.random.default_rng(12345)
    rows = holed(rng, walks(rng, own_tables(rng, source, POPULATION)), 0.2 * (source == "gaps"))
    return sp.Markov().fit(sp.Corpus(rows, end=False))


def covered(table: pd.DataFrame, truth, prefix: str = "") -> float:
    return float(np.mean((table[f"{prefix}low"].to_numpy() <= truth) & (truth <= table[f"{prefix}high"])))


def chain_trial(source: str, seed: int, with_loglinear: bool) -> dict:
    data = chain_data(np.random.default_rng([seed, len(source)]), source)
    fits = {"chain's forecast": (chain := sp.Markov().fit(data))}
    if with_loglinear:
        fits["LogLinear's forecast"] = sp.LogLinear(["previous", "position"]).fit(data)
    table = chain.transition_table()
    if source == "open cases":
        table = table[table.outcome.eq("Return") & table.context.map(lambda own: own == ("Release",))]
        question, rates, chances = ([["Open", "Work", "Release"]], "Return", 1), RETURN, RETURN
    else:
        truth, table = population_chain(source), table[table.context.map(len) == 1]
        question, rates = ([[0], [1]], 2, 3), truth.transition_matrix().to_numpy()[:3, :3].ravel()
        chances = truth.forecast(*question, interval=None).probability.to_numpy()
    found = {name: covered(fit.forecast(*question), chances) for name, fit in fits.items()}
    return {"transition table": covered(table, rates), **found}


def careers(
    rng: np.random.Generator, level: np.ndarray, number: np.ndarray, effect: float, luck
) -> np.ndarray:
    tilt = np.exp(np.outer(effect * level + 0.6 * number + luck - 0.8, [0, 0, 1]))
    tables = CHAIN * tilt[:, None]
    return walks(rng, tables / tables.sum(axis=-1, keepdims=True))


@cache
def population_careers(effect: float, luck: float) -> tuple[np.ndarray, np.ndarray]:
    """Each level's chance of reaching the last state, and its mean steps there, had everyone that level."""
    rows = []
    for level in range(2):
        rng = np.random.default_rng(12345)
        number, own = rng.normal(size=(2, POPULATION))
        rows.append(careers(rng, np.full(POPULATION, level), number, effect, luck * own) == 2)
    return np.any(rows, axis=2).mean(axis=1), np.sum(rows, axis=2).mean(axis=1)


def career_data(rng: np.random.Generator, source: str, effect: float) -> sp.Corpus:
    units, luck = (20, 0.3) if "schools" in source else (400, 0)
    groups = np.arange(400) * units // 400
    number, own = rng.normal(size=(2, units))
    level = number + 1.5 * rng.normal(size=units) > 0
    rows = careers(rng, level[groups], number[groups], effect, luck * own[groups])
    if "gaps" in source:
        lengths = np.where(rng.random(400) < 0.2, rng.integers(3, STEPS, 400), STEPS)
        rows = [row[:length] for row, length in zip(holed(rng, rows, 0.1), lengths, strict=True)]
    covariates = pd.DataFrame({"level": np.where(level, "b", "a"), "number": number}).iloc[groups]
    weights = rng.lognormal(0, 0.7, 400) if "weights" in source else None
    known = {"weights": weights, "weight_kind": "sampling", "groups": groups if units < 400 else None}
    return sp.Corpus(rows, end=False, covariates=covariates.reset_index(drop=True), **known)


def contrast_trial(source: str, seed: int, effect: float) -> dict:
    rng = np.random.default_rng([seed, len(source), int(10 * effect)])
    if source == "open cases":
        data, question, chances = (
            export(rng, 600, 260.0),
            {"by": "version", "outcome": "Return"},
            [RETURN] * 2,
        )
    elif source == "open cases, and an effect":
        data, question = exported(rng, has_times=True, ratio=3), {"by": "group", "outcome": "Reopen"}
        chances = [0.3, 0.9 / 1.6]
    else:
        data, question = career_data(rng, source, effect), {"by": "level", "outcome": 2, "horizon": STEPS}
        chances, steps = population_careers(effect, 0.3 * ("schools" in source))
    gap = sp.contrast(data, **question, seed=seed)
    found = {
        "contrast's chances": covered(gap.table, chances),
        "contrast's difference": covered(gap.table.iloc[1:], chances[1] - chances[0], "difference_"),
    }
    if not source.startswith("open cases"):
        found["contrast's steps"] = covered(gap.steps.xs(2), steps)
    if not effect:
        differs = gap.findings.claim.isin(["time_in_state", "transitions_differ"]).any()
        found |= {"null: outcome": gap.p_value <= 0.05, "null: any difference": differs}
    return found


def trial(function, source: str, *settings) -> list[dict]:
    with warnings.catch_warnings(action="ignore", category=sp.SeqprobWarning):
        found = function(source, *settings)
    return [{"figure": name, "data": source, "share": float(share)} for name, share in found.items()]


def main() -> None:
    args = arguments(parser("intervals", __doc__))
    work = [
        (chain_trial, source, seed, source in ("one chain", "open cases"))
        for source in CHAINS
        for seed in range(RUNS)
    ]
    work += [
        (contrast_trial, source, seed, effect)
        for source in CONTRASTS
        for effect in {"open cases": [0], "open cases, and an effect": [1]}.get(source, [0, 0.7])
        for seed in range(RUNS // 2 if "gaps" in source else RUNS if "open" in source else 3 * RUNS)
    ]
    if args.quick:
        work = [(chain_trial, "ten birds", seed, False) for seed in range(20)]
        work += [(contrast_trial, "confounder", seed, 0.7) for seed in range(20)]
    rows = pd.DataFrame([row for found in in_parallel(trial, work, args.n_jobs) for row in found])
    table = rows.groupby(["figure", "data"], sort=False).share.agg(runs="size", share="mean", se="sem")
    table, is_null = (
        table.sort_index(level=0, sort_remaining=False),
        lambda t: t.figure.str.startswith("null"),
    )
    table = table.reset_index()
    blocks = [
        "## Coverage",
        "The share of 95% intervals that hold the truth, with its standard error over the runs.",
        markdown(table[~is_null(table)]),
        "## False findings",
        "The share of runs in which a level that has no effect is significant at 5%.",
        markdown(table[is_null(table)]),
        "## The data",
        f"Sequences have {STEPS} steps among three states. For tables and forecasts:",
        "\n".join(f"- **{name}**: {about}." for name, about in CHAINS.items()),
        "For contrasts, where half of the runs have an effect of the level, except with open cases:",
        "\n".join(f"- **{name}**: {about}." for name, about in CONTRASTS.items()),
    ]
    write_report(args.out, "Do the intervals cover?", blocks, table)


if __name__ == "__main__":
    import intervals  # workers can load a cached function only from a module that has a name

    intervals.main()

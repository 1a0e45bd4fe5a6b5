"""Do 90% credible intervals hold the truth 90% of the time, by NUTS and by SVI?

Each data set comes from a two-state HMM drawn from the model's own prior, so exact inference would.
"""

import warnings

import numpy as np
import pandas as pd
from common import arguments, markdown, parser, write_report

import seqprob as sp

VOCABULARY = sp.Vocabulary("abc", end=False, unknown=False)
PRIOR = {"states": 2, "concentration": 3, "transition_concentration": 2, "stickiness": 3}
SEQUENCES, LENGTH = 30, 10


def quantities(initial: np.ndarray, transition: np.ndarray, emission: np.ndarray) -> dict[str, float]:
    """None of these changes if the states swap their numbers."""
    first, twice = np.exp(sp.HMMDistribution(initial, transition, emission, VOCABULARY).log_prob(["a", "bb"]))
    return {
        "P(a first)": first,
        "P(bb first)": twice,
        "mean chance of staying": np.trace(transition) / 2,
        "distance between emissions": np.abs(emission[0] - emission[1]).sum() / 2,
    }


def main() -> None:
    args = arguments(parser("calibration", __doc__))
    warnings.filterwarnings("ignore", "NUTS may have missed")  # every fit counts, doubtful or not
    models = {
        "NUTS": sp.BayesianHMM(**PRIOR, method="nuts", chains=1, steps=80, draws=160),
        "SVI": sp.BayesianHMM(**PRIOR),
    }
    if args.quick:
        models = {
            name: sp.BayesianHMM(**PRIOR, method=name.lower(), chains=1, steps=3, draws=4) for name in models
        }
    rng, count, rows = np.random.default_rng(0), 2 if args.quick else 60, []
    for seed in range(count):
        transition = np.array([rng.dirichlet(row) for row in 1 + 3 * np.eye(2)])
        truth = rng.dirichlet([1, 1]), transition, rng.dirichlet([1, 1, 1], 2)
        data = sp.HMMDistribution(*truth, VOCABULARY).sample(SEQUENCES, seed=seed, length=LENGTH)
        for method, model in models.items():
            fitted = model.fit(data, vocabulary=VOCABULARY, seed=seed)
            draws = pd.DataFrame(map(quantities, fitted.initial, fitted.transition, fitted.emission))
            for name, value in quantities(*truth).items():
                lower, upper = draws[name].quantile([0.05, 0.95])
                rows.append((method, seed, name, lower <= value <= upper, upper - lower))
    trials = pd.DataFrame(rows, columns=["method", "data set", "quantity", "coverage", "width"])
    table = trials.groupby(["method", "quantity"], sort=False)[["coverage", "width"]].mean().sort_index()

    findings = []
    for method, own in trials.groupby("method"):
        shares, worst = own.groupby("data set")["coverage"].mean(), table["coverage"][method]
        findings.append(
            f"- **{method}**'s intervals hold the truth {shares.mean():.0%} ± {shares.sem():.0%} of the "
            f"time, and {worst.min():.0%} for the worst quantity ({worst.idxmin()})."
        )
    method = (
        f"{count} data sets of {SEQUENCES} sequences of {LENGTH} symbols each come from a two-state HMM "
        f"that was drawn from the prior. The fits are `{models['NUTS']}` and `{models['SVI']}`."
    )
    write_report(args.out, "Coverage of 90% intervals", [method, "\n".join(findings), markdown(table)], table)


if __name__ == "__main__":
    main()

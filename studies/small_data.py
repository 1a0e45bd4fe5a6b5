"""Does averaging over a posterior beat a tuned point estimate on 300 names, and keep up on all of them?"""

import pandas as pd
from common import NAMES, arguments, lead_over, markdown, name_parts, parser, write_report

import seqprob as sp

PSEUDOCOUNTS = [0.01, 0.03, 0.1, 0.3, 1]


def hmms(states: int) -> tuple[sp.Model, sp.Model]:
    return sp.BayesianHMM(states), sp.Search(sp.HMM(states), pseudocount=PSEUDOCOUNTS)


def main() -> None:
    args = arguments(parser("small_data", __doc__, NAMES))
    pool, valid, test = name_parts(args)
    chains = sp.BayesianMarkov(order=3), sp.NGram(n=4)
    if args.quick:
        contests = [(100, (sp.BayesianHMM(3, chains=1, steps=3, draws=5), sp.HMM(3))), (100, chains)]
    else:
        contests = [(300, hmms(8)), (300, hmms(16)), (300, hmms(32)), (300, chains)]
        contests += [(len(pool), hmms(32)), (len(pool), chains)]
    parts = {"valid": valid, "test": test, "vocabulary": sp.Vocabulary.from_corpus(pool)}
    per_token = len(test) / (test.lengths + 1).sum()
    rows, findings = [], []
    for size, (bayesian, point) in contests:
        results = sp.compare(pool[:size], models={"Bayesian": bayesian, "point": point}, n_jobs=1, **parts)
        gain, error = (per_token * nats for nats in lead_over(results, "Bayesian", "point"))
        nats, rival = results.table["nats_per_token"], results.table["settings"]["point"]
        rows.append({"names": size, "model": str(bayesian), "nats": nats["Bayesian"]})
        rows[-1] |= {"rival": rival, "rival's nats": nats["point"], "gain": gain, "gain_se": error}
        outcome = "ties with" if abs(gain) < 2 * error else "beats" if gain > 0 else "loses to"
        findings.append(f"- On {size:,} names, `{bayesian}` {outcome} `{rival}`: {gain:+.3f} ± {error:.3f}.")
    table = pd.DataFrame(rows)
    method = (
        f"Figures are nats per token on {len(test):,} test names, with paired standard errors. EM's "
        f"pseudocount and stopping point are chosen on {len(valid):,} validation names, which the Bayesian "
        "models never see."
    )
    write_report(
        args.out, "Bayesian models on little data", [method, "\n".join(findings), markdown(table, 4)], table
    )


if __name__ == "__main__":
    main()
